"""The agnostic learner."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from dask_rrelu.core.errors import InputError
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.kernels import Kernel
from dask_rrelu.losses import Loss
from dask_rrelu.tuning.settings import Settings


class KernelRegressor(KernelMachine):
    """Kernel regression for labels of any sign, with no threshold.

    With squared loss and `sphere="given"`, it is scikit-learn's KernelRidge with `alpha=ridge`.

    Parameters
    ----------
    clip : None, or the (low, high) range of the predictions, in the label's units.

    docs/api.md explains the parameters that all estimators share.
    """

    _stored_name = "KernelRegressor"

    def __init__(
        self,
        *,
        ridge: float | str = "auto",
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
        self.clip, self.ridge, self.sphere, self.kernel, self.loss = clip, ridge, sphere, kernel, loss
        self.solver, self.n_landmarks, self.tol, self.max_iter = solver, n_landmarks, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    def check_parameters(self) -> Settings:
        settings = super().check_parameters()
        if self.clip is None:
            return settings
        try:
            low, high = map(float, self.clip)
        except (TypeError, ValueError):
            low = high = np.nan
        if not low < high:
            raise InputError(f"clip is {self.clip!r}; expected None, or (low, high) with low < high, such as (-1, 1).")
        return replace(settings, clip=(low, high))
