"""Falkon (Meanti, Carratino, Rosasco and Rudi, 2020): preconditioned conjugate gradients on uniform centres."""

import falkon
import torch


def fit(X, y, *, ridge, centres, iterations, degree=None, width=None, dtype="float32", **options):
    """`options` are Falkon's own. The defaults here are its fastest on a CPU."""
    fastest = {"use_cpu": True, "keops_active": "no", "no_single_kernel": False, "store_kernel_d_threshold": 0}
    options = falkon.FalkonOptions(**fastest | options)
    if degree:
        kernel = falkon.kernels.PolynomialKernel(beta=0.5, gamma=0.5, degree=degree, opt=options)
    else:
        kernel = falkon.kernels.GaussianKernel(width, opt=options)

    def tensor(array):
        return torch.from_numpy(array.astype(dtype, copy=False))

    model = falkon.Falkon(kernel, penalty=ridge / len(X), M=centres, maxiter=iterations, seed=0, options=options)
    model.fit(tensor(X), tensor(y[:, None]))
    return lambda rows: model.predict(tensor(rows)).numpy()
