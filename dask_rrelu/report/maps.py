"""Maps of a grid's cells."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, Normalize, TwoSlopeNorm
from matplotlib.ticker import MaxNLocator

from dask_rrelu.core.detail import Side
from dask_rrelu.core.metrics import Sums
from dask_rrelu.report.breakdowns import measure
from dask_rrelu.report.drawing import LITERAL, dress, in_percent, name_ticks
from dask_rrelu.report.facts import DataFacts, ModelFacts
from dask_rrelu.report.text import tick_names, with_units

_NO_ROWS = "#c4c9cf"  # darker than the middle of any colour scale here


def proportions(plane: tuple[Side, Side]) -> float | None:
    """Height over width on the ground, for latitude and longitude, unless that would leave only a strip."""
    y, x = map(_middles, plane)
    if y is None or x is None or not (_is(plane[0], "lat") and _is(plane[1], "lon")):
        return None
    height, width = (np.ptp(middles) * len(middles) / (len(middles) - 1) for middles in (y, x))
    ratio = height / (width * np.cos(np.radians(y.mean())))
    return float(ratio) if 0.25 < ratio < 3 else None


def rate_map(ax: Axes, model: ModelFacts, data: DataFacts, plane: tuple[Side, Side], cells: Sums) -> None:
    rates = model.threshold is not None
    values = _ratio(cells.false_positives, cells.zeros) if rates else np.sqrt(_ratio(cells.loss, cells.rows))
    top = _typical_top(values)
    if model.certificate:
        fpr = model.certificate.fpr
        top = max(top, min(1, 2 * fpr))
        bar = _map(ax, plane, values, "RdBu_r", TwoSlopeNorm(fpr, 0, top), measure(model, data))
        above = [tick for tick in MaxNLocator(3).tick_values(fpr, top) if fpr + 0.15 * (top - fpr) < tick <= top]
        bar.set_ticks([0, fpr / 2, fpr, *above])
    else:
        bar = _map(ax, plane, values, "YlOrRd", Normalize(0, top), measure(model, data))
    if rates:
        in_percent(bar)


def bias_map(ax: Axes, data: DataFacts, plane: tuple[Side, Side], cells: Sums) -> None:
    bias = _ratio(cells.predicted - cells.true, cells.rows)
    norm = CenteredNorm(0, _typical_top(abs(bias)))
    _map(ax, plane, bias, "BrBG", norm, with_units("Mean of predicted minus true", data.units))


def _map(ax: Axes, plane: tuple[Side, Side], values: np.ndarray, colours: str, norm: Normalize, label: str) -> Axis:
    """Returns the colour bar's axis."""
    down, across = plane
    y, x = _places(ax.yaxis, down, 16), _places(ax.xaxis, across, 3)
    mesh = ax.pcolormesh(x, y, values, cmap=colours, norm=norm, shading="nearest", rasterized=True)
    ax.set_facecolor(_NO_ROWS)
    ax.set_box_aspect(proportions(plane))
    dress(ax, with_units(across.axis.name, across.axis.units), with_units(down.axis.name, down.axis.units), None)
    assert norm.vmin is not None and norm.vmax is not None
    beyond = bool(np.any(values < norm.vmin)), bool(np.any(values > norm.vmax))
    extend = [["neither", "max"], ["min", "both"]][beyond[0]][beyond[1]]
    bar = ax.figure.colorbar(mesh, ax=ax, location="bottom", shrink=0.8, aspect=30, extend=extend)
    bar.locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    bar.set_label(label, **LITERAL)
    bar.outline.set_visible(False)
    return bar.ax.xaxis


def _places(axis: Axis, side: Side, most_names: int) -> np.ndarray:
    """Where the bins go: on their coordinate, or else at 0, 1, 2... with the values as names."""
    if (middles := _middles(side)) is not None:
        return middles
    name_ticks(axis, tick_names(side.firsts, 16), most_names)
    return np.arange(side.n_bins)


def _middles(side: Side) -> np.ndarray | None:
    """The bins' coordinates, if they are numbers that run one way."""
    if side.axis.is_time or side.axis.values.dtype.kind not in "iuf":
        return None
    values = side.axis.values.astype(float)
    if _is(side, "lon") and np.any(np.diff(values) < -180):
        values = np.unwrap(values, period=360)
        values -= 360 * (values.max() >= 360)
    steps = np.diff(values)
    return np.bincount(side.bins, values) / np.bincount(side.bins) if np.all(steps > 0) or np.all(steps < 0) else None


def _is(side: Side, prefix: str) -> bool:
    return side.axis.name.lower().startswith(prefix)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def _typical_top(values: np.ndarray) -> float:
    """A few wild cells must not take all the colours."""
    known = values[np.isfinite(values)]
    return float(np.quantile(known, 0.98) or known.max() or 1e-2)
