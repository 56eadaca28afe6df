import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit

from dask_rrelu import theory
from dask_rrelu.core.errors import InputError
from dask_rrelu.kernels import Network
from dask_rrelu.theory import gadgets

FINE = np.linspace(-1, 1, 200_001)  # not the grid that the package uses
TARGETS = {"relu": lambda t: np.maximum(t, 0), "sigmoid": expit}


def unit_rows(rng, *shape):
    rows = rng.normal(size=shape)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("degree", "errors", "norms"),
    [  # from a separate linear program on 1,501 points: minimax, Lemma 22, and minimax within [0, 1]
        (1, (0.25, 0.33333, 0.33333), (0.312, 0.222, 0.222)),
        (2, (0.0625, 0.11111, 0.10355), (0.504, 0.407, 0.354)),
        (6, (0.02296, 0.04391, 0.03511), (8.01, 7.32, 4.69)),
        (16, (0.00873, 0.01717, 0.01272), (1.27e7, 1.23e7, 4.51e6)),
        (32, (0.00438, 0.00868, 0.00624), (3.18e18, 3.13e18, 8.8e17)),
    ],
)
def test_minimax_polynomials_match_the_table(degree, errors, norms):
    found = (
        theory.minimax("relu", degree),
        theory.rescaled_relu(degree),
        theory.minimax("relu", degree, unit_range=True),
    )
    assert [p.error for p in found] == pytest.approx(errors, abs=1.5e-5)
    assert [p.squared_norm for p in found] == pytest.approx(norms, rel=0.01)
    for p in found[1:]:
        assert p(FINE).min() > -1e-6 and p(FINE).max() < 1 + 1e-6
        assert p.squared_norm < theory.worst_case_norm(degree)


def test_the_best_quadratic_is_the_known_one():
    assert theory.minimax("relu", 2).coefficients == pytest.approx([1 / 16, 1 / 2, 1 / 2], abs=1e-6)


@pytest.mark.parametrize(("activation", "degree"), [("relu", 8), ("sigmoid", 1), ("sigmoid", 3)])
def test_the_minimax_error_equioscillates(activation, degree):
    p = theory.minimax(activation, degree)
    errors = p(FINE) - TARGETS[activation](FINE)
    extremes = np.sign(errors[np.abs(errors) > 0.995 * p.error])
    assert np.count_nonzero(np.diff(extremes)) >= degree + 1  # Chebyshev's proof that none is better


@pytest.mark.parametrize(
    ("activation", "epsilon", "degree"), [("relu", 0.1, 4), ("relu", 0.03, 10), ("sigmoid", 1e-3, 5)]
)
def test_least_norm_matches_cvxpy(activation, epsilon, degree):
    t, coefficients = np.sin(np.linspace(-1, 1, 1201) * np.pi / 2), cp.Variable(degree + 1)
    values = np.vander(t, degree + 1, increasing=True) @ coefficients
    limits = [cp.abs(values - TARGETS[activation](t)) <= epsilon, values >= 0, values <= 1]
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(coefficients)), limits).solve(cp.CLARABEL)
    assert theory.least_norm(activation, epsilon, degree).squared_norm == pytest.approx(optimum, rel=2e-3)


def test_least_norm_keeps_its_promise_between_the_grid_points():
    for epsilon in [0.01, *np.exp(np.random.default_rng(0).uniform(np.log(0.01), np.log(0.5), 8))]:
        p = theory.least_norm_relu(epsilon)
        values = p(FINE)
        assert np.abs(values - np.maximum(FINE, 0)).max() <= epsilon and p.error <= epsilon
        assert values.min() >= 0 and values.max() <= 1


@pytest.mark.parametrize(
    ("epsilon", "degree", "norm", "n_rows"), [(0.1, 3, 0.338, 9.2e5), (0.05, 5, 1.18, 7.3e7), (0.0125, 24, 2e6, 1.3e17)]
)
def test_sample_sizes_match_the_table(epsilon, degree, norm, n_rows):
    found = theory.sample_size(epsilon)
    assert (found.degree, found.excess_loss) == (degree, pytest.approx(8 * epsilon))
    assert (found.norm_bound, found.n_rows) == pytest.approx((norm, n_rows), rel=0.06)


def test_the_inverse_gives_the_least_epsilon_that_the_rows_support():
    found = theory.best_guarantee(1e8, delta=0.01)
    assert found.n_rows <= 1e8 < theory.sample_size(found.epsilon / 1.002, delta=0.01).n_rows


def test_a_vacuous_bound_says_so():
    assert not theory.sample_size(0.05).vacuous and "vacuous" not in str(theory.sample_size(0.05))
    lemma_23 = theory.sample_size(0.1, 4, theory.worst_case_norm(4))
    assert lemma_23.n_rows == pytest.approx(3.1e15, rel=0.02)
    for found in (lemma_23, theory.sample_size(0.2), theory.sample_size(0.05, zero_predictor_loss=0.05)):
        assert found.vacuous and "vacuous" in str(found)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.least_norm_relu(0.05, 4), "least error is 0.054.*degree 5"),
        (lambda: theory.least_norm_relu(0.001), "Raise epsilon"),
        (lambda: theory.least_norm_relu(0.5), "below 0.5"),
        (lambda: theory.least_norm_relu(0.1, 1000), "1 to 32"),
        (lambda: theory.minimax("tanh", 3), "'relu', 'sigmoid'"),
        (lambda: theory.best_guarantee(100), "vacuous under"),
        (lambda: gadgets.conjunction([5], 5), "0 to 4"),
        (lambda: gadgets.sum_of_maxima(np.ones((2, 3, 4))), "terms, 2, features"),
    ],
)
def test_what_is_out_of_reach_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("depth", [1, 2])
def test_a_polynomial_network_lies_inside_the_ball_that_network_norm_gives(depth):
    rng, p = np.random.default_rng(0), theory.least_norm_relu(0.1)
    X, first, second = unit_rows(rng, 150, 3), unit_rows(rng, 2, 3), np.array([[0.7, -0.3], [0.5, 0.5]])
    units = p(X @ first.T)
    values = (units if depth == 1 else p(units @ second.T)) @ [0.9, 0.1]
    interpolant_norm = values @ np.linalg.solve(Network(depth)(X, X) + 1e-12 * np.eye(len(X)), values)
    assert interpolant_norm <= theory.network_norm(p, depth, 1.0)
    if depth == 1:  # one unit attains the bound
        one = p(X @ first[0])
        attained = one @ np.linalg.solve(Network(1)(X, X) + 1e-12 * np.eye(len(X)), one)
        assert 0.5 * theory.network_norm(p, 1, 1.0) < attained <= theory.network_norm(p, 1, 1.0)


@pytest.mark.parametrize(("n_pieces", "depth"), [(1, 1), (2, 1), (3, 2), (4, 2), (7, 3)])
def test_the_max_affine_gadget_is_exact(n_pieces, depth):
    rng = np.random.default_rng(n_pieces)
    X, pieces = unit_rows(rng, 200, 4), unit_rows(rng, n_pieces, 4)
    network = gadgets.max_affine(pieces)
    assert network(X) == pytest.approx((X @ pieces.T).max(1))
    assert network.depth == depth and network.input_bound <= 2 and network.weight_bound <= 6


def test_the_other_gadgets_are_exact():
    rng = np.random.default_rng(0)
    X, terms, bits = unit_rows(rng, 200, 4), unit_rows(rng, 3, 2, 4), rng.integers(2, size=(200, 6))
    t, summed = X @ terms[0, 0], gadgets.sum_of_maxima(terms)
    assert summed(X) == pytest.approx((terms @ X.T).max(1).sum(0)) and summed.weight_bound == 9
    assert gadgets.parametric_relu(terms[0, 0], 0.2)(X) == pytest.approx(np.where(t > 0, t, 0.2 * t))
    assert gadgets.transfer(terms[0, 0], 3)(X) == pytest.approx((0.5 + 3 * t).clip(0, 1))
    assert gadgets.conjunction([0, 2, 5], 6)(bits).tolist() == bits[:, [0, 2, 5]].all(1).tolist()
