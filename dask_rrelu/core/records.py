"""The plain results that users read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, Pr[prediction > 0 | label = 0] is at most `fpr` on data like the held-out data.

    With `confidence=None`, the threshold is an estimate and promises nothing.
    """

    fpr: float
    confidence: float | None
    threshold: float  # in the label's units
    n_zeros: int  # the held-out zero rows behind it
    exact: bool  # False for groups, whose bound is asymptotic, and for an estimate
    n_groups: int | None = None


@dataclass(frozen=True, eq=False)
class Curve:
    """What each false-positive rate buys, measured on the held-out rows. These are estimates, not certificates."""

    rate: np.ndarray
    threshold: np.ndarray
    positive_loss: np.ndarray
    recall: np.ndarray
    zero_predictor_loss: float


@dataclass(frozen=True)
class Step:
    """A solver's state after one epoch of the dual, or one step on landmarks."""

    iteration: int
    gap: float  # the duality gap over the objective
    objective: float  # divided by the ridge, for the scaled labels
    seconds: float
    entries: float  # kernel values computed so far


@dataclass(frozen=True)
class Convergence:
    """How the solver ended. A landmark solver's gap covers the span of its landmarks only."""

    solver: str
    converged: bool
    gap: float
    history: tuple[Step, ...] = field(repr=False)


@dataclass(frozen=True)
class Trial:
    """One candidate fit. Its loss is on the validation rows, over the zero predictor's."""

    stage: str
    kernel: Any
    ridge: float
    n_landmarks: int
    n_columns: int  # of the points on the sphere
    n_rows: int
    loss: float


@dataclass(frozen=True)
class Tuning:
    """The settings of the final fit, whether chosen or given, and every candidate that was tried."""

    kernel: Any
    ridge: float
    n_landmarks: int | None  # None for the exact kernel
    n_columns: int
    trials: tuple[Trial, ...] = field(repr=False)


@dataclass(frozen=True)
class RowCounts:
    """Where the rows of a fit went."""

    training: int
    held_out: int
    unlabelled: int
    weightless: int


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Evaluation:
    """A model's results on labelled rows. Losses are squared errors, divided by all scored rows.

    For a model with no threshold, `positive_loss` covers all rows, and what concerns false positives is None.
    """

    false_positive_rate: Interval | None  # among zero rows
    joint_false_positive_rate: Interval | None  # among all rows
    positive_loss: Interval
    zero_predictor_loss: float
    recall: float | None
    precision: float | None
    total_ratio: float  # the predicted sum over the true sum
    verdict: str | None  # on the certificate: "consistent", "inconclusive" or "violated"
    n_rows: int
    n_zeros: int
    n_unlabelled: int
    n_unscored: int  # labelled rows whose prediction is NaN
    segments: dict[Any, "Evaluation"] = field(default_factory=dict, repr=False)


class Axis(NamedTuple):
    """One dimension of a grid."""

    name: str
    values: np.ndarray  # its coordinate, or else 0, 1, 2...
    units: str | None
    is_time: bool
