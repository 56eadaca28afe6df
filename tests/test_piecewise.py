import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from sklearn.exceptions import ConvergenceWarning

from benchmarks.max_affine import FEWEST_ROWS, RECOVERED, Setting, alternate, planted_pieces, worst_error
from dask_rrelu import MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer
from dask_rrelu.core.errors import InputError
from dask_rrelu.losses import Huber, Quantile
from dask_rrelu.tuning import recovery

SMALL = Setting(3, 3, 1500, 0.05)


def pieces_of(model):
    return np.c_[model.coef_, model.intercept_]


def index_rows(seed=0, n_rows=2000):
    """Rows, a plane with its intercept last, the plane's values, and noise."""
    X, _, (plane,) = planted_pieces(Setting(1, 4, n_rows), seed)
    return X, plane, X @ plane[:-1] + plane[-1], np.random.default_rng(seed + 1).normal(0, 0.05, n_rows)


@pytest.mark.parametrize("setting", [Setting(), Setting(10, 4, 8000, 0.02)])
def test_planted_pieces_are_recovered_as_well_as_from_the_truth(setting):
    X, y, pieces = planted_pieces(setting, 0)
    model = MaxAffineRegressor(setting.n_pieces, random_state=0).fit(X, y)
    z = np.c_[X, np.ones(len(X))]
    # The second setting has a piece of 13 rows, whose minima 0.1 apart differ in loss by less than 2 rows' worth.
    well_seen = np.bincount((z @ pieces.T).argmax(1)) >= FEWEST_ROWS
    assert worst_error(pieces_of(model), pieces[well_seen]) < 0.05
    assert worst_error(pieces_of(model), pieces) < RECOVERED
    assert np.mean((model.predict(X) - y) ** 2) < 1.001 * alternate(z, y, pieces)[0]


def test_a_bad_start_is_mended(monkeypatch):
    X, y, pieces = planted_pieces(Setting(5, 3, 3000, 0.02), 1)
    monkeypatch.setattr("dask_rrelu.solvers.maxima.Maxima.guesses", lambda *_: [np.zeros(pieces.size)])
    assert worst_error(pieces_of(MaxAffineRegressor(5, random_state=0).fit(X, y)), pieces) < 0.05


def test_pieces_come_in_the_users_units_and_names():
    X, y, pieces = planted_pieces(SMALL._replace(noise=0), 0)
    mixing, origin = np.array([[1e-4, 0, 0], [0, 1e3, 1e3], [0, 0, 0.5]]), np.array([0.01, 1e9, -7])
    table = pd.DataFrame(X @ mixing + origin, columns=["dose", "stamp", "twin"]).assign(constant=3.3)
    model = MaxAffineRegressor(3, random_state=0).fit(table, 250 * y + 1e6)
    assert list(model.coef_) == list(table) and (model.coef_["constant"] == 0).all()
    slopes = model.coef_.to_numpy()[:, :3]
    assert worst_error(np.c_[slopes @ mixing.T, model.intercept_ + slopes @ origin - 1e6] / 250, pieces) < 1e-4
    by_hand = (table @ model.coef_.T + model.intercept_).max(axis=1)
    assert np.asarray(model.predict(table)) == pytest.approx(by_hand.to_numpy(), abs=1e-3)
    assert "'dose'" in model.summary() and model.feature_importances_["constant"] == 0


def test_a_sum_of_maxima_is_recovered_up_to_what_its_terms_can_trade():
    X, _, pieces = planted_pieces(Setting(6, 5, 4000), 0)
    terms, z = pieces.reshape(3, 2, -1), np.c_[X, np.ones(len(X))]
    truth = (terms @ z.T).max(1).sum(0)
    model = MaxAffineRegressor(2, 3, random_state=0).fit(X, truth + np.random.default_rng(1).normal(0, 0.05, len(X)))
    kinks, planted = np.diff(pieces_of(model).reshape(terms.shape), axis=1)[:, 0], np.diff(terms, axis=1)[:, 0]
    assert worst_error(np.r_[kinks, -kinks], np.r_[planted, -planted]) < 0.03
    assert np.abs(model.predict(X) - truth).max() < 0.04
    assert model.coef_.index.names == ["term", "piece"]


def test_spare_pieces_do_not_go_wild():
    X, y, _ = planted_pieces(SMALL._replace(n_rows=5300, noise=0.2), 0)
    model = MaxAffineRegressor(10, random_state=0).fit(X[:300], y[:300])
    assert np.mean((model.predict(X[300:]) - y[300:]) ** 2) < 1.4 * 0.2**2


@pytest.mark.parametrize(("slope", "given"), [(0.25, "auto"), (-0.6, "auto"), (2.0, "auto"), (0.01, 0.01), (0, 0)])
def test_the_parametric_relu_is_the_least_squares_fit(slope, given):
    X, plane, t, noise = index_rows()
    y = np.where(t > 0, t, slope * t) + noise
    model = ParametricReLU(given, random_state=0).fit(X, y)

    def residuals(guess):
        t = X @ guess[:4] + guess[4]
        return np.where(t > 0, t, (guess[5] if given == "auto" else slope) * t) - y

    found = np.r_[model.coef_, model.intercept_, model.slope_]
    assert found == pytest.approx(least_squares(residuals, np.r_[plane, slope]).x, abs=2e-3)
    assert abs(model.slope_ - slope) <= (0.02 if given == "auto" else 0)
    assert model.predict(X) == pytest.approx(residuals(found) + y)


@pytest.mark.parametrize("clip", ["auto", (10, 30)])
def test_the_transfer_is_recovered(clip):
    X, plane, t, noise = index_rows()
    model = PiecewiseLinearTransfer(clip, random_state=0).fit(X, (20 + 40 * t).clip(10, 30) + 10 * noise)
    assert np.r_[model.coef_, model.intercept_ - 20] / 40 == pytest.approx(plane, abs=0.02)
    assert model.clip_ == pytest.approx((10, 30), abs=0.06 if clip == "auto" else 0)
    assert model.predict(X).tolist() == model.predict_raw(X).clip(*model.clip_).tolist()


@pytest.mark.parametrize("loss", ["absolute", Huber(0.1)])
def test_a_robust_loss_ignores_wild_labels(loss):
    X, y, pieces = planted_pieces(SMALL, 0)
    y[::10] += 1000
    assert worst_error(pieces_of(MaxAffineRegressor(3, loss=loss, random_state=0).fit(X, y)), pieces) < 0.06


def test_a_quantile_loss_finds_its_quantile():
    X, y, _ = planted_pieces(SMALL, 0)
    model = MaxAffineRegressor(3, loss=Quantile(0.9), random_state=0).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.01)


def test_weights_count_as_repeats_in_any_unit():
    X, y, _ = planted_pieces(SMALL._replace(noise=0.2), 0)
    weights = np.where(y > np.median(y), 4, np.arange(len(y)) % 2)
    repeated = MaxAffineRegressor(3, random_state=0).fit(X.repeat(weights, 0), y.repeat(weights))
    weighted = MaxAffineRegressor(3, random_state=0).fit(X, y, sample_weight=1e-6 * weights)
    assert worst_error(pieces_of(weighted), pieces_of(repeated)) < 0.01
    assert np.mean(weighted.predict(X) - y) > 0.02  # the weights favour high labels


def test_a_missing_feature_gets_a_coefficient_or_a_nan():
    X, plane, t, noise = index_rows()
    table = pd.DataFrame(X, columns=list("abcd"))
    t[::5] += 0.7 - plane[1] * X[::5, 1]
    table.loc[::5, "b"] = np.nan
    model = ParametricReLU(random_state=0).fit(table, np.maximum(t, 0.3 * t) + noise)
    assert model.coef_.to_dict() == pytest.approx(
        dict(zip("abcd", plane, strict=False)) | {"b is missing": 0.7}, abs=0.02
    )
    table.loc[1, "c"] = np.nan
    assert np.flatnonzero(np.isnan(model.predict(table))).tolist() == [1]


def test_passes_on_a_cluster_use_the_rows_beyond_the_sample(client, monkeypatch):
    monkeypatch.setattr(recovery, "_SAMPLE_ROWS", 800)
    X, y, pieces = planted_pieces(SMALL._replace(n_rows=40_000, noise=0.2), 0)
    model = MaxAffineRegressor(3, random_state=0).fit(da.from_array(X, (7000, -1)), y)
    assert worst_error(pieces_of(model), alternate(np.c_[X, np.ones(len(X))], y, pieces)[1]) < 3e-3
    assert model.predict(da.from_array(X, (999, -1))).compute().tolist() == model.predict(X).tolist()


def test_a_checkpoint_spares_the_search_and_refuses_another_shape(tmp_path, monkeypatch):
    X, y, _ = planted_pieces(SMALL, 0)
    first = MaxAffineRegressor(3, checkpoint=tmp_path / "state").fit(X, y)
    monkeypatch.delattr(recovery, "_search")
    assert MaxAffineRegressor(3, checkpoint=tmp_path / "state").fit(X, y).coef_.equals(first.coef_)
    with pytest.raises(InputError, match=r"other settings \(shape\)"):
        MaxAffineRegressor(4, checkpoint=tmp_path / "state").fit(X, y)


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning):
        MaxAffineRegressor(3, max_iter=1, tol=1e-15, random_state=0).fit(*planted_pieces(SMALL, 0)[:2])


@pytest.mark.parametrize("kind", [MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer])
def test_degenerate_data_is_fitted(kind):
    X = np.random.default_rng(0).normal(size=(40, 2))
    for rows, labels in [(X, np.full(40, -3.0)), (X, np.zeros(40)), (np.ones((40, 2)), X[:, 0]), (X[:1], [2.5])]:
        assert kind(random_state=0).fit(rows, labels).predict(rows) == pytest.approx(np.mean(labels), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MaxAffineRegressor(0), "n_pieces is 0"),
        (MaxAffineRegressor(2, 1.5), "n_terms is 1.5"),
        (MaxAffineRegressor(1000), "from 1 to 100"),
        (ParametricReLU("leaky"), "'auto' or a finite number"),
        (ParametricReLU(np.nan), "'auto' or a finite number"),
        (PiecewiseLinearTransfer((1, 0)), "low < high"),
        (PiecewiseLinearTransfer("01"), "low < high"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*planted_pieces(SMALL, 0)[:2])


def test_categories_and_too_many_parameters_are_refused():
    with pytest.raises(InputError, match=r"'town' holds categories.*get_dummies"):
        ParametricReLU().fit(pd.DataFrame({"size": [5.0, 2, 7], "town": ["a", "b", "a"]}), [1, 2, 3])
    with pytest.raises(InputError, match="2,050 parameters"):
        MaxAffineRegressor(2).fit(np.ones((3, 1024)), [1, 2, 3])
