"""The paper's applications, with their parameters recovered."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dask_rrelu.core.errors import InputError, check_count
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.kernels import Kernel
from dask_rrelu.kernels.piecewise import PiecewiseLinear
from dask_rrelu.losses import Loss
from dask_rrelu.report import summaries
from dask_rrelu.solvers.maxima import Maxima
from dask_rrelu.solvers.problem import Control
from dask_rrelu.solvers.shapes import Leaky, Ramp, Shape
from dask_rrelu.tuning.learning import Learned
from dask_rrelu.tuning.recovery import MAX_PARAMETERS, MAX_PLANES, recover
from dask_rrelu.tuning.search import Training
from dask_rrelu.tuning.settings import Settings

_SHOWN = 6  # features in a summary's formula


@dataclass(frozen=True)
class _ShapedSettings(Settings):
    """A checkpoint remembers the settings, and so refuses a fit of another shape."""

    shape: Shape | None = None


class PiecewiseMachine(KernelMachine, ABC):
    """Starts from a kernel fit's tangent planes, and refines by passes over all rows. See docs/paper.md."""

    ridge, sphere, solver, n_landmarks = "auto", "auto", "auto", None  # not parameters here

    def check_parameters(self) -> Settings:
        return _ShapedSettings(**vars(super().check_parameters()), shape=self._shape())

    def summary(self) -> str:
        lines = summaries.describe_rows(self.row_counts_), summaries.describe_convergence(self.convergence_)
        return "\n".join([*lines, *self._describe()])

    @abstractmethod
    def _shape(self) -> Shape:
        """The family to fit. Raises InputError for a bad parameter."""

    @abstractmethod
    def _describe(self) -> list[str]:
        """The fitted function, in sentences."""

    def _check_table(self, table: Table) -> None:
        if feature := table.names.first_category:
            raise InputError(
                f"{feature} holds categories, but {type(self).__name__} gives "
                "a feature one coefficient. Make 0/1 columns of it (pandas.get_dummies), or leave it out (--features)."
            )
        n_planes = (shape := self._shape()).n_terms * shape.n_pieces
        if (size := n_planes * (table.n_features + 1)) > MAX_PARAMETERS:
            raise InputError(
                f"{n_planes:,} planes in {table.n_features:,} features have {size:,} parameters; expected "
                f"{MAX_PARAMETERS:,} at most. Use fewer pieces or features, or KernelRegressor."
            )

    def _learn(self, training: Training, control: Control) -> Learned:
        return recover(self._shape(), training, control)

    @property
    def _predictor(self) -> PiecewiseLinear:
        predictor: Any = self._fitted.predictor
        return predictor

    @property
    def _columns(self) -> list[Any]:
        names = self._fitted.feature_names or range(self.n_features_in_)
        return [*names, *(f"{names[at]} is missing" for at in np.flatnonzero(self._predictor.allows_nan))]

    def _formula(self, term: int = 0, piece: int = 0) -> str:
        """One plane, with the features that matter most."""
        predictor, importances = self._predictor, self._fitted.importances
        weights = np.r_[importances, importances[predictor.allows_nan]]
        shown, names = np.sort(np.argsort(-weights, kind="stable")[:_SHOWN]), self._columns
        parts = [f"{predictor.intercepts[term, piece]:.4g}"]
        for at in shown:
            value, name = predictor.coefficients[term, piece, at], names[at]
            name = repr(name) if isinstance(name, str) else f"x{name}"
            parts.append(f"{'-' if value < 0 else '+'} {abs(value):.4g} {name}")
        return " ".join(parts) + f", and {len(names) - _SHOWN:,} more in coef_" * (len(names) > _SHOWN)


class MaxAffineRegressor(PiecewiseMachine):
    """A convex fit: the largest of `n_pieces` affine pieces, or a sum of `n_terms` such maxima.

    The paper's two problems are `n_terms=1` and `n_pieces=2`. `coef_` and `intercept_` hold the pieces.
    """

    _stored_name = "MaxAffineRegressor"

    def __init__(
        self,
        n_pieces: int = 2,
        n_terms: int = 1,
        *,
        kernel: Kernel | str = "auto",
        loss: Loss | str = "squared",
        tol: float = 1e-5,
        max_iter: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_pieces, self.n_terms = n_pieces, n_terms
        self.kernel, self.loss, self.tol, self.max_iter = kernel, loss, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    @property
    def coef_(self) -> pd.DataFrame:
        """A row for each piece, or for each (term, piece), and a column for each feature."""
        return pd.DataFrame(np.concatenate(self._predictor.coefficients), self._index, self._columns)

    @property
    def intercept_(self) -> pd.Series:
        return pd.Series(self._predictor.intercepts.flatten(), self._index, name="intercept")

    @property
    def _index(self) -> pd.Index:
        n_terms, n_pieces = self._predictor.intercepts.shape
        index = pd.MultiIndex.from_product([range(n_terms), range(n_pieces)], names=["term", "piece"])
        return index if n_terms > 1 else index.droplevel("term")

    def _shape(self) -> Shape:
        n_pieces = check_count("n_pieces", self.n_pieces, 1, MAX_PLANES)
        return Maxima(check_count("n_terms", self.n_terms, 1, MAX_PLANES // n_pieces), n_pieces)

    def _describe(self) -> list[str]:
        n_terms, n_pieces = self._predictor.intercepts.shape
        whole = "the largest of these pieces" if n_terms == 1 else "the sum, over terms, of each one's largest piece"
        return [f"The prediction is {whole}."] + [
            f"{f'Term {term}, piece' if n_terms > 1 else 'Piece'} {piece} is {self._formula(term, piece)}."
            for term, piece in np.ndindex(n_terms, n_pieces)
        ]


class _SingleIndex(PiecewiseMachine):
    """A function of t = coef_.x + intercept_."""

    @property
    def coef_(self) -> pd.Series:
        return pd.Series(self._predictor.coefficients.flatten(), self._columns, name="coefficient")

    @property
    def intercept_(self) -> float:
        return float(self._predictor.intercepts[0, 0])


class ParametricReLU(_SingleIndex):
    """t where t > 0, and slope * t elsewhere, for t = coef_.x + intercept_.

    Parameters
    ----------
    slope : "auto" learns it. A number fixes it: 0.01 is the usual leaky ReLU, and 0 the ReLU.
    """

    _stored_name = "ParametricReLU"

    def __init__(
        self,
        slope: float | str = "auto",
        *,
        kernel: Kernel | str = "auto",
        loss: Loss | str = "squared",
        tol: float = 1e-5,
        max_iter: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.slope = slope
        self.kernel, self.loss, self.tol, self.max_iter = kernel, loss, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    @property
    def slope_(self) -> float:
        return self._predictor.slope

    def _shape(self) -> Shape:
        if isinstance(self.slope, str) and self.slope == "auto":
            return Leaky(None)
        if not (isinstance(self.slope, Real) and np.isfinite(float(self.slope))) or isinstance(self.slope, bool):
            raise InputError(f"slope is {self.slope!r}; expected 'auto' or a finite number, such as 0.01.")
        return Leaky(float(self.slope))

    def _describe(self) -> list[str]:
        return [f"The prediction is t above 0 and {self.slope_:.4g} t below, for t = {self._formula()}."]


class PiecewiseLinearTransfer(_SingleIndex):
    """t = coef_.x + intercept_, clipped to two levels: flat, then a ramp, then flat.

    Parameters
    ----------
    clip : "auto" learns the levels. (low, high) fixes them; the paper's are (0, 1).
    """

    _stored_name = "PiecewiseLinearTransfer"

    def __init__(
        self,
        clip: tuple[float, float] | str = "auto",
        *,
        kernel: Kernel | str = "auto",
        loss: Loss | str = "squared",
        tol: float = 1e-5,
        max_iter: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.clip = clip
        self.kernel, self.loss, self.tol, self.max_iter = kernel, loss, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    @property
    def clip_(self) -> tuple[float, float]:
        assert self._predictor.clip
        return self._predictor.clip

    def _shape(self) -> Shape:
        if isinstance(self.clip, str) and self.clip == "auto":
            return Ramp(None)
        numbers = isinstance(self.clip, tuple | list | np.ndarray) and all(isinstance(end, Real) for end in self.clip)
        levels = tuple(map(float, self.clip)) if numbers else ()
        if len(levels) != 2 or not -np.inf < levels[0] < levels[1] < np.inf:
            raise InputError(f"clip is {self.clip!r}; expected 'auto', or finite (low, high) with low < high.")
        return Ramp((levels[0], levels[1]))

    def _describe(self) -> list[str]:
        low, high = self.clip_
        return [f"The prediction is t clipped to [{low:.4g}, {high:.4g}], for t = {self._formula()}."]
