"""EigenPro (Abedsoltan, Ma, Pandit and Belkin, 2025): preconditioned stochastic gradients, with no ridge."""

from functools import partial

import numpy as np
import torch
from eigenpro import kernels, solver
from eigenpro.models.sharded_kernel_machine import create_sharded_kernel_machine
from eigenpro.utils.device import Device

_PREDICT_ROWS = 2_048


def fit(X, y, *, width, iterations, centres=None, kernel="gaussian", sample=1_000, level=100):
    """The preconditioner flattens the top `level` eigenvalues, as estimated from `sample` rows. Rows are shuffled."""
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 - EigenPro draws from the global generator
    X, y = torch.from_numpy(X), torch.from_numpy(y[:, None]).float()
    function, device = partial(getattr(kernels, kernel), bandwidth=width), Device([torch.device("cpu")])
    model = create_sharded_kernel_machine(X[:centres], 1, function, device, dtype=torch.float32, tmp_centers_coeff=2)
    solver.fit(
        model,
        X,
        y,
        X[:8],  # it scores these after each epoch, so they are few
        y[:8],
        device,
        kernel=function,
        n_data_pcd_nyst_samples=sample,
        n_model_pcd_nyst_samples=min(sample, model.size),
        n_data_pcd_eigenvals=level,
        n_model_pcd_eigenvals=level,
        epochs=iterations,
        accumulated_gradients=centres is not None,
    )

    def predict(rows):
        parts = torch.from_numpy(rows).split(_PREDICT_ROWS)
        return torch.cat([model.forward(part, train=False) for part in parts]).numpy()

    return predict
