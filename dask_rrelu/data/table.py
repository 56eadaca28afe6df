"""Every kind of input as one table: rows of features, and a value a row for whatever goes with them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.records import Axis

Array = Any  # NumPy or Dask


def _as_they_are(values: Array, attributes: dict[str, Any]) -> Array:
    return values


@dataclass(frozen=True)
class Table:
    features: Array  # (rows, features)
    names: Names
    labels: Array | None = None
    weights: Array | None = None
    groups: Array | None = None
    segments: Array | None = None
    group_name: str | None = None
    segment_name: str | None = None
    label_units: str | None = None
    label_came_apart: bool = False  # as values, beside named features that nobody chose
    grid: tuple[Axis, ...] = ()  # a grid's dimensions, in the order of the rows
    restore: Callable[[Array, dict[str, Any]], Any] = _as_they_are  # one value a row, in the input's own shape

    @property
    def n_rows(self) -> int:
        return self.features.shape[0]

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def groups_are_dates(self) -> bool:
        return self.groups is not None and self.groups.dtype.kind == "M"

    @property
    def groups_have_order(self) -> bool:
        return self.groups is not None and self.groups.dtype.kind in "Miuf"

    def matching(self, names: tuple[str, ...] | None, n_features: int, model: str) -> "Table":
        """The features that a model was fitted on: by name where both sides have names, else by position."""
        mine = self.names.features
        if names is None or mine is None:
            if self.n_features != n_features:
                raise InputError(
                    f"X has {self.n_features} features, but {model} is expecting {n_features} features as input. "
                    "Give it those that it was fitted on."
                )
            return self
        place = {name: column for column, name in enumerate(mine)}
        if missing := [name for name in names if name not in place]:
            raise InputError(
                f"The data lacks features that the model was fitted on: {listed(missing)}. It has {listed(mine)}."
            )
        if names == mine:
            return self
        order = [place[name] for name in names]
        kinds = self.names.kinds and tuple(self.names.kinds[column] for column in order)
        return replace(self, features=self.features[:, order], names=self.names._replace(features=names, kinds=kinds))


def kinds_or_none(kinds: Sequence[str]) -> tuple[str, ...] | None:
    return None if set(kinds) <= {"number"} else tuple(kinds)


def name_of(values: Any) -> str | None:
    """What a Series or a DataArray is called. A Dask array's name is only a token."""
    name = getattr(values, "name", None) if hasattr(values, "loc") else None
    return None if name is None else str(name)


def split(length: int, most: int) -> list[int]:
    """Nearly equal lengths of at most `most`."""
    return np.diff(np.linspace(0, length, math.ceil(length / most) + 1).round().astype(int)).tolist()


def listed(names: Any, most: int = 8) -> str:
    """Names for a message."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + more if names else "none"
