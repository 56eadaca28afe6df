"""Parquet and CSV files as a `Frame`."""

import glob
import re
import tempfile
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.utils import natural_sort_key

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.frames import Frame, Piece
from dask_rrelu.data.naming import check_distinct
from dask_rrelu.data.table import listed
from dask_rrelu.data.values import Spelling
from dask_rrelu.storage.locations import Location

_PIECE_BYTES = 32e6
_BATCH_ROWS = 8192
# Every field comes as text, so that its kind is decided as for any other table. The header comes as the first row,
# because DuckDB would rename empty and repeated names. Guessing the quote from a sample misreads later rows.
_CSV_OPTIONS: Any = {"all_varchar": True, "header": False, "quotechar": '"', "comment": "", "hive_partitioning": False}
_CSV_ADVICE = (
    " If that is not its header, remove titles, totals and lines of spaces, so that all have the same number of fields."
)
_SPOOLING = threading.Lock()


def parquet_files(location: Location) -> list[str]:
    """The file, or those in the folder, in the order of their numbers: part.2 comes before part.10."""
    if not location.fs.isdir(location.path):
        return [location.path]
    inside = (path for path in location.fs.find(location.path) if not re.search("/[._]", path[len(location.path) :]))
    return sorted(
        (path for path in inside if path.lower().endswith((".parquet", ".parq", ".pq"))), key=natural_sort_key
    )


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
        if size >= _PIECE_BYTES / 2:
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


def open_csv(location: Location, spelling: Spelling) -> Frame:
    spool = _Spool(location.url, str(location), uuid4().hex)
    named = [name for name in spool.header if name]  # an unnamed column is an index, or a spreadsheet's margin
    check_distinct(named)
    if not named:
        raise InputError(f"The first line of {location} names no column; expected a header.{_CSV_ADVICE}")
    places, spans = {name: place for place, name in enumerate(spool.header) if name}, list(pairwise(spool.edges))
    lengths, types = np.diff(spool.edges), dict.fromkeys(named, pa.string())
    pieces = [_Lines(spool, span, places, keeps_blanks=True) for span in spans]
    frame = Frame(types, pieces, lengths.tolist(), (), spelling, _CSV_ADVICE)
    filled = [_Lines(spool, span, places, keeps_blanks=not n) for span, n in zip(spans, spool.n_blank, strict=True)]
    return replace(frame, without_blanks=replace(frame, pieces=filled, lengths=(lengths - spool.n_blank).tolist()))


class _Spool:
    """A CSV file, parsed once into temporary Arrow files, since no reader can start safely in its middle.

    The files go when the spool does. A process that cannot see them parses the CSV file itself.
    """

    def __init__(self, url: str, shown: str, token: str) -> None:
        self._origin = url, shown, token
        self._owner = tempfile.TemporaryDirectory(
            prefix="dask-rrelu-", dir=dask.config.get("temporary-directory", None)
        )
        self._folder = Path(self._owner.name)
        self.header: list[str] = []
        self.edges = [0]  # the row at which each file starts, and the end
        self.n_blank: list[int] = []
        for number, table in enumerate(self._tables()):
            if not number:
                self.header = [(values[0].as_py() or "").strip() for values in table.columns] if len(table) else []
                table = table[1:]
            with pa.ipc.new_file(str(self._folder / f"{number}.arrow"), table.schema) as writer:
                writer.write_table(table)
            self.edges.append(self.edges[-1] + len(table))
            self.n_blank.append(int(_blank(table).sum()))

    def __getstate__(self) -> dict[str, Any]:
        return {"_origin": self._origin, "_folder": self._folder, "edges": self.edges}

    def rows(self, start: int, stop: int) -> pa.Table:
        if not self._folder.exists():
            with _SPOOLING:
                own = _own_spool(*self._origin)
            return own.rows(start, stop)  # its files may be cut at other rows
        first = min(bisect_right(self.edges, start), len(self.edges) - 1) - 1
        numbers = range(first, max(first + 1, min(bisect_left(self.edges, stop), len(self.edges) - 1)))
        tables = [pa.ipc.open_file(pa.memory_map(str(self._folder / f"{n}.arrow"))).read_all() for n in numbers]
        return pa.concat_tables(tables).slice(start - self.edges[first], stop - start)

    def _tables(self) -> Iterator[pa.Table]:
        import duckdb

        location = Location(self._origin[0])
        path = location.path
        if not location.local:
            location.fs.get_file(location.path, path := str(self._folder / f"copy-{Path(location.path).name}"))
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
                database.execute("SET enable_progress_bar = false")
                reader: Any = database.read_csv(glob.escape(path), **_CSV_OPTIONS).to_arrow_reader(_BATCH_ROWS)
                run: list[pa.RecordBatch] = []
                for batch in reader:
                    if len(run) * batch.get_total_buffer_size() > _PIECE_BYTES:
                        yield pa.Table.from_batches(run)
                        run = []
                    run.append(batch)
                yield pa.Table.from_batches(run, reader.schema)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = " ".join(re.split("Possible (fixes|Solution)|The search space", str(error))[0].split())[:400]
            raise InputError(
                f"{self._origin[1]} cannot be read as CSV: {cause} "
                "Save it as UTF-8, with a header, one kind of line end, and the same number of fields in every line."
            ) from error


_own_spool = lru_cache(maxsize=2)(_Spool)


class _Lines(Piece):
    def __init__(self, spool: _Spool, span: tuple[int, int], places: dict[str, int], *, keeps_blanks: bool) -> None:
        self._spool, self._span, self._places, self._keeps_blanks = spool, span, places, keeps_blanks

    def read(self, names: list[str]) -> pa.Table:
        table = self._spool.rows(*self._span)
        chosen = table.select([self._places[name] for name in names])
        return chosen if self._keeps_blanks else chosen.filter(~_blank(table))


def _blank(table: pa.Table) -> np.ndarray:
    if not all(values.null_count for values in table.columns):
        return np.zeros(len(table), bool)
    return reduce(pc.and_, (values.is_null() for values in table.columns)).to_numpy()
