"""The mathematics of Goel, Kanade, Klivans and Thaler (2017): approximations, bounds and gadgets."""

from dask_rrelu.theory import gadgets
from dask_rrelu.theory.bounds import Guarantee, best_guarantee, network_norm, sample_size, worst_case_norm
from dask_rrelu.theory.polynomials import Approximation, least_norm, least_norm_relu, minimax, rescaled_relu

__all__ = [
    "Approximation",
    "Guarantee",
    "best_guarantee",
    "gadgets",
    "least_norm",
    "least_norm_relu",
    "minimax",
    "network_norm",
    "rescaled_relu",
    "sample_size",
    "worst_case_norm",
]
