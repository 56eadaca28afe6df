"""The practical reliable learner."""

import os
from dataclasses import replace
from typing import Any

from dask_rrelu.core.errors import check_number
from dask_rrelu.estimators.thresholded import ThresholdedMachine
from dask_rrelu.kernels import Kernel
from dask_rrelu.losses import Loss
from dask_rrelu.tuning.settings import Settings


class ReliableRegressor(ThresholdedMachine):
    """The least loss on positive rows, at a certified rate of false positives on zero rows.

    A zero row costs only where its score is above 0. The threshold comes from held-out rows.

    Parameters
    ----------
    fpr : the bound on Pr[prediction > 0 | label = 0]. None skips the certificate, and every row trains.
    confidence : the probability that the bound holds. None puts the threshold at the held-out quantile.
    zero_weight : how many times a zero row's loss counts.
    zero_below : labels under this count as 0, in fitting, calibration and evaluation.

    docs/api.md explains the parameters that all estimators share.
    """

    _stored_name = "ReliableRegressor"

    def __init__(
        self,
        fpr: float | None = 0.05,
        confidence: float | None = 0.95,
        *,
        ridge: float | str = "auto",
        zero_weight: float = 1.0,
        zero_below: float = 0.0,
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
        self.fpr, self.confidence, self.zero_weight, self.zero_below = fpr, confidence, zero_weight, zero_below
        self.ridge, self.sphere, self.kernel, self.loss = ridge, sphere, kernel, loss
        self.solver, self.n_landmarks, self.tol, self.max_iter = solver, n_landmarks, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    def check_parameters(self) -> Settings:
        return replace(
            super().check_parameters(),
            zero_weight=check_number("zero_weight", self.zero_weight, 0),
            zero_below=check_number("zero_below", self.zero_below, 0, closed=True),
            fpr=None if self.fpr is None else check_number("fpr", self.fpr, 0, 1),
            confidence=None if self.confidence is None else check_number("confidence", self.confidence, 0, 1),
        )
