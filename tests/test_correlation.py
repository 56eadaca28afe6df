import cvxpy as cp
import dask.array as da
import numpy as np
import pytest

from dask_rrelu import ReLUCorrelation


def signed_rows(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, np.where(rng.random(n_rows) < 0.3 + 0.6 * X[:, 0].clip(min=0), 1.0, -1.0)


@pytest.mark.parametrize("solver", ["dual", "landmark"])
def test_the_closed_form_matches_cvxpy(solver):
    X, y = signed_rows(120, 3)
    weights = np.arange(120) % 4
    features = np.concatenate([np.ones((120, 1)), X, np.einsum("ij,ik->ijk", X, X).reshape(120, -1)], axis=1)
    v = cp.Variable(13)
    optimum = cp.Problem(cp.Maximize((weights * y) @ features @ v), [cp.sum_squares(v) <= 0.7]).solve(cp.CLARABEL)
    model = ReLUCorrelation(degree=2, norm_bound=0.7, solver=solver, random_state=0).fit(X, y, sample_weight=weights)
    assert model.correlation_ == pytest.approx(optimum / weights.sum(), rel=1e-5)
    assert model.predict(X) == pytest.approx(features @ v.value, abs=1e-4)


def test_on_a_cluster_it_competes_with_every_relu(client):
    X, y = signed_rows(30_000, 3)
    y = np.where(X[:, 0] > 0, y.clip(min=0), 0)
    model = ReLUCorrelation(0.05, random_state=0).fit(da.from_array(X, (7000, -1)), y)
    best = (y @ np.maximum(X @ X[:300].T, 0)).max() / len(y)
    assert model.correlation_ >= best - 0.05 * np.abs(y).mean() > 0
    assert model.correlation_ == pytest.approx(np.mean(y * model.predict(X)))
    assert model.tuning_.n_landmarks == 36  # the spherical harmonics up to degree 5


def test_labels_that_cancel_give_the_zero_function():
    model = ReLUCorrelation().fit([[0.6, 0.8]] * 2, [1, -1])
    assert model.correlation_ == 0 and model.predict([[1, 0]]) == 0


def test_any_rows_go_through_the_map_and_the_labels_stay_as_they_are():
    X, y = signed_rows(300, 3)
    X, y = 50 * X + 7, 3 * y + 10
    model = ReLUCorrelation(sphere="auto", random_state=0).fit(X, y)
    assert model.correlation_ == pytest.approx(np.mean(y * model.predict(X)), rel=1e-6)
