"""The paper's bounds on the norm and on the sample size, with a plain word on when they say nothing."""

import math
from dataclasses import dataclass

import numpy as np

from dask_rrelu.core.errors import InputError, check_count, check_number
from dask_rrelu.theory.polynomials import LEAST_EPSILON, Approximation, least_norm_relu

_MOST_ROWS = 1e12  # terabytes for the labels alone


@dataclass(frozen=True)
class Guarantee:
    """Theorem 26: what Problem 3 with these settings promises, given `n_rows` independent rows.

    With probability 1 - `delta`, Pr[h > 0 and y = 0] <= `epsilon`, and the loss on positive rows is within
    `excess_loss` of that of the best target with no false positives.
    """

    n_rows: float
    epsilon: float
    excess_loss: float
    delta: float
    degree: int
    norm_bound: float
    zero_predictor_loss: float

    @property
    def vacuous(self) -> bool:
        """Whether always predicting 0 promises as much, or no data set is that large."""
        return self.excess_loss >= self.zero_predictor_loss or self.n_rows > _MOST_ROWS

    def __str__(self) -> str:
        promise = (
            f"With {self.n_rows:.2g} rows, degree {self.degree} and B = {self.norm_bound:.3g}, false positives are at "
            f"most {self.epsilon:.3g} of all rows and the excess loss at most {self.excess_loss:.3g}, with "
            f"probability {1 - self.delta:g}."
        )
        if self.n_rows > _MOST_ROWS:
            return f"{promise} This is vacuous: no data set has that many rows. Certify on held-out rows instead."
        if self.vacuous:
            return (
                f"{promise} The bound on the loss is vacuous: always predicting 0 loses at most "
                f"{self.zero_predictor_loss:.3g}."
            )
        return f"{promise} The bound on the loss is of use only if predicting 0 loses more than {self.excess_loss:.3g}."


def sample_size(
    epsilon: float,
    degree: int | None = None,
    norm_bound: float | None = None,
    *,
    delta: float = 0.05,
    lipschitz: float = 2.0,
    loss_bound: float = 1.0,
    zero_predictor_loss: float | None = None,
) -> Guarantee:
    """The rows that equation 8 asks for, and what they buy. The defaults describe squared loss on [0, 1].

    With no `norm_bound`, B and the degree come from the least-norm polynomial. For a kernel with k(x, x) = 1, such as
    `Network`, pass `degree=0`. `zero_predictor_loss`, the mean loss of 0 on your labels, sharpens `vacuous`.
    """
    epsilon, delta = check_number("epsilon", epsilon, 0, 0.5), check_number("delta", delta, 0, 1)
    lipschitz, loss_bound = check_number("lipschitz", lipschitz, 0), check_number("loss_bound", loss_bound, 0)
    if norm_bound is None:
        found = least_norm_relu(epsilon, degree)
        degree, norm_bound = found.degree, found.squared_norm
    degree, norm_bound = check_count("degree", degree, 0, 10**6), check_number("norm_bound", norm_bound, 0)
    trivial = loss_bound if zero_predictor_loss is None else zero_predictor_loss
    trivial = check_number("zero_predictor_loss", trivial, 0, closed=True)
    complexity = 8 * max(lipschitz, 1 / epsilon) * math.sqrt((degree + 1) * norm_bound)
    # Each of the two inequalities may fail, so each gets half of delta.
    root = (complexity + max(loss_bound, 1) * math.sqrt(2 * math.log(2 / delta))) / epsilon
    n_rows = float(np.ceil(root * root))
    return Guarantee(n_rows, epsilon, (2 + 3 * lipschitz) * epsilon, delta, degree, norm_bound, trivial)


def best_guarantee(n_rows: float, **options: float) -> Guarantee:
    """The inverse of `sample_size`, whose keywords it takes: the least epsilon, to 0.1%, that `n_rows` support."""
    n_rows = check_number("n_rows", n_rows, 0)
    low, high = LEAST_EPSILON["relu"], 0.499
    best = sample_size(high, None, None, **options)
    if best.n_rows > n_rows:
        raise InputError(
            f"n_rows is {n_rows:g}, and the bound is vacuous under {best.n_rows:,.0f} rows: epsilon would reach 1/2, "
            "where every prediction is 0. Certify on held-out rows instead."
        )
    while high > 1.001 * low:
        middle = math.sqrt(low * high)
        if (found := sample_size(middle, None, None, **options)).n_rows <= n_rows:
            best, high = found, middle
        else:
            low = middle
    return best


def worst_case_norm(degree: int) -> float:
    """Lemma 23: B for any polynomial of this degree that is bounded by 1. It is far above `least_norm`'s."""
    degree = check_count("degree", degree, 1, 128)
    return (degree + 1) * (4 * math.e) ** (2 * degree)


def network_norm(activation: Approximation, depth: int, weight_bound: float, input_bound: float = 1.0) -> float:
    """B under `Network(depth)` for networks with this polynomial as their activation; infinity if float64 overflows.

    First-layer rows have an l2 norm of at most `input_bound`, and later rows an l1 norm of at most `weight_bound`.
    This is Lemma 1 of Zhang, Lee and Jordan (2016). From depth 2 on, it makes equation 8 vacuous.
    """
    weight_bound = check_number("weight_bound", weight_bound, 0)
    squared, powers = (
        np.float64(check_number("input_bound", input_bound, 0)) ** 2,
        np.flatnonzero(activation.coefficients),
    )
    for _ in range(check_count("depth", depth, 1, 64)):
        with np.errstate(over="ignore"):
            squared = 2 * weight_bound**2 * np.sum(activation.coefficients[powers] ** 2 * (2 * squared) ** powers)
    return float(squared)
