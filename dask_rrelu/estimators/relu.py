"""The paper's reliable learner, to the letter."""

import os
from dataclasses import replace
from typing import Any

from dask_rrelu.core.errors import InputError, check_number
from dask_rrelu.estimators.bounded import NormBounded, ball_for_relu
from dask_rrelu.estimators.thresholded import ThresholdedMachine
from dask_rrelu.kernels import Kernel, Multinomial
from dask_rrelu.losses import Loss
from dask_rrelu.tuning.settings import Settings

_CONFIDENCE = 0.95


class ReliableReLU(NormBounded, ThresholdedMachine):
    """Problem 3 of Goel, Kanade, Klivans and Thaler (2017), for rows in the unit ball and labels in [0, 1]:

        minimise the loss on positive rows,  subject to f(x) <= epsilon on zero rows and |f|^2 <= norm_bound.

    The prediction is f clipped to [0, 1], or 0 where that is at most 2 * epsilon.

    Parameters
    ----------
    degree : of the multinomial kernel. Unset, it is that of the least-norm polynomial within epsilon of the ReLU.
    norm_bound : B, for the unscaled kernel. Unset, it is that polynomial's squared norm.
    sphere : "auto" maps any rows to the sphere, and divides the labels by the largest.

    docs/api.md explains the parameters that all estimators share.
    """

    _stored_name = "ReliableReLU"

    def __init__(
        self,
        epsilon: float = 0.05,
        degree: int | None = None,
        norm_bound: float | None = None,
        *,
        sphere: str = "given",
        kernel: Kernel | str = "auto",
        loss: Loss | str = "squared",
        solver: str = "auto",
        n_landmarks: int | None = None,
        tol: float = 1e-2,
        max_iter: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.epsilon, self.degree, self.norm_bound = epsilon, degree, norm_bound
        self.sphere, self.kernel, self.loss = sphere, kernel, loss
        self.solver, self.n_landmarks, self.tol, self.max_iter = solver, n_landmarks, tol, max_iter
        self.checkpoint, self.verbose, self.random_state = checkpoint, verbose, random_state

    def check_parameters(self) -> Settings:
        settings, epsilon = super().check_parameters(), check_number("epsilon", self.epsilon, 0, 0.5)
        kernel, bound = settings.kernel, settings.norm_bound
        if kernel is not None and self.degree is not None:
            raise InputError(f"degree is {self.degree!r}, but kernel is {kernel}. Drop one of the two.")
        if isinstance(kernel, Multinomial | None):
            kernel, bound = ball_for_relu(epsilon, kernel.degree if kernel else self.degree, bound)
        elif bound is None:
            raise InputError(f"norm_bound is None, but epsilon implies none for {kernel}. Give one, such as 10.")
        reliable: dict[str, Any] = {"zero_weight": 1.0, "zero_below": 0.0, "confidence": _CONFIDENCE}
        return replace(settings, kernel=kernel, norm_bound=bound, epsilon=epsilon, **reliable)

    @property
    def degree_(self) -> int | None:
        """None for a kernel other than the multinomial one."""
        return getattr(self.tuning_.kernel, "degree", None)

    @property
    def max_violation_(self) -> float:
        """The most by which a zero training row's score is over epsilon."""
        return self._feasibility.violation
