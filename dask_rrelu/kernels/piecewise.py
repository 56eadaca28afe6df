"""A fitted piecewise-linear model as a function of rows, in the user's own units."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """s = sum over terms of the largest of their affine pieces; the score is s above 0, and slope * s below."""

    coefficients: np.ndarray  # (terms, pieces, columns), for the columns of `with_indicators`
    intercepts: np.ndarray  # (terms, pieces)
    allows_nan: np.ndarray  # for each feature
    slope: float = 1.0
    clip: tuple[float, float] | None = None
    threshold: None = None

    def score(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """NaN for a row that misses a feature which no training row missed."""
        columns, total = with_indicators(features, self.allows_nan), np.zeros(len(features))
        for coefficients, intercepts in zip(self.coefficients, self.intercepts, strict=True):
            # Unlike BLAS, einsum rounds a row the same way in any batch.
            total += (np.einsum("ij,kj->ki", columns, coefficients) + intercepts[:, None]).max(0)
        return np.where(total > 0, total, self.slope * total)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.clip is None else scores.clip(*self.clip)

    def predict(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return self.decide(self.score(features, ids))


def with_indicators(features: np.ndarray, allows_nan: np.ndarray) -> np.ndarray:
    """The features in float64, with 0 for an allowed NaN, and then a 0/1 column for each feature that allows one."""
    columns = np.ascontiguousarray(features, float)
    if not allows_nan.any():
        return columns
    missing = np.isnan(columns) & allows_nan
    return np.ascontiguousarray(np.c_[np.where(missing, 0, columns), missing[:, allows_nan]])
