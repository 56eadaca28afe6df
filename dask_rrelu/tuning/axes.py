"""The linear map W, from a function's gradients.

W is a power of their average outer product, as in the recursive feature machines of Radhakrishnan, Beaglehole, Pandit
and Belkin.
"""

from dataclasses import replace

import numpy as np

from dask_rrelu.kernels.sphere import TYPICAL_NORM, SphereMap

MOST_DIRECTIONS = 64
POWER, _KEPT_VARIANCE = 0.3, 0.99


def turned(sphere: SphereMap, seed: int, columns: np.ndarray, gradients: np.ndarray, shrinkage: float) -> SphereMap:
    """With W taken from these gradients, less the directions along which rows hardly differ."""
    values, vectors = _leading_axes(gradients, shrinkage, seed)
    sizes = (values.clip(min=0) / values.max()) ** POWER if values.max() > 0 else np.ones(len(values))
    directions = (vectors * sizes).T
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(directions @ columns.T)))
    count = 1 + int(np.searchsorted(np.cumsum(variances[::-1]), _KEPT_VARIANCE * variances.sum()))
    return at_typical_norm(sphere, (axes.T @ directions)[::-1][: min(count, MOST_DIRECTIONS)], columns)


def _leading_axes(gradients: np.ndarray, shrinkage: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of G'G, shrunk towards its diagonal. Subspace iteration never forms that matrix."""
    diagonal, size = np.square(gradients).sum(0)[:, None], gradients.shape[1]

    def times(vectors: np.ndarray) -> np.ndarray:
        return (1 - shrinkage) * gradients.T @ (gradients @ vectors) + shrinkage * diagonal * vectors

    space = (
        np.eye(size)
        if size <= 4 * MOST_DIRECTIONS
        else np.random.default_rng(seed).standard_normal((size, 2 * MOST_DIRECTIONS))
    )
    for _ in range(0 if size <= 4 * MOST_DIRECTIONS else 4):
        space = np.linalg.qr(times(space)).Q
    values, rotation = np.linalg.eigh(space.T @ times(space))
    return values, space @ rotation


def at_typical_norm(sphere: SphereMap, directions: np.ndarray, table: np.ndarray) -> SphereMap:
    squares = np.square(table * directions if directions.ndim == 1 else table @ directions.T).sum(1)
    norm = np.sqrt(squares.clip(max=np.quantile(squares, 0.99)).mean()) or np.sqrt(squares.mean()) or 1
    return replace(sphere, directions=(directions * TYPICAL_NORM / norm).astype(np.float32))
