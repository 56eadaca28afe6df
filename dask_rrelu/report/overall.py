"""Plots of the model, and of all rows together."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import MaxNLocator, NullFormatter

from dask_rrelu.core.detail import ScoreBins, ScoreSums
from dask_rrelu.core.records import Curve, Evaluation
from dask_rrelu.report.drawing import (
    BLUE,
    GREY,
    INK,
    LITERAL,
    ORANGE,
    RED,
    dress,
    in_percent,
    legend,
    mark_rate,
    name_ticks,
)
from dask_rrelu.report.facts import DataFacts, ModelFacts
from dask_rrelu.report.summaries import percent
from dask_rrelu.report.text import number, short, with_units

_BINS = 56
_TAIL = 0.005  # the share of rows at each end that may not stretch an axis
_DENSITY = LinearSegmentedColormap.from_list("density", ["#c6dbef", "#6baed6", "#08306b"])


def trade_off(ax: Axes, model: ModelFacts, data: DataFacts | None) -> None:
    here = data.curve if data else None
    main = here or model.curve
    assert main is not None
    _curve(ax, main, "Positive loss, against always 0", "Recall", lw=2)
    if here and model.curve:
        _curve(ax, model.curve, None, None, lw=1.2, ls=":")
        ax.plot([], [], color=GREY, lw=1.2, ls=":", label="On held-out rows")
    mark_rate(ax.axvline, model.certificate)
    rate = _operating_point(ax, data.result) if data and here else _held_out_point(ax, main, model.threshold or 0)
    marks = [main.rate[-1], *[rate] * (rate > 0), *([model.certificate.fpr] if model.certificate else [])]
    reach = min(max(main.rate[0], 1e-4), min(marks) / 10), min(1, 1.5 * max(marks))
    ax.set(xscale="log", xlim=reach, ylim=(0, max(1.02, ax.get_ylim()[1])))
    ax.xaxis.set_minor_formatter(NullFormatter())
    in_percent(ax.xaxis)
    in_percent(ax.yaxis)
    dress(ax, "False-positive rate", "", "both")
    legend(ax)


def _operating_point(ax: Axes, result: Evaluation) -> float:
    rate = result.false_positive_rate
    assert rate is not None and result.recall is not None
    if not rate.value:  # which a logarithmic axis has no place for
        ax.plot([], [], " ", label="This model: no false positive")
        return 0
    heights = [result.positive_loss.value / result.zero_predictor_loss, result.recall]
    ax.hlines(heights, rate.low, rate.high, INK, lw=1.2)
    ax.plot([rate.value] * 2, heights, "o", color=INK, label=f"This model: {percent(rate.value)}")
    return rate.value


def _held_out_point(ax: Axes, curve: Curve, threshold: float) -> float:
    columns = curve.rate, curve.positive_loss / curve.zero_predictor_loss, curve.recall
    rate, *heights = (float(np.interp(-threshold, -curve.threshold, column)) for column in columns)
    ax.plot([rate] * 2, heights, "o", color=INK, label="This model")
    return rate


def _curve(ax: Axes, curve: Curve, loss: str | None, recall: str | None, lw: float, ls: str = "-") -> None:
    ax.plot(curve.rate, curve.positive_loss / curve.zero_predictor_loss, color=BLUE, label=loss, lw=lw, ls=ls)
    ax.plot(curve.rate, curve.recall, color=ORANGE, label=recall, lw=lw, ls=ls)


def scores(ax: Axes, bins: ScoreBins, sums: ScoreSums, units: str | None) -> None:
    kinds = [(sums.zeros, "Zero rows", BLUE), (sums.positives, "Positive rows", ORANGE)]
    kinds = [kind for kind in kinds if kind[0].any()]
    fine = bins.upper_edges
    below = [counts.cumsum() / counts.sum() for counts, _, _ in kinds]
    ends = np.concatenate([fine[np.searchsorted(shares, [_TAIL, 1 - 3 * _TAIL])] for shares in below])
    low, high = min(ends.min(), bins.threshold), max(ends.max(), bins.threshold)
    width = (high - low) / _BINS or 1
    # An edge on the threshold keeps each bar on one side of it.
    edges = bins.threshold + width * np.arange((low - bins.threshold) // width - 1, (high - bins.threshold) / width + 2)
    for shares, (counts, name, colour) in zip(below, kinds, strict=True):
        heights = np.diff(np.interp(edges, fine, shares))
        ax.stairs(heights, edges, fill=True, color=colour, alpha=0.45, label=f"{name} ({counts.sum():,.0f})")
        ax.stairs(heights, edges, color=colour, lw=1.2)
    ax.axvline(bins.threshold, color=INK, lw=1, ls="--", label=f"Threshold: {number(bins.threshold)}")
    ax.margins(x=0)
    in_percent(ax.yaxis)
    dress(ax, with_units("Score", units), "Share of the rows of its kind")
    legend(ax)


def errors(ax: Axes, data: DataFacts) -> None:
    error = data.detail.pairs.predicted - data.detail.pairs.true
    reach = np.quantile(abs(error), 1 - _TAIL) or 1
    counts, edges = np.histogram(error, _BINS, (-reach, reach))
    ax.stairs(counts / len(error), edges, fill=True, color=BLUE, alpha=0.6)
    ax.axvline(0, color=INK, lw=1)
    in_percent(ax.yaxis)
    dress(ax, with_units("Predicted minus true", data.units), "Share of rows")


def predicted_against_true(ax: Axes, data: DataFacts) -> None:
    _, true, predicted = data.detail.pairs
    thresholded = data.layout.scores is not None
    ends = np.quantile([true, predicted], [_TAIL, 1 - _TAIL], axis=1)
    low, high = 0 if thresholded else ends[0].min(), ends[1].max()
    width = (high - low) / 40 or max(abs(high), 1) / 40
    # Exact zeros get a row and a column of their own, just outside the positive amounts.
    edges = low + width * np.arange(-1, 41)
    inside = [np.where(thresholded & (v == 0), -width / 2, v.clip(low, edges[-1])) for v in (predicted, true)]
    counts = np.histogram2d(inside[0], inside[1], [edges, edges])[0]
    norm, extent = LogNorm(1, max(10, counts.max())), (edges[0], edges[-1]) * 2
    image = ax.imshow(counts, _DENSITY, norm, aspect="auto", interpolation="none", origin="lower", extent=extent)
    ax.figure.colorbar(image, ax=ax, label="Rows", format="{x:,.0f}").outline.set_visible(False)
    ax.plot(edges[[1, -1]], edges[[1, -1]], color=INK, lw=1, ls="--", label="Perfect")
    order = np.argsort(predicted)
    order = order[predicted[order] > 0] if thresholded else order
    if len(order) >= 60:
        means = [(true[run].mean(), predicted[run].mean()) for run in np.array_split(order, min(10, len(order) // 30))]
        ax.plot(*zip(*means, strict=True), "o-", color=ORANGE, ms=4, label="Mean truth, by prediction")
    ax.set(xlim=extent[:2], ylim=extent[:2])
    dress(ax, with_units(f"True {data.label}", data.units), with_units("Predicted", data.units), None)
    legend(ax)


def convergence(ax: Axes, model: ModelFacts) -> None:
    gaps = np.array([step.gap for step in model.convergence.history]).clip(min=1e-16)
    colour = BLUE if model.convergence.converged else RED
    ax.semilogy(np.arange(1, len(gaps) + 1), gaps, "o-" if len(gaps) < 40 else "-", color=colour, ms=4, label="Gap")
    ax.axhline(model.tol, color=INK, lw=1, ls="--", label=f"Tolerance: {model.tol:g}")
    ax.set(xlim=(0.5, len(gaps) + 0.5), ylim=(np.fmin.reduce(gaps, initial=model.tol) / 11, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    dress(ax, "Epoch" if model.convergence.solver == "dual" else "Step", "Relative gap")
    legend(ax)


def features(ax: Axes, ranking: list[tuple[str, float]]) -> None:
    names, shares = zip(*ranking, strict=True)
    bars = ax.barh(range(len(names)), shares, 0.7, color=BLUE)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize="small", **LITERAL)
    name_ticks(ax.yaxis, [short(name) for name in names], len(names))
    ax.set(xlim=(0, 1.15 * shares[0]), ylim=(max(len(names), 5) - 0.4, -0.6))
    in_percent(ax.xaxis)
    dress(ax, "Share of the score's variation", "", "x")
    ax.tick_params(axis="y", length=0)
