"""What the benchmarks of this package alone share."""

import math
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
import xarray as xr

from dask_rrelu import ReliableRegressor
from dask_rrelu.cluster.launch import local_cluster
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Polynomial

_CHUNK_ROWS = 100_000

if overrides := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
    raise SystemExit(f"Unset {' and '.join(sorted(overrides))}: they slow BLAS down, which would flatter the tiles.")


def regressor(**settings: Any) -> ReliableRegressor:
    """A fit with nothing left to tune, so that only the solver is timed."""
    fixed = {"fpr": None, "sphere": "given", "kernel": Polynomial.binomial(6), "ridge": 0.03, "random_state": 0}
    return ReliableRegressor(**fixed | settings)


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The least of `repeats` timings."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def warm_up() -> None:
    """Load the compiled code, here and on any workers."""
    X, y = planted(20_000)
    regressor(n_landmarks=64, fpr=0.05).fit(da.from_array(X), y).predict(da.from_array(X, 5000)).compute()
    regressor(solver="dual", ridge=10).fit(X[:5000], y[:5000])


@contextmanager
def cluster(n_workers: int, **options: Any) -> Iterator[distributed.Client]:
    """Warm workers of one thread each, set up as the command line does."""
    unprofiled = dask.config.set({"distributed.worker.profile.enabled": False})
    with unprofiled, local_cluster(n_workers, **options) as workers, distributed.Client(workers) as client:
        warm_up()
        yield client


def fresh_processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def lazy_planted(n_rows: int) -> tuple[da.Array, da.Array]:
    """`planted` rows, generated chunk by chunk."""
    size = math.gcd(n_rows, _CHUNK_ROWS)
    chunks = [dask.delayed(planted)(size, seed=seed) for seed in range(n_rows // size)]
    X = da.concatenate([da.from_delayed(chunk[0], (size, 32), np.float32) for chunk in chunks])
    return X, da.concatenate([da.from_delayed(chunk[1], (size,), float) for chunk in chunks])


def write_planted(path: Path, n_rows: int) -> str:
    X, y = lazy_planted(n_rows)
    xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)}).to_zarr(path, consolidated=False)
    return str(path)
