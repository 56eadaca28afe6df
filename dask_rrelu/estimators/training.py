"""A fit from end to end: count the rows, set some aside, learn from the rest, and certify."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dask_rrelu.core.checks import check_label_is_not_copied
from dask_rrelu.core.errors import InputError
from dask_rrelu.core.fingerprint import Fingerprint, nested
from dask_rrelu.core.holdout import Promise, Split, Tally, choose_split, left_in, set_aside, take_census
from dask_rrelu.core.protocol import Memory, Observer
from dask_rrelu.core.records import Certificate, Convergence, Curve, RowCounts, Tuning
from dask_rrelu.data.partitioning import partition
from dask_rrelu.data.table import Table
from dask_rrelu.estimators.calibration import calibrate_on
from dask_rrelu.kernels.predictor import Predictor
from dask_rrelu.solvers.bounded import Feasibility
from dask_rrelu.solvers.problem import Control
from dask_rrelu.tuning.learning import Learned, check_memory
from dask_rrelu.tuning.plan import Objective
from dask_rrelu.tuning.search import Training
from dask_rrelu.tuning.settings import Settings
from dask_rrelu.tuning.survey import Strata, Survey, survey_rows


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fit learns. The model store holds this, and the parameters."""

    predictor: Predictor
    convergence: Convergence
    tuning: Tuning
    row_counts: RowCounts
    importances: np.ndarray
    feasibility: Feasibility | None
    feature_names: tuple[str, ...] | None
    feature_dimension: str | None
    feature_kinds: tuple[str, ...] | None
    label_name: str
    label_units: str | None
    group_name: str | None
    zero_below: float | None  # as it was in the fit, whatever the parameter is now
    cut: float | None  # the threshold before any certificate, which never lowers it
    data_hash: str
    seed: int
    certificate: Certificate | None = None
    curve: Curve | None = None
    zero_hashes: np.ndarray | None = None

    def has_seen(self, rows: Fingerprint) -> bool:
        """Whether these are the rows of the fit, a part of them, or more that include them."""
        same = rows.digests()[0] == self.data_hash
        return same or (self.zero_hashes is not None and nested(self.zero_hashes, rows.zeros))

    def certified(self, certificate: Certificate, curve: Curve | None, group_name: str | None) -> "Fitted":
        """With a new threshold. Zero rows alone give no curve, and the old one still describes the scores."""
        certificate = replace(certificate, threshold=max(certificate.threshold, self.cut or 0.0))
        predictor = replace(self.predictor, threshold=certificate.threshold)
        return replace(
            self, predictor=predictor, certificate=certificate, curve=curve or self.curve, group_name=group_name
        )


Learn = Callable[[Training, Control], Learned]


def train(table: Table, settings: Settings, learn: Learn, seed: int, observer: Observer, memory: Memory) -> Fitted:
    promise = None if settings.fpr is None else Promise(settings.fpr, settings.confidence)
    _check_before_reading(table, settings)
    observer.phase("Reading")
    rows = partition(table, settings.zero_below, reused=True)
    census = take_census(rows, promise, seed)
    data_hash, exact_hash = census.fingerprint.digests()
    memory.claim(vars(settings) | {"random_state": seed}, exact_hash)
    tally = census.tally
    _check_labels(tally, settings, table.names.label)
    split = Split(0, seed) if promise is None else choose_split(census, promise, seed)
    training, strata = rows.map(left_in, split), Strata(tally, 1 - split.cut)
    survey = survey_rows(training, strata, table.n_features, seed, table.names)
    _check_survey(survey, settings, tally, table)
    objective = Objective.for_labels(settings, survey)
    control = Control(settings.tol, settings.max_iter, seed, observer, memory)
    learned = learn(Training(training, survey, strata, objective), control)
    n_held = tally.zeros + tally.others - survey.n_rows
    counts = RowCounts(survey.n_rows, n_held, tally.unlabelled, tally.weightless)
    fitted = Fitted(
        **learned._asdict(),
        row_counts=counts,
        feature_names=table.names.features,
        feature_dimension=table.names.dimension,
        feature_kinds=table.names.kinds,
        label_name=table.names.label,
        label_units=table.label_units,
        group_name=table.group_name,
        zero_below=settings.zero_below,
        cut=learned.predictor.threshold,
        data_hash=data_hash,
        seed=seed,
        zero_hashes=census.fingerprint.zeros,
    )
    if promise is None:
        return fitted
    observer.phase("Certifying")
    held_out = rows.map(set_aside, split)
    return fitted.certified(*calibrate_on(held_out, n_held, table, fitted.predictor, promise, seed), table.group_name)


def _check_before_reading(table: Table, settings: Settings) -> None:
    if settings.given_sphere and (feature := table.names.first_category):
        raise InputError(
            f"{feature} holds categories, but sphere='given' takes rows as they are. "
            "Encode it as numbers, or use sphere='auto'."
        )
    check_memory(settings, table.n_rows, table.n_features)


def _check_survey(survey: Survey, settings: Settings, tally: Tally, table: Table) -> None:
    names = table.names
    if table.label_came_apart:
        check_label_is_not_copied(survey.sample, names, settings.zero_below)
    if settings.reliable and survey.largest_label <= 0:
        raise InputError(
            f"All {tally.others:,} positive labels fell among the held-out rows, leaving none to learn from. "
            "Add positive rows, or change random_state (--seed)."
        )
    if settings.epsilon and settings.given_sphere and survey.largest_label > 1:
        raise InputError(
            f"The label {names.label!r} reaches {survey.largest_label:g}; the paper's learner expects 1 at most. "
            "Scale the labels, or use sphere='auto'."
        )
    if settings.given_sphere and survey.had_nan.any():
        raise InputError(
            f"{names.feature(int(np.argmax(survey.had_nan)))} has NaN, but sphere='given' takes rows as they are. "
            "Fill it in, or use sphere='auto'."
        )


def _check_labels(tally: Tally, settings: Settings, label: str) -> None:
    if not tally.zeros + tally.others:
        raise InputError(
            f"No row can be used: {tally.unlabelled:,} have NaN for the label {label!r}, and {tally.weightless:,} have "
            "a sample weight of zero. Check the label and the weights."
        )
    if settings.reliable and not tally.others:
        floor = f" Labels under zero_below={settings.zero_below:g} count as 0." if settings.zero_below else ""
        raise InputError(
            f"The label {label!r} is 0 in all {tally.zeros:,} rows; expected some positive labels to learn from. "
            f"Check the target.{floor}"
        )
