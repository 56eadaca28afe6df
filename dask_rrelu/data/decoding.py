"""CF decoding that leaves zeros as zeros."""

import re
import sys

import numpy as np
import xarray as xr

from dask_rrelu.core.errors import InputError


def decode(raw: xr.Dataset, where: str) -> xr.Dataset:
    for values in raw.variables.values():
        if _masks_zero(values.attrs):
            del values.attrs["_FillValue"]
    try:
        data = xr.decode_cf(raw, decode_times=not _counts_months(raw), decode_timedelta=False)
    except (ValueError, OverflowError) as error:
        raise InputError(f"The attributes in {where} cannot be decoded: {error}") from error
    return data.assign({name: _with_true_zeros(values) for name, values in data.data_vars.items()})


def checked(values: xr.DataArray) -> xr.DataArray:
    """An array that the user opened. If it is lazy without Dask, this is the last sight of its store."""
    if "zarr" in sys.modules and not values.chunks:
        from dask_rrelu.data.zarr_checks import check_sources

        check_sources([values.variable._data])
    return _with_true_zeros(values)


def _with_true_zeros(values: xr.DataArray) -> xr.DataArray:
    """Undo what xarray's decoding did to zeros, by the record that it left in `encoding`."""
    encoding = values.encoding
    packed = np.dtype(encoding.get("dtype", float)).kind in "iu" if values.dtype.kind == "f" else False
    if _masks_zero(encoding) and values.dtype.kind == "f":
        if not packed or "missing_value" in encoding:
            raise InputError(
                f"xarray has read every 0 in {values.name!r} as NaN, because its fill value is 0. "
                "Open the data with dask_rrelu.open_data, or with mask_and_scale=False."
            )
        return _holding(values, values.fillna(0))
    if packed and encoding.get("add_offset"):
        # Unpacking with an offset turns 0 into a speck, which would count as a positive label.
        return _holding(values, values.where(~(abs(values) <= abs(encoding.get("scale_factor", 1)) / 2), 0))
    return values


def _counts_months(raw: xr.Dataset) -> bool:
    """Months and years have no fixed length, so xarray refuses them. As numbers they still order and group the rows."""
    attributes = raw["time"].attrs if "time" in raw.dims else {}
    uneven = re.match(r"(?i)(month|year)s? since", str(attributes.get("units")))
    return bool(uneven) and attributes.get("calendar") != "360_day"


def _masks_zero(attributes: dict) -> bool:
    """Plain Zarr's default fill value is 0, which xarray takes for "missing"."""
    fill = attributes.get("_FillValue", np.nan)
    return np.ndim(fill) == 0 and fill == 0 and not attributes.get("add_offset")


def _holding(values: xr.DataArray, mended: xr.DataArray) -> xr.DataArray:
    return values.copy(data=mended.data).drop_encoding()
