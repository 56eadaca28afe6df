"""A fitted model as a function of rows. This is all that a worker needs to predict."""

from dataclasses import dataclass

import numpy as np

from dask_rrelu.core.link import Link
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.sphere import Sphere


@dataclass(frozen=True, eq=False)
class Predictor:
    """score = link(radius * f(point)), in the label's units."""

    sphere: Sphere
    expansion: Expansion
    link: Link
    clip: tuple[float, float] | None = None
    threshold: float | None = None

    def score(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """NaN for a row outside what the model knows. `ids` are row numbers, for error messages."""
        points, radius = self.sphere(features, ids)
        return self.link(radius * self.expansion(points))

    def predict(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return self.decide(self.score(features, ids))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The predictions for these scores."""
        amounts = scores if self.clip is None else scores.clip(*self.clip)
        return amounts if self.threshold is None else np.where(scores <= self.threshold, 0.0, amounts)
