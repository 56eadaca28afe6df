"""Learning the map to the sphere: the linear map W, and finer encodings of the features that matter.

W is a power of the average outer product of a fit's gradients, as in the recursive feature machines of
Radhakrishnan, Beaglehole, Pandit and Belkin. A step is dropped if the validation rows clearly dislike it.
"""

from dataclasses import replace

import numpy as np

from dask_rrelu.core.columns import fit_columns, with_bumps
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels.sphere import TYPICAL_NORM, SphereMap
from dask_rrelu.tuning.categories import encode_categories
from dask_rrelu.tuning.fits import Fit, Sample
from dask_rrelu.tuning.gradients import column_gradients, feature_importances
from dask_rrelu.tuning.plan import Objective, Plan
from dask_rrelu.tuning.survey import Survey

MOST_DIRECTIONS = 64
_POWER, _KEPT_VARIANCE = 0.3, 0.99
_ROWS_A_COLUMN = 20  # with this few, the outer product's cross terms are mostly noise
_ROUNDS, _ROUND_GAIN = 6, 0.01
_COLUMN_COST = 1e-4  # the share of the loss that one dimension less, and so a faster model, is worth
_BUMPED_FEATURES, _BUMP_ROUNDS = 24, 2
_GRADIENT_ROWS, _COLUMN_ROWS = 3000, 30_000
_PILOT_LANDMARKS, _PILOT_VALUES = 512, 8_000_000  # values are rows times columns


def first_sphere(survey: Survey, objective: Objective) -> SphereMap:
    """The map without W."""
    features = survey.sample.features
    columns = fit_columns(features[:_COLUMN_ROWS], survey.had_nan, encode_categories(survey, objective))
    sphere = SphereMap(columns, np.ones(len(columns.sources)), survey.had_nan, survey.categories)
    return _at_typical_norm(sphere, sphere.directions, features)


def learn_map(sample: Sample, plan: Plan, tune_ridge: bool, trials: list[Trial]) -> Plan:
    def attempt(plan: Plan, stage: str, walk: bool = False) -> Fit:
        bench = sample.head(max(5000, _PILOT_VALUES // plan.sphere.n_columns)).bench(plan.sphere, trials, stage)
        fit = bench.fit(plan, bench.affordable(_PILOT_LANDMARKS))
        return bench.walk_ridge(fit) if walk else fit

    def preferred(old: Fit, new: Fit) -> Fit:
        saved = old.plan.sphere.n_columns - new.plan.sphere.n_columns
        return old if old.beats(new, 2 * sample.validation.noise + _COLUMN_COST * max(0, saved)) else new

    if plan.sphere.n_columns < 2:  # every feature is constant
        return plan
    best = fit = attempt(plan, "columns")
    for number in range(_ROUNDS):
        last, fit = fit, attempt(_turned(fit, sample), "directions", walk=tune_ridge and not number)
        best = preferred(best, fit)
        if number and not fit.beats(last, _ROUND_GAIN):
            break
    if (bumped := _bumped(best, sample)) is None:
        return best.plan
    fit = attempt(bumped, "encodings")
    for _ in range(_BUMP_ROUNDS):
        fit = attempt(_turned(fit, sample), "encodings")
    return preferred(best, fit).plan


def _turned(fit: Fit, sample: Sample) -> Plan:
    """The plan with W taken from this fit's gradients, less the directions along which rows hardly differ."""
    sphere, features = fit.plan.sphere, sample.batch.features[:_GRADIENT_ROWS]
    assert isinstance(sphere, SphereMap)
    columns, gradients = column_gradients(sphere, fit.expansion, features)
    shrinkage = min(0.5, _ROWS_A_COLUMN * columns.shape[1] / len(sample.batch.ids))
    values, vectors = _leading_axes(gradients, shrinkage, sample.seed)
    if values.max() <= 0:
        return fit.plan
    directions = (vectors * (values.clip(min=0) / values.max()) ** _POWER).T
    variances = (columns @ directions.T).var(0)
    order = np.argsort(-variances)
    count = min(
        int(np.searchsorted(np.cumsum(variances[order]), _KEPT_VARIANCE * variances.sum())) + 1, MOST_DIRECTIONS
    )
    return replace(fit.plan, sphere=_at_typical_norm(sphere, directions[order[:count]], features))


def _leading_axes(gradients: np.ndarray, shrinkage: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of G'G, shrunk towards its diagonal. Subspace iteration never forms that matrix."""
    diagonal, size = np.square(gradients).sum(0)[:, None], gradients.shape[1]

    def times(vectors: np.ndarray) -> np.ndarray:
        return (1 - shrinkage) * gradients.T @ (gradients @ vectors) + shrinkage * diagonal * vectors

    space = (
        np.eye(size)
        if size <= 4 * MOST_DIRECTIONS
        else np.random.default_rng(seed).standard_normal((size, 2 * MOST_DIRECTIONS))
    )
    for _ in range(0 if size <= 4 * MOST_DIRECTIONS else 4):
        space = np.linalg.qr(times(space)).Q
    values, rotation = np.linalg.eigh(space.T @ times(space))
    return values, space @ rotation


def _bumped(fit: Fit, sample: Sample) -> Plan | None:
    """A fresh start without W, with bumps for the most important features, and each column scaled by importance."""
    sphere, features = fit.plan.sphere, sample.batch.features[:_GRADIENT_ROWS]
    assert isinstance(sphere, SphereMap)
    importances = feature_importances(sphere, fit.expansion, features)
    if np.sort(importances)[-_BUMPED_FEATURES:].sum() < 0.5:  # as in an embedding, no feature stands out
        return None
    numbers = [at for at in np.argsort(-importances) if not sphere.categories or sphere.categories[at] is None]
    columns = with_bumps(sphere.columns, features, np.array(numbers), _BUMPED_FEATURES)
    if len(columns.sources) == len(sphere.columns.sources):
        return None
    sizes = importances[columns.sources] ** (_POWER / 2)
    return replace(fit.plan, sphere=_at_typical_norm(replace(sphere, columns=columns), sizes, features))


def _at_typical_norm(sphere: SphereMap, directions: np.ndarray, features: np.ndarray) -> SphereMap:
    table = sphere.columns(features[:_GRADIENT_ROWS])
    squares = np.square(table * directions if directions.ndim == 1 else table @ directions.T).sum(1)
    norm = np.sqrt(squares.clip(max=np.quantile(squares, 0.99)).mean()) or np.sqrt(squares.mean()) or 1
    return replace(sphere, directions=(directions * TYPICAL_NORM / norm).astype(np.float32))
