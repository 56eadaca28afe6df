"""The same objective on the span of a few landmarks, where each row's dual variable has a closed form.

A pass is a map and a sum of one short vector, so this process holds nothing for each row.
Early steps are taken on weighted samples, which grow to all rows.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import Points
from dask_rrelu.core.records import Step
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.passes import Iterate, PassSums, sample_curved, sum_partition
from dask_rrelu.solvers.problem import DOUBLE, SINGLE, Control, Log, Outcome, Problem, Solution, next_sigma

_MAX_TRIALS = 12
_STAGE_GROWTH, _SMALLEST_STAGE = 5, 8  # the smallest stage has this many rows a landmark
_STAGE_TOL, _STAGE_STEPS = 0.05, 15
_HESSIAN_ROWS = 3, 10, 100  # a landmark: the least, the usual and the most
_MOST_HESSIAN_BYTES, _HESSIAN_FLOPS = 32e6, 3e11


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


class _Point(NamedTuple):
    coordinates: np.ndarray
    value: float  # of the smoothed objective
    gradient: np.ndarray
    sums: PassSums

    @property
    def objective(self) -> float:
        return self.sums.loss + 0.5 * float(self.coordinates @ self.coordinates)


def solve_landmark(problem: Problem, basis: Basis, control: Control, start: Expansion) -> Solution:
    """Minimise over the span of `basis`, from the projection of `start`."""
    return _Solver(problem, basis, control, start, staged=True).run().solution(problem)


def run_landmark(
    basis: Basis, first: Expansion, problem: Problem, control: Control, start: np.ndarray | None
) -> Outcome:
    """From the coefficients `start` on this basis or, with none, from the projection of `first`."""
    function = first if start is None else replace(first, centres=basis.landmarks, coefficients=start)
    return _Solver(problem, basis, control, function, staged=start is None).run()


def landmark_memory(n_landmarks: int) -> float:
    """The bytes that the solver takes in this process."""
    return 5 * 8 * n_landmarks**2 + 6 * _MOST_HESSIAN_BYTES


def _between(short: tuple[float, float, float], long: tuple[float, float, float]) -> float:
    """The next length between two (length, slope, value) trials.

    It takes the slope to stay level and then rise linearly, or to do so in reverse. That is exact for a
    parabola, and for a line that meets one, as when rows enter their smoothed corners.
    """
    (a, low, start), (b, high, end) = short, long
    if high <= 0:
        return (a + b) / 2
    rise = np.clip(((end - start) / (b - a) - low) / (high - low), 1e-6, 1 - 1e-6)  # 1/2 for a parabola
    crossing = -low / (high - low)
    share = 1 - 2 * rise * (1 - crossing) if rise < 0.5 else 2 * (1 - rise) * crossing
    return a + (b - a) * float(np.clip(share, 1e-3, 1 - 1e-3))


class _Solver:
    def __init__(self, problem: Problem, basis: Basis, control: Control, start: Expansion, *, staged: bool) -> None:
        self.problem, self.basis, self.control = problem, basis, control
        self.rank, self.n_columns = basis.landmarks.shape
        self.landmarks = problem.rows.share(basis.landmarks)
        self.rows, self.work_since_hessian = problem.rows, 0.0
        self.curvature: Curvature | None = None
        one_pass = problem.n_rows * (self.n_columns + 16) / self.rank  # the rows that cost as much in the Hessian
        least, usual, most = (self.rank * rows for rows in _HESSIAN_ROWS)
        self.most_hessian_rows = max(usual, min(most, _MOST_HESSIAN_BYTES / (4 * self.n_columns)))
        # More rows save passes, but this process factorises them alone, however large the cluster is.
        extra = min(one_pass / 4, _HESSIAN_FLOPS / (2 * self.rank**2))
        self.hessian_rows = min(max(2048, least, min(one_pass, usual), extra), self.most_hessian_rows)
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
            inner_gap = (self.curvature or self._curvature_at(point)).gap(point.gradient)
            gap, objective = inner_gap + point.sums.slack, point.objective
            bound = max(self.state.bound, objective - gap)
            self.log.record(objective - bound, objective)
            if (self.log.converged and len(self.log.steps) > self.control.must_move) or self.log.exhausted:
                return
            self.state = state = replace(self.state, bound=bound, steps=self.log.steps)
            if sigma := next_sigma(state.sigmas[-1], inner_gap, gap):
                precision = DOUBLE if self.problem.precision(sigma, self.control.tol) == DOUBLE else state.precision
                iterate = self._iterate(point.coordinates)
                point = self._restart(past_betas=iterate.betas, sigmas=np.r_[state.sigmas, sigma], precision=precision)
            elif moved := self._search(point, self._curvature_at(point).direction(point.gradient)):
                point = moved
            elif state.precision == SINGLE or self.work_since_hessian > _MAX_TRIALS * self.problem.n_rows:
                point = self._restart(precision=DOUBLE)
                self.work_since_hessian = 0
            else:
                return  # a fresh Newton step in float64 gains nothing

    @property
    def _has_corners(self) -> bool:
        return bool(self.state.sigmas[-1]) or self.problem.sharp

    def _restart(self, **changes: Any) -> _Point:
        self.state, self.curvature = replace(self.state, **changes), None
        return self._evaluate(self.state.coordinates)

    def _search(self, point: _Point, direction: np.ndarray) -> _Point | None:
        """The next point along `direction`, or None if rounding hides any gain."""
        slope, length, best = point.gradient @ direction, 1.0, None
        noise = 100 * np.finfo(self.state.precision).eps * abs(point.value)
        # A smoothed corner is narrow, and Newton's method learns of it only if the search stops inside it.
        flat = -slope * (0.1 if self._has_corners else 0.8)
        short, long = (0.0, slope, point.value), None
        for _ in range(_MAX_TRIALS if slope < 0 else 0):
            trial = self._evaluate(point.coordinates + length * direction)
            end_slope = trial.gradient @ direction
            # Close to the optimum the values drown in rounding, but the slopes still show progress.
            done = trial.value <= point.value + noise and (abs(end_slope) <= flat or (end_slope < 0 and long is None))
            done = done or (trial.value <= point.value and self._is_proven(trial))
            if done or trial.value < (best or point).value - noise:
                best = trial
            if done:
                break
            reached = length, end_slope, trial.value
            short, long = (reached, long) if end_slope < 0 and long else (short, reached)
            length = _between(short, long)
        if best:
            assert self.curvature is not None
            self.curvature.learn(best.coordinates - point.coordinates, best.gradient - point.gradient)
            beta = self.basis.coefficients(best.coordinates)
            self.state = replace(self.state, beta=beta, coordinates=best.coordinates)
            self.control.memory.remember(self.control.name, self.state)
        return best

    def _is_proven(self, point: _Point) -> bool:
        assert self.curvature is not None
        gap = self.curvature.gap(point.gradient) + point.sums.slack
        return self.rows is self.problem.rows and gap <= self.control.tol * point.objective

    def _iterate(self, coordinates: np.ndarray) -> Iterate:
        betas = np.vstack([self.state.past_betas, self.basis.coefficients(coordinates)])
        return Iterate(self.problem.kernel.profile, betas, self.state.sigmas, self.state.precision)

    def _evaluate(self, coordinates: np.ndarray) -> _Point:
        sums = self.rows.sum(sum_partition, self.landmarks, self._iterate(coordinates))
        self.log.entries += sums.n_rows * self.rank
        self.work_since_hessian += sums.n_rows
        value = sums.smoothed_loss + 0.5 * float(coordinates @ coordinates)
        return _Point(coordinates, value, coordinates - self.basis.whiten(sums.pull), sums)

    def _curvature_at(self, point: _Point) -> Curvature:
        """The Hessian is sampled anew, from more rows, once the passes since the last have outcost it."""
        sums, n_rows, row_cost = point.sums, self.problem.n_rows, self.n_columns + 16
        n_curved = max(1.0, sums.n_curved * n_rows / max(1, sums.n_rows))
        # In units of one row's part in a pass.
        cost = (min(self.hessian_rows, n_curved) + self.rank / 3) * self.rank / row_cost
        cost += min(1, self.hessian_rows / n_curved) * n_rows
        if self.curvature is not None:
            if self.work_since_hessian < (cost / 2 if self._has_corners else 3 * cost + 4 * n_rows):
                return self.curvature
            growth = 1.25 if self._has_corners else 2  # corners move, so there it is sampled far more often
            self.hessian_rows = min(growth * self.hessian_rows, self.most_hessian_rows)
        size = self.hessian_rows
        pairs = self.curvature.pairs if self.curvature and size < n_curved and not self._has_corners else []
        self.curvature, self.work_since_hessian = None, 0
        rates = (1.0, 0.0) if size >= n_curved else (0.5 * size / n_curved, 0.5 * size / (sums.curvature or np.inf))
        seed = self.control.seed, Draw.HESSIAN, len(self.log.steps)
        rows = self.problem.rows.concat(sample_curved, self.landmarks, self._iterate(point.coordinates), *rates, seed)
        try:
            self.curvature = Curvature(rows, self.basis, self.problem.kernel.profile, self.state.precision)
        except np.linalg.LinAlgError:
            self.curvature = Curvature(rows, self.basis, self.problem.kernel.profile, DOUBLE)
        self.curvature.pairs = pairs
        return self.curvature
