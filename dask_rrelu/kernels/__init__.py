"""Dot-product kernels, each scaled so that k(x, x) = 1 on the unit sphere."""

from dask_rrelu.kernels.families import Kernel, Multinomial, Network, Polynomial

__all__ = ["Kernel", "Multinomial", "Network", "Polynomial"]
