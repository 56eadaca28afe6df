import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_rrelu.core.terms import Terms
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from tests.helpers import reference_kernel

KERNELS = [
    Multinomial(1),
    Multinomial(7),
    Polynomial([0, 1]),
    Polynomial([3]),
    Polynomial.binomial(12),
    Network(1),
    Network(4),
]
shapes = st.tuples(st.integers(1, 1200), st.integers(1, 300), st.integers(1, 70))
precisions = st.sampled_from([("float32", 1e-5), ("float64", 1e-12)])


def ball(rng, n_rows, n_features):
    points = rng.standard_normal((n_rows, n_features))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * rng.choice([1, 0.5], (n_rows, 1))


@given(st.sampled_from(KERNELS), shapes, precisions)
def test_tiles_match_the_definition(kernel, shape, precision):
    (n, m, d), (dtype, tolerance), rng = shape, precision, np.random.default_rng(0)
    x, z, weights = ball(rng, n, d), ball(rng, m, d), rng.standard_normal(m)
    expected = reference_kernel(kernel, x, z)
    np.testing.assert_allclose(kernel.profile.block(x, z, dtype), expected, atol=tolerance)
    np.testing.assert_allclose(kernel.profile.product(x, z, weights, dtype), expected @ weights, atol=20 * tolerance)


@given(st.sampled_from(KERNELS), shapes)
def test_response_replays_the_proximal_steps(kernel, shape):
    (n, m, d), rng = shape, np.random.default_rng(1)
    x, z, betas, sigmas = ball(rng, n, d), ball(rng, m, d), rng.standard_normal((3, m)) / m, np.array([1, 0.3, 0.1])
    terms = Terms(rng.standard_normal(n), rng.choice([0, 1.0], n), -rng.random(n), rng.choice([0, 2.0], n))
    gram, duals = reference_kernel(kernel, x, z), np.zeros(n)
    for beta, sigma in zip(betas, sigmas, strict=True):
        duals = terms.anchored(duals, sigma).best_duals(gram @ beta)
    response = kernel.profile.respond(x, terms, z, betas, sigmas, "float64")
    np.testing.assert_allclose(response.duals, duals, atol=1e-9)
    np.testing.assert_allclose(response.pull, duals @ gram, atol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_derivative_matches_finite_differences(kernel):
    t, profile = np.linspace(-1, 1, 9), kernel.profile
    slope = (profile.at(t + 1e-6) - profile.at(t - 1e-6)) / 2e-6
    np.testing.assert_allclose(profile.derivative().at(t), slope, atol=1e-6)
    assert profile.at(1.0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Multinomial(0), "degree is 0"),
        (lambda: Multinomial(2.5), "whole number"),
        (lambda: Multinomial(10**9), "to 128"),
        (lambda: Network(-1), "depth is -1"),
        (lambda: Polynomial([1, -1]), "none negative"),
        (lambda: Polynomial([0, 0]), "not all 0"),
        (lambda: Polynomial([1, np.nan]), "finite"),
        (lambda: Polynomial(3), "expected a list"),
    ],
)
def test_bad_kernels_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
