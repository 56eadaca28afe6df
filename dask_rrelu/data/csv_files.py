"""A CSV file as a `Frame`."""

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

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.frames import PIECE_BYTES, Frame, Piece
from dask_rrelu.data.naming import check_distinct
from dask_rrelu.data.values import Spelling
from dask_rrelu.storage.locations import Location

CSV = ".csv", ".tsv", ".txt"
_BATCH_ROWS = 8192
# Every field comes as text, so that its kind is decided as for any other table. The header comes as the first row,
# because DuckDB would rename empty and repeated names. Guessing the quote from a sample misreads later rows.
_CSV_OPTIONS: Any = {"all_varchar": True, "header": False, "quotechar": '"', "comment": "", "hive_partitioning": False}
_CSV_ADVICE = (
    " If that is not its header, remove titles, totals and lines of spaces, so that all have the same number of fields."
)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_SPOOLING = threading.Lock()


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
        _check_for_totals(table.filter(~_blank(table)) if self.n_blank[-1] else table, shown)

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
                    if len(run) * batch.get_total_buffer_size() > PIECE_BYTES:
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


def _check_for_totals(end: pa.Table, shown: str) -> None:
    """If its word stands in a column of ids, nothing else would stop a spreadsheet's sums from training as a row."""
    fields = [values[-1].as_py() for values in end.columns] if len(end) else []
    place, word = next(((place, field) for place, field in enumerate(fields) if field), (0, ""))
    if _TOTAL.fullmatch(word) and None in fields and pc.sum(pc.equal(end.column(place), word)).as_py() == 1:
        raise InputError(f"The last line of {shown} starts with {word!r}; expected rows of data only. Remove it.")


def _blank(table: pa.Table) -> np.ndarray:
    if not all(values.null_count for values in table.columns):
        return np.zeros(len(table), bool)
    return reduce(pc.and_, (values.is_null() for values in table.columns)).to_numpy()
