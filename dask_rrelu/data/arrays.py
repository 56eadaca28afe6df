"""NumPy and Dask arrays, and pandas objects of numbers, as a `Table`."""

from typing import Any

import dask
import numpy as np
import pandas as pd
import scipy.sparse

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import Array, Table, listed


def array_table(X: Any, y: Any, weights: Any, groups: Any, by: Any, wanted: tuple[str, ...] | None) -> Table:
    if scipy.sparse.issparse(X):
        raise InputError("X is sparse; expected a dense array. Pass X.toarray().")
    names = None
    if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
        X = X[list(wanted)] if wanted and set(wanted) <= set(X.columns) else X
        names = tuple(X.columns)
        if other := [name for name, kind in X.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise InputError(f"Features must be numbers, but these are not: {listed(other)}. Encode or drop them.")
    features = as_array(X)
    if features.ndim != 2:
        raise InputError(
            f"X has the shape {features.shape}; expected (rows, features). Reshape your data: X.reshape(-1, 1) "
            "if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    groups = None if groups is False else groups
    given = {"y": y, "sample_weight": weights, "groups": groups, "by": by}
    for name, value in given.items():
        if isinstance(X, pd.DataFrame) and isinstance(value, pd.Series) and _reordered(X.index, value.index):
            raise InputError(f"X and {name} have the same index in different orders. Pass {name}.loc[X.index].")
    labels, weights, groups, segments = (row_values(value, name, len(features)) for name, value in given.items())
    return Table(features, Names(features=names), lambda values, attributes: values, labels, weights, groups, segments)


def as_array(value: Any) -> Array:
    """A NumPy array, or a Dask array with known chunk sizes."""
    value = value.data if hasattr(value, "dims") else value
    if hasattr(value, "to_dask_array"):
        value = value.to_dask_array(lengths=True)
    elif type(value).__module__.startswith("zarr."):
        from dask.array import from_zarr

        value = from_zarr(value)
    if dask.is_dask_collection(value):
        return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    if isinstance(value, pd.Series) and isinstance(value.dtype, pd.DatetimeTZDtype):
        value = value.dt.tz_localize(None)
    array = np.asarray(value)
    return np.where(pd.isna(array), np.nan, array) if array.dtype == object else array


def row_values(value: Any, name: str, n_rows: int) -> Array | None:
    if value is None:
        return None
    array = as_array(value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} has the shape {array.shape}; expected one value for each of the {n_rows:,} rows.")
    if len(array) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {name} has {len(array):,}. They must have the same length.")
    return array


def _reordered(left: pd.Index, right: pd.Index) -> bool:
    return len(left) == len(right) and not left.equals(right) and bool(left.isin(right).all())
