"""From training rows to a predictor: search for the settings, then solve on all rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.memory import check_client_memory
from dask_rrelu.core.records import Convergence, Tuning
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.solvers.basis import build_basis
from dask_rrelu.solvers.dual import dual_memory, solve_dual
from dask_rrelu.solvers.landmark import landmark_memory, solve_landmark
from dask_rrelu.solvers.problem import Control, Problem, Solution, resumable
from dask_rrelu.solvers.sampling import choose_basis, pilot
from dask_rrelu.tuning.directions import MOST_DIRECTIONS
from dask_rrelu.tuning.fits import Fit
from dask_rrelu.tuning.gradients import feature_importances
from dask_rrelu.tuning.plan import Plan
from dask_rrelu.tuning.search import Search, Training
from dask_rrelu.tuning.settings import Settings

_USUAL_LANDMARKS = 2048  # where validation cannot say
_LOW_RANK = 512
_IMPORTANCE_ROWS = 1000


class Learned(NamedTuple):
    predictor: Predictor
    convergence: Convergence
    tuning: Tuning
    importances: np.ndarray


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
    search, objective, survey = Search(training, control), training.objective, training.survey
    plan, tuned = search.run()
    control.observer.phase("Solving")
    solution = resumable(control, lambda: _solve(training, plan, tuned, control))
    control.memory.remember(control.name, solution, now=True)
    expansion, convergence = solution.expansion, solution.convergence
    link = search.link(tuned, expansion).in_units(objective.scale, objective.offset)
    if objective.settings.reliable:
        predictor = Predictor(plan.sphere, expansion, link, (0.0, survey.largest_label), threshold=0.0)
    else:
        predictor = Predictor(plan.sphere, expansion, link, objective.settings.clip)
    n_landmarks = len(expansion.centres) if convergence.solver == "landmark" else None
    tuning = Tuning(plan.kernel, plan.ridge, n_landmarks, plan.sphere.n_columns, tuple(search.trials))
    importances = feature_importances(plan.sphere, expansion, survey.sample.features[:_IMPORTANCE_ROWS])
    return Learned(predictor, convergence, tuning, importances)


def _solve(training: Training, plan: Plan, tuned: Fit | None, control: Control) -> Solution:
    problem, settings = training.pool(plan.sphere).problem(plan.kernel, plan.ridge), training.objective.settings
    if training.exact and (settings.solver == "dual" or not _has_low_rank(problem, control)):
        return solve_dual(problem, control)
    size = min(settings.n_landmarks or _USUAL_LANDMARKS, problem.n_rows)
    if tuned is None:
        start = pilot(problem, size, control.seed)
        return solve_landmark(problem, choose_basis(problem, size, start, control), control, start)
    # Landmarks that spanned the other rows need not span the validation rows.
    anew = training.exact or tuned.basis.spans
    basis = choose_basis(problem, size, tuned.expansion, control) if anew else tuned.basis
    # A warm start may meet the tolerance before the validation rows have had their say.
    return solve_landmark(problem, basis, replace(control, min_iter=min(3, control.max_iter)), tuned.expansion)


def _has_low_rank(problem: Problem, control: Control) -> bool:
    """Whether a few landmarks span the kernel. They then solve the same problem, and give a far smaller model."""
    if problem.n_rows <= 4 * _LOW_RANK:
        return False
    precision = problem.precision(problem.first_sigma(), control.tol)
    return build_basis(problem, problem.sample.points[:_LOW_RANK], _LOW_RANK, precision, control.seed).spans
