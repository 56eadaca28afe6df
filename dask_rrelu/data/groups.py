"""Group labels as 64-bit keys. Dates count by the day, and dates and numbers keep their order."""

import dask
import numpy as np
import pandas as pd

from dask_rrelu.core.hashing import uniform
from dask_rrelu.data.table import Array

_SIGN = np.uint64(1 << 63)
_PROBE_ROWS = 200_000


def group_keys(values: np.ndarray, fractional: bool = False) -> np.ndarray:
    """`fractional` says that some group, here or in another partition, is not a whole number."""
    if values.dtype.kind == "M":
        values = values.astype("datetime64[D]").view(np.int64)
    if values.dtype.kind == "f" and fractional:
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)
        return np.where(bits & _SIGN, ~bits, bits ^ _SIGN)
    if values.dtype.kind in "biuf":
        # Whole floats get the keys of integers, so that how a file stored them cannot change the split.
        return np.nan_to_num(values).astype(np.int64).view(np.uint64) ^ _SIGN
    return pd.util.hash_array(values.astype(str).astype(object) if values.dtype.kind in "OS" else values.astype(object))


def has_fractions(values: Array | None) -> bool:
    """Whether there are floats that no integer equals."""
    if values is None or values.dtype.kind != "f":
        return False
    return bool(((np.floor(values) < values) | (abs(values) >= 2**62)).any())


def repeats(values: Array) -> bool:
    """Whether some values occur twice, but not all are one. It samples by value, so a value's rows stay together."""
    share = min(1, _PROBE_ROWS / max(1, len(values)))
    blocks = values.to_delayed() if dask.is_dask_collection(values) else [values]
    probes = dask.compute(*(dask.delayed(_probe, pure=False)(block, share) for block in blocks))
    keys, ends = (np.concatenate(arrays) for arrays in zip(*probes, strict=True))
    return len(np.unique(ends)) > 1 and len(np.unique(keys)) < len(keys)


def _probe(values: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = np.unique(group_keys(values, fractional=True), return_counts=True)
    return np.r_[keys[uniform(keys, 0) < share], np.repeat(keys[counts > 1][:1], 2)], np.r_[keys[:1], keys[-1:]]
