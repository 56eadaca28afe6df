"""The small ReLU networks through which the paper reduces other problems to its own (sections 4.3 to 5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_rrelu.core.errors import InputError, check_count, check_number

# max(a, b) = relu(a - b) + relu(b) - relu(-b). The printed output weights do not match the printed order of units.
_MAX_UNITS, _MAX_OUTPUT = np.array([[1.0, -1], [0, 1], [0, -1]]), np.array([[1.0, 1, -1]])


@dataclass(frozen=True, eq=False)
class ReLUNetwork:
    """Hidden layers of ReLUs, each a (units, inputs) matrix, and a linear output. Only the first layer has a bias."""

    layers: tuple[np.ndarray, ...]
    output: np.ndarray
    bias: np.ndarray | float = 0.0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        units = np.maximum(X @ self.layers[0].T + self.bias, 0)
        for layer in self.layers[1:]:
            units = np.maximum(units @ layer.T, 0)
        return units @ self.output

    @property
    def depth(self) -> int:
        """D, the number of hidden layers."""
        return len(self.layers)

    @property
    def input_bound(self) -> float:
        """M, the largest l2 norm of a row of the first layer."""
        return float(np.linalg.norm(self.layers[0], axis=1).max())

    @property
    def weight_bound(self) -> float:
        """W, the largest l1 norm of a later row."""
        return float(max(np.abs(layer).sum(-1).max() for layer in (*self.layers[1:], self.output)))


def max_affine(pieces: Any) -> ReLUNetwork:
    """max_i pieces[i].x, as a binary tree of maxima: ceil(log2 k) hidden layers for k pieces."""
    values = _weights("pieces", pieces, 2, "(pieces, features)")
    depth = max(1, (len(values) - 1).bit_length())
    values = np.r_[values, np.repeat(values[:1], 2**depth - len(values), axis=0)]
    layers = []
    for _ in range(depth):
        pairs = np.eye(len(values) // 2)
        layers.append(np.kron(pairs, _MAX_UNITS) @ values)
        values = np.kron(pairs, _MAX_OUTPUT)
    return ReLUNetwork(tuple(layers), values[0])


def sum_of_maxima(terms: Any) -> ReLUNetwork:
    """sum_i max(terms[i, 0].x, terms[i, 1].x), with one hidden layer of three units a term."""
    terms = _weights("terms", terms, 3, "(terms, 2, features)")
    if terms.shape[1] != 2:
        raise InputError(f"terms has the shape {terms.shape}; expected (terms, 2, features).")
    return ReLUNetwork((np.concatenate(_MAX_UNITS @ terms),), np.tile(_MAX_OUTPUT[0], len(terms)))


def parametric_relu(direction: Any, slope: float) -> ReLUNetwork:
    """relu(t) - slope * relu(-t), for t = direction.x."""
    direction = _weights("direction", direction, 1, "(features,)")
    return ReLUNetwork((np.array([direction, -direction]),), np.array([1, -check_number("slope", slope, -np.inf)]))


def transfer(direction: Any, steepness: float) -> ReLUNetwork:
    """clip(1/2 + steepness * direction.x, 0, 1). It needs a bias, which the paper's classes lack."""
    row = check_number("steepness", steepness, 0) * _weights("direction", direction, 1, "(features,)")
    return ReLUNetwork((np.array([row, row]),), np.array([1.0, -1]), np.array([0.5, -0.5]))


def conjunction(variables: Any, n_features: int) -> ReLUNetwork:
    """The AND of these columns of x in {0, 1}^n, as the one ReLU relu(sum - (k - 1)) (Theorem 48)."""
    row = np.zeros((1, check_count("n_features", n_features, 1, 10**9)))
    row[0, [check_count("A variable", variable, 0, n_features - 1) for variable in variables]] = 1
    return ReLUNetwork((row,), np.ones(1), 1 - row.sum(1))


def _weights(name: str, value: Any, ndim: int, shape: str) -> np.ndarray:
    weights = np.asarray(value, float)
    if weights.ndim != ndim or not weights.size or not np.isfinite(weights).all():
        raise InputError(f"{name} has the shape {weights.shape}; expected finite numbers in the shape {shape}.")
    return weights
