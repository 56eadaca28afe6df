"""From what users pass to a `Table`."""

import sys
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.arrays import array_table
from dask_rrelu.data.table import Table, listed

MAX_FEATURES = 20_000


def as_table(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = False,
    by: Any = None,
    known: Names | None = None,
) -> Table:
    """`groups=None` looks for the rows' groups among the coordinates. `known` are the names that a model knows."""
    known = known or Names()
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(X, xarray.DataArray | xarray.Dataset):
        from dask_rrelu.data.labelled import labelled_table

        table = labelled_table(X, y, sample_weight, groups, by, known)
    else:
        table = array_table(X, y, sample_weight, groups, by, known.features)
    if not 0 < table.n_features <= MAX_FEATURES:
        raise InputError(
            f"X has {table.n_features} feature(s) (shape={table.features.shape}) while a minimum of 1 is required, "
            f"and {MAX_FEATURES:,} at most."
        )
    if twice := [name for name, count in Counter(table.names.features or ()).items() if count > 1]:
        raise InputError(f"Features are matched by name, but several are called {listed(twice)}. Rename them.")
    return replace(
        table,
        features=_numeric(table.features, "X"),
        labels=None if table.labels is None else _numeric(table.labels, f"The label {table.names.label!r}"),
        weights=None if table.weights is None else _numeric(table.weights, "sample_weight"),
    )


def labelled_rows(table: Table) -> Table:
    """Refuse a table that cannot be fitted or evaluated on."""
    if table.labels is None:
        raise InputError("This call requires y to be passed, but the target y is None.")
    if not table.n_rows:
        raise InputError("The data has no rows. Check the path, and any selection made before.")
    return table


def _numeric(values: Any, name: str) -> Any:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind == "O" and isinstance(values, np.ndarray):
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers: {error}.") from error
    raise InputError(f"{name} has the type {values.dtype}; expected real numbers. Convert it first.")
