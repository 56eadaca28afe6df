"""A small ReLU network that is trained only to show which directions matter, and then thrown away.

Minibatch descent shapes every feature and direction at once, but crawls on a kernel expansion, which is
ill-conditioned. It amplifies rounding, so its inputs must be the same to the bit in every run.
"""

from itertools import pairwise

import numpy as np

from dask_rrelu.core.jit import compiled
from dask_rrelu.core.terms import Terms

_DIRECTIONS, _UNITS = 32, 128
_RATES = np.array([0.015, 0.015, 0.015, 0.015, 0.0015, 0.0015])  # Adam's, for each part of the weights
_SPARSITY = 0.1  # of their rate: a steady pull that switches off the gains of useless blocks
_WARM_UP = 30  # steps
_FORGETTING = 5  # the running average weights step t by about t^4


class Scout:
    """relu(columns @ (gains * first) @ second + biases) @ last + offset, with one gain for each block of columns."""

    def __init__(self, blocks: np.ndarray, norm: float, rng: np.random.Generator) -> None:
        shapes = (blocks.max() + 1,), (len(blocks), _DIRECTIONS), (_DIRECTIONS, _UNITS), (_UNITS,), (_UNITS,), (1,)
        self.edges = np.cumsum([0, *map(np.prod, shapes)])
        self._shapes, self._blocks, self._shrink = shapes, blocks, np.float32(1 / (norm * _DIRECTIONS**0.5))
        self.weights = rng.standard_normal(self.edges[-1], np.float32)
        gains, _, _, last, biases, offset = self._parts = self.parts(self.weights)
        gains[:], last[:], offset[:] = 1, 0, 0.1
        biases *= 0.5

    def parts(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of the gains, first, second, last, biases and offset."""
        return [vector[a:b].reshape(shape) for (a, b), shape in zip(pairwise(self.edges), self._shapes, strict=True)]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self._forward(columns)[-1].astype(float)

    def slopes(self, columns: np.ndarray) -> np.ndarray:
        """The gradient of each row's output with respect to its columns, up to one constant."""
        first, _, hidden, _ = self._forward(columns)
        _, _, second, last, _, _ = self._parts
        return ((hidden > 0) * last) @ second.T @ first.T

    def gradient(self, columns: np.ndarray, terms: Terms, out: list[np.ndarray]) -> np.ndarray:
        """Of these rows' loss, less constant factors, which Adam ignores. Returns the loss's slope at each output."""
        gains, first, second, last, _, _ = self._parts
        _, mapped, hidden, outputs = self._forward(columns)
        errors = -terms.best_duals(outputs).astype(np.float32)
        out[3][:], out[5][:] = errors @ hidden, errors.sum()
        _send_back(errors, last, hidden, out[4])
        np.matmul(mapped.T, hidden, out=out[2])
        np.matmul(columns.T, hidden @ second.T, out=out[1])
        out[0][:] = np.bincount(self._blocks, np.einsum("ij,ij->i", out[1], first))
        out[1] *= gains[self._blocks, None]
        return errors

    def _forward(self, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        gains, first, second, last, biases, offset = self._parts
        first = first * (self._shrink * gains[self._blocks, None])
        mapped = columns @ first
        hidden = mapped @ second
        _rectify(hidden, biases)
        return first, mapped, hidden, hidden @ last * _UNITS**-0.5 + offset


class Descent:
    """Adam with weight decay, at a constant rate. `average` follows the iterates, and is far less noisy."""

    def __init__(self, blocks: np.ndarray, norm: float, decay: float, rng: np.random.Generator) -> None:
        self._scout, self.average = Scout(blocks, norm, rng), Scout(blocks, norm, rng)
        self._gradient, *self._moments = np.zeros((3, len(self._scout.weights)), np.float32)
        self._parts, self._decay, self.n_steps = self._scout.parts(self._gradient), decay, 0

    def step(self, columns: np.ndarray, terms: Terms) -> np.ndarray:
        """Returns the loss's slope at each row's output."""
        scout, self.n_steps = self._scout, self.n_steps + 1
        errors = scout.gradient(columns, terms, self._parts)
        _adam(
            scout.weights, self.average.weights, self._gradient, *self._moments, scout.edges, self._decay, self.n_steps
        )
        return errors

    def rewind(self, weights: np.ndarray, n_steps: int) -> None:
        self._scout.weights[:] = self.average.weights[:] = weights
        self.n_steps = n_steps


@compiled()
def _rectify(hidden: np.ndarray, biases: np.ndarray) -> None:
    for row in range(len(hidden)):
        for unit in range(len(biases)):
            hidden[row, unit] = max(hidden[row, unit] + biases[unit], np.float32(0))


@compiled()
def _send_back(errors: np.ndarray, last: np.ndarray, hidden: np.ndarray, sums: np.ndarray) -> None:
    """Overwrite the hidden units' values with the loss's slopes at their inputs."""
    sums[:] = 0
    for row in range(len(hidden)):
        for unit in range(len(last)):
            hidden[row, unit] = errors[row] * last[unit] * np.float32(hidden[row, unit] > 0)
            sums[unit] += hidden[row, unit]


@compiled(reorder=True)
def _adam(
    weights: np.ndarray,
    average: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    squares: np.ndarray,
    edges: np.ndarray,
    decay: float,
    step: int,
) -> None:
    """The first two parts each share one second moment, so that rare and weak columns move little."""
    recent, blend = np.float32(0.01 / (1 - 0.99**step)), np.float32(min(1, _FORGETTING / step))
    for part in range(len(_RATES)):
        span = slice(edges[part], edges[part + 1])
        w, a, g, m, v = weights[span], average[span], gradient[span], momentum[span], squares[span]
        rate = np.float32(_RATES[part] * min(1, step / _WARM_UP))
        kept = np.float32(1 - rate * decay * (0 < part < 4))
        shared, pull = np.float32(0), np.float32(rate * _SPARSITY * (part == 0))
        for i in range(len(w)):
            shared += g[i] * g[i]
        shared /= np.float32(len(w))
        for i in range(len(w)):
            m[i] += np.float32(0.1) * (g[i] - m[i])
            v[i] += recent * ((shared if part < 2 else g[i] * g[i]) - v[i])
            w[i] = kept * w[i] - rate * m[i] / (np.sqrt(v[i]) + np.float32(1e-8))
            w[i] -= min(max(w[i], -pull), pull)
            a[i] += blend * (w[i] - a[i])
