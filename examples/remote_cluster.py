"""A fit on a cluster that is already running. The rows stay there, but for samples of bounded size.

The workers need the same version of dask-rrelu as the client. They generate the insurance claims themselves, so they
need no shared disk. docs/deployment.md shows how to start a cluster. To try it on one machine:

    dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:8787 &
    dask worker tcp://127.0.0.1:8786 --host 127.0.0.1 --dashboard-address 127.0.0.1:0 --nworkers 2 --nthreads 1 &
    python examples/remote_cluster.py tcp://127.0.0.1:8786
"""

import sys

import dask.array as da
import matplotlib.pyplot as plt
import xarray as xr
from distributed import Client, get_task_stream

from dask_rrelu import ReliableRegressor, make_report


def claims(n_houses, seed):
    """Generated storm damage, lazily. For real data, open a store that the workers can reach, such as s3://..."""
    rng, rows = da.random.default_rng(seed), {"size": n_houses, "chunks": n_houses // 8}
    gust, age = rng.gamma(9, 2.5, **rows), rng.uniform(0, 100, **rows)
    shelter, area = rng.uniform(0, 1, **rows), rng.lognormal(4.7, 0.3, **rows)
    excess = gust * (1 - 0.3 * shelter) - (32 - age / 10) + rng.normal(0, 2, **rows)
    columns = {"gust": gust, "age": age, "shelter": shelter, "area": area, "claim": 4 * area * excess.clip(min=0)}
    return xr.Dataset({name: ("house", values) for name, values in columns.items()})


def main(address, n_houses=1_000_000):
    train, test = claims(n_houses, seed=0), claims(n_houses, seed=1)
    # Everything inside this block runs on the cluster. Nothing else in the code names it.
    with Client(address):
        with get_task_stream() as stream:
            model = ReliableRegressor(fpr=0.01, verbose=True, random_state=0).fit(train, train.claim)
        report = make_report(model, test, test.claim)
    print(model.summary())
    print(report.evaluation.false_positive_rate, report.evaluation.verdict)

    # The model is small and local. It saves and predicts with the cluster gone.
    model.save("remote_cluster.zarr")
    house = xr.Dataset({"gust": 38, "age": 60, "shelter": 0.2, "area": 120}).expand_dims("house")
    print(f"Expected claim for one house: {model.predict(house).item():,.0f}")

    _, (left, right) = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
    draw_tasks(left, stream.data)
    report.plot("predicted", right)
    plt.savefig("remote_cluster.png")
    return report.evaluation


def draw_tasks(ax, tasks):
    """When each worker was computing."""
    spans = [(task["worker"], span) for task in tasks for span in task["startstops"] if span["action"] == "compute"]
    began, workers = min(span["start"] for _, span in spans), sorted({worker for worker, _ in spans})
    for line, name in enumerate(workers):
        busy = [(span["start"] - began, span["stop"] - span["start"]) for worker, span in spans if worker == name]
        ax.broken_barh(busy, (line - 0.4, 0.8))
    ax.set(title="Tasks of the fit", xlabel="Seconds", ylabel="Worker", yticks=range(len(workers)))


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
