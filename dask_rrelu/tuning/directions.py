"""Learning the map to the sphere: the linear map W, and finer encodings of the features that matter.

W is a power of the average outer product of a fit's gradients, as in the recursive feature machines of
Radhakrishnan, Beaglehole, Pandit and Belkin. Each round is kept only if the validation rows prefer it.
"""

import os
from dataclasses import replace

import numpy as np
import scipy.linalg

from dask_rrelu.core.columns import Columns, fit_columns, with_bumps
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels.sphere import TYPICAL_NORM, SphereMap
from dask_rrelu.tuning.fits import Fit, Sample
from dask_rrelu.tuning.gradients import column_gradients, feature_importances
from dask_rrelu.tuning.plan import Plan


def K(name, default):
    return type(default)(os.environ.get("K_" + name, default))


_POWER = K("POWER", 0.3)
_SHRINK = K("SHRINK", 0.0)
_KEPT_VARIANCE, _MOST_DIRECTIONS = K("KEEP", 0.999), K("KMAX", 64)
_ROUNDS, _BUMP_ROUNDS = K("ROUNDS", 6), K("BROUNDS", 2)
_BUMPED_FEATURES = K("BF", 24)
_GRADIENT_ROWS, _COLUMN_ROWS = 3000, 30_000
PILOT_LANDMARKS = K("PM", 512)
_PILOT_VALUES = K("PV", 8_000_000)  # rows times columns


def first_sphere(features: np.ndarray, had_nan: np.ndarray) -> SphereMap:
    """The map without W."""
    columns = fit_columns(features[:_COLUMN_ROWS], had_nan)
    return _at_typical_norm(columns, np.ones(len(columns.sources)), had_nan, features)


def learn_map(sample: Sample, plan: Plan, tune_ridge: bool, trials: list[Trial]) -> Fit:
    """The best pilot fit, whose plan holds the map."""

    def attempt(plan: Plan, stage: str, walk: bool = False) -> Fit:
        bench = sample.head(max(5000, _PILOT_VALUES // plan.sphere.n_columns)).bench(plan.sphere, trials, stage)
        fit = bench.fit(plan, min(PILOT_LANDMARKS, max(64, bench.pool.n_rows // 4)))
        return bench.walk_ridge(fit) if walk else fit

    features = sample.batch.features[:_GRADIENT_ROWS]
    best = fit = attempt(plan, "columns")
    if plan.sphere.n_columns < 2:
        return best
    for number in range(_ROUNDS):
        last, fit = fit, attempt(_turned(fit, features), "directions", walk=tune_ridge and number == 0)
        best = fit if fit.beats(best, 0) else best
        if number and not fit.beats(last, 0.01):
            break
    if (bumped := _bumped(best, features)) is None:
        return best
    fit = attempt(bumped, "encodings")
    for _ in range(_BUMP_ROUNDS):
        fit = attempt(_turned(fit, features), "encodings")
        if not fit.beats(best, 0):
            break
        best = fit
    return best


def _turned(fit: Fit, features: np.ndarray) -> Plan:
    """The plan with W taken from this fit's gradients, less the directions along which rows hardly differ."""
    sphere = fit.plan.sphere
    assert isinstance(sphere, SphereMap)
    columns, gradients = column_gradients(sphere, fit.expansion, features)
    if gradients.shape[1] > 1000:
        gradients = gradients[:1000]
        values, vectors = np.linalg.eigh(gradients @ gradients.T)
        vectors = gradients.T @ vectors / np.sqrt(values.clip(min=1e-300))
    else:
        outer = gradients.T @ gradients
        values, vectors = np.linalg.eigh((1 - _SHRINK) * outer + _SHRINK * np.diag(outer.diagonal()))
    if values[-1] <= 0:
        return fit.plan
    used = values > 1e-10 * values[-1]
    directions = (vectors[:, used] * (values[used] / values[-1]) ** _POWER).T
    variances = (columns @ directions.T).var(0)
    order = np.argsort(-variances)
    count = np.searchsorted(np.cumsum(variances[order]), _KEPT_VARIANCE * variances.sum()) + 1
    turned = _at_typical_norm(
        sphere.columns, directions[order[: min(count, _MOST_DIRECTIONS)]], sphere.allows_nan, features
    )
    return replace(fit.plan, sphere=turned)


def _bumped(fit: Fit, features: np.ndarray) -> Plan | None:
    """The plan with local bumps for its most important features, each as a direction of its own."""
    sphere = fit.plan.sphere
    assert isinstance(sphere, SphereMap)
    importances = feature_importances(sphere, fit.expansion, features)
    columns = with_bumps(sphere.columns, features, np.argsort(-importances), _BUMPED_FEATURES)
    n_old = len(sphere.columns.sources)
    if len(columns.sources) == n_old:
        return None
    sizes = importances[columns.sources[n_old:]] ** K("BP", 0.15)
    sizes *= K("BS", 0.5) * TYPICAL_NORM / (np.sqrt(np.sum((columns(features)[:, n_old:] * sizes).var(0))) or 1)
    if sphere.directions.ndim == 1:
        directions = np.r_[sphere.directions, sizes]
    else:
        directions = scipy.linalg.block_diag(sphere.directions, np.diag(sizes))
    return replace(fit.plan, sphere=_at_typical_norm(columns, directions, sphere.allows_nan, features))


def _at_typical_norm(
    columns: Columns, directions: np.ndarray, allows_nan: np.ndarray, features: np.ndarray
) -> SphereMap:
    table = columns(features[:_GRADIENT_ROWS])
    squares = np.square(table * directions if directions.ndim == 1 else table @ directions.T).sum(1)
    norm = np.sqrt(squares.clip(max=np.quantile(squares, 0.99)).mean()) or np.sqrt(squares.mean()) or 1
    return SphereMap(columns, (directions * TYPICAL_NORM / norm).astype(np.float32), allows_nan)
