"""When the landmark solver samples its Hessian, from how many rows, and what it keeps of the last one."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import select
from dask_rrelu.solvers.basis import Basis
from dask_rrelu.solvers.curvature import Curvature, Pair, Part
from dask_rrelu.solvers.passes import Iterate, PassSums, Rates, recount, sample_curved
from dask_rrelu.solvers.problem import DOUBLE, Problem

MOST_HESSIAN_BYTES, _HESSIAN_FLOPS = 32e6, 3e11
_HESSIAN_ROWS = 3, 10, 100  # a landmark: the least, the usual and the most
_IDLE_ROWS = 0.15  # a curved row of the sample
_KEPT_SHARE = 0.25  # of the rows that a new sample would have
_PATIENCE = 2  # Hessians, after which corners are treated as jagged
_JAGGED_ROWS = 3  # a landmark
_MISLED = 5  # a Hessian from a wild start, where few rows were curved, is too small by more than this


class _Kept(NamedTuple):
    always: Part
    others: Part
    share: float  # of `always` that is sure to be a part of the true Hessian
    pairs: list[Pair]


# Solves on one basis differ by their ridge and by some rows, so each starts from the Hessian of the last.
_kept: WeakKeyDictionary[Basis, _Kept] = WeakKeyDictionary()


class Hessians:
    def __init__(self, problem: Problem, basis: Basis, landmarks: Any, seed: int) -> None:
        """`landmarks` are the basis's, shared with the cluster."""
        self.problem, self.basis, self.landmarks, self.seed = problem, basis, landmarks, seed
        self.current: Curvature | None = None
        self.n_sampled = 0
        self.work = 0.0  # the rows of all passes since it was sampled
        rank, n_columns = basis.landmarks.shape
        self.row_cost = rank / (n_columns + 16)  # of a row in the Hessian, over a row in a pass
        one_pass = problem.n_rows / self.row_cost
        least, usual, most = (rank * rows for rows in _HESSIAN_ROWS)
        self.most_rows = max(usual, min(most, MOST_HESSIAN_BYTES / (4 * n_columns)))
        # More rows save passes, but this process factorises them alone, however large the cluster is.
        extra = min(one_pass / 4, _HESSIAN_FLOPS / (2 * rank**2))
        self.size = min(max(2048, least, min(one_pass, usual), extra), self.most_rows)

    def is_jagged(self, iterate: Iterate, sums: PassSums) -> bool:
        """Whether so few rows lie in their corners that each one matters, and only Newton's method will do."""
        few = sums.n_curved * self.problem.n_rows < _JAGGED_ROWS * len(self.basis.landmarks) * sums.n_rows
        return self.problem.sharp or (iterate.sigmas[-1] > 0 and (few or self.n_sampled > _PATIENCE))

    def at(self, iterate: Iterate, sums: PassSums, step: int) -> Curvature:
        """The Hessian is sampled anew, from more rows, once the passes since the last have outcost it."""
        n_rows, stale, jagged = self.problem.n_rows, self.current, self.is_jagged(iterate, sums)
        n_curved = max(1.0, sums.n_curved * n_rows / max(1, sums.n_rows))
        cost = (min(self.size, n_curved) + len(self.basis.landmarks) / 3) * self.row_cost
        cost += min(1, self.size / n_curved) * n_rows
        if stale:
            misled = sums.curvature > _MISLED * (stale.always.curvature.sum() + stale.others.curvature.sum())
            if self.work < (cost / 10 if misled else cost / 2 if jagged else 3 * cost + 4 * n_rows):
                return stale
            self.size = min((1.25 if jagged or misled else 2) * self.size, self.most_rows)
        pairs = stale.pairs if stale and self.size < n_curved and not jagged else []
        # A path's round starts afresh, so that a checkpoint resumes it to the same end.
        recalls = jagged if self.n_sampled else not self.problem.sharp
        kept = self._recall(iterate.precision, 0 if self.n_sampled else self.size / n_curved) if recalls else None
        self.current, self.work, stale = None, 0, None
        rates = self._rates(sums, n_curved, jagged)
        try:
            if kept is None or jagged:
                kept = self._sample(iterate, rates, step, kept)._replace(pairs=pairs)
            self.current = Curvature(*kept)
        except np.linalg.LinAlgError:
            kept = self._sample(iterate._replace(precision=DOUBLE), rates, step, None)._replace(pairs=pairs)
            self.current = Curvature(*kept)
        _kept[self.basis] = kept
        self.n_sampled += 1
        return self.current

    def _rates(self, sums: PassSums, n_curved: float, jagged: bool) -> Rates:
        if self.size >= n_curved:
            return Rates(1, 0, 0)
        idle = 0 if jagged else _IDLE_ROWS * n_curved / max(1, self.problem.n_rows - n_curved)
        return Rates(0.5 * self.size / n_curved, 0.5 * self.size / (sums.curvature or np.inf), idle)

    def _recall(self, precision: str, rate: float) -> _Kept | None:
        """The last Hessian at this problem's scale, if the problem has all of its always-curved rows.

        They must not be far fewer than a new sample at this `rate` would have.
        """
        if (kept := _kept.pop(self.basis, None)) is None:
            return None
        always = kept.always
        if not len(always.ids) or (precision == DOUBLE and always.matrix.dtype != DOUBLE):
            return None
        n_rows, total, curvature = self.problem.rows.sum(recount, always.ids)
        if not curvature.all() or len(always.ids) < _KEPT_SHARE * min(1, rate) * n_rows:
            return None
        factor = total / always.curvature.sum()
        share = float(np.min(curvature / always.curvature)) / factor
        pairs = [(step, step + factor * (change - step)) for step, change in kept.pairs]
        return _Kept(always.times(factor), kept.others.times(factor), share, pairs)

    def _sample(self, iterate: Iterate, rates: Rates, step: int, kept: _Kept | None) -> _Kept:
        seed = self.seed, Draw.HESSIAN, step
        rows = self.problem.rows.concat(sample_curved, self.landmarks, iterate, rates, not kept, seed)
        always, others = (
            Part.of(select(rows, side), self.basis, iterate.profile, iterate.precision)
            for side in (rows.always, ~rows.always)
        )
        return kept._replace(others=others) if kept else _Kept(always, others, min(always.probability, default=0), [])
