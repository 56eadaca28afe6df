"""Compilation with numba, once for each machine."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike


def compiled(*, reorder: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function that releases the GIL. `reorder` lets sums be vectorised, which changes their rounding."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # Infinite bounds and NaN are data here, so the rest of fast-math stays off.
        fastmath = {"reassoc", "contract"} if reorder else False
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install with no writable cache folder
            return numba.njit(**options)(function)

    return decorate


def operand(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """Arrays arrive strided, misaligned or read-only, and numba would compile anew for each kind."""
    return np.require(array, dtype, ("C", "A", "W"))
