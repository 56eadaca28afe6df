"""The least loss under a bound on the norm, and under hard constraints on rows, by a path of ridge problems.

Each round solves a relaxation, warm-started from the last: the bound is a ridge, and a hard row is a steep one-sided
square. Its optimum gives a lower bound. Mixing two rounds' functions and scaling towards 0 gives an exactly feasible
one, and so an upper bound. A secant search moves the ridge, and the square steepens while scaling costs too much.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import Points, select
from dask_rrelu.core.protocol import Observer
from dask_rrelu.core.records import Step
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.problem import DOUBLE, Control, Log, Outcome, Problem, Solution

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


class _Scored(NamedTuple):
    terms: Terms
    scores: np.ndarray


def solve_bounded(problem: Problem, bound: float, solver: Solver, control: Control) -> BoundedSolution:
    """`problem` is at ridge 1, and `bound` is on |f|^2. The gap is a share of the zero function's loss."""
    return _Path(problem, bound, solver, control).run()


class _Path(Observer):
    def __init__(self, problem: Problem, bound: float, solver: Solver, control: Control) -> None:
        self.problem, self.bound, self.solver, self.control = problem, bound, solver, control
        self.zero_loss = problem.rows.sum(_zero_loss)
        size = self.zero_loss or 1.0
        row_curvature = size / (problem.n_rows * (problem.label_size or 1) ** 2)
        # The multiplier is at most 2 * zero_loss / bound. A tiny ridge is best reached through warm starts.
        ridge = max(0.03 * size / bound, 1e-3 * row_curvature)
        fresh = PathState(ridge, 10 * row_curvature, tol=0.03, upper=self.zero_loss)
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
        excess, _ = self.problem.rows.map(_score, self.problem.rows.share(state.best)).reduce(_excess, _larger)
        feasibility = Feasibility(self.bound, state.last.ridge, self._squared_norm(state.best), float(excess))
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
        feasible, loss, scaling_cost = self._scaled(replace(function, coefficients=self._mixed(found, opposite)))
        lower = ridge * (end.objective * (1 - end.gap) - self.bound / 2)
        self.state = replace(state, lower=max(state.lower, lower), last=found, opposite=opposite)
        if loss <= state.upper:
            self.state = replace(self.state, upper=loss, best=feasible)
        elif state.best is None:
            self.state = replace(self.state, best=_times(feasible, 0.0))
        self.log.solver, self.log.steps = outcome.convergence.solver, self.log.steps[:-1]
        self.log.record(self._gap, self.state.upper, self.zero_loss)
        wanted = max(self._aim, 0.03 * self._gap)
        # Inexact solves and a moving steepness make the norm noisy, so the ridge stays near a crossing.
        crossing = np.exp(abs(np.log(ridge / opposite.ridge))) if crossed and opposite else np.inf
        reach = float(np.clip(min(crossing, state.reach**2), 1.01, _LARGEST_MOVE))
        settled = state.last if scaling_cost < 0.1 * self.zero_loss else None
        self.state = replace(
            self.state,
            ridge=self._next_ridge(found, settled, reach),
            reach=reach,
            steepness=state.steepness * float(np.clip(scaling_cost / (0.2 * wanted or 1), 1, _LARGEST_MOVE)),
            tol=min(0.03, 0.2 * wanted / (ridge * end.objective or 1)),
            sigma=3 * outcome.sigma,
            idle_rounds=(state.idle_rounds + 1) * (self._gap > 0.95 * gap),
            steps=self.log.steps,
        )

    def _relax(self) -> Outcome:
        state, problem, control = self.state, self.problem, self.control
        relaxed = problem._replace(
            rows=problem.rows.map(_relaxed, state.ridge, state.steepness),
            sample=_relaxed(problem.sample, state.ridge, state.steepness),
            sigma=state.sigma,
            sharp=True,
        )
        steps_left, self._entries = control.max_iter - len(self.log.steps), self.log.entries
        name = f"{control.name}{len(state.steps)}"
        inner = replace(control, tol=state.tol, max_iter=steps_left, observer=self, name=name)
        outcome = self.solver(relaxed, inner, state.last.coefficients if state.last else None)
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

    def _scaled(self, function: Expansion) -> tuple[Expansion, float, float]:
        """The function scaled until no hard row is over its limit, its loss, and how much of that the scaling cost."""
        rows, function = self.problem.rows, _times(function, 1.0)
        scored = rows.map(_score, rows.share(function)).keep(40 * self.problem.n_rows)
        factor = 1 / (1 + scored.reduce(_excess, _larger)[1])
        before, after = scored.sum(_losses, np.array([1, factor]))
        return _times(function, factor), float(after), float(after - before)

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


def _relaxed(partition: Points, ridge: float, steepness: float) -> Points:
    terms = partition.terms
    softened = terms._replace(softness=np.where(terms.hard, 1 / steepness, terms.softness))
    return partition._replace(terms=softened.weighted(1 / ridge))


def _zero_loss(partition: Points) -> float:
    return partition.terms.loss(np.zeros(len(partition.ids)))


def _score(partition: Points, function: Expansion) -> _Scored:
    return _Scored(partition.terms, function(partition.points))


def _excess(scored: _Scored) -> np.ndarray:
    """The most by which a hard row is over its limit: as it is, and as a share of that limit."""
    terms, scores = select(scored, scored.terms.hard)
    return np.array([np.max(scores - terms.target, initial=0), np.max(scores / terms.target - 1, initial=0)])


def _larger(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.maximum(left, right)


def _losses(scored: _Scored, factors: np.ndarray) -> np.ndarray:
    terms, scores = select(scored, ~scored.terms.hard)
    return np.array([terms.loss(factor * scores) for factor in factors])
