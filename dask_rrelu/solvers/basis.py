"""Choosing landmarks, and an orthonormal basis of their span."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.partitions import Points, join, select
from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers.problem import DOUBLE, SINGLE, Problem

_EXPLAINED = {SINGLE: 1e-5, DOUBLE: 1e-10}  # a landmark with less of k(x, x) unexplained adds nothing
_REFILL_ROUNDS = 4
_REFILL_FLOPS = 2e10
_STRIP_ROWS = 2048
_THREADED_FLOPS = 1e10


def blas_for(flops: float) -> AbstractContextManager[None]:
    """Once woken, BLAS's threads spin for a tenth of a second and slow the next passes, so small work goes without."""
    return serial_blas() if flops < _THREADED_FLOPS else nullcontext()


@dataclass(frozen=True, eq=False)
class Basis:
    """K(landmarks, landmarks) = factor @ factor.T. In the coordinates w = factor.T @ beta, |f| is |w|."""

    landmarks: np.ndarray
    factor: np.ndarray
    spans: bool  # every row lies in the span, so nothing is lost against the exact kernel

    @property
    def suits_single(self) -> bool:
        """Whether the landmarks are independent enough for float32."""
        return bool(self.factor[-1, -1] ** 2 >= _EXPLAINED[SINGLE] * self.factor[0, 0] ** 2)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """The coordinates of the projection of a function, from its values at the landmarks."""
        return self._solve(values, "N")

    def coefficients(self, coordinates: np.ndarray) -> np.ndarray:
        return self._solve(coordinates, "T")

    def features(self, points: np.ndarray, profile: Profile, precision: str) -> np.ndarray:
        """The coordinates of each k(point, .), as columns."""
        return self._solve(profile.block(points, self.landmarks, precision).T, "N", overwrite=True)

    def _solve(self, right: np.ndarray, transpose: str, overwrite: bool = False) -> np.ndarray:
        factor = self.factor.astype(right.dtype, copy=False)
        return scipy.linalg.solve_triangular(factor, right, transpose, True, overwrite_b=overwrite, check_finite=False)


class _Candidates(NamedTuple):
    ranks: np.ndarray
    points: np.ndarray


def build_basis(problem: Problem, landmarks: np.ndarray, size: int, precision: str, seed: int) -> Basis:
    """Drop dependent landmarks, and if many go, refill from all rows by what the rest leave unexplained."""
    profile, explained = problem.kernel.profile, _EXPLAINED[precision]
    basis = _factorise(profile, landmarks, explained, size)
    for attempt in range(_REFILL_ROUNDS):
        rank = len(basis.landmarks)
        if rank >= 0.8 * size:
            break
        # A row's residual costs rank^2: look at every row if that costs no more than a few passes.
        affordable = max(_REFILL_FLOPS, 8.0 * problem.n_rows * size * landmarks.shape[1]) / rank**2
        share = min(1, affordable / problem.n_rows)
        arguments = profile, problem.rows.share(basis), 10 * explained, share, size, (seed, Draw.REFILL, attempt)
        found = problem.rows.reduce(_unexplained, _Lowest(size), *arguments)
        if not len(found.points):
            return Basis(basis.landmarks, basis.factor, spans=share == 1)
        basis = _factorise(profile, np.r_[basis.landmarks, found.points], explained, size)
    return basis


def distinct(points: np.ndarray) -> np.ndarray:
    """The first row of each distinct point, in order."""
    rows = np.ascontiguousarray(points).view(np.dtype((np.void, points.itemsize * points.shape[1])))
    return np.sort(np.unique(rows.ravel(), return_index=True)[1])


def _factorise(profile: Profile, landmarks: np.ndarray, explained: float, size: int) -> Basis:
    gram = profile.block(landmarks, landmarks, DOUBLE).T
    largest = gram.diagonal().max()
    if largest == 0:  # every point is the origin, and the kernel has no constant term
        return Basis(landmarks[:1], np.ones((1, 1)), spans=False)
    with blas_for(len(gram) ** 3):
        packed, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram, explained * largest, lower=1, overwrite_a=1)
    rank = min(rank, size)
    # Only the lower triangle is ever read.
    return Basis(landmarks[pivots[:rank] - 1], np.asfortranarray(packed[:rank, :rank]), spans=False)


def _unexplained(
    partition: Points, profile: Profile, basis: Basis, floor: float, share: float, size: int, seed: tuple[int, ...]
) -> _Candidates:
    """An exponential race: the lowest ranks are a draw in proportion to the unexplained k(x, x)."""
    draws = uniform(partition.ids, *seed) / share
    points, draws = partition.points[draws < 1], draws[draws < 1]
    residual = profile.at(np.square(points, dtype=float).sum(1))
    for start in range(0, len(points), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        residual[strip] -= np.square(basis.features(points[strip], profile, DOUBLE)).sum(0)
    new = residual > floor
    return _Lowest(size)(_Candidates(-np.log(draws[new]) / residual[new], points[new]))


class _Lowest:
    """Merges candidates, keeping the `size` distinct ones of lowest rank."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, *parts: _Candidates) -> _Candidates:
        candidates = join(parts)
        candidates = select(candidates, np.argsort(candidates.ranks))
        return select(candidates, distinct(candidates.points)[: self.size])
