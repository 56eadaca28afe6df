"""What one partition holds, before and after the map to the sphere."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dask_rrelu.core.hashing import uniform
from dask_rrelu.core.terms import Terms

Columnar = TypeVar("Columnar")


class Batch(NamedTuple):
    """Rows as the user gave them."""

    ids: np.ndarray  # global row numbers
    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None  # uint64 keys, which keep the order of dates and numbers
    segments: np.ndarray | None = None

    @property
    def units(self) -> np.ndarray:
        """The key of each row's independent unit: its group, or else itself."""
        return self.ids if self.groups is None else self.groups

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.labels) & (self.weights > 0)


class Points(NamedTuple):
    """Training rows as the solvers see them."""

    ids: np.ndarray
    points: np.ndarray  # float32, in the unit ball
    terms: Terms
    chance: np.ndarray  # each row's share of a sample; it sums to 1 over all partitions

    def subsample(self, size: float, *seed: int) -> "Points":
        """This partition's part of about `size` rows, weighted so that their loss estimates the whole."""
        probability = np.minimum(1, size * self.chance)
        drawn = uniform(self.ids, *seed) < probability
        sample = select(self, drawn)
        factor = 1 / probability[drawn]
        return sample._replace(terms=sample.terms.weighted(factor), chance=sample.chance * factor)


def as_floats(values: np.ndarray) -> np.ndarray:
    """float32 where that loses nothing, else float64. Masked entries become NaN."""
    floats = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)
    return np.ma.filled(floats, np.nan)


def select(columns: Columnar, rows: np.ndarray | slice) -> Columnar:
    """Some rows of an array, or of each array in a named tuple."""
    if isinstance(rows, np.ndarray) and rows.dtype == bool:
        rows = slice(None) if rows.all() else np.flatnonzero(rows)
    return _across(lambda arrays: arrays[0][rows], [columns])


def join(parts: Sequence[Columnar]) -> Columnar:
    """Arrays, or named tuples of them, end to end."""
    return _across(np.concatenate, parts)


def add(left: Columnar, right: Columnar) -> Columnar:
    """The sum of two numbers, arrays, or named tuples of them."""
    return _across(lambda pair: pair[0] + pair[1], [left, right])


def aligned(columns: Columnar) -> Columnar:
    """Arrays from the network can be misaligned, which slows sums and changes their last bit."""
    return _across(lambda arrays: np.require(arrays[0], requirements="A"), [columns])


def _across(function: Any, parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, tuple):
        return type(first)(*(_across(function, field) for field in zip(*parts, strict=True)))
    return None if first is None else function(parts)
