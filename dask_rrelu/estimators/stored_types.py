"""The records that stores may hold. Their names and fields are part of the formats in docs/storage.md."""

from dask_rrelu.core.columns import Columns
from dask_rrelu.core.link import Link
from dask_rrelu.core.records import Certificate, Convergence, Curve, RowCounts, Step, Trial, Tuning
from dask_rrelu.estimators.training import Fitted
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.piecewise import PiecewiseLinear
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.kernels.sphere import GivenSphere, SphereMap
from dask_rrelu.losses import Absolute, Huber, Quantile, Squared
from dask_rrelu.solvers.bounded import BoundedSolution, Feasibility, PathState, Relaxed
from dask_rrelu.solvers.dual import DualState
from dask_rrelu.solvers.landmark import LandmarkState
from dask_rrelu.solvers.problem import Solution
from dask_rrelu.tuning.plan import Plan

_PARAMETERS = (Multinomial, Network, Polynomial, Absolute, Huber, Quantile, Squared)
_FUNCTIONS = (Predictor, GivenSphere, SphereMap, Columns, Expansion, Link, PiecewiseLinear)
_RECORDS = (Certificate, Convergence, Curve, Feasibility, RowCounts, Step, Trial, Tuning)

MODEL_TYPES = (Fitted, *_PARAMETERS, *_FUNCTIONS, *_RECORDS)
CHECKPOINT_TYPES = (*MODEL_TYPES, Plan, Solution, DualState, LandmarkState, BoundedSolution, PathState, Relaxed)
