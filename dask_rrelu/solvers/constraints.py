"""What the norm-bound path asks of one partition: its hard rows relaxed, and how a function stands to them."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import Points, select
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.problem import SINGLE


class Scored(NamedTuple):
    terms: Terms
    scores: np.ndarray


def relaxed(partition: Points, ridge: float, steepness: float) -> Points:
    terms = partition.terms
    softened = terms._replace(softness=np.where(terms.hard, 1 / steepness, terms.softness))
    return partition._replace(terms=softened.weighted(1 / ridge))


def zero_loss(partition: Points) -> float:
    return partition.terms.loss(np.zeros(len(partition.ids)))


def score(partition: Points, function: Expansion, harmless: float) -> Scored:
    """In float32 if its rounding is sure to be `harmless`, but for the hard rows that may be over their limit."""
    points, terms, profile = partition.points, partition.terms, function.kernel.profile
    rounding = 4 * profile.single_rounding * np.abs(function.coefficients).sum()
    if rounding >= harmless:
        return Scored(terms, function(points))
    scores = profile.product(points, function.centres, function.coefficients, SINGLE)
    close = terms.hard & (scores > terms.target - rounding)
    scores[close] = function(points[close])
    return Scored(terms, scores)


def excess(scored: Scored, factor: float = 1) -> np.ndarray:
    """The most by which a hard row is over its limit, at `factor` times its score: as it is, and as a share of that."""
    terms, scores = select(scored, scored.terms.hard)
    over = factor * scores - terms.target
    return np.array([np.max(over, initial=0), np.max(over / terms.target, initial=0)])


def larger(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.maximum(left, right)


def losses(scored: Scored, factors: np.ndarray) -> np.ndarray:
    terms, scores = select(scored, ~scored.terms.hard)
    return np.array([terms.loss(factor * scores) for factor in factors])
