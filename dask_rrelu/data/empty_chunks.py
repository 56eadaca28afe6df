"""Whether the chunks that a Zarr array has show that its absent ones held only the fill value."""

import math
from functools import reduce

import numpy as np
import zarr
from scipy import special

_READ_VALUES, _READ_CHUNKS = 2**23, 32
_LIKELY = 0.05  # a chunk that is this likely to be empty holds under three other values, on average
_SURPRISE = 0.01


def explained(array: zarr.Array, absent: np.ndarray) -> bool:
    """`absent` marks chunks, or shards. Runs of zeros in time explain nothing: a lost chunk may lie between two."""
    steps, stored = array.shards or array.chunks, np.argwhere(~absent)
    count = min(len(stored), _READ_CHUNKS, _READ_VALUES // math.prod(steps))
    if not count or array.dtype.kind not in "biuf":
        return False
    places = stored[np.linspace(0, len(stored) - 1, count).astype(int)]
    try:
        chunks = [np.asarray(array[tuple(map(slice, place * steps, (place + 1) * steps))]) for place in places]
    except Exception:  # each codec fails in its own way, and the store is then damaged indeed
        return False
    fill = array.fill_value or 0
    others = np.array([np.count_nonzero(chunk == chunk if np.isnan(fill) else chunk != fill) for chunk in chunks])
    if not others.all():  # this writer stores empty chunks too
        return False
    if array.ndim == 1 and stored[0, 0] == absent.sum() and _rises_from(np.concatenate(chunks), fill):
        return True
    sides = [np.diff(np.r_[0:size:step, size]) for size, step in zip(array.shape, steps, strict=True)]
    share = _share(others.sum(), np.array([chunk.size for chunk in chunks]))
    chances = (1 - share) ** reduce(np.multiply.outer, sides)
    as_many = special.bdtrc(absent.sum() - 1, absent.size, chances.mean())
    return bool(chances[absent].min() >= _LIKELY and as_many >= _SURPRISE)


def _rises_from(values: np.ndarray, fill: float) -> bool:
    """Sorted labels, whose zeros come first and reach into the first stored chunk."""
    return bool(len(values) > 2 and values[0] == values[1] == fill and np.all(values[1:] >= values[:-1]))


def _share(n_others: int, sizes: np.ndarray) -> float:
    """The chance that a value is not the fill value, from chunks that were stored because they hold such a one."""
    share = n_others / sizes.sum()
    for _ in range(8):  # stopping early errs upwards, towards a refusal
        share = n_others / np.sum(sizes / (1 - (1 - share) ** sizes))
    return share
