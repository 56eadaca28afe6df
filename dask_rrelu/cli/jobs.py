"""What the commands do. Each checks what it can before it starts a cluster."""

import dataclasses
import json
import math
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import click
import xarray as xr

from dask_rrelu.cli.settings import build_estimator
from dask_rrelu.cluster.launch import connect
from dask_rrelu.cluster.remote import ClientExecutor
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.labelled import choose_features, variable
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators import evaluation
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.loading import load
from dask_rrelu.estimators.reliable import ReliableRegressor
from dask_rrelu.report import summaries
from dask_rrelu.storage import models, predictions
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import check_target

_DEMO_ROWS = 20_000


def demo(scheduler: str | None, workers: int | None) -> None:
    with tempfile.TemporaryDirectory(prefix="dask-rrelu-demo-") as folder, connect(scheduler, workers) as client:
        stores = []
        for seed, name in enumerate(["train", "test"]):
            X, y = planted(_DEMO_ROWS, seed=seed)
            data = xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)}).chunk(sample=5000)
            data.to_zarr(f"{folder}/{name}.zarr", consolidated=False)
            stores.append(open_data(f"{folder}/{name}.zarr"))
        train, test = stores
        click.echo(f"Generated {_DEMO_ROWS:,} training rows and as many test rows, labelled by a noisy ReLU network.")
        click.echo(f"\nfit, on {len(client.nthreads())} workers at {client.scheduler.address}")
        _fit(build_estimator("ReliableRegressor", ["solver=dual"], {}), f"{folder}/model.zarr", train, train["y"])
        model = load(f"{folder}/model.zarr")
        click.echo("\npredict")
        _predict(model.predict(test), Location(f"{folder}/predictions.zarr"), client)
        click.echo("\nevaluate")
        click.echo(summaries.describe_evaluation(evaluation.evaluate(model, test, test["y"])))


def fit(
    data: str,
    model: str,
    fpr: float | None,
    kind: str,
    settings: Sequence[str],
    features: str | None,
    weight: str | None,
    seed: int | None,
    checkpoint: str | None,
    target: str,
    group: str | None,
    **cluster: Any,
) -> None:
    estimator = build_estimator(kind, settings, {"fpr": fpr, "random_state": seed, "checkpoint": checkpoint})
    estimator.check_parameters()
    check_target(Location(model), models.KIND)
    dataset = open_data(data)
    labels, groups = _labels(dataset, target, group)
    weights = None if weight is None else variable(dataset, weight)
    X = (
        dataset
        if features is None
        else choose_features(dataset, [name.strip() for name in features.split(",")], target)
    )
    with connect(**cluster):
        _fit(estimator, model, X, labels, sample_weight=weights, groups=groups)


def calibrate(
    model: str, data: str, new_model: str, fpr: float | None, target: str, group: str | None, **cluster: Any
) -> None:
    estimator = load(model)
    if not isinstance(estimator, ReliableRegressor):
        raise InputError(
            f"{Location(model)} is a {type(estimator).__name__}, which has no threshold. Fit a ReliableRegressor."
        )
    check_target(Location(new_model), models.KIND)
    dataset = open_data(data)
    labels, groups = _labels(dataset, target, group)
    with connect(**cluster):
        estimator.calibrate(dataset, labels, fpr=fpr, groups=groups)
    estimator.save(new_model)
    assert estimator.certificate_ is not None
    click.echo(f"{summaries.describe_certificate(estimator.certificate_)}\nWrote the model to {Location(new_model)}.")


def predict(model: str, data: str, out: str, **cluster: Any) -> None:
    estimator = load(model)
    check_target(Location(out), predictions.KIND)
    lazy = estimator.predict(open_data(data))
    if not lazy.size:
        raise InputError(f"{Location(data)} has no rows. Check the path.")
    with connect(**cluster) as client:
        _predict(lazy, Location(out), client)


def evaluate(
    model: str, data: str, by: str | None, as_json: bool, target: str, group: str | None, **cluster: Any
) -> None:
    estimator, dataset = load(model), open_data(data)
    labels, groups = _labels(dataset, target, group)
    segments = None if by is None else variable(dataset, by)
    with connect(**cluster):
        result = evaluation.evaluate(estimator, dataset, labels, groups=groups, by=segments)
    click.echo(json.dumps(_strict(dataclasses.asdict(result))) if as_json else summaries.describe_evaluation(result))


def _labels(dataset: xr.Dataset, target: str, group: str | None) -> tuple[xr.DataArray, Any]:
    groups = None if group is None else False if group.lower() == "none" else variable(dataset, group)
    return variable(dataset, target, "Name the label with --target."), groups


def _fit(estimator: KernelMachine, path: str, *data: Any, **extra: Any) -> None:
    began = time.perf_counter()
    estimator.fit(*data, **extra).save(path)
    click.echo(f"{estimator.summary()}\nWrote the model to {Location(path)} after {time.perf_counter() - began:.1f} s.")


def _predict(lazy: xr.DataArray, out: Location, client: Any) -> None:
    executor = ClientExecutor(client)
    counts = (lazy > 0).sum().data, lazy.isnull().sum().data
    n_positive, n_missing = predictions.write_predictions(out, lazy, lambda write: executor.finish(write, *counts)[1:])
    missing = f" {n_missing:,} are NaN, because they miss a feature that no training row missed." if n_missing else ""
    click.echo(f"Wrote {lazy.size:,} predictions to {out}; {n_positive:,} are positive.{missing}")


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
