"""A model's results on labelled rows, as one reduction."""

from typing import Any

from dask_rrelu.core.errors import UNSCORED, InputError
from dask_rrelu.core.metrics import Design, Tables, merge_results, row_sums, summarise, tabulate_results
from dask_rrelu.core.partitions import Batch
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Evaluation
from dask_rrelu.data.inputs import labelled_rows
from dask_rrelu.data.partitioning import partition
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.predicting import Predicting
from dask_rrelu.kernels.predictor import Predictor


def evaluate(model: Predicting, X: Any, y: Any, groups: Any = None, by: Any = None) -> Evaluation:
    """False-positive rates and losses, with 95% intervals that respect `groups`.

    `by` gives each row a segment, and the result's `segments` then holds the same figures for each.
    """
    check_model(model)
    _, rows, design = prepare(model, X, y, groups, by)
    return conclude(rows.reduce(_tabulate, merge_results, rows.share(model._fitted.predictor)), design)


def check_model(model: Any) -> None:
    if not isinstance(model, Predicting):
        raise InputError(
            f"model is a {type(model).__name__}; expected a dask-rrelu estimator. Pass load(path) for a stored one, "
            "search.best_estimator_ for a search, or pipeline[-1] with pipeline[:-1].transform(X) for a pipeline."
        )


def prepare(model: Predicting, X: Any, y: Any, groups: Any, by: Any) -> tuple[Table, Rows[Batch], Design]:
    fitted = model._fitted
    table = labelled_rows(model._table(X, y=y, groups=groups, by=by))
    thresholded = fitted.predictor.threshold is not None
    design = Design(thresholded, fitted.certificate, table.groups is not None, table.groups_have_order)
    return table, partition(table, fitted.zero_below, reused=False), design


def conclude(tables: Tables, design: Design) -> Evaluation:
    result = summarise(tables, design)
    if not result.n_rows:
        raise InputError(
            f"No row can be evaluated: {result.n_unlabelled:,} have no label, and {result.n_unscored:,} have "
            f"{UNSCORED}. Check the label and the features."
        )
    return result


def _tabulate(batch: Batch, predictor: Predictor) -> Tables:
    predictions = predictor.predict(batch.features, batch.ids)
    return tabulate_results(batch, row_sums(batch, predictions, predictor.threshold is not None))
