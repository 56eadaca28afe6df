"""A report: its plots, and the one HTML page that holds them."""

import base64
import io
import os
import warnings
from functools import cached_property
from html import escape

import matplotlib.style
from matplotlib.axes import Axes

from dask_rrelu.core.errors import InputError
from dask_rrelu.core.records import Evaluation
from dask_rrelu.report import catalogue
from dask_rrelu.report.drawing import INK, LITERAL, NotebookFigure
from dask_rrelu.report.facts import DataFacts, ModelFacts
from dask_rrelu.report.rendering import render

# Text stays text, so that the browser's fonts draw any script. A fixed salt makes equal reports equal files.
_PAGE_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "report", "font.size": 9.5, "savefig.dpi": 200}
_PAGE_STYLE |= {"font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"]}
_PAGE_STYLE |= dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK)


class Report:
    """What `make_report` returns. It holds no rows but a bounded sample, and a notebook shows it as the page."""

    def __init__(self, model: ModelFacts, data: DataFacts | None) -> None:
        self._model, self._data = model, data

    @property
    def evaluation(self) -> Evaluation | None:
        """What `evaluate` would return. None for a report on the fit alone."""
        return self._data.result if self._data else None

    @property
    def plots(self) -> tuple[str, ...]:
        """The names of the plots that this model and data allow."""
        return tuple(self._plots)

    def plot(self, name: str, ax: Axes | None = None) -> matplotlib.figure.Figure:
        """Draw one plot on `ax`, or on a new figure that pyplot does not manage. Returns the figure."""
        if name not in self._plots:
            raise InputError(f"This report has no plot {name!r}; expected one of {', '.join(self.plots)}.")
        plot = self._plots[name]
        if ax is None:
            ax = NotebookFigure(plot.size, layout="constrained").add_subplot()
            ax.figure.suptitle(plot.title, **LITERAL)
        plot.draw(ax)
        return ax.figure.figure

    def to_html(self, title: str | None = None) -> str:
        """The page. It has no script, and loads nothing."""
        with matplotlib.style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            images = {name: _image(plot) for name, plot in self._plots.items()}
        return render("page.html", title=title, model=self._model, data=self._data, images=images, **self._sections)

    def save(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the page, whole or not at all. It replaces an earlier report at `path`, and nothing else."""
        from dask_rrelu.report.files import write_report  # Zarr is slow to import

        write_report(path, self.to_html(title))

    def _repr_html_(self) -> str:
        frame = 'sandbox title="Report" style="width: 100%; height: 80vh; border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Report on a {self._model.estimator}, with the plots {', '.join(self.plots)}>"

    @cached_property
    def _sections(self) -> dict[str, list[catalogue.Plot]]:
        model, data = self._model, self._data
        return {
            "overall": list(catalogue.overall_plots(model, data)),
            "breakdowns": list(catalogue.breakdown_plots(model, data)) if data else [],
            "fit": list(catalogue.model_plots(model, data)),
        }

    @property
    def _plots(self) -> dict[str, catalogue.Plot]:
        return {plot.name: plot for section in self._sections.values() for plot in section}


def _image(plot: catalogue.Plot) -> str:
    figure, buffer = NotebookFigure(plot.size, layout="constrained"), io.BytesIO()
    plot.draw(figure.add_subplot())
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
