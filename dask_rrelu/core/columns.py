"""Features as columns of comparable size, whatever their units, offsets, skew or outliers."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dask_rrelu.core.jit import compiled, operand

_KNOTS = 64
_VALUE_LIMIT = 40  # standard deviations
_LARGEST = np.finfo(float).max / 2
_TRIM = 0.001
_ALREADY_NORMAL = 0.998  # as in embeddings, where ranks would only repeat the values
_RESOLUTION = 2.0**-14  # hides the rounding that a change of units brings, which tuning would amplify
_BUMP_RANKS, _RAMP_RANKS = ndtr(np.linspace(-2.2, 2.2, 8)), np.linspace(0.002, 0.998, 25)


class Encoding(NamedTuple):
    knots: np.ndarray
    values: np.ndarray
    missing: float = 0.0


@dataclass(frozen=True, eq=False)
class Columns:
    """Column j is a piecewise-linear function of feature sources[j], flat beyond its first and last knot."""

    sources: np.ndarray
    starts: np.ndarray  # column j owns knots[starts[j] : starts[j + 1]]
    knots: np.ndarray
    values: np.ndarray
    missing: np.ndarray  # each column's value where its feature is NaN

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The (rows, columns) float32 table."""
        arrays = features, self.sources, self.starts, self.knots, self.values, self.missing
        return _interpolate(*map(operand, arrays))


def fit_columns(sample: np.ndarray, had_nan: np.ndarray, ready: Mapping[int, list[Encoding]]) -> Columns:
    """A numeric feature by rank and by value, a two-valued one once, a constant one never, and an indicator for NaN.

    The features in `ready` bring their own encodings.
    """
    sources: list[int] = []
    encodings: list[Encoding] = []
    for feature, values in enumerate(np.sort(sample.T.astype(float, order="C"))):
        known = values[~np.isnan(values)]
        found = list(ready[feature]) if feature in ready else _encode(known)
        if had_nan[feature]:
            share = 1 - len(known) / len(values)
            found.append(Encoding(np.array([0.0, 1]), np.full(2, -share), 1 - share))
        sources += [feature] * len(found)
        encodings += found
    return _gather(sources, encodings)


def bumps(values: np.ndarray) -> list[Encoding]:
    """One bump for each range of ranks.

    A linear map of bumps is any piecewise-linear function of the feature, so learning the map shapes the feature.
    """
    known, knots = _knots_at(values, _BUMP_RANKS)
    return [_centred(knots, peak, known) for peak in np.eye(len(knots))]


def ramps(values: np.ndarray) -> list[Encoding]:
    """One ramp over each range of ranks. They span as much as bumps, and descent on them finds smooth shapes first."""
    known, knots = _knots_at(values, _RAMP_RANKS)
    return [_centred(np.array(span), np.array([0.0, 1]), known) for span in pairwise(knots)]


def widened(columns: Columns, more: Mapping[int, list[Encoding]]) -> Columns:
    """With `more` encodings of some features."""
    spans = zip(pairwise(columns.starts), columns.missing, strict=True)
    encodings = [Encoding(columns.knots[a:b], columns.values[a:b], fill) for (a, b), fill in spans]
    sources = columns.sources.tolist()
    for feature, found in more.items():
        sources += [feature] * len(found)
        encodings += found
    return _gather(sources, encodings)


def _knots_at(values: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values less NaN, and their distinct quantiles, or none if a straight line would do."""
    known = values[~np.isnan(values)].astype(float)
    knots = np.unique(np.quantile(known, ranks, method="lower")) if len(known) else known
    return known, knots if len(knots) > 2 else knots[:0]


def _centred(knots: np.ndarray, heights: np.ndarray, known: np.ndarray) -> Encoding:
    return Encoding(knots, heights - np.interp(known, knots, heights).mean())


def _gather(sources: list[int], encodings: list[Encoding]) -> Columns:
    return Columns(
        np.array(sources, np.int64),
        np.cumsum([0, *(len(encoding.knots) for encoding in encodings)]),
        np.concatenate([[], *(encoding.knots for encoding in encodings)]),
        np.concatenate([[], *(encoding.values for encoding in encodings)]),
        np.array([encoding.missing for encoding in encodings], float),
    )


def _encode(ordered: np.ndarray) -> list[Encoding]:
    if not len(ordered) or ordered[0] == ordered[-1]:
        return []
    n, ends = len(ordered), ordered[[0, -1]]
    n_high = n - np.searchsorted(ordered, ends[1])
    if np.searchsorted(ordered, ends[0], "right") + n_high == n:
        return [Encoding(ends, np.array([0, 1]) - n_high / n)]
    trim = max(1, int(_TRIM * n)) if n >= 20 else 0
    low, high = ordered[trim], ordered[-1 - trim]
    tame = ordered.clip(low, high) if low < high else ordered
    by_value, by_rank = _standard_scores(tame), _normal_scores(tame)
    normal = np.interp(tame, by_rank.knots, by_rank.values)
    if np.corrcoef(normal, np.interp(tame, by_value.knots, by_value.values))[0, 1] > _ALREADY_NORMAL:
        return [by_value._replace(values=by_value.values * 2**0.5)]  # with the weight of both
    # A feature that is nearly always one value has a small spread of ranks, which must not be blown up.
    by_rank = Encoding(by_rank.knots, (by_rank.values - normal.mean()) / max(normal.std(), 0.5))
    return [by_rank, by_value]


def _standard_scores(ordered: np.ndarray) -> Encoding:
    size = np.abs(ordered[[0, -1]]).max()  # squares of the values themselves can overflow or vanish
    mean, spread = np.mean(ordered / size), np.std(ordered / size)
    reach = _LARGEST / max(size, 1)
    ends = np.clip(mean + np.array([-_VALUE_LIMIT, _VALUE_LIMIT]) * spread, -reach, reach)
    return Encoding(ends * size, (ends - mean) / spread)


def _normal_scores(ordered: np.ndarray) -> Encoding:
    n = len(ordered)
    reach = -ndtri(1 / (n + 1))
    knots = np.unique(
        ordered[(ndtr(np.linspace(-reach, reach, _KNOTS)) * (n + 1) - 1).round().astype(int).clip(0, n - 1)]
    )
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    return Encoding(knots, ndtri((ranks + 1) / (2 * n + 2)))


@compiled()
def _interpolate(
    features: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    values: np.ndarray,
    missing: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(features), len(sources)), np.float32)
    inputs, below, results = np.empty(128), np.empty(128, np.uintp), np.empty(128, np.float32)
    for first in range(0, len(features), len(inputs)):
        count = min(len(inputs), len(features) - first)
        for column, source in enumerate(sources):
            start, span, fill = starts[column], starts[column + 1] - starts[column] - 1, missing[column]
            low, high, bottom, top = knots[start], knots[start + span], values[start], values[start + span]
            if column == 0 or source != sources[column - 1]:
                for i in range(count):
                    inputs[i] = features[first + i, source]
            if span == 1:  # most columns are ramps, which need no search and so run in vectors
                for i in range(count):
                    results[i] = _on_line(inputs[i], low, high, bottom, top, fill)
            else:
                # Many rows' binary searches advance together, with no branch to mispredict.
                below[:] = start
                while span > 1:
                    half = np.uintp(span // 2)
                    for i in range(count):
                        below[i] += half * np.uintp(knots[below[i] + half] <= inputs[i])
                    span -= span // 2
                for i in range(count):
                    left, right = below[i], below[i] + np.uintp(1)
                    results[i] = _on_line(inputs[i], knots[left], knots[right], values[left], values[right], fill)
            for i in range(count):
                out[first + i, column] = results[i]
    return out


@compiled()
def _on_line(x: float, low: float, high: float, bottom: float, top: float, fill: float) -> float:
    value = bottom + (min(max(x, low), high) - low) / (high - low) * (top - bottom)
    return float(np.rint((fill if np.isnan(x) else value) / _RESOLUTION) * _RESOLUTION)
