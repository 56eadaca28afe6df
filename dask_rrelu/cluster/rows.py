"""Partitions in memory or at their source, and the rounds over them."""

import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from dask_rrelu.cluster import tree
from dask_rrelu.cluster.executor import Call, Executor
from dask_rrelu.cluster.recipe import Sealed, Shared, Step, derive, reduce_run, write_recipe
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.partitions import select
from dask_rrelu.core.protocol import Partition, Result, Rows

_FAN_IN = 8
_FEW_THREADS = 4


class Held(list):
    """Handles to partitions in memory, which count against the executor's budget while they live."""

    def __init__(self, handles: Sequence[Any], executor: Executor, nbytes: float = 0) -> None:
        super().__init__(handles)
        _charge(executor, nbytes)
        weakref.finalize(self, _charge, executor, -nbytes)


def _charge(executor: Executor, nbytes: float) -> None:
    executor.held_bytes += nbytes


class ClusterRows(Rows[Partition]):
    """`parts` are held partitions, or graphs that read them. `steps` are the maps still to apply to each."""

    def __init__(self, executor: Executor, parts: Held | list[Delayed], steps: tuple[Step, ...] = ()) -> None:
        self._executor, self._parts, self._steps = executor, parts, steps
        self.round_rows, self.overlaps = executor.round_rows, executor.overlaps

    def map(self, function: Callable[..., Result], *args: Any) -> Rows[Result]:
        return ClusterRows(self._executor, self._parts, (*self._steps, (function, args)))

    def share(self, value: Any) -> Any:
        return Shared(self._executor.share(Sealed(value)))

    def keep(self, nbytes: float, reserve: float = 0) -> Rows[Partition]:
        executor = self._executor
        spare = executor.spare_memory()
        # Threads get equal shares of the rows, and each needs room to work on a few partitions.
        room = min(memory / threads for memory, threads in spare) - 4 * nbytes / len(self._parts)
        if executor.held_bytes + nbytes + reserve > room * sum(threads for _, threads in spare):
            return self
        runs, work = self._runs(), self._work(share=True)
        if isinstance(self._parts, Held):
            handles = executor.hold([Call(derive, (*work, part), at) for _, parts, at in runs for part in parts])
        else:
            task = delayed(derive, pure=False)
            handles = executor.hold_graph([([task(*work, part) for part in parts], at) for _, parts, at in runs])
        return ClusterRows(executor, Held(handles, executor, nbytes))

    def start(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *args: Any
    ) -> Callable[[], Result]:
        rows: Any = self.map(function, *args)
        wait = rows._start_in_memory(merge) if isinstance(self._parts, Held) else rows._start_from_source(merge)
        return lambda: tree.total(merge, wait())

    def spread(self, function: Callable[..., Result], items: Sequence[Any], *args: Any) -> list[Result]:
        recipes = [write_recipe(((_call, (function, item, *args)),)) for item in items]
        return self._executor.start([Call(derive, (recipe, *shared, None), None) for recipe, shared in recipes])()

    def _start_in_memory(self, merge: tree.Merge) -> Callable[[], list[list[tree.Subtree]]]:
        """One task a thread: a round costs by the task, not by the partition."""
        runs = self._runs()
        work = self._work(share=len(runs) > _FEW_THREADS)
        return self._executor.start([Call(reduce_run, (merge, first, *work, *parts), at) for first, parts, at in runs])

    def _start_from_source(self, merge: tree.Merge) -> Callable[[], list[list[tree.Subtree]]]:
        """One task a partition, so that each is dropped once it is reduced."""
        work, task, combine = self._work(share=True), delayed(reduce_run, pure=False), delayed(tree.combine, pure=False)
        level = [task(merge, first, *work, part) for first, part in enumerate(self._parts)]
        while len(level) > 1:
            level = [combine(merge, *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        wait = self._executor.start_graph(level[0])
        return lambda: [wait()]

    def _runs(self) -> list[tuple[int, list[Any], Any]]:
        """A run of neighbouring partitions for each thread of the cluster as it is now."""
        places = self._executor.places()
        edges = np.linspace(0, len(self._parts), len(places) + 1).round().astype(int).tolist()
        return [(a, self._parts[a:b], place) for (a, b), place in zip(pairwise(edges), places, strict=True) if a < b]

    def _work(self, share: bool) -> list[Any]:
        """The recipe and its shared arguments. A shared recipe is sent once, and the workers pass it on."""
        recipe, shared = write_recipe(self._steps)
        return [self._executor.share(recipe) if share else recipe, *shared]


def in_memory(data: Partition, n_rows: int, n_threads: int | None = None) -> Rows[Partition]:
    """Rows that this process already holds, on its own threads. Their number changes no result."""
    executor = ThreadExecutor(n_threads)
    executor.overlaps = False
    edges = np.linspace(0, n_rows, 2 ** int(np.log2(np.clip(n_rows / 2048, 1, 8))) + 1).astype(int)
    return ClusterRows(executor, Held([select(data, slice(a, b)) for a, b in pairwise(edges)], executor))


def _call(nothing: None, function: Callable[..., Result], *args: Any) -> Result:
    return function(*args)
