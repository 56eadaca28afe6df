"""The commands that use a stored model, and `convert`. They start without scikit-learn or a cluster."""

import dataclasses
import json
import math
from contextlib import nullcontext
from typing import Any

import click
import xarray as xr

import dask_rrelu
from dask_rrelu.cli.options import as_fitted, cluster_if_asked, names_in, open_input, several
from dask_rrelu.cluster.executor import ambient_executor
from dask_rrelu.core.errors import UNSCORED, InputError
from dask_rrelu.data import conversion, outputs
from dask_rrelu.data.frames import Frame
from dask_rrelu.estimators import evaluation
from dask_rrelu.estimators.predicting import StoredModel
from dask_rrelu.estimators.reporting import make_report
from dask_rrelu.report import files, summaries
from dask_rrelu.storage import predictions
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import check_target


def predict(model: str, data: str, out: str, ids: str | None, **options: Any) -> None:
    estimator, location, dataset = StoredModel(model), Location(out), open_input(data, options)
    names = names_in(dataset)
    carried = list(dict.fromkeys(map(names.find, several(ids, names))))
    lazy = estimator.predict(dataset)
    if not lazy.size:
        raise InputError(f"{Location(data)} has no rows. Check the path.")
    if isinstance(dataset, xr.Dataset):
        lazy = outputs.with_ids(lazy, dataset, carried)
        carried = outputs.id_columns(lazy) if outputs.is_table_file(location) else carried
    outputs.check_predictions_target(location, carried)
    with cluster_if_asked(**options):
        if isinstance(dataset, Frame):
            _say_written(location, lazy.size, *outputs.write_predictions(location, dataset, carried, lazy))
        elif outputs.is_table_file(location):
            _say_written(location, lazy.size, *outputs.write_cells(location, lazy))
        else:
            write_grid(lazy, location)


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
    estimator: Any = StoredModel(model) if report is None else dask_rrelu.load(model)
    dataset = open_input(data, options)
    target, groups = as_fitted(estimator.fitted_, dataset, target, group)
    with cluster_if_asked(**options):
        page = None if report is None else make_report(estimator, dataset, target, groups=groups, by=by)
        result = (page and page.evaluation) or evaluation.evaluate(estimator, dataset, target, groups=groups, by=by)
    click.echo(json.dumps(_strict(dataclasses.asdict(result))) if as_json else summaries.describe_evaluation(result))
    if page and report:
        page.save(report, files.title_for(model, data))
        click.echo(f"Wrote the report to {Location(report)}.", err=as_json)


def convert(table: str, out: str, drop: str | None, categories: str | None, **options: Any) -> None:
    outputs.check_named_like_zarr(location := Location(out), ".zarr")
    check_target(location, conversion.KIND)
    frame = open_input(table, options)
    if not isinstance(frame, Frame) or not len(frame):
        found = "has no rows" if isinstance(frame, Frame) else "is no table, and needs no conversion"
        raise InputError(f"{Location(table)} {found}; expected CSV or Parquet with rows. Check the path.")
    frame, names = frame.without_blanks or frame, names_in(frame)
    dropped, declared = (list(map(names.find, several(text, names))) for text in (drop, categories))
    kept = [name for name in frame.columns if name not in dropped]
    # The rows pass through this process, so workers help only if they were asked for.
    with cluster_if_asked(**options) if any(options.values()) else nullcontext():
        conversion.convert(frame, location, kept, declared)
    click.echo(f"Wrote {len(frame):,} rows of {len(kept):,} columns to {location}.")


def write_grid(lazy: xr.DataArray, out: Location) -> None:
    _say_written(out, lazy.size, *predictions.write_predictions(out, lazy, ambient_executor().finish))


def _say_written(out: Location, n_rows: int, n_positive: int, n_missing: int) -> None:
    missing = f" {n_missing:,} are NaN, for {UNSCORED}."
    click.echo(f"Wrote {n_rows:,} predictions to {out}; {n_positive:,} are positive.{missing if n_missing else ''}")


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
