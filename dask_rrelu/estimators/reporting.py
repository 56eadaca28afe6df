"""`evaluate`'s reduction, with the detail that a report draws."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_rrelu.core.detail import Detail, Layout, ScoreBins, gather_detail, lay_out, merge_detail
from dask_rrelu.core.fingerprint import Fingerprint, fingerprint, merge_fingerprints
from dask_rrelu.core.group_table import GroupTable
from dask_rrelu.core.metrics import Design, Tables, merge_results, row_sums, summarise_periods, tabulate_results
from dask_rrelu.core.partitions import Batch
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.evaluation import check_model, conclude, prepare
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.report.facts import DataFacts, ModelFacts, Timeline

if TYPE_CHECKING:  # workers import this module, and need neither scikit-learn nor matplotlib
    from dask_rrelu.estimators.base import KernelMachine
    from dask_rrelu.report.page import Report


class _Gathered(NamedTuple):
    tables: Tables
    detail: Detail
    fingerprint: Fingerprint


def make_report(model: "KernelMachine", X: Any = None, y: Any = None, groups: Any = None, by: Any = None) -> "Report":
    """What `evaluate` finds, with plots and an HTML page, in the same one pass. With no data, the fit alone."""
    from dask_rrelu.report.page import Report

    check_model(model)
    no_data = all(value is None for value in (X, y, groups, by))
    return Report(_model_facts(model), None if no_data else _data_facts(model, X, y, groups, by))


def model_card(model: "KernelMachine") -> str:
    """A fitted model in HTML, for a notebook."""
    from dask_rrelu.report.rendering import render

    return render("card.html", model=_model_facts(model))


def _model_facts(model: "KernelMachine") -> ModelFacts:
    fitted, settings = model._fitted, model.check_parameters()
    return ModelFacts(
        estimator=type(model).__name__,
        summary=tuple(model.summary().split("\n")),
        threshold=fitted.predictor.threshold,
        certificate=fitted.certificate,
        curve=fitted.curve,
        convergence=fitted.convergence,
        tol=settings.tol,
        features=fitted.feature_names or tuple(f"x{j}" for j in range(len(fitted.importances))),
        importances=fitted.importances,
        zero_below=fitted.zero_below,
        group_name=fitted.group_name,
    )


def _data_facts(model: "KernelMachine", X: Any, y: Any, groups: Any, by: Any) -> DataFacts:
    fitted = model._fitted
    table, rows, design = prepare(model, X, y, groups, by)
    threshold, clip = fitted.predictor.threshold, fitted.predictor.clip or (0, np.inf)
    layout = lay_out(None if threshold is None else ScoreBins(threshold, clip), table.grid)
    tables, detail, hashes = rows.reduce(_gather, _merge, rows.share(fitted.predictor), rows.share(layout))
    return DataFacts(
        result=conclude(tables, design),
        layout=layout,
        detail=detail,
        timeline=_timeline(table, layout, detail.times or tables.overall, design),
        label=table.names.label,
        units=table.label_units or fitted.label_units,
        group_name=table.group_name or "the given groups" if design.grouped else None,
        segment_name=table.segment_name,
        seen_in_training=fitted.has_seen(hashes),
    )


def _timeline(table: Table, layout: Layout, sums: GroupTable, design: Design) -> Timeline | None:
    """Along a grid's time, or else along groups that are dates or numbers."""
    if len(sums.keys) < 2 or not (layout.time or table.groups_have_order):
        return None
    keys, results = zip(*summarise_periods(sums, design), strict=True)
    if layout.time:
        return Timeline(layout.time.axis.name, True, layout.time.firsts[list(keys)], results)
    starts = np.array([key - 2**63 for key in keys])
    if table.groups_are_dates:
        return Timeline(table.group_name or "date", True, starts.astype("datetime64[D]"), results)
    # A fraction's key is its bits, which say nothing on an axis.
    return Timeline(table.group_name or "group", False, starts, results) if np.all(abs(starts) < 2**61) else None


def _gather(batch: Batch, predictor: Predictor, layout: Layout) -> _Gathered:
    scores = predictor.score(batch.features, batch.ids)
    sums = row_sums(batch, predictor.decide(scores), predictor.threshold is not None)
    return _Gathered(tabulate_results(batch, sums), gather_detail(batch.ids, scores, sums, layout), fingerprint(batch))


def _merge(left: _Gathered, right: _Gathered) -> _Gathered:
    tables, detail = merge_results(left.tables, right.tables), merge_detail(left.detail, right.detail)
    return _Gathered(tables, detail, merge_fingerprints(left.fingerprint, right.fingerprint))
