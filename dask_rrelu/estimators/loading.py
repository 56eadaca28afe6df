"""Reading a saved model."""

import os

from dask_rrelu.core.errors import InputError
from dask_rrelu.estimators.agnostic import KernelRegressor
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.correlation import ReLUCorrelation
from dask_rrelu.estimators.piecewise import MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer
from dask_rrelu.estimators.predicting import StoredModel
from dask_rrelu.estimators.reliable import ReliableRegressor
from dask_rrelu.estimators.relu import ReliableReLU
from dask_rrelu.storage.locations import Location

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
    stored = StoredModel(path)
    kind = ESTIMATORS.get(stored.estimator)
    if kind is None or stored.parameters.keys() - kind().get_params().keys():
        raise InputError(f"The {stored.estimator} at {Location(path)} comes from a newer release. Upgrade dask-rrelu.")
    estimator = kind(**stored.parameters)
    estimator.fitted_ = stored.fitted_
    return estimator
