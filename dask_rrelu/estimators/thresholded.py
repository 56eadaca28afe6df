"""What the reliable learners share: a threshold, its certificate, and a score that respects it."""

from typing import Any, Self

from sklearn.utils import Tags

from dask_rrelu.core.errors import InputError, check_number
from dask_rrelu.core.fingerprint import fingerprint, merge_fingerprints
from dask_rrelu.core.holdout import Promise
from dask_rrelu.core.records import Certificate, Curve
from dask_rrelu.data.inputs import labelled_rows
from dask_rrelu.data.partitioning import partition
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.calibration import calibrate_on, explained_share


class ThresholdedMachine(KernelMachine):
    """Predicts 0 at or under a threshold."""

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
        rows = partition(table, fitted.zero_below, reused=True)
        if fitted.has_seen(rows.reduce(fingerprint, merge_fingerprints)):
            raise InputError(
                "This data holds rows that the model was fitted on, and its scores on them are too good to certify "
                "anything. Calibrate on fresh rows, or fit again with the new fpr."
            )
        certificate, curve = calibrate_on(
            rows, table.n_rows, table, fitted.predictor, Promise(rate, settings.confidence), fitted.seed
        )
        self.fitted_ = fitted.certified(certificate, curve, table.group_name)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """1 - positive loss / the zero predictor's, at the certified threshold.

        Without a certificate, the threshold is first raised until at most 5% of these zero rows are over it.
        """
        fitted, table = self._fitted, labelled_rows(self._table(X, y=y, sample_weight=sample_weight))
        rows = partition(table, fitted.zero_below, reused=False)
        return explained_share(rows, table.n_rows, fitted.predictor, fitted.certificate is not None)

    @property
    def certificate_(self) -> Certificate | None:
        """None until rows were held out, or given to `calibrate`."""
        return self._fitted.certificate

    @property
    def curve_(self) -> Curve | None:
        """Threshold, positive loss and recall against the false-positive rate. None without held-out rows."""
        return self._fitted.curve

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
