"""From what users pass to a `Table`."""

import os
import sys
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.arrays import array_table
from dask_rrelu.data.companions import as_series, check_label_column, check_order, date_index, in_fixed_order, joined
from dask_rrelu.data.frames import Frame, from_dataframe
from dask_rrelu.data.groups import with_dates
from dask_rrelu.data.naming import Choice, check_distinct, check_width
from dask_rrelu.data.table import Table, listed
from dask_rrelu.data.tabular import frame_table


class _WrongType(InputError, TypeError):
    """scikit-learn expects a TypeError for an object that is no number."""


def as_table(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = False,
    by: Any = None,
    known: Names | None = None,
) -> Table:
    """`groups=None` looks for the rows' groups in the data. `known` are the names that a fitted model knows."""
    choice = X if isinstance(X, Choice) else Choice(X)
    given = {"y": y, "sample_weight": sample_weight, "groups": None if groups is False else groups, "by": by}
    given = {role: as_series(value) for role, value in given.items()}
    table = _read(choice, given, groups is None, known)
    check_width(table.n_features, table.n_rows)
    check_distinct(table.names.features or ())
    if known:
        _check_kinds(table.names, known)
    _check_stores(table)
    return replace(
        table,
        features=_numeric(table.features, "X"),
        labels=None if table.labels is None else _numeric(table.labels, f"The label {table.names.label!r}"),
        weights=None if table.weights is None else _numeric(table.weights, "sample_weight"),
        groups=None if table.groups is None else with_dates(table.groups),
        label_came_apart=bool(table.names.features) and choice.names is None and not isinstance(y, str),
    )


def labelled_rows(table: Table) -> Table:
    """Refuse a table that cannot be fitted or evaluated on."""
    if table.labels is None:
        raise InputError("This call requires y to be passed, but the target y is None.")
    if not table.n_rows:
        raise InputError("The data has no rows. Check the path, and any selection made before.")
    return table


def _read(choice: Choice, given: dict[str, Any], find_groups: bool, known: Names | None) -> Table:
    X, xarray = choice.data, sys.modules.get("xarray")
    if xarray and isinstance(X, xarray.DataArray | xarray.Dataset):
        from dask_rrelu.data.labelled import labelled_table

        return labelled_table(choice, given, find_groups, known)
    if isinstance(X, Frame):
        return frame_table(choice, given, find_groups, known)
    if isinstance(X, pd.DataFrame) or (dask.is_dask_collection(X) and hasattr(X, "columns")):
        check_order(X, given)
        if any(isinstance(name, str) for name in X.columns) or not all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
            if not known and choice.names is None:
                check_label_column(X, given["y"], choice.drop)
            if not isinstance(X, pd.DataFrame):
                X, given = joined(X, given)
                self_contained = given["y"] is not None and all(isinstance(v, str | None) for v in given.values())
                X = in_fixed_order(X) if self_contained else X
            return frame_table(choice._replace(data=from_dataframe(X)), given, find_groups, known)
        given = given | {"groups": date_index(X)} if find_groups else given
    elif isinstance(X, str | os.PathLike):
        raise InputError("X is a path; expected data. Pass open_data(path).")
    elif isinstance(X, list) and X and isinstance(X[0], dict):
        return _read(choice._replace(data=pd.DataFrame(X)), given, find_groups, known)
    elif type(X) is dict or isinstance(X, pd.Series):
        raise InputError(
            f"X is a {type(X).__name__}; expected a table. Reshape your data: pd.DataFrame([X]) if it is one row, or "
            "pd.DataFrame(X) if it holds columns."
        )
    elif hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", ())) == 2:
        import pyarrow as pa

        return _read(choice._replace(data=pa.table(X).to_pandas()), given, find_groups, known)
    if any(choice[1:]):
        raise InputError("The columns of X have no names to choose features by. Select them by position.")
    return array_table(X, given)


def _check_kinds(names: Names, known: Names) -> None:
    """A reader that is told a model's names follows their kinds. That fails where either side is a bare matrix."""
    if names.features and names.kinds and not known.kinds:
        other = next(name for name, kind in zip(names.features, names.kinds, strict=True) if kind != "number")
        raise InputError(f"The model was fitted on numbers alone, but {other!r} holds text or dates. Leave it out.")
    if known.features and known.kinds and not names.kinds:
        others = [name for name, kind in zip(known.features, known.kinds, strict=True) if kind != "number"]
        raise InputError(
            f"The model was fitted on categories or dates in {listed(others)}, but X is a matrix of numbers. "
            "Pass a table or a Dataset with those columns."
        )


def _check_stores(table: Table) -> None:
    columns = table.features, table.labels, table.weights, table.groups, table.segments
    if "zarr" in sys.modules and (lazy := [column for column in columns if dask.is_dask_collection(column)]):
        from dask_rrelu.data.zarr_checks import check_sources

        check_sources(lazy)


def _numeric(values: Any, name: str) -> Any:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind == "O" and isinstance(values, np.ndarray):
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            kind = _WrongType if isinstance(error, TypeError) else InputError
            raise kind(f"{name} must hold numbers: {error}.") from error
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} has the type {values.dtype}; expected real numbers.")
    raise InputError(f"{name} has the type {values.dtype}; expected real numbers. Convert it first.")
