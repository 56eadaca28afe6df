import dask
import numpy as np
import pytest
from scipy.special import ndtri

from dask_rrelu import KernelRegressor, ReliableRegressor
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Network
from dask_rrelu.losses import Quantile, Squared
from dask_rrelu.tuning import directions, scouting
from dask_rrelu.tuning.scout import Scout
from tests.helpers import relative_loss
from tests.test_tuning import X_NEW, Y_NEW, held_out, table, with_useless_columns

X, Y = table(14_000, 0)
QUICK = {"kernel": Network(1), "n_landmarks": 200, "random_state": 0}


def fit(X, y):
    return ReliableRegressor(**QUICK).fit(X, y)


@pytest.fixture(scope="module", autouse=True)
def no_rounds_beside_scouts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(directions, "_ROUND_ROWS", 0)
        yield


@pytest.fixture(scope="module")
def plain():
    model = fit(X, Y)
    assert [trial.stage for trial in model.tuning_.trials].count("encodings") == 0  # scouts, not rounds
    return model


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    scout, columns = Scout(np.array([0, 0, 1, 2]), 2.0, rng), rng.standard_normal((300, 4), np.float32)
    scout.weights[:] = rng.standard_normal(len(scout.weights))
    terms = Squared().terms(rng.standard_normal(300).clip(min=0), rng.uniform(1, 2, 300), zero_weight=1)
    parts = scout.parts(np.zeros_like(scout.weights))
    scout.gradient(columns, terms, parts)

    def slopes(array, function):
        for at in range(min(array.size, 12)):
            before, ends = array.flat[at], []
            for array.flat[at] in (before + 0.002, before - 0.002):
                ends.append(function(columns.astype(float)))
            array.flat[at] = before
            yield ends[0] - ends[1]

    pairs = [
        (part.ravel()[:12], list(slopes(weights, lambda rows: terms.loss(scout(rows)))))
        for part, weights in zip(parts, scout.parts(scout.weights), strict=True)
    ]
    pairs.append((scout.slopes(columns)[:3].ravel(), list(slopes(columns, lambda rows: scout(rows).sum()))))
    for ours, numeric in pairs:  # each is right up to a positive factor
        assert ours @ numeric > 0.995 * np.linalg.norm(ours) * np.linalg.norm(numeric)


def test_scouts_find_the_planted_directions():
    (x, y), new = planted(16_000), planted(10_000, seed=1)
    model = fit(x, y)
    columns, *_ = model.tuning_.trials
    assert model.tuning_.n_columns < columns.n_columns / 2
    assert relative_loss(model, *new) < 0.5 * columns.loss


def test_on_a_middling_table_scouts_must_beat_rounds(monkeypatch):
    monkeypatch.setattr(directions, "_ROUND_ROWS", 16_000)
    noisy, clean = fit(X, Y), fit(*planted(16_000))
    monkeypatch.setattr(directions, "_SCOUT_ROWS", np.inf)
    np.testing.assert_array_equal(noisy.predict_raw(X_NEW), fit(X, Y).predict_raw(X_NEW))
    new = planted(10_000, seed=1)
    assert relative_loss(clean, *new) < 0.95 * relative_loss(fit(*planted(16_000)), *new)


def test_scouts_are_within_two_percent_of_rounds(monkeypatch):
    def mean_loss():  # one seed's loss varies by about 1%
        models = [ReliableRegressor(**QUICK | {"random_state": seed}).fit(X, Y) for seed in range(4)]
        return np.mean([relative_loss(model, X_NEW, Y_NEW) for model in models])

    with_scouts = mean_loss()
    monkeypatch.setattr(directions, "_SCOUT_ROWS", np.inf)
    assert with_scouts < 1.02 * mean_loss()


def test_scouts_do_not_learn_what_only_tells_groups_apart(monkeypatch):
    def days(n_days, seed):
        rng = np.random.default_rng(seed)
        x, day = rng.standard_normal((200 * n_days, 2)), np.arange(200 * n_days) // 200
        noise = 0.7 * rng.standard_normal(n_days)[day] + 0.3 * rng.standard_normal(len(day))
        return np.c_[x, rng.standard_normal((n_days, 3))[day]], (x[:, 0] + np.abs(x[:, 1]) - 1 + noise).clip(min=0), day

    def loss():
        x, y, day = days(80, 0)
        return relative_loss(ReliableRegressor(**QUICK, fpr=None, ridge=1).fit(x, y, groups=day), *days(400, 1)[:2])

    with_offsets = loss()
    monkeypatch.setattr(scouting, "_GROUP_RATE", 0)
    assert with_offsets < 0.9 * loss()


def test_an_embedding_whose_every_direction_matters_keeps_them_all():
    rng = np.random.default_rng(0)
    x, centres = rng.standard_normal((10_500, 100), np.float32), rng.standard_normal((200, 100), np.float32)
    topic = rng.integers(200, size=len(x))
    y = (rng.standard_normal(200)[topic] + 0.3 * rng.standard_normal(len(x))).clip(min=0)
    model = ReliableRegressor(kernel=Network(1), fpr=None, ridge=0.3, random_state=0).fit(x + 0.6 * centres[topic], y)
    assert model.tuning_.n_columns in range(101, 111)  # ranks that repeat the values are left out


def test_units_threads_and_held_out_rows_change_nothing(plain):
    scale, offset = np.array([1e-6, 1e9, 3, 86_400, 0.1, 7]), np.array([0, 0, -273.15, 1.7e9, 5, -2])
    changed = np.where(held_out(X, Y)[:, None], 3 * X[::-1], X)
    with dask.config.set(num_workers=1):
        other = fit(changed * scale + offset, 25.4 * Y)
    np.testing.assert_allclose(other.predict_raw(X_NEW * scale + offset) / 25.4, plain.predict_raw(X_NEW), atol=2e-3)


@with_useless_columns
def test_useless_columns_cost_little(plain, widen, allowed):
    assert relative_loss(fit(widen(X), Y), widen(X_NEW), Y_NEW) <= allowed * relative_loss(plain, X_NEW, Y_NEW)


def test_a_loss_with_corners_comes_close_to_the_best_possible():
    def pinball(predictions):
        return np.maximum(0.8 * (Y_NEW - predictions), 0.2 * (predictions - Y_NEW)).mean()

    mean = X_NEW[:, 0] + 0.7 * np.log(X_NEW[:, 1]) * X_NEW[:, 2] + np.sin(2 * X_NEW[:, 3]) - 0.8
    model = KernelRegressor(loss=Quantile(0.8), ridge=1, **QUICK).fit(X, Y)
    assert pinball(model.predict(X_NEW)) < 1.15 * pinball((mean + 0.8 * ndtri(0.8)).clip(min=0))
