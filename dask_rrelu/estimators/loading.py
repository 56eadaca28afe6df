"""Reading a saved model."""

import os

from dask_rrelu.core.errors import InputError
from dask_rrelu.estimators.agnostic import KernelRegressor
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.correlation import ReLUCorrelation
from dask_rrelu.estimators.piecewise import MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer
from dask_rrelu.estimators.reliable import ReliableRegressor
from dask_rrelu.estimators.relu import ReliableReLU
from dask_rrelu.estimators.stored_types import MODEL_TYPES
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.models import read_model

_KINDS: tuple[type[KernelMachine], ...] = (
    ReliableRegressor,
    ReliableReLU,
    KernelRegressor,
    MaxAffineRegressor,
    ParametricReLU,
    PiecewiseLinearTransfer,
    ReLUCorrelation,
)
ESTIMATORS = {kind.__name__: kind for kind in _KINDS}


def load(path: str | os.PathLike[str]) -> KernelMachine:
    """The estimator that `save` wrote to `path`. Loading runs no code from the store."""
    content = read_model(Location(path), MODEL_TYPES)
    if content["estimator"] not in ESTIMATORS:
        raise InputError(f"This release lacks the {content['estimator']} at {Location(path)}. Upgrade dask-rrelu.")
    estimator = ESTIMATORS[content["estimator"]](**content["parameters"])
    estimator.fitted_ = content["fitted"]
    return estimator
