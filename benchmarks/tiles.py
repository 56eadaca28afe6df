"""The kernel product beside BLAS, and prediction from Zarr to Zarr beside the bare product.

python -m benchmarks.tiles
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import cluster, regressor, seconds, write_planted
from dask_rrelu.cluster.remote import ClientExecutor
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Polynomial
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.predictions import write_predictions

_PREDICT_ROWS, _LANDMARKS, _WORKERS = 4_000_000, 4096, 2


def against_blas() -> None:
    square, profile = np.ones((2048, 2048), np.float32), Polynomial.binomial(6).profile
    with threadpool_limits(1):
        peak = 2 * 2048**3 / seconds(lambda: square @ square, 7)
    print(f"float32 BLAS on a large square product: {peak / 1e9:.0f} GFLOP/s on one core")
    for n_features in (16, 32, 64, 256):
        x = planted(20_000, n_features)[0]
        rate = len(x) * 2048 / seconds(partial(profile.product, x, x[:2048], np.ones(2048), "float32"), 7)
        share = 2 * n_features * rate / peak
        print(f"{n_features:4} features: {rate / 1e9:.2f}e9 values/s; its inner products alone are {share:.0%} of BLAS")


def predict_against_tiles() -> None:
    X, y = planted(200_000)
    model = regressor(n_landmarks=_LANDMARKS, tol=0.5).fit(X[:30_000], y[:30_000])
    with ThreadPoolExecutor(_WORKERS) as pool:
        bare = _WORKERS * len(X) / seconds(lambda: list(pool.map(model.fitted_.predictor.expansion, [X] * _WORKERS)), 3)
    with tempfile.TemporaryDirectory() as folder:
        store, out = write_planted(Path(folder, "data.zarr"), _PREDICT_ROWS), Location(Path(folder, "out.zarr"))
        with cluster(_WORKERS) as client:
            finish = ClientExecutor(client).finish
            rate = _PREDICT_ROWS / seconds(lambda: write_predictions(out, model.predict(open_data(store)), finish), 2)
    print(f"predict, Zarr to Zarr on {_WORKERS} workers: {rate:,.0f} rows/s, {rate / bare:.0%} of the bare tile rate")


if __name__ == "__main__":
    against_blas()
    predict_against_tiles()
