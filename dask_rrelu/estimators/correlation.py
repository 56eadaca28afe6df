"""Bach's problem: the ReLU that correlates best with the labels."""

from dataclasses import replace
from typing import Any

from sklearn.utils import Tags

from dask_rrelu.core.errors import check_number
from dask_rrelu.core.link import Link
from dask_rrelu.core.records import Tuning
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.bounded import ball_for_relu
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.kernels.sphere import GivenSphere
from dask_rrelu.report import summaries
from dask_rrelu.solvers.basis import Basis, build_basis
from dask_rrelu.solvers.correlation import maximise_correlation
from dask_rrelu.solvers.problem import DOUBLE, Control, Log, Problem
from dask_rrelu.tuning.directions import first_sphere
from dask_rrelu.tuning.gradients import feature_importances
from dask_rrelu.tuning.learning import IMPORTANCE_ROWS, USUAL_LANDMARKS, Learned
from dask_rrelu.tuning.plan import Objective
from dask_rrelu.tuning.search import Training
from dask_rrelu.tuning.settings import Settings


class ReLUCorrelation(KernelMachine):
    """Problem 4 of Goel, Kanade, Klivans and Thaler (2017), for rows in the unit ball:

        maximise the mean of y f(x),  subject to |f|^2 <= norm_bound.

    That mean, `correlation_`, is at least the mean of y relu(w.x) for every |w| <= 1, less epsilon times the mean |y|.
    The prediction is f itself, which follows the labels' pattern but not their scale.

    Parameters
    ----------
    degree, norm_bound : unset, they are those of the least-norm polynomial within epsilon of the ReLU.
    sphere : "auto" takes any rows, and the ReLUs are then those of the mapped rows.
    solver : "dual" keeps every row as a centre. "landmark" takes one pass, and is exact if they span the kernel.
    """

    _stored_name = "ReLUCorrelation"

    # Not parameters here.
    kernel, loss, tol, max_iter, checkpoint = "auto", "squared", 0.01, None, None

    def __init__(
        self,
        epsilon: float = 0.05,
        degree: int | None = None,
        norm_bound: float | None = None,
        *,
        sphere: str = "given",
        solver: str = "auto",
        n_landmarks: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.degree, self.norm_bound, self.sphere = epsilon, degree, norm_bound, sphere
        self.solver, self.n_landmarks, self.verbose, self.random_state = solver, n_landmarks, verbose, random_state

    def check_parameters(self) -> Settings:
        kernel, bound = ball_for_relu(check_number("epsilon", self.epsilon, 0, 0.5), self.degree, self.norm_bound)
        return replace(super().check_parameters(), kernel=kernel, norm_bound=bound)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # f ignores the labels' scale
        return tags

    @property
    def correlation_(self) -> float:
        """The weighted mean of y f(x) on the training rows."""
        return self.convergence_.history[0].objective

    def summary(self) -> str:
        tuning = self.tuning_
        where = "" if tuning.n_landmarks is None else f" on the span of {tuning.n_landmarks:,} landmarks"
        result = f"The largest mean of y f(x) under {tuning.kernel}{where} is {self.correlation_:.4g}."
        return f"{summaries.describe_rows(self.row_counts_)}\n{result}"

    def _learn(self, training: Training, control: Control) -> Learned:
        settings, features = training.objective.settings, training.survey.sample.features
        assert settings.kernel and settings.norm_bound
        log = Log("closed-form", control)
        given = GivenSphere(features.shape[1])
        sphere = given if settings.given_sphere else first_sphere(training.survey, training.objective)
        training = training._replace(objective=Objective(settings))  # a shift of the labels would change the problem
        control.observer.phase("Solving")
        problem = training.pool(sphere).problem(settings.kernel, 1)
        basis = _choose_basis(training, problem, control.seed)
        expansion, total = maximise_correlation(problem, settings.norm_bound * settings.kernel.scale, basis)
        log.record(0, total / training.strata.tally.weight)
        tuning = Tuning(settings.kernel, 0, len(basis.landmarks) if basis else None, sphere.n_columns, ())
        importances = feature_importances(sphere, expansion, features[:IMPORTANCE_ROWS])
        return Learned(Predictor(sphere, expansion, Link.identity()), log.convergence(), tuning, importances)


def _choose_basis(training: Training, problem: Problem, seed: int) -> Basis | None:
    """None for the exact kernel."""
    if training.exact:
        return None
    size = min(training.objective.settings.n_landmarks or USUAL_LANDMARKS, problem.n_rows)
    return build_basis(problem, problem.sample.points[:size], size, DOUBLE, seed)
