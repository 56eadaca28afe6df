"""The fixed binary tree along which partitions' results are merged.

Floating-point sums depend on their order. Any run of neighbouring partitions reduces to the same few
whole subtrees, so the total is the same to the bit however the partitions are shared among workers.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

Merge = Callable[[Any, Any], Any]


class Subtree(NamedTuple):
    first: int
    size: int
    value: Any


def combine(merge: Merge, *runs: Iterable[Subtree]) -> list[Subtree]:
    """The subtrees that cover neighbouring runs."""
    stack: list[Subtree] = []
    for tree in chain(*runs):
        while stack and stack[-1].size == tree.size and stack[-1].first % (2 * tree.size) == 0:
            left = stack.pop()
            tree = Subtree(left.first, 2 * left.size, merge(left.value, tree.value))
        stack.append(tree)
    return stack


def total(merge: Merge, runs: Iterable[list[Subtree]]) -> Any:
    return reduce(merge, (tree.value for tree in combine(merge, *runs)))
