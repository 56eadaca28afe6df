"""A table as a Zarr group, with one variable a column."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import zarr

from dask_rrelu.cluster.executor import ambient_executor
from dask_rrelu.data.frames import Extract, Frame
from dask_rrelu.data.kinds import holds_codes
from dask_rrelu.data.naming import check_width
from dask_rrelu.data.values import CATEGORY, DATE, LIST, Column, as_labels
from dask_rrelu.data.variables import CATEGORIES, COLUMN_ORDER
from dask_rrelu.storage import predictions
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import publish

KIND = "converted table"
_TIME_ATTRIBUTES = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


def convert(frame: Frame, location: Location, names: Sequence[str], categories: Sequence[str]) -> None:
    """Write the named columns as a Zarr group, one variable each."""
    check_width(len(names), len(frame))
    columns = stored_columns(frame, names, categories)
    blocks = in_order(frame.tasks(partial(stored_values, columns=columns), names))
    declared = [name for name in names if name in categories or pa.types.is_dictionary(frame.types[name])]
    attributes = {COLUMN_ORDER: [name for name in names if name not in frame.index], CATEGORIES: declared}
    dtypes = {column: frame.dtype(column) for column in columns}
    publish(location, KIND, partial(write_zarr, dtypes, len(frame), blocks, attributes))


def in_order(pieces: list[Any]) -> Iterator[Any]:
    """The pieces' values, of which only a few are in memory at a time."""
    executor = ambient_executor()
    step = 2 * len(executor.places())
    for start in range(0, len(pieces), step):
        yield from executor.start_graph(dask.delayed(pieces[start : start + step]))()


def stored_columns(frame: Frame, names: Sequence[str], as_text: Sequence[str]) -> list[Column]:
    """Codes such as 007 stay text, and integers stay integers."""
    columns = frame.describe(names) | frame.whole_columns(names)
    samples = frame.samples([name for name in names if frame.types[name] in (pa.string(), pa.large_string())])
    texts = [name for name, found in samples.items() if name in as_text or holds_codes(found)]
    return [Column(name, CATEGORY) if name in texts else columns[name] for name in names]


def stored_values(extract: Extract, columns: Sequence[Column]) -> list[np.ndarray]:
    def stored(values: pa.Array, column: Column) -> np.ndarray:
        block = as_labels(values, column, extract.first)
        if column.kind == CATEGORY:
            return np.where(pd.isna(block), "", block)
        return block.view(np.int64) if column.kind == DATE else block

    return list(map(stored, extract.arrays, columns))


def write_zarr(
    dtypes: dict[Column, np.dtype],
    n_rows: int,
    blocks: Iterator[list[np.ndarray]],
    attributes: dict[str, Any],
    url: str,
) -> dict[str, Any]:
    group = zarr.open_group(url, mode="r+", use_consolidated=False)
    group.attrs.update(attributes)
    rows = int(min(n_rows, np.clip(2**23 // sum(column.width for column in dtypes), 2**12, 2**18)))
    taken = {column.name for column in dtypes}
    dim = next(name for count in range(len(taken) + 1) if (name := "sample" + "_" * count) not in taken)
    arrays = [_create(group, column, dtype, (n_rows, rows), dim) for column, dtype in dtypes.items()]
    start = 0
    for block in _whole_chunks(blocks, rows):
        for array, values in zip(arrays, block, strict=True):
            array[start : start + len(values)] = values
        start += len(block[0])
    return {"names": {array.basename: column.name for array, column in zip(arrays, dtypes, strict=True)}}


def _create(group: zarr.Group, column: Column, dtype: np.dtype, rows: tuple[int, int], dim: str) -> zarr.Array:
    # A name such as "km/h" or ".." must not become a path.
    name = quote(column.name, safe=" ()[]").replace(".", "%2E").replace("__", "%5F_")
    width = (column.width,) if column.kind == LIST else ()
    return group.create_array(
        name,
        shape=(rows[0], *width),
        chunks=(rows[1], *width),
        dtype=str if column.kind == CATEGORY else np.int64 if column.kind == DATE else dtype,
        dimension_names=(dim, f"{name}_item")[: 1 + len(width)],
        attributes=dict(_TIME_ATTRIBUTES) if column.kind == DATE else {},
        compressors=predictions.CHECKED,
        config={"write_empty_chunks": True},
    )


def _whole_chunks(blocks: Iterator[list[np.ndarray]], rows: int) -> Iterator[list[np.ndarray]]:
    """The same rows, in multiples of `rows` until the last, so that no chunk is written twice."""
    waiting: list[list[np.ndarray]] = []
    for block in blocks:
        waiting.append(block)
        if ready := sum(len(part[0]) for part in waiting) // rows * rows:
            joined = [np.concatenate(parts) for parts in zip(*waiting, strict=True)]
            yield [values[:ready] for values in joined]
            waiting = [[values[ready:] for values in joined]]
    yield [np.concatenate(parts) for parts in zip(*waiting, strict=True)]
