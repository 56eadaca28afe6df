"""Where the landmark solver starts: landmarks drawn from the rows that matter, and a first function."""

from dataclasses import replace

import numpy as np

from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.partitions import Points, select
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.solvers.basis import Basis, build_basis, distinct
from dask_rrelu.solvers.dual import solve_dual
from dask_rrelu.solvers.problem import SINGLE, Control, Problem

_PILOT_ROWS = 4  # a landmark
_CANDIDATES = 12  # a landmark
_UNIFORM_SHARE = 0.1
_PILOT_SOFTNESS = 0.3  # with less, two epochs leave the pilot wild between its rows


def pilot(problem: Problem, size: int, seed: int) -> Expansion:
    """A rough solution of the dual on a few distinct rows."""
    rows = _distinct_head(problem.sample, min(max(_PILOT_ROWS * size, 1500), 8000))
    terms = rows.terms.anchored(0, problem.first_sigma())
    rows = rows._replace(terms=terms._replace(softness=terms.softness.clip(min=_PILOT_SOFTNESS)))
    few = Problem(in_memory(rows, len(rows.ids), problem.n_threads), len(rows.ids), rows, problem.kernel)
    return solve_dual(few, Control(tol=0.5, max_iter=2, seed=seed)).expansion


def choose_basis(
    problem: Problem, size: int, guide: Expansion, control: Control, kept: np.ndarray | None = None
) -> Basis:
    """`size` landmarks, beginning with `kept`. New ones are drawn mostly by their dual variables under `guide`."""
    rows, sigma = _distinct_head(problem.sample, _CANDIDATES * size), problem.first_sigma()
    scores = in_memory(rows.points, len(rows.ids), problem.n_threads).concat(replace(guide, precision=SINGLE))
    importance = np.abs(rows.terms.anchored(0, sigma).best_duals(scores))
    share = _UNIFORM_SHARE / len(scores) + (1 - _UNIFORM_SHARE) * importance / (importance.sum() or 1)
    # An exponential race draws without replacement.
    drawn = rows.points[np.argsort(-np.log(uniform(rows.ids, control.seed, Draw.LANDMARKS, size)) / share)[:size]]
    if kept is not None:
        drawn = np.r_[kept, drawn]
        drawn = drawn[distinct(drawn)[:size]]
    return build_basis(problem, drawn, size, problem.precision(sigma, control.tol), control.seed)


def _distinct_head(sample: Points, size: int) -> Points:
    head = select(sample, slice(size))
    first = distinct(head.points)
    return select(head, first) if 2 * len(first) > len(head.ids) else select(sample, distinct(sample.points)[:size])
