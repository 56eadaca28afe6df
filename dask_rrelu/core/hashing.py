"""Random draws keyed by row number or group, so that chunking and worker count cannot change them."""

from enum import IntEnum

import numpy as np

from dask_rrelu.core.jit import compiled, operand


class Draw(IntEnum):
    """What a draw is for. Draws for different purposes are independent."""

    HOLD_OUT = 1
    VALIDATION = 2
    SAMPLE = 3
    STAGE = 4
    HESSIAN = 5
    REFILL = 6
    CALIBRATION = 7
    LANDMARKS = 8
    ORDER = 9


@compiled()
def _mix(keys: np.ndarray, salt: np.uint64) -> np.ndarray:
    # The constants are SplitMix64's (Steele, Lea and Flood 2014).
    out = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        bits = keys[i] * np.uint64(0x9E3779B97F4A7C15) + salt
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = bits ^ (bits >> np.uint64(31))
    return out


def scramble(keys: np.ndarray, *seed: int) -> np.ndarray:
    """A well-mixed 64-bit hash of each key."""
    return _mix(operand(keys, np.uint64), np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


def uniform(keys: np.ndarray, *seed: int) -> np.ndarray:
    """A number in (0, 1) for each key."""
    return ((scramble(keys, *seed) >> np.uint64(12)) + 0.5) * 2.0**-52
