"""The box problem by a primal-dual interior-point method, with Mehrotra's centring.

It takes some twenty factorisations however badly the block is conditioned. Projected Newton usually
takes two, but crawls when the kernel has low rank and the rows have next to no softness.
"""

import numpy as np
import scipy.linalg

_MAX_STEPS = 60
_TO_BOUNDARY = 0.995


def solve_interior(
    gram: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray, gap: float
) -> np.ndarray:
    """A point within about `gap` of the optimum. Some bound must be finite."""
    bounds = np.r_[lower, upper]
    finite = np.flatnonzero(np.isfinite(bounds))
    n = len(gradient)
    # Each finite bound is a constraint sign * (step[row] - bound) >= 0.
    row, sign, bound = finite % n, np.where(finite < n, 1.0, -1.0), bounds[finite]
    size = float(np.abs(gradient).mean())
    inset = np.minimum(0.25 * (upper - lower), max(size, np.abs(bound).max()))
    step = np.zeros(n).clip(lower + inset, upper - inset)
    room = sign * (step[row] - bound)
    push = size * np.median(room) / room
    for _ in range(_MAX_STEPS):
        slope = gradient - gram @ step
        imbalance = slope + np.bincount(row, sign * push, n)
        if room @ push + np.abs(imbalance) @ inset <= gap:
            break
        system = gram.copy()
        system[np.diag_indices(n)] += np.bincount(row, push / room, n)
        factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        aim = np.zeros(len(row))
        for predicting in (True, False):
            move = scipy.linalg.cho_solve(factor, slope + np.bincount(row, sign * aim / room, n), check_finite=False)
            room_move = sign * move[row]
            push_move = (aim - push * room_move) / room - push
            length = 1 / max(1, np.max(-room_move / room) / _TO_BOUNDARY, np.max(-push_move / push) / _TO_BOUNDARY)
            if predicting:
                shrinkage = (room + length * room_move) @ (push + length * push_move) / (room @ push)
                aim = shrinkage**3 * np.mean(room * push) - length * room_move * push_move
        step, room, push = step + length * move, room + length * room_move, push + length * push_move
    return step.clip(lower, upper)
