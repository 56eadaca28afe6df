"""The convex problems as cvxpy states them, on explicit features."""

import cvxpy as cp
import numpy as np

from dask_rrelu.losses import Huber, Quantile


def explicit_features(gram):
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values > 1e-11] * np.sqrt(values[values > 1e-11])


def convex_losses(loss, residual):
    if isinstance(loss, Huber):
        return cp.huber(residual, loss.width) / 2
    if isinstance(loss, Quantile):
        return cp.maximum(loss.q * residual, (loss.q - 1) * residual)
    return cp.abs(residual) if loss == "absolute" else cp.square(residual) / 2


def bounded_problem(features, y, weights, loss, bound, epsilon=None):
    """The paper's Problem 3 or, with no epsilon, its Problem 6."""
    w = cp.Variable(features.shape[1])
    fitted = np.full(len(y), True) if epsilon is None else y > 0
    limits = [cp.norm(w) <= bound**0.5] + ([] if fitted.all() else [features[~fitted] @ w <= epsilon])
    return cp.Problem(cp.Minimize(weights[fitted] @ convex_losses(loss, y[fitted] - features[fitted] @ w)), limits)
