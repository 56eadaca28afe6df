"""The seam between the solvers and the hardware: every kernel value is computed through a `Profile`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import DTypeLike

from dask_rrelu.core.jit import operand
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels import tiles


class Response(NamedTuple):
    """What rows answer to a function on landmarks."""

    scores: np.ndarray
    anchors: np.ndarray  # each row's dual variable after the step before the last
    duals: np.ndarray
    pull: np.ndarray  # K(z, x) @ duals


@dataclass(frozen=True, eq=False)
class Profile:
    """A kernel as a polynomial in t = x.z or, if it has a pole, in 1 / (pole - t)."""

    coefficients: np.ndarray
    pole: float = 0.0

    def at(self, t: np.ndarray | float) -> np.ndarray:
        """The kernel's value where x.z = t."""
        return np.asarray(polynomial.polyval(1 / (self.pole - t) if self.pole else t, self.coefficients))

    def derivative(self) -> "Profile":
        """The profile of dk/dt."""
        slope = polynomial.polyder(self.coefficients)
        return Profile(np.r_[0, 0, slope] if self.pole else slope, self.pole)

    @property
    def single_rounding(self) -> float:
        """The size of float32's error in one kernel value."""
        return float(2.0**-24 * (1 + self.derivative().at(1.0)))

    def block(self, x: np.ndarray, z: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """K(x, z)."""
        x, z, coefficients = _as_operands(dtype, x, z, self.coefficients)
        return tiles.block(x, z, coefficients, self.pole)

    def product(self, x: np.ndarray, z: np.ndarray, weights: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """K(x, z) @ weights, in float64. A row's result is the same to the bit in any batch."""
        return tiles.product(*_as_operands(dtype, x, z, weights, self.coefficients), self.pole)

    def respond(
        self, x: np.ndarray, terms: Terms, z: np.ndarray, betas: np.ndarray, sigmas: np.ndarray, dtype: DTypeLike
    ) -> Response:
        """Each row's best dual variable, and their pull on the landmarks z, in one pass.

        From a = 0, each (beta, sigma) pair is one proximal step, with f = K(x, z) @ beta:
        a <- terms.anchored(a, sigma).best_duals(f). Replaying them saves storing a.
        """
        x, z, betas, coefficients = _as_operands(dtype, x, z, betas, self.coefficients)
        rows, pull = tiles.respond(
            x, z, betas, *_as_operands(np.float64, sigmas, np.array([*terms, terms.stiffness])), coefficients, self.pole
        )
        return Response(rows[0], rows[1], rows[2], pull)


def _as_operands(dtype: DTypeLike, *arrays: np.ndarray) -> list[np.ndarray]:
    return [operand(array, dtype) for array in arrays]
