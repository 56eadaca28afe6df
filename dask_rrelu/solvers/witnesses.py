"""A lower bound on the least objective, from a few rows.

Any row's loss lies above its tangent. So keep the losses of some rows, the witnesses, put tangents in place of all
others, and minimise that: each step costs a pass over the witnesses alone, and gives a dual point of the whole problem.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import uniform
from dask_rrelu.core.partitions import Points, select
from dask_rrelu.solvers.curvature import Curvature
from dask_rrelu.solvers.descent import Point, step
from dask_rrelu.solvers.passes import Iterate

_MAX_STEPS = 30
_LEAST_ROWS = 8  # curved witnesses a landmark
_MOST_SHARE = 0.2  # with more, another pass over all rows is the better buy


class Summons(NamedTuple):
    """Which rows are witnesses."""

    share: float  # of the rows of usual curvature; steeper ones are drawn more often
    usual: float
    margin: float  # a row whose loss is straight within this of its score is no better than its tangent
    ids: np.ndarray  # witnesses in any case
    seed: tuple[int, ...]

    @classmethod
    def for_proof(
        cls, point: Point, curvature: Curvature, left: float, wanted: float, seed: tuple[int, ...]
    ) -> "Summons | None":
        """None if they are unlikely to reach the bound that is `wanted`, at a point with `left` to gain.

        A share of the rows has that share of the Hessian, so its minimum lies about left / share under the point.
        """
        sums, room = point.sums, point.objective - point.sums.slack - wanted
        if room <= 0 or left <= 0 or not sums.n_curved:
            return None
        least, needed = min(1, _LEAST_ROWS * len(point.gradient) / sums.n_curved), 2 * left / room
        share = max(least, needed)
        if share > max(least, _MOST_SHARE) or share * sums.n_curved > _MOST_SHARE * sums.n_rows:
            return None
        margin = 2 * np.sqrt(2 * left / sums.curvature) / share  # twice the scores' expected move
        return cls(share, sums.curvature / sums.n_curved, margin, curvature.always.ids, seed)

    def probability(self, curvature: np.ndarray) -> np.ndarray:
        return np.minimum(1, self.share * np.maximum(1, curvature / self.usual))


def summon(partition: Points, landmarks: np.ndarray, iterate: Iterate, summons: Summons) -> Points:
    sigma = iterate.sigmas[-1]
    probability = summons.probability(1 / partition.terms.anchored(0, sigma).softness)
    drawn = select(
        partition, (uniform(partition.ids, *summons.seed) < probability) | np.isin(partition.ids, summons.ids)
    )
    scores, anchors, _, _ = iterate.response(drawn, landmarks)
    duals = drawn.terms.anchored(anchors, sigma).best_duals
    return select(drawn, (duals(scores - summons.margin) != duals(scores + summons.margin)) | drawn.terms.always_curved)


def lower_bound(
    on_witnesses: Callable[[np.ndarray], Point], whole: Point, curvature: Curvature, precision: str, wanted: float
) -> float:
    """Ends once the bound is `wanted`, or cannot be. The rows behind `curvature.gap` must be witnesses."""
    first = on_witnesses(whole.coordinates)
    slope, height = whole.gradient - first.gradient, whole.sums.gain - first.sums.gain

    def with_tangents(point: Point) -> Point:
        rest = height + slope @ (point.coordinates - whole.coordinates)
        sums = point.sums._replace(loss=point.sums.loss + rest)
        return Point(point.coordinates, point.value + rest, point.gradient + slope, sums)

    def is_decided(point: Point) -> bool:
        return point.bound(curvature) >= wanted or point.objective - point.sums.slack < wanted

    point = with_tangents(first)
    for _ in range(_MAX_STEPS):
        moved = step(lambda at: with_tangents(on_witnesses(at)), point, curvature, precision, 0.8, is_decided)
        if moved is None or is_decided(point := moved):
            break
    return point.bound(curvature)
