"""All that the solvers, the certificate and `evaluate` know of a cluster and of storage."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import add as extend
from typing import Any, Generic, TypeVar

from dask_rrelu.core.partitions import add, join

Partition = TypeVar("Partition")
Result = TypeVar("Result")


class Rows(ABC, Generic[Partition]):
    """Immutable partitions, in row order. Every function is pure and is called as `function(partition, *args)`.

    Results are merged along one fixed tree, so they do not depend on where or when a partition ran.
    """

    round_rows: int
    """How many rows' worth of dual updates make a round worth its latency."""
    overlaps: bool
    """Whether the caller can do useful work while a round runs."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *args: Any) -> "Rows[Result]":
        """New partitions, computed again in each round unless they are kept."""

    @abstractmethod
    def keep(self, nbytes: float, reserve: float = 0) -> "Rows[Partition]":
        """The same partitions, held in memory if their `nbytes` fit with `reserve` bytes to spare."""

    @abstractmethod
    def share(self, value: Any) -> Any:
        """A stand-in for a large argument of many rounds, so that it reaches each worker once."""

    @abstractmethod
    def start(
        self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *args: Any
    ) -> Callable[[], Result]:
        """Begin a reduction, and return the call that waits for its result."""

    def reduce(self, function: Callable[..., Result], merge: Callable[[Result, Result], Result], *args: Any) -> Result:
        return self.start(function, merge, *args)()

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        return self.reduce(function, add, *args)

    def concat(self, function: Callable[..., Result], *args: Any) -> Result:
        return self.start_concat(function, *args)()

    def start_concat(self, function: Callable[..., Result], *args: Any) -> Callable[[], Result]:
        pieces = self.start(_listed, extend, function, *args)
        return lambda: join(pieces())


class Memory:
    """Where a fit leaves its state now and then. This one forgets; a checkpoint does not."""

    def recall(self, name: str) -> Any:
        return None

    def remember(self, name: str, state: Any, *, now: bool = False) -> None:
        """Keep `state` if it is time to, or in any case if `now`."""


def _listed(partition: Any, function: Callable[..., Result], *args: Any) -> list[Result]:
    return [function(partition, *args)]
