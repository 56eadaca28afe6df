"""Two workers, against the throughput of two independent one-core runs side by side. Linux only.

python -m benchmarks.scaling [CASE ...]
"""

import os
import sys

import dask
from threadpoolctl import threadpool_limits

from benchmarks.common import cluster, fresh_processes, lazy_planted, regressor, seconds, warm_up

CASES = {
    "dual-40k": (40_000, {"solver": "dual"}),
    "dual-160k": (160_000, {"solver": "dual", "ridge": 0.5}),
    "landmark-2M": (2_000_000, {"n_landmarks": 2048}),
    "dual-300k": (300_000, {"solver": "dual", "ridge": 1.0}),
}
_CLUSTER_ONLY = "dual-300k"


def _alone(case: str, core: int) -> float:
    os.sched_setaffinity(0, {core})
    n_rows, settings = CASES[case]
    with threadpool_limits(1), dask.config.set(num_workers=1):
        warm_up()
        X, y = dask.compute(*lazy_planted(n_rows))
        return seconds(lambda: regressor(**settings).fit(X, y))


def compare(case: str) -> None:
    n_rows, settings = CASES[case]
    model = regressor(**settings)
    with cluster(2) as client:
        # Both sides start with their rows in memory.
        X, y = client.persist(list(lazy_planted(n_rows)))
        client.gather(client.compute([X.sum(), y.sum()]))
        together = seconds(lambda: model.fit(X, y))
    print(f"{case}: {together:.1f} s on two workers, to a gap of {model.convergence_.gap:.2g} in {model.n_iter_} steps")
    if case != _CLUSTER_ONLY:
        with fresh_processes(2) as pool:
            alone = list(pool.map(_alone, [case] * 2, sorted(os.sched_getaffinity(0))[:2]))
        share = 1 / together / sum(1 / time for time in alone)
        print(f"  {alone[0]:.1f} s and {alone[1]:.1f} s side by side on one core each: {share:.0%} of their throughput")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        compare(name)
