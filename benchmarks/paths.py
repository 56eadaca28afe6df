"""Every path's time over its floor, varying one factor at a time from a typical job.

python -m benchmarks.paths [--rows 100000] [PATTERN]

The floor is reading the data plus bare tile work: eight passes for a landmark fit, three for a dual fit, else one.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask.array as da
import dask.system
import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet
import xarray as xr
import zarr

import dask_rrelu
from benchmarks.common import seconds, warm_up
from dask_rrelu.estimators.loading import ESTIMATORS
from dask_rrelu.kernels import Kernel, Multinomial, Network, Polynomial
from dask_rrelu.losses import Huber, Quantile

_TYPICAL = {"kernel": Network(1), "ridge": 0.1, "sphere": "given", "n_landmarks": 1024, "random_state": 0}
_TABLES = "pandas", "Parquet", "CSV"
_AUTO = {"kernel": "auto", "ridge": "auto", "sphere": "auto", "n_landmarks": None}


@dataclass(frozen=True)
class Job:
    n_rows: int
    n_features: int = 64
    estimator: str = "ReliableRegressor"
    settings: dict[str, Any] = field(default_factory=dict)
    call: str = "fit"
    interface: str = "NumPy"

    def parameters(self) -> dict[str, Any]:
        known = ESTIMATORS[self.estimator]().get_params()
        return {name: value for name, value in (_TYPICAL | self.settings).items() if name in known}


def jobs(typical: Job) -> Iterator[tuple[str, Job]]:
    yield "typical", typical
    for name in sorted(ESTIMATORS.keys() - {typical.estimator}):
        settings = {"kernel": Multinomial(5), "norm_bound": 10} if name == "ReliableReLU" else {}
        yield f"estimator {name}", replace(typical, estimator=name, settings=settings)
    for loss in ("absolute", Huber(0.1), Quantile(0.8)):
        yield f"loss {loss}", replace(typical, settings={"loss": loss})
    for name, kernel in [("Multinomial(6)", Multinomial(6)), ("Polynomial", Polynomial.binomial(4))]:
        yield f"kernel {name}", replace(typical, settings={"kernel": kernel})
    yield "solver dual", replace(typical, n_rows=100_000, settings={"solver": "dual", "n_landmarks": None})
    yield "sphere auto", replace(typical, settings={"sphere": "auto"})
    yield "all auto", replace(typical, settings=_AUTO)
    for call in ("predict", "calibrate", "evaluate", "save", "load"):
        yield f"call {call}", replace(typical, call=call)
    for call in ("fit", "predict"):
        for interface in ("Dask", "xarray", "pandas", "Parquet", "CSV", "command"):
            yield f"{call} from {interface}", replace(typical, interface=interface, call=call)
        for n_rows in sorted({1000, 200_000, 2_000_000} - {typical.n_rows}):
            yield f"{call} {n_rows:,} rows", replace(typical, n_rows=n_rows, call=call)
        for n_features in (8, 768):
            yield f"{call} {n_features} features", replace(typical, n_features=n_features, call=call)


@cache
def claims(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Unlike `planted`: skewed features in clusters, inside the ball, and labels whose zeros come by chance."""
    rng = np.random.default_rng(7)
    centres, directions = rng.standard_normal((12, n_features), np.float32), rng.standard_normal((n_features, 3))
    X = rng.standard_exponential((n_rows, n_features), np.float32) - 1
    X += centres[rng.integers(12, size=n_rows)]
    X /= np.sqrt(np.einsum("ij,ij->i", X, X) + n_features / 4)[:, None]
    a, b, c = (X @ directions.astype(np.float32)).T
    claimed = rng.random(n_rows) < 1 / (1 + np.exp(1.5 - 3 * a - 2 * b * c))
    return X, claimed * np.tanh(rng.gamma(8, 0.04 * np.exp(0.5 * b)))


def stored(job: Job, folder: Path) -> tuple[Callable[[], tuple[Any, Any]], Callable[[], Any], Path]:
    """How a user opens the data, how its own library reads it whole, and its path."""
    X, y = claims(job.n_rows, job.n_features)
    suffix = {"Parquet": "parquet", "CSV": "csv"}.get(job.interface, "zarr")
    path = folder / f"{job.n_rows}-{job.n_features}.{suffix}"
    if job.interface == "NumPy":
        return lambda: (X, y), lambda: None, path
    if job.interface in _TABLES:
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        if job.interface == "pandas":
            return lambda: (frame, "y"), lambda: None, path
        if not path.exists():
            getattr(duckdb.from_df(frame), f"write_{suffix}")(str(path))
        read = {"parquet": pyarrow.parquet.read_table, "csv": lambda path: duckdb.read_csv(path).fetchnumpy()}[suffix]
        return lambda: (dask_rrelu.open_data(path), "y"), partial(read, str(path)), path
    if not path.exists():
        data = xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)})
        data.chunk(sample=25_000).to_zarr(path, consolidated=False)
    openers = {"Dask": lambda: (da.from_zarr(path / "X"), da.from_zarr(path / "y"))}
    opened = openers.get(job.interface, lambda: (xr.open_zarr(path, consolidated=False), "y"))
    return opened, lambda: zarr.open_array(path / "X")[...], path


def tile_seconds(kernel: Kernel, n_rows: int, n_centres: int, n_columns: int) -> float:
    """One bare pass, on every core."""
    points, n_threads = claims(10_000, n_columns)[0], dask.system.CPU_COUNT
    centres = points[: min(n_centres, 4096)]
    product = partial(kernel.profile.product, z=centres, weights=np.ones(len(centres)), dtype="float32")
    with ThreadPoolExecutor(n_threads) as pool:
        took = seconds(lambda: list(pool.map(product, [points] * n_threads)), 5)
    return took * n_rows * n_centres / (n_threads * len(points) * len(centres))


def measure(job: Job, folder: Path) -> tuple[float, float]:
    opened, read, path = stored(job, folder)
    model, saved, repeats = ESTIMATORS[job.estimator](**job.parameters()), folder / "model.zarr", 1 + (job.n_rows < 5e5)
    if job.call != "fit":
        X, y = claims(min(50_000, job.n_rows - 1), job.n_features)  # other rows, as calibrate demands
        model.fit(pd.DataFrame(X).add_prefix("x") if job.interface in _TABLES else X, y).save(saved)
    if job.call in ("save", "load"):
        plain, centres = folder / "plain.zarr", model.fitted_.predictor.expansion.centres
        floors = seconds(lambda: zarr.save_array(plain, centres, mode="w"), 3), seconds(lambda: zarr.load(plain), 3)
        call = model.save if job.call == "save" else dask_rrelu.load
        return seconds(partial(call, saved), 3), floors[job.call == "load"]
    took = seconds(_work(job, model, opened, path, saved), repeats)
    model = dask_rrelu.load(saved) if job.interface == "command" else model
    tuning, solver, n_rows, passes = model.tuning_, model.convergence_.solver, job.n_rows, 1
    if job.call == "fit":
        n_rows, passes = model.row_counts_.training, 3 if solver == "dual" else 8
    # A piecewise-linear model has no centres, and gets the typical job's floor.
    n_centres = model.row_counts_.training if solver == "dual" else tuning.n_landmarks or _TYPICAL["n_landmarks"]
    return took, seconds(read, repeats) + passes * tile_seconds(tuning.kernel, n_rows, n_centres, tuning.n_columns)


def _work(job: Job, model: Any, opened: Callable[[], tuple[Any, Any]], path: Path, saved: Path) -> Callable[[], Any]:
    if job.interface == "command":
        settings = [f"--set={name}={value}" for name, value in job.parameters().items()]
        arguments = [path, saved, *settings] if job.call == "fit" else [saved, path, saved.with_name("out.zarr")]
        command = [sys.executable, "-m", "dask_rrelu", job.call, *arguments]
        return partial(subprocess.run, command, check=True, capture_output=True)
    if job.call == "predict":
        return lambda: np.asarray(model.predict(opened()[0]))
    call = partial(dask_rrelu.evaluate, model) if job.call == "evaluate" else getattr(model, job.call)
    return lambda: call(*opened())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cells whose names match")
    parser.add_argument("--rows", type=int, default=100_000, help="of the typical job")
    arguments = parser.parse_args()
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(Job(arguments.rows)):
            if re.search(arguments.pattern, name):
                took, floor = measure(job, Path(folder))
                print(f"{name:36} {took:8.3f} s, {took / floor:5.1f}x its floor", flush=True)


if __name__ == "__main__":
    main()
