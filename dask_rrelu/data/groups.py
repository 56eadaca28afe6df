"""Group labels as 64-bit keys. Dates count by the day, and dates and numbers keep their order."""

import dask
import numpy as np
import pandas as pd

from dask_rrelu.core.hashing import uniform
from dask_rrelu.data.table import Array

_SIGN = np.uint64(1 << 63)
_PROBE_ROWS = 200_000


def group_keys(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        values = values.astype("datetime64[D]").view(np.int64)
    if values.dtype.kind in "bi":
        return values.astype(np.int64).view(np.uint64) ^ _SIGN
    if values.dtype.kind == "u":
        return values.astype(np.uint64) ^ _SIGN
    if values.dtype.kind == "f":
        # Whole numbers get the keys of integers, so that how a file stored them cannot change the split.
        floats = values.astype(np.float64) + 0.0
        whole = (floats == np.floor(floats)) & (np.abs(floats) < 2**62)
        bits = np.where(whole, np.where(whole, floats, 0).astype(np.int64), floats.view(np.int64))
        return bits.view(np.uint64) ^ _SIGN
    return pd.util.hash_array(values.astype(str).astype(object) if values.dtype.kind in "OS" else values.astype(object))


def repeats(values: Array) -> bool:
    """Whether some values occur twice, but not all are one. It samples by value, so a value's rows stay together."""
    share = min(1, _PROBE_ROWS / max(1, len(values)))
    blocks = values.to_delayed() if dask.is_dask_collection(values) else [values]
    probes = dask.compute(*(dask.delayed(_probe, pure=False)(block, share) for block in blocks))
    keys, ends = (np.concatenate(arrays) for arrays in zip(*probes, strict=True))
    return len(np.unique(ends)) > 1 and len(np.unique(keys)) < len(keys)


def _probe(values: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = np.unique(group_keys(values), return_counts=True)
    return np.r_[keys[uniform(keys, 0) < share], np.repeat(keys[counts > 1][:1], 2)], np.r_[keys[:1], keys[-1:]]
