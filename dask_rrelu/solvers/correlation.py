"""The closed form of Problem 4: in a ball, sum_i w_i y_i f(x_i) is largest along sum_i w_i y_i k(x_i, .)."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.partitions import Points, select
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.problem import DOUBLE, Problem


class _Pulls(NamedTuple):
    points: np.ndarray
    sizes: np.ndarray  # w_i y_i


def maximise_correlation(problem: Problem, bound: float, basis: Basis | None) -> tuple[Expansion, float]:
    """The best f with |f|^2 <= bound, on the landmarks' span or else on all rows, and the sum that it attains.

    `problem` has squared loss, at ridge 1. On landmarks this is one pass, and the client holds nothing for each row.
    """
    rows, profile = problem.rows.map(_pulls), problem.kernel.profile
    if basis is None:
        pulls = rows.concat(select, slice(None))
        centres, coefficients = pulls
        norm = np.sqrt(max(0, rows.sum(_match, profile, rows.share(pulls))))
    else:
        coordinates = basis.whiten(rows.sum(_at, profile, rows.share(basis.landmarks)))
        centres, coefficients, norm = basis.landmarks, basis.coefficients(coordinates), np.linalg.norm(coordinates)
    factor = np.sqrt(bound) / norm if norm else 0
    return Expansion(problem.kernel, centres, factor * coefficients, DOUBLE), float(np.sqrt(bound) * norm)


def _pulls(partition: Points) -> _Pulls:
    return _Pulls(partition.points, partition.terms.target / partition.terms.softness)


def _at(pulls: _Pulls, profile: Profile, points: np.ndarray) -> np.ndarray:
    return profile.product(points, pulls.points, pulls.sizes, DOUBLE)


def _match(own: _Pulls, profile: Profile, pulls: _Pulls) -> float:
    return float(own.sizes @ _at(pulls, profile, own.points))
