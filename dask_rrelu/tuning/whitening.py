"""An affine map of the features to uncorrelated columns of variance 1, and the way back for a fitted plane."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import Batch
from dask_rrelu.core.protocol import Rows
from dask_rrelu.kernels.piecewise import with_indicators
from dask_rrelu.tuning.survey import Survey

_COLLINEAR = 1e-11  # a variance of standardised features that is only their rounding


class Whitening(NamedTuple):
    allows_nan: np.ndarray
    centre: np.ndarray
    matrix: np.ndarray  # (columns, whitened columns)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """With a constant 1 appended."""
        z = np.ones((len(features), self.matrix.shape[1] + 1))
        np.matmul(with_indicators(features, self.allows_nan) - self.centre, self.matrix, out=z[:, :-1])
        return z

    def undo(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The planes' coefficients and intercepts for the user's own columns."""
        coefficients = planes[..., :-1] @ self.matrix.T
        return coefficients, planes[..., -1] - coefficients @ self.centre


def fit_whitening(rows: Rows[Batch], survey: Survey) -> Whitening:
    """From all rows, since a sample can miss a rare flag."""
    # Moments about a value that occurs lose no digits to an offset, and are exactly 0 for a constant.
    origin = np.quantile(with_indicators(survey.sample.features[:1000], survey.had_nan), 0.5, 0, method="lower")
    moments = rows.sum(_moments, survey.had_nan, origin)
    moments = moments / moments[-1, -1]
    mean = moments[-1, :-1]
    covariance = moments[:-1, :-1] - np.outer(mean, mean)
    spread = np.sqrt(covariance.diagonal().clip(min=0))
    scales = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    variances, axes = np.linalg.eigh(covariance * scales * scales[:, None])
    kept = variances > _COLLINEAR
    matrix = scales[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    # Of all whitenings this one stays nearest the features, so rounding cannot turn it.
    matrix = matrix @ axes[:, kept].T
    return Whitening(survey.had_nan, origin + mean, matrix)


def _moments(batch: Batch, allows_nan: np.ndarray, origin: np.ndarray) -> np.ndarray:
    columns = np.c_[with_indicators(batch.features, allows_nan) - origin, np.ones(len(batch.ids))]
    columns *= np.sqrt(batch.weights)[:, None]
    return columns.T @ columns
