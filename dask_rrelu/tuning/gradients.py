"""What a fitted function's gradients say: which directions it uses, and which features."""

import numpy as np

from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.sphere import Sphere, SphereMap, lift

_STRIP_CENTRES = 2048


def column_gradients(sphere: Sphere, expansion: Expansion, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' columns, and the gradient of radius * f(point) with respect to them, up to one constant."""
    if not isinstance(sphere, SphereMap):
        return features, _point_gradients(expansion, features)
    columns = sphere.columns(features)
    points = lift(columns, sphere.directions).points
    gradients = ray_gradients(expansion, points)
    directions = sphere.directions
    return columns, gradients[:, :-1] * directions if directions.ndim == 1 else gradients[:, :-1] @ directions


def ray_gradients(expansion: Expansion, points: np.ndarray) -> np.ndarray:
    """The gradient of |u| f(u / |u|), which is the same all along the ray through each point."""
    gradients = _point_gradients(expansion, points)
    # Along the ray only the radius changes; across it only f does.
    return gradients + points * (expansion(points) - np.sum(gradients * points, axis=1))[:, None]


def feature_importances(sphere: Sphere, expansion: Expansion, features: np.ndarray) -> np.ndarray:
    """Each feature's share of the mean squared first-order effect of moving it away from its mean."""
    return importances(sphere, *column_gradients(sphere, expansion, features))


def importances(sphere: Sphere, columns: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The same, for any function with these gradients at these columns."""
    effects = gradients * (columns - columns.mean(0))
    if isinstance(sphere, SphereMap):
        by_feature = np.zeros((sphere.n_features, len(columns)))
        np.add.at(by_feature, sphere.columns.sources, effects.T)
        effects = by_feature.T
    sizes = np.square(effects).mean(0)
    return sizes / (sizes.sum() or 1)


def _point_gradients(expansion: Expansion, points: np.ndarray) -> np.ndarray:
    slope, total = expansion.kernel.profile.derivative(), np.zeros(points.shape)
    for start in range(0, len(expansion.centres), _STRIP_CENTRES):
        centres, coefficients = (
            array[start : start + _STRIP_CENTRES] for array in (expansion.centres, expansion.coefficients)
        )
        total += slope.block(points, centres, expansion.precision) @ (centres * coefficients[:, None])
    return total
