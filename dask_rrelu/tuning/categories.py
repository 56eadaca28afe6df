"""Columns for features whose values are the keys of categories. The keys' order plays no part."""

import numpy as np

from dask_rrelu.core.columns import Encoding
from dask_rrelu.tuning.plan import Objective
from dask_rrelu.tuning.survey import Survey

_MOST_INDICATORS = 32
_RAREST_INDICATOR = 0.001  # its share of the rows
_FEWEST_ROWS = 5  # for a mean of its own


def encode_categories(survey: Survey, objective: Objective) -> dict[int, list[Encoding]]:
    """For each such feature, indicators of its commonest categories and, if it has others, their mean labels."""
    features = [feature for feature, keys in enumerate(survey.categories) if keys is not None]
    if not features:
        return {}
    sample, weights = survey.sample, survey.sample.weights / survey.probability
    labels = objective.scaled(sample.labels)
    labels = labels.clip(*np.quantile(np.r_[0, labels[labels != 0]], [0.01, 0.99]))
    fitting = ~survey.split.takes(sample)  # a mean that saw the validation rows' labels would flatter itself
    encodings = {}
    for feature in features:
        keys = sample.features[:, feature]
        known = ~np.isnan(keys)
        encodings[feature] = found = _indicators(keys[known])
        if max(1, len(found)) < len(np.unique(keys[known])):
            found += _mean_labels(keys[known & fitting], labels[known & fitting], weights[known & fitting])
    return encodings


def _indicators(keys: np.ndarray) -> list[Encoding]:
    distinct, first, counts = np.unique(keys, return_index=True, return_counts=True)
    commonest = np.lexsort((first, -counts))[:_MOST_INDICATORS]
    return [
        _lookup(distinct[[at]], np.array([1 - counts[at] / len(keys)]), -counts[at] / len(keys))
        for at in commonest
        if max(2, _RAREST_INDICATOR * len(keys)) <= counts[at] < len(keys)
    ]


def _mean_labels(keys: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> list[Encoding]:
    """Empirical Bayes, with the variances of a one-way analysis."""
    distinct, codes = np.unique(keys, return_inverse=True)
    if not 1 < len(distinct) < len(keys):
        return []
    labels, totals = labels - np.average(labels, weights=weights), np.bincount(codes, weights)
    means, sizes = np.bincount(codes, weights * labels) / totals, totals**2 / np.bincount(codes, weights**2)
    within = np.sum(weights * (labels - means[codes]) ** 2) / (np.sum(totals * (1 - 1 / sizes)) or 1)
    between = np.average(means**2 - within / sizes, weights=totals)
    # A fit to these same rows undoes any shrinkage, so a mean that is more noise than signal must go altogether.
    kept = (sizes * between > within) & (np.bincount(codes) >= _FEWEST_ROWS)
    if not kept.any():
        return []
    shrunk = means[kept] * between / (between + within / sizes[kept])
    return [_lookup(distinct[kept], shrunk / np.sqrt(between), 0.0)]


def _lookup(keys: np.ndarray, values: np.ndarray, otherwise: float) -> Encoding:
    """A spike at each of the sorted keys."""
    knots = np.unique(np.r_[np.nextafter(keys, -np.inf), keys, np.nextafter(keys, np.inf)])
    heights = np.full(len(knots), otherwise)
    heights[np.searchsorted(knots, keys)] = values
    return Encoding(knots, heights)
