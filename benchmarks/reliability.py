"""The paper's two inequalities on planted ReLUs, beside the zero predictor, GLMtron and Alphatron.

python -m benchmarks.reliability
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from dask_rrelu import ReliableReLU
from dask_rrelu.kernels import Multinomial

EPSILON = 0.05  # both the learner's setting and the target; the theorem allows an excess loss of 8 times this
LABELS = ("clean", "noisy", "adversarial")

Rule = Callable[[np.ndarray], np.ndarray]


def planted_relu(n_rows: int, n_features: int, labels: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows on the sphere, for w = e_1. w.x is uniform in any dimension, so that predicting 0 is never good enough."""
    rng = np.random.default_rng(seed)
    t, rest = rng.uniform(-1, 1, n_rows), rng.normal(size=(n_rows, n_features - 1))
    X = np.c_[t, rest * (np.sqrt(1 - t**2) / np.linalg.norm(rest, axis=1))[:, None]]
    y = t.clip(min=0)
    # No label with w.x > 0 becomes 0. If one did, only w = 0 would have no false positives, and the goal be trivial.
    if labels == "noisy":
        y = np.where(t > 0, (t + rng.normal(0, 0.2, n_rows)).clip(0.01, 1), 0)
    if labels == "adversarial":  # large labels among the zeros, to lure a learner into false positives
        y[(t < 0) & (X[:, 1] > 0) & (rng.random(n_rows) < 0.5)] = 1
    return X, y


def losses(predictions: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The paper's two, each divided by all rows."""
    return np.mean((predictions > 0) & (y == 0)), np.mean((predictions - y) ** 2 * (y > 0))


def best_reliable_loss(X: np.ndarray, y: np.ndarray) -> float:
    """Zeros occur throughout w.x < 0, so the ReLUs with no false positives are the multiples of the planted one."""
    relu = X[:, 0].clip(min=0)
    return losses(np.clip(relu @ y / (relu @ relu), 0, 1) * relu, y)[1]


def alphatron(X: np.ndarray, y: np.ndarray, kernel: Callable[..., np.ndarray], n_steps: int = 300) -> Rule:
    """Goel and Klivans (2019), keeping the best iterate on a fifth of the rows. GLMtron is its linear case."""
    n_fitted = len(X) * 4 // 5
    gram, coefficients = kernel(X, X[:n_fitted]).astype(np.float32), np.zeros(n_fitted, np.float32)
    least, best = np.inf, coefficients
    for _ in range(n_steps):
        residuals = (y - (gram @ coefficients).clip(0, 1)).astype(np.float32)
        if (loss := np.mean(residuals[n_fitted:] ** 2)) < least:
            least, best = loss, coefficients
        coefficients = coefficients + residuals[:n_fitted] / n_fitted
    return lambda rows: np.concatenate([kernel(part, X[:n_fitted]) @ best for part in np.array_split(rows, 10)]).clip(
        0, 1
    )


def compare(n_features: int, labels: str, n_rows: int = 4000, seed: int = 0) -> dict[str, tuple[float, float]]:
    """Each learner's false positives and excess loss on fresh rows."""
    (X, y), (fresh, truth) = (
        planted_relu(n, n_features, labels, 2 * seed + i) for i, n in enumerate((n_rows, 5 * n_rows))
    )
    model = ReliableReLU(EPSILON, random_state=seed).fit(X, y)
    predictions = {"ReliableReLU": model.predict(fresh), "zero": np.zeros(len(truth))}
    for name, kernel in {"GLMtron": lambda x, z: x @ z.T, "Alphatron": Multinomial(model.degree_)}.items():
        predictions[name] = found = alphatron(X, y, kernel)(fresh)
        predictions[f"{name}, cut"] = np.where(found > 2 * EPSILON, found, 0)
    best = best_reliable_loss(fresh, truth)
    return {name: tuple(np.subtract(losses(found, truth), (0, best))) for name, found in predictions.items()}


if __name__ == "__main__":
    print(f"False positives / excess loss: the worst of 3 seeds. * marks a miss of {EPSILON}.")
    for n_features, labels in product((3, 30), LABELS):
        runs = [compare(n_features, labels, seed=seed) for seed in range(3)]
        worst = {name: np.max([run[name] for run in runs], 0) for name in runs[0]}
        cells = (
            f"{name} {pair[0]:.3f} / {pair[1]:.3f}{'*' * int(pair.max() > EPSILON)}" for name, pair in worst.items()
        )
        print(f"{n_features} features, {labels}:", "; ".join(cells), flush=True)
    (X, y), (fresh, truth) = planted_relu(16_000, 30, "adversarial", 0), planted_relu(20_000, 30, "adversarial", 1)
    rate, loss = losses(ReliableReLU(EPSILON, random_state=0).fit(X, y).predict(fresh), truth)
    print(
        f"The last with 16,000 rows, one seed: ReliableReLU {rate:.3f} / {loss - best_reliable_loss(fresh, truth):.3f}"
    )
