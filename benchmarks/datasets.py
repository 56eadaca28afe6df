"""The benchmark data as arrays, and one fixed map to the unit sphere."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from dask_rrelu.data.synthetic import planted

REAL = ("davidson_hate", "weather_aus", "iberia_precip", "blogfeedback", "flights")
PLANTED_TEST_ROWS = 50_000

_GRID_LABEL = "pr_obs"
_CLIP = 5.0  # standard deviations
_RMS_NORM = 0.7


class Rows(NamedTuple):
    """Features, labels, and each row's group where rows depend on each other."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None

    def take(self, index: np.ndarray | slice) -> "Rows":
        return Rows(self.X[index], self.y[index], None if self.groups is None else self.groups[index])


def load(name: str, data: Path | None = None, planted_rows: int = 100_000) -> tuple[Rows, Rows]:
    """The training and test rows of `planted`, or of the stores `data/name/{train,test}.zarr`."""
    if name == "planted":
        return Rows(*planted(planted_rows)), Rows(*planted(PLANTED_TEST_ROWS, seed=1))
    if data is None:
        raise ValueError(f"{name!r} is read from disk: give the folder that holds {name}/train.zarr with --data")
    return _read(Path(data, name, "train.zarr")), _read(Path(data, name, "test.zarr"))


def split(rows: Rows, share: float, seed: int = 0) -> tuple[Rows, Rows]:
    """The rest, and a random `share` of the groups, or of the rows if there are no groups."""
    groups = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    distinct = np.unique(groups)
    chosen = np.random.default_rng(seed).choice(distinct, round(share * len(distinct)), replace=False)
    held = np.isin(groups, chosen)
    return rows.take(~held), rows.take(held)


def on_sphere(train: Rows, test: Rows) -> tuple[Rows, Rows]:
    """Both sets as unit vectors, with labels over the largest training label.

    The map learns only moments, so that solvers are compared and not maps. A missing value takes the mean.
    """
    mean, spread = np.nanmean(train.X, axis=0, dtype=float), np.nanstd(train.X, axis=0, dtype=float)
    varies = spread > 0

    def standardise(X: np.ndarray) -> np.ndarray:
        return np.nan_to_num((X[:, varies] - mean[varies]) / spread[varies]).clip(-_CLIP, _CLIP)

    scale = _RMS_NORM / np.sqrt(np.square(standardise(train.X)).sum(axis=1).mean())

    def project(rows: Rows) -> Rows:
        points = np.column_stack([scale * standardise(rows.X), np.ones(len(rows.y))])
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        return Rows(points.astype(np.float32, order="C"), rows.y / train.y.max(), rows.groups)

    return project(train), project(test)


def _read(store: Path) -> Rows:
    dataset = xr.open_zarr(store, consolidated=False, chunks=None)
    if "X" not in dataset:
        return _flatten(dataset)
    # A table's only row coordinate, if it has one, is its group.
    groups = next((coordinate.to_numpy() for coordinate in dataset["y"].coords.values()), None)
    return Rows(dataset["X"].to_numpy().astype(np.float32), dataset["y"].to_numpy().astype(float), groups)


def _flatten(grid: xr.Dataset) -> Rows:
    """One row for each labelled cell of each day."""
    label = grid[_GRID_LABEL].transpose("time", "lat", "lon")
    labelled = label.notnull().to_numpy()

    def column(name: str) -> np.ndarray:
        return grid[name].broadcast_like(label).transpose(*label.dims).to_numpy()[labelled]

    features = [*sorted(set(grid.data_vars) - {_GRID_LABEL}), "lat", "lon"]
    X = np.column_stack([column(name) for name in features]).astype(np.float32)
    return Rows(X, column(_GRID_LABEL).astype(float), column("time").astype("datetime64[D]").astype(int))
