"""Kernel regression with a certified false-positive rate, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask_rrelu.data.naming import choose_features
    from dask_rrelu.data.stores import open_data
    from dask_rrelu.estimators.agnostic import KernelRegressor
    from dask_rrelu.estimators.correlation import ReLUCorrelation
    from dask_rrelu.estimators.evaluation import evaluate
    from dask_rrelu.estimators.loading import load
    from dask_rrelu.estimators.piecewise import MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer
    from dask_rrelu.estimators.reliable import ReliableRegressor
    from dask_rrelu.estimators.relu import ReliableReLU
    from dask_rrelu.estimators.reporting import make_report

__all__ = [
    "KernelRegressor",
    "MaxAffineRegressor",
    "ParametricReLU",
    "PiecewiseLinearTransfer",
    "ReLUCorrelation",
    "ReliableReLU",
    "ReliableRegressor",
    "choose_features",
    "evaluate",
    "load",
    "make_report",
    "open_data",
]

_HOMES = {
    "KernelRegressor": "estimators.agnostic",
    "MaxAffineRegressor": "estimators.piecewise",
    "ParametricReLU": "estimators.piecewise",
    "PiecewiseLinearTransfer": "estimators.piecewise",
    "ReLUCorrelation": "estimators.correlation",
    "ReliableReLU": "estimators.relu",
    "ReliableRegressor": "estimators.reliable",
    "choose_features": "data.naming",
    "evaluate": "estimators.evaluation",
    "load": "estimators.loading",
    "make_report": "estimators.reporting",
    "open_data": "data.stores",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `--help` instant and spares the workers scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
