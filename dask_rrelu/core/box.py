"""The box problem of one block of rows: maximise g.d - d'Gd / 2 subject to lower <= d <= upper."""

import numpy as np

from dask_rrelu.core.interior import solve_interior
from dask_rrelu.core.jit import compiled

_MAX_STEPS, _MAX_HALVINGS = 12, 12
_SHORT_STEPS = 4  # after this many, projected Newton is crawling


def solve_box(gram: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray, slack: float) -> np.ndarray:
    """Projected Newton from d = 0, until a full step adds less than the share `slack` to the gain so far.

    Raises LinAlgError if `gram` is not positive definite in its own precision.
    """
    step, slope, short_steps = np.zeros(len(gradient)), gradient.copy(), 0
    for _ in range(_MAX_STEPS):
        before = (gradient + slope) @ step
        # Coordinate ascent releases and binds rows one at a time, where a pure active set would cycle.
        _sweep(gram, step, slope, lower, upper)
        step, slope, halvings, at_optimum = _newton(gram, gradient, step, slope, lower, upper)
        gain = (gradient + slope) @ step
        if at_optimum or gain <= 0 or (halvings <= 1 and gain - before <= slack * gain):
            return step
        if (short_steps := short_steps + (halvings > 1)) == _SHORT_STEPS:
            break
    if gram.dtype != np.float64 or not (np.isfinite(lower) | np.isfinite(upper)).any():
        return step
    inner = solve_interior(gram, gradient, lower, upper, 1e-3 * slack * gain)
    inner_slope = gradient - gram @ inner
    _sweep(gram, inner, inner_slope, lower, upper)  # puts the rows that are nearly at a bound on it
    return inner if (gradient + inner_slope) @ inner > gain else step


def _newton(
    gram: np.ndarray, gradient: np.ndarray, step: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """A Newton step on the free rows, halved until it gains: the new step and slope, the halvings, and optimality."""
    direction, gain = np.zeros(len(step)), (gradient + slope) @ step
    if len(free := np.flatnonzero((lower < step) & (step < upper))):
        direction[free] = _solve_submatrix(gram, free, slope[free])
    for halvings in range(_MAX_HALVINGS):
        trial = (step + direction * 0.5**halvings).clip(lower, upper)
        trial_slope = slope - gram @ (trial - step).astype(gram.dtype)
        if (gradient + trial_slope) @ trial >= gain * (1 - 1e-12):
            wants_out = np.any(trial_slope[trial <= lower] > 0) or np.any(trial_slope[trial >= upper] < 0)
            return trial, trial_slope, halvings, np.array_equal(trial, step + direction) and not wants_out
    return step, slope, _MAX_HALVINGS, False


@compiled(reorder=True)
def _sweep(gram: np.ndarray, step: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    for i in range(len(step)):
        best = min(max(step[i] + slope[i] / gram[i, i], lower[i]), upper[i])
        change, step[i] = best - step[i], best
        if change:
            column = gram[i]
            for j in range(len(slope)):
                slope[j] -= change * column[j]


@compiled(reorder=True)
def _solve_submatrix(gram: np.ndarray, rows: np.ndarray, right: np.ndarray) -> np.ndarray:
    """gram[rows][:, rows]^-1 @ right. SciPy's Cholesky would hold the GIL, and stall the cluster's messages."""
    size = len(rows)
    submatrix = np.empty((size, size), gram.dtype)
    for i in range(size):
        source = gram[rows[i]]
        for j in range(size):
            submatrix[i, j] = source[np.uintp(rows[j])]
    factor = np.linalg.cholesky(submatrix.T).T  # upper triangular, with contiguous rows
    solution = right.copy()
    for i in range(size):
        solution[i] /= factor[i, i]
        value, tail, rest = solution[i], factor[i, i + 1 :], solution[i + 1 :]
        for j in range(len(tail)):
            rest[j] -= value * tail[j]
    for i in range(size - 1, -1, -1):
        known, tail, rest = 0.0, factor[i, i + 1 :], solution[i + 1 :]
        for j in range(len(tail)):
            known += rest[j] * tail[j]
        solution[i] = (solution[i] - known) / factor[i, i]
    return solution
