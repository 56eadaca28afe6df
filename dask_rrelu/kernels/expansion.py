"""A fitted function on the sphere."""

from dataclasses import dataclass

import numpy as np

from dask_rrelu.kernels.families import Kernel

_ACCURACY = 1e-3  # on a pessimistic estimate: the usual error is ten times smaller


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = sum_i coefficients[i] * kernel(centres[i], x), computed in `precision`."""

    kernel: Kernel
    centres: np.ndarray
    coefficients: np.ndarray
    precision: str

    @classmethod
    def of(cls, kernel: Kernel, centres: np.ndarray, coefficients: np.ndarray, size: float) -> "Expansion":
        """Drop unused centres, and take float32 unless its rounding would show in scores of this `size`."""
        used = coefficients != 0
        rounding = kernel.profile.single_rounding * np.linalg.norm(coefficients)
        precision = "float32" if rounding <= _ACCURACY * size else "float64"
        return cls(kernel, centres[used], coefficients[used].astype(precision), precision)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.kernel.profile.product(points, self.centres, self.coefficients, self.precision)
