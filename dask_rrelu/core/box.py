"""The box problem of one block of rows: maximise g.d - d'Gd / 2 subject to lower <= d <= upper."""

import numpy as np

from dask_rrelu.core.jit import compiled

_MAX_HALVINGS = 16


def solve_box(
    gram: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray, *, slack: float, max_steps: int
) -> np.ndarray:
    """Projected Newton from d = 0, until a step adds less than the share `slack` to the gain so far.

    Raises LinAlgError if `gram` is not positive definite in its own precision.
    """
    step, slope, gain = np.zeros(len(gradient)), gradient.copy(), 0.0
    for _ in range(max_steps):
        before = gain
        # Coordinate ascent releases and binds rows one at a time, where a pure active set would cycle.
        _sweep(gram, step, slope, lower, upper)
        gain = (gradient + slope) @ step
        free = np.flatnonzero((lower < step) & (step < upper))
        if not len(free):
            if gain - before <= 0.1 * slack * gain:
                break
            continue
        direction = np.zeros(len(step))
        direction[free] = _solve_submatrix(gram, free, slope[free])
        for halvings in range(_MAX_HALVINGS):
            unclipped = step + direction * 0.5**halvings
            trial = unclipped.clip(lower, upper)
            trial_slope = slope - gram @ (trial - step).astype(gram.dtype)
            trial_gain = (gradient + trial_slope) @ trial
            if trial_gain > gain:
                step, slope, gain = trial, trial_slope, trial_gain
                break
        at_optimum = np.array_equal(step, unclipped) and not np.any(slope[step <= lower] > 0) | np.any(
            slope[step >= upper] < 0
        )
        # A shortened step gains little even when far from the optimum, so it must meet a stricter bar.
        if (at_optimum and not halvings) or gain - before <= slack * gain * (0.03 if halvings else 1):
            break
    return step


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
