import numpy as np
import pandas as pd
import pytest

from dask_rrelu import KernelRegressor, ReliableRegressor, evaluate
from dask_rrelu.core.holdout import Promise, choose_split, take_census
from dask_rrelu.core.link import bent, fit_link
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.partitioning import partition
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Multinomial, Network
from dask_rrelu.losses import Quantile
from dask_rrelu.tuning import search
from dask_rrelu.tuning.validation import Verdict
from tests.helpers import relative_loss


def table(n_rows, seed):
    """Skewed, interacting features with much noise, as in real tables."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n_rows, 6))
    signal = z[:, 0] + 0.7 * z[:, 1] * z[:, 2] + np.sin(2 * z[:, 3]) + 0.8 * rng.standard_normal(n_rows)
    return np.c_[z[:, :1], np.exp(z[:, 1]), z[:, 2:5], z[:, 5] > 0], (signal - 0.8).clip(min=0)


(X, Y), (X_NEW, Y_NEW) = table(8000, 0), table(30_000, 1)


def fit(X, y, **settings):
    return ReliableRegressor(**{"random_state": 0} | settings).fit(X, y)


@pytest.fixture(scope="module")
def plain():
    return fit(X, Y)


def test_defaults_come_close_to_the_best_possible(plain):
    class Truth:
        def predict_raw(self, x):
            mean = x[:, 0] + 0.7 * np.log(x[:, 1]) * x[:, 2] + np.sin(2 * x[:, 3]) - 0.8
            return (mean[:, None] + 0.8 * np.random.default_rng(0).standard_normal(300)).clip(min=0).mean(1)

    assert relative_loss(plain, X_NEW, Y_NEW) < 1.1 * relative_loss(Truth(), X_NEW, Y_NEW)


def test_units_and_offsets_change_nothing(plain):
    scale, offset = (
        np.array([1e-6, 1e9, 3, 86_400, 0.1, 7]),
        np.array([0, 0, -273.15, 1.7e9, 5, -2]),
    )  # one is Unix time
    other = fit(X * scale + offset, 25.4 * Y)
    np.testing.assert_allclose(other.predict_raw(X_NEW * scale + offset) / 25.4, plain.predict_raw(X_NEW), atol=2e-3)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_units_change_nothing(scale):
    usual, other = (fit(X[:600] * units, Y[:600]).predict_raw(X_NEW * units) for units in (1, scale))
    np.testing.assert_allclose(other, usual, atol=2e-3)


def test_the_lowest_float_as_a_code_for_missing_values_costs_little():
    def coded(x, code):
        return np.c_[x[:, :4], np.where(np.arange(len(x)) % 20, x[:, 4], code)]

    nan, lowest = (
        relative_loss(fit(coded(X[:2000], code), Y[:2000]), coded(X_NEW, code), Y_NEW)
        for code in (np.nan, np.finfo(float).min)
    )
    assert lowest < 1.05 * nan


with_useless_columns = pytest.mark.parametrize(
    ("widen", "allowed"),
    [
        (lambda x: np.c_[x, np.full(len(x), 7)], 1.0),
        (lambda x: np.c_[x, x[:, 0]], 1.02),
        (lambda x: np.c_[x, np.random.default_rng(len(x)).standard_normal((len(x), 20))], 1.1),
    ],
    ids=["constant", "duplicate", "noise"],
)


@with_useless_columns
def test_useless_columns_cost_little(plain, widen, allowed):
    assert relative_loss(fit(widen(X), Y), widen(X_NEW), Y_NEW) <= allowed * relative_loss(plain, X_NEW, Y_NEW)


def test_a_wild_value_costs_little(plain):
    wild = X.copy()
    wild[np.flatnonzero(~held_out(X, Y))[0], 0] = 1e9
    assert relative_loss(fit(wild, Y), X_NEW, Y_NEW) <= 1.02 * relative_loss(plain, X_NEW, Y_NEW)


def awkward(name, n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, {"1 feature": 1, "3,000 features": 3000}.get(name, 4)), np.float32)
    if name == "3,000 features":
        x[:, :300] += x[:, :1]
    signal = x[:, 0] / x[:, 0].std() + 0.15 * rng.standard_normal(n_rows)
    y = (signal - (3.12 if name == "99.9% zeros" else 0.3)).clip(min=0)
    return x, y * (1 + rng.pareto(2.2, n_rows)) if name == "Pareto labels" else y


@pytest.mark.parametrize(
    ("name", "n_rows", "most"),
    [
        ("200 rows", 200, 0.3),
        ("1 feature", 2000, 0.06),
        ("3,000 features", 1500, 0.3),
        ("99.9% zeros", 60_000, 0.5),
        ("Pareto labels", 4000, 0.65),
    ],
)
def test_awkward_data_gives_a_sound_model(name, n_rows, most):
    model = fit(*awkward(name, n_rows, 0))
    result = evaluate(model, *awkward(name, max(3000, n_rows), 1))
    assert result.verdict != "violated"
    assert result.positive_loss.value < most * result.zero_predictor_loss


def test_constant_features_give_a_constant_model():
    model = KernelRegressor(random_state=0).fit(np.ones((500, 2)), np.arange(500.0))
    assert model.predict([[1, 1], [5, 5]]) == pytest.approx(249.5, rel=0.01)


def held_out(X, y, groups=False):
    rows, promise = partition(as_table(X, y, groups=groups), 0, reused=False), Promise(0.05, 0.95)
    return rows.concat(choose_split(take_census(rows, promise, 0), promise, 0).takes)


def test_held_out_rows_change_only_threshold_certificate_and_curve(plain):
    held, changed, amounts = held_out(X, Y), X.copy(), Y.copy()
    changed[held] = 3 * changed[held][::-1] + 100 * (np.arange(6) == 4)
    changed[np.flatnonzero(held)[:9], 2] = np.nan
    amounts[held] *= 1000
    other = fit(changed, amounts)
    assert np.array_equal(other.predict_raw(X_NEW), plain.predict_raw(X_NEW))
    assert (other.tuning_, other.fitted_.predictor.clip) == (plain.tuning_, plain.fitted_.predictor.clip)
    assert other.feature_importances_.equals(plain.feature_importances_)
    assert other.certificate_.threshold != plain.certificate_.threshold


def test_validation_rows_are_whole_groups_of_training_rows(monkeypatch):
    groups, seen, learn_map = np.arange(len(Y)) // 20, [], search.learn_map
    monkeypatch.setattr(search, "learn_map", lambda sample, *args: seen.append(sample) or learn_map(sample, *args))
    ReliableRegressor(random_state=0).fit(X, Y, groups=groups)
    fitting, validating = set(groups[seen[0].batch.ids]), set(groups[seen[0].validation.batch.ids])
    certifying = set(groups[held_out(X, Y, groups)])
    assert min(map(len, (fitting, validating, certifying))) > 30
    assert len(fitting) + len(validating) + len(certifying) == len(fitting | validating | certifying) == 400


def test_tuning_is_recorded_and_given_settings_are_kept(plain):
    assert {trial.stage for trial in plain.tuning_.trials} >= {"columns", "directions", "kernel", "all rows"}
    assert len({trial.kernel for trial in plain.tuning_.trials}) == 4
    model = fit(X, Y, kernel=Multinomial(3), ridge=0.7, n_landmarks=100)
    given = model.tuning_
    assert {(choice.kernel, choice.ridge) for choice in (given, *given.trials)} == {(Multinomial(3), 0.7)}
    assert given.n_landmarks == 100
    assert "all rows" not in {trial.stage for trial in given.trials}  # nothing was left for it to decide
    assert len(model.fitted_.predictor.link.knots) > 2


def test_large_data_is_thinned_for_tuning_only(monkeypatch):
    settings = {"kernel": Multinomial(3), "n_landmarks": 100}
    whole = fit(X, Y, **settings)
    monkeypatch.setattr(search, "_TUNING_ROWS", 2000)
    monkeypatch.setattr(search, "_TUNING_LABELS", 100)
    thinned = fit(X, Y, **settings)
    assert {trial.n_rows for trial in thinned.tuning_.trials if trial.stage == "all rows"} == {2000}
    assert thinned.row_counts_ == whole.row_counts_
    assert relative_loss(thinned, X_NEW, Y_NEW) < 1.05 * relative_loss(whole, X_NEW, Y_NEW)


def test_ridge_follows_the_noise():
    x, clean = planted(3000, 10)
    noisy = clean + np.random.default_rng(0).standard_normal(len(clean))
    low, high = (KernelRegressor(sphere="given", random_state=0).fit(x, y).tuning_.ridge for y in (clean, noisy))
    assert 16 * low <= high


def test_importances_name_the_features_that_matter():
    names = ["linear", "factor", "other factor", "wave", "noise", "flag"]
    importances = fit(pd.DataFrame(X, columns=names), Y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert set(importances.nsmallest(2).index) == {"noise", "flag"}
    assert importances[["noise", "flag"]].sum() < 0.02


def test_quantile_loss_keeps_its_meaning():
    model = KernelRegressor(loss=Quantile(0.8), n_landmarks=200, random_state=0).fit(X, Y + X[:, 4])
    assert np.mean(Y_NEW + X_NEW[:, 4] <= model.predict(X_NEW)) == pytest.approx(0.8, abs=0.04)
    assert np.mean(Y + X[:, 4] <= model.predict(X)) == pytest.approx(0.8, abs=0.02)  # most labels tie on one plane


def test_link_rises_through_the_origin_and_goes_on_straight():
    outputs = np.random.default_rng(0).uniform(0, 2, 20_000)
    link = fit_link(outputs, np.sqrt(outputs), np.ones(len(outputs)))
    np.testing.assert_allclose(link(np.array([0, 0.5, 1, 1.9])), np.sqrt([0, 0.5, 1, 1.9]), atol=0.02)
    assert np.all(np.diff(link(np.linspace(-5, 50, 500))) > 0)
    assert link(np.array(30.0)) - link(np.array(20.0)) == pytest.approx(link(np.array(20.0)) - link(np.array(10.0)))


def test_links_compose_and_invert():
    rng = np.random.default_rng(0)
    outputs, grid = rng.uniform(0, 3, 2000), np.linspace(-3, 60, 1000)
    inner, outer = bent(4).inverse(), fit_link(outputs, outputs**2, np.ones(len(outputs)))
    np.testing.assert_allclose(inner.then(outer)(grid), outer(inner(grid)), atol=1e-6)
    np.testing.assert_allclose(inner(bent(4)(grid)), grid, atol=1e-9)


def test_skewed_labels_are_bent_and_get_their_mean_back(monkeypatch):
    def rain(n_rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((n_rows, 3))
        wet, mean = rng.random(n_rows) < 1 / (1 + np.exp(1 - 3 * x[:, 0])), np.exp(0.8 * x[:, 0] + 0.4 * x[:, 1])
        return x, wet * mean * rng.gamma(0.7, 1 / 0.7, n_rows), mean

    bends, learn_map = [], search.learn_map
    monkeypatch.setattr(search, "learn_map", lambda *args: bends.append(args[1].bend) or learn_map(*args))
    (x, y, _), (x_new, y_new, mean) = rain(9000, 0), rain(20_000, 1)
    predictions = fit(x, y, n_landmarks=150).predict(x_new)
    fit(X, np.sqrt(Y), n_landmarks=50, kernel=Multinomial(2), ridge=1)
    assert bends[0] > 0 == bends[1]
    for low, high in [(0, np.inf), (2, 4), (4, 8)]:
        rows = (predictions > 0) & (y_new > 0) & (low < mean) & (mean <= high)
        assert predictions[rows].mean() == pytest.approx(mean[rows].mean(), rel=0.15)


def test_a_heavy_tail_does_not_hide_a_large_gain():
    def growth(n_rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((n_rows, 5))
        return x, np.exp(1.5 * x[:, 0] + 0.1 * rng.standard_normal(n_rows)) * (x[:, 1] > 0)

    data, new, settings = growth(6000, 0), growth(20_000, 1), {"kernel": Network(1), "n_landmarks": 200}
    assert relative_loss(fit(*data, **settings), *new) < 0.5 * relative_loss(fit(*data, **settings, ridge=1), *new)


def test_one_freak_group_does_not_win_a_comparison():
    usual = np.random.default_rng(0).uniform(1, 2, 30)
    steady, freak = Verdict(usual - 1 / 30), Verdict(usual - (np.arange(30) == 7))
    assert steady.loss == pytest.approx(freak.loss)
    assert steady.beats(Verdict(usual), caution=2)
    assert freak.beats(Verdict(usual))
    assert not freak.beats(Verdict(usual), caution=2)
