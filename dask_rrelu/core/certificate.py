"""The threshold that keeps a false-positive rate, from scored held-out rows."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.bounds import group_upper_rate, upper_rate
from dask_rrelu.core.group_table import GroupTable, bucket, merge_tables
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.holdout import Promise
from dask_rrelu.core.partitions import add, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Certificate, Curve

SAMPLE_ROWS = 150_000  # of each kind of label; they propose thresholds, and all rows then judge them
_GROUP_THRESHOLDS = 200
_CURVE_RATES = np.outer([1e-4, 1e-3, 1e-2, 1e-1], [1, 1.5, 2, 3, 4, 5, 7]).ravel().round(6)


class Scored(NamedTuple):
    """Held-out rows with their scores, none of them NaN."""

    ids: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    groups: np.ndarray | None


class Grouping(NamedTuple):
    """How rows depend on each other."""

    repeated: bool = False  # some group has several zero rows
    in_order: bool = False  # neighbouring groups may be dependent too
    n_groups: int | None = None

    @property
    def dependent(self) -> bool:
        return self.repeated or self.in_order


class _Totals(NamedTuple):
    zeros: int
    positives: int
    highest: float  # among the zero rows


def certify(
    rows: Rows[Scored], promise: Promise, grouping: Grouping, ceiling: float, seed: int
) -> tuple[Certificate, Curve | None]:
    """The lowest threshold that keeps the promise, and the trade-off curve if there are positive rows."""
    totals = rows.reduce(_total, _merge_totals)
    keep = SAMPLE_ROWS / np.maximum([totals.zeros, totals.positives], SAMPLE_ROWS)
    sample = rows.concat(_sample, keep, seed)
    # The highest score is always a candidate, and is the answer where the group bound admits no other.
    candidates = np.r_[np.sort(sample.scores[sample.labels == 0]), totals.highest]
    candidates = candidates[int((1 - min(1, 2 * promise.fpr)) * (len(candidates) - 1)) :]
    threshold = _row_threshold(rows, np.unique(candidates), totals.zeros, promise)
    if promise.confidence is not None and grouping.dependent:
        admissible = np.unique(candidates[candidates >= threshold])
        picks = np.linspace(0, len(admissible) - 1, min(len(admissible), _GROUP_THRESHOLDS)).round().astype(int)
        threshold = _group_threshold(rows, admissible[picks], promise.fpr, promise.confidence, grouping)
    exact = promise.confidence is not None and not grouping.dependent
    n_groups = grouping.n_groups if grouping.dependent else None
    certificate = Certificate(*promise, max(0.0, threshold), totals.zeros, exact, n_groups)
    return certificate, _curve(sample, totals, ceiling) if totals.positives else None


def _row_threshold(rows: Rows[Scored], candidates: np.ndarray, n_zeros: int, promise: Promise) -> float:
    above = rows.reduce(_count_above, add, candidates)

    def admitted(hits: int) -> bool:
        rate = hits / n_zeros if promise.confidence is None else upper_rate(hits, n_zeros, promise.confidence)
        return bool(rate <= promise.fpr)

    return float(candidates[bisect_left(above, True, hi=len(above) - 1, key=admitted)])


def _group_threshold(
    rows: Rows[Scored], candidates: np.ndarray, fpr: float, confidence: float, grouping: Grouping
) -> float:
    table = rows.reduce(_count_above_by_group, merge_tables, candidates)
    views = [table.sums] * grouping.repeated + [table.runs()] * grouping.in_order
    thresholds = [_lowest(candidates, group_upper_rate(sums[:, 1:], sums[:, 0], confidence) <= fpr) for sums in views]
    return max(thresholds)


def _lowest(candidates: np.ndarray, admitted: np.ndarray) -> float:
    return float(candidates[np.argmax(admitted) if admitted.any() else -1])


def _total(scored: Scored) -> _Totals:
    zero = scored.labels == 0
    return _Totals(int(zero.sum()), int((~zero).sum()), float(scored.scores[zero].max(initial=-np.inf)))


def _merge_totals(left: _Totals, right: _Totals) -> _Totals:
    return _Totals(left.zeros + right.zeros, left.positives + right.positives, max(left.highest, right.highest))


def _sample(scored: Scored, keep: np.ndarray, seed: int) -> Scored:
    return select(scored, uniform(scored.ids, seed, Draw.CALIBRATION) < np.where(scored.labels == 0, *keep))


def _count_above(scored: Scored, candidates: np.ndarray) -> np.ndarray:
    scores = np.sort(scored.scores[scored.labels == 0])
    return len(scores) - np.searchsorted(scores, candidates, "right")


def _count_above_by_group(scored: Scored, candidates: np.ndarray) -> GroupTable:
    """Each line holds its zero rows, then how many of them lie above each candidate."""
    zero = select(scored, scored.labels == 0)
    assert zero.groups is not None
    keys, shift, line = bucket(zero.groups)
    width = len(candidates) + 1
    cells = np.bincount(line * width + np.searchsorted(candidates, zero.scores), minlength=len(keys) * width)
    return GroupTable(keys, shift, cells.reshape(-1, width)[:, ::-1].cumsum(1, float)[:, ::-1])


def _curve(sample: Scored, totals: _Totals, ceiling: float) -> Curve:
    zero_scores, positive = sample.scores[sample.labels == 0], select(sample, sample.labels > 0)
    rates = _CURVE_RATES[_CURVE_RATES * len(zero_scores) >= 1]
    thresholds = np.quantile(zero_scores, 1 - rates, method="higher").clip(min=0)
    share = totals.positives / (totals.zeros + totals.positives)
    amounts = positive.scores.clip(0, ceiling)
    losses = [np.mean((np.where(positive.scores > cut, amounts, 0) - positive.labels) ** 2) for cut in thresholds]
    recall = np.array([np.mean(positive.scores > cut) for cut in thresholds])
    return Curve(rates, thresholds, share * np.array(losses), recall, float(share * np.mean(positive.labels**2)))
