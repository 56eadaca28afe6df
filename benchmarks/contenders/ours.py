"""This package's two learners, on the points as they are given."""

from math import comb

from dask_rrelu import KernelRegressor, ReliableRegressor
from dask_rrelu.kernels import Polynomial


def reliable(X, y, **settings):
    return ReliableRegressor(fpr=None, **_parameters(**settings)).fit(X, y).predict_raw


def kernel_ridge(X, y, **settings):
    return KernelRegressor(**_parameters(**settings)).fit(X, y).predict_raw


def _parameters(degree, centres=None, iterations=None, **others):
    parameters = {
        "sphere": "given",
        "kernel": Polynomial([comb(degree, j) for j in range(degree + 1)]),
        "solver": "landmark" if centres else "dual",
        "n_landmarks": centres,
        "max_iter": iterations,
        "random_state": 0,
    }
    return {name: value for name, value in parameters.items() if value is not None} | others
