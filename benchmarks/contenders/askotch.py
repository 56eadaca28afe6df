"""ASkotch (Rathore and others, 2024): accelerated sketch-and-project on the exact kernel."""

import torch
from fast_krr.kernels.kernel_inits import KERNEL_CLASSES
from fast_krr.kernels.rbf import Rbf
from fast_krr.models import FullKRR
from fast_krr.opts import ASkotchV2

_TILE = 256 * 1_024  # entries


def fit(X, y, *, ridge, iterations, block, rank=100, degree=None, width=None, blas=False, **options):
    """`rank` is the block preconditioner's, and None solves each block exactly. `options` are ASkotch's own."""
    torch.manual_seed(0)
    X, y = torch.from_numpy(X), torch.from_numpy(y).float()
    kernel = {"type": "polynomial", "degree": degree} if degree else {"type": "rbf", "sigma": width}
    problem = _BlasKRR if blas else FullKRR
    model = problem(X, y, None, None, kernel, False, ridge, "regression", torch.zeros(len(X)), torch.device("cpu"))
    preconditioner = {"type": "nystrom", "r": rank, "rho": "damped"} if rank else {"type": "newton", "rho": ridge}
    optimiser = ASkotchV2(model, block, precond_params=preconditioner, **options)
    for _ in range(round(iterations * len(X) / block)):
        optimiser.step()
    return lambda rows: torch.cat(
        [_dot(part, X, model.w, kernel) for part in torch.from_numpy(rows).split(512)]
    ).numpy()


class _Polynomial(Rbf):
    """Our kernel, added as ASkotch's README says to. It shares the Gaussian's unit diagonal."""

    @staticmethod
    def _get_kernel(left, right, parameters):
        return (0.5 + 0.5 * (left | right)) ** parameters["degree"]


KERNEL_CLASSES["polynomial"] = _Polynomial


class _BlasKRR(FullKRR):
    """The same problem with BLAS tiles in place of KeOps, which is built for GPUs. This is our addition."""

    def _get_block_grad(self, w, block):
        return _dot(self.x[block], self.x, w, self.kernel_params) + self.lambd * w[block] - self.b[block]

    def _get_block_lin_ops(self, block):
        gram = _gram(self.x[block], self.x[block], self.kernel_params)
        return gram.matmul, lambda v: gram @ v + self.lambd * v, float(len(block))


def _gram(left, right, kernel):
    if kernel["type"] == "rbf":
        return (left @ right.T).sub_(1).mul_(kernel["sigma"] ** -2).exp_()
    gram, degree = (0.5 * left @ right.T).add_(0.5), kernel["degree"]
    while degree > 3 and degree % 2 == 0:  # PyTorch is fast only at squares and cubes
        gram, degree = gram.square_(), degree // 2
    return gram.pow_(degree)


def _dot(rows, centres, weights, kernel):
    size = _TILE // len(rows)
    tiles = zip(centres.split(size), weights.split(size), strict=True)
    return sum(_gram(rows, tile, kernel) @ part for tile, part in tiles)
