"""Opening a Zarr store of data so that its zeros stay zeros and none of its rows is dropped."""

import math
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location

_TASK_VALUES = 2**16


def open_data(path: str) -> xr.Dataset:
    """The store as a lazy Dataset."""
    location = Location(path)
    if not location.exists():
        raise InputError(f"There is no Zarr store at {location}. Check the path.")
    try:
        # Consolidated metadata goes stale when rows are appended, and then hides them.
        raw = xr.open_dataset(location.url, engine="zarr", consolidated=False, decode_cf=False, cache=False)
    except (zarr.errors.BaseZarrError, KeyError, OSError, ValueError) as error:
        raise InputError(
            f"{location} cannot be read as a Zarr group of arrays with named dimensions, "
            f"such as xarray's to_zarr writes: {error}"
        ) from error
    for name, values in raw.variables.items():
        if values.ndim and name not in raw.indexes:
            values.data = _lazily(values, f"{name!r} in {location}")
        # Plain Zarr's default fill value is 0, which xarray would read as "missing".
        if (
            np.ndim(fill := values.attrs.get("_FillValue", np.nan)) == 0
            and fill == 0
            and "scale_factor" not in values.attrs
        ):
            del values.attrs["_FillValue"]
    try:
        data = xr.decode_cf(raw, decode_timedelta=False)
    except (ValueError, OverflowError) as error:
        raise InputError(f"The attributes in {location} cannot be decoded: {error}") from error
    return data.assign({name: _with_exact_zeros(values) for name, values in data.data_vars.items()})


class _Reader:
    """A stored array whose read errors say where they arose."""

    def __init__(self, values: xr.Variable, description: str) -> None:
        self._values, self._description = values, description
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        try:
            return self._values[region].to_numpy()
        except MemoryError:
            raise
        except Exception as error:  # each codec and file system fails in its own way
            raise InputError(
                f"{self._description} cannot be read from index {region[0].start or 0} on ({error}). "
                "Check that the store is whole, and that every worker can reach it."
            ) from error


def _lazily(values: xr.Variable, description: str) -> da.Array:
    reader, empty = _Reader(values.copy(deep=False), description), np.empty((0,) * values.ndim, values.dtype)
    # Tiny chunks are read many to a task.
    stored = values.encoding["chunks"]
    together = max(1, _TASK_VALUES // math.prod(stored))
    chunks = (stored[0] * together, *stored[1:])
    return da.from_array(reader, chunks, name=f"rrelu-read-{uuid4().hex}", fancy=False, meta=empty, inline_array=True)


def _with_exact_zeros(values: xr.DataArray) -> Any:
    """Unpacking with an offset turns 0 into a speck, which would count as a positive label."""
    if not values.encoding.get("add_offset") or np.dtype(values.encoding.get("dtype", float)).kind not in "iu":
        return values
    return values.where(~(abs(values) <= abs(values.encoding.get("scale_factor", 1)) / 2), 0).assign_attrs(values.attrs)
