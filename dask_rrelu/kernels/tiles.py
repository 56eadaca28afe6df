"""Cache-sized loops over micro-tiles. Arrays are contiguous and share one float type; sums are float64."""

import numpy as np

from dask_rrelu.core.jit import compiled
from dask_rrelu.kernels.simd import HEIGHT, PANEL_BYTES, add_tile, store_tile

_L1_BYTES = 16 * 1024
_L2_BYTES = 192 * 1024
_FLUSH_ROWS = 40 * HEIGHT  # float32 partial sums stay this short


@compiled()
def _pack(points: np.ndarray) -> np.ndarray:
    """Points as (panel, feature, lane), padded with zeros and aligned to a cache line."""
    lanes, n_features = PANEL_BYTES // points.itemsize, points.shape[1]
    n_panels = -(-len(points) // lanes)
    size = n_panels * n_features * lanes
    space = np.zeros(size + lanes, points.dtype)
    start = (PANEL_BYTES - np.intp(space.ctypes.data) % PANEL_BYTES) % PANEL_BYTES // points.itemsize
    panels = space[start : start + size].reshape(n_panels, n_features, lanes)
    for panel in range(n_panels):
        for lane in range(min(lanes, len(points) - panel * lanes)):
            for feature in range(n_features):
                panels[panel, feature, lane] = points[panel * lanes + lane, feature]
    return panels


@compiled()
def _points_in_cache(points: np.ndarray) -> int:
    lanes = PANEL_BYTES // points.itemsize
    return max(1, min(64, _L2_BYTES // (PANEL_BYTES * max(1, points.shape[1])))) * lanes


@compiled()
def block(x: np.ndarray, z: np.ndarray, coefficients: np.ndarray, pole: float) -> np.ndarray:
    """K(x, z)."""
    panels = _pack(z)
    n_whole, size = len(z) // panels.shape[2], len(x) * len(z)
    out = np.empty(size + PANEL_BYTES, x.dtype)[:size].reshape(len(x), len(z))
    # The last panel's padding spills into the next row, so it goes first and is overwritten.
    for row in range(0, len(x) * (n_whole < len(panels)), HEIGHT):
        store_tile(x, row, panels, n_whole, coefficients, pole, out, row)
    step = _points_in_cache(z) // panels.shape[2]
    for start in range(0, n_whole, step):
        for row in range(0, len(x), HEIGHT):
            for panel in range(start, min(start + step, n_whole)):
                store_tile(x, row, panels, panel, coefficients, pole, out, row)
    return out


@compiled()
def product(x: np.ndarray, z: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, pole: float) -> np.ndarray:
    """K(x, z) @ weights, with no block in memory."""
    padded = np.zeros(len(z) + HEIGHT, x.dtype)
    for centre in range(len(z)):
        padded[centre] = weights[centre]
    out = np.zeros(len(x) + PANEL_BYTES)
    step = _points_in_cache(x)
    reach = max(1, _L1_BYTES // (HEIGHT * x.itemsize * max(1, x.shape[1]))) * HEIGHT
    for start in range(0, len(x), step):
        panels, sums = _pack(x[start : start + step]), out[start:]
        for near in range(0, len(z), reach):
            for panel in range(len(panels)):
                for centre in range(near, min(near + reach, len(z)), HEIGHT):
                    add_tile(z, centre, panels, panel, coefficients, pole, padded, sums)
    return out[: len(x)]


@compiled(reorder=True)
def respond(
    x: np.ndarray,
    z: np.ndarray,
    betas: np.ndarray,
    sigmas: np.ndarray,
    terms: np.ndarray,
    coefficients: np.ndarray,
    pole: float,
) -> tuple[np.ndarray, np.ndarray]:
    """See `Profile.respond`. One strip of the block at a time serves both products."""
    panels = _pack(z)
    strip = np.empty((HEIGHT, len(panels) * panels.shape[2]), x.dtype)
    rows, pull, recent = np.zeros((3, len(x))), np.zeros(len(z)), np.zeros(len(z), x.dtype)
    for first in range(0, len(x), HEIGHT):
        for panel in range(len(panels)):
            store_tile(x, first, panels, panel, coefficients, pole, strip, 0)
        for row in range(first, min(first + HEIGHT, len(x))):
            values, dual = strip[row - first], 0.0
            target, softness, lower, upper, stiffness = terms[:, row]
            for step in range(len(betas)):
                beta, score = betas[step], x.dtype.type(0)
                for centre in range(len(z)):
                    score += values[centre] * beta[centre]
                rows[0, row], rows[1, row] = score, dual
                sigma = sigmas[step] * stiffness
                dual = min(max((target + sigma * dual - score) / (softness + sigma), lower), upper)
            rows[2, row] = dual
            if dual != 0:
                share = x.dtype.type(dual)
                for centre in range(len(z)):
                    recent[centre] += share * values[centre]
        if first % _FLUSH_ROWS == 0 or first + HEIGHT >= len(x):
            for centre in range(len(z)):
                pull[centre] += recent[centre]
                recent[centre] = 0
    return rows, pull
