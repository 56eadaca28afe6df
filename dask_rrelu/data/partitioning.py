"""A `Table` as partitions on the ambient cluster, cut by global row number."""

import math
from itertools import pairwise
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd

from dask_rrelu.cluster.executor import ambient_executor
from dask_rrelu.cluster.memory import check_task_memory
from dask_rrelu.cluster.recipe import Sealed
from dask_rrelu.cluster.rows import ClusterRows, Held
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.checks import Names, check_batch
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.partitions import Batch, as_floats
from dask_rrelu.core.protocol import Rows
from dask_rrelu.data.groups import group_keys, has_fractions
from dask_rrelu.data.table import Array, Table

_PARTITION_BYTES = 24e6
_FEWEST_ROWS = 1024
_ROW_OVERHEAD = 40  # bytes of row number, label, weight and group


class _Reading(NamedTuple):
    names: Names
    zero_below: float | None
    fractional_groups: bool


def partition(table: Table, zero_below: float | None, *, reused: bool) -> Rows[Batch]:
    """Checked rows. If they are `reused`, and leave room for what is derived from them, they stay in memory."""
    executor = ambient_executor()
    columns: list[Array] = [table.features, table.labels, table.weights, table.groups, table.segments]
    lazy = [column for column in columns if dask.is_dask_collection(column)]
    nbytes = table.n_rows * (table.n_features * max(4, table.features.dtype.itemsize) + _ROW_OVERHEAD)
    edges = _edges(table.n_rows, nbytes, len(executor.places()))
    reading = Sealed(_Reading(table.names, zero_below, has_fractions(table.groups)))
    if not lazy and isinstance(executor, ThreadExecutor):
        slices: list[list[Array]] = [
            [None if column is None else column[a:b] for column in columns] for a, b in pairwise(edges)
        ]
        batches = [_assemble(first, reading, *pieces) for first, pieces in zip(edges, slices, strict=False)]
        return ClusterRows(executor, Held(batches, executor))
    chunk_bytes = sum(math.prod(column.chunksize) * column.dtype.itemsize for column in lazy)
    check_task_memory(2 * chunk_bytes + 3 * nbytes / (len(edges) - 1), executor.spare_memory())
    assemble = dask.delayed(_assemble, pure=False)
    pieces = zip(edges, *(_cut(column, edges) for column in columns), strict=False)
    rows: Rows[Batch] = ClusterRows(executor, [assemble(first, reading, *rest) for first, *rest in pieces])
    return rows.keep(nbytes, reserve=1.5 * nbytes) if reused else rows


def _edges(n_rows: int, nbytes: float, n_threads: int) -> list[int]:
    """Equal partitions: enough to balance the threads, and small enough to stream."""
    for_balance = min(
        max(8, 2 ** math.ceil(math.log2(2 * n_threads))), 2 ** int(math.log2(max(1, n_rows / _FEWEST_ROWS)))
    )
    count = for_balance * math.ceil(nbytes / _PARTITION_BYTES / for_balance)
    return np.linspace(0, n_rows, min(count, n_rows) + 1).astype(int).tolist()


def _cut(column: Array | None, edges: list[int]) -> list[object]:
    if column is None:
        return [None] * (len(edges) - 1)
    if not dask.is_dask_collection(column):
        return [column[a:b] for a, b in pairwise(edges)]
    chunks = (tuple(np.diff(edges).tolist()), *column.shape[1:])
    # Fused into each column's tasks, a read that the columns share would be done once for each.
    with dask.config.set({"optimization.fuse.active": False}):
        return list(column.rechunk(chunks, method="tasks").to_delayed().ravel())


def _assemble(
    first: int,
    reading: Sealed,
    features: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    segments: np.ndarray | None,
) -> Batch:
    names, zero_below, fractional = reading.value
    ids, labels = np.arange(first, first + len(labels), dtype=np.uint64), as_floats(labels).astype(float)
    if groups is not None and (lost := pd.isna(groups) & ~np.isnan(labels)).any():
        raise InputError(
            f"Row {ids[np.argmax(lost)]} has a label but no group. Give it one, drop the row, or "
            "pass groups=False (--group none) if the rows are independent."
        )
    weights = np.ones(len(ids)) if weights is None else as_floats(weights).astype(float)
    keys = None if groups is None else group_keys(groups, fractional)
    batch = Batch(ids, as_floats(features), labels, weights, keys, None if segments is None else _segments(segments))
    return check_batch(batch, names, zero_below)


def _segments(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OS":
        return np.where(pd.isna(values), "missing", values).astype(str)
    # A text file cannot say that its numbers are integers.
    whole = values.dtype.kind == "f" and not np.isnan(values).any() and not has_fractions(values)
    return values.astype(np.int64) if whole else values
