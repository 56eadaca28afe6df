"""What the commands' options mean: the data, its columns, and where the work runs."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask

from dask_rrelu.cluster.launch import connect
from dask_rrelu.data.frames import Frame
from dask_rrelu.data.naming import Directory
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.variables import directory
from dask_rrelu.estimators.training import Fitted


def open_input(path: str, options: dict[str, Any]) -> Any:
    """Takes the options for reading out of `options`, which leaves those for the cluster."""
    return open_data(path, **{name: options.pop(name) for name in ("absent_chunks", "decimal", "date_format")})


def names_in(data: Any) -> Directory:
    return data.directory if isinstance(data, Frame) else directory(data)


def several(text: str | None, names: Directory) -> list[str]:
    """Names between commas, or one name that has a comma in it."""
    if text is None:
        return []
    return [text] if names.get(text) else [name for name in map(str.strip, text.split(",")) if name]


def as_groups(group: str | None) -> str | bool | None:
    return False if group and group.lower() == "none" else group


def as_fitted(fitted: Fitted, data: Any, target: str | None, group: str | None) -> tuple[str, Any]:
    """The label and the groups: by default those of the fit, if the data has them."""
    names = names_in(data)
    label = names.find(
        target or (fitted.label_name if names.get(fitted.label_name) or not names.get("y") else "y"), "y"
    )
    return label, names.get(fitted.group_name) if group is None and fitted.group_name else as_groups(group)


def cluster_if_asked(scheduler: str | None, workers: int | None) -> AbstractContextManager[Any]:
    """One pass over the rows is often done on local threads before a cluster would have started."""
    asked = scheduler or workers or dask.config.get("scheduler-address", None)
    return connect(scheduler, workers) if asked else nullcontext()
