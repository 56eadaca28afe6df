"""What the landmark solver asks of one partition. The answers do not grow with its rows."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import uniform
from dask_rrelu.core.partitions import Points, select
from dask_rrelu.kernels.profile import Profile, Response
from dask_rrelu.solvers.curvature import CurvedRows

# Where few rows are curved, a sample has none, and a step would run on until it meets their corners.
_IDLE_WEIGHT = 0.2


class Iterate(NamedTuple):
    """The multiplier loop's past functions and proximal weights, ending with the present ones."""

    profile: Profile
    betas: np.ndarray
    sigmas: np.ndarray
    precision: str

    def response(self, partition: Points, landmarks: np.ndarray) -> Response:
        return self.profile.respond(
            partition.points, partition.terms, landmarks, self.betas, self.sigmas, self.precision
        )


class PassSums(NamedTuple):
    smoothed_loss: float
    loss: float
    slack: float  # how far the dual variables fall short of the true loss
    pull: np.ndarray
    n_rows: int
    n_curved: int
    curvature: float
    tilt: float  # the net pull of the rows with corners, which is near 0 where a quantile splits them rightly
    corner_weight: float  # the tilt if all of them changed sides

    @property
    def gain(self) -> float:
        return self.loss - self.slack


def sum_partition(partition: Points, landmarks: np.ndarray, iterate: Iterate) -> PassSums:
    terms, sigma = partition.terms, iterate.sigmas[-1]
    scores, anchors, duals, pull = iterate.response(partition, landmarks)
    gain = terms.gain(duals, scores)
    smoothed = gain - 0.5 * sigma * np.sum(terms.stiffness * (duals - anchors) ** 2) if sigma else gain
    loss = terms.loss(scores) if sigma else gain
    curved = (terms.lower < duals) & (duals < terms.upper)
    curvature = np.sum(1 / terms.anchored(0, sigma).softness[curved])
    tilt = (terms.best_duals(scores).sum(), np.sum(terms.upper - terms.lower)) if sigma else (0.0, 0.0)
    return PassSums(smoothed, loss, loss - gain, pull, len(duals), int(curved.sum()), curvature, *tilt)


class Rates(NamedTuple):
    """A curved row is drawn with probability per_row + per_curvature * its curvature, any other `idle` times that."""

    per_row: float
    per_curvature: float
    idle: float


def sample_curved(
    partition: Points, landmarks: np.ndarray, iterate: Iterate, rates: Rates, with_always: bool, seed: tuple[int, ...]
) -> CurvedRows:
    """Only drawn rows are scored."""
    curvature, always = 1 / partition.terms.anchored(0, iterate.sigmas[-1]).softness, partition.terms.always_curved
    probability = np.minimum(1, rates.per_row + rates.per_curvature * curvature)
    draws = uniform(partition.ids, *seed) / probability
    weights, doubtful = 1.0 * (always & with_always & (draws < 1)), ~always & (draws < 1)
    scored = select(partition, doubtful)
    duals = iterate.response(scored, landmarks).duals
    curved = (scored.terms.lower < duals) & (duals < scored.terms.upper)
    weights[doubtful] = np.where(curved, 1, _IDLE_WEIGHT * (draws[doubtful] < rates.idle))
    rows = CurvedRows(partition.ids, partition.points, weights * curvature / probability, probability, always)
    return select(rows, weights > 0)


class Recount(NamedTuple):
    """What has become of an earlier sample of always-curved rows."""

    n_rows: int  # all such rows
    total: float  # and their curvature
    curvature: np.ndarray  # of the sampled ones, or 0 for those that are gone


def recount(partition: Points, ids: np.ndarray) -> Recount:
    always = partition.terms.always_curved
    own, curvature, found = partition.ids[always], 1 / partition.terms.softness[always], np.zeros(len(ids))
    _, here, there = np.intersect1d(own, ids, assume_unique=True, return_indices=True)
    found[there] = curvature[here]
    return Recount(len(own), float(curvature.sum()), found)
