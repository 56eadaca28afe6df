"""Opening data by its path."""

import os
from typing import Any

from dask_rrelu.core.errors import InputError, check_choice
from dask_rrelu.data.csv_files import CSV, open_csv
from dask_rrelu.data.decoding import decode
from dask_rrelu.data.parquet import PARQUET, open_parquet, parquet_files
from dask_rrelu.data.values import Spelling
from dask_rrelu.data.zarr_groups import open_zarr
from dask_rrelu.storage.locations import Location

NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")


def open_data(
    path: str | os.PathLike[str], *, absent_chunks: str = "refuse", decimal: str = ".", date_format: str | None = None
) -> Any:
    """Zarr or NetCDF as a lazy `xarray.Dataset`, and Parquet or CSV as a lazy table. Either serves as X.

    Parameters
    ----------
    absent_chunks : "fill" reads a Zarr chunk that is not there as the fill value, and "refuse" takes it for lost.
    decimal : the decimal mark in a table's text, "." or ",".
    date_format : how a table's text writes dates, such as "%d/%m/%Y". The default is ISO 8601.
    """
    trust_absent = check_choice("absent_chunks", absent_chunks, ("refuse", "fill")) == "fill"
    location, spelling = Location(path), Spelling(check_choice("decimal", decimal, (".", ",")), date_format)
    if not location.exists():
        raise InputError(f"There is no data at {location}. Check the path.")
    folder = location.fs.isdir(location.path)
    if location.suffix == ".zip" or {"zarr.json", ".zgroup", ".zarray"} & set(location.entries()):
        return decode(open_zarr(location, trust_absent=trust_absent), str(location))
    if parquet_files(location) if folder else location.suffix in PARQUET:
        return open_parquet(location, spelling)
    if not folder and location.suffix in CSV:
        return open_csv(location, spelling)
    if not folder and location.suffix in NETCDF:
        from dask_rrelu.data.netcdf import open_netcdf

        return decode(open_netcdf(location), str(location))
    raise InputError(
        f"{location} is not data that can be read; expected a Zarr store (a folder with zarr.json or .zgroup, or "
        ".zip), NetCDF (.nc), Parquet (.parquet, or a folder of such files) or CSV (.csv, .tsv, .txt, also .gz)."
    )
