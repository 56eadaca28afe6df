"""All that the solvers, the certificate and `evaluate` know of a cluster, of storage and of the user's screen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import add as extend
from typing import Any, Generic, TypeVar

from dask_rrelu.core.partitions import add, join
from dask_rrelu.core.records import Step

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

    @abstractmethod
    def spread(self, function: Callable[..., Result], items: Sequence[Any], *args: Any) -> list[Result]:
        """`function(item, *args)` for each item, side by side on the cluster that holds these rows."""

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

    def claim(self, settings: dict[str, Any], data: str) -> None:
        """Refuse the state of a fit with other settings, or with another fingerprint of its data."""

    def recall(self, name: str) -> Any:
        return None

    def remember(self, name: str, state: Any, *, now: bool = False) -> None:
        """Keep `state` if it is time to, or in any case if `now`."""


class Observer:
    """Who is told how a fit is going. This one does not listen."""

    def phase(self, name: str) -> None:
        """A new phase begins."""

    def step(self, step: Step) -> None:
        """The solver has measured its gap."""


def _listed(partition: Any, function: Callable[..., Result], *args: Any) -> list[Result]:
    return [function(partition, *args)]
