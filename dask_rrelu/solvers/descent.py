"""A quasi-Newton step. Its line search pays a pass for each trial, and so makes few."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.passes import PassSums
from dask_rrelu.solvers.problem import DualPoint

MAX_TRIALS = 12
_LEAST_SHARE = 1e-3


class Point(NamedTuple):
    coordinates: np.ndarray
    value: float  # of the smoothed objective
    gradient: np.ndarray
    sums: PassSums

    @property
    def objective(self) -> float:
        return self.sums.loss + 0.5 * float(self.coordinates @ self.coordinates)

    @property
    def dual(self) -> DualPoint:
        pull = self.coordinates - self.gradient
        return DualPoint(self.sums.gain + float(pull @ self.coordinates), float(np.linalg.norm(pull)))

    def bound(self, curvature: Curvature) -> float:
        """A lower bound on the least objective."""
        return self.objective - self.sums.slack - curvature.gap(self.gradient)


def step(
    evaluate: Callable[[np.ndarray], Point],
    point: Point,
    curvature: Curvature,
    precision: str,
    flatness: float,
    suffices: Callable[[Point], bool],
) -> Point | None:
    """The next point, or None if rounding hides any gain. `curvature` learns from the step.

    The search stops where the slope is the share `flatness` of the first, or at a lower point that `suffices`.
    """
    direction = curvature.direction(point.gradient)
    slope, length, best = point.gradient @ direction, 1.0, None
    noise = 100 * np.finfo(precision).eps * abs(point.value)
    short, long, least = (0.0, slope, point.value), None, _LEAST_SHARE
    for _ in range(MAX_TRIALS if slope < 0 else 0):
        trial = evaluate(point.coordinates + length * direction)
        end_slope = trial.gradient @ direction
        # Close to the optimum the values drown in rounding, but the slopes still show progress.
        flat = abs(end_slope) <= -flatness * slope or (end_slope < 0 and long is None)
        if (trial.value <= point.value + noise and flat) or (trial.value <= point.value and suffices(trial)):
            best = trial
            break
        if trial.value < (best or point).value - noise:
            best = trial
        reached = length, end_slope, trial.value
        short, long = (reached, long) if end_slope < 0 and long else (short, reached)
        least = min(0.5, 4 * least) if end_slope < 0 else _LEAST_SHARE  # or it may creep up to a far wall
        length = _between(short, long, least)
    if best:
        curvature.learn(best.coordinates - point.coordinates, best.gradient - point.gradient)
    return best


def _between(short: tuple[float, float, float], long: tuple[float, float, float], least: float) -> float:
    """The next length between two (length, slope, value) trials, at least the share `least` of the way.

    It takes the slope to stay level and then rise linearly, or to do so in reverse. That is exact for a
    parabola, and for a line that meets one, as when rows enter their smoothed corners.
    """
    (a, low, start), (b, high, end) = short, long
    if high <= 0:
        return (a + b) / 2
    rise = np.clip(((end - start) / (b - a) - low) / (high - low), 1e-6, 1 - 1e-6)  # 1/2 for a parabola
    crossing = -low / (high - low)
    share = 1 - 2 * rise * (1 - crossing) if rise < 0.5 else 2 * (1 - rise) * crossing
    return a + (b - a) * float(np.clip(share, least, 1 - _LEAST_SHARE))
