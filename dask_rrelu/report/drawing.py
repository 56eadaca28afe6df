"""The look that the plots share. Nothing here uses pyplot."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from dask_rrelu.core.records import Certificate
from dask_rrelu.report.summaries import percent

BLUE, ORANGE, RED, GREY, INK, FAINT = "#2166ac", "#e08214", "#b2182b", "#7b8794", "#1f2933", "#e4e7eb"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for any text that holds a name from the data


class NotebookFigure(Figure):
    """A figure that pyplot does not know of is not drawn by a notebook unless it draws itself."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def dress(ax: Axes, x: str, y: str, grid: Any = "y") -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=FAINT)


def legend(ax: Axes) -> None:
    """Above the axes, where it can hide nothing."""
    if ax.get_legend_handles_labels()[0]:
        columns = 3 if ax.bbox.width / ax.figure.dpi > 6 else 2
        ax.legend(loc=(0, 1.01), ncols=columns, frameon=False, fontsize="small", columnspacing=1.2, handlelength=1.6)


def in_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, place: percent(share)))


def name_ticks(axis: Axis, names: Sequence[str], most: int) -> None:
    """Name the places 0, 1, 2..., or as many as fit."""
    places = range(0, len(names), -(-len(names) // most))
    axis.set_ticks(places, [names[place] for place in places], **LITERAL)


def mark_rate(line: Any, certificate: Certificate | None) -> None:
    """`line` is the axes' axhline or axvline."""
    if certificate:
        kind = "Target" if certificate.confidence is None else "Certified"
        line(certificate.fpr, color=INK, lw=1, ls="--", label=f"{kind}: {percent(certificate.fpr)}")
