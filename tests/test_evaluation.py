import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

from dask_rrelu import KernelRegressor, ReliableRegressor, evaluate
from dask_rrelu.data.synthetic import planted
from tests.helpers import QUICK


def test_figures_match_direct_formulas(model, fresh):
    X, y = fresh
    h, result = model.predict(X), evaluate(model, X, y)
    exact = stats.binomtest(int(np.sum(h[y == 0] > 0)), int(np.sum(y == 0))).proportion_ci()
    rate = result.false_positive_rate
    assert (rate.value, rate.low, rate.high) == pytest.approx((np.mean(h[y == 0] > 0), exact.low, exact.high))
    assert result.joint_false_positive_rate.value == pytest.approx(np.mean((h > 0) & (y == 0)))
    assert result.positive_loss.value == pytest.approx(np.mean((h - y) ** 2 * (y > 0)))
    assert result.zero_predictor_loss == pytest.approx(np.mean(y**2))
    assert result.recall == pytest.approx(np.mean(h[y > 0] > 0))
    assert result.precision == pytest.approx(np.mean(y[h > 0] > 0))
    assert result.total_ratio == pytest.approx(h.sum() / y.sum())


def test_verdicts(model, fresh):
    X, y = fresh
    assert evaluate(model, X, y).verdict == "consistent"
    assert evaluate(model, X[:20], y[:20]).verdict == "inconclusive"
    assert evaluate(model, X, y, groups=np.zeros(len(y))).verdict == "inconclusive"
    assert evaluate(model, X, np.zeros(len(y))).verdict == "violated"


def test_intervals_cover_the_truth_only_if_they_know_the_groups(model):
    (X, y), rng = planted(50_000, 6, seed=7), np.random.default_rng(0)
    truth, covered = evaluate(model, X, y), []
    for _ in range(200):
        groups = np.repeat(np.arange(500), rng.integers(1, 12, 500))
        rows = rng.integers(0, len(y), 500)[groups]  # a group is one row, many times over
        results = [evaluate(model, X[rows], y[rows], groups=given) for given in (groups.astype(str), None)]
        names = "false_positive_rate", "joint_false_positive_rate", "positive_loss"
        covered.append(
            [[getattr(r, n).low <= getattr(truth, n).value <= getattr(r, n).high for n in names] for r in results]
        )
    with_groups, without = np.mean(covered, axis=0)
    assert with_groups.min() >= 0.9
    assert without.max() < 0.7


def test_segments_equal_separate_evaluations(model, fresh):
    X, y = fresh
    by = np.where(X[:, 0] > 0, "east", "west")
    segments = evaluate(model, X, y, by=by).segments
    assert list(segments) == ["east", "west"]
    alone = evaluate(model, X[by == "west"], y[by == "west"])
    assert segments["west"].false_positive_rate == alone.false_positive_rate
    assert segments["west"].positive_loss.value == pytest.approx(alone.positive_loss.value)
    with pytest.raises(ValueError, match="Bin it first"):
        evaluate(model, X, y, by=X[:, 0])


def test_missing_and_float32_segments_keep_their_names(model, fresh):
    X, y = fresh
    segments = evaluate(model, X, y, by=np.resize(np.float32([0.1, np.nan]), len(y))).segments
    assert {name: part.n_rows for name, part in segments.items()} == {0.1: len(y) / 2, "nan": len(y) / 2}


def test_numbers_in_segments_names_sort_by_value(model, fresh):
    names = ["(2.25, 2.5]", "(2.5, 9]", "(9, 30]", "(30, 60]", "site 2", "site 10"]
    assert list(evaluate(model, *fresh, by=np.resize(names[::-1], len(fresh[1]))).segments) == names


def test_what_is_no_model_is_refused(model, fresh):
    with pytest.raises(ValueError, match=r"model is a Pipeline; .* pipeline\[-1\]"):
        evaluate(make_pipeline(model), *fresh)


def test_missing_labels_and_scores_are_counted_and_left_out(model, fresh):
    X, y = fresh[0].copy(), fresh[1].copy()
    X[:5, 2], y[3:13] = np.nan, np.nan
    result = evaluate(model, X, y)
    assert (result.n_unlabelled, result.n_unscored, result.n_rows) == (10, 3, len(y) - 13)
    assert result.false_positive_rate == evaluate(model, X[13:], y[13:]).false_positive_rate


def test_model_without_threshold_reports_loss_over_all_rows(train, fresh):
    model = KernelRegressor(**QUICK).fit(*train)
    result = evaluate(model, *fresh)
    assert result.positive_loss.value == pytest.approx(np.mean((model.predict(fresh[0]) - fresh[1]) ** 2))
    assert (result.false_positive_rate, result.verdict) == (None, None)


def test_zero_below_applies_to_fit_and_evaluation(train, fresh):
    (X, y), (X_new, y_new) = train, fresh
    floor = ReliableRegressor(zero_below=0.1, **QUICK).fit(X, y)
    by_hand = ReliableRegressor(**QUICK).fit(X, np.where(y < 0.1, 0, y))
    assert evaluate(floor, X_new, y_new) == evaluate(by_hand, X_new, np.where(y_new < 0.1, 0, y_new))
