"""An estimator's parameters, checked."""

from dataclasses import dataclass

from dask_rrelu.kernels import Kernel
from dask_rrelu.losses import Loss

MAX_LANDMARKS = 32_768


@dataclass(frozen=True)
class Settings:
    """None stands for "auto", except where a comment says otherwise."""

    kernel: Kernel | None
    ridge: float | None
    solver: str | None
    n_landmarks: int | None
    given_sphere: bool
    loss: Loss
    tol: float
    max_iter: int
    zero_weight: float | None = None  # None for the agnostic learner, whose zeros are labels like any other
    zero_below: float | None = None  # likewise
    fpr: float | None = None  # None for no certificate
    confidence: float | None = None  # None for an estimate
    clip: tuple[float, float] | None = None  # the agnostic learner's, if it has one
    norm_bound: float | None = None  # on |f|^2 for the unscaled kernel, in place of a ridge
    epsilon: float | None = None  # the most that a zero row may score, if it is a hard constraint

    @property
    def reliable(self) -> bool:
        return self.zero_weight is not None
