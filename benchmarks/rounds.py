"""What one round of the landmark solver costs the client and the scheduler, on 2 to 32 small workers.

The workers share the cores, so their own time says nothing. Counts, bytes and this process's CPU time do.

python -m benchmarks.rounds
"""

import time
from collections import Counter

import numpy as np
from distributed.comm import tcp
from distributed.diagnostics.plugin import SchedulerPlugin

from benchmarks.common import cluster
from dask_rrelu.cli.forkserver import forkserver
from dask_rrelu.core.holdout import take_census
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.partitioning import partition
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators.reliable import ReliableRegressor
from dask_rrelu.kernels import Network
from dask_rrelu.kernels.sphere import GivenSphere
from dask_rrelu.solvers.passes import Iterate, sum_partition
from dask_rrelu.tuning.plan import Objective, to_points
from dask_rrelu.tuning.survey import Strata

_WORKERS, _ROWS_A_WORKER, _LANDMARKS, _ROUNDS = (2, 4, 8, 16, 32), 4096, 2048, 20

tally: Counter[str] = Counter()


class _TaskCounter(SchedulerPlugin):
    def transition(self, key, start, finish, *args, **kwargs):
        tally["tasks"] += finish == "memory"


def _count_bytes() -> None:
    """Count what the client and the scheduler send, which is every byte of a round at least once."""
    write = tcp.TCP.write

    async def counted(self, *args, **kwargs):
        sent = await write(self, *args, **kwargs)
        tally["bytes"] += sent
        return sent

    tcp.TCP.write = counted


def measure_round(n_workers: int) -> tuple[float, float, float]:
    """Tasks, bytes and CPU seconds in one pass."""
    X, y = planted(n_workers * _ROWS_A_WORKER)
    with cluster(n_workers, memory_limit="2 GB") as client:
        batches = partition(as_table(X, y), 0, reused=False)
        objective, strata = (
            Objective(ReliableRegressor().check_parameters()),
            Strata(take_census(batches, None, 0).tally, 1),
        )
        rows = batches.map(to_points, GivenSphere(X.shape[1]), objective, strata).keep(2 * X.nbytes)
        iterate = Iterate(Network(1).profile, np.ones((1, _LANDMARKS)), np.zeros(1), "float32")
        arguments = sum_partition, rows.share(X[:_LANDMARKS]), iterate
        rows.sum(*arguments)
        client.cluster.scheduler.add_plugin(_TaskCounter())
        tally.clear()
        start = time.process_time()
        for _ in range(_ROUNDS):
            rows.sum(*arguments)
        return tally["tasks"] / _ROUNDS, tally["bytes"] / _ROUNDS, (time.process_time() - start) / _ROUNDS


def main() -> None:
    _count_bytes()
    with forkserver():
        results = np.array([measure_round(n_workers) for n_workers in _WORKERS])
    slope, floor = np.polyfit(_WORKERS, results[:, 2], 1)
    print(f"Serial time a round = {1e3 * floor:.1f} ms + {1e3 * slope:.2f} ms a worker thread (in brackets)")
    for n_workers, (tasks, sent, serial) in zip(_WORKERS, results, strict=True):
        modelled = 1e3 * (floor + slope * n_workers)
        print(f"{n_workers:3} workers: {tasks:.0f} tasks, {sent / 1e3:.0f} kB, {1e3 * serial:.0f} ms ({modelled:.0f})")


if __name__ == "__main__":
    main()
