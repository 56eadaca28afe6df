"""What a practitioner would train today: one LightGBM model for "is it positive", and one for the amount.

python -m benchmarks.rival --data DATA [SET ...]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np

from benchmarks.datasets import REAL, Rows, load, split
from benchmarks.measure import loss_at_rate

RATES = (0.01, 0.05)

_BOOSTING = {"learning_rate": 0.05, "n_estimators": 2_000, "verbose": -1}
_STOPPING_SHARE = 0.15
_PATIENCE = 50

# From the held-out zero rows' gate scores, and their groups or None, to a threshold.
ThresholdRule = Callable[[np.ndarray, np.ndarray | None], float]


class Scored(NamedTuple):
    """The rival on the test rows: it predicts `amount` where `gate` is above a threshold."""

    gate: np.ndarray
    amount: np.ndarray
    seconds: float


class Certified(NamedTuple):
    """The rival's predictions on the test rows, cut at a threshold chosen without them."""

    prediction: np.ndarray
    threshold: float
    seconds: float


def rival(train: Rows, X_test: np.ndarray, *, threads: int = 2, seed: int = 0) -> Scored:
    """Fit on all of `train`, and score `X_test`."""
    start = time.perf_counter()
    score = _fit(train, threads, seed)
    seconds = time.perf_counter() - start
    return Scored(*score(X_test), seconds)


def certified_rival(
    train: Rows, X_test: np.ndarray, rule: ThresholdRule, *, threads: int = 2, seed: int = 0
) -> Certified:
    """Hold out 20% of rows or 30% of groups, fit on the rest, and cut where `rule` says."""
    start = time.perf_counter()
    rest, held = split(train, 0.2 if train.groups is None else 0.3, seed)
    score = _fit(rest, threads, seed)
    zeros = held.take(held.y == 0)
    threshold = rule(score(zeros.X)[0], zeros.groups)
    seconds = time.perf_counter() - start
    gate, amount = score(X_test)
    return Certified(np.where(gate > threshold, amount, 0), threshold, seconds)


def _fit(train: Rows, threads: int, seed: int) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    rest, stop = split(train, _STOPPING_SHARE, seed)

    def boost(kind: type, X: np.ndarray, y: np.ndarray, X_stop: np.ndarray, y_stop: np.ndarray) -> lightgbm.LGBMModel:
        model = kind(**_BOOSTING, n_jobs=threads, random_state=seed)
        stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
        return model.fit(X, y, eval_X=X_stop, eval_y=y_stop, callbacks=[stopping])

    classifier = boost(lightgbm.LGBMClassifier, rest.X, rest.y > 0, stop.X, stop.y > 0)
    rest, stop = rest.take(rest.y > 0), stop.take(stop.y > 0)
    regressor = boost(lightgbm.LGBMRegressor, rest.X, rest.y, stop.X, stop.y)

    def score(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Predicting m on a row saves p m^2 of positive loss and spends 1 - p of the false-positive budget.
        odds, amount = np.exp(classifier.predict(X, raw_score=True)), regressor.predict(X).clip(min=0)
        return odds * amount**2, amount

    return score


def main() -> None:
    parser = argparse.ArgumentParser(description="The rival's relative positive loss and fit time.")
    parser.add_argument("sets", nargs="*", default=["planted", *REAL])
    parser.add_argument("--data", type=Path, help="the folder of real sets")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.sets:
        train, test = load(name, arguments.data)
        gate, amount, seconds = rival(train, test.X, threads=arguments.threads)
        losses = ", ".join(f"{loss_at_rate(gate, test.y, rate, amount):.4f} at {rate:.0%}" for rate in RATES)
        print(f"{name}: {losses}, {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
