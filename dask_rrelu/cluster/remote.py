"""Tasks on a Dask cluster, whose workers may die, join or leave at any time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import dask
import distributed
from dask.delayed import Delayed
from dask.utils import format_time, funcname, parse_timedelta

from dask_rrelu.cluster.executor import Call, Executor
from dask_rrelu.cluster.vetting import Vetting
from dask_rrelu.core.errors import ClusterError

_WORKER_BASELINE = 250e6  # the libraries' own memory
_USABLE_SHARE = 0.6  # beyond this share of its limit, a worker spills to disk
_POLL_SECONDS = 1.0
_CANCEL_SECONDS = 60
_BRIEF_SECONDS = 0.2


def current_client() -> distributed.Client | None:
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.Client.current()
        except ValueError:
            return None
    return None  # inside a task, waiting on further tasks could deadlock the cluster


class ClientExecutor(Executor):
    round_rows = 4096
    overlaps = True

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self._seen: set[str] = set()
        self._vetting = Vetting(client)

    def places(self) -> list[Any]:
        with self._explained():
            threads = self._await_workers()
            self._vetting.check(threads)
        self._seen |= threads.keys()
        return [address for address in sorted(threads) for _ in range(threads[address])]

    def _await_workers(self) -> dict[str, int]:
        patience = parse_timedelta(dask.config.get("rrelu.worker-timeout", "2 minutes"))
        deadline = time.monotonic() + patience
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The cluster has had no workers for {format_time(patience)}. Start some, or wait longer "
                    "through the Dask setting rrelu.worker-timeout."
                )
            time.sleep(0.1)
        return threads

    def spare_memory(self) -> list[tuple[float, int]]:
        self.places()
        with self._explained():
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return [
            (_USABLE_SHARE * (w["memory_limit"] or float("inf")) - _WORKER_BASELINE, w["nthreads"]) for w in workers
        ]

    def vet(self, graphs: Any) -> None:
        with self._explained():
            if self._vetting.require(graphs):
                self._vetting.check(self.client.nthreads())

    def share(self, value: Any) -> Any:
        # A task, unlike scattered data, can be run again after its worker dies.
        return self.hold([Call(_constant, (value,), None)])[0]

    def hold(self, calls: Sequence[Call]) -> list[Any]:
        with self._explained(), _large_graphs_allowed():
            return [
                self.client.submit(function, *args, key=f"rrelu-{funcname(function)}-{uuid4().hex}", **_near(place))
                for function, args, place in calls
            ]

    def hold_graph(self, runs: Sequence[tuple[Sequence[Delayed], Any]]) -> list[Any]:
        self.vet([run for run, _ in runs])
        with self._explained(), _large_graphs_allowed():
            return [future for run, place in runs for future in self.client.compute(list(run), **_near(place))]

    def start(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        futures = self.hold(calls)
        return lambda: self.gather(futures)

    def start_graph(self, graph: Delayed) -> Callable[[], Any]:
        futures = self.hold_graph([([graph], None)])
        return lambda: self.gather(futures)[0]

    def finish(self, *collections: Any) -> list[Any]:
        self.vet(collections)
        self.places()
        with self._explained(), _large_graphs_allowed():
            futures = self.client.compute([dask.delayed(collection) for collection in collections])
        try:
            return self.gather(futures)
        except BaseException:
            with suppress(OSError, distributed.core.CommClosedError):
                self.client.cancel(futures)
                self._await_cancelled()
            raise

    def _await_cancelled(self) -> None:
        # Cancelling cannot stop a task that is already running.
        deadline = time.monotonic() + _CANCEL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.2)
            if not any(self.client.run(_runs_cancelled_task, on_error="ignore").values()):
                return

    def gather(self, futures: list[distributed.Future]) -> list[Any]:
        """The results, however long they take, unless the cluster stays without workers."""
        began = time.monotonic()
        with self._explained():
            results = [self._result(future) for future in futures]
            if time.monotonic() - began > _BRIEF_SECONDS:  # a worker may have joined and done part of the work
                self._vetting.check(self.client.nthreads())
        return results

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise ClusterError(
                "Workers died repeatedly on one task, most often from lack of memory. "
                "Give each worker more memory or fewer threads, or store the data in smaller chunks."
            ) from error
        except Exception as error:
            again = "Run the job again; a fit with a checkpoint resumes."
            if self.client.status != "running" or isinstance(error, distributed.core.CommClosedError):
                raise ClusterError(f"The connection to the scheduler was lost. {again}") from error
            if isinstance(error, distributed.client.FutureCancelledError):
                raise ClusterError(f"The cluster dropped a task ({error.reason}). {again}") from error
            raise

    def _result(self, future: distributed.Future) -> Any:
        while True:
            try:
                future.exception(timeout=_POLL_SECONDS)
            except TimeoutError:
                if set(self.places()) != self._seen:
                    self.client.run_on_scheduler(_free_stranded_tasks)
            else:
                return future.result()


def _free_stranded_tasks(dask_scheduler: distributed.Scheduler) -> None:
    """If a cluster was ever empty, Dask offers a loosely pinned task to no new worker but the one that is gone."""
    if dask_scheduler.running:
        stranded: Any = {task.key: "processing" for task in dask_scheduler.unrunnable if task.loose_restrictions}
        dask_scheduler.transitions(stranded, stimulus_id=f"rrelu-{uuid4().hex}")


def _runs_cancelled_task(dask_worker: distributed.Worker) -> bool:
    return any(task.state == "cancelled" for task in dask_worker.state.executing)


def _constant(value: Any) -> Any:
    return value


def _near(place: str | None) -> dict[str, Any]:
    # Unpinned, partitions move in every round; strictly pinned, a task would wait for a dead worker.
    return {} if place is None else {"workers": [place], "allow_other_workers": True}


def _large_graphs_allowed() -> Any:
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
