"""The one dual that every loss reduces to."""

from typing import NamedTuple

import numpy as np


class Terms(NamedTuple):
    """Each row's four numbers in

        maximise  sum_i (target_i a_i - softness_i a_i^2 / 2) - a'Ka / 2,    lower_i <= a_i <= upper_i.

    Its primal is sum_i loss_i(f(x_i)) + |f|^2 / 2: the user's objective divided by the ridge.
    """

    target: np.ndarray
    softness: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def weighted(self, factor: np.ndarray | float) -> "Terms":
        """Each row's loss multiplied by a positive `factor`."""
        return Terms(self.target, self.softness / factor, self.lower * factor, self.upper * factor)

    def at_radius(self, radius: np.ndarray) -> "Terms":
        """The same losses for a model whose score is radius * f."""
        return Terms(self.target / radius, self.softness / radius**2, self.lower * radius, self.upper * radius)

    @property
    def hard(self) -> np.ndarray:
        """The rows whose score must not be over their target. `solvers.bounded` relaxes them for the other solvers."""
        return (self.softness == 0) & np.isinf(self.lower)

    @property
    def always_curved(self) -> np.ndarray:
        """The rows whose loss is quadratic at every score."""
        return np.isinf(self.lower) & np.isinf(self.upper)

    def hardened(self, rows: np.ndarray, limit: float) -> "Terms":
        return Terms(*(np.where(rows, hard, soft) for hard, soft in zip((limit, 0, -np.inf, 0), self, strict=True)))

    @property
    def stiffness(self) -> np.ndarray:
        """Each row's share of the multiplier loop's proximal weight sigma.

        Dividing by the width of the box rounds every row's corner over the same range of scores, about sigma.
        """
        return np.where(self.softness == 0, 1 / (self.upper - self.lower), 0)

    def anchored(self, anchors: np.ndarray | float, sigma: float) -> "Terms":
        """With the proximal term -sigma * stiffness * (a - anchor)^2 / 2, less its constant."""
        if not sigma:
            return self
        weight = sigma * self.stiffness
        return Terms(self.target + weight * anchors, self.softness + weight, self.lower, self.upper)

    def best_duals(self, scores: np.ndarray) -> np.ndarray:
        """The dual variables that attain each row's loss at these scores."""
        residual = self.target - scores
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.clip(np.where(residual == 0, 0, residual / self.softness), self.lower, self.upper)

    def gain(self, duals: np.ndarray, scores: np.ndarray) -> float:
        """sum_i (target_i - score_i) a_i - softness_i a_i^2 / 2, which is at most the loss."""
        return float(np.sum(self._gains(duals, scores)))

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return self._gains(self.best_duals(scores), scores)

    def loss(self, scores: np.ndarray) -> float:
        return float(np.sum(self.losses(scores)))

    def _gains(self, duals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (self.target - scores - 0.5 * self.softness * duals) * duals
