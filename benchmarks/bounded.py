"""The paper's Problem 3 beside Clarabel on one core, and on a million rows.

python -m benchmarks.bounded [clarabel | large]
"""

import sys
from functools import partial

import cvxpy as cp
import dask
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import seconds
from dask_rrelu import ReliableReLU
from dask_rrelu.kernels import Multinomial
from tests.oracles import bounded_problem, explicit_features
from tests.test_bounded import noisy_relu

_DEGREE, _EPSILON = 4, 0.05


def against_clarabel() -> None:
    X, y = noisy_relu(1500, 10)
    # Clarabel gets features of the kernel's rank for free, and only its solve is timed.
    features = explicit_features((_DEGREE + 1) * Multinomial(_DEGREE)(X, X))
    for name, bound in [("slack", 1000), ("tight", 1)]:
        model = ReliableReLU(_EPSILON, _DEGREE, bound, tol=1e-6, random_state=0)
        problem = bounded_problem(features, y, np.ones(len(y)), "squared", bound, _EPSILON)
        with threadpool_limits(1), dask.config.set(num_workers=1):
            ours, least = seconds(partial(model.fit, X, y), 3), problem.solve(cp.CLARABEL, max_threads=1)
        theirs, loss = problem.solver_stats.solve_time, np.sum((model.predict_raw(X) - y)[y > 0] ** 2) / 2
        print(
            f"{name}: {ours:.2f} s against {theirs:.1f} s, {theirs / ours:.0f}x. Loss {loss:.6f} against {least:.6f}, "
            f"where 0 loses {y @ y / 2:.1f}; squared norm {model.squared_norm_:.4g} of {bound}"
        )


def large() -> None:
    for stray_zeros in (0, 0.001):
        X, y = noisy_relu(1_000_000, 5, stray_zeros=stray_zeros)
        model = ReliableReLU(_EPSILON, tol=1e-3, random_state=0)
        took = seconds(partial(model.fit, X, y))
        print(f"1M rows, {stray_zeros:.1%} of positive labels zeroed: {took:.1f} s\n{model.summary()}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["clarabel", "large"]:
        {"clarabel": against_clarabel, "large": large}[part]()
