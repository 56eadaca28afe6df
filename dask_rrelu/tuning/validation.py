"""The criterion by which every choice is made, on training rows that no candidate is fitted to."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.hashing import Draw, scramble
from dask_rrelu.core.link import Link, bent, fit_link
from dask_rrelu.core.partitions import Batch, select
from dask_rrelu.losses import Squared
from dask_rrelu.tuning.plan import Objective

_FEWEST_ROWS = 8  # with a label other than 0
USUAL_RATE = 0.05  # when no rate is asked for
_FEWEST_FALSE_POSITIVES = 20  # a threshold set by fewer is mostly noise
_SPREAD = np.linspace(-4, 4, 9)  # standard errors of the rate
_BUCKETS, _FREAK_SHARE = 256, 0.08
_FEWEST_TO_BEND = 200  # positive rows: a bent fit needs a good link
_EVEN_MEDIAN, _MOST_BEND = 0.6, 4  # labels of size 1 with this median are not skewed


class Verdict(NamedTuple):
    """A loss, split over buckets of whole groups, so that two candidates can be compared bucket by bucket."""

    parts: np.ndarray

    @property
    def loss(self) -> float:
        return float(self.parts.sum())

    def beats(self, other: "Verdict", margin: float = 0, caution: float = 0) -> bool:
        """By `margin` of the loss, and either by `caution` standard errors or by more than a freak day explains."""
        gains = other.parts - self.parts
        gain, tame = gains.sum(), np.sign(gains) * np.sqrt(np.abs(gains))  # or heavy tails would hide a steady gain
        is_sure = (
            not caution or gain > _FREAK_SHARE * other.loss or tame.sum() > caution * tame.std() * len(tame) ** 0.5
        )
        return bool(gain > margin * other.loss and is_sure)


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

    def suggested_bend(self) -> float:
        """Skewed labels grow noisier with their size, and a fit to them as they are learns little from small ones."""
        labels = self.objective.scaled(self.batch.labels[self.batch.labels > 0])
        if not self.has_link or len(labels) < _FEWEST_TO_BEND:
            return 0.0
        return float(np.clip(np.round(2 * _MOST_BEND * (_EVEN_MEDIAN / (np.median(labels) + 1e-9) - 1)), 0, _MOST_BEND))

    def bent(self, bend: float) -> "Validation":
        return self._replace(objective=self.objective._replace(bend=bend))

    def link(self, outputs: np.ndarray) -> Link:
        """From outputs to scaled labels."""
        if not self.has_link:
            return Link.identity()
        labels, unbend = self.objective.scaled(self.batch.labels), bent(self.objective.bend).inverse()
        hit = (labels > 0) & (outputs > 0)
        return unbend.then(fit_link(unbend(outputs[hit]), labels[hit], self.batch.weights[hit]))

    def judge(self, outputs: np.ndarray) -> Verdict:
        """The loss over the zero predictor's: on positive rows at the rate, or for the agnostic learner on all rows."""
        terms = self.bent(0).objective.terms(self.batch.labels, self.batch.weights)
        losses, missed = terms.losses(self.link(outputs)(outputs)), terms.losses(np.zeros(len(outputs)))
        if self.objective.settings.reliable:
            zero = self.batch.labels == 0
            cuts = np.sort(self._thresholds(outputs[zero], self.counts[zero]))
            passed = np.searchsorted(cuts, outputs) / len(cuts) * ~zero
            losses = passed * losses + (1 - passed) * missed
        buckets = (scramble(self.batch.units, Draw.VALIDATION) % _BUCKETS).astype(int)
        return Verdict(np.bincount(buckets, losses)[np.bincount(buckets) > 0] / (missed.sum() or 1))

    def head(self, n_rows: int) -> "Validation":
        return Validation(select(self.batch, slice(n_rows)), self.counts[:n_rows], self.objective)

    def _thresholds(self, zero_outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        if not len(counts):
            return np.zeros(1)
        rate = max(self.objective.settings.fpr or USUAL_RATE, min(USUAL_RATE, _FEWEST_FALSE_POSITIVES / len(counts)))
        # The fewer zero rows set the threshold, the more it is luck. Averaging over its likely range removes most.
        rates = (rate * np.exp(_SPREAD / np.sqrt(rate * len(counts)))).clip(max=1)
        return np.quantile(zero_outputs, 1 - rates, weights=counts, method="inverted_cdf").clip(min=0)
