"""A fit on more data than the workers can hold, streamed from a Zarr store.

It generates 1.4 GB of rows in a temporary folder, and gives its one worker 1 GB. No setting turns streaming on:
rows that do not fit in memory are read again in each pass.

    python examples/out_of_core.py
"""

import tempfile

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster
from distributed.diagnostics import MemorySampler

from dask_rrelu import ReliableRegressor, make_report
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Network

N_FEATURES = 32


def generate(path, n_chunks, chunk_rows):
    """The workers make and write one chunk at a time."""
    chunks = [dask.delayed(planted)(chunk_rows, N_FEATURES, seed) for seed in range(n_chunks)]
    X = da.concatenate([da.from_delayed(chunk[0], (chunk_rows, N_FEATURES), np.float32) for chunk in chunks])
    y = da.concatenate([da.from_delayed(chunk[1], (chunk_rows,), float) for chunk in chunks])
    xr.Dataset({"X": (("row", "feature"), X), "y": ("row", y)}).to_zarr(path, consolidated=False)
    return xr.open_zarr(path, consolidated=False)


def main(n_chunks=100, chunk_rows=100_000, n_landmarks=256):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        data = generate(f"{folder}/rows.zarr", n_chunks, chunk_rows)
        train, test = data.isel(row=slice(chunk_rows, None)), data.isel(row=slice(chunk_rows))

        # Each setting that is given spares the passes that would choose it. These rows already lie on the sphere.
        settings = {"sphere": "given", "kernel": Network(1), "ridge": 1, "n_landmarks": n_landmarks}
        model = ReliableRegressor(fpr=0.01, verbose=True, random_state=0, **settings)
        memory = MemorySampler()
        with memory.sample("workers", interval=0.2):
            model.fit(train.X, train.y)
        print(model.summary())
        report = make_report(model, test.X, test.y)
        print(report.evaluation.false_positive_rate, report.evaluation.verdict)

    _, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    used = memory.to_pandas(align=True)["workers"]
    left.plot(used.index.total_seconds(), used / 1e9, label="Memory of the cluster")
    left.axhline(train.nbytes / 1e9, color="black", ls="--", label="Size of the data")
    left.set(xlabel="Seconds into the fit", ylabel="GB", ylim=(0, None))
    left.legend()
    report.plot("trade_off", right)
    plt.savefig("out_of_core.png")
    return report.evaluation


if __name__ == "__main__":
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, memory_limit="1GB", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster):
        main()
