"""The command line. Heavy imports wait until a command runs, so that `--help` is instant."""

from dask_rrelu.cli.commands import main

__all__ = ["main"]
