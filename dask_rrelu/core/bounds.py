"""Confidence bounds on a rate, for independent rows and for groups."""

import math

import numpy as np
from scipy import special

# Found by simulation at 95%: the plain bound of Korn and Graubard (1998) fails three times too often.
_GROUP_CAUTION = 5


def units_needed(fpr: float, confidence: float | None) -> int:
    """The fewest independent zero rows, or effective groups, that can support this rate."""
    return math.ceil(1 / fpr if confidence is None else math.log1p(-confidence) / math.log1p(-fpr))


def lowest_rate(units: float, confidence: float) -> float:
    """The inverse of `units_needed`."""
    return -math.expm1(math.log1p(-confidence) / units)


def effective_groups(zeros: np.ndarray) -> np.ndarray:
    """sum(n)^2 / sum(n^2), for the first 1, 2, ... groups."""
    return np.cumsum(zeros, dtype=float) ** 2 / np.cumsum(np.square(zeros, dtype=float))


def upper_rate(hits: np.ndarray | float, trials: np.ndarray | float, level: float) -> np.ndarray:
    """Clopper and Pearson's upper bound. It is at most p just when Pr[Binomial(trials, p) <= hits] <= 1 - level."""
    misses = np.subtract(trials, hits)
    return np.where(misses > 0, special.betaincinv(np.add(hits, 1), np.maximum(misses, 1e-300), level), 1.0)


def effective_trials(hits: np.ndarray, trials: np.ndarray, level: float) -> np.ndarray:
    """How many independent trials would give a rate as uncertain. Groups run along the first axis."""
    n_groups, total = len(hits), trials.sum(0)
    rate = hits.sum(0) / total
    variance = n_groups / (n_groups - 1) * ((hits - rate * trials) ** 2).sum(0) / total**2
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.fmin(total, rate * (1 - rate) / variance)
    return size * (special.ndtri(level) / special.stdtrit(n_groups - 1, level)) ** 2


def group_upper_rate(false_positives: np.ndarray, zeros: np.ndarray, confidence: float) -> np.ndarray:
    """The asymptotic upper bound at each threshold, from (groups, thresholds) counts and each group's zero rows.

    It is 1 where there is no false positive, since groups then show nothing of their dependence.
    """
    level = 1 - (1 - confidence) / _GROUP_CAUTION
    trials = np.broadcast_to(zeros[:, None], false_positives.shape)
    # The worst group counts twice, for the worse ones that a small sample misses.
    worst = np.argmax(false_positives - trials * false_positives.sum(0) / zeros.sum(), axis=0)[None]
    hits, trials = (np.r_[counts, np.take_along_axis(counts, worst, 0)] for counts in (false_positives, trials))
    rate, size = hits.sum(0) / trials.sum(0), effective_trials(hits, trials, level)
    return np.where(rate > 0, upper_rate(size * rate, size, level), 1.0)
