"""The criterion by which every choice is made, on training rows that no candidate is fitted to."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.link import Link, fit_link
from dask_rrelu.core.partitions import Batch, select
from dask_rrelu.core.terms import Terms
from dask_rrelu.losses import Squared
from dask_rrelu.tuning.plan import Objective

_FEWEST_ROWS = 8  # with a label other than 0
USUAL_RATE = 0.05  # when no rate is asked for
_FEWEST_FALSE_POSITIVES = 20  # a threshold set by fewer is mostly noise
_SPREAD = np.linspace(-4, 4, 9)  # standard errors of the rate


class Validation(NamedTuple):
    batch: Batch  # weighted to stand for all rows
    counts: np.ndarray  # how many rows each stands for, whatever their weight
    objective: Objective

    def is_enough(self, rest: Batch) -> bool:
        return min(self._informative(self.batch), self._informative(rest)) >= _FEWEST_ROWS

    @property
    def noise(self) -> float:
        """The share of the loss by which two fits of equal worth often differ."""
        return max(0.002, 0.3 / np.sqrt(self._informative(self.batch)))

    def _informative(self, batch: Batch) -> int:
        return int(np.count_nonzero(batch.labels)) if self.objective.settings.reliable else len(batch.ids)

    @property
    def has_link(self) -> bool:
        """Only under squared loss is the best amount a positive row's mean."""
        settings = self.objective.settings
        return settings.reliable and not settings.given_sphere and settings.loss == Squared()

    def link(self, outputs: np.ndarray) -> Link:
        """From outputs to scaled labels."""
        if not self.has_link:
            return Link.identity()
        labels = self.objective.scaled(self.batch.labels)
        hit = (labels > 0) & (outputs > 0)
        return fit_link(outputs[hit], labels[hit], self.batch.weights[hit])

    def loss(self, outputs: np.ndarray) -> float:
        """The loss over the zero predictor's: on positive rows at the rate, or for the agnostic learner on all rows."""
        predictions, terms = self.link(outputs)(outputs), self.objective.terms(self.batch.labels, self.batch.weights)
        zero_loss = terms.loss(np.zeros(len(outputs))) or 1
        if not self.objective.settings.reliable:
            return terms.loss(predictions) / zero_loss
        zero = self.batch.labels == 0
        cuts = np.sort(self._thresholds(outputs[zero], self.counts[zero]))
        passed, terms = np.searchsorted(cuts, outputs[~zero]) / len(cuts), select(terms, ~zero)
        # A loss is linear in its row's weight, so one sum gives the mean over all cuts.
        return (
            _weighted_loss(terms, passed, predictions[~zero]) + _weighted_loss(terms, 1 - passed, 0 * passed)
        ) / zero_loss

    def head(self, n_rows: int) -> "Validation":
        return Validation(select(self.batch, slice(n_rows)), self.counts[:n_rows], self.objective)

    def _thresholds(self, zero_outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        if not len(counts):
            return np.zeros(1)
        rate = max(self.objective.settings.fpr or USUAL_RATE, min(USUAL_RATE, _FEWEST_FALSE_POSITIVES / len(counts)))
        # The fewer zero rows set the threshold, the more it is luck. Averaging over its likely range removes most.
        rates = (rate * np.exp(_SPREAD / np.sqrt(rate * len(counts)))).clip(max=1)
        return np.quantile(zero_outputs, 1 - rates, weights=counts, method="inverted_cdf").clip(min=0)


def _weighted_loss(terms: Terms, weights: np.ndarray, scores: np.ndarray) -> float:
    used = weights > 0
    return select(terms, used).weighted(weights[used]).loss(scores[used])
