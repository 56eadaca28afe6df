"""Prediction as a map over a table's rows."""

from collections.abc import Callable

import dask
import numpy as np

from dask_rrelu.cluster.executor import Call, ambient_executor
from dask_rrelu.cluster.recipe import Sealed
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.checks import Names, check_features
from dask_rrelu.core.partitions import as_floats
from dask_rrelu.data.table import Array, Table

RowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of features and row numbers

_STRIP_BYTES = 8e6
_THREADED_ROWS = 2048


def map_rows(table: Table, function: RowFunction) -> Array:
    """One float a row: lazily in the input's row chunks for Dask, and at once on local threads for NumPy."""
    features = table.features
    if dask.is_dask_collection(features):
        import dask.array as da

        ambient_executor().vet(features)  # the user computes the result, so this is the last chance
        features = features.rechunk({1: -1}, method="tasks")
        firsts = da.from_array(np.cumsum((0, *features.chunks[0][:-1])), chunks=1)
        work = dask.delayed(Sealed((function, table.names)), pure=False)  # one copy in the graph, not one a chunk
        shape = {"adjust_chunks": {"i": features.chunks[0]}, "align_arrays": False, "concatenate": True}
        return da.blockwise(
            _map_chunk, "i", features, "ij", firsts, "i", work, None, meta=np.empty(0), token="rrelu-predict", **shape
        )
    ids = np.arange(len(features))
    if len(features) < _THREADED_ROWS:
        return _map(features, ids, function, table.names)
    executor = ThreadExecutor()
    strips = zip(*(np.array_split(rows, 4 * executor.n_threads) for rows in (features, ids)), strict=True)
    return np.concatenate(executor.start([Call(_map, (*strip, function, table.names), None) for strip in strips])())


def _map_chunk(features: np.ndarray, first: np.ndarray, work: Sealed) -> np.ndarray:
    return _map(features, first + np.arange(len(features)), *work.value)


def _map(features: np.ndarray, ids: np.ndarray, function: RowFunction, names: Names) -> np.ndarray:
    out, step = np.empty(len(features)), max(1024, int(_STRIP_BYTES / (4 * features.shape[1])))
    for start in range(0, len(features), step):
        strip = slice(start, start + step)
        values = as_floats(features[strip])
        check_features(values, ids[strip], names)
        out[strip] = function(values, ids[strip])
    return out
