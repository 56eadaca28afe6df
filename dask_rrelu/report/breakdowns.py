"""Plots by segment and by period. They show the false-positive rate or, with no threshold, the error."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dask_rrelu.core.records import Evaluation
from dask_rrelu.report.drawing import BLUE, RED, dress, in_percent, legend, mark_rate, name_ticks
from dask_rrelu.report.facts import DataFacts, ModelFacts, Timeline
from dask_rrelu.report.text import short, tick_names, with_units

NAMED_SEGMENTS = 24


def measure(model: ModelFacts, data: DataFacts) -> str:
    return with_units("Root-mean-square error", data.units) if model.threshold is None else "False-positive rate"


def estimates(results: Sequence[Evaluation]) -> np.ndarray:
    """Values, lows and highs. All are NaN where there is no row to measure."""
    intervals = [result.false_positive_rate or result.positive_loss for result in results]
    table = np.array([[interval.value, interval.low, interval.high] for interval in intervals]).T
    return np.where(np.isnan(table[0]), np.nan, table if results[0].false_positive_rate else np.sqrt(table))


def exceeding(results: Sequence[Evaluation], model: ModelFacts) -> np.ndarray:
    """Whether each whole interval lies above the model's rate."""
    return estimates(results)[1] > (model.certificate.fpr if model.certificate else np.inf)


def segments(ax: Axes, model: ModelFacts, data: DataFacts) -> None:
    """Of many segments, those that are most clearly bad, in their own order."""
    names, results = list(data.result.segments), list(data.result.segments.values())
    shown = np.sort(np.argsort(-estimates(results)[1], kind="stable")[:NAMED_SEGMENTS])
    _intervals(ax, [results[i] for i in shown], model, upright=False)
    name_ticks(ax.yaxis, tick_names([names[i] for i in shown]), len(shown))
    ax.set_ylim(len(shown) - 0.4, -0.6)
    dress(ax, measure(model, data), short(data.segment_name or "", 40), "x")


def periods(ax: Axes, model: ModelFacts, data: DataFacts, timeline: Timeline) -> None:
    _intervals(ax, timeline.results, model, upright=True)
    name_ticks(ax.xaxis, tick_names(timeline.starts, 16), 6)
    dress(ax, f"{short(timeline.name, 40)}, at the start of each period", measure(model, data))


def _intervals(ax: Axes, results: Sequence[Evaluation], model: ModelFacts, upright: bool) -> None:
    (value, low, high), above = estimates(results), exceeding(results, model)
    # An interval that says nothing runs off the plot, rather than flatten the others.
    known = np.nan_to_num(np.r_[value, model.certificate.fpr if model.certificate else 0], nan=0)
    top = 1.08 * min(2.5 * known.max() or np.inf, np.fmax.reduce(high, initial=known.max()))
    top = top if 0 < top < np.inf else 1
    for chosen, colour, label in [(~above, BLUE, "With its 95% interval"), (above, RED, "Wholly above the rate")]:
        places = np.flatnonzero(chosen)
        if len(places):
            (ax.vlines if upright else ax.hlines)(places, low[places], high[places].clip(max=top), colour, alpha=0.45)
            points = (places, value[places]) if upright else (value[places], places)
            ax.plot(*points, "o", color=colour, ms=5, label=label, clip_on=False, zorder=3)
    mark_rate(ax.axhline if upright else ax.axvline, model.certificate)
    (ax.set_ylim if upright else ax.set_xlim)(0, top)
    if model.threshold is not None:
        in_percent(ax.yaxis if upright else ax.xaxis)
    legend(ax)
