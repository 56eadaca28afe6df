"""Prediction as a map over a table's rows."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from dask_rrelu.cluster.recipe import Sealed
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.checks import Names, check_features
from dask_rrelu.core.partitions import Batch, as_floats
from dask_rrelu.data.table import Array, Table

RowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of features and row numbers

_STRIP_BYTES = 8e6
_THREADED_ROWS = 2048


def map_rows(table: Table, function: RowFunction) -> Array:
    """One float a row: lazily in the input's row chunks for Dask, and at once on local threads for NumPy."""
    features = table.features
    if dask.is_dask_collection(features):
        import dask.array as da

        features = features.rechunk({1: -1}, method="tasks")
        firsts = da.from_array(np.cumsum((0, *features.chunks[0][:-1])), chunks=1)
        work = dask.delayed(Sealed((function, table.names)), pure=False)  # one copy in the graph, not one a chunk
        shape = {"adjust_chunks": {"i": features.chunks[0]}, "align_arrays": False, "concatenate": True}
        return da.blockwise(_map_chunk, "i", features, "ij", firsts, "i", work, None, meta=np.empty(0), token="rrelu-predict", **shape)
    ids = np.arange(len(features))
    if len(features) < _THREADED_ROWS:
        return _map(features, ids, function, table.names)
    return in_memory(Batch(ids, features, ids, ids), len(ids)).concat(_map_batch, function, table.names)


def _map_chunk(features: np.ndarray, first: np.ndarray, work: Sealed) -> np.ndarray:
    return _map(features, first + np.arange(len(features)), *work.value)


def _map_batch(batch: Batch, *work: Any) -> np.ndarray:
    return _map(batch.features, batch.ids, *work)


def _map(features: np.ndarray, ids: np.ndarray, function: RowFunction, names: Names) -> np.ndarray:
    out, step = np.empty(len(features)), max(1024, int(_STRIP_BYTES / (4 * features.shape[1])))
    for start in range(0, len(features), step):
        strip = slice(start, start + step)
        values = as_floats(features[strip])
        check_features(values, ids[strip], names)
        out[strip] = function(values, ids[strip])
    return out
