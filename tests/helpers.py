"""Oracles and settings that several test files share. None of the oracles uses the package's own arithmetic."""

import time

import numpy as np
import pandas as pd
import xarray as xr

from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Multinomial, Network, Polynomial
from dask_rrelu.losses import Huber, Quantile

QUICK = {"kernel": Multinomial(4), "ridge": 0.1, "sphere": "given", "random_state": 0}
LOSSES = ["squared", "absolute", Huber(0.05), Quantile(0.8)]


def reference_kernel(kernel, x, z):
    """From each kernel's definition."""
    t = np.asarray(x, float) @ np.asarray(z, float).T
    if isinstance(kernel, Network):
        for _ in range(kernel.depth):
            t = 1 / (2 - t)
        return t
    coefficients = kernel.coefficients if isinstance(kernel, Polynomial) else [1] * (kernel.degree + 1)
    return sum(c * t**j for j, c in enumerate(coefficients)) / sum(coefficients)


def row_losses(loss, residual):
    if isinstance(loss, Huber):
        return np.where(abs(residual) <= loss.width, residual**2 / 2, loss.width * (abs(residual) - loss.width / 2))
    if isinstance(loss, Quantile):
        return np.maximum(loss.q * residual, (loss.q - 1) * residual)
    return abs(residual) if loss == "absolute" else residual**2 / 2


def objective(model, X, y, weights=1.0):
    """The documented objective at a model that was fitted with sphere="given"."""
    expansion = model.fitted_.predictor.expansion
    beta, centres = expansion.coefficients.astype(float), expansion.centres
    scores = reference_kernel(model.kernel, X, centres) @ beta
    if hasattr(model, "zero_weight"):
        scores, weights = np.where(y == 0, scores.clip(min=0), scores), weights * np.where(y == 0, model.zero_weight, 1)
    norm = beta @ reference_kernel(model.kernel, centres, centres) @ beta
    return np.sum(weights * row_losses(model.loss, y - scores)) + model.ridge / 2 * norm


def relative_loss(model, X, y, rate=0.05):
    """Positive loss over the zero predictor's, cut at exactly `rate` on these rows."""
    scores = model.predict_raw(X)
    predictions = np.where(scores > np.quantile(scores[y == 0], 1 - rate), scores.clip(min=0), 0)
    return np.sum((predictions - y)[y > 0] ** 2) / np.sum(y**2)


def as_dataset(X, y, **coords):
    names = [f"f{j}" for j in range(X.shape[1])]
    coords = {name: ("sample", values) for name, values in coords.items()}
    return xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)}, {"feature": names, **coords})


def grid():
    X, y = planted(240 * 20, 3)
    dims, shape = ("time", "lat", "lon"), (240, 4, 5)
    variables = {name: (dims, values.reshape(shape) / 2) for name, values in zip("abc", X.T, strict=True)}
    coords = {"time": pd.date_range("2001-01-01", periods=240), "lat": np.arange(4) / 10, "lon": np.arange(5) / 10}
    data = xr.Dataset(variables | {"rain": (dims, y.reshape(shape), {"units": "mm"})}, coords)
    data["rain"][:, 0, 0] = np.nan
    return data


def claims(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    size, city = rng.normal(size=n_rows).round(3), rng.choice(["Évora", "Oslo", "Rome, Italy"], n_rows)
    table = {
        "size": np.where(np.arange(n_rows) % 7 == 3, np.nan, size),
        "city": np.where(np.arange(n_rows) % 11 == 5, None, city),
        "urgent": rng.random(n_rows) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows) // 4, "D"),
        "y": (0.3 * size + 2.0 * (city == "Oslo") - 1).clip(min=0).round(3),
    }
    return pd.DataFrame(table)


def write_store(path, data, rows=1000):
    data.chunk({"sample": rows} if "sample" in data.dims else {}).to_zarr(path, consolidated=False)
    return str(path)


def contents(folder):
    """Every file's bytes, and False for every folder."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
