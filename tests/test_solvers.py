import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from dask_rrelu import KernelRegressor, ReliableRegressor
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.partitions import Points
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.losses import Squared
from dask_rrelu.solvers import landmark
from dask_rrelu.solvers.basis import build_basis
from dask_rrelu.solvers.curvature import Part
from dask_rrelu.solvers.problem import Control, Problem
from tests.helpers import LOSSES, QUICK, objective, reference_kernel, relative_loss
from tests.oracles import convex_losses, explicit_features

SOLVERS = ["dual", "landmark"]


def optimum(model, X, y, weights):
    """The least objective, by cvxpy on explicit features."""
    features = explicit_features(reference_kernel(model.kernel, X, X))
    w, slack, loss = cp.Variable(features.shape[1]), cp.Variable(len(y), nonneg=True), model.loss
    residual = y - features @ w
    if isinstance(model, ReliableRegressor):  # a zero row may move its label down for free
        residual, weights = residual - cp.multiply(y == 0, slack), weights * np.where(y == 0, model.zero_weight, 1)
    losses = convex_losses(loss, residual)
    return cp.Problem(cp.Minimize(weights @ losses + model.ridge / 2 * cp.sum_squares(w))).solve(cp.CLARABEL)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("reliable", [True, False])
@pytest.mark.parametrize(("n_rows", "n_features"), [(120, 8), (1500, 3)], ids=["full rank", "low rank, many blocks"])
def test_objective_matches_cvxpy(solver, loss, reliable, n_rows, n_features):
    X, y = planted(n_rows, n_features)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    settings = QUICK | {
        "loss": loss,
        "solver": solver,
        "tol": 5e-5,
        "n_landmarks": 120 if solver == "landmark" else None,
    }
    model = ReliableRegressor(fpr=None, zero_weight=2, **settings) if reliable else KernelRegressor(**settings)
    model.fit(X, y, sample_weight=weights)
    assert objective(model, X, y, weights) == pytest.approx(optimum(model, X, y, weights), rel=1e-4)


@pytest.mark.parametrize(("solver", "n_features"), [("dual", 10), ("landmark", 4)])
def test_kernel_regressor_matches_kernel_ridge(solver, n_features):
    (X, y), (X_new, _) = planted(2500, n_features), planted(200, n_features, seed=1)
    y, weights = y - 0.2, np.random.default_rng(0).uniform(0.5, 2, len(y))
    peer = KernelRidge(alpha=0.3, kernel="poly", degree=4, gamma=0.5, coef0=0.5).fit(X.astype(float), y, weights)
    model = KernelRegressor(
        kernel=Polynomial.binomial(4), ridge=0.3, sphere="given", solver=solver, tol=1e-9, random_state=0
    )
    np.testing.assert_allclose(model.fit(X, y, weights).predict(X_new), peer.predict(X_new.astype(float)), atol=1e-4)


def hard_case(name):
    rng, n = np.random.default_rng(0), 20_000 if name == "rare positives" else 3000
    X, y = planted(n, 5)
    weights, ridge = np.ones(n), 0.1
    if name in ("1 feature", "2 features"):
        X = X[:, : int(name[0])]
    elif name == "duplicates":
        X = X[np.where(rng.random(n) < 0.99, rng.integers(0, 3, n), np.arange(n))]
    elif name == "rare positives":
        y = np.where(y > np.quantile(y, 0.999), y, 0)
    elif name == "Pareto labels":
        y = y * (1 + rng.pareto(1.1, n))
    elif name == "wide weights":
        weights = 10 ** rng.uniform(-3, 3, n)
    else:
        ridge = float(name)
    return X, y, weights, ridge


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize(
    "name", ["1 feature", "2 features", "duplicates", "rare positives", "Pareto labels", "wide weights", "1e-5", "1e3"]
)
def test_converges_on_hard_data(name, loss, solver):
    X, y, weights, ridge = hard_case(name)
    settings = QUICK | {"fpr": None, "ridge": ridge, "loss": loss}
    model = ReliableRegressor(solver=solver, **settings).fit(X, y, sample_weight=weights)
    assert model.convergence_.converged
    # The gap is a claim about the optimum, so a far tighter solve must not beat it by more.
    tight = ReliableRegressor(n_landmarks=200, tol=1e-3, **settings).fit(X, y, sample_weight=weights)
    assert objective(model, X, y, weights) * (1 - model.convergence_.gap) <= objective(tight, X, y, weights) * 1.0001


@pytest.mark.parametrize("ridge", [1e-5, 1e3])
def test_dual_converges_on_a_full_rank_kernel_at_extreme_ridges(ridge):
    model = KernelRegressor(kernel=Network(1), ridge=ridge, sphere="given", solver="dual", random_state=0)
    assert model.fit(*planted(2500, 8)).convergence_.converged


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_short_is_reported(solver, train):
    with pytest.warns(ConvergenceWarning, match="STOPPED SHORT of tol"):
        model = ReliableRegressor(solver=solver, max_iter=1, tol=1e-8, **QUICK).fit(*train)
    assert not model.convergence_.converged
    assert model.convergence_.gap > 1e-8
    assert len(model.convergence_.history) == 1


def test_weights_equal_repeated_rows():
    X, y = planted(300, 6)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = ReliableRegressor(fpr=None, tol=1e-9, **QUICK)
    weighted = model.fit(X, y, sample_weight=counts).predict_raw(X)
    np.testing.assert_allclose(model.fit(X.repeat(counts, 0), y.repeat(counts)).predict_raw(X), weighted, atol=1e-4)


def test_landmarks_reach_rare_distinct_rows():
    """The sample holds few of the distinct rows, so the refill must find the rest."""
    X, y = planted(150_000, 12)
    X[40:], y[40:] = X[0], y[0]
    model = KernelRegressor(kernel=Network(1), ridge=1e-3, sphere="given", n_landmarks=100, tol=1e-4, random_state=0)
    model.fit(X, y)
    assert model.tuning_.n_landmarks == 40
    np.testing.assert_allclose(model.predict(X[:40]), y[:40], atol=0.02)


def test_auto_takes_landmarks_when_they_span_the_kernel():
    settings = QUICK | {"kernel": Multinomial(3)}
    few, many = (ReliableRegressor(**settings).fit(*planted(4000, d)) for d in (3, 30))
    assert (few.convergence_.solver, few.tuning_.n_landmarks) == ("landmark", 16)  # the cubics on a sphere
    assert many.convergence_.solver == "dual"


def test_loss_holds_where_auto_switches_to_landmarks():
    (X, y), test = planted(20_001), planted(30_000, seed=1)
    settings = QUICK | {"fpr": None, "kernel": Network(1), "ridge": 0.03}
    below, above = (ReliableRegressor(**settings).fit(X[:n], y[:n]) for n in (20_000, 20_001))
    assert (below.convergence_.solver, above.convergence_.solver) == ("dual", "landmark")
    assert relative_loss(above, *test) <= 1.05 * relative_loss(below, *test)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_witnesses_bound_the_optimum(loss, monkeypatch):
    (X, y), bounds, prove = planted(30_000, 4), [], landmark.lower_bound
    monkeypatch.setattr(landmark, "lower_bound", lambda *args: bounds.append(prove(*args)) or bounds[-1])
    settings = QUICK | {"fpr": None, "kernel": Multinomial(4), "loss": loss}
    model = ReliableRegressor(**settings).fit(X, y)
    assert model.convergence_.history[-1].objective * (1 - model.convergence_.gap) == pytest.approx(bounds[-1])
    tight = ReliableRegressor(tol=1e-5, **settings).fit(X, y)
    assert max(bounds) * model.ridge <= objective(tight, X, y) * (1 + 1e-6)


def test_a_kept_hessian_vouches_only_for_rows_that_are_still_there(monkeypatch):
    (X, y), kernel, sampled, part = planted(6000, 4), Multinomial(4), [], Part.of
    monkeypatch.setattr(Part, "of", lambda rows, *rest: sampled.append(len(rows.ids)) or part(rows, *rest))

    def problem(weights):
        n, terms = len(weights), Squared().terms(y[: len(weights)], weights)
        rows = Points(np.arange(n, dtype=np.uint64), X[:n], terms, np.full(n, 1 / n))
        return Problem(in_memory(rows, n), n, rows, kernel)

    zero = Expansion(kernel, X[:1], np.zeros(1), "float64")
    basis = build_basis(problem(np.ones(6000)), X[:200], 200, "float64", 0)
    features = basis.features(X, kernel.profile, "float64").T
    uneven = 10 ** np.random.default_rng(0).uniform(-4, 0, 6000)
    for weights, reuses in [(np.ones(6000), False), (np.full(6000, 0.01), True), (uneven, True), (np.ones(300), False)]:
        sampled.clear()
        end = landmark.solve_landmark(problem(weights), basis, Control(1e-9, 2, 0), zero).convergence.history[-1]
        assert bool(sampled) != reuses
        rows, labels = features[: len(weights)], y[: len(weights)]
        best = Ridge(1, fit_intercept=False).fit(rows, labels, weights)
        least = (weights @ (best.predict(rows) - labels) ** 2 + best.coef_ @ best.coef_) / 2
        assert end.objective * (1 - end.gap) <= least * (1 + 1e-6) <= end.objective * (1 + 2e-6)


def test_a_rough_solve_takes_its_last_step_only_if_it_is_sound():
    (X, y), kernel, n = planted(6000, 4), Multinomial(4), 6000
    rows = Points(np.arange(n, dtype=np.uint64), X, Squared().terms(y, np.ones(n), zero_weight=1), np.full(n, 1 / n))
    problem, zero = Problem(in_memory(rows, n), n, rows, kernel), Expansion(kernel, X[:1], np.zeros(1), "float64")

    def reached(tol, rough):
        basis = build_basis(problem, X[:200], 200, "float32", 0)
        f = landmark.solve_landmark(problem, basis, Control(tol, 12, 0, rough=rough), zero).expansion
        return rows.terms.loss(f(X)) + f.coefficients @ f(f.centres) / 2

    assert reached(0.05, rough=True) < reached(0.05, rough=False)
    assert reached(0.3, rough=True) <= reached(0.3, rough=False)  # the second step overshoots by 80%
