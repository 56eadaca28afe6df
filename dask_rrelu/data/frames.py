"""A table of named columns, in pieces of rows that whichever process needs one reads as Arrow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dask_rrelu.cluster.recipe import Sealed
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.kinds import SAMPLE_VALUES, describe, sample_of
from dask_rrelu.data.naming import Directory, check_distinct
from dask_rrelu.data.table import Array, listed
from dask_rrelu.data.values import (
    LABEL_TYPES,
    LIST,
    NUMBER,
    WHOLE,
    Column,
    Spelling,
    as_arrow,
    as_labels,
    kind_of_type,
    whole,
)

PIECE_BYTES = 32e6
_SAMPLE_PIECES = 8


class Piece(ABC):
    """Rows of a file. It holds their address, and none of their values."""

    @abstractmethod
    def read(self, names: list[str]) -> pa.Table: ...


class Extract(NamedTuple):
    """Some columns of one piece."""

    arrays: list[pa.Array]
    first: int  # the number of its first row


@dataclass(frozen=True, repr=False)
class Frame:
    """A lazy table. Pass it as X, and name the label, the weights and the groups by their columns."""

    types: dict[str, pa.DataType]  # null where only the values can tell
    pieces: Sequence[Piece | Delayed | pd.DataFrame]
    lengths: Sequence[int]
    index: tuple[str, ...] = ()  # columns that name the rows, and are features only on request
    spelling: Spelling = field(default_factory=Spelling)
    advice: str = ""  # for a user who misses a column
    without_blanks: "Frame | None" = None

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    @property
    def directory(self) -> Directory:
        return Directory(self.types, "column", self.advice)

    @property
    def lazy(self) -> bool:
        return not isinstance(self.pieces[0], pd.DataFrame)

    def __len__(self) -> int:
        return sum(self.lengths)

    def __repr__(self) -> str:
        return f"<Frame of {len(self):,} rows: {listed(self.types)}>"

    def tasks(self, function: Callable[[Extract], Any], names: Sequence[str], only: Any = None) -> list[Any]:
        """`function` of the named columns of each piece, or of those numbered in `only`. Delayed if `lazy`."""
        work, firsts = Sealed((function, list(names))), np.cumsum([0, *self.lengths]).tolist()
        apply = dask.delayed(_read_table, pure=False) if self.lazy else _read_table
        chosen = range(len(self.pieces)) if only is None else only
        return [apply(work, self.pieces[i], firsts[i], self.lengths[i]) for i in chosen]

    def array(self, function: Callable[[Extract], np.ndarray], names: Sequence[str], dtype: Any, *width: int) -> Array:
        blocks = self.tasks(function, names)
        if not self.lazy:
            return blocks[0]
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph

        name = f"rrelu-rows-{uuid4().hex}"
        layer: Any = {(name, i, *[0] * len(width)): block.key for i, block in enumerate(blocks)}
        graph = HighLevelGraph.from_collections(name, layer, blocks)
        return da.Array(
            graph, name, (tuple(self.lengths), *width), meta=np.empty((0, *width), dtype), shape=(len(self), *width)
        )

    def samples(self, names: Sequence[str]) -> dict[str, list[pa.Array]]:
        """Values from pieces all over the table. The other pieces are read only for columns that seem empty."""
        found: dict[str, list[pa.Array]] = {name: [] for name in names}
        only_lists = all(kind_of_type(self.types[name]) == LIST for name in names)
        spread = set(np.linspace(0, len(self.pieces) - 1, 1 if only_lists else _SAMPLE_PIECES).astype(int).tolist())
        for chosen in (spread, set(range(len(self.pieces))) - spread):
            if chosen and (empty := [name for name in names if not any(map(len, found[name]))]):
                sample = partial(_sample, size=max(16, SAMPLE_VALUES // len(chosen)))
                for arrays in dask.compute(*self.tasks(sample, empty, sorted(chosen))):
                    for name, values in zip(empty, arrays, strict=True):
                        found[name].append(values)
        return found

    def describe(self, names: Sequence[str], *, plain: bool = False) -> dict[str, Column]:
        kinds = {name: kind_of_type(self.types[name]) for name in names}
        samples = self.samples([name for name, kind in kinds.items() if kind in (None, LIST)])
        columns = {name: Column(name, str(kind), self.spelling) for name, kind in kinds.items()}
        return columns | {name: describe(name, found, self.spelling, plain=plain) for name, found in samples.items()}

    def whole_columns(self, names: Sequence[str]) -> dict[str, Column]:
        """Those of integers or booleans with no missing value, which need not become floats."""
        typed = [name for name in names if pa.types.is_integer(self.types[name]) or self.types[name] == pa.bool_()]
        n_missing = np.sum(dask.compute(*self.tasks(_count_missing, typed)), axis=0) if typed else []
        return {name: Column(name, WHOLE) for name, count in zip(typed, n_missing, strict=True) if not count}

    def dtype(self, column: Column) -> np.dtype:
        """Of the column's `labels`."""
        dtype = self.types[column.name]
        dtype = dtype.value_type if kind_of_type(dtype) == LIST else dtype
        kept = column.kind == WHOLE or (column.kind in (NUMBER, LIST) and pa.types.is_floating(dtype))
        return np.dtype(dtype.to_pandas_dtype() if kept else LABEL_TYPES[column.kind])

    def labels(self, column: Column) -> Array:
        """One column as numbers, dates or text."""
        dtype = self.dtype(column)
        return self.array(partial(_labels, column=column, dtype=dtype), [column.name], dtype)


def from_dataframe(data: Any) -> Frame:
    """A pandas or Dask DataFrame. An index that has a name or holds dates becomes a column."""
    lazy = dask.is_dask_collection(data)
    empty = data._meta if lazy else data.iloc[:0]
    check_distinct(map(str, empty.columns))
    arrow_type = cache(_arrow_type)
    dtypes = {str(name): dtype for name, dtype in empty.dtypes.items()}
    dtypes |= {name: values.dtype for name, values in _levels(empty).items() if name not in dtypes}
    types = {name: arrow_type(dtype) for name, dtype in dtypes.items()}
    index = tuple(types)[len(empty.columns) :]
    if not lazy:
        return Frame(types, [data], [len(data)], index)
    pieces = data.to_delayed()
    return Frame(types, pieces, dask.compute(*map(dask.delayed(len), pieces)), index)


def _levels(data: pd.DataFrame) -> dict[str, pd.Index]:
    levels = {}
    for place, name in enumerate(data.index.names):
        values = data.index.get_level_values(place)
        if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex) or name is not None:
            levels["index" if name is None else str(name)] = values
    return levels


def _arrow_type(dtype: Any) -> pa.DataType:
    return pa.null() if pd.api.types.is_object_dtype(dtype) else as_arrow(pd.Series([], dtype=dtype)).type


def _read_table(work: Sealed, piece: Piece | pd.DataFrame, first: int, length: int) -> Any:
    function, names = work.value
    if isinstance(piece, Piece):
        arrays = [whole(values) for values in piece.read(names).columns]
    else:
        columns = {str(label): label for label in piece.columns}
        arrays = [as_arrow(piece[columns[name]] if name in columns else _levels(piece)[name]) for name in names]
    if any(len(values) != length for values in arrays):
        raise InputError(f"The table changed while it was read, near row {first}. Work on a copy that stays as it is.")
    return function(Extract(arrays, first))


def _sample(extract: Extract, size: int) -> list[pa.Array]:
    return [sample_of(values, 9 if kind_of_type(values.type) == LIST else size) for values in extract.arrays]


def _count_missing(extract: Extract) -> list[int]:
    return [values.null_count for values in extract.arrays]


def _labels(extract: Extract, column: Column, dtype: np.dtype) -> np.ndarray:
    return as_labels(extract.arrays[0], column, extract.first).astype(dtype, copy=False)
