"""The paper's Problems 3 and 6."""

from functools import partial
from itertools import product

import cvxpy as cp
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from dask_rrelu import KernelRegressor, ReliableReLU, evaluate, load
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from dask_rrelu.kernels.profile import Profile
from dask_rrelu.solvers import bounded
from dask_rrelu.tuning import learning
from tests.helpers import LOSSES, reference_kernel, row_losses
from tests.oracles import bounded_problem, explicit_features


def noisy_relu(n_rows, n_features, seed=0, stray_zeros=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    y = (X[:, 0] + rng.normal(0, 0.1, n_rows)).clip(1e-3, 1)
    return X, np.where((X[:, 0] > 0) & (rng.random(n_rows) >= stray_zeros), y, 0)


def conflicting():
    X, y = noisy_relu(60, 6)
    return np.r_[X, X[:30], X[:10]], np.r_[y, y[30:], np.full(10, 0.5)]


CASES = {
    "tight": (noisy_relu(100, 8), 4, 0.2),
    "slack": (noisy_relu(150, 4, stray_zeros=0.02), 2, 50),
    "low rank": (noisy_relu(400, 3, stray_zeros=0.02), 6, 3),
    "duplicates": (conflicting(), 3, 1),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("epsilon", [0.05, None], ids=["Problem 3", "Problem 6"])
def test_the_objective_matches_clarabel_and_the_constraints_hold(case, loss, epsilon):
    (X, y), degree, bound = CASES[case]
    weights, kernel = np.random.default_rng(1).uniform(0.5, 2, len(y)), Multinomial(degree)
    settings = {"kernel": kernel, "norm_bound": bound, "loss": loss, "sphere": "given", "tol": 1e-6, "random_state": 0}
    model = (ReliableReLU(epsilon, **settings) if epsilon else KernelRegressor(**settings)).fit(X, y, weights)
    features = explicit_features((degree + 1) * reference_kernel(kernel, X, X))
    least = bounded_problem(features, y, weights, loss, bound, epsilon).solve(cp.CLARABEL)
    scores, counted = model.predict_raw(X), (y > 0) | (epsilon is None)
    assert np.sum((weights * row_losses(loss, y - scores))[counted]) == pytest.approx(least, rel=1e-4)
    centres, beta = model.fitted_.predictor.expansion.centres, model.fitted_.predictor.expansion.coefficients
    norm = beta @ reference_kernel(kernel, centres, centres) @ beta / (degree + 1)
    assert model.squared_norm_ == pytest.approx(norm, rel=1e-6)
    assert norm <= bound * (1 + 1e-9)
    if case in ("tight", "slack"):
        assert (norm > 0.999 * bound) == (case == "tight")
    if epsilon:
        assert scores[y == 0].max() <= epsilon + 1e-9
        assert model.max_violation_ <= 1e-9


@pytest.mark.parametrize("solver", ["dual", "landmark"])
def test_a_run_that_stops_short_is_still_feasible_and_its_gap_is_true(solver):
    (X, y), degree, bound = CASES["low rank"]
    with pytest.warns(ConvergenceWarning):
        model = ReliableReLU(0.05, degree, bound, solver=solver, tol=1e-6, max_iter=2, random_state=0).fit(X, y)
    features = explicit_features((degree + 1) * reference_kernel(Multinomial(degree), X, X))
    least = bounded_problem(features, y, np.ones(len(y)), "squared", bound, 0.05).solve(cp.CLARABEL)
    scores = model.predict_raw(X)
    assert scores[y == 0].max() <= 0.05 + 1e-9
    assert 1e-6 < (np.sum((scores - y)[y > 0] ** 2) / 2 - least) / (y @ y / 2) <= model.convergence_.gap


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_a_very_slack_bound_reaches_a_fine_gap(loss):
    (X, y), degree, bound = CASES["slack"]
    model = ReliableReLU(0.05, degree, 1e6, loss=loss, tol=1e-6, random_state=0).fit(X, y)
    features = explicit_features((degree + 1) * reference_kernel(Multinomial(degree), X, X))
    least = bounded_problem(features, y, np.ones(len(y)), loss, bound, 0.05).solve(cp.CLARABEL)
    assert row_losses(loss, y - model.predict_raw(X))[y > 0].sum() == pytest.approx(least, rel=1e-5)


def test_a_path_in_float32_is_exactly_feasible_and_its_gap_is_true(monkeypatch):
    (X, y), precisions, respond = noisy_relu(3000, 8, stray_zeros=0.02), set(), Profile.respond
    monkeypatch.setattr(Profile, "respond", lambda *args: precisions.add(args[-1]) or respond(*args))
    model = ReliableReLU(0.05, 2, 1, random_state=0).fit(X, y)
    assert "float32" in precisions
    kernel, centres = partial(reference_kernel, Multinomial(2)), model.fitted_.predictor.expansion.centres
    features = 3**0.5 * kernel(X, centres) @ np.linalg.inv(np.linalg.cholesky(kernel(centres, centres))).T
    least = bounded_problem(features, y, np.ones(len(y)), "squared", 1, 0.05).solve(cp.CLARABEL)
    scores = model.predict_raw(X)
    assert scores[y == 0].max() == pytest.approx(0.05, abs=1e-12)
    assert 0 < (np.sum((scores - y)[y > 0] ** 2) / 2 - least) / (y @ y / 2) <= model.convergence_.gap


def test_epsilon_alone_gives_the_papers_rule_and_a_certificate_keeps_its_cut(tmp_path):
    (X, y), (X_new, y_new) = noisy_relu(2000, 3), noisy_relu(4000, 3, seed=1)
    model = ReliableReLU(0.1, random_state=0).fit(X, y)
    assert (model.degree_, model.norm_bound_) == (3, pytest.approx(0.338, abs=2e-3))
    scores = model.predict_raw(X_new)
    np.testing.assert_array_equal(model.predict(X_new), np.where(scores <= 0.2, 0, scores.clip(0, 1)))
    assert model.certificate_ is None
    assert model.calibrate(X_new, y_new, fpr=0.01).certificate_.threshold == 0.2
    model.save(tmp_path / "m.zarr")
    loaded = load(tmp_path / "m.zarr")
    np.testing.assert_array_equal(loaded.predict(X_new), model.predict(X_new))
    assert loaded.summary() == model.summary()
    assert evaluate(loaded, X_new, y_new).verdict == "consistent"


def test_calibration_raises_the_cut_where_the_rate_needs_it():
    model = ReliableReLU(0.05, random_state=0).fit(*noisy_relu(500, 3))
    X, y = noisy_relu(4000, 3, seed=1, stray_zeros=0.1)
    assert np.mean(model.predict(X)[y == 0] > 0) > 0.05
    assert np.mean(model.calibrate(X, y, fpr=0.02).predict(X)[y == 0] > 0) <= 0.02


def test_any_rows_and_labels_go_through_the_map():
    X, y = noisy_relu(600, 3)
    model = ReliableReLU(0.05, kernel=Network(1), norm_bound=100, sphere="auto", random_state=0).fit(50 * X + 7, 30 * y)
    assert model.predict_raw(50 * X + 7)[y == 0].max() <= 0.05 * 30 * y.max() + 1e-6
    assert model.score(50 * X + 7, 30 * y) > 0.9


@pytest.mark.parametrize("solver", ["dual", "landmark"])
def test_a_cluster_solves_the_same_problem(solver, request, monkeypatch):
    monkeypatch.setattr(learning, "_ROUND_VALUES", 0)  # or these few rows would be solved in this process
    X, y = noisy_relu(2100, 12)
    settings = {"solver": solver, "n_landmarks": 50 if solver == "landmark" else None, "random_state": 0}
    local = ReliableReLU(0.1, 4, 0.3, **settings).fit(X, y)
    request.getfixturevalue("client")
    spread = ReliableReLU(0.1, 4, 0.3, **settings).fit(da.from_array(X, 700), y)
    np.testing.assert_allclose(spread.predict_raw(X), local.predict_raw(X), atol=1e-6)


@pytest.mark.parametrize("solver", ["dual", "landmark"])
def test_a_checkpoint_resumes_the_path(solver, tmp_path, monkeypatch):
    (X, y), degree, bound = CASES["low rank"]
    rounds, one_round = [], bounded._Path._round

    def interrupted(path):
        rounds.append(path.state.ridge)
        if len(rounds) == 3:
            raise KeyboardInterrupt
        one_round(path)

    def fit(checkpoint):
        return ReliableReLU(0.05, degree, bound, solver=solver, checkpoint=checkpoint, random_state=0).fit(X, y)

    whole = fit(None)
    monkeypatch.setattr(bounded._Path, "_round", interrupted)
    with dask.config.set({"rrelu.checkpoint-interval": "0 seconds"}):
        with pytest.raises(KeyboardInterrupt):
            fit(tmp_path)
        resumed = fit(tmp_path)
    assert rounds[3] == rounds[2] != rounds[0]
    np.testing.assert_allclose(resumed.predict_raw(X), whole.predict_raw(X), atol=1e-9)


def test_a_polynomial_is_recovered_through_corrupted_labels():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3))
    X *= rng.random((3000, 1)) ** (1 / 3) / np.linalg.norm(X, axis=1, keepdims=True)
    planted = {powers: rng.uniform(-0.3, 0.3) for powers in product(range(5), repeat=3) if sum(powers) <= 4}
    y = sum(value * np.prod(X**powers, axis=1) for powers, value in planted.items())
    y[:300] = rng.uniform(-1, 1, 300)
    bound = sum(value**2 for value in planted.values())
    model = KernelRegressor(kernel=Multinomial(4), norm_bound=bound, loss="absolute", sphere="given", random_state=0)
    found = model.fit(pd.DataFrame(X, columns=["a", "b", "c"]), y).monomials()
    assert found.index.names == ["a", "b", "c"]
    assert found.to_dict() == pytest.approx(planted, abs=1e-2)


def test_monomials_multiply_out_any_polynomial_kernel():
    X, y = noisy_relu(200, 4)
    model = KernelRegressor(kernel=Polynomial([1, 0, 3, 2]), ridge=0.1, sphere="given").fit(X / 2, y)
    values = sum(value * np.prod(X.astype(float) ** powers, axis=1) for powers, value in model.monomials().items())
    np.testing.assert_allclose(values, model.predict_raw(X), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "n_features", "message"),
    [
        ({"kernel": Multinomial(8), "sphere": "given"}, 50, "1,916,797,311 monomials"),
        ({"kernel": Network(1), "sphere": "given"}, 3, "no polynomial"),
        ({"kernel": Multinomial(2)}, 3, "sphere='given'"),
    ],
)
def test_monomials_are_refused(settings, n_features, message):
    with pytest.raises(ValueError, match=message):
        KernelRegressor(ridge=1, **settings).fit(*noisy_relu(30, n_features)).monomials()


@pytest.mark.parametrize(
    ("model", "factor", "message"),
    [
        (ReliableReLU(0.5), 1, "epsilon is 0.5"),
        (ReliableReLU(degree=3, kernel=Multinomial(3)), 1, "Drop one"),
        (ReliableReLU(kernel=Network(1)), 1, "norm_bound is None"),
        (ReliableReLU(norm_bound=-1), 1, "norm_bound is -1"),
        (ReliableReLU(), 3, "expects 1 at most"),
        (KernelRegressor(ridge=1, norm_bound=1), 1, "Drop one"),
    ],
)
def test_bad_settings_and_labels_are_refused(model, factor, message):
    X, y = noisy_relu(50, 3)
    with pytest.raises(ValueError, match=message):
        model.fit(X, factor * y)


def test_labels_that_are_all_zero_give_the_zero_function():
    X, y = noisy_relu(50, 3)
    assert not KernelRegressor(norm_bound=1, sphere="given").fit(X, 0 * y).predict(X).any()
