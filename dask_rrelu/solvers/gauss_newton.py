"""Damped Gauss-Newton steps on a piecewise-linear model. A pass sums one small system over the rows.

The objective is log(loss) + |slopes|^2 / rows, on whitened features and labels of size 1. That is a ridge worth about
one row, which keeps a piece that few rows hold from going wild, and which vanishes with the noise.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import select
from dask_rrelu.core.terms import Terms
from dask_rrelu.solvers.shapes import Shape

_STRIP_VALUES = 2**20  # of a Jacobian
_LEAST_DAMPING, _DAMPING_AFTER_FAILURE = 1e-10, 1e-3  # as shares of the rows' total curvature
_EXACT = 1e-18  # a mean loss that counts as 0


class Design(NamedTuple):
    """Training rows: whitened columns and a constant 1, and a loss with no sharp corner."""

    z: np.ndarray
    terms: Terms


class Quadratic(NamedTuple):
    """The loss, and a quadratic that bounds it from above while no row changes its piece."""

    loss: float
    pull: np.ndarray  # minus the gradient
    hessian: np.ndarray
    curvature: float  # the sum of the rows'
    squared_slopes: float  # likewise
    n_rows: int


class State(NamedTuple):
    parameters: np.ndarray
    objective: float
    gain: float  # the share of the noise that the next step is expected to remove
    noise: float  # the share of the loss that is not due to outliers, which would drown any gain


def reweighted(terms: Terms, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Any loss as least squares: the residuals, and the weights that give them the loss's own slopes."""
    residuals = terms.target - scores
    return residuals, np.divide(terms.best_duals(scores), residuals, out=1 / terms.softness, where=residuals != 0)


def measure(design: Design, shape: Shape, parameters: np.ndarray) -> Quadratic:
    size = len(parameters)
    sums, pull, hessian = np.zeros(3), np.zeros(size), np.zeros((size, size))
    for start in range(0, len(design.z), step := max(256, _STRIP_VALUES // size)):
        z, terms = select(design, slice(start, start + step))
        scores, blocks = shape.linearise(parameters, z)
        residuals, weights = reweighted(terms, scores)
        duals = residuals * weights
        sums += terms.gain(duals, scores), weights.sum(), duals @ duals
        for rows, first, jacobian in blocks:
            own, rooted = slice(first, first + jacobian.shape[1]), jacobian * np.sqrt(weights[rows])[:, None]
            pull[own] += duals[rows] @ jacobian
            hessian[own, own] += rooted.T @ rooted
    return Quadratic(sums[0], pull, hessian, sums[1], sums[2], len(design.z))


def descend(
    run_pass: Callable[[np.ndarray], Quadratic], shape: Shape, start: np.ndarray, width: int
) -> Iterator[State]:
    """The best state after each pass, without end. A failed step raises the damping, so `gain` falls at a kink too."""
    is_slope = np.zeros(len(start))
    shape.planes(is_slope, width)[..., :-1] = 1
    best, objective, damping, trial = start, np.inf, _LEAST_DAMPING, start
    while True:
        found = run_pass(trial)
        found = found._replace(loss=max(found.loss, 0) + _EXACT * found.n_rows)
        if (value := np.log(found.loss) + is_slope @ trial**2 / found.n_rows) < objective:
            best, objective, model, damping = trial, float(value), found, max(damping / 10, _LEAST_DAMPING)
        else:
            damping = max(10 * damping, _DAMPING_AFTER_FAILURE)
        ridge = 2 * model.loss / model.n_rows * is_slope
        pull = model.pull - ridge * best
        step = np.linalg.solve(model.hessian + np.diag(ridge + damping * model.curvature), pull)
        # Slope^2 / (2 curvature) is the loss itself if that is squared, and is bounded for a robust one.
        noise = min(model.loss, model.n_rows * (model.squared_slopes / (2 * model.curvature) + _EXACT))
        yield State(best, objective, float(step @ pull / (2 * noise)), noise / model.loss)
        trial = best + step
