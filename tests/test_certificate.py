import copy

import numpy as np
import pytest
from scipy import stats

from dask_rrelu import ReliableRegressor
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core import certificate
from dask_rrelu.core.certificate import Grouping, Scored, certify
from dask_rrelu.core.group_table import merge_tables, tabulate
from dask_rrelu.core.holdout import Promise
from dask_rrelu.data.synthetic import planted
from tests.helpers import QUICK

TRIALS, MOST_FAILURES = 1000, 73  # a true failure rate of 5% exceeds this once in a thousand runs
FPR = 0.05


def threshold(scores, groups=None, in_order=False, confidence=0.95):
    n = len(scores)
    scored = Scored(
        np.arange(n, dtype=np.uint64), np.zeros(n), scores, None if groups is None else groups.astype(np.uint64)
    )
    grouping = Grouping(groups is not None, in_order)
    return certify(in_memory(scored, n, 1), Promise(FPR, confidence), grouping, np.inf, 0)[0].threshold


@pytest.mark.parametrize("n", [59, 60, 300, 5001])
def test_threshold_is_the_order_statistic(n):
    scores = np.random.default_rng(n).random(n)
    k = next(k for k in range(1, n + 1) if stats.binom.sf(k - 1, n, 1 - FPR) <= 0.05)
    assert threshold(scores) == np.sort(scores)[k - 1]


def test_threshold_from_a_sample_of_candidates_is_safe_and_tight(monkeypatch):
    scores = np.random.default_rng(0).random(100_000)
    exact = threshold(scores)
    monkeypatch.setattr(certificate, "SAMPLE_ROWS", 5000)
    assert exact < threshold(scores) < exact + 0.002


@pytest.mark.parametrize("levels", [None, 200, 21], ids=["continuous", "ties", "heavy ties"])
def test_row_certificate_holds(levels):
    rng, rates = np.random.default_rng(0), []
    for _ in range(TRIALS):
        scores = rng.random(500)
        cut = threshold(scores if levels is None else np.ceil(scores * levels) / levels)
        rates.append(1 - cut)  # the true rate, with or without ties
    assert np.sum(np.array(rates) > FPR + 1e-12) <= MOST_FAILURES
    assert np.quantile(rates, 0.97) > 0.9 * FPR  # it is not safe merely by predicting nothing


@pytest.mark.parametrize("in_time", [False, True], ids=["independent groups", "drifting days"])
def test_group_certificate_holds_where_the_row_bound_fails(in_time):
    rng, by_group, by_row = np.random.default_rng(1), [], []
    for _ in range(TRIALS):
        effects = (
            np.convolve(rng.standard_normal(204), np.ones(5) / 5**0.5, "valid") if in_time else rng.standard_normal(200)
        )
        groups = np.repeat(np.arange(200), np.ceil(rng.lognormal(2, 0.8, 200)).astype(int))
        scores = 10 + 0.7**0.5 * effects[groups] + 0.3**0.5 * rng.standard_normal(len(groups))
        by_group.append(stats.norm.sf(threshold(scores, groups, in_time) - 10))
        by_row.append(stats.norm.sf(threshold(scores) - 10))
    assert np.sum(np.array(by_group) > FPR) <= MOST_FAILURES
    assert np.sum(np.array(by_row) > FPR) > 200
    assert np.median(by_group) > FPR / 5


def test_calibrate_holds_end_to_end_with_duplicate_rows(model):
    """The population is 400 rows, so the true rate is known and every score is tied many times."""
    X, y = planted(3000, 6, seed=5)
    population, rng, model = X[y == 0][:400], np.random.default_rng(2), copy.copy(model)
    rates = []
    for _ in range(TRIALS):
        model.calibrate(population[rng.integers(0, 400, 600)], np.zeros(600), fpr=FPR)
        rates.append(np.mean(model.predict(population) > 0))
    assert np.sum(np.array(rates) > FPR) <= MOST_FAILURES
    assert np.median(rates) > FPR / 2


def test_a_row_scores_the_same_alone_as_in_any_batch(train, fresh):
    model, X = ReliableRegressor(random_state=0).fit(*train), fresh[0]
    together = model.predict_raw(X)
    assert np.array_equal([model.predict_raw(row[None])[0] for row in X[:300]], together[:300])
    assert np.array_equal(
        np.concatenate([model.predict_raw(part) for part in np.array_split(X[::-1], 13)]), together[::-1]
    )
    assert np.array_equal(model.predict_raw(np.asfortranarray(X, float)), together)


def test_prediction_is_the_clipped_score_above_the_threshold(model, train, fresh):
    scores, cut = model.predict_raw(fresh[0]), model.certificate_.threshold
    assert cut > 0
    assert np.array_equal(
        model.predict(fresh[0]), np.where(scores > cut, scores.clip(max=model.fitted_.predictor.clip[1]), 0)
    )
    assert model.fitted_.predictor.clip[1] in train[1]


def test_hold_out_shares(train):
    X, y = train
    n_zeros = np.sum(y == 0)
    assert ReliableRegressor(**QUICK).fit(X, y).certificate_.n_zeros == np.ceil(0.2 * n_zeros)
    assert ReliableRegressor(fpr=0.003, **QUICK).fit(X, y).certificate_.n_zeros == 998
    grouped = ReliableRegressor(**QUICK).fit(X, y, groups=np.arange(len(y)) // 10)
    assert (grouped.certificate_.n_groups, grouped.certificate_.exact, grouped.row_counts_.held_out) == (
        120,
        False,
        1200,
    )
    assert ReliableRegressor(**QUICK).fit(X, y, groups=np.arange(len(y))).certificate_.exact


def test_no_certificate_and_estimate(train):
    free = ReliableRegressor(fpr=None, **QUICK).fit(*train)
    assert (free.certificate_, free.row_counts_.training) == (None, len(train[1]))
    estimate = ReliableRegressor(confidence=None, **QUICK).fit(*train)
    assert (estimate.certificate_.confidence, estimate.certificate_.exact) == (None, False)
    assert "no guarantee" in estimate.summary()
    scores = np.arange(1.0, 101)
    assert threshold(scores, confidence=None) == 95


def test_too_few_zeros_names_a_rate_that_works():
    X, y = planted(200, 6)
    with pytest.raises(ValueError, match=r"needs 299 held-out zero rows.*confidence=None") as refusal:
        ReliableRegressor(fpr=0.01, **QUICK).fit(X, y)
    offered = float(str(refusal.value).split("ask for fpr=")[1].split()[0])
    assert ReliableRegressor(fpr=offered, **QUICK).fit(X, y).certificate_.fpr == offered
    with pytest.raises(ValueError, match="needs"):
        ReliableRegressor(fpr=0.98 * offered, **QUICK).fit(X, y)


def test_too_few_groups_is_refused(train):
    with pytest.raises(ValueError, match=r"59 held-out groups.*in 40 groups.*groups=False"):
        ReliableRegressor(**QUICK).fit(*train, groups=np.arange(4000) // 100)


def test_calibrate_changes_the_threshold_only(model, fresh):
    strict = copy.copy(model)
    assert strict.calibrate(*fresh, fpr=0.002) is strict
    assert strict.certificate_.threshold > model.certificate_.threshold
    assert (strict.certificate_.fpr, strict.certificate_.n_zeros) == (0.002, np.sum(fresh[1] == 0))
    assert np.array_equal(strict.predict_raw(fresh[0]), model.predict_raw(fresh[0]))


def test_calibrate_refuses_what_would_void_the_certificate(model, train, fresh):
    seen = np.column_stack(train)
    for rows in (seen[::-1], seen[:300], seen[train[1] == 0], np.r_[np.column_stack(fresh), seen]):
        with pytest.raises(ValueError, match="rows that the model was fitted on"):
            copy.copy(model).calibrate(rows[:, :-1], rows[:, -1])
    with pytest.raises(ValueError, match="No row can be used"):
        copy.copy(model).calibrate(fresh[0] * np.nan, fresh[1])
    grouped = ReliableRegressor(**QUICK).fit(*train, groups=np.arange(4000) // 10)
    with pytest.raises(ValueError, match="certified on groups"):
        grouped.calibrate(*fresh)
    assert grouped.calibrate(*fresh, groups=False).certificate_.exact


@pytest.mark.parametrize("n_distinct", [8, 300, 2000])
def test_fresh_rows_that_repeat_old_ones_by_chance_are_accepted(train, n_distinct):
    rng, (X, y) = np.random.default_rng(0), train
    old = rng.integers(n_distinct, size=2000)
    model = ReliableRegressor(**QUICK).fit(X[old], y[old])
    for size in (200, 1000, 100_000):
        new = rng.integers(n_distinct, size=size)
        assert model.calibrate(X[new], y[new]).certificate_.n_zeros == np.sum(y[new] == 0)


def test_rows_of_weight_zero_are_still_fresh(train):
    (X, y), aside = train, np.arange(4000) < 1000
    model = ReliableRegressor(fpr=None, **QUICK).fit(X, y, sample_weight=~aside)
    assert model.calibrate(X[aside], y[aside], fpr=0.05).certificate_.n_zeros == np.sum(y[aside] == 0)


def test_curve_matches_direct_counts(model, fresh):
    X, y = fresh
    curve, scores = copy.copy(model).calibrate(X, y).curve_, model.predict_raw(X)
    at = list(curve.rate).index(0.02)
    predictions = np.where(scores > curve.threshold[at], scores.clip(*model.fitted_.predictor.clip), 0)
    assert np.mean(predictions[y == 0] > 0) == pytest.approx(0.02, abs=5e-4)
    assert curve.recall[at] == pytest.approx(np.mean(predictions[y > 0] > 0))
    assert curve.positive_loss[at] == pytest.approx(np.mean((predictions - y) ** 2 * (y > 0)))


@pytest.mark.parametrize("n_groups", [5, 1024, 1025, 50_000])
def test_group_tables_merge_to_the_table_of_the_whole(n_groups):
    rng = np.random.default_rng(0)
    keys, values = np.sort(rng.integers(0, n_groups, 100_000)).astype(np.uint64), rng.integers(0, 9, (100_000, 2))
    whole, merged = (
        tabulate(keys, values),
        merge_tables(tabulate(keys[:777], values[:777]), tabulate(keys[777:], values[777:])),
    )
    assert min(n_groups, 512) <= len(whole.keys) <= 1024
    assert np.array_equal(whole.sums, merged.sums)
    assert np.array_equal(whole.sums.sum(0), values.sum(0))
