"""The first pass over the rows, and the choice of those that the certificate gets."""

import math
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.bounds import effective_groups, lowest_rate, units_needed
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.fingerprint import Fingerprint, fingerprint, merge_fingerprints
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.partitions import Batch, add, select
from dask_rrelu.core.protocol import Rows

ROW_SHARE, ENOUGH_ROWS = 0.2, 100_000
GROUP_SHARE, ENOUGH_GROUPS = 0.3, 2_000


class Promise(NamedTuple):
    """What the user asks the threshold to keep."""

    fpr: float
    confidence: float | None


class Tally(NamedTuple):
    zeros: int
    others: int
    unlabelled: int
    weightless: int
    weight: float

    @property
    def mean_weight(self) -> float:
        return self.weight / (self.zeros + self.others)


class Census(NamedTuple):
    """The row counts, and the units (groups, or else rows) with zero rows whose draws are lowest."""

    tally: Tally
    fingerprint: Fingerprint
    draws: np.ndarray
    zeros: np.ndarray  # the zero rows of each such unit
    limit: int

    @property
    def grouped(self) -> bool:
        return bool(self.zeros.max(initial=0) > 1)

    @property
    def n_units(self) -> int:
        """The units that have zero rows: a count, or past the limit an estimate."""
        return len(self.draws) if len(self.draws) < self.limit else round(self.limit / self.draws[-1])


class Split(NamedTuple):
    """A unit is set aside if its draw is at most `cut`."""

    cut: float
    seed: int
    purpose: Draw = Draw.HOLD_OUT

    def takes(self, batch: Batch) -> np.ndarray:
        if not self.cut:
            return np.zeros(len(batch.ids), bool)
        return uniform(batch.units, self.seed, self.purpose) <= self.cut


def set_aside(batch: Batch, split: Split) -> Batch:
    return select(batch, batch.usable & split.takes(batch))


def left_in(batch: Batch, split: Split) -> Batch:
    return select(batch, batch.usable & ~split.takes(batch))


def take_census(rows: Rows[Batch], promise: Promise | None, seed: int) -> Census:
    limit = 0 if promise is None else max(ENOUGH_ROWS, 10 * units_needed(*promise))
    return rows.reduce(_count, _merge, limit, seed)


def choose_split(census: Census, promise: Promise, seed: int) -> Split:
    """Hold out the usual share of units, more if the rate needs it, and less if they are plenty."""
    share, enough = (GROUP_SHARE, ENOUGH_GROUPS) if census.grouped else (ROW_SHARE, ENOUGH_ROWS)
    most = min(census.n_units // 2, len(census.draws))
    support = check_support(census, promise, most, "half of which at most can be held out")
    usual = min(math.ceil(share * census.n_units), max(enough, 10 * units_needed(*promise)), most)
    # One large group can lower the effective number, so look for a count that really has the support.
    counts = np.flatnonzero(support >= units_needed(*promise)) + 1
    return Split(float(census.draws[counts[min(int(np.searchsorted(counts, usual)), len(counts) - 1)] - 1]), seed)


def check_support(census: Census, promise: Promise, most: int, note: str = "") -> np.ndarray:
    """Refuse a promise that the first `most` units cannot support. Returns the support of the first 1, 2, ..."""
    fpr, confidence = promise
    zeros = census.zeros[:most]
    support = np.cumsum(zeros) if confidence is None else effective_groups(zeros) * (1 + 1e-12)
    best, needed = int(support.max(initial=0)), units_needed(fpr, confidence)
    if best >= needed:
        return support
    grouped = census.grouped and confidence is not None
    wanted = f"{needed:,} held-out " + ("groups of equal size with zero rows" if grouped else "zero rows")
    found = f"{census.tally.zeros:,} zero rows" + (f" in {census.n_units:,} groups" if census.grouped else "")
    mends = ["Add data"]
    if best:
        rate = 1 / best if confidence is None else lowest_rate(best, confidence)
        step = 10.0 ** (math.floor(math.log10(rate)) - 2)
        mends.append(
            f"ask for fpr={math.ceil(rate / step) * step:.3g} or more, the lowest rate that this data supports"
        )
    if grouped:
        mends.append("pass groups=False (--group none) if the rows are independent")
    if confidence is not None:
        mends.append("set confidence=None for an estimate without a guarantee")
    elif note:
        mends.append("set fpr=None for no threshold")
    raise InputError(
        f"fpr={fpr:g}{'' if confidence is None else f' at confidence {confidence:g}'} needs {wanted}, "
        f"but the data has {found}{note and ', ' + note}{f', worth {best:,} equal ones' if grouped else ''}. "
        f"{', or '.join(mends)}."
    )


def _count(batch: Batch, limit: int, seed: int) -> Census:
    usable, unlabelled = batch.usable, np.isnan(batch.labels)
    zero = usable & (batch.labels == 0)
    counts = (int(rows.sum()) for rows in (zero, usable & ~zero, unlabelled, ~usable & ~unlabelled))
    tally = Tally(*counts, float(batch.weights[usable].sum()))  # type: ignore[call-arg]
    draws, zeros = np.unique(uniform(batch.units[zero & bool(limit)], seed, Draw.HOLD_OUT), return_counts=True)
    return Census(tally, fingerprint(batch), draws[:limit], zeros[:limit], limit)


def _merge(left: Census, right: Census) -> Census:
    draws, unit = np.unique(np.r_[left.draws, right.draws], return_inverse=True)
    zeros = np.bincount(unit, np.r_[left.zeros, right.zeros]).astype(np.int64)
    totals = add(left.tally, right.tally), merge_fingerprints(left.fingerprint, right.fingerprint)
    return Census(*totals, draws[: left.limit], zeros[: left.limit], left.limit)
