"""From training rows to a predictor: make every open choice on validation rows, then solve on all rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.memory import check_client_memory
from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.holdout import left_in
from dask_rrelu.core.link import Link
from dask_rrelu.core.partitions import Batch, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Convergence, Trial, Tuning
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.kernels.sphere import GivenSphere, Sphere
from dask_rrelu.solvers.basis import build_basis
from dask_rrelu.solvers.dual import dual_memory, solve_dual
from dask_rrelu.solvers.landmark import landmark_memory, solve_landmark
from dask_rrelu.solvers.problem import Control, Problem, Solution, resumable
from dask_rrelu.solvers.sampling import choose_basis, pilot
from dask_rrelu.tuning.directions import MOST_DIRECTIONS, first_sphere, learn_map
from dask_rrelu.tuning.fits import Bench, Fit, Pool, Sample
from dask_rrelu.tuning.gradients import feature_importances
from dask_rrelu.tuning.kernel_race import USUAL_KERNEL, race_kernels
from dask_rrelu.tuning.plan import Objective, Plan, to_points
from dask_rrelu.tuning.settings import Settings
from dask_rrelu.tuning.survey import Strata, Survey
from dask_rrelu.tuning.validation import Validation

DUAL_ROWS = 20_000  # up to here, solver="auto" takes the exact kernel
_FIRST_LANDMARKS, _MOST_LANDMARKS, _USUAL_LANDMARKS = 1024, 8192, 2048
_LOW_RANK = 512
_DOUBLING_GAIN = 0.008 / 1024  # a landmark: the more there are, the more the next doubling costs
_IMPORTANCE_ROWS, _LINK_ROWS = 1000, 50_000
_ROWS_A_CENTRE = 16


class Learned(NamedTuple):
    predictor: Predictor
    convergence: Convergence
    tuning: Tuning
    importances: np.ndarray


def check_memory(settings: Settings, n_rows: int, n_features: int) -> None:
    """Refuse, before any row is read, a solver that this process has no room for."""
    if settings.solver == "dual":
        needed = dual_memory(n_rows, n_features + 1 if settings.given_sphere else MOST_DIRECTIONS + 1)
        check_client_memory(
            needed, f"the dual solver on {n_rows:,} rows", "solver='landmark' holds nothing for each row."
        )
    elif settings.n_landmarks:
        size = min(settings.n_landmarks, n_rows)
        check_client_memory(
            landmark_memory(size), f"{size:,} landmarks", "Half as many landmarks take a quarter of that."
        )


def learn(
    training: Rows[Batch], survey: Survey, strata: Strata, settings: Settings, control: Control, names: Names
) -> Learned:
    return _Learner(training, survey, strata, settings, control, names).run()


class _Learner:
    def __init__(
        self, training: Rows[Batch], survey: Survey, strata: Strata, settings: Settings, control: Control, names: Names
    ) -> None:
        if settings.given_sphere and survey.had_nan.any():
            raise InputError(
                f"{names.feature(int(np.argmax(survey.had_nan)))} has NaN, but sphere='given' takes rows as they are. "
                "Fill it in, or use sphere='auto'."
            )
        self.training, self.survey, self.strata, self.settings, self.control = (
            training,
            survey,
            strata,
            settings,
            control,
        )
        self.trials: list[Trial] = []
        self.objective = Objective.for_labels(settings, survey.sample.labels)
        aside, counts = survey.split.takes(survey.sample), 1 / survey.probability
        self.weighted = weighted = survey.sample._replace(
            weights=survey.sample.weights * counts / counts[~aside if not aside.all() else aside].mean()
        )
        validation = Validation(select(weighted, aside), counts[aside], self.objective)
        self.sample = Sample(select(weighted, ~aside), validation, strata, control.seed)
        self.exact = settings.solver == "dual" or (settings.solver is None and survey.n_rows <= DUAL_ROWS)
        self.counts_landmarks = not self.exact and settings.n_landmarks is None
        undecided = None in (settings.kernel, settings.ridge) or not settings.given_sphere or self.counts_landmarks
        self.validates = undecided and validation.is_enough(self.sample.batch)

    def run(self) -> Learned:
        plan, link, tuned = self._plan(), Link.identity(), None
        if self.validates:
            tuned = self._tune_on_cluster(plan)
            plan, link = tuned.plan, self.sample.validation.link(tuned.outputs)
        self.control.observer.phase("Solving")
        # A warm start may meet the tolerance before the validation rows have had their say.
        control = replace(self.control, min_iter=min(3, self.control.max_iter)) if tuned else self.control
        solution = resumable(control, lambda: self._solve(plan, tuned, control))
        self.control.memory.remember(self.control.name, solution, now=True)
        reliable, expansion = self.settings.reliable, solution.expansion
        if tuned and not self.settings.given_sphere and self.survey.n_rows >= _ROWS_A_CENTRE * len(expansion.centres):
            link = self._link_in_sample(plan, expansion)
        clip = (0.0, self.survey.largest_label) if reliable else self.settings.clip
        link = link.in_units(self.objective.scale, self.objective.offset)
        n_landmarks = len(expansion.centres) if solution.convergence.solver == "landmark" else None
        return Learned(
            Predictor(plan.sphere, expansion, link, clip, 0.0 if reliable else None),
            solution.convergence,
            Tuning(plan.kernel, plan.ridge, n_landmarks, plan.sphere.n_columns, tuple(self.trials)),
            feature_importances(plan.sphere, expansion, self.survey.sample.features[:_IMPORTANCE_ROWS]),
        )

    def _link_in_sample(self, plan: Plan, expansion: Expansion) -> Link:
        """With many rows a centre, scores on training rows are honest, and they cover five times the groups."""
        rows = select(self.weighted, np.flatnonzero(self.weighted.labels)[:_LINK_ROWS])
        points, radius = plan.sphere(rows.features, rows.ids)
        return Validation(rows, rows.weights, self.objective).link(radius * expansion(points))

    def _plan(self) -> Plan:
        """The map and the kernel, from the sample."""
        settings, sample, tally = self.settings, self.survey.sample, self.strata.tally
        if recalled := self.control.memory.recall("plan"):
            self.trials += recalled[1]
            return recalled[0]
        sphere = (
            GivenSphere(sample.features.shape[1])
            if settings.given_sphere
            else first_sphere(sample.features, self.survey.had_nan)
        )
        plan = Plan(
            sphere, settings.kernel or USUAL_KERNEL, settings.ridge or tally.weight / (tally.zeros + tally.others)
        )
        if self.validates and not settings.given_sphere:
            self.control.observer.phase("Learning the map")
            plan = learn_map(self.sample, plan, settings.ridge is None, self.trials)
        if self.validates and settings.kernel is None:
            self.control.observer.phase("Choosing the kernel")
            plan = race_kernels(self.training, self.sample, plan, settings.ridge is None, self.trials)
        self.control.memory.remember("plan", (plan, tuple(self.trials)))
        return plan

    def _tune_on_cluster(self, plan: Plan) -> Fit:
        """The ridge and the landmark count, which both shift with the number of rows."""
        self.control.observer.phase("Choosing ridge and landmarks")
        rows, n_rows = self.training.map(left_in, self.survey.split), self.survey.n_rows - self.survey.n_aside
        pool = self._pool(
            rows, n_rows, select(self.survey.sample, ~self.survey.split.takes(self.survey.sample)), plan.sphere
        )
        bench = Bench(pool, plan.sphere, self.sample.validation, self.control, self.trials, "all rows")
        size = self.settings.n_landmarks or _FIRST_LANDMARKS
        fit = bench.fit(plan, min(size, n_rows))
        if self.settings.ridge is None:
            fit = bench.walk_ridge(fit)
        while self.counts_landmarks and not fit.basis.spans and 2 * size <= min(_MOST_LANDMARKS, n_rows / 2):
            size *= 2
            smaller, fit = fit, bench.fit(fit.plan, size, fit)
            if not fit.beats(smaller, _DOUBLING_GAIN * size):
                return smaller if smaller.beats(fit, 2 * self.sample.validation.noise) else fit
        return fit

    def _solve(self, plan: Plan, tuned: Fit | None, control: Control) -> Solution:
        pool = self._pool(self.training, self.survey.n_rows, self.survey.sample, plan.sphere)
        problem = pool.problem(plan.kernel, plan.ridge)
        if self.exact and (self.settings.solver == "dual" or not _has_low_rank(problem, control)):
            return solve_dual(problem, control)
        size = min(self.settings.n_landmarks or _USUAL_LANDMARKS, pool.n_rows)
        start = tuned.expansion if tuned else pilot(problem, size, control.seed)
        # Landmarks that spanned the other rows need not span the validation rows.
        basis = (
            tuned.basis
            if tuned and not self.exact and not tuned.basis.spans
            else choose_basis(problem, size, start, control)
        )
        return solve_landmark(problem, basis, control, start)

    def _pool(self, rows: Rows[Batch], n_rows: int, sample: Batch, sphere: Sphere) -> Pool:
        points = rows.map(to_points, rows.share(sphere), self.objective, self.strata)
        return Pool(
            points.keep(n_rows * (4 * sphere.n_columns + 48)),
            n_rows,
            to_points(sample, sphere, self.objective, self.strata),
        )


def _has_low_rank(problem: Problem, control: Control) -> bool:
    """Whether a few landmarks span the kernel. They then solve the same problem, and give a far smaller model."""
    if problem.n_rows <= 4 * _LOW_RANK:
        return False
    precision = problem.precision(problem.first_sigma(), control.tol)
    return build_basis(problem, problem.sample.points[:_LOW_RANK], _LOW_RANK, precision, control.seed).spans
