"""From training rows to a predictor: search for the settings, then solve on all rows."""

import zlib
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.memory import check_client_memory
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.link import Link
from dask_rrelu.core.records import Convergence, Tuning
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.solvers.basis import Basis, build_basis
from dask_rrelu.solvers.bounded import BoundedSolution, Feasibility, solve_bounded
from dask_rrelu.solvers.dual import dual_memory, run_dual, solve_dual
from dask_rrelu.solvers.landmark import landmark_memory, run_landmark, solve_landmark
from dask_rrelu.solvers.problem import Control, Problem, Solution, resumable
from dask_rrelu.solvers.sampling import choose_basis, pilot
from dask_rrelu.tuning.axes import MOST_DIRECTIONS
from dask_rrelu.tuning.fits import Fit
from dask_rrelu.tuning.gradients import feature_importances
from dask_rrelu.tuning.kernel_race import USUAL_KERNEL
from dask_rrelu.tuning.plan import Plan, to_points
from dask_rrelu.tuning.search import Search, Training
from dask_rrelu.tuning.settings import Settings

USUAL_LANDMARKS = 2048  # where validation cannot say
_LOW_RANK = 512
_ROUND_VALUES = 1e7  # a path has hundreds of passes, and one this small costs less than a round on a cluster
IMPORTANCE_ROWS = 1000


class Learned(NamedTuple):
    predictor: Predictor
    convergence: Convergence
    tuning: Tuning
    importances: np.ndarray
    feasibility: Feasibility | None = None


def check_memory(settings: Settings, n_rows: int, n_features: int) -> None:
    """Refuse, before any row is read, a solver that this process has no room for."""
    if settings.solver == "dual":
        needed = dual_memory(n_rows, n_features if settings.given_sphere else MOST_DIRECTIONS + 1)
        purpose, mend = f"the dual solver on {n_rows:,} rows", "solver='landmark' holds nothing for each row."
        check_client_memory(needed, purpose, mend)
    elif settings.n_landmarks:
        size = min(settings.n_landmarks, n_rows)
        check_client_memory(landmark_memory(size), f"{size:,} landmarks", "Half as many take a quarter of that.")


def learn(training: Training, control: Control) -> Learned:
    objective, survey, settings = training.objective, training.survey, training.objective.settings
    soft = _as_ridge_problem(training) if settings.norm_bound else training
    search = Search(soft, control)
    plan, tuned = search.run()
    control.observer.phase("Solving")
    solve = partial(_solve_bounded, soft) if settings.norm_bound else _solve
    solution = resumable(control, lambda: solve(training, plan, tuned, control))
    control.memory.remember(control.name, solution, now=True)
    expansion, convergence = solution.expansion, solution.convergence
    feasibility = solution.feasibility if isinstance(solution, BoundedSolution) else None
    link = Link.identity() if feasibility else search.link(tuned, expansion)
    predictor = Predictor(plan.sphere, expansion, link.in_units(objective.scale, objective.offset), *_cuts(training))
    n_landmarks = len(expansion.centres) if convergence.solver == "landmark" else None
    ridge = feasibility.ridge if feasibility else plan.ridge
    tuning = Tuning(plan.kernel, ridge, n_landmarks, plan.sphere.n_columns, tuple(search.trials))
    importances = feature_importances(plan.sphere, expansion, survey.sample.features[:IMPORTANCE_ROWS])
    return Learned(predictor, convergence, tuning, importances, feasibility)


def _cuts(training: Training) -> tuple[tuple[float, float] | None, float | None]:
    """The clip and the threshold, before any certificate."""
    settings, scale = training.objective.settings, training.objective.scale
    if settings.epsilon:
        return (0.0, scale), 2 * settings.epsilon * scale
    return ((0.0, training.survey.largest_label), 0.0) if settings.reliable else (settings.clip, None)


def _as_ridge_problem(training: Training) -> Training:
    """The ordinary problem on which a bounded one's map and landmarks are chosen. A bound suits one kernel only."""
    settings, tally = training.objective.settings, training.strata.tally
    settings = replace(settings, norm_bound=None, epsilon=None, kernel=settings.kernel or USUAL_KERNEL)
    if settings.given_sphere:
        n_landmarks = None if training.exact else settings.n_landmarks or USUAL_LANDMARKS
        settings = replace(settings, ridge=tally.mean_weight, n_landmarks=n_landmarks)
    return training._replace(objective=training.objective._replace(settings=settings))


def _solve(training: Training, plan: Plan, tuned: Fit | None, control: Control) -> Solution:
    problem = training.bent(plan.bend).pool(plan.sphere).problem(plan.kernel, plan.ridge)
    if (span := _choose_span(training, problem, tuned, control)) is None:
        return solve_dual(problem, control)
    # A warm start may meet the tolerance before the validation rows have had their say.
    return solve_landmark(
        problem, span[0], replace(control, min_iter=min(2 if tuned else 1, control.max_iter)), span[1]
    )


def _solve_bounded(soft: Training, training: Training, plan: Plan, tuned: Fit | None, control: Control) -> Solution:
    pool = training.pool(plan.sphere)
    # Landmarks are chosen by the sample's terms and by all rows' points, so one map of the rows serves both problems.
    guide = pool._replace(sample=to_points(soft.survey.sample, plan.sphere, soft.objective, soft.strata))
    span = _choose_span(soft, guide.problem(plan.kernel, plan.ridge)._replace(sharp=True), None, control)
    problem = pool.problem(plan.kernel, 1)
    bound = (training.objective.settings.norm_bound or 0) * plan.kernel.scale
    n_centres = problem.n_rows if span is None else len(span[0].landmarks)
    if len(problem.sample.ids) == problem.n_rows and problem.n_rows * n_centres <= _ROUND_VALUES:
        problem = problem._replace(rows=in_memory(problem.sample, problem.n_rows))
    if span is None:
        return solve_bounded(problem, bound, run_dual, replace(control, name="path"))
    # A checkpoint's coefficients are of no use if another machine's rounding chose other landmarks.
    name = f"path-{zlib.crc32(span[0].landmarks.tobytes())}-"
    return solve_bounded(
        problem, bound, partial(run_landmark, *span), replace(control, name=name), span[0].suits_single
    )


def _choose_span(
    training: Training, problem: Problem, tuned: Fit | None, control: Control
) -> tuple[Basis, Expansion] | None:
    """The landmarks and a first function, or None for the exact kernel."""
    settings = training.objective.settings
    if training.exact and (settings.solver == "dual" or not _has_low_rank(problem, control)):
        return None
    size = min(settings.n_landmarks or USUAL_LANDMARKS, problem.n_rows)
    start = tuned.expansion if tuned else pilot(problem, size, control.seed)
    # Landmarks that spanned the other rows need not span the validation rows.
    if tuned is None or training.exact or tuned.basis.spans:
        return choose_basis(problem, size, start, control), start
    return tuned.basis, start


def _has_low_rank(problem: Problem, control: Control) -> bool:
    """Whether a few landmarks span the kernel. They then solve the same problem, and give a far smaller model."""
    # At a tiny ridge, a singular kernel matrix would also give huge dual variables that cancel.
    if problem.n_rows <= 4 * _LOW_RANK and not problem.sharp:
        return False
    size = min(_LOW_RANK, problem.n_rows)
    precision = problem.precision(problem.first_sigma(), control.tol)
    return build_basis(problem, problem.sample.points[:size], size, precision, control.seed).spans
