"""The plain records from which plots and pages are made. Each has a bounded size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.detail import Detail, Layout
from dask_rrelu.core.records import Certificate, Convergence, Curve, Evaluation


@dataclass(frozen=True, eq=False)
class ModelFacts:
    estimator: str
    summary: tuple[str, ...]
    threshold: float | None
    certificate: Certificate | None
    curve: Curve | None  # on the held-out rows
    convergence: Convergence
    tol: float
    features: tuple[str, ...]
    importances: np.ndarray
    zero_below: float | None
    group_name: str | None

    def ranking(self, most: int) -> list[tuple[str, float]]:
        """The features that matter most, with their shares."""
        order = np.argsort(-self.importances, kind="stable")[:most]
        return [(self.features[j], float(self.importances[j])) for j in order if self.importances[j] > 0]


class Timeline(NamedTuple):
    """Results on consecutive periods, which hold equally many time steps or groups."""

    name: str
    is_time: bool
    starts: np.ndarray
    results: tuple[Evaluation, ...]


@dataclass(frozen=True, eq=False)
class DataFacts:
    result: Evaluation
    layout: Layout
    detail: Detail
    timeline: Timeline | None
    label: str
    units: str | None
    group_name: str | None  # None for independent rows
    segment_name: str | None
    seen_in_training: bool

    @property
    def curve(self) -> Curve | None:
        """What each threshold from 0 upwards would give on these rows. None without both kinds of row."""
        bins, sums = self.layout.scores, self.detail.scores
        if bins is None or sums is None or not (sums.zeros.any() and sums.positives.any()):
            return None
        zeros, positives, loss = (
            part.sum() - part.cumsum() for part in (sums.zeros, sums.positives, sums.loss_if_predicted)
        )
        edges, result = bins.upper_edges, self.result
        kept = (edges >= 0) & (zeros > 0)
        loss = (loss + sums.loss_if_missed.cumsum()) / result.n_rows
        columns = zeros / result.n_zeros, edges, loss, positives / sums.positives.sum()
        rate, threshold, loss, recall = (column[kept][::-1] for column in columns)
        return Curve(rate, threshold, loss, recall, result.zero_predictor_loss) if kept.any() else None
