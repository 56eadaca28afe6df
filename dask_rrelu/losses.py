"""The losses. Each is four numbers a row in one dual, so the solvers need know none of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dask_rrelu.core.errors import InputError, check_number
from dask_rrelu.core.terms import Terms

__all__ = ["Absolute", "Huber", "Loss", "Quantile", "Squared"]


class Loss(ABC):
    """A convex function of the residual y - f."""

    @abstractmethod
    def _numbers(self, label_scale: float) -> tuple[float, float, float]:
        """Softness, lower and upper for a row of weight 1 at ridge 1."""

    def terms(
        self, labels: np.ndarray, weights: np.ndarray, label_scale: float = 1, zero_weight: float | None = None
    ) -> Terms:
        """The rows' terms at ridge 1, for `labels` that were divided by `label_scale`.

        With a `zero_weight`, a zero label costs only where its score is above 0, and counts that many times.
        """
        softness, lower, upper = (np.full(len(labels), number, float) for number in self._numbers(label_scale))
        if zero_weight is not None:
            upper[labels == 0] = 0
            weights = np.where(labels == 0, zero_weight * weights, weights)
        return Terms(labels, softness, lower, upper).weighted(weights)


@dataclass(frozen=True)
class Squared(Loss):
    """(y - f)^2 / 2"""

    def _numbers(self, label_scale: float) -> tuple[float, float, float]:
        return 1, -np.inf, np.inf


@dataclass(frozen=True)
class Absolute(Loss):
    """|y - f|"""

    def _numbers(self, label_scale: float) -> tuple[float, float, float]:
        return 0, -1, 1


@dataclass(frozen=True)
class Huber(Loss):
    """(y - f)^2 / 2 within `width` of the label, in the label's units, and linear beyond."""

    width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", check_number("width", self.width, 0))

    def _numbers(self, label_scale: float) -> tuple[float, float, float]:
        return 1, -self.width / label_scale, self.width / label_scale


@dataclass(frozen=True)
class Quantile(Loss):
    """max(q (y - f), (q - 1) (y - f)), whose minimiser is the labels' q-quantile."""

    q: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", check_number("q", self.q, 0, 1))

    def _numbers(self, label_scale: float) -> tuple[float, float, float]:
        return 0, self.q - 1, self.q


def as_loss(loss: object) -> Loss:
    named = {"squared": Squared(), "absolute": Absolute()}
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in named:
        return named[loss]
    raise InputError(f"loss is {loss!r}; expected 'squared', 'absolute', Huber(width) or Quantile(q).")
