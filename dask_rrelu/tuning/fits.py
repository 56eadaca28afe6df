"""Candidate fits on landmarks, each warm-started from the last and scored on the validation rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.partitions import Batch, Points, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels import Kernel
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.sphere import Lifted, Sphere
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.dual import solve_dual
from dask_rrelu.solvers.landmark import solve_landmark
from dask_rrelu.solvers.problem import Control, Problem, resumable
from dask_rrelu.solvers.sampling import choose_basis, pilot
from dask_rrelu.tuning.plan import Plan, at_ridge, to_points
from dask_rrelu.tuning.survey import Strata
from dask_rrelu.tuning.validation import Validation, Verdict

RIDGE_STEP = 4
_MOST_RIDGE_STEPS = 6
_TRIAL_TOL, _TRIAL_STEPS = 0.05, 12
_EXACT_TOL, _EXACT_EPOCHS = 0.2, 3


class Pool(NamedTuple):
    """Rows on one sphere, at ridge 1."""

    rows: Rows[Points]
    n_rows: int
    sample: Points
    n_threads: int | None = None

    def problem(self, kernel: Kernel, ridge: float) -> Problem:
        return Problem(
            self.rows.map(at_ridge, ridge), self.n_rows, at_ridge(self.sample, ridge), kernel, self.n_threads
        )


@dataclass(frozen=True, eq=False)
class Fit:
    plan: Plan
    basis: Basis
    expansion: Expansion
    outputs: np.ndarray  # on the validation rows
    verdict: Verdict

    def beats(self, other: "Fit", margin: float) -> bool:
        return self.verdict.beats(other.verdict, margin)

    def surely_beats(self, other: "Fit", margin: float) -> bool:
        return self.verdict.beats(other.verdict, margin, self.plan.caution)


class Bench:
    """Fits candidates that share a sphere, and notes each in `trials`."""

    def __init__(
        self, pool: Pool, sphere: Sphere, validation: Validation, control: Control, trials: list[Trial], stage: str
    ) -> None:
        self.pool, self._validation, self._trials, self._stage = pool, validation, trials, stage
        self._control = replace(control, tol=_TRIAL_TOL, max_iter=_TRIAL_STEPS, min_iter=2, rough=True)
        self._noise = validation.noise
        self._lifted: Lifted = sphere(validation.batch.features, validation.batch.ids)

    def affordable(self, size: int) -> int:
        """At most `size` landmarks, and few enough that they still summarise the rows."""
        return min(size, max(64, self.pool.n_rows // 4))

    def fit(self, plan: Plan, size: int, earlier: Fit | None = None) -> Fit:
        """On `size` landmarks, which include those of an `earlier` fit with the same kernel."""
        problem = self.pool.problem(plan.kernel, plan.ridge)
        start = earlier.expansion if earlier else pilot(problem, size, self._control.seed)
        kept = earlier.basis.landmarks if earlier else None
        return self._solve(plan, choose_basis(problem, size, start, self._control, kept), start)

    def judge_exact(self, plan: Plan) -> Verdict:
        """By a rough fit with every row as a landmark."""
        control = Control(_EXACT_TOL, _EXACT_EPOCHS, self._control.seed)
        expansion = solve_dual(self.pool.problem(plan.kernel, plan.ridge), control).expansion
        return self._judge(plan, expansion, self.pool.n_rows)[1]

    def walk_ridge(self, fit: Fit) -> Fit:
        """Step the ridge down while that pays, or else up while that does. Only a sure gain is kept."""
        first = last = fit
        for factor in (1 / RIDGE_STEP, RIDGE_STEP):
            for _ in range(_MOST_RIDGE_STEPS):
                trial = self._solve(replace(last.plan, ridge=last.plan.ridge * factor), last.basis, last.expansion)
                if not trial.beats(last, self._noise):
                    break
                last = trial
                fit = last if last.surely_beats(fit, 0) else fit
            if last is not first or trial.beats(last, 0):  # the other way is uphill
                break
        return fit

    def _solve(self, plan: Plan, basis: Basis, start: Expansion) -> Fit:
        problem, control = (
            self.pool.problem(plan.kernel, plan.ridge),
            replace(self._control, name=f"trial{len(self._trials)}"),
        )
        expansion = resumable(control, lambda: solve_landmark(problem, basis, control, start)).expansion
        return Fit(plan, basis, expansion, *self._judge(plan, expansion, len(basis.landmarks)))

    def _judge(self, plan: Plan, expansion: Expansion, size: int) -> tuple[np.ndarray, Verdict]:
        outputs = self._lifted.radius * expansion(self._lifted.points)
        verdict, n_columns = self._validation.judge(outputs), plan.sphere.n_columns
        self._trials.append(
            Trial(self._stage, plan.kernel, plan.ridge, size, n_columns, self.pool.n_rows, verdict.loss)
        )
        return outputs, verdict


class Sample(NamedTuple):
    """Rows in one process, in random order: those to fit candidates to, and those to judge them by."""

    batch: Batch
    validation: Validation
    strata: Strata
    seed: int
    n_threads: int | None = None

    def head(self, n_rows: int) -> "Sample":
        return self._replace(batch=select(self.batch, slice(n_rows)))

    def bent(self, bend: float) -> "Sample":
        return self._replace(validation=self.validation.bent(bend))

    def bench(self, sphere: Sphere, trials: list[Trial], stage: str) -> Bench:
        points, n_rows = to_points(self.batch, sphere, self.validation.objective, self.strata), len(self.batch.ids)
        points = points._replace(chance=np.full(n_rows, 1 / n_rows))
        pool = Pool(in_memory(points, n_rows, self.n_threads), n_rows, points, self.n_threads)
        return Bench(pool, sphere, self.validation, Control(_TRIAL_TOL, _TRIAL_STEPS, self.seed), trials, stage)
