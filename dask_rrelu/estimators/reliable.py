"""The practical reliable learner."""

import os
from dataclasses import replace
from typing import Any, Self

from sklearn.utils import Tags

from dask_rrelu.core.errors import InputError, check_number
from dask_rrelu.core.fingerprint import fingerprint
from dask_rrelu.core.holdout import Promise
from dask_rrelu.core.records import Certificate, Curve
from dask_rrelu.data.inputs import labelled_rows
from dask_rrelu.data.partitioning import partition
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.calibration import calibrate_on
from dask_rrelu.kernels import Kernel
from dask_rrelu.losses import Loss
from dask_rrelu.tuning.settings import Settings


class ReliableRegressor(KernelMachine):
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

    def calibrate(self, X: Any, y: Any, fpr: float | None = None, groups: Any = None) -> Self:
        """Certify a new threshold, with no refit, on rows that the model has not seen. Zero rows are enough.

        `fpr` defaults to the present certificate's.
        """
        fitted, settings = self._fitted, self.check_parameters()
        if fpr is None and fitted.certificate is None:
            raise InputError("This model has no certificate yet, so calibrate needs a rate. Pass fpr, such as 0.05.")
        rate = fitted.certificate.fpr if fpr is None and fitted.certificate else check_number("fpr", fpr, 0, 1)
        table = labelled_rows(self._table(X, y=y, groups=groups))
        if groups is None and table.groups is None and fitted.certificate and fitted.certificate.n_groups:
            raise InputError(
                "This model was certified on groups of dependent rows, but these rows have none. Pass groups= "
                "(--group NAME), or groups=False (--group none) if they are independent."
            )
        rows = partition(table, settings.zero_below, reused=True)
        if rows.sum(fingerprint).digests()[0] == fitted.data_hash:
            raise InputError(
                "These are the rows that the model was fitted on, and its scores on them are too good to certify "
                "anything. Calibrate on fresh rows, or fit again with the new fpr."
            )
        result = calibrate_on(
            rows, table.n_rows, table, fitted.predictor, Promise(rate, settings.confidence), fitted.seed
        )
        self.fitted_ = fitted.certified(*result, table.group_name)
        return self

    def check_parameters(self) -> Settings:
        return replace(
            super().check_parameters(),
            zero_weight=check_number("zero_weight", self.zero_weight, 0),
            zero_below=check_number("zero_below", self.zero_below, 0, closed=True),
            fpr=None if self.fpr is None else check_number("fpr", self.fpr, 0, 1),
            confidence=None if self.confidence is None else check_number("confidence", self.confidence, 0, 1),
        )

    @property
    def certificate_(self) -> Certificate | None:
        """None after a fit with `fpr=None`."""
        return self._fitted.certificate

    @property
    def curve_(self) -> Curve | None:
        """Threshold, positive loss and recall against the false-positive rate. None without held-out rows."""
        return self._fitted.curve

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
