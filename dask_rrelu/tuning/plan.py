"""The choices that turn the user's rows into one problem for the solvers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.link import bent
from dask_rrelu.core.partitions import Batch, Points
from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels import Kernel
from dask_rrelu.kernels.sphere import Sphere
from dask_rrelu.tuning.settings import Settings
from dask_rrelu.tuning.survey import Strata, Survey


@dataclass(frozen=True, eq=False)
class Plan:
    sphere: Sphere
    kernel: Kernel
    ridge: float
    # A checkpoint without these two began its search without them, and must finish it the same way.
    bend: float = 0.0  # of the labels
    caution: float = 0.0  # the standard errors by which a change of settings must win


class Objective(NamedTuple):
    """The loss of each row, for labels that are shifted and scaled to size 1."""

    settings: Settings
    scale: float = 1.0
    offset: float = 0.0
    bend: float = 0.0  # see `core.link.bent`

    @classmethod
    def for_labels(cls, settings: Settings, survey: Survey) -> "Objective":
        if settings.given_sphere:
            return cls(settings)
        if settings.epsilon:
            return cls(settings, survey.largest_label)
        labels = survey.sample.labels
        offset = 0.0 if settings.reliable else float(np.median(labels))
        sizes = np.abs(labels[labels != offset] - offset)
        if not len(sizes):
            return cls(settings, 1.0, offset)
        sizes = sizes.clip(max=np.quantile(sizes, 0.999, method="lower"))
        return cls(settings, float(sizes.max() * np.sqrt(np.mean((sizes / sizes.max()) ** 2))), offset)

    def scaled(self, labels: np.ndarray) -> np.ndarray:
        if self.settings.given_sphere:
            return labels
        # Rounded, they are the same numbers in any units.
        return ((labels - self.offset) / self.scale).astype(np.float32).astype(float)

    def terms(self, labels: np.ndarray, weights: np.ndarray) -> Terms:
        """At ridge 1."""
        settings = self.settings
        targets = bent(self.bend)(self.scaled(labels)) if self.bend else self.scaled(labels)
        terms = settings.loss.terms(targets, weights, self.scale, settings.zero_weight)
        return terms if settings.epsilon is None else terms.hardened(labels == 0, settings.epsilon)


def to_points(batch: Batch, sphere: Sphere, objective: Objective, strata: Strata) -> Points:
    """Training rows at ridge 1."""
    points, radius = sphere(batch.features, batch.ids)
    return Points(
        batch.ids, points, objective.terms(batch.labels, batch.weights).at_radius(radius), strata.chance(batch)
    )


def at_ridge(points: Points, ridge: float) -> Points:
    return points._replace(terms=points.terms.weighted(1 / ridge))
