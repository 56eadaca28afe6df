"""The same objective on the span of a few landmarks, where each row's dual variable has a closed form.

A pass is a map and a sum of one short vector, so this process holds nothing for each row.
Early steps are taken on weighted samples, which grow to all rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import Points
from dask_rrelu.core.records import Step
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.passes import Iterate, PassSums, sample_curved, sum_partition
from dask_rrelu.solvers.problem import DOUBLE, SINGLE, Control, Log, Problem, Solution, next_sigma

_MAX_TRIALS = 12
STAGE_GROWTH, SMALLEST_STAGE = 5, 8  # the smallest stage has this many rows a landmark
STAGE_TOL, _STAGE_STEPS = 0.1, 15
HESSIAN_ROWS, _MOST_HESSIAN_BYTES = 3, 64e6  # rows a landmark


@dataclass(frozen=True)
class LandmarkState:
    """All that a checkpoint needs, beside the landmarks."""

    coordinates: np.ndarray
    past_betas: np.ndarray  # the multiplier loop's earlier solutions
    sigmas: np.ndarray  # their proximal weights, and the present one
    precision: str
    stages: tuple[int, ...]  # the sample sizes still to come
    steps: tuple[Step, ...] = ()


class _Point(NamedTuple):
    coordinates: np.ndarray
    value: float  # of the smoothed objective
    gradient: np.ndarray
    sums: PassSums


def solve_landmark(problem: Problem, basis: Basis, control: Control, start: Expansion) -> Solution:
    """Minimise over the span of `basis`, from the projection of `start`."""
    solver = _Solver(problem, basis, control, start)
    solver.run()
    beta = basis.coefficients(solver.state.coordinates)
    return Solution(Expansion.of(problem.kernel, basis.landmarks, beta, problem.label_size), solver.log.convergence())


def landmark_memory(n_landmarks: int) -> float:
    """The bytes that the solver takes in this process."""
    return 5 * 8 * n_landmarks**2 + 3 * _MOST_HESSIAN_BYTES


class _Solver:
    def __init__(self, problem: Problem, basis: Basis, control: Control, start: Expansion) -> None:
        self.problem, self.basis, self.control = problem, basis, control
        self.rank, self.n_columns = basis.landmarks.shape
        self.landmarks = problem.rows.share(basis.landmarks)
        self.rows, self.curvature, self.work_since_hessian = problem.rows, None, 0.0
        self.state: LandmarkState = control.memory.recall(control.name) or self._first_state(start)
        self.log = Log("landmark", control, self.state.steps)

    def _first_state(self, start: Expansion) -> LandmarkState:
        sigma, stages = self.problem.first_sigma(), [self.problem.n_rows]
        while stages[0] >= STAGE_GROWTH * max(SMALLEST_STAGE * self.rank, 4096) and not sigma:
            stages.insert(0, stages[0] // STAGE_GROWTH)
        coordinates = self.basis.whiten(replace(start, precision=DOUBLE)(self.basis.landmarks))
        precision = self.problem.precision(sigma, self.control.tol)
        return LandmarkState(coordinates, np.zeros((0, self.rank)), np.array([sigma]), precision, tuple(stages[:-1]))

    def run(self) -> None:
        while self.state.stages:
            size = self.state.stages[0]
            sample = self.problem.rows.map(Points.subsample, size, self.control.seed, Draw.STAGE)
            self.rows = sample.keep(size * (4 * self.n_columns + 48))
            self._approach(size)
            self.state = replace(self.state, stages=self.state.stages[1:])
        self.rows = self.problem.rows
        self._converge()

    def _approach(self, size: int) -> None:
        """Steps on a sample, until what is left to gain is small beside the sample's own error."""
        point = self._evaluate(self.state.coordinates)
        for _ in range(_STAGE_STEPS):
            direction = self._curvature_at(point).direction(point.gradient)
            if -0.5 * point.gradient @ direction <= STAGE_TOL * point.value * self.rank / size:
                return
            if (moved := self._search(point, direction)) is None:
                return
            point = moved

    def _converge(self) -> None:
        point = self._evaluate(self.state.coordinates)
        while True:
            curvature = self._curvature_at(point)
            inner_gap = curvature.gap(point.gradient)
            gap = inner_gap + point.sums.slack
            self.log.record(gap, point.sums.loss + 0.5 * float(point.coordinates @ point.coordinates))
            if self.log.converged or self.log.exhausted:
                return
            self.state = state = replace(self.state, steps=self.log.steps)
            if sigma := next_sigma(state.sigmas[-1], inner_gap, gap):
                precision = DOUBLE if self.problem.precision(sigma, self.control.tol) == DOUBLE else state.precision
                iterate = self._iterate(point.coordinates)
                point = self._restart(past_betas=iterate.betas, sigmas=np.r_[state.sigmas, sigma], precision=precision)
            elif moved := self._search(point, curvature.direction(point.gradient)):
                point = moved
            elif state.precision == SINGLE or self.work_since_hessian > _MAX_TRIALS * self.problem.n_rows:
                point = self._restart(precision=DOUBLE)
                self.work_since_hessian = 0
            else:
                return  # a fresh Newton step in float64 gains nothing

    def _restart(self, **changes: object) -> _Point:
        self.state, self.curvature = replace(self.state, **changes), None  # type: ignore[arg-type]
        return self._evaluate(self.state.coordinates)

    def _search(self, point: _Point, direction: np.ndarray) -> _Point | None:
        """The next point along `direction`, or None if rounding hides any gain."""
        slope, length = point.gradient @ direction, 1.0
        noise = 100 * np.finfo(self.state.precision).eps * abs(point.value)
        for _ in range(_MAX_TRIALS if slope < 0 else 0):
            trial = self._evaluate(point.coordinates + length * direction)
            rise, end_slope = trial.value - point.value, trial.gradient @ direction
            # Close to the optimum the values drown in rounding, but the slopes still show progress.
            if rise < 1e-4 * length * slope or (rise <= noise and abs(end_slope) < -0.8 * slope):
                assert self.curvature is not None
                self.curvature.learn(trial.coordinates - point.coordinates, trial.gradient - point.gradient)
                self.state = replace(self.state, coordinates=trial.coordinates)
                self.control.memory.remember(self.control.name, self.state)
                return trial
            length *= np.clip(slope / (slope - end_slope), 0.05, 0.6) if end_slope > slope else 0.5
        return None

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
        """The Hessian is sampled anew once the passes since the last have cost several times as much as it does."""
        sums, n_rows, row_cost = point.sums, self.problem.n_rows, self.n_columns + 16
        n_curved = max(1.0, sums.n_curved * n_rows / max(1, sums.n_rows))
        affordable = min(0.25 * n_rows * row_cost / self.rank, _MOST_HESSIAN_BYTES / (4 * self.n_columns))
        size = max(HESSIAN_ROWS * self.rank, affordable)
        cost = (min(size, n_curved) + self.rank / 3) * self.rank / row_cost + min(1, size / n_curved) * n_rows
        if self.curvature is not None and self.work_since_hessian < (
            2 * cost if self.state.sigmas[-1] else 3 * cost + 4 * n_rows
        ):
            return self.curvature
        self.curvature, self.work_since_hessian = None, 0
        rates = (1.0, 0.0) if size >= n_curved else (0.5 * size / n_curved, 0.5 * size / (sums.curvature or np.inf))
        seed = self.control.seed, Draw.HESSIAN, len(self.log.steps)
        rows = self.problem.rows.concat(sample_curved, self.landmarks, self._iterate(point.coordinates), *rates, seed)
        try:
            self.curvature = Curvature(rows, self.basis, self.problem.kernel.profile, self.state.precision)
        except np.linalg.LinAlgError:
            self.curvature = Curvature(rows, self.basis, self.problem.kernel.profile, DOUBLE)
        return self.curvature
