"""Generated data of the paper's kind, for the demo, the tests and the benchmarks."""

import numpy as np

_UNITS = 8
_TEACHER_SEED = 99


def planted(n_rows: int, n_features: int = 32, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Points on the sphere, labelled in [0, 1] by a noisy ReLU network. About 74% of the labels are 0.

    The network depends on `n_features` alone, so two seeds give a training set and a test set.
    """
    teacher = np.random.default_rng(_TEACHER_SEED)
    hidden = teacher.standard_normal((_UNITS, n_features))
    output = teacher.choice([1, 1, -1], _UNITS)

    def network(points: np.ndarray) -> np.ndarray:
        return (points @ hidden.T).clip(min=0) @ output

    typical = network(_decaying_sphere(teacher, 20_000, n_features))
    rng = np.random.default_rng(seed)
    points = _decaying_sphere(rng, n_rows, n_features)
    signal = (network(points) - typical.mean()) / typical.std()
    labels = 0.3 * (signal - 0.6) + rng.normal(0, 0.05, n_rows)
    return points.astype(np.float32), labels.clip(0, 1)


def _decaying_sphere(rng: np.random.Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Unit vectors whose j-th coordinate has variance near 1/j, as real features' spectra decay."""
    points = rng.standard_normal((n_rows, n_features)) * np.arange(1, n_features + 1) ** -0.5
    return points / np.linalg.norm(points, axis=1, keepdims=True)
