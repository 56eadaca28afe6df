import numpy as np
import pandas as pd
import pytest

from dask_rrelu import KernelRegressor
from dask_rrelu.core.errors import InputError
from dask_rrelu.kernels import Network

NOISE = 0.25  # the variance that no model can explain


def shops(n_rows, n_shops, seed, effect=1.0, naming="shop"):
    effects, rng = effect * np.random.default_rng(99).standard_normal(n_shops), np.random.default_rng(seed)
    size, shop = rng.standard_normal(n_rows), rng.permutation(n_rows) % n_shops
    X = pd.DataFrame({"size": size, "shop": [f"{naming} {number}" for number in shop]})
    return X, size + effects[shop] + np.sqrt(NOISE) * rng.standard_normal(n_rows)


def fit(X, y):
    model = KernelRegressor(kernel=Network(1), n_landmarks=64, random_state=0).fit(X, y)
    return lambda rows: np.asarray(model.predict(rows))


@pytest.mark.parametrize(
    ("n_rows", "n_shops", "effect", "allowed"), [(1000, 3, 1, 1.06), (60_000, 3000, 1, 1.35), (9000, 3000, 0, 1.05)]
)
def test_categories_are_learned_and_noise_is_not(n_rows, n_shops, effect, allowed):
    X, y = shops(20_000, n_shops, 1, effect)
    assert np.mean((fit(*shops(n_rows, n_shops, 0, effect))(X) - y) ** 2) < allowed * NOISE


def test_renaming_categories_changes_nothing():
    first, second = (fit(*shops(2000, 50, 0, naming=n))(shops(500, 50, 1, naming=n)[0]) for n in "ab")
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_only_a_category_never_seen_predicts_nan():
    X, y = shops(500, 3, 0)
    X.loc[0, "shop"], X.loc[1:8, "shop"] = "seen once", None
    predictions = fit(X, y)(pd.DataFrame({"size": 0.0, "shop": ["seen once", None, "shop 2", "shop 3", "new"]}))
    assert np.isnan(predictions).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(("n_rows", "n_shops"), [(500, 500), (300_000, 100_001)])
def test_ids_are_refused(n_rows, n_shops):
    with pytest.raises(InputError, match=r"'shop' has [\d,]+ categories.*an id"):
        fit(*shops(n_rows, n_shops, 0))


def test_a_given_sphere_refuses_categories():
    table = pd.DataFrame({"size": np.linspace(0, 1, 40), "kind": ["a", "b"] * 20})
    with pytest.raises(ValueError, match="'kind' holds categories"):
        KernelRegressor(sphere="given").fit(table, table["size"].to_numpy() ** 2)
