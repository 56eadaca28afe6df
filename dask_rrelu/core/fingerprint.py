"""Telling one data set from another, however it is partitioned."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import scramble
from dask_rrelu.core.jit import compiled, operand
from dask_rrelu.core.partitions import Batch

_SAMPLE_ROWS = 1024


class Fingerprint(NamedTuple):
    """Sums of the rows' hashes, and a sample of them."""

    content: int  # of the features and labels, in any order
    exact: int  # of these, their order, the weights and the groups
    zeros: np.ndarray  # the lowest hashes of zero rows, so that two sets sample the same rows

    def digests(self) -> tuple[str, str]:
        return f"{self.content % 2**64:016x}", f"{self.exact % 2**64:016x}"


def fingerprint(batch: Batch) -> Fingerprint:
    content = scramble(_hash_rows(operand(batch.features), operand(batch.labels)), 0)
    exact = content
    for keys in (batch.ids, batch.weights.view(np.uint64), batch.units):
        exact = scramble(exact ^ keys, 0)
    return Fingerprint(int(content.sum()), int(exact.sum()), _lowest(content[batch.usable & (batch.labels == 0)]))


def merge_fingerprints(left: Fingerprint, right: Fingerprint) -> Fingerprint:
    return Fingerprint(left.content + right.content, left.exact + right.exact, _lowest(np.r_[left.zeros, right.zeros]))


def nested(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether, by their fingerprints' `zeros`, all zero rows of one set are in the other, and not by chance."""
    for sample in (left, right):
        if len(sample) == _SAMPLE_ROWS:  # it says nothing from its last hash on
            left, right = left[left < sample[-1]], right[right < sample[-1]]
    part, whole = sorted((Counter(sample.tolist()) for sample in (left, right)), key=Counter.total)
    # Coarse features repeat in fresh rows too. The share of rows seen once estimates how often a fresh one is new.
    novelty = sum(count == 1 for count in whole.values()) / max(1, whole.total())
    return part <= whole and novelty >= 0.2 and novelty * part.total() >= 12


def _lowest(hashes: np.ndarray) -> np.ndarray:
    return np.sort(hashes)[:_SAMPLE_ROWS].copy()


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
