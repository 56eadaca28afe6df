"""1 and 10 million rows from Zarr on two workers of 1 GB: time, and the memory of client and scheduler. Linux only.

python -m benchmarks.out_of_core
"""

import tempfile
from pathlib import Path

from benchmarks.common import cluster, fresh_processes, regressor, seconds, write_planted
from benchmarks.trial import memory
from dask_rrelu import evaluate
from dask_rrelu.data.stores import open_data

_SIZES = (1_000_000, 10_000_000)


def _run(store: str) -> tuple[float, float, int, int]:
    data, model = open_data(store), regressor(n_landmarks=1024, fpr=0.01)
    with cluster(2, memory_limit="1 GB") as client:  # the scheduler lives in this process too
        workers = set(client.nthreads())
        fitting = seconds(lambda: model.fit(data, data.y))
        evaluating = seconds(lambda: evaluate(model, data, data.y))
        assert set(client.nthreads()) == workers, "a worker ran out of memory"
        return fitting, evaluating, memory("VmHWM"), max(client.run(memory, "VmHWM").values())


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in _SIZES:
            store = write_planted(Path(folder, f"{n_rows}.zarr"), n_rows)
            with fresh_processes(1) as pool:
                results.append(pool.submit(_run, store).result())
            fitting, evaluating, client, worker = results[-1]
            print(
                f"{n_rows:,} rows: fit {fitting:.1f} s, evaluate {evaluating:.1f} s, "
                f"client and scheduler peak {client / 1e6:.0f} MB, worker peak {worker / 1e6:.0f} MB"
            )
    small, large = results
    print(f"Ten times the rows: {large[0] / small[0]:.1f}x the time, {large[2] / small[2]:.2f}x the client's memory")


if __name__ == "__main__":
    main()
