"""The commands and their options."""

import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import click

from dask_rrelu.cli.importing import quick_imports
from dask_rrelu.core.errors import ClusterError, InputError

Command = Callable[..., None]


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_cluster = _options(
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster.  [default: Dask's configuration]"),
    click.option(
        "--workers",
        type=click.IntRange(1, 4096),
        help="Else start this many on loopback.  [default: one a core for fit and demo, and else none]",
    ),
)
_reading = _options(
    click.option("--decimal", type=click.Choice([".", ","]), default=".", help="A table's decimal mark.  [default: .]"),
    click.option("--date-format", metavar="FORMAT", help="A table's dates, such as %d/%m/%Y.  [default: ISO 8601]"),
    click.option(
        "--absent-chunks",
        type=click.Choice(["refuse", "fill"]),
        default="refuse",
        show_default=True,
        help="Whether a Zarr chunk that is not there was lost, or holds the fill value.",
    ),
)
_columns = _options(
    click.option("--drop", metavar="A,B", help="Columns or variables to leave out, such as ids."),
    click.option("--categories", metavar="A,B", help="Features whose values are names, though they look like numbers."),
)
_labels = _options(
    click.option("--target", metavar="NAME", help="The label's column or variable.  [default: the fit's, or y]"),
    click.option(
        "--group",
        metavar="NAME",
        help="The column or variable whose equal values mark dependent rows, or 'none'.  [default: the dates]",
    ),
)


def _run(module: str, job: str, arguments: dict[str, Any], *, local_cluster: bool = False) -> None:
    """Run a job, and turn what is the user's to mend into one message. `local_cluster` says that is its default."""
    # A batch system or `kill` gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            if not sys.warnoptions:
                warnings.simplefilter("ignore")  # the summary says what matters, such as a missed tolerance
            with quick_imports():
                if not arguments["scheduler"] and (local_cluster or arguments["workers"]):
                    stack.enter_context(import_module("dask_rrelu.cli.forkserver").forkserver())
                jobs = import_module(f"dask_rrelu.cli.{module}")
            getattr(jobs, job)(**arguments)
    except (InputError, ClusterError, OSError, MemoryError) as error:
        raise click.ClickException(str(error) or "Out of memory.") from error
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        sys.exit(130)


@click.group("rrelu", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dask-rrelu")
def main() -> None:
    """Regression for labels that are often exactly 0, with a certified false-positive rate."""


@main.command()
@_cluster
def demo(**arguments: Any) -> None:
    """Fit, predict and evaluate on generated data."""
    _run("fitting", "demo", arguments, local_cluster=True)


@main.command()
@click.argument("data")
@click.argument("model")
@click.option("--fpr", type=float, help="The false-positive rate to certify, such as 0.01.  [default: 0.05]")
@click.option(
    "--model",
    "kind",
    default="ReliableRegressor",
    show_default=True,
    metavar="NAME",
    help="Or KernelRegressor, ReliableReLU, MaxAffineRegressor, ParametricReLU, PiecewiseLinearTransfer or "
    "ReLUCorrelation.",
)
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter, such as 'loss=Huber(2)'.")
@click.option("--features", metavar="A,B", help="The features to use.  [default: X, else all others]")
@_columns
@click.option("--weight", metavar="NAME", help="The column or variable of the rows' weights.")
@click.option("--seed", type=click.IntRange(0), help="The seed of every random choice.  [default: 0]")
@click.option("--checkpoint", metavar="DIR", help="Save progress here, and resume from it when run again.")
@_labels
@_reading
@_cluster
def fit(**arguments: Any) -> None:
    """Fit a model to DATA (Zarr, NetCDF, Parquet or CSV), and write it to MODEL."""
    _run("fitting", "fit", arguments, local_cluster=True)


@main.command()
@click.argument("model")
@click.argument("data")
@click.argument("new_model")
@click.option("--fpr", type=float, help="The false-positive rate to certify.  [default: the model's]")
@_labels
@_reading
@_cluster
def calibrate(**arguments: Any) -> None:
    """Certify a new threshold on DATA, whose rows MODEL has not seen, and write NEW_MODEL."""
    _run("fitting", "calibrate", arguments)


@main.command()
@click.argument("model")
@click.argument("data")
@click.argument("out")
@click.option("--id", "ids", metavar="A,B", help="Columns or variables to write beside the predictions.")
@_reading
@_cluster
def predict(**arguments: Any) -> None:
    """Write MODEL's predictions for DATA to OUT (.csv, .parquet, or else Zarr), as `prediction`."""
    _run("applying", "predict", arguments)


@main.command()
@click.argument("model")
@click.argument("data")
@click.option("--by", metavar="NAME", help="Also give the results for each value of this variable.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--report", metavar="FILE.html", help="Also write a self-contained page, with plots.")
@_labels
@_reading
@_cluster
def evaluate(**arguments: Any) -> None:
    """Measure MODEL's false positives and loss on DATA."""
    _run("applying", "evaluate", arguments)


@main.command()
@click.argument("table")
@click.argument("out")
@_columns
@_reading
@_cluster
def convert(**arguments: Any) -> None:
    """Stream the CSV or Parquet TABLE to the Zarr store OUT, with one variable a column."""
    _run("applying", "convert", arguments)
