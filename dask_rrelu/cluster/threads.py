"""Tasks on this process's threads. No port is opened."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask
import dask.system
from dask.delayed import Delayed

from dask_rrelu.cluster.executor import Call, Executor
from dask_rrelu.cluster.memory import available_memory


class ThreadExecutor(Executor):
    round_rows = 0

    def __init__(self, n_threads: int | None = None) -> None:
        self.n_threads = n_threads or dask.config.get("num_workers", None) or dask.system.CPU_COUNT
        self.overlaps = self.n_threads > 1
        self._pool = ThreadPoolExecutor(self.n_threads, "rrelu")  # its threads end when it is collected

    def places(self) -> list[Any]:
        return [None] * self.n_threads

    def spare_memory(self) -> list[tuple[float, int]]:
        return [(0.6 * available_memory() + self.held_bytes, self.n_threads)]

    def share(self, value: Any) -> Any:
        return value

    def hold(self, calls: Sequence[Call]) -> list[Any]:
        return self.start(calls)()

    def hold_graph(self, runs: Sequence[tuple[Sequence[Delayed], Any]]) -> list[Any]:
        return self._compute([partition for run, _ in runs for partition in run])

    def start(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        if self.n_threads == 1 or len(calls) == 1:
            results = [call.function(*call.args) for call in calls]
            return lambda: results
        futures = [self._pool.submit(call.function, *call.args) for call in calls]

        def wait() -> list[Any]:
            try:
                return [future.result() for future in futures]
            finally:
                for future in futures:
                    future.cancel()

        return wait

    def start_graph(self, graph: Delayed) -> Callable[[], Any]:
        return lambda: self._compute([graph])[0]

    def finish(self, *collections: Any) -> list[Any]:
        with ThreadPoolExecutor(self.n_threads, "rrelu") as pool:  # leaving waits for the tasks that are running
            return list(dask.compute(*collections, scheduler="threads", pool=pool))

    def _compute(self, graphs: list[Delayed]) -> list[Any]:
        return list(dask.compute(*graphs, scheduler="threads", pool=self._pool))
