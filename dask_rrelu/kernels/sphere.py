"""Rows of features as points in the unit ball, where the kernels are defined."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.columns import Columns
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.jit import compiled
from dask_rrelu.kernels.profile import Profile

TYPICAL_NORM = 1.25  # of a row, before the constant 1 is appended
_BALL_SLACK = 1e-4  # for rows that were normalised in low precision
_LINEAR = Profile(np.array([0.0, 1.0]))
_STRIP_ROWS = 4096


class Lifted(NamedTuple):
    points: np.ndarray  # float32
    radius: np.ndarray  # NaN for a row that lies outside what the model knows


@dataclass(frozen=True)
class GivenSphere:
    """Rows as they are."""

    n_features: int

    @property
    def n_columns(self) -> int:
        return self.n_features

    def __call__(self, features: np.ndarray, ids: np.ndarray) -> Lifted:
        norms = np.sqrt(np.einsum("ij,ij->i", features, features))
        if (outside := norms > 1 + _BALL_SLACK).any():
            row = np.argmax(outside)
            raise InputError(
                f"Row {ids[row]} has norm {norms[row]:.6g}; sphere='given' expects 1 at most. "
                "Scale the rows, or use sphere='auto'."
            )
        return Lifted(features.astype(np.float32, copy=False), np.where(np.isnan(norms), np.nan, 1.0))


@dataclass(frozen=True, eq=False)
class SphereMap:
    """Columns, then a linear map, then a constant 1 appended. That splits into a point on the sphere and a radius."""

    columns: Columns
    directions: np.ndarray  # (columns of the point - 1, columns), or one factor for each column
    allows_nan: np.ndarray  # for each feature
    categories: tuple[np.ndarray | None, ...] = ()  # for each feature, the sorted keys seen; None for a number

    @property
    def n_features(self) -> int:
        return len(self.allows_nan)

    @property
    def n_columns(self) -> int:
        return len(self.directions) + 1

    def __call__(self, features: np.ndarray, ids: np.ndarray) -> Lifted:
        lifted = Lifted(np.empty((len(features), self.n_columns), np.float32), np.empty(len(features)))
        for start in range(0, len(features), _STRIP_ROWS):
            strip = slice(start, start + _STRIP_ROWS)
            lifted.points[strip], lifted.radius[strip] = lift(self.columns(features[strip]), self.directions)
        if (missing := np.isnan(features)).any():
            lifted.radius[missing[:, ~self.allows_nan].any(1)] = np.nan
        for feature, keys in enumerate(self.categories):
            if keys is not None:
                lifted.radius[~(missing[:, feature] | _is_among(features[:, feature], keys))] = np.nan
        return lifted


Sphere = GivenSphere | SphereMap


def lift(columns: np.ndarray, directions: np.ndarray) -> Lifted:
    """A typical row gets radius 1. The model is radius * f(point), as a ReLU scales."""
    # Unlike BLAS, the tiles round a row the same way in any batch.
    mapped = columns * directions if directions.ndim == 1 else _LINEAR.block(columns, directions, np.float32)
    points, norms = _normalise(mapped.astype(np.float32, copy=False))
    return Lifted(points, norms / np.hypot(1, TYPICAL_NORM))


def _is_among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, values, "left") < np.searchsorted(ordered, values, "right")


@compiled()
def _normalise(mapped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, norms = np.empty((len(mapped), mapped.shape[1] + 1), np.float32), np.empty(len(mapped))
    for row in range(len(mapped)):
        square = 1.0
        for value in mapped[row]:
            square += np.float64(value) ** 2
        norms[row] = np.sqrt(square)
        shrink = np.float32(1 / norms[row])
        for column in range(mapped.shape[1]):
            points[row, column] = mapped[row, column] * shrink
        points[row, -1] = shrink
    return points, norms
