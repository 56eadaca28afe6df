from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_rrelu import (
    KernelRegressor,
    MaxAffineRegressor,
    ParametricReLU,
    PiecewiseLinearTransfer,
    ReliableRegressor,
    ReliableReLU,
    ReLUCorrelation,
    evaluate,
)
from tests.helpers import QUICK, grid

ESTIMATORS = [
    ReliableRegressor(fpr=None),
    KernelRegressor(),
    ReliableReLU(norm_bound=100, sphere="auto"),
    MaxAffineRegressor(),
    ParametricReLU(),
    PiecewiseLinearTransfer(),
    ReLUCorrelation(sphere="auto"),
]


def expected_failures(estimator):
    if "sphere" not in estimator.get_params():
        return {}
    reason = "The map to the sphere takes ranks and moments of the rows, whatever their weights."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [partial(ReliableRegressor, fpr=None), KernelRegressor])
def test_on_a_given_sphere_weights_equal_repeated_rows(kind, train):
    X, y = (values[:100] for values in train)
    counts, settings = np.random.default_rng(0).integers(0, 4, 100), QUICK | {"tol": 1e-10}
    weighted, repeated = kind(**settings).fit(X, y, counts), kind(**settings).fit(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_raw(X), repeated.predict_raw(X), atol=1e-5)


def test_a_grid_search_over_a_pipeline_prefers_the_better_ridge(train):
    X, y = train
    pipeline = make_pipeline(Normalizer(), ReliableRegressor(**QUICK))
    search = GridSearchCV(pipeline, {"reliableregressor__ridge": [1e4, 0.1, 1e2]}, cv=2).fit(3 * X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 2]


def test_the_score_is_the_positive_loss_at_the_certified_threshold(model, fresh):
    result, (X, y) = evaluate(model, *fresh), fresh
    assert model.score(X, y) == pytest.approx(1 - result.positive_loss.value / result.zero_predictor_loss)
    weights = np.random.default_rng(0).random(len(y))
    loss = np.sum((weights * (model.predict(X) - y) ** 2)[y > 0])
    assert model.score(X, y, weights) == pytest.approx(1 - loss / np.sum(weights * y**2))


def test_r2_takes_names_grids_and_missing_labels():
    data = grid().chunk(time=100)
    model = KernelRegressor(**QUICK, n_landmarks=32).fit(data, "rain")
    expected = 1 - ((model.predict(data) - data.rain) ** 2).mean() / data.rain.var()
    assert model.score(data, "rain") == pytest.approx(float(expected))


def test_without_a_certificate_false_positives_buy_no_score(train, fresh):
    (X, y), reckless = fresh, ReliableRegressor(fpr=None, zero_weight=1e-6, **QUICK).fit(*train)
    scores = reckless.predict_raw(X)
    assert np.mean(scores[y == 0] > 0) > 0.15
    amounts = np.where(scores > np.quantile(scores[y == 0], 0.95, method="higher"), reckless.predict(X), 0)
    assert reckless.score(X, y) == pytest.approx(1 - np.sum((amounts - y)[y > 0] ** 2) / (y @ y), abs=1e-3)


def test_setting_a_parameter_after_the_fit_does_not_change_what_a_zero_is(model, fresh):
    changed = deepcopy(model).set_params(zero_below=0.2)
    assert evaluate(changed, *fresh) == evaluate(model, *fresh)
    assert changed.score(*fresh) == model.score(*fresh)
    assert changed.calibrate(*fresh).certificate_.n_zeros == np.sum(fresh[1] == 0)
