"""One pass over the training rows: their extremes and categories, and the sample from which every choice starts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.holdout import Split, Tally
from dask_rrelu.core.partitions import Batch, join, select
from dask_rrelu.core.protocol import Rows

SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 16_000_000
VALIDATION_SHARE = 0.2  # of the training rows' units
_VALIDATION_BOOST = 2.5  # scoring a row is cheap beside fitting to it, so more validation rows are drawn
MAX_CATEGORIES = 100_000  # of one feature
_FEW_CATEGORIES, _CATEGORIES_A_ROW = 20, 0.75  # past both, about half of new rows would bring a new category


class Strata(NamedTuple):
    """Samples favour the rarer kind of label and the heavier rows, so that neither is missed."""

    tally: Tally
    share: float  # of the tallied rows that train

    def chance(self, batch: Batch) -> np.ndarray:
        zeros, others = self.tally.zeros, self.tally.others
        by_label = 1 / (np.where(batch.labels == 0, zeros, others) * (bool(zeros) + bool(others)))
        return (1 / (zeros + others) + by_label + batch.weights / self.tally.weight) / (3 * self.share)


class Survey(NamedTuple):
    split: Split  # of the validation rows
    n_rows: int
    n_aside: int
    largest_label: float
    had_nan: np.ndarray  # for each feature
    sample: Batch  # in random order
    probability: np.ndarray  # with which each of its rows was drawn
    categories: tuple[np.ndarray | None, ...] = ()  # for each feature, its sorted keys; None for a number


def survey_rows(rows: Rows[Batch], strata: Strata, n_features: int, seed: int, names: Names) -> Survey:
    """Small data is its own sample."""
    size = min(SAMPLE_ROWS, max(10_000, SAMPLE_VALUES // n_features))
    whole = strata.share * (strata.tally.zeros + strata.tally.others) <= size
    split = Split(VALIDATION_SHARE, seed, Draw.VALIDATION)
    survey = rows.reduce(_survey, partial(_merge, names), strata, np.inf if whole else size, split, names)
    _check_categories(survey, names, max(_FEW_CATEGORIES, int(_CATEGORIES_A_ROW * survey.n_rows)))
    order = np.argsort(uniform(survey.sample.ids, seed, Draw.ORDER))
    return survey._replace(sample=select(survey.sample, order), probability=survey.probability[order])


def _survey(batch: Batch, strata: Strata, size: float, split: Split, names: Names) -> Survey:
    aside = split.takes(batch)
    probability = np.minimum(1, size * strata.chance(batch) * np.where(aside, _VALIDATION_BOOST, 1))
    drawn = uniform(batch.ids, split.seed, Draw.SAMPLE) < probability
    missing = np.isnan(batch.features)
    had_nan = missing.any(0) if missing.any() else np.zeros(missing.shape[1], bool)
    categories = tuple(
        np.unique(batch.features[~missing[:, feature], feature]) if kind == "category" else None
        for feature, kind in enumerate(names.kinds or ())
    )
    survey = Survey(
        split,
        len(drawn),
        int(aside.sum()),
        float(batch.labels.max(initial=-np.inf)),
        had_nan,
        select(batch, drawn),
        probability[drawn],
        categories,
    )
    return _check_categories(survey, names, MAX_CATEGORIES)


def _merge(names: Names, a: Survey, b: Survey) -> Survey:
    sample, probability = join([a.sample, b.sample]), join([a.probability, b.probability])
    pairs = zip(a.categories, b.categories, strict=True)
    survey = Survey(
        a.split,
        a.n_rows + b.n_rows,
        a.n_aside + b.n_aside,
        max(a.largest_label, b.largest_label),
        a.had_nan | b.had_nan,
        sample,
        probability,
        tuple(None if left is None or right is None else np.union1d(left, right) for left, right in pairs),
    )
    return _check_categories(survey, names, MAX_CATEGORIES)


def _check_categories(survey: Survey, names: Names, most: int) -> Survey:
    for feature, keys in enumerate(survey.categories):
        if keys is not None and len(keys) > most:
            raise InputError(
                f"{names.feature(feature)} has {len(keys):,} categories in {survey.n_rows:,} training rows; expected "
                f"{most:,} at most. If it is an id or free text, leave it out with choose_features(drop=...) or --drop."
            )
    return survey
