import numpy as np
import pytest

from dask_rrelu import KernelRegressor
from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.protocol import Memory, Observer
from dask_rrelu.data.inputs import as_table
from dask_rrelu.estimators import training
from dask_rrelu.kernels import Network
from dask_rrelu.tuning import survey
from dask_rrelu.tuning.learning import learn

NAMES = Names(features=("size", "shop"), kinds=("number", "category"))
NOISE = 0.25  # the variance that no model can explain


def shops(n_rows, n_shops, seed, effect=1.0, naming=0):
    keys = np.random.default_rng(naming).integers(2**52, size=n_shops).astype(float)
    effects, rng = effect * np.random.default_rng(99).standard_normal(n_shops), np.random.default_rng(seed)
    size, shop = rng.standard_normal(n_rows), rng.permutation(n_rows) % n_shops
    return np.c_[size, keys[shop]], size + effects[shop] + np.sqrt(NOISE) * rng.standard_normal(n_rows)


@pytest.fixture(autouse=True)
def _names(monkeypatch):
    monkeypatch.setattr(training, "survey_rows", lambda *args: survey.survey_rows(*args[:4], NAMES))


def fit(X, y):
    settings = KernelRegressor(kernel=Network(1), n_landmarks=64).check_parameters()
    predictor = training.train(as_table(X, y), settings, learn, 0, Observer(), Memory()).predictor
    return lambda rows: predictor.predict(rows, np.arange(len(rows)))


@pytest.mark.parametrize(
    ("n_rows", "n_shops", "effect", "allowed"), [(1000, 3, 1, 1.06), (60_000, 3000, 1, 1.35), (9000, 3000, 0, 1.05)]
)
def test_categories_are_learned_and_noise_is_not(n_rows, n_shops, effect, allowed):
    X, y = shops(20_000, n_shops, 1, effect)
    assert np.mean((fit(*shops(n_rows, n_shops, 0, effect))(X) - y) ** 2) < allowed * NOISE


def test_renaming_categories_changes_nothing():
    first, second = (fit(*shops(2000, 50, 0, naming=n))(shops(500, 50, 1, naming=n)[0]) for n in (0, 1))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_only_a_category_never_seen_predicts_nan():
    X, y = shops(500, 3, 0)
    X[0, 1], X[1:9, 1] = 7, np.nan
    predictions = fit(X, y)(np.array([[0, 7], [0, np.nan], [0, 8], [0, X[9, 1] + 1], [0, 2.0**52]]))
    assert np.isnan(predictions).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(("n_rows", "n_shops"), [(500, 500), (300_000, 100_001)])
def test_ids_are_refused(n_rows, n_shops):
    with pytest.raises(InputError, match=r"has [\d,]+ categories.*an id"):
        fit(*shops(n_rows, n_shops, 0))
