"""Every kind of input as one table: rows of features, and a value a row for whatever goes with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError

Array = Any  # NumPy or Dask


@dataclass(frozen=True)
class Table:
    features: Array  # (rows, features)
    names: Names
    restore: Callable[[Array, dict[str, Any]], Any]  # one value a row and its attributes, in the input's own shape
    labels: Array | None = None
    weights: Array | None = None
    groups: Array | None = None
    segments: Array | None = None
    label_units: str | None = None
    group_name: str | None = None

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
        features = self.features[:, [place[name] for name in names]]
        return replace(self, features=features, names=self.names._replace(features=names))


def listed(names: Any, most: int = 8) -> str:
    """Names for a message."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in names[:most]) + more if names else "none"
