"""The sums behind `evaluate`, and the intervals drawn from them."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from dask_rrelu.core.bounds import effective_groups, effective_trials, units_needed, upper_rate
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.group_table import GroupTable, merge_tables, tabulate
from dask_rrelu.core.hashing import scramble
from dask_rrelu.core.partitions import Batch
from dask_rrelu.core.records import Certificate, Evaluation, Interval

MAX_SEGMENTS = 1_000
_MAX_PERIODS = 24
_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_LEVEL = 0.975  # each end of a 95% interval


class Sums(NamedTuple):
    """What adds up over rows. Each field has one entry a row, group or cell."""

    rows: np.ndarray
    zeros: np.ndarray
    false_positives: np.ndarray
    true_positives: np.ndarray
    loss: np.ndarray
    zero_loss: np.ndarray
    predicted: np.ndarray
    true: np.ndarray
    unlabelled: np.ndarray
    unscored: np.ndarray


class Tables(NamedTuple):
    overall: GroupTable
    segments: dict[Any, GroupTable]


class Design(NamedTuple):
    """What is being evaluated, and how its rows depend on each other."""

    thresholded: bool
    certificate: Certificate | None
    grouped: bool
    in_order: bool


def row_sums(batch: Batch, predictions: np.ndarray, thresholded: bool) -> Sums:
    unlabelled = np.isnan(batch.labels)
    scored = ~unlabelled & ~np.isnan(predictions)
    true, predicted = np.where(scored, batch.labels, 0), np.where(scored, predictions, 0)
    zero = scored & (true == 0)
    loss = np.where(zero & thresholded, 0, (predicted - true) ** 2)
    hits = predicted > 0
    return Sums(
        scored, zero, hits & zero, hits & ~zero, loss, true**2, predicted, true, unlabelled, ~scored & ~unlabelled
    )


def tabulate_results(batch: Batch, sums: Sums) -> Tables:
    columns, keys = np.stack(sums).T, scramble(batch.ids, 0) if batch.groups is None else batch.groups
    segments = {}
    if batch.segments is not None:
        names, segment = np.unique(batch.segments, return_inverse=True)
        _check_segments(len(names))
        members = np.split(np.argsort(segment, kind="stable"), np.cumsum(np.bincount(segment))[:-1])
        segments = {
            _plain(name): tabulate(keys[rows], columns[rows]) for name, rows in zip(names, members, strict=True)
        }
    return Tables(tabulate(keys, columns), segments)


def merge_results(left: Tables, right: Tables) -> Tables:
    shared = {
        name: merge_tables(table, right.segments[name])
        for name, table in left.segments.items()
        if name in right.segments
    }
    segments = left.segments | right.segments | shared
    _check_segments(len(segments))
    return Tables(merge_tables(left.overall, right.overall), segments)


def summarise(tables: Tables, design: Design) -> Evaluation:
    # The certificate speaks of all zero rows together, so a segment gets no verdict.
    names = sorted(tables.segments, key=_order)
    segments = {name: summarise(Tables(tables.segments[name], {}), design._replace(certificate=None)) for name in names}
    table = tables.overall
    total = Sums(*table.sums.sum(0))
    views = [Sums(*sums.T) for sums in [table.sums] + [table.runs()] * design.in_order]
    rate = joint = recall = precision = verdict = None
    if design.thresholded:
        rate = _widest([_rate(view.false_positives, view.zeros, design.grouped) for view in views])
        joint = _widest([_rate(view.false_positives, view.rows, design.grouped) for view in views])
        recall = _ratio(total.true_positives, total.rows - total.zeros)
        precision = _ratio(total.true_positives, total.true_positives + total.false_positives)
        if design.certificate:
            verdict = _verdict(rate, int(total.zeros), design.certificate)
    return Evaluation(
        false_positive_rate=rate,
        joint_false_positive_rate=joint,
        positive_loss=_widest([_mean(view.loss, view.rows) for view in views]),
        zero_predictor_loss=_ratio(total.zero_loss, total.rows),
        recall=recall,
        precision=precision,
        total_ratio=_ratio(total.predicted, total.true),
        verdict=verdict,
        n_rows=int(total.rows),
        n_zeros=int(total.zeros),
        n_unlabelled=int(total.unlabelled),
        n_unscored=int(total.unscored),
        segments=segments,
    )


def summarise_periods(table: GroupTable, design: Design) -> list[tuple[int, Evaluation]]:
    """Consecutive runs of a table's lines, each with its first key. A run needs a few lines for its intervals."""
    n_lines = len(table.keys)
    runs = np.array_split(np.arange(n_lines), min(_MAX_PERIODS, max(n_lines // 5, min(n_lines, 6))))
    parts = [GroupTable(table.keys[run], table.shift, table.sums[run]) for run in runs]
    design = design._replace(certificate=None)
    return [(int(part.keys[0]) << part.shift, summarise(Tables(part, {}), design)) for part in parts]


def _verdict(rate: Interval, n_zeros: int, certificate: Certificate) -> str:
    if rate.low > certificate.fpr:
        return "violated"
    # Many rows in a few groups say little. Enough independent rows always give an interval this short.
    informative = n_zeros >= units_needed(certificate.fpr, 0.95) and rate.high < min(3 * certificate.fpr, 1)
    return "consistent" if informative and rate.value <= certificate.fpr else "inconclusive"


def _rate(hits: np.ndarray, trials: np.ndarray, grouped: bool) -> Interval:
    """Clopper and Pearson's interval, at the effective number of trials."""
    hits, trials = hits[trials > 0], trials[trials > 0]
    value, size = _ratio(hits.sum(), trials.sum()), float(trials.sum())
    if len(trials) < 1 + grouped:
        return Interval(value, 0.0, 1.0)
    if grouped:
        # With no hit, or no miss, nothing shows the dependence: take each group as one trial.
        size = float(effective_trials(hits, trials, _LEVEL) if 0 < value < 1 else effective_groups(trials)[-1])
    low, high = 1 - upper_rate(size * (1 - value), size, _LEVEL), upper_rate(size * value, size, _LEVEL)
    return Interval(value, float(low), float(high))


def _mean(sums: np.ndarray, counts: np.ndarray) -> Interval:
    """A t interval for a positive mean, on the log scale, since losses are skewed."""
    sums, counts = sums[counts > 0], counts[counts > 0]
    value, n = _ratio(sums.sum(), counts.sum()), len(counts)
    if n < 2:
        return Interval(value, 0.0, np.inf)
    error = np.sqrt(n / (n - 1) * np.sum((sums - value * counts) ** 2)) / counts.sum()
    spread = float(np.exp(special.stdtrit(n - 1, _LEVEL) * error / value)) if value else 1.0
    return Interval(value, value / spread, value * spread)


def _widest(intervals: list[Interval]) -> Interval:
    return Interval(intervals[0].value, min(i.low for i in intervals), max(i.high for i in intervals))


def _ratio(top: Any, bottom: Any) -> float:
    return float(top / bottom) if bottom else np.nan


def _plain(name: Any) -> Any:
    """A segment's name as a Python number or text. Every missing value is one segment."""
    if isinstance(name, np.datetime64):
        return str(np.datetime_as_string(name, unit="auto"))
    if isinstance(name, np.timedelta64):
        name = name.astype("timedelta64[us]")  # or nanoseconds would come out as a bare number
    if isinstance(name, np.float32) and name == name:
        return float(str(name))  # 0.1, as its owner wrote it
    return "nan" if name != name else getattr(name, "item", lambda: name)()


def _order(name: Any) -> tuple[bool, Any]:
    """Text comes last, and the numbers in it count by value: "(9, 30]" before "(30, 60]"."""
    if not isinstance(name, str):
        return False, name
    return True, ([float(part) if i % 2 else part for i, part in enumerate(_NUMBER.split(name))], name)


def _check_segments(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise InputError(f"`by` has at least {count:,} values; expected {MAX_SEGMENTS:,} at most. Bin it first.")
