"""Checks on the values in a partition."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.errors import InputError
from dask_rrelu.core.partitions import Batch


class Names(NamedTuple):
    """What the user calls the variables."""

    label: str = "y"
    features: tuple[str, ...] | None = None
    dimension: str | None = None  # along which an xarray object holds the features
    kinds: tuple[str, ...] | None = None  # "number", "date" or "category" for each feature; None if all are numbers

    @property
    def first_category(self) -> str | None:
        """What a message calls the first feature that holds categories, if any does."""
        return self.feature(self.kinds.index("category")) if self.kinds and "category" in self.kinds else None

    def feature(self, column: int) -> str:
        return f"Feature {self.features[column]!r}" if self.features else f"Column {column} of X"


def check_features(features: np.ndarray, ids: np.ndarray, names: Names) -> None:
    if (infinite := np.isinf(features)).any():
        row, column = np.argwhere(infinite)[0]
        raise InputError(
            f"{names.feature(column)} is {features[row, column]} in row {ids[row]}; expected a finite number. "
            "Write NaN for a missing value."
        )


def check_label_is_not_copied(sample: Batch, names: Names, zero_below: float | None) -> None:
    """A label that is passed as values, in whatever form, may still be among the columns that it was taken from."""
    labels = sample.labels
    if np.ptp(labels):
        row = np.argmax(abs(labels))
        for column in np.flatnonzero(np.isclose(sample.features[row], labels[row], rtol=1e-6, atol=0)).tolist():
            values = sample.features[:, column]
            if np.where(labels == 0, abs(values) <= (zero_below or 0), np.isclose(values, labels, 1e-6, 0)).all():
                raise InputError(f"{names.feature(column)} is the label itself. Drop it, or pass its name as y.")


def check_batch(batch: Batch, names: Names, zero_below: float | None) -> Batch:
    """Refuse bad values. A reliable learner passes `zero_below`, and gets its small labels back as 0."""

    def refuse(bad: np.ndarray, name: str, values: np.ndarray, expected: str) -> None:
        if bad.any():
            row = np.argmax(bad)
            raise InputError(f"{name} is {values[row]:g} in row {batch.ids[row]}; expected {expected}.")

    labels, weights, label = batch.labels, batch.weights, f"The label {names.label!r}"
    refuse(np.isinf(labels), label, labels, "a finite number. Write NaN for a row with no label")
    bad_weight = ~np.isnan(labels) & ~(np.isfinite(weights) & (weights >= 0))
    refuse(bad_weight, "sample_weight", weights, "a finite number, 0 or more")
    check_features(batch.features, batch.ids, names)
    if zero_below is None:
        return batch
    mend = "Set such labels to 0, or to NaN if they mean missing, or use KernelRegressor for labels of any sign"
    refuse(labels < 0, label, labels, f"0 or more. {mend}")
    # Compared in float32, a stored 0.1 is not "below" 0.1.
    return batch._replace(labels=np.where(labels < zero_below * (1 - 2.0**-23), 0, labels)) if zero_below else batch
