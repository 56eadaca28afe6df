"""Stochastic block dual ascent on the exact kernel.

This process solves blocks of rows; the cluster adds each round's step to every row's score. No block of the
kernel matrix outlives its use. While the cluster applies one round, the next is already being solved.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.core.box import solve_box
from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import Points, select
from dask_rrelu.core.records import Step
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers.problem import (
    DOUBLE,
    SINGLE,
    Control,
    DualPoint,
    Log,
    Outcome,
    Problem,
    Solution,
    next_sigma,
    precision_for,
    relative,
)

_FIRST_BLOCK, _LARGEST_BLOCK = 768, 6144
_ONE_BLOCK, _ONE_SHARP_BLOCK = 1200, 3000  # up to here, a single Newton solve beats epochs
_SLOW = 0.7  # an epoch that gains this much of the one before is far from the end
_JITTER = {SINGLE: 2e-6, DOUBLE: 1e-13}  # keeps Cholesky alive; it is centred on the iterate, so it adds no bias


@dataclass(frozen=True)
class DualState:
    """All that a checkpoint needs. `scores` is K @ duals."""

    duals: np.ndarray
    scores: np.ndarray
    anchors: np.ndarray
    sigma: float
    precision: str
    block: int
    position: int = 0  # in this epoch's order
    last_gain: float = np.inf  # of the dual, in the last epoch
    steps: tuple[Step, ...] = ()


class _Round(NamedTuple):
    rows: np.ndarray
    step: np.ndarray
    position: int


def solve_dual(problem: Problem, control: Control) -> Solution:
    return run_dual(problem, control, None).solution(problem)


def run_dual(problem: Problem, control: Control, start: np.ndarray | None) -> Outcome:
    with serial_blas():
        solver = _Solver(problem, control, start)
        coefficients, state = solver.run(), solver.state
        squared_norm = max(0.0, float(state.duals @ state.scores))
        dual = DualPoint(solver.terms.gain(state.duals, state.scores) + squared_norm, squared_norm**0.5)
        return Outcome(solver.points, coefficients, state.sigma, solver.log.convergence(), dual)


def dual_memory(n_rows: int, n_columns: int) -> float:
    """The bytes that the solver takes in this process."""
    return n_rows * (3 * 4 * n_columns + 24 * 8) + 3 * 8 * min(n_rows, _LARGEST_BLOCK) ** 2


def _whole(partition: Points) -> Points:
    return partition


def _scores(
    partition: Points, profile: Profile, centres: np.ndarray, weights: np.ndarray, precision: str
) -> np.ndarray:
    return profile.product(partition.points, centres, weights, precision)


class _Solver:
    def __init__(self, problem: Problem, control: Control, start: np.ndarray | None) -> None:
        self.rows, self.profile, self.control = problem.rows, problem.kernel.profile, control
        _, self.points, self.terms, _ = problem.rows.concat(_whole)
        n, sigma = len(self.points), problem.first_sigma()
        precision = problem.precision(sigma, control.tol)
        block = n if n <= (_ONE_SHARP_BLOCK if problem.sharp else _ONE_BLOCK) else _FIRST_BLOCK
        fresh = DualState(np.zeros(n), np.zeros(n), np.zeros(n), sigma, precision, block)
        self.state: DualState = control.memory.recall(control.name) or fresh
        self.log = Log("dual", control, self.state.steps)
        if self.state is fresh and start is not None:
            duals = start.clip(self.terms.lower, self.terms.upper)
            self.state = replace(fresh, duals=duals, scores=self._fresh_scores(duals, precision), anchors=duals)

    def run(self) -> np.ndarray:
        while True:
            began = self.state
            averaged = self._epoch()
            state = self.state
            # The last iterate gives the lower bound. The epoch's average is less noisy, and often the better model.
            duals, scores = min([(state.duals, state.scores), averaged], key=lambda pair: _primal(self.terms, *pair))
            objective, bound = _primal(self.terms, duals, scores), _dual(self.terms, state.duals, state.scores)
            drifted = False
            if relative(objective - bound, objective) <= self.control.tol:
                objective, bound = self._verify(duals, scores)
                drifted = relative(objective - bound, objective) > self.control.tol
            self.log.record(objective - bound, objective)
            if self.log.converged or self.log.exhausted:
                return duals
            self._adapt(began, averaged, objective - bound, drifted)
            self.control.memory.remember(self.control.name, self.state)

    def _verify(self, duals: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
        """The objective and its lower bound, free of the rounding that updates have piled up."""
        state = self.state
        fresh = self._fresh_scores(duals, DOUBLE if len(duals) <= _ONE_BLOCK else state.precision)
        # Both iterates are sums of the same rounded updates, so one pass measures the drift of both.
        return _primal(self.terms, duals, fresh), _dual(self.terms, state.duals, state.scores + fresh - scores)

    def _adapt(self, began: DualState, averaged: tuple[np.ndarray, np.ndarray], gap: float, drifted: bool) -> None:
        """Prepare the next epoch: the multiplier loop, larger blocks if progress is slow, and float64 if it stops."""
        state = replace(self.state, position=0, steps=self.log.steps)
        terms = self.terms.anchored(state.anchors, state.sigma)
        reached = _dual(terms, state.duals, state.scores)
        gain = reached - _dual(terms, began.duals, began.scores)
        inner_gap = min(_primal(terms, state.duals, state.scores), _primal(terms, *averaged)) - reached
        if sigma := next_sigma(state.sigma, inner_gap, gap):
            state = replace(state, anchors=state.duals, sigma=sigma, last_gain=np.inf)
        else:
            slow = gain > _SLOW * state.last_gain and len(state.steps) > 3
            state = replace(state, last_gain=gain, block=min(state.block * (1 + slow), _LARGEST_BLOCK))
        stalled = gain <= 0 and not began.position
        too_sharp = precision_for(self.terms.anchored(0, state.sigma), self.control.tol) == DOUBLE
        if state.precision == SINGLE and (drifted or stalled or too_sharp):
            state = replace(state, precision=DOUBLE, scores=self._fresh_scores(state.duals, DOUBLE))
        self.state = state

    def _epoch(self) -> tuple[np.ndarray, np.ndarray]:
        """Visit each unsettled row once. Returns the average of the iterates, and its scores."""
        n = len(self.points)
        order = np.random.default_rng([self.control.seed, Draw.ORDER, len(self.log.steps)]).permutation(n)
        terms = self.terms.anchored(self.state.anchors, self.state.sigma)
        sums, count = np.zeros((2, n)), 0
        flying: tuple[_Round, Callable[[], np.ndarray]] | None = None
        position = self.state.position
        while position < n or flying:
            solved = None
            if position < n and (self.rows.overlaps or not flying):
                solved = self._solve_round(terms, order, position, flying[0] if flying else None)
                position = solved.position
            # The new round starts before the last is awaited, so that the workers never idle.
            landing, flying = flying, None
            if solved:
                flying = solved, self._start_product(solved.rows, solved.step, self.state.precision)
            if landing:
                self._land(*landing)
                sums += self.state.duals, self.state.scores
                count += 1
        return (sums[0] / count, sums[1] / count) if count else (self.state.duals, self.state.scores)

    def _land(self, landed: _Round, wait: Callable[[], np.ndarray]) -> None:
        duals, rows = self.state.duals.copy(), landed.rows
        duals[rows] = (duals[rows] + landed.step).clip(self.terms.lower[rows], self.terms.upper[rows])
        self.state = replace(self.state, duals=duals, scores=self.state.scores + wait(), position=landed.position)
        self.control.memory.remember(self.control.name, self.state)

    def _solve_round(self, terms: Terms, order: np.ndarray, position: int, flying: _Round | None) -> _Round:
        """Solve the next unsettled rows block by block, each against the steps that the scores do not hold yet."""
        state = self.state
        # Early rounds are short: until there is a model, nothing tells which rows are settled.
        wanted = max(state.block, min(self.rows.round_rows, position if not state.steps else len(order)))
        rows, position = self._unsettled(terms, order, position, wanted)
        unseen_rows, unseen_step = flying[:2] if flying else (rows[:0], np.zeros(0))
        moved = len(unseen_rows)
        for block in np.array_split(rows, max(1, round(len(rows) / state.block))) if len(rows) else []:
            points = self.points[block]
            scores = state.scores[block] + self.profile.product(
                points, self.points[unseen_rows], unseen_step, state.precision
            )
            step = self._solve_block(points, select(terms, block), state.duals[block], scores)
            unseen_rows, unseen_step = np.r_[unseen_rows, block[step != 0]], np.r_[unseen_step, step[step != 0]]
        return _Round(unseen_rows[moved:], unseen_step[moved:], position)

    def _unsettled(self, terms: Terms, order: np.ndarray, position: int, wanted: int) -> tuple[np.ndarray, int]:
        """The next rows in `order` that are not pressed against a bound, and the position after them."""
        duals, scores = self.state.duals, self.state.scores
        if len(order) <= self.state.block:
            return order, len(order)
        found = order[:0]
        while len(found) < wanted and position < len(order):
            rows = order[position : position + 4 * wanted]
            slope = terms.target[rows] - terms.softness[rows] * duals[rows] - scores[rows]
            at_top, at_bottom = duals[rows] >= terms.upper[rows], duals[rows] <= terms.lower[rows]
            settled = (at_top & (slope > 0)) | (at_bottom & (slope < 0))
            live = np.flatnonzero(~settled)[: wanted - len(found)]
            found = np.r_[found, rows[live]]
            position += int(live[-1]) + 1 if len(found) == wanted else len(rows)
        return found, position

    def _solve_block(self, points: np.ndarray, terms: Terms, duals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        slope, precision = terms.target - terms.softness * duals - scores, self.state.precision
        # Among many blocks a rough solve is enough. It unsettles the scores, so the last epoch's is finer.
        alone, last = len(points) == len(self.points), len(self.log.steps) + 1 >= self.control.max_iter
        slack = 1e-3 * self.control.tol if alone else 0.01 if last else 0.1
        for jitter in _JITTER[precision] * 30.0 ** np.arange(8):
            gram = self.profile.block(points, points, precision)
            gram[np.diag_indices(len(points))] += terms.softness + jitter
            try:
                return solve_box(gram, slope, terms.lower - duals, terms.upper - duals, slack)
            except np.linalg.LinAlgError:
                continue
        raise FloatingPointError("A block of the kernel matrix is not positive definite.")

    def _start_product(self, rows: np.ndarray, weights: np.ndarray, precision: str) -> Callable[[], np.ndarray]:
        self.log.entries += len(rows) * len(self.points)
        return self.rows.start_concat(_scores, self.profile, self.points[rows], weights, precision)

    def _fresh_scores(self, duals: np.ndarray, precision: str) -> np.ndarray:
        support = np.flatnonzero(duals)
        return self._start_product(support, duals[support], precision)()


def _primal(terms: Terms, duals: np.ndarray, scores: np.ndarray) -> float:
    return terms.loss(scores) + 0.5 * float(duals @ scores)


def _dual(terms: Terms, duals: np.ndarray, scores: np.ndarray) -> float:
    return terms.gain(duals, scores) + 0.5 * float(duals @ scores)
