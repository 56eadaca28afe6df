"""Scoring rows that the model has not seen, and certifying a threshold on them."""

import numpy as np

from dask_rrelu.core.certificate import Grouping, Scored, certify
from dask_rrelu.core.errors import UNSCORED, InputError
from dask_rrelu.core.holdout import Promise, check_support, take_census
from dask_rrelu.core.partitions import Batch, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Certificate, Curve
from dask_rrelu.data.table import Table
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.tuning.validation import USUAL_RATE

_SCORED_BYTES = 40


def calibrate_on(
    rows: Rows[Batch], n_rows: int, table: Table, predictor: Predictor, promise: Promise, seed: int
) -> tuple[Certificate, Curve | None]:
    """`rows` are about `n_rows` rows of `table`."""
    scored = rows.map(_with_scores_as_features, rows.share(predictor)).keep(n_rows * _SCORED_BYTES)
    census = take_census(scored, promise, seed)
    if not census.tally.zeros + census.tally.others:
        raise InputError(f"No row can be used: each lacks a label, or has {UNSCORED}. Check the data.")
    check_support(census, promise, len(census.draws))
    # Numbered groups may well be days. Numbers that never repeat are row names, but dates are dates.
    in_order = table.groups_have_order if census.grouped else table.groups_are_dates
    grouping = Grouping(census.grouped, in_order, census.n_units)
    assert predictor.clip is not None
    return certify(scored.map(_as_scored), promise, grouping, predictor.clip[1], seed)


def explained_share(rows: Rows[Batch], n_rows: int, predictor: Predictor, certified: bool) -> float:
    """1 - positive loss / the zero predictor's. A threshold with no certificate is first raised to the usual rate."""
    scored = rows.map(_with_scores_as_features, rows.share(predictor)).keep(n_rows * _SCORED_BYTES)
    assert predictor.clip is not None and predictor.threshold is not None
    threshold = predictor.threshold
    if not certified and (zeros := take_census(scored, None, 0).tally.zeros):
        promise, grouping = Promise(max(USUAL_RATE, 1 / (zeros + 0.5)), None), Grouping(False, False, zeros)
        estimate, _ = certify(scored.map(_as_scored), promise, grouping, predictor.clip[1], seed=0)
        threshold = max(threshold, estimate.threshold)
    loss, zero_loss = scored.sum(_positive_losses, threshold, predictor.clip)
    return float(1 - loss / zero_loss) if zero_loss else 0.0


def _positive_losses(batch: Batch, threshold: float, clip: tuple[float, float]) -> np.ndarray:
    scores, labels = batch.features[:, 0], batch.labels
    errors = np.where((scores > threshold) & (labels > 0), scores.clip(*clip), 0) - labels
    return np.square([errors, labels]) @ batch.weights


def _with_scores_as_features(batch: Batch, predictor: Predictor) -> Batch:
    batch = select(batch, batch.usable)
    scores = predictor.score(batch.features, batch.ids)
    return select(batch._replace(features=scores[:, None]), ~np.isnan(scores))


def _as_scored(batch: Batch) -> Scored:
    return Scored(batch.ids, batch.labels, batch.features[:, 0], batch.groups)
