"""An expansion in a polynomial kernel, multiplied out."""

from math import comb

import numpy as np

from dask_rrelu.core.errors import InputError
from dask_rrelu.kernels.expansion import Expansion

MAX_MONOMIALS = 1_000_000
_STRIP_VALUES = 4_000_000


def monomials(expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
    """Each monomial's exponents, by rising degree, and its coefficient: c_|I| * multinomial(I) * sum_i a_i z_i^I."""
    profile, (n_centres, n_features) = expansion.kernel.profile, expansion.centres.shape
    if profile.pole:
        raise InputError(f"The kernel is {expansion.kernel}, which is no polynomial. Fit with Multinomial(degree).")
    degree = len(profile.coefficients) - 1
    count = comb(n_features + degree, degree)
    if count > MAX_MONOMIALS or count * n_features > 100 * MAX_MONOMIALS:
        raise InputError(
            f"Degree {degree} in {n_features:,} features has {count:,} monomials; expected {MAX_MONOMIALS:,} at most, "
            f"and {100 * MAX_MONOMIALS:,} exponents. Lower the degree, or use predict."
        )
    # Each monomial is its parent times one variable, from the parent's last one on.
    exponents, orderings, last = [np.zeros((1, n_features), np.uint8)], [np.ones(1)], np.zeros(1, int)
    levels = []
    for level in range(1, degree + 1):
        parents, last = np.nonzero(np.arange(n_features) >= last[:, None])
        levels.append((parents, last))
        exponents.append(exponents[-1][parents] + (np.arange(n_features) == last[:, None]))
        orderings.append(orderings[-1][parents] * level / exponents[-1][np.arange(len(last)), last])
    moments, step = np.zeros(count), max(1, _STRIP_VALUES // count)
    for start in range(0, n_centres, step):
        centres = expansion.centres[start : start + step].T
        powers = [expansion.coefficients[None, start : start + step]]
        for parents, last in levels:
            powers.append(powers[-1][parents].astype(float) * centres[last])
        moments += np.concatenate([level.sum(1, dtype=float) for level in powers])
    factors = [c * counts for c, counts in zip(profile.coefficients, orderings, strict=True)]
    return np.concatenate(exponents), np.concatenate(factors) * moments
