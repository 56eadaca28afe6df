"""The commands that write a model. Each checks what it can before it starts a cluster."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

import click
import xarray as xr

from dask_rrelu.cli.applying import write_grid
from dask_rrelu.cli.options import as_fitted, as_groups, cluster_if_asked, names_in, open_input, several
from dask_rrelu.cli.settings import build_estimator
from dask_rrelu.cluster.launch import connect
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.naming import choose_features
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators import evaluation
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.loading import load
from dask_rrelu.report import summaries
from dask_rrelu.storage import models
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
        write_grid(model.predict(test), Location(f"{folder}/predictions.zarr"))
        click.echo("\nevaluate")
        click.echo(summaries.describe_evaluation(evaluation.evaluate(model, test, test["y"])))


def fit(
    data: str,
    model: str,
    fpr: float | None,
    kind: str,
    settings: Sequence[str],
    features: str | None,
    drop: str | None,
    categories: str | None,
    weight: str | None,
    seed: int | None,
    checkpoint: str | None,
    target: str | None,
    group: str | None,
    **options: Any,
) -> None:
    estimator = build_estimator(kind, settings, {"fpr": fpr, "random_state": seed, "checkpoint": checkpoint})
    estimator.check_parameters()
    check_target(Location(model), models.KIND)
    if estimator.checkpoint and f"{Location(estimator.checkpoint).url}/".startswith(f"{Location(model).url}/"):
        raise InputError(f"The checkpoint {estimator.checkpoint} lies in the model's own folder. Choose another path.")
    dataset = open_input(data, options)
    names = names_in(dataset)
    target = names.find(target or "y", "y")
    X = choose_features(dataset, several(features, names) or None, several(drop, names), several(categories, names))
    with connect(**options):
        _fit(estimator, model, X, target, sample_weight=weight, groups=as_groups(group))


def calibrate(
    model: str, data: str, new_model: str, fpr: float | None, target: str | None, group: str | None, **options: Any
) -> None:
    estimator: Any = load(model)
    if not hasattr(estimator, "calibrate"):
        raise InputError(
            f"{Location(model)} is a {type(estimator).__name__}, which has no threshold. Fit a ReliableRegressor."
        )
    check_target(Location(new_model), models.KIND)
    dataset = open_input(data, options)
    target, groups = as_fitted(estimator.fitted_, dataset, target, group)
    with cluster_if_asked(**options):
        estimator.calibrate(dataset, target, fpr=fpr, groups=groups)
    estimator.save(new_model)
    click.echo(f"{summaries.describe_certificate(estimator.certificate_)}\nWrote the model to {Location(new_model)}.")


def _fit(estimator: KernelMachine, path: str, *data: Any, **extra: Any) -> None:
    began = time.perf_counter()
    estimator.fit(*data, **extra).save(path)
    click.echo(f"{estimator.summary()}\nWrote the model to {Location(path)} after {time.perf_counter() - began:.1f} s.")
