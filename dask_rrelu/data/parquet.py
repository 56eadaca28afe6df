"""Parquet files as a `Frame`."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.utils import natural_sort_key

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.frames import PIECE_BYTES, Frame, Piece
from dask_rrelu.data.naming import check_distinct
from dask_rrelu.data.table import listed
from dask_rrelu.data.values import Spelling
from dask_rrelu.storage.locations import Location

PARQUET = ".parquet", ".parq", ".pq"

# pandas tells Arrow of its types on first use. Until then, a file's periods would read as integers in this process.
pa.array(pd.array([], "period[D]"))


def parquet_files(location: Location) -> list[str]:
    """The file, or those in the folder, in the order of their numbers: part.2 comes before part.10."""
    if not location.fs.isdir(location.path):
        return [location.path]
    inside = (path for path in location.fs.find(location.path) if not re.search("/[._]", path[len(location.path) :]))
    return sorted((path for path in inside if path.lower().endswith(PARQUET)), key=natural_sort_key)


def open_parquet(location: Location, spelling: Spelling) -> Frame:
    import pyarrow.dataset

    files, folders = parquet_files(location), {"partitioning": "hive", "partition_base_dir": location.path}
    if "_delta_log" in location.entries():
        raise InputError(f"{location} is a Delta table, whose files hold deleted rows too. Export it as plain Parquet.")
    try:
        checked = pyarrow.dataset.ParquetFileFormat(page_checksum_verification=True)
        data = pyarrow.dataset.dataset(files, format=checked, filesystem=location.fs, **folders)
        fragments = list(data.get_fragments())
        for fragment in fragments:
            check_distinct(fragment.physical_schema.names)
            if odd := set(fragment.physical_schema.names) ^ set(fragments[0].physical_schema.names):
                raise InputError(f"Only some of the files in {location} have {listed(sorted(odd))}. Add or drop them.")
        schema = pa.unify_schemas([data.schema, *(f.physical_schema for f in fragments)], promote_options="permissive")
        runs = [(fragment, run) for fragment in fragments for run in _runs(fragment.row_groups)]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} cannot be read as Parquet: {error}") from error
    pieces = [_RowGroups(fragment.subset(row_group_ids=[g.id for g in run]), schema) for fragment, run in runs]
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    lengths = [sum(group.num_rows for group in run) for _, run in runs]
    return Frame(dict(zip(schema.names, schema.types, strict=True)), pieces, lengths, tuple(index), spelling)


def _runs(row_groups: list[Any]) -> list[list[Any]]:
    """Small row groups are read many to a task."""
    runs: list[list[Any]] = [[]]
    size = 0
    for group in row_groups:
        if size >= PIECE_BYTES / 2:
            runs.append([])
            size = 0
        runs[-1].append(group)
        size += max(group.total_byte_size, 4 * group.num_rows * group.metadata.num_columns)
    return runs


class _RowGroups(Piece):
    def __init__(self, fragment: Any, schema: pa.Schema) -> None:
        self._fragment, self._schema = fragment, schema

    def read(self, names: list[str]) -> pa.Table:
        try:
            columns = {name: pc.field(name) for name in names}  # a bare name with a dot would mean a nested field
            return self._fragment.to_table(self._schema, columns=columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self._fragment.path} cannot be read ({error}). "
                "Check that the file is whole, and that every worker can reach it."
            ) from error
