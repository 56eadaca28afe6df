"""Telling one data set from another, however it is partitioned."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import scramble
from dask_rrelu.core.jit import compiled, operand
from dask_rrelu.core.partitions import Batch


class Fingerprint(NamedTuple):
    """Sums of the rows' hashes. They add up over partitions."""

    content: int  # of the features and labels, in any order
    exact: int  # of these, their order, the weights and the groups

    def digests(self) -> tuple[str, str]:
        return f"{self.content % 2**64:016x}", f"{self.exact % 2**64:016x}"


def fingerprint(batch: Batch) -> Fingerprint:
    content = scramble(_hash_rows(operand(batch.features), operand(batch.labels)), 0)
    exact = content
    for keys in (batch.ids, batch.weights.view(np.uint64), batch.units):
        exact = scramble(exact ^ keys, 0)
    return Fingerprint(int(content.sum()), int(exact.sum()))


@compiled()
def _hash_rows(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    out, values = np.empty(len(features), np.uint64), np.empty(features.shape[1] + 1)
    for row in range(len(features)):
        values[0] = labels[row]
        for column in range(features.shape[1]):
            values[column + 1] = features[row, column]
        state = np.uint64(0)
        for bits in values.view(np.uint64):
            state = (state ^ bits ^ (state >> np.uint64(29))) * np.uint64(0x100000001B3)
        out[row] = state
    return out
