"""The least loss under a bound on the norm, and under hard constraints on rows, by a path of ridge problems.

Each round solves a relaxation, warm-started from the last: the bound is a ridge, and a hard row is a steep one-sided
square. Its optimum gives a lower bound. Mixing two rounds' functions and scaling towards 0 gives an exactly feasible
one, and so an upper bound. A secant search moves the ridge, and the square steepens while scaling costs too much.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import select
from dask_rrelu.core.protocol import Observer
from dask_rrelu.core.records import Step
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.constraints import excess, larger, losses, relaxed, score, zero_loss
from dask_rrelu.solvers.problem import DOUBLE, Control, Log, Outcome, Problem, Solution, precision_for

Solver = Callable[[Problem, Control, np.ndarray | None], Outcome]  # from these coefficients, if any

_LARGEST_MOVE = 30  # of the ridge or the steepness, in one round
_FINE = 1e-4  # of the zero function's loss
_PATIENCE = 6  # rounds without progress
_CENTRES_A_TASK = 2048


@dataclass(frozen=True)
class Feasibility:
    """How a fitted function stands to its constraints, on the training rows."""

    bound: float
    ridge: float  # its multiplier
    squared_norm: float
    violation: float  # the most by which a hard row's score is over its limit


@dataclass(frozen=True, eq=False)
class BoundedSolution(Solution):
    feasibility: Feasibility


@dataclass(frozen=True, eq=False)
class Relaxed:
    """One round's solution."""

    ridge: float
    coefficients: np.ndarray
    squared_norm: float


@dataclass(frozen=True, eq=False)
class PathState:
    """All that a checkpoint needs, beside the inner solver's state."""

    ridge: float
    steepness: float
    tol: float  # of the next inner solve
    upper: float
    lower: float = 0.0
    reach: float = _LARGEST_MOVE  # the most by which the ridge may move next
    sigma: float | None = None
    last: Relaxed | None = None
    opposite: Relaxed | None = None  # the latest on the other side of the bound
    best: Expansion | None = None
    idle_rounds: int = 0
    steps: tuple[Step, ...] = ()
    violation: float = 0.0  # of `best`


class _Scaled(NamedTuple):
    function: Expansion
    loss: float
    cost: float  # the part of that loss that is due to scaling
    violation: float  # what rounding leaves


def solve_bounded(
    problem: Problem, bound: float, solver: Solver, control: Control, may_be_single: bool = False
) -> BoundedSolution:
    """`problem` is at ridge 1, and `bound` is on |f|^2. The gap is a share of the zero function's loss."""
    return _Path(problem, bound, solver, control, may_be_single).run()


class _Path(Observer):
    def __init__(self, problem: Problem, bound: float, solver: Solver, control: Control, may_be_single: bool) -> None:
        self.problem, self.bound, self.solver, self.control = problem, bound, solver, control
        self.may_be_single = may_be_single
        self.zero_loss = problem.rows.sum(zero_loss)
        size = self.zero_loss or 1.0
        row_curvature = size / (problem.n_rows * (problem.label_size or 1) ** 2)
        # The multiplier is at most 2 * zero_loss / bound. A tiny ridge is best reached through warm starts.
        ridge = max(0.03 * size / bound, 1e-3 * row_curvature)
        fresh = PathState(ridge, 100 * row_curvature, tol=0.03, upper=self.zero_loss)
        self.state: PathState = control.memory.recall(control.name) or fresh
        self.log = Log("", control, self.state.steps)
        self._entries = 0.0

    def run(self) -> BoundedSolution:
        while True:
            self._round()
            state = self.state
            if self._gap <= self._aim or self.log.exhausted or state.idle_rounds >= _PATIENCE:
                break
            self.control.memory.remember(self.control.name, state)
        assert state.best is not None and state.last is not None
        feasibility = Feasibility(self.bound, state.last.ridge, self._squared_norm(state.best), state.violation)
        return BoundedSolution(state.best, self.log.convergence(), feasibility)

    def step(self, step: Step) -> None:
        """An inner step counts as a step of the path, whose gap moves only between rounds."""
        self.log.entries = self._entries + step.entries
        self.log.record(self._gap, self.state.upper, self.zero_loss)

    @property
    def _gap(self) -> float:
        return self.state.upper - self.state.lower

    @property
    def _aim(self) -> float:
        """A loose `tol` is taken of the loss itself: of the zero function's, it would leave a close fit coarse."""
        return max(self.control.tol * self.state.upper, min(self.control.tol, _FINE) * self.zero_loss)

    def _round(self) -> None:
        state, gap = self.state, self._gap
        outcome = self._relax()
        ridge, end = state.ridge, outcome.convergence.history[-1]
        function = Expansion(self.problem.kernel, outcome.centres, outcome.coefficients, DOUBLE)
        found = Relaxed(ridge, outcome.coefficients, self._squared_norm(function))
        crossed = state.last and (state.last.squared_norm > self.bound) != (found.squared_norm > self.bound)
        opposite = state.last if crossed else state.opposite
        feasible, loss, scaling_cost, violation = self._scaled(
            replace(function, coefficients=self._mixed(found, opposite))
        )
        # The second is the bounded problem's own dual, which a slack bound costs far less.
        value, norm = outcome.dual
        lower = ridge * max(end.objective * (1 - end.gap) - self.bound / 2, value - np.sqrt(self.bound) * norm)
        self.state = replace(state, lower=max(state.lower, lower), last=found, opposite=opposite)
        if loss <= state.upper:
            self.state = replace(self.state, upper=loss, best=feasible, violation=violation)
        elif state.best is None:
            self.state = replace(self.state, best=_times(feasible, 0.0))
        self.log.solver, self.log.steps = outcome.convergence.solver, self.log.steps[:-1]
        self.log.record(self._gap, self.state.upper, self.zero_loss)
        wanted = max(self._aim, 0.15 * self._gap)
        # Inexact solves and a moving steepness make the norm noisy, so the ridge stays near a crossing.
        crossing = np.exp(abs(np.log(ridge / opposite.ridge))) if crossed and opposite else np.inf
        reach = float(np.clip(min(crossing, state.reach**2), 1.01, _LARGEST_MOVE))
        settled = state.last if scaling_cost < 0.1 * self.zero_loss else None
        self.state = replace(
            self.state,
            ridge=self._next_ridge(found, settled, reach),
            reach=reach,
            steepness=state.steepness * float(np.clip(scaling_cost / (0.3 * wanted or 1), 1, _LARGEST_MOVE)),
            tol=min(0.03, 0.25 * wanted / (ridge * end.objective or 1)),
            sigma=3 * outcome.sigma,
            idle_rounds=(state.idle_rounds + 1) * (self._gap > 0.95 * gap),
            steps=self.log.steps,
        )

    def _relax(self) -> Outcome:
        state, problem, control = self.state, self.problem, self.control
        hard, precision = problem.sample.terms.hard, DOUBLE
        sample = relaxed(problem.sample, state.ridge, state.steepness)
        # The steep rows are few, so their rounding adds up to little.
        if self.may_be_single and not hard.all():
            precision = precision_for(select(sample.terms, ~hard), min(state.tol, control.tol))
        relaxation = problem._replace(
            rows=problem.rows.map(relaxed, state.ridge, state.steepness),
            sample=sample,
            sigma=state.sigma,
            sharp=True,
            sharp_precision=precision,
        )
        steps_left, self._entries = control.max_iter - len(self.log.steps), self.log.entries
        name = f"{control.name}{len(state.steps)}"
        inner = replace(control, tol=state.tol, max_iter=steps_left, observer=self, name=name)
        outcome = self.solver(relaxation, inner, state.last.coefficients if state.last else None)
        control.memory.remember(name, None)
        return outcome

    def _next_ridge(self, found: Relaxed, last: Relaxed | None, reach: float) -> float:
        """A secant step on the logarithms. The slope of any convex problem lies between -2 and 0."""
        if not found.squared_norm:
            return found.ridge / _LARGEST_MOVE
        slope = 0.0
        if last and last.squared_norm and last.ridge != found.ridge:
            slope = np.log(found.squared_norm / last.squared_norm) / np.log(found.ridge / last.ridge)
        move = np.log(self.bound / found.squared_norm) / (np.clip(slope, -2, -0.02) if slope < 0 else -1)
        ridge = found.ridge * np.exp(np.clip(move, -np.log(reach), np.log(reach)))
        # Under a slack bound, this ridge already leaves less than the gap that is wanted.
        return float(max(ridge, min(found.ridge, 0.5 * self._aim / self.bound)))

    def _mixed(self, found: Relaxed, opposite: Relaxed | None) -> np.ndarray:
        """Coefficients between two rounds' that meet the bound, since the norm is convex."""
        if opposite is None:
            return found.coefficients * np.sqrt(self.bound / max(self.bound, found.squared_norm))
        share = (self.bound - found.squared_norm) / (opposite.squared_norm - found.squared_norm)
        return found.coefficients + share * (opposite.coefficients - found.coefficients)

    def _scaled(self, function: Expansion) -> _Scaled:
        """The function scaled until no hard row is over its limit."""
        rows, function = self.problem.rows, _times(function, 1.0)
        harmless = 0.1 * self._aim / (self.zero_loss or 1) * self.problem.label_size
        scored = rows.map(score, rows.share(function), harmless).keep(40 * self.problem.n_rows)
        factor = 1 / (1 + scored.reduce(excess, larger)[1])
        before, after = scored.sum(losses, np.array([1, factor])).tolist()
        violation = float(scored.reduce(excess, larger, factor)[0])
        return _Scaled(_times(function, factor), after, after - before, violation)

    def _squared_norm(self, function: Expansion) -> float:
        rows, function = self.problem.rows, _times(function, 1.0)
        if len(function.centres) <= _CENTRES_A_TASK:
            return max(0.0, _norm_part(0, function))
        return sum(rows.spread(_norm_part, range(0, len(function.centres), _CENTRES_A_TASK), rows.share(function)))


def _times(function: Expansion, factor: float) -> Expansion:
    """Without its unused centres."""
    used = factor * function.coefficients != 0
    return replace(function, centres=function.centres[used], coefficients=factor * function.coefficients[used])


def _norm_part(start: int, function: Expansion) -> float:
    part = slice(start, start + _CENTRES_A_TASK)
    return float(function.coefficients[part] @ function(function.centres[part]))
