"""What the landmark solver knows of the objective's curvature: a sampled Hessian, mended by L-BFGS."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers.basis import Basis

_MEMORY = 40
_DAMPING = 0.05
_STRIP_BYTES = 32e6


class CurvedRows(NamedTuple):
    """A sample of the rows whose loss is quadratic near their present score."""

    points: np.ndarray
    curvature: np.ndarray  # divided by the probability of being drawn
    probability: np.ndarray
    always: np.ndarray  # quadratic at every score


class Curvature:
    def __init__(self, rows: CurvedRows, basis: Basis, profile: Profile, precision: str) -> None:
        """Raises LinAlgError if `precision` is too low for these rows."""
        self.pairs: list[tuple[np.ndarray, np.ndarray]] = []
        size = len(basis.landmarks)
        hessian = np.zeros((size, size), precision, order="F")
        hessian = _add_rows(hessian, rows.points[rows.always], rows.curvature[rows.always], basis, profile)
        # At their own weights, the rows that are always curved are a part of the true Hessian at every point.
        self._floor = (
            _factor(hessian * hessian.dtype.type(rows.probability[rows.always].min()), 1) if rows.always.any() else None
        )
        hessian = _add_rows(hessian, rows.points[~rows.always], rows.curvature[~rows.always], basis, profile)
        # A sample misses some weak directions altogether. Damping keeps the steps along them short.
        unseen = float(np.sum(rows.curvature * (1 - rows.probability)) / (np.sum(rows.curvature) or 1))
        damping = unseen * _DAMPING * size / max(size, len(rows.points)) * hessian.diagonal()
        self._factor = _factor(hessian, 1 + damping)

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
            direction *= step @ change / (change @ _solve(self._factor, change))
        for step, change in self.pairs:
            direction += (shares.pop() - change @ direction / (step @ change)) * step
        return direction

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Take in the change of the gradient over a step."""
        if step @ change > 0:
            self.pairs = [*self.pairs[1 - _MEMORY :], (step, change)]


def _add_rows(
    hessian: np.ndarray, points: np.ndarray, curvature: np.ndarray, basis: Basis, profile: Profile
) -> np.ndarray:
    rank_update = scipy.linalg.get_blas_funcs("syrk", [hessian])
    strip_rows = max(len(hessian) // 2, int(_STRIP_BYTES / hessian[0].nbytes))
    for start in range(0, len(points), strip_rows):
        strip = slice(start, start + strip_rows)
        features = basis.features(points[strip], profile, hessian.dtype.name)
        features *= np.sqrt(curvature[strip]).astype(hessian.dtype)
        hessian = rank_update(1.0, features, beta=1.0, c=hessian, lower=1, overwrite_c=1)
    return hessian


def _factor(matrix: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
    matrix[np.diag_indices(len(matrix))] += shift
    return scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)[0]


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    triangular = scipy.linalg.get_blas_funcs("trsv", [factor])
    return triangular(factor, triangular(factor, right.astype(factor.dtype), lower=1), lower=1, trans=1).astype(float)
