"""NumPy, sparse and Dask arrays as a `Table`."""

import math
from typing import Any

import dask
import numpy as np
import pandas as pd
import scipy.sparse

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import Array, Table, name_of

MAX_SPARSE_VALUES = 250_000_000


def array_table(X: Any, given: dict[str, Any]) -> Table:
    """`given` holds y, sample_weight, groups and by."""
    if named := [f"{role} is {value!r}" for role, value in given.items() if isinstance(value, str)]:
        raise InputError(f"{named[0]}, but the columns of X have no names. Pass the values themselves.")
    features = as_array(X)
    if features.ndim != 2:
        raise InputError(
            f"X has the shape {features.shape}; expected (rows, features). Reshape your data: X.reshape(-1, 1) "
            "if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    labels, weights, groups, segments = (row_values(value, role, len(features)) for role, value in given.items())
    called = {role: name_of(value) for role, value in given.items()}
    return Table(features, Names(called["y"] or "y"), labels, weights, groups, segments, called["groups"], called["by"])


def as_array(value: Any) -> Array:
    """A NumPy array, or a Dask array with known chunk sizes."""
    if hasattr(value, "dims"):
        from dask_rrelu.data.decoding import checked

        value = checked(value).data if hasattr(value, "coords") else value.data
    if isinstance(getattr(value, "dtype", None), pd.DatetimeTZDtype):
        value = (value.dt if hasattr(value, "dt") else value).tz_convert(None)
    if hasattr(value, "to_dask_array"):
        value = value.to_dask_array(lengths=True)
    elif type(value).__module__.startswith("zarr."):
        from dask.array import from_zarr

        value = from_zarr(value)
    if dask.is_dask_collection(value):
        if scipy.sparse.issparse(value._meta):
            value = value.map_blocks(_dense, meta=np.empty((0, 0), value.dtype))
        return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    array = _dense(value) if scipy.sparse.issparse(value) else np.asarray(value)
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


def _dense(matrix: Any) -> np.ndarray:
    if math.prod(matrix.shape) > MAX_SPARSE_VALUES:
        raise InputError(
            f"X is sparse with the shape {matrix.shape}; expected at most {MAX_SPARSE_VALUES:,} values, zeros "
            "included, since it is made dense. Reduce its features, as TruncatedSVD does, or pass a Dask array of "
            "sparse chunks."
        )
    return matrix.toarray()
