"""The same objective on the span of a few landmarks, where each row's dual variable has a closed form.

A pass is a map and a sum of one short vector, so this process holds nothing for each row.
Early steps are taken on weighted samples, which grow to all rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import Points, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Step
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.descent import MAX_TRIALS, Point, step
from dask_rrelu.solvers.hessians import MOST_HESSIAN_BYTES, Hessians
from dask_rrelu.solvers.passes import Iterate, sum_partition
from dask_rrelu.solvers.problem import DOUBLE, SINGLE, Control, Log, Outcome, Problem, Solution, next_sigma
from dask_rrelu.solvers.witnesses import Summons, lower_bound, summon

_STAGE_GROWTH, _SMALLEST_STAGE = 5, 8  # the smallest stage has this many rows a landmark
_STAGE_TOL, _STAGE_STEPS = 0.05, 15
_LEFT_CAUTION = 3  # by which more may be left to gain than the next step expects
_LEAP_ROWS, _LEAP_NOISE = 1024, 0.01
_SLACK_SHARE, _TILTED_SLACK_SHARE = 0.7, 0.02  # of `tol`, which smoothing may take
_TILT = 0.01  # the share of rows that may be on the wrong side of a quantile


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
        self.left_at_hearing = np.inf  # what was left to gain when witnesses last failed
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
        dual, sigma = self._converge().dual, float(self.state.sigmas[-1])
        return Outcome(self.basis.landmarks, self.state.beta, sigma, self.log.convergence(), dual)

    def _approach(self, size: int) -> None:
        """Steps on a sample, until what is left to gain is small beside the sample's own error."""
        point = self._evaluate(self.state.coordinates)
        for _ in range(_STAGE_STEPS):
            left, error = self._curvature_at(point).decrement(point.gradient), point.value * self.rank / size
            if left <= _STAGE_TOL * error:
                if point.sums.slack > error:
                    self._sharpen(point, left)
                return
            if (moved := self._step(point)) is None:
                return
            point = moved

    def _converge(self) -> Point:
        point = self._evaluate(self.state.coordinates)
        while True:
            curvature = self.hessians.current or self._curvature_at(point)
            left = min(curvature.gap(point.gradient), curvature.decrement(point.gradient))
            bound = self._bound(point, curvature, left)
            self.log.record(point.objective - bound, point.objective)
            if (self.log.converged and not self._is_tilted(point)) or self.log.exhausted:
                break
            self.state = replace(self.state, bound=bound, steps=self.log.steps)
            if self._sharpen(point, left):
                point = self._evaluate(point.coordinates)
            elif moved := self._step(point):
                point = moved
            elif self.state.precision == SINGLE or self.hessians.work > MAX_TRIALS * self.problem.n_rows:
                self.state, self.hessians.current = replace(self.state, precision=DOUBLE), None
                point, self.hessians.work = self._evaluate(point.coordinates), 0
            else:
                return point  # a fresh Newton step in float64 gains nothing
        if self.control.rough and self.log.converged and not self.state.sigmas[-1]:
            self._leap(point, point.coordinates + curvature.direction(point.gradient))
        return point

    def _bound(self, point: Point, curvature: Curvature, left: float) -> float:
        """The best lower bound on the objective. Witnesses are called if, with `left` to gain, they may prove `tol`."""
        bound, wanted = max(self.state.bound, point.bound(curvature)), (1 - self.control.tol) * point.objective
        if bound >= wanted or len(self.log.steps) + 1 < self.control.min_iter:
            return bound
        # Steep rows leave witnesses as hard a problem as the whole.
        if self.problem.sharp or left >= self.left_at_hearing / 2:
            return bound
        seed = self.control.seed, Draw.HESSIAN, len(self.log.steps)
        if not (summons := Summons.for_proof(point, curvature, left, wanted, seed)):
            return bound
        self.left_at_hearing, n_drawn = left, summons.share * self.problem.n_rows
        self.log.entries += n_drawn * self.rank
        rows = self.rows.map(summon, self.landmarks, self._iterate(point.coordinates), summons)
        evaluate = partial(self._evaluate, rows=rows.keep(n_drawn * (4 * self.n_columns + 48)))
        thinned = curvature.thinned(summons.probability)
        return max(bound, lower_bound(evaluate, point, thinned, self.state.precision, wanted))

    def _is_tilted(self, point: Point) -> bool:
        """A smoothed corner costs little loss, but moves a quantile that lies on tied labels to one side of them."""
        sums, control = point.sums, self.control
        if control.rough or self.problem.sharp or sums.slack <= _TILTED_SLACK_SHARE * control.tol * point.objective:
            return False
        return abs(sums.tilt) > max(_TILT, control.tol) * sums.corner_weight

    def _sharpen(self, point: Point, left: float) -> bool:
        """A round of the multiplier loop, if smoothing is what stands in the way of `tol`."""
        state, slack, iterate = self.state, point.sums.slack, self._iterate(point.coordinates)
        jagged = self.hessians.is_jagged(iterate, point.sums)
        # There a step expects little although much is left, and a sharper corner would be harder still.
        left = self.hessians.current.gap(point.gradient) if jagged and self.hessians.current else _LEFT_CAUTION * left
        sigma = next_sigma(state.sigmas[-1], left, left + slack)
        if not sigma or (slack <= _SLACK_SHARE * self.control.tol * point.objective and not self._is_tilted(point)):
            return False
        precision = DOUBLE if self.problem.precision(sigma, self.control.tol) == DOUBLE else state.precision
        self.state = replace(state, past_betas=iterate.betas, sigmas=np.r_[state.sigmas, sigma], precision=precision)
        self.left_at_hearing = np.inf
        # Among many rows, a third as many are curved, each three times as much: the Hessian stays.
        if precision != state.precision or jagged:
            self.hessians.current = None
        return True

    def _step(self, point: Point) -> Point | None:
        curvature, on_all_rows = self._curvature_at(point), self.rows is self.problem.rows

        def is_proven(trial: Point) -> bool:
            return on_all_rows and trial.bound(curvature) >= (1 - self.control.tol) * trial.objective

        # A smoothed corner is narrow, and Newton's method learns of it only if the search stops inside it.
        flatness = 0.3 if self.hessians.is_jagged(self._iterate(point.coordinates), point.sums) else 0.8
        if best := step(self._evaluate, point, curvature, self.state.precision, flatness, is_proven):
            self._move_to(best.coordinates)
        return best

    def _leap(self, point: Point, coordinates: np.ndarray) -> None:
        """A step with no pass. At a tiny ridge it can run far past the corners, which a few rows are enough to show."""
        rows, profile = select(self.problem.sample, slice(_LEAP_ROWS)), self.problem.kernel.profile
        before, after = (
            rows.terms.loss(profile.product(rows.points, self.basis.landmarks, beta, self.state.precision))
            for beta in (self.state.beta, self.basis.coefficients(coordinates))
        )
        objective = point.sums.loss * after / (before or 1) + 0.5 * coordinates @ coordinates
        if objective <= (1 + _LEAP_NOISE) * point.objective:
            self._move_to(coordinates)

    def _move_to(self, coordinates: np.ndarray) -> None:
        self.state = replace(self.state, beta=self.basis.coefficients(coordinates), coordinates=coordinates)
        self.control.memory.remember(self.control.name, self.state)

    def _iterate(self, coordinates: np.ndarray) -> Iterate:
        betas = np.vstack([self.state.past_betas, self.basis.coefficients(coordinates)])
        return Iterate(self.problem.kernel.profile, betas, self.state.sigmas, self.state.precision)

    def _evaluate(self, coordinates: np.ndarray, rows: Rows[Points] | None = None) -> Point:
        sums = (rows or self.rows).sum(sum_partition, self.landmarks, self._iterate(coordinates))
        self.log.entries += sums.n_rows * self.rank
        self.hessians.work += sums.n_rows
        value = sums.smoothed_loss + 0.5 * float(coordinates @ coordinates)
        return Point(coordinates, value, coordinates - self.basis.whiten(sums.pull), sums)

    def _curvature_at(self, point: Point) -> Curvature:
        return self.hessians.at(self._iterate(point.coordinates), point.sums, len(self.log.steps))
