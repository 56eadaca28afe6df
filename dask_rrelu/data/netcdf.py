"""A NetCDF file as an undecoded Dataset."""

import netCDF4
import xarray as xr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location


def open_netcdf(location: Location) -> xr.Dataset:
    if not location.local:
        raise InputError(f"{location} is NetCDF, which is read from disks only. Copy it, or convert it to Zarr.")
    try:
        with netCDF4.Dataset(location.path) as file:
            classic = file.data_model in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET")
        # The C library reads zeros past the end of a classic file that was cut short. SciPy refuses it.
        raw = xr.open_dataset(location.path, engine="scipy" if classic else "netcdf4", decode_cf=False, chunks="auto")
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{location} cannot be read as NetCDF: {error}. Check that the file is whole.") from error
    for name, values in raw.variables.items():
        # What was never written holds the library's default, such as 9.97e36, which xarray takes for data.
        unmarked = name in raw.data_vars and not {"_FillValue", "missing_value", "_Unsigned"} & values.attrs.keys()
        if unmarked and (values.dtype.kind == "f" or (values.dtype.kind == "i" and 1 < values.dtype.itemsize < 8)):
            values.attrs["_FillValue"] = values.dtype.type(netCDF4.default_fillvals[values.dtype.str[1:]])
    return raw
