"""What the landmark solver knows of the objective's curvature: a sampled Hessian, mended by L-BFGS."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers.basis import Basis, blas_for

_MEMORY = 40
_DAMPING = 0.05
_JITTER = 1e-13  # at a tiny ridge, even float64 rounds the identity away
_STRIP_BYTES = 32e6

Pair = tuple[np.ndarray, np.ndarray]  # a step, and the change of the gradient over it


class CurvedRows(NamedTuple):
    """A sample of the rows whose loss is quadratic near their present score."""

    ids: np.ndarray
    points: np.ndarray
    curvature: np.ndarray  # divided by the probability of being drawn
    probability: np.ndarray
    always: np.ndarray  # quadratic at every score


class Part(NamedTuple):
    """Some sampled rows' estimate of the Hessian of all rows like them."""

    matrix: np.ndarray  # its lower triangle
    ids: np.ndarray
    curvature: np.ndarray  # each row's weight in the matrix
    probability: np.ndarray

    @classmethod
    def of(cls, rows: CurvedRows, basis: Basis, profile: Profile, precision: str) -> "Part":
        size = len(basis.landmarks)
        matrix = np.zeros((size, size), precision, order="F")
        rank_update = scipy.linalg.get_blas_funcs("syrk", [matrix])
        strip_rows = max(size // 2, int(_STRIP_BYTES / matrix[0].nbytes))
        with blas_for(2 * len(rows.ids) * size**2):
            for start in range(0, len(rows.ids), strip_rows):
                strip = slice(start, start + strip_rows)
                features = basis.features(rows.points[strip], profile, precision)
                features *= np.sqrt(rows.curvature[strip]).astype(precision)
                matrix = rank_update(1.0, features, beta=1.0, c=matrix, lower=1, overwrite_c=1)
        return cls(matrix, rows.ids, rows.curvature, rows.probability)

    def times(self, factor: float) -> "Part":
        """Scales the matrix in place."""
        return self._replace(
            matrix=np.multiply(self.matrix, float(factor), out=self.matrix), curvature=self.curvature * factor
        )


class Curvature:
    def __init__(self, always: Part, others: Part, share: float, pairs: list[Pair]) -> None:
        """The `share` of `always` is a part of the true Hessian at every point.

        Raises LinAlgError if the parts' precision is too low.
        """
        self.always, self.others, self.pairs = always, others, pairs
        self._floor = _factor(always.matrix * float(share), 1) if share else None
        self._factor = _damped_factor(always, others, (1.0, 1.0))

    def thinned(self, probability: Callable[[np.ndarray], np.ndarray]) -> "Curvature":
        """For rows that are drawn with a `probability` that depends on their curvature, and keep their own weights."""
        parts, thinned = (self.always, self.others), copy(self)
        a, b = (
            float(np.sum(p.curvature * probability(p.curvature * p.probability)) / (p.curvature.sum() or 1))
            for p in parts
        )
        thinned._factor, thinned.pairs = _damped_factor(*parts, (a, b)), []
        return thinned

    def gap(self, gradient: np.ndarray) -> float:
        """A bound on how far the objective is above its least value: |gradient|^2 / 2, in the floor's norm.

        This is the duality gap after the best change to the dual variables of the always-curved sample.
        """
        return 0.5 * float(gradient @ (gradient if self._floor is None else _solve(self._floor, gradient)))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """The quasi-Newton step, by the two-loop recursion."""
        residual, shares = -gradient, []
        for step, change in reversed(self.pairs):
            shares.append(step @ residual / (step @ change))
            residual = residual - shares[-1] * change
        direction = _solve(self._factor, residual)
        if self.pairs:
            step, change = self.pairs[-1]
            # The usual scale, step.change / |change|^2, collapses after a step along which the sample saw too little.
            with blas_for(len(step) ** 2):
                length = scipy.linalg.get_blas_funcs("trmv", [self._factor])(self._factor, step, lower=1, trans=1)
            direction *= np.sqrt(length @ length / (change @ _solve(self._factor, change)))
        for step, change in self.pairs:
            direction += (shares.pop() - change @ direction / (step @ change)) * step
        return direction

    def decrement(self, gradient: np.ndarray) -> float:
        """What that step is expected to gain."""
        return -0.5 * float(gradient @ self.direction(gradient))

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Take in the change of the gradient over a step."""
        if step @ change > 0:
            self.pairs[:] = [*self.pairs[1 - _MEMORY :], (step, change)]


def _damped_factor(always: Part, others: Part, shares: tuple[float, float]) -> np.ndarray:
    hessian, size = always.matrix * shares[0], len(always.matrix)
    hessian += others.matrix * shares[1]
    curvature = np.r_[shares[0] * always.curvature, shares[1] * others.curvature]
    # A sample misses some weak directions altogether. Damping keeps the steps along them short.
    unseen = float(np.sum(curvature * (1 - np.r_[always.probability, others.probability])) / (curvature.sum() or 1))
    return _factor(hessian, 1 + unseen * _DAMPING * size / max(size, len(curvature)) * hessian.diagonal())


def _factor(matrix: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
    matrix[np.diag_indices(len(matrix))] += shift + _JITTER * matrix.diagonal()
    with blas_for(len(matrix) ** 3):
        return scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)[0]


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    triangular = scipy.linalg.get_blas_funcs("trsv", [factor])
    return triangular(factor, triangular(factor, right.astype(factor.dtype), lower=1), lower=1, trans=1).astype(float)
