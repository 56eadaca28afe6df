"""What the commands do. Each checks what it can before it starts a cluster."""

import dataclasses
import json
import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import click
import xarray as xr

from dask_rrelu.cli.settings import build_estimator
from dask_rrelu.cluster.launch import connect
from dask_rrelu.cluster.remote import ClientExecutor
from dask_rrelu.core.errors import InputError
from dask_rrelu.data import conversion, outputs
from dask_rrelu.data.frames import Frame
from dask_rrelu.data.naming import Directory, choose_features
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.synthetic import planted
from dask_rrelu.data.variables import directory
from dask_rrelu.estimators import evaluation
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.estimators.loading import load
from dask_rrelu.estimators.reporting import make_report
from dask_rrelu.report import files, summaries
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
    dataset = _open(data, options)
    names = _directory(dataset)
    target = names.find(target or "y", "y")
    X = choose_features(dataset, _several(features, names) or None, _several(drop, names), _several(categories, names))
    with connect(**options):
        _fit(estimator, model, X, target, sample_weight=weight, groups=_groups(group))


def calibrate(
    model: str, data: str, new_model: str, fpr: float | None, target: str | None, group: str | None, **options: Any
) -> None:
    estimator: Any = load(model)
    if not hasattr(estimator, "calibrate"):
        raise InputError(
            f"{Location(model)} is a {type(estimator).__name__}, which has no threshold. Fit a ReliableRegressor."
        )
    check_target(Location(new_model), models.KIND)
    dataset = _open(data, options)
    target, groups = _as_fitted(estimator, dataset, target, group)
    with connect(**options):
        estimator.calibrate(dataset, target, fpr=fpr, groups=groups)
    estimator.save(new_model)
    click.echo(f"{summaries.describe_certificate(estimator.certificate_)}\nWrote the model to {Location(new_model)}.")


def predict(model: str, data: str, out: str, ids: str | None, **options: Any) -> None:
    estimator, location, dataset = load(model), Location(out), _open(data, options)
    names = _directory(dataset)
    carried = list(dict.fromkeys(map(names.find, _several(ids, names))))
    lazy = estimator.predict(dataset)
    if not lazy.size:
        raise InputError(f"{Location(data)} has no rows. Check the path.")
    if isinstance(dataset, xr.Dataset):
        lazy = outputs.with_ids(lazy, dataset, carried)
        carried = outputs.id_columns(lazy) if outputs.is_table_file(location) else carried
    outputs.check_predictions_target(location, carried)
    with connect(**options) as client:
        if isinstance(dataset, Frame):
            _say_written(location, lazy.size, *outputs.write_predictions(location, dataset, carried, lazy))
        elif outputs.is_table_file(location):
            _say_written(location, lazy.size, *outputs.write_cells(location, lazy))
        else:
            _predict(lazy, location, client)


def evaluate(
    model: str,
    data: str,
    by: str | None,
    as_json: bool,
    report: str | None,
    target: str | None,
    group: str | None,
    **options: Any,
) -> None:
    if report is not None:
        files.check_report_path(report)
    estimator, dataset = load(model), _open(data, options)
    target, groups = _as_fitted(estimator, dataset, target, group)
    with connect(**options):
        page = None if report is None else make_report(estimator, dataset, target, groups=groups, by=by)
        result = (page and page.evaluation) or evaluation.evaluate(estimator, dataset, target, groups=groups, by=by)
    click.echo(json.dumps(_strict(dataclasses.asdict(result))) if as_json else summaries.describe_evaluation(result))
    if page and report:
        page.save(report, files.title_for(model, data))
        click.echo(f"Wrote the report to {Location(report)}.", err=as_json)


def convert(table: str, out: str, drop: str | None, categories: str | None, **options: Any) -> None:
    if outputs.is_table_file(location := Location(out)):
        raise InputError(f"{location} is named like a table, but convert writes Zarr. Choose a name such as out.zarr.")
    check_target(location, conversion.KIND)
    frame = _open(table, options)
    if not isinstance(frame, Frame) or not len(frame):
        found = "has no rows" if isinstance(frame, Frame) else "is no table, and needs no conversion"
        raise InputError(f"{Location(table)} {found}; expected CSV or Parquet with rows. Check the path.")
    frame, names = frame.without_blanks or frame, _directory(frame)
    dropped, declared = (list(map(names.find, _several(text, names))) for text in (drop, categories))
    kept = [name for name in frame.columns if name not in dropped]
    # The rows pass through this process, so workers help only if they were asked for.
    with connect(**options) if any(options.values()) else nullcontext():
        conversion.convert(frame, location, kept, declared)
    click.echo(f"Wrote {len(frame):,} rows of {len(kept):,} columns to {location}.")


def _open(path: str, options: dict[str, Any]) -> Any:
    """Takes the options for reading out of `options`, which leaves those for the cluster."""
    return open_data(path, **{name: options.pop(name) for name in ("absent_chunks", "decimal", "date_format")})


def _directory(data: Any) -> Directory:
    return data.directory if isinstance(data, Frame) else directory(data)


def _several(text: str | None, names: Directory) -> list[str]:
    """Names between commas, or one name that has a comma in it."""
    if text is None:
        return []
    return [text] if names.get(text) else [name.strip() for name in text.split(",")]


def _groups(group: str | None) -> str | bool | None:
    return False if group and group.lower() == "none" else group


def _as_fitted(estimator: KernelMachine, data: Any, target: str | None, group: str | None) -> tuple[str, Any]:
    """The label and the groups: by default those of the fit, if the data has them."""
    names, fitted = _directory(data), estimator.fitted_
    label = names.find(
        target or (fitted.label_name if names.get(fitted.label_name) or not names.get("y") else "y"), "y"
    )
    return label, names.get(fitted.group_name) if group is None and fitted.group_name else _groups(group)


def _fit(estimator: KernelMachine, path: str, *data: Any, **extra: Any) -> None:
    began = time.perf_counter()
    estimator.fit(*data, **extra).save(path)
    click.echo(f"{estimator.summary()}\nWrote the model to {Location(path)} after {time.perf_counter() - began:.1f} s.")


def _predict(lazy: xr.DataArray, out: Location, client: Any) -> None:
    _say_written(out, lazy.size, *predictions.write_predictions(out, lazy, ClientExecutor(client).finish))


def _say_written(out: Location, n_rows: int, n_positive: int, n_missing: int) -> None:
    missing = f" {n_missing:,} are NaN, for a missing feature or a category that no training row had."
    click.echo(f"Wrote {n_rows:,} predictions to {out}; {n_positive:,} are positive.{missing if n_missing else ''}")


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
