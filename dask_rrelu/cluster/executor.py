"""What runs the tasks: local threads, or the ambient Dask cluster."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dask.delayed import Delayed


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    place: Any  # one of the executor's `places()`


class Executor(ABC):
    round_rows: int
    overlaps: bool
    held_bytes: float = 0

    @abstractmethod
    def places(self) -> list[Any]:
        """One entry for each thread that can run a task now, in a stable order."""

    @abstractmethod
    def spare_memory(self) -> list[tuple[float, int]]:
        """For each process that runs tasks, the bytes that it may use for rows, and its threads."""

    def vet(self, graphs: Any) -> None:  # noqa: B027  (threads share this process's code and files)
        """Refuse graphs that the workers there are now would compute wrongly."""

    @abstractmethod
    def share(self, value: Any) -> Any:
        """A handle that calls receive as the value."""

    @abstractmethod
    def hold(self, calls: Sequence[Call]) -> list[Any]:
        """Handles to the results of calls, which stay in memory and are rebuilt if lost."""

    @abstractmethod
    def hold_graph(self, runs: Sequence[tuple[Sequence[Delayed], Any]]) -> list[Any]:
        """The same for graphs, given as runs of partitions with their place."""

    @abstractmethod
    def start(self, calls: Sequence[Call]) -> Callable[[], list[Any]]:
        """Begin the calls, and return the wait for their results."""

    @abstractmethod
    def start_graph(self, graph: Delayed) -> Callable[[], Any]:
        """The same for a graph."""

    @abstractmethod
    def finish(self, *collections: Any) -> list[Any]:
        """Compute graphs that write. If that fails or is interrupted, none of their tasks writes afterwards."""


def ambient_executor() -> Executor:
    """The current `distributed.Client` or, with none, local threads."""
    from dask_rrelu.cluster.threads import ThreadExecutor

    if "distributed" not in sys.modules:
        return ThreadExecutor()
    from dask_rrelu.cluster.remote import ClientExecutor, current_client

    client = current_client()
    return ThreadExecutor() if client is None else ClientExecutor(client)
