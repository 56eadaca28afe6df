"""The agnostic learner."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dask_rrelu.core.errors import InputError
from dask_rrelu.estimators.bounded import NormBounded
from dask_rrelu.kernels import Kernel
from dask_rrelu.kernels.monomials import monomials
from dask_rrelu.kernels.sphere import GivenSphere
from dask_rrelu.losses import Loss
from dask_rrelu.tuning.settings import Settings


class KernelRegressor(NormBounded):
    """Kernel regression for labels of any sign, with no threshold.

    With squared loss and `sphere="given"`, it is scikit-learn's KernelRidge with `alpha=ridge`.

    Parameters
    ----------
    norm_bound : a bound on |f|^2 for the unscaled kernel, in place of a ridge. This is the paper's Problem 6.
    clip : None, or the (low, high) range of the predictions, in the label's units.

    docs/api.md explains the parameters that all estimators share.
    """

    _stored_name = "KernelRegressor"

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
        norm_bound: float | None = None,
        clip: tuple[float, float] | None = None,
        sphere: str = "auto",
        kernel: Kernel | str = "auto",
        loss: Loss | str = "squared",
        solver: str = "auto",
        n_landmarks: int | None = None,
        tol: float = 1e-2,
        max_iter: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.ridge, self.norm_bound, self.clip = ridge, norm_bound, clip
        self.sphere, self.kernel, self.loss = sphere, kernel, loss
        self.solver, self.n_landmarks, self.tol, self.max_iter = solver, n_landmarks, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    def monomials(self) -> pd.Series:
        """The coefficients of `predict_raw` as a polynomial, indexed by each feature's exponent."""
        fitted = self._fitted
        if not isinstance(fitted.predictor.sphere, GivenSphere):
            raise InputError(
                "With sphere='auto' the model is no polynomial of the features. Scale the rows into the unit ball, "
                "and fit with sphere='given'."
            )
        exponents, coefficients = monomials(fitted.predictor.expansion)
        index = pd.MultiIndex.from_arrays(list(exponents.T.astype(int)), names=fitted.feature_names)
        return pd.Series(coefficients, index, name="coefficient")

    def check_parameters(self) -> Settings:
        settings = super().check_parameters()
        if settings.norm_bound and settings.ridge:
            raise InputError(f"ridge is {self.ridge!r}, but norm_bound takes its place. Drop one of the two.")
        if self.clip is None:
            return settings
        try:
            low, high = map(float, self.clip)
        except (TypeError, ValueError):
            low = high = np.nan
        if not low < high:
            raise InputError(f"clip is {self.clip!r}; expected None, or (low, high) with low < high, such as (-1, 1).")
        return replace(settings, clip=(low, high))
