"""Polynomials that are close to the ReLU or the sigmoid on [-1, 1] (the paper's Lemma 22 and Theorem 24).

No learner evaluates them. They fix the kernel's degree and the norm bound B under which the target is within reach.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.optimize import linprog, nnls
from scipy.special import expit

from dask_rrelu.core.errors import InputError, check_choice, check_count, check_number

MAX_DEGREE = 32  # past this, monomial coefficients cancel too much for float64
LEAST_EPSILON = {"relu": 0.01, "sigmoid": 1e-5}  # the ReLU's B is already 1e9 there

_ACTIVATIONS = {"relu": lambda t: np.maximum(t, 0), "sigmoid": expit}
_GRID = np.sin(np.pi / 2 * np.linspace(-1, 1, 2**15 + 1))  # holds 0, and is densest where polynomials swing most
_MARGIN = 2e-5  # of the tolerance: covers what a polynomial can do between neighbours on the grid
_PATIENCE = 4  # degrees without gain that end the search


@dataclass(frozen=True, eq=False)
class Approximation:
    """p(t) = sum_j coefficients[j] t^j, which is within `error` of the activation on [-1, 1]."""

    activation: str
    coefficients: np.ndarray
    error: float

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    @property
    def squared_norm(self) -> float:
        """B: for |w| <= 1, p(w.x) has at most this squared norm under the unscaled multinomial kernel (Lemma 17)."""
        return float(self.coefficients @ self.coefficients)

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return polynomial.polyval(t, self.coefficients)


def minimax(activation: str, degree: int, *, unit_range: bool = False) -> Approximation:
    """The polynomial of least error; with `unit_range`, among those whose values lie in [0, 1]."""
    target = _target(activation)
    basis = chebyshev.chebvander(_GRID, check_count("degree", degree, 1, MAX_DEGREE))

    def solve(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, ones = basis[used], np.ones((used.sum(), 1))
        matrix, limits = np.block([[rows, -ones], [-rows, -ones]]), np.r_[target[used], -target[used]]
        if unit_range:
            inside = np.block([[rows, 0 * ones], [-rows, 0 * ones]])
            matrix, limits = np.r_[matrix, inside], np.r_[limits, ones[:, 0] - 2e-7, 0 * ones[:, 0] - 2e-7]
        *series, error = linprog(np.eye(degree + 2)[-1], matrix, limits, bounds=(None, None)).x
        low, high = _band(target, error + 1e-7, unit_range)
        values = basis @ series
        return np.array(series), np.maximum(low - values, values - high)

    coefficients = chebyshev.cheb2poly(_exchange(solve))
    return _measured(activation, np.pad(coefficients, (0, degree + 1 - len(coefficients))))


def rescaled_relu(degree: int) -> Approximation:
    """Lemma 22's construction: the minimax polynomial, shrunk towards 1/2 until its values lie in [0, 1]."""
    best = minimax("relu", degree)
    return _measured("relu", polynomial.polyadd(best.coefficients, [best.error]) / (1 + 2 * best.error))


def least_norm(activation: str, epsilon: float, degree: int | None = None) -> Approximation:
    """The polynomial within `epsilon`, with values in [0, 1], that has the least sum of squared coefficients.

    With no `degree`, it takes the one with the least (degree + 1) B, to which the sample-size bound is proportional.
    """
    check_choice("activation", activation, tuple(_ACTIVATIONS))
    epsilon = check_number("epsilon", epsilon, 0, 0.5)
    if epsilon < LEAST_EPSILON[activation]:
        raise InputError(
            f"epsilon is {epsilon:g}, but the least-norm polynomial is within reach of float64 only from "
            f"{LEAST_EPSILON[activation]:g}. Raise epsilon, or choose the degree and the norm bound yourself."
        )
    if degree is None:
        return _best_degree(activation, epsilon)
    if found := _least_norm(activation, epsilon, check_count("degree", degree, 1, MAX_DEGREE)):
        return found
    reachable = minimax(activation, degree, unit_range=True).error
    raise InputError(
        f"No polynomial of degree {degree} with values in [0, 1] is within epsilon={epsilon:g} of the {activation}; "
        f"the least error is {reachable:.4g}. Raise epsilon above that, or use degree "
        f"{_best_degree(activation, epsilon).degree}."
    )


def least_norm_relu(epsilon: float, degree: int | None = None) -> Approximation:
    """The degree and B with which Problem 3 competes with every ReLU of unit weight. See `least_norm`."""
    return least_norm("relu", epsilon, degree)


def _best_degree(activation: str, epsilon: float) -> Approximation:
    best: Approximation | None = None
    for degree in range(1, MAX_DEGREE + 1):
        if best and degree > best.degree + _PATIENCE:
            break
        found = _least_norm(activation, epsilon, degree)
        if found and (not best or (degree + 1) * found.squared_norm < (best.degree + 1) * best.squared_norm):
            best = found
    assert best, "LEAST_EPSILON is within reach of MAX_DEGREE"
    return best


@lru_cache(maxsize=256)
def _least_norm(activation: str, epsilon: float, degree: int) -> Approximation | None:
    low, high = _band(_target(activation), epsilon, True)
    margin = _MARGIN * epsilon

    def solve(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = polynomial.polyvander(_GRID[used], degree)
        coefficients = _shortest(np.r_[rows, -rows], np.r_[low[used], -high[used]] + 2 * margin)
        values = polynomial.polyval(_GRID, coefficients)
        return coefficients, np.maximum(low - values, values - high) + margin

    coefficients = _exchange(solve)
    values = polynomial.polyval(_GRID, coefficients)
    return _measured(activation, coefficients) if np.all((low <= values) & (values <= high)) else None


def _shortest(matrix: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The shortest x with matrix @ x >= floor, if there is one, by Lawson and Hanson's least-distance programming."""
    multipliers = nnls(np.r_[matrix.T, [floor]], np.eye(matrix.shape[1] + 1)[-1], maxiter=20 * len(matrix))[0]
    # The multipliers name the binding rows well, but x as their sum would lose half its digits.
    binding = multipliers > 0
    return np.linalg.lstsq(matrix[binding], floor[binding], rcond=1e-15)[0]


def _exchange(solve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Solve on a few points of the grid, add the peaks of the violation, and repeat."""
    used = np.arange(len(_GRID)) % 256 == 0
    while True:
        solution, violation = solve(used)
        padded = np.pad(violation, 1)
        peaks = (violation > 0) & (violation >= padded[:-2]) & (violation >= padded[2:])
        if not (peaks & ~used).any() or violation[used].max() > 1e-6:
            return solution
        used |= peaks


def _target(activation: str) -> np.ndarray:
    return _ACTIVATIONS[check_choice("activation", activation, tuple(_ACTIVATIONS))](_GRID)


def _band(target: np.ndarray, error: float, unit_range: bool) -> tuple[np.ndarray, np.ndarray]:
    low, high = target - error, target + error
    return (low.clip(min=0), high.clip(max=1)) if unit_range else (low, high)


def _measured(activation: str, coefficients: np.ndarray) -> Approximation:
    coefficients.flags.writeable = False  # the cache hands out one record to every caller
    error = np.abs(polynomial.polyval(_GRID, coefficients) - _target(activation)).max()
    return Approximation(activation, coefficients, float(error))
