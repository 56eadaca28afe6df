"""What a solver is given, and what it returns."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import Points
from dask_rrelu.core.protocol import Memory, Observer, Rows
from dask_rrelu.core.records import Convergence, Step
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels import Kernel
from dask_rrelu.kernels.expansion import Expansion

SINGLE, DOUBLE = "float32", "float64"


class Problem(NamedTuple):
    rows: Rows[Points]
    n_rows: int
    sample: Points  # a few of the rows, at their own weights, in this process
    kernel: Kernel
    n_threads: int | None = None  # for work on the sample
    sigma: float | None = None  # where an earlier multiplier loop left off
    sharp: bool = False  # has steep rows or a tiny ridge: it wants Newton steps, in `sharp_precision`
    sharp_precision: str = DOUBLE

    def first_sigma(self) -> float:
        """The multiplier loop's first proximal weight, or 0 if no row has zero softness and none is needed."""
        usual = 0.5 * (self.label_size or 1.0)
        return 0.0 if self.sample.terms.softness.all() else min(usual, self.sigma or usual)

    def precision(self, sigma: float, tol: float) -> str:
        return self.sharp_precision if self.sharp else precision_for(self.sample.terms.anchored(0, sigma), tol)

    @property
    def label_size(self) -> float:
        targets = np.abs(self.sample.terms.target)
        return float(np.median(targets[targets > 0])) if targets.any() else 0.0


def precision_for(terms: Terms, tol: float) -> str:
    """Float32 rounding is amplified by 1 / softness, and must stay well under the gap that is wanted."""
    return SINGLE if terms.softness.min() >= 1e-4 and tol >= 1e-3 else DOUBLE


@dataclass(frozen=True)
class Control:
    tol: float
    max_iter: int
    seed: int
    observer: Observer = field(default_factory=Observer)
    memory: Memory = field(default_factory=Memory)
    min_iter: int = 1
    rough: bool = False  # nobody reads the gap, so the solve may end with a step that no pass checks
    name: str = "solution"  # under which the memory keeps this solve's state


@dataclass(frozen=True, eq=False)
class Solution:
    expansion: Expansion
    convergence: Convergence


class DualPoint(NamedTuple):
    """Dual variables a, whose objective is value - norm^2 / 2."""

    value: float
    norm: float  # of their function, sum_i a_i k(x_i, .)


class Outcome(NamedTuple):
    """A solver's end, from which it can start on a nearby problem."""

    centres: np.ndarray
    coefficients: np.ndarray
    sigma: float
    convergence: Convergence
    dual: DualPoint

    def solution(self, problem: Problem) -> Solution:
        expansion = Expansion.of(problem.kernel, self.centres, self.coefficients, problem.label_size)
        return Solution(expansion, self.convergence)


def resumable(control: Control, solve: Callable[[], Solution]) -> Solution:
    """The solution that the memory holds, or else a new one. The solver itself resumes an unfinished state."""
    if not isinstance(solution := control.memory.recall(control.name), Solution):
        solution = solve()
        control.memory.remember(control.name, solution)
    return solution


class Log:
    """A solver's history."""

    def __init__(self, solver: str, control: Control, steps: tuple[Step, ...] = ()) -> None:
        self.solver, self.steps, self._control = solver, steps, control
        self.entries = steps[-1].entries if steps else 0.0
        self._began = time.perf_counter() - (steps[-1].seconds if steps else 0)

    def record(self, gap: float, objective: float, scale: float | None = None) -> None:
        """The gap is taken as a share of `scale`, or else of the objective."""
        share = relative(gap, objective if scale is None else scale)
        step = Step(len(self.steps) + 1, share, objective, time.perf_counter() - self._began, self.entries)
        self.steps += (step,)
        self._control.observer.step(step)

    @property
    def converged(self) -> bool:
        return len(self.steps) >= self._control.min_iter and self.steps[-1].gap <= self._control.tol

    @property
    def exhausted(self) -> bool:
        return len(self.steps) >= self._control.max_iter

    def convergence(self) -> Convergence:
        return Convergence(self.solver, self.converged, self.steps[-1].gap, self.steps)


def relative(gap: float, objective: float) -> float:
    return max(0.0, float(gap / objective)) if objective else 0.0


def next_sigma(sigma: float, inner_gap: float, gap: float) -> float | None:
    """The multiplier loop: a smaller proximal weight, once the smoothed problem's gap is a small part of the whole."""
    return sigma / 3 if sigma and inner_gap <= 0.3 * gap else None
