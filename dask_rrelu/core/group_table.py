"""Sums by group, in a table of bounded size."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MAX_BUCKETS = 1024
N_RUNS = 20


class GroupTable(NamedTuple):
    """One line a group or, past MAX_BUCKETS groups, a line for each bucket of neighbouring keys."""

    keys: np.ndarray  # sorted, with their lowest `shift` bits dropped
    shift: int
    sums: np.ndarray  # (lines, columns)

    def runs(self) -> np.ndarray:
        """The sums over N_RUNS consecutive runs of groups."""
        return np.array([run.sum(0) for run in np.array_split(self.sums, min(N_RUNS, len(self.sums)))])


def bucket(keys: np.ndarray, shift: int = 0) -> tuple[np.ndarray, int, np.ndarray]:
    """The table's keys and shift for these group keys, and the line of each."""
    distinct, line = np.unique(keys, return_inverse=True)
    extra = 0
    if len(distinct) > MAX_BUCKETS:
        # Two neighbours part at the highest bit in which they differ; all but the top partings must go.
        parting = np.partition(distinct[1:] ^ distinct[:-1], -MAX_BUCKETS)[-MAX_BUCKETS]
        extra = int(parting).bit_length()
        distinct, coarse = np.unique(distinct >> np.uint64(extra), return_inverse=True)
        line = coarse[line]
    return distinct, shift + extra, line


def tabulate(keys: np.ndarray, columns: np.ndarray, shift: int = 0) -> GroupTable:
    """Sum the (rows, columns) values by key."""
    distinct, shift, line = bucket(keys, shift)
    return GroupTable(distinct, shift, sum_by(line, columns.T, len(distinct)))


def sum_by(line: np.ndarray, columns: Iterable[np.ndarray], n_lines: int) -> np.ndarray:
    """The (n_lines, columns) sums of the rows on each line."""
    return np.stack([np.bincount(line, column, n_lines) for column in columns], axis=1)


def merge_tables(left: GroupTable, right: GroupTable) -> GroupTable:
    shift = max(left.shift, right.shift)
    keys = np.concatenate([table.keys >> np.uint64(shift - table.shift) for table in (left, right)])
    return tabulate(keys, np.concatenate([left.sums, right.sums]), shift)
