"""A table's predictions as CSV, Parquet or Zarr, in the order of its rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xarray as xr

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.conversion import in_order, stored_columns, stored_values, write_zarr
from dask_rrelu.data.csv_files import CSV
from dask_rrelu.data.frames import Extract, Frame
from dask_rrelu.data.layout import Layout
from dask_rrelu.data.parquet import PARQUET
from dask_rrelu.data.stores import NETCDF
from dask_rrelu.data.values import NUMBER, PLAIN_NUMBER, Column, as_arrow
from dask_rrelu.storage import predictions
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import check_target, publish, publish_file

PREDICTION = "prediction"
_OTHER_FORMATS = {*CSV, *PARQUET, *NETCDF, ".zip", ".bz2", ".xz", ".json", ".jsonl", ".xls", ".xlsx", ".html", ".npy"}
_OTHER_FORMATS |= {".arrow", ".feather", ".h5"}


def is_table_file(location: Location) -> bool:
    return location.suffix in (*CSV, *PARQUET)


def check_named_like_zarr(location: Location, expected: str) -> None:
    """Whoever asks for out.xlsx, or for standard output, does not want a Zarr folder of that name."""
    if location.suffix in _OTHER_FORMATS or location.compression or str(location) == "-":
        raise InputError(f"{location} is no format that this command writes; expected a name ending in {expected}.")


def check_predictions_target(location: Location, ids: Sequence[str]) -> None:
    """Refuse to replace anything but earlier predictions. A file counts as that if it has just the same columns."""
    if PREDICTION in ids:
        raise InputError(f"An id column cannot be called {PREDICTION!r}. Rename it.")
    if not is_table_file(location):
        check_named_like_zarr(location, ".csv, .parquet or .zarr")
        check_target(location, predictions.KIND)
        return
    location.check_writable()
    header = [*(ids if location.suffix in PARQUET else _inert_names(ids)), PREDICTION]
    if location.exists() and _header(location) != header:
        raise InputError(
            f"{location} exists and is not a table of predictions with these columns, so it was left alone. "
            "Choose another path, or remove it."
        )


def write_predictions(location: Location, frame: Frame, ids: Sequence[str], values: Any) -> tuple[int, int]:
    """`values` is a lazy array in the frame's pieces. Returns how many are positive, and how many are NaN."""
    if is_table_file(location):
        return _write_file(location, ids, frame.tasks(_arrays, ids), values)
    columns, counts = stored_columns(frame, ids, ids), [0, 0]
    blocks = _blocks(frame.tasks(partial(stored_values, columns=columns), ids), values, counts)
    dtypes = {column: frame.dtype(column) for column in columns} | {Column(PREDICTION, NUMBER): np.dtype(float)}
    publish(location, predictions.KIND, partial(write_zarr, dtypes, len(frame), blocks, {}))
    return counts[0], counts[1]


def with_ids(values: xr.DataArray, data: xr.Dataset, ids: Sequence[str]) -> xr.DataArray:
    if odd := [name for name in ids if not set(data[name].dims) <= set(values.dims)]:
        raise InputError(f"The id {odd[0]!r} has dimensions that the predictions lack. Choose another variable.")
    values = values.assign_coords({name: data[name].variable for name in ids})
    return values if values.ndim else values.expand_dims("sample")


def id_columns(values: xr.DataArray) -> list[str]:
    """What says where a cell is."""
    return [*map(str, values.dims), *sorted(str(name) for name in values.coords if name not in values.dims)]


def write_cells(location: Location, values: xr.DataArray) -> tuple[int, int]:
    """xarray's predictions as a table file, with one row a cell."""
    values = values if values.chunks else values.chunk()  # a store's scalars and coordinates are not lazy
    layout = Layout(values, [(values, None)], None)
    ids, cells = id_columns(values), layout.flatten(values.variable)
    columns = [layout.flatten(values[name].variable).to_delayed() for name in ids]
    return _write_file(
        location, ids, [dask.delayed(_as_arrows)(*blocks) for blocks in zip(*columns, strict=True)], cells
    )


def _write_file(location: Location, ids: Sequence[str], carried: list[Any], values: Any) -> tuple[int, int]:
    counts = [0, 0]
    blocks = _blocks(carried, values, counts)
    # NaN stays NaN: as a null it would be an empty line in CSV, which readers skip.
    tables = (pa.table([*arrays, predicted], [*ids, PREDICTION]) for *arrays, predicted in blocks)
    write = _write_parquet if location.suffix in PARQUET else partial(_write_csv, location)
    publish_file(location, partial(write, tables))
    return counts[0], counts[1]


def _blocks(carried: list[Any], values: Any, counts: list[int]) -> Iterator[list[Any]]:
    """Each piece's ids and predictions. `counts` gains those that are positive, and those that are NaN."""
    for arrays, predicted in in_order(list(zip(carried, values.to_delayed(), strict=True))):
        counts[0] += int((predicted > 0).sum())
        counts[1] += int(np.isnan(predicted).sum())
        yield [*arrays, predicted]


def _as_arrows(*blocks: np.ndarray) -> list[pa.Array]:
    return list(map(as_arrow, blocks))


def _arrays(extract: Extract) -> list[pa.Array]:
    return extract.arrays


def _header(location: Location) -> list[str] | None:
    try:
        if location.suffix in PARQUET:
            return pyarrow.parquet.read_schema(location.path, filesystem=location.fs).names
        with location.fs.open(location.path, "rb") as raw, pa.input_stream(raw, location.compression) as file:
            return next(csv.reader(io.TextIOWrapper(file, "utf-8"), delimiter=_delimiter(location)), None)
    except (OSError, ValueError, csv.Error, pa.ArrowException):
        return None


def _delimiter(location: Location) -> str:
    return "\t" if location.suffix == ".tsv" else ","


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema, write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _write_csv(location: Location, tables: Iterator[pa.Table], path: Path) -> None:
    with pa.output_stream(path, location.compression) as file:
        for number, table in enumerate(tables):
            options = pyarrow.csv.WriteOptions(include_header=not number, delimiter=_delimiter(location))
            columns = [_inert(values, name) for name, values in zip(table.column_names, table.columns, strict=True)]
            pyarrow.csv.write_csv(pa.table(columns, _inert_names(table.column_names)), file, options)


def _inert(values: Any, name: str) -> Any:
    """A spreadsheet would run text that starts like a formula. A leading apostrophe keeps it text."""
    if pa.types.is_nested(values.type):
        raise InputError(f"The id column {name!r} has the type {values.type}, which CSV cannot hold. Write Parquet.")
    if pa.types.is_primitive(values.type):
        return values
    text = values.cast(pa.string())
    marked = pc.replace_substring_regex(text, r"^([-=+@\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, PLAIN_NUMBER), text, marked)


def _inert_names(names: Sequence[str]) -> list[str]:
    return _inert(pa.array(names, pa.string()), "").to_pylist()
