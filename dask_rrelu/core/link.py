"""The increasing function that turns a kernel machine's output into an amount."""

from dataclasses import dataclass

import numpy as np

_KNOT_QUANTILES = np.array([0.2, 0.6, 0.05, 0.8, 0.4, 0.93])  # the most useful first
_BEND_KNOTS = np.array([0, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16])
_KNOT_DIGITS = 9  # closer knots would give a slope made of rounding
_ROWS_A_PIECE = 40
_LEAST_SLOPE = 0.05  # keeps the order of outputs, and so the threshold's meaning
_PRIOR_ROWS = 20  # how many rows' worth of evidence says that the link is the identity


@dataclass(frozen=True, eq=False)
class Link:
    """Piecewise linear through (knots, values), and straight on beyond both ends."""

    knots: np.ndarray
    values: np.ndarray

    @classmethod
    def identity(cls) -> "Link":
        return cls(np.array([0.0, 1.0]), np.array([0.0, 1.0]))

    def in_units(self, scale: float, offset: float) -> "Link":
        return Link(self.knots, self.values * scale + offset)

    def inverse(self) -> "Link":
        return Link(self.values, self.knots)

    def then(self, outer: "Link") -> "Link":
        """outer(self(x))."""
        knots = np.unique(np.r_[self.knots, self.inverse()(outer.knots)].round(_KNOT_DIGITS))
        return Link(knots, outer(self(knots)))

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        piece = np.searchsorted(self.knots[1:-1], outputs)
        slopes = np.diff(self.values) / np.diff(self.knots)
        return self.values[piece] + slopes[piece] * (outputs - self.knots[piece])


def bent(strength: float) -> Link:
    """About y + strength * y / (1 + y), scaled to keep 0 and 1. It spreads small labels out, and ends straight."""
    if not strength:
        return Link.identity()
    return Link(
        np.r_[-1, _BEND_KNOTS], np.r_[-1, _BEND_KNOTS * (1 + strength / (1 + _BEND_KNOTS)) / (1 + strength / 2)]
    )


def fit_link(outputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Link:
    """Least squares on positive outputs, through the origin, so that the sign of a score is kept.

    Zero rows pull the outputs down; the link gives positive rows their amounts back.
    """
    from scipy.optimize import nnls  # workers that only predict never need it

    n_knots = min(len(_KNOT_QUANTILES), len(outputs) // _ROWS_A_PIECE - 1)
    if n_knots < 1:
        return Link.identity()
    knots = np.r_[0, np.unique(np.quantile(outputs, _KNOT_QUANTILES[:n_knots]))]
    lengths = (outputs[:, None] - knots).clip(0, np.r_[np.diff(knots), np.inf])
    root = np.sqrt(weights / weights.mean())
    # Each slope is drawn towards 1, as by a few rows that reach as far into its piece as the real ones do.
    prior = np.sqrt(_PRIOR_ROWS * np.square(lengths).sum(0) / np.count_nonzero(lengths, axis=0).clip(min=1)) + 1e-12
    design, wanted = np.r_[lengths * root[:, None], np.diag(prior)], np.r_[labels * root, prior]
    slopes = _LEAST_SLOPE + nnls(design, wanted - _LEAST_SLOPE * design.sum(1))[0]
    knots = np.r_[-1, knots, knots[-1] + 1]
    return Link(knots, np.r_[-1, 0, np.cumsum(slopes * np.diff(knots[1:]))])
