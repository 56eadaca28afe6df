"""How often planted pieces are recovered, beside Magnani and Boyd's method with restarts in the same CPU time.

python -m benchmarks.max_affine [PROBLEMS]
"""

import sys
import time
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from dask_rrelu import MaxAffineRegressor, ParametricReLU

RECOVERED = 0.15  # the l2 distance of each (slopes, intercept) from its planted piece, whose slopes have norm 1
FEWEST_ROWS = 20  # a planted piece that is the largest on fewer rows cannot be told, and is not asked for


class Setting(NamedTuple):
    n_pieces: int = 5
    n_features: int = 10
    n_rows: int = 20_000
    noise: float = 0.1


def planted_pieces(setting: Setting, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Normal rows, their noisy labels, and the pieces, each with its intercept last. No problem is screened out."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=(setting.n_pieces, setting.n_features))
    pieces = np.c_[slopes / np.linalg.norm(slopes, axis=1, keepdims=True), rng.normal(0, 0.25, setting.n_pieces)]
    X = rng.normal(size=(setting.n_rows, setting.n_features))
    return X, (X @ pieces[:, :-1].T + pieces[:, -1]).max(1) + rng.normal(0, setting.noise, len(X)), pieces


def worst_error(found: np.ndarray, pieces: np.ndarray) -> float:
    """Under the best one-to-one matching."""
    distances = np.linalg.norm(found[:, None] - pieces, axis=2)
    return distances[linear_sum_assignment(distances**2)].max()


def alternate(z: np.ndarray, y: np.ndarray, pieces: np.ndarray) -> tuple[float, np.ndarray]:
    """Least-squares partition: give each row to its largest piece, refit each piece, repeat. Returns the best seen."""
    best, last, pull = (np.inf, pieces), np.inf, 1e-8 * np.eye(z.shape[1])
    for _ in range(50):
        heights = pieces @ z.T
        loss = np.mean((heights.max(0) - y) ** 2)
        best = min(best, (loss, pieces), key=lambda pair: pair[0])
        if abs(last - loss) < 1e-4 * loss:  # stopping early leaves more time for restarts
            break
        last, owners, pieces = loss, heights.argmax(0), pieces.copy()
        for piece in range(len(pieces)):
            rows = np.flatnonzero(owners == piece)
            own = z[rows]
            # A piece with too few rows stays near where it was, as in the original.
            pieces[piece] = np.linalg.solve(own.T @ own + pull, y[rows] @ own + pull @ pieces[piece])
    return best


def magnani_boyd(X: np.ndarray, y: np.ndarray, n_pieces: int, seconds: float, seed: int) -> tuple[np.ndarray, int]:
    """Restart from random Voronoi partitions until the time is up, and finish the last. Also counts the starts."""
    rng, z, deadline = np.random.default_rng(seed), np.c_[X, np.ones(len(X))], time.process_time() + seconds
    mean, covariance, runs = X.mean(0), np.cov(X.T), []
    while not runs or time.process_time() < deadline:
        sites = rng.multivariate_normal(mean, covariance, n_pieces)
        runs.append(alternate(z, y, np.c_[sites, -np.square(sites).sum(1) / 2]))
    return min(runs, key=lambda run: run[0])[1], len(runs)


def compare(setting: Setting, n_problems: int) -> str:
    results = []
    for seed in range(n_problems):
        X, y, pieces = planted_pieces(setting, seed)
        began = time.process_time()
        model = MaxAffineRegressor(setting.n_pieces, random_state=seed).fit(X, y)
        seconds = time.process_time() - began
        theirs, starts = magnani_boyd(X, y, setting.n_pieces, seconds, seed + 10**6)
        once = magnani_boyd(X, y, setting.n_pieces, 0, seed + 10**6)[0]
        seen = np.bincount((X @ pieces[:, :-1].T + pieces[:, -1]).argmax(1), minlength=len(pieces)) >= FEWEST_ROWS
        fits = np.c_[model.coef_, model.intercept_], theirs, once
        results.append([*(worst_error(fit, pieces[seen]) < RECOVERED for fit in fits), sum(~seen), seconds, starts])
    ours, theirs, once, unseen = np.sum(results, 0)[:4]
    seconds, starts = np.median(results, 0)[4:]
    return (
        f"{setting}: of {n_problems}, ours {ours:.0f} in {seconds:.2f} s; Magnani-Boyd {theirs:.0f} with "
        f"{starts:.0f} starts and {once:.0f} with one; {unseen:.0f} pieces were not asked for"
    )


def slope_error(seed: int) -> float:
    X, _, pieces = planted_pieces(Setting(n_pieces=1), seed)
    rng, t = np.random.default_rng(seed + 10**6), X @ pieces[0, :-1] + pieces[0, -1]
    slope = rng.uniform(-0.5, 0.9)
    y = np.where(t > 0, t, slope * t) + rng.normal(0, 0.1, len(t))
    return abs(ParametricReLU(random_state=seed).fit(X, y).slope_ - slope)


if __name__ == "__main__":
    n_problems = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    with threadpool_limits(1):  # idle BLAS threads would spin, and count as CPU time
        slope_error(0)  # loads the compiled code
        for setting in (Setting(), Setting(n_pieces=10), Setting(n_pieces=20, n_features=5, noise=0.02)):
            print(compare(setting, n_problems), flush=True)
        worst = max(map(slope_error, range(n_problems)))
        print(f"PReLU: the slope's largest error in {n_problems} problems is {worst:.4f}")
