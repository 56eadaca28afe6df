"""What the estimators share: their parameters' checks, fitting, predicting and saving."""

import os
import warnings
from contextlib import nullcontext
from numbers import Integral
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from dask_rrelu.core.errors import InputError, check_choice, check_count, check_number
from dask_rrelu.core.protocol import Memory, Observer
from dask_rrelu.core.records import Convergence, RowCounts, Tuning
from dask_rrelu.data.inputs import as_table, labelled_rows
from dask_rrelu.data.mapping import map_rows
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.predicting import Predicting
from dask_rrelu.estimators.reporting import model_card
from dask_rrelu.estimators.stored_types import CHECKPOINT_TYPES, MODEL_TYPES
from dask_rrelu.estimators.training import Fitted, train
from dask_rrelu.kernels import Kernel
from dask_rrelu.losses import as_loss
from dask_rrelu.report import summaries
from dask_rrelu.report.progress import ProgressBar
from dask_rrelu.solvers.problem import Control
from dask_rrelu.storage.checkpoints import Checkpoint
from dask_rrelu.storage.locations import Location
from dask_rrelu.tuning.learning import Learned, learn
from dask_rrelu.tuning.search import Training
from dask_rrelu.tuning.settings import MAX_LANDMARKS, Settings

_DEFAULT_MAX_ITER = 500


class KernelMachine(Predicting, RegressorMixin, BaseEstimator):
    """Minimises sum_i weight_i * loss_i(f(x_i)) + ridge / 2 * |f|^2. docs/api.md explains the shared parameters."""

    _stored_name: str  # a subclass is saved as the estimator that it extends

    kernel: Any
    loss: Any
    ridge: Any = "auto"
    sphere: str
    solver: str
    n_landmarks: int | None
    tol: float
    max_iter: int | None
    checkpoint: str | os.PathLike[str] | None
    verbose: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on the ambient Dask client or, with none, on local threads.

        `groups` marks rows that depend on each other. Unset, it comes from xarray coordinates; False means none.
        """
        settings = self.check_parameters()
        table = labelled_rows(as_table(X, y, sample_weight, groups))
        if getattr(y, "shape", ())[1:] == (1,) and not hasattr(y, "dims"):
            warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2)
        self._check_table(table)
        memory = Memory() if self.checkpoint is None else Checkpoint(Location(self.checkpoint), CHECKPOINT_TYPES)
        seed = self._seed(memory)
        with ProgressBar(settings.tol) if self.verbose else nullcontext(Observer()) as observer:
            self.fitted_ = train(table, settings, self._learn, seed, observer, memory)
        if not self.convergence_.converged:
            warnings.warn(summaries.describe_convergence(self.convergence_), ConvergenceWarning, stacklevel=2)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2, on the rows that have a label and a prediction."""
        from sklearn.metrics import r2_score  # slow to import

        table = labelled_rows(self._table(X, y=y, sample_weight=sample_weight))
        predictions = map_rows(table, self._fitted.predictor.predict)
        labels, predictions, weights = dask.compute(table.labels, predictions, table.weights)
        kept = ~(np.isnan(labels) | np.isnan(predictions))
        return r2_score(labels[kept], predictions[kept], sample_weight=None if weights is None else weights[kept])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Zarr store that `load` reads. It replaces an earlier model at `path`, and nothing else."""
        from dask_rrelu.storage.models import write_model  # Zarr is slow to import

        fitted = self._fitted
        # A checkpoint's URL may hold a secret, and a generator's state is spent.
        replaced = {"checkpoint": None, "random_state": fitted.seed}
        parameters = {name: replaced.get(name, value) for name, value in self.get_params().items()}
        content = {"estimator": self._stored_name, "parameters": parameters, "fitted": fitted}
        write_model(Location(path), content, MODEL_TYPES)

    def summary(self) -> str:
        """The fit in plain words."""
        fitted = self._fitted
        lines = [
            summaries.describe_rows(fitted.row_counts),
            summaries.describe_tuning(fitted.tuning),
            summaries.describe_convergence(self.convergence_),
        ]
        if fitted.certificate:
            lines.append(summaries.describe_certificate(fitted.certificate, fitted.group_name))
        return "\n".join(lines)

    def check_parameters(self) -> Settings:
        """The parameters as a fit uses them. Raises InputError for a bad one."""
        if not (isinstance(self.kernel, Kernel) or _is_auto(self.kernel)):
            raise InputError(
                f"kernel is {self.kernel!r}; expected 'auto', Multinomial(degree), "
                "Polynomial(coefficients) or Network(depth)."
            )
        solver = check_choice("solver", self.solver, ("auto", "dual", "landmark"))
        if solver == "dual" and self.n_landmarks is not None:
            raise InputError(
                f"n_landmarks is {self.n_landmarks!r}, but solver='dual' uses no landmarks. Drop one of the two."
            )
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_count("random_state", self.random_state, 0, 2**63 - 1)
        return Settings(
            kernel=None if _is_auto(self.kernel) else self.kernel,
            ridge=None if _is_auto(self.ridge) else check_number("ridge", self.ridge, 0),
            solver="landmark" if self.n_landmarks is not None else None if solver == "auto" else solver,
            n_landmarks=None
            if self.n_landmarks is None
            else check_count("n_landmarks", self.n_landmarks, 1, MAX_LANDMARKS),
            given_sphere=check_choice("sphere", self.sphere, ("auto", "given")) == "given",
            loss=as_loss(self.loss),
            tol=check_number("tol", self.tol, 0, 1),
            max_iter=_DEFAULT_MAX_ITER if self.max_iter is None else check_count("max_iter", self.max_iter, 1, 10**9),
        )

    @property
    def convergence_(self) -> Convergence:
        return self._fitted.convergence

    @property
    def tuning_(self) -> Tuning:
        return self._fitted.tuning

    @property
    def row_counts_(self) -> RowCounts:
        return self._fitted.row_counts

    @property
    def n_iter_(self) -> int:
        return len(self._fitted.convergence.history)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.importances)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._fitted.feature_names is None:
            raise AttributeError("The model was fitted on features without names.")
        return np.array(self._fitted.feature_names, object)

    @property
    def feature_importances_(self) -> pd.Series:
        """Each feature's share of the fitted function's variation, by name, in the features' order."""
        return pd.Series(self._fitted.importances, self._fitted.feature_names, name="importance")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.sphere == "auto"
        tags.input_tags.sparse = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": model_card(self)} if "text/html" in bundle and "fitted_" in vars(self) else bundle

    def _repr_html_inner(self) -> str:
        return self._repr_mimebundle_()["text/html"]

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    def _check_table(self, table: Table) -> None:
        """Refuse, before any row is read, what this estimator cannot fit."""

    def _learn(self, training: Training, control: Control) -> Learned:
        return learn(training, control)

    def _seed(self, memory: Memory) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        # A resumed fit must repeat the first one's draws.
        if (seed := memory.recall("seed")) is None:
            seed = int(np.random.default_rng(self.random_state).integers(2**63))
            memory.remember("seed", seed)
        return seed


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
