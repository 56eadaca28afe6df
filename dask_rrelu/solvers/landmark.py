"""The same objective on the span of a few landmarks, where each row's dual variable has a closed form.

A pass is a map and a sum of one short vector, so this process holds nothing for each row.
Early steps are taken on weighted samples, which grow to all rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import Points
from dask_rrelu.core.records import Step
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.descent import MAX_TRIALS, Point, search
from dask_rrelu.solvers.hessians import MOST_HESSIAN_BYTES, Hessians
from dask_rrelu.solvers.passes import Iterate, sum_partition
from dask_rrelu.solvers.problem import DOUBLE, SINGLE, Control, Log, Outcome, Problem, Solution, next_sigma

_STAGE_GROWTH, _SMALLEST_STAGE = 5, 8  # the smallest stage has this many rows a landmark
_STAGE_TOL, _STAGE_STEPS = 0.05, 15


@dataclass(frozen=True)
class LandmarkState:
    """All that a checkpoint needs."""

    landmarks: np.ndarray
    beta: np.ndarray
    coordinates: np.ndarray
    past_betas: np.ndarray  # the multiplier loop's earlier solutions
    sigmas: np.ndarray  # their proximal weights, and the present one
    precision: str
    stages: tuple[int, ...]  # the sample sizes still to come
    bound: float = 0.0  # the best lower bound on the objective so far
    steps: tuple[Step, ...] = ()


def solve_landmark(problem: Problem, basis: Basis, control: Control, start: Expansion) -> Solution:
    """Minimise over the span of `basis`, from the projection of `start`."""
    # A function on these very landmarks is an earlier fit to all rows, which a sample would only spoil.
    staged = not np.array_equal(start.centres, basis.landmarks)
    return _Solver(problem, basis, control, start, staged=staged).run().solution(problem)


def run_landmark(
    basis: Basis, first: Expansion, problem: Problem, control: Control, start: np.ndarray | None
) -> Outcome:
    """From the coefficients `start` on this basis or, with none, from the projection of `first`."""
    function = first if start is None else replace(first, centres=basis.landmarks, coefficients=start)
    # Without a step, a warm start would hide how the solution answers to the change of problem.
    return _Solver(problem, basis, replace(control, min_iter=2), function, staged=start is None).run()


def landmark_memory(n_landmarks: int) -> float:
    """The bytes that the solver takes in this process."""
    return 5 * 8 * n_landmarks**2 + 6 * MOST_HESSIAN_BYTES


class _Solver:
    def __init__(self, problem: Problem, basis: Basis, control: Control, start: Expansion, *, staged: bool) -> None:
        self.problem, self.basis, self.control = problem, basis, control
        self.rank, self.n_columns = basis.landmarks.shape
        self.landmarks = problem.rows.share(basis.landmarks)
        self.rows, self.hessians = problem.rows, Hessians(problem, basis, self.landmarks, control.seed)
        self.state = self._first_state(start, control.memory.recall(control.name), staged)
        self.log = Log("landmark", control, self.state.steps)

    def _first_state(self, start: Expansion, recalled: LandmarkState | None, staged: bool) -> LandmarkState:
        if recalled and np.array_equal(recalled.landmarks, self.basis.landmarks):
            return recalled
        if recalled:  # another machine's rounding chose other landmarks, so only the function carries over
            start = replace(start, centres=recalled.landmarks, coefficients=recalled.beta)
        sigma, stages = self.problem.first_sigma(), [self.problem.n_rows]
        while stages[0] >= _STAGE_GROWTH * max(_SMALLEST_STAGE * self.rank, 4096) and staged:
            stages.insert(0, stages[0] // _STAGE_GROWTH)
        coordinates = self.basis.whiten(replace(start, precision=DOUBLE)(self.basis.landmarks))
        precision = self.problem.precision(sigma, self.control.tol)
        function = self.basis.landmarks, self.basis.coefficients(coordinates), coordinates
        return LandmarkState(*function, np.zeros((0, self.rank)), np.array([sigma]), precision, tuple(stages[:-1]))

    def run(self) -> Outcome:
        # Each sample is drawn from the next larger one, so the source is read once for all of them.
        samples = [self.problem.rows]
        for size in reversed(self.state.stages):
            sample = samples[-1].map(Points.subsample, size, self.control.seed, Draw.STAGE, size)
            samples.append(sample.keep(size * (4 * self.n_columns + 48)))
        for size in self.state.stages:
            self.rows = samples.pop()
            self._approach(size)
            self.state = replace(self.state, stages=self.state.stages[1:])
        self.rows = self.problem.rows
        self._converge()
        return Outcome(self.basis.landmarks, self.state.beta, float(self.state.sigmas[-1]), self.log.convergence())

    def _approach(self, size: int) -> None:
        """Steps on a sample, until what is left to gain is small beside the sample's own error."""
        point = self._evaluate(self.state.coordinates)
        for _ in range(_STAGE_STEPS):
            direction = self._curvature_at(point).direction(point.gradient)
            if -0.5 * point.gradient @ direction <= _STAGE_TOL * point.value * self.rank / size:
                return
            if (moved := self._search(point, direction)) is None:
                return
            point = moved

    def _converge(self) -> None:
        point = self._evaluate(self.state.coordinates)
        while True:
            inner_gap = (self.hessians.current or self._curvature_at(point)).gap(point.gradient)
            gap, objective = inner_gap + point.sums.slack, point.objective
            bound = max(self.state.bound, objective - gap)
            self.log.record(objective - bound, objective)
            if self.log.converged or self.log.exhausted:
                break
            self.state = state = replace(self.state, bound=bound, steps=self.log.steps)
            if sigma := next_sigma(state.sigmas[-1], inner_gap, gap):
                precision = DOUBLE if self.problem.precision(sigma, self.control.tol) == DOUBLE else state.precision
                iterate = self._iterate(point.coordinates)
                point = self._restart(past_betas=iterate.betas, sigmas=np.r_[state.sigmas, sigma], precision=precision)
            elif moved := self._search(point, self._curvature_at(point).direction(point.gradient)):
                point = moved
            elif state.precision == SINGLE or self.hessians.work > MAX_TRIALS * self.problem.n_rows:
                point = self._restart(precision=DOUBLE)
                self.hessians.work = 0
            else:
                return  # a fresh Newton step in float64 gains nothing
        if self.control.rough and self.log.converged and self.hessians.current and not self._has_corners:
            self._move_to(point.coordinates + self.hessians.current.direction(point.gradient))

    @property
    def _has_corners(self) -> bool:
        return bool(self.state.sigmas[-1]) or self.problem.sharp

    def _restart(self, **changes: Any) -> Point:
        self.state, self.hessians.current = replace(self.state, **changes), None
        return self._evaluate(self.state.coordinates)

    def _search(self, point: Point, direction: np.ndarray) -> Point | None:
        # A smoothed corner is narrow, and Newton's method learns of it only if the search stops inside it.
        flatness = 0.1 if self._has_corners else 0.8
        if best := search(self._evaluate, point, direction, self.state.precision, flatness, self._is_proven):
            assert self.hessians.current is not None
            self.hessians.current.learn(best.coordinates - point.coordinates, best.gradient - point.gradient)
            self._move_to(best.coordinates)
        return best

    def _move_to(self, coordinates: np.ndarray) -> None:
        self.state = replace(self.state, beta=self.basis.coefficients(coordinates), coordinates=coordinates)
        self.control.memory.remember(self.control.name, self.state)

    def _is_proven(self, point: Point) -> bool:
        assert self.hessians.current is not None
        gap = self.hessians.current.gap(point.gradient) + point.sums.slack
        return self.rows is self.problem.rows and gap <= self.control.tol * point.objective

    def _iterate(self, coordinates: np.ndarray) -> Iterate:
        betas = np.vstack([self.state.past_betas, self.basis.coefficients(coordinates)])
        return Iterate(self.problem.kernel.profile, betas, self.state.sigmas, self.state.precision)

    def _evaluate(self, coordinates: np.ndarray) -> Point:
        sums = self.rows.sum(sum_partition, self.landmarks, self._iterate(coordinates))
        self.log.entries += sums.n_rows * self.rank
        self.hessians.work += sums.n_rows
        value = sums.smoothed_loss + 0.5 * float(coordinates @ coordinates)
        return Point(coordinates, value, coordinates - self.basis.whiten(sums.pull), sums)

    def _curvature_at(self, point: Point) -> Curvature:
        return self.hessians.at(self._iterate(point.coordinates), point.sums, self._has_corners, len(self.log.steps))
