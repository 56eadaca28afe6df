"""Which plots a model and its data allow, and what to say about each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from dask_rrelu.core.detail import SAMPLE_ROWS
from dask_rrelu.core.records import Evaluation
from dask_rrelu.report import breakdowns, maps, overall
from dask_rrelu.report.facts import DataFacts, ModelFacts
from dask_rrelu.report.summaries import describe_convergence, percent
from dask_rrelu.report.text import short

_RANKED_FEATURES = 15
_HALF, _WIDE = (5.6, 3.8), (11.6, 3.2)  # inches


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    draw: Callable[[Axes], None]
    size: tuple[float, float] = _HALF

    @property
    def wide(self) -> bool:
        return self.size[0] > _HALF[0]


def overall_plots(model: ModelFacts, data: DataFacts | None) -> Iterator[Plot]:
    if data and data.curve:
        yield _trade_off(model, data, "these rows")
    if data and data.layout.scores and data.detail.scores:
        caption = "Rows to the right of the threshold get an amount, and the rest get 0. Far tails are cut off."
        draw = partial(overall.scores, bins=data.layout.scores, sums=data.detail.scores, units=data.units)
        yield Plot("scores", "Scores of zero and positive rows", caption, draw)
    if data and (n_pairs := len(data.detail.pairs.true)):
        rows = f"A random sample of {n_pairs:,} rows" if n_pairs == SAMPLE_ROWS else f"All {n_pairs:,} rows"
        caption = f"{rows}."
        if model.threshold is None:
            yield Plot("errors", "Errors", f"{rows}. Far tails are cut off.", partial(overall.errors, data=data))
        else:
            caption = (
                f"{rows} with a positive label or prediction. The left column holds the false positives, and the "
                "bottom row the missed amounts."
            )
        caption += " The most extreme values are drawn at the edge."
        yield Plot("predicted", "Predicted against true", caption, partial(overall.predicted_against_true, data=data))


def breakdown_plots(model: ModelFacts, data: DataFacts) -> Iterator[Plot]:
    what = "Error" if model.threshold is None else "False positives"
    measurable = model.threshold is None or data.result.n_zeros > 0
    if (plane := data.layout.plane) and (cells := data.detail.cells):
        where = "by place and time" if plane[1].axis.is_time else "by place"
        pooled = any(side.n_bins < len(side.bins) for side in plane if not side.axis.is_time)
        caption = "Neighbouring cells are pooled. " * pooled + "Grey cells have no row to measure."
        size = (_HALF[0], 1.3 + 5 * min(maps.proportions(plane) or 0.6, 0.9))
        if measurable:
            red = f"Red is above {percent(model.certificate.fpr)}, and blue under it. " if model.certificate else ""
            draw = partial(maps.rate_map, model=model, data=data, plane=plane, cells=cells)
            yield Plot("map", f"{what} {where}", f"{red}A cell with few rows is noisy. {caption}", draw, size)
        draw = partial(maps.bias_map, data=data, plane=plane, cells=cells)
        yield Plot("bias_map", f"Bias {where}", f"Brown is too low, and green too high. {caption}", draw, size)
    if measurable and (line := data.timeline):
        title = f"{what} over time" if line.is_time else f"{what} along {short(line.name)}"
        caption = "Consecutive periods of about equal size. Gaps in the data are closed up."
        draw = partial(breakdowns.periods, model=model, data=data, timeline=line)
        yield Plot("time", title, caption + _count_above(line.results, model, "periods"), draw, _WIDE)
    if measurable and (results := list(data.result.segments.values())):
        shown = min(len(results), breakdowns.NAMED_SEGMENTS)
        caption = "Every segment." if shown == len(results) else f"The {shown} whose intervals start highest."
        draw = partial(breakdowns.segments, model=model, data=data)
        title, size = f"{what} by {short(data.segment_name or 'segment')}", (_WIDE[0], 1.3 + 0.22 * shown)
        yield Plot("segments", title, caption + _count_above(results, model, "segments"), draw, size)


def model_plots(model: ModelFacts, data: DataFacts | None) -> Iterator[Plot]:
    if model.curve and len(model.curve.rate) > 1 and not (data and data.curve):
        yield _trade_off(model, None, "the held-out rows")
    if ranking := model.ranking(_RANKED_FEATURES):
        some = f"The top {len(ranking)} of {len(model.features):,}. " if len(ranking) < len(model.features) else ""
        caption = f"{some}This is what the model leans on, not what causes the label."
        yield Plot("features", "Feature ranking", caption, partial(overall.features, ranking=ranking))
    if any(step.gap > 0 for step in model.convergence.history):
        caption = describe_convergence(model.convergence)
        yield Plot("convergence", "Convergence", caption, partial(overall.convergence, model=model))


def _trade_off(model: ModelFacts, data: DataFacts | None, rows: str) -> Plot:
    caption = (
        f"What other thresholds would give on {rows}. Allowing more false positives finds more positive rows. "
        "These are estimates: to certify another rate, calibrate on fresh rows."
    )
    return Plot("trade_off", "The trade-off", caption, partial(overall.trade_off, model=model, data=data))


def _count_above(results: Sequence[Evaluation], model: ModelFacts, parts: str) -> str:
    if model.certificate is None:
        return ""
    count = breakdowns.exceeding(results, model).sum() or "none"
    return f" The whole interval is above {percent(model.certificate.fpr)} in {count} of the {len(results):,} {parts}."
