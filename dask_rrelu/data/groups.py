"""Group labels as 64-bit keys. Dates count by the day, and dates and numbers keep their order."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from dask_rrelu.core.errors import InputError
from dask_rrelu.core.hashing import uniform
from dask_rrelu.data.kinds import describe, sample_of
from dask_rrelu.data.table import Array
from dask_rrelu.data.values import DATE, LABEL_TYPES, Column, as_arrow, as_labels

_SIGN = np.uint64(1 << 63)
_PROBE_ROWS = 200_000
_HEAD_ROWS = 1024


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


def with_dates(groups: Array) -> Array:
    """Dates that come as text, `date` objects or periods would pass for names, whose neighbours are independent."""
    if groups.dtype.kind not in "OU":
        return groups
    sample, column = sample_of(as_arrow(np.asarray(groups[:_HEAD_ROWS])), 16), Column("groups", DATE)
    if describe(column.name, [sample], column.spelling).kind != DATE:
        return groups
    try:
        if dask.is_dask_collection(groups):
            as_labels(sample, column, 0)
            return groups.map_blocks(_as_dates, column, meta=np.empty(0, LABEL_TYPES[DATE]))
        return _as_dates(groups, column)
    except InputError:  # such as 01/02/2024, which names a day well enough
        return groups


def _as_dates(values: np.ndarray, column: Column, block_info: Any = None) -> np.ndarray:
    return as_labels(as_arrow(values), column, block_info[0]["array-location"][0][0] if block_info else 0)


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
