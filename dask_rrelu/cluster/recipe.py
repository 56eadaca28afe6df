"""The work that a task does on its partitions, in a form that Dask ships whole and does not look into."""

from collections.abc import Callable
from typing import Any

from dask_rrelu.cluster import tree
from dask_rrelu.core.partitions import aligned

Step = tuple[Callable[..., Any], tuple[Any, ...]]


class Sealed:
    """A value that Dask must not search for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Shared:
    """An argument that the cluster already holds, as a handle to a `Sealed`."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle


class _Slot(int):
    """The place of a shared argument among a task's inputs."""


class Recipe:
    """Functions to apply in turn. A task's inputs are the shared arguments, then the partitions."""

    def __init__(self, steps: tuple[Step, ...], n_shared: int) -> None:
        self._steps, self.n_shared = steps, n_shared

    def apply(self, partition: Any, inputs: tuple[Any, ...]) -> Any:
        partition = aligned(partition)
        for function, args in self._steps:
            partition = function(partition, *(inputs[arg].value if isinstance(arg, _Slot) else arg for arg in args))
        return partition


def write_recipe(steps: tuple[Step, ...]) -> tuple[Recipe, list[Any]]:
    """The recipe, and the handles that go first among its tasks' inputs."""
    shared = [arg for _, args in steps for arg in args if isinstance(arg, Shared)]
    slots = {id(arg): _Slot(place) for place, arg in enumerate(shared)}
    slotted = tuple((function, tuple(slots.get(id(arg), arg) for arg in args)) for function, args in steps)
    return Recipe(slotted, len(shared)), [arg.handle for arg in shared]


def derive(recipe: Recipe, *inputs: Any) -> Any:
    """The task that makes one new partition."""
    return recipe.apply(inputs[-1], inputs)


def reduce_run(merge: tree.Merge, first: int, recipe: Recipe, *inputs: Any) -> list[tree.Subtree]:
    """The task that reduces neighbouring partitions, numbered from `first`."""
    numbered = enumerate(inputs[recipe.n_shared :], first)
    return tree.combine(merge, (tree.Subtree(i, 1, recipe.apply(partition, inputs)) for i, partition in numbered))
