"""This package's two learners, on the points as they are given."""

from dask_rrelu import KernelRegressor, ReliableRegressor
from dask_rrelu.kernels import Network, Polynomial


def reliable(X, y, **settings):
    return ReliableRegressor(fpr=None, **_parameters(**settings)).fit(X, y).predict_raw


def kernel_ridge(X, y, **settings):
    return KernelRegressor(**_parameters(**settings)).fit(X, y).predict_raw


def _parameters(degree=None, depth=None, centres=None, iterations=None, **others):
    parameters = {
        "sphere": "given",
        "kernel": Network(depth) if depth else Polynomial.binomial(degree),
        "solver": "landmark" if centres else "dual",
        "n_landmarks": centres,
        "max_iter": iterations,
        "random_state": 0,
    }
    return {name: value for name, value in parameters.items() if value is not None} | others
