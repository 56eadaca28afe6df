"""Prediction as a map over a table's rows."""

from collections.abc import Callable

import dask
import numpy as np

from dask_rrelu.cluster.executor import Call, ambient_executor
from dask_rrelu.cluster.recipe import Sealed
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.checks import Names, check_features
from dask_rrelu.core.partitions import as_floats
from dask_rrelu.data.table import Array, Table, split

RowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of features and row numbers

_STRIP_BYTES = 8e6
_THREADED_ROWS = 2048
_TASK_ROWS, _ENOUGH_TASKS = 2**15, 64


def map_rows(table: Table, function: RowFunction) -> Array:
    """One float a row: lazily in the input's row chunks for Dask, and at once on local threads for NumPy."""
    features = table.features
    if dask.is_dask_collection(features):
        return _map_lazily(features, Sealed((function, table.names)))
    ids = np.arange(len(features))
    if len(features) < _THREADED_ROWS:
        return _map(features, ids, function, table.names)
    executor = ThreadExecutor()
    strips = zip(*(np.array_split(rows, 4 * executor.n_threads) for rows in (features, ids)), strict=True)
    return np.concatenate(executor.start([Call(_map, (*strip, function, table.names), None) for strip in strips])())


def _map_lazily(features: Array, sealed: Sealed) -> Array:
    import dask.array as da

    ambient_executor().vet(features)  # the user computes the result, so this is the last chance
    given = features.chunks[0]
    sizes = _for_all_cores(given)
    features = features.rechunk((sizes, -1), method="tasks")
    firsts = da.from_array(np.cumsum((0, *sizes[:-1])), chunks=1)
    work = dask.delayed(sealed, pure=False)  # one copy in the graph, not one a chunk
    shape = {"adjust_chunks": {"i": sizes}, "align_arrays": False, "meta": np.empty(0), "token": "rrelu-predict"}
    return da.blockwise(_map_chunk, "i", features, "ij", firsts, "i", work, None, **shape).rechunk(
        (given,), method="tasks"
    )


def _for_all_cores(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """A few large chunks, such as a Parquet file's one row group, would leave cores idle."""
    most = max(_TASK_ROWS, sum(sizes) // _ENOUGH_TASKS)
    return (
        tuple(part for size in sizes for part in split(size, most)) if max(sizes) > 2 * most and all(sizes) else sizes
    )


def _map_chunk(blocks: list[np.ndarray], first: np.ndarray, work: Sealed) -> np.ndarray:
    (features,) = blocks  # Dask would copy even one block to join it
    return _map(features, first + np.arange(len(features)), *work.value)


def _map(features: np.ndarray, ids: np.ndarray, function: RowFunction, names: Names) -> np.ndarray:
    out, step = np.empty(len(features)), max(1024, int(_STRIP_BYTES / (4 * features.shape[1])))
    for start in range(0, len(features), step):
        strip = slice(start, start + step)
        values = as_floats(features[strip])
        check_features(values, ids[strip], names)
        out[strip] = function(values, ids[strip])
    return out
