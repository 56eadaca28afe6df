"""Opening a Zarr store of data so that its zeros stay zeros and none of its rows is dropped."""

from typing import Any

import numpy as np
import xarray as xr
import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location


def open_data(path: str) -> xr.Dataset:
    """The store as a lazy Dataset."""
    location = Location(path)
    if not location.exists():
        raise InputError(f"There is no Zarr store at {location}. Check the path.")
    try:
        # Consolidated metadata goes stale when rows are appended, and then hides them.
        raw = xr.open_zarr(location.url, consolidated=False, decode_cf=False, chunks={})
    except (zarr.errors.BaseZarrError, KeyError, OSError, ValueError) as error:
        raise InputError(
            f"{location} cannot be read as a Zarr group of arrays with named dimensions, such as xarray's to_zarr writes: {error}"
        ) from error
    for values in raw.variables.values():
        # Plain Zarr's default fill value is 0, which xarray would read as "missing".
        if np.ndim(fill := values.attrs.get("_FillValue")) == 0 and fill == 0 and "scale_factor" not in values.attrs:
            del values.attrs["_FillValue"]
    data = xr.decode_cf(raw, decode_timedelta=False)
    return data.assign({name: _with_exact_zeros(values) for name, values in data.data_vars.items()})


def _with_exact_zeros(values: xr.DataArray) -> Any:
    """Unpacking with an offset turns 0 into a speck, which would count as a positive label."""
    if not values.encoding.get("add_offset") or np.dtype(values.encoding.get("dtype", float)).kind not in "iu":
        return values
    return values.where(~(abs(values) <= abs(values.encoding.get("scale_factor", 1)) / 2), 0).assign_attrs(values.attrs)
