"""Labels, weights and groups that are passed beside a DataFrame: do they belong to its rows, and are they in it?"""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import tokenize

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import name_of


def check_order(X: Any, given: dict[str, Any]) -> None:
    for role, value in given.items():
        if isinstance(X, pd.DataFrame) and isinstance(value, pd.Series):
            mine, theirs = X.index, value.index
            if len(mine) == len(theirs) and not mine.equals(theirs) and mine.isin(theirs).all():
                raise InputError(f"X and {role} have the same index in different orders. Pass {role}.loc[X.index].")


def check_label_column(X: Any, y: Any, dropped: Sequence[str]) -> None:
    """A column that has the label's name and values is left out of the features. With only one of them, ask."""
    if isinstance(y, str) or y is None or name_of(y) in dropped:
        return
    if name_of(y) is not None and y.name in X.columns:
        if X[y.name].ndim == 1 and not _same(X[y.name], y):
            raise InputError(
                f"y is called {y.name!r}, like a column of X that is not the same. If y was made from that column, "
                "drop it from X. If it is a feature, rename y."
            )
    elif isinstance(X, pd.DataFrame) and isinstance(y, np.ndarray | pd.Series | list) and len(y) == len(X) > 1:
        for name, column in X.items():
            if name not in dropped and _same(column.iloc[:64], np.asarray(y)[:64]) and _same(column, y):
                raise InputError(f"Column {name!r} of X is the label itself. Drop it, or pass its name as y.")


def joined(X: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Series of the same Dask DataFrame join X, since after a shuffle two computations may order the rows apart."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    given = dict(given)
    for role, value in given.items():
        if hasattr(value, "to_dask_array") and value.ndim == 1 and are_co_aligned(X.expr, value.expr):
            name = role if value.name is None else str(value.name)
            if name in X.columns and not (role == "y" and _same(X[name], value)):
                name = f"{name} ({role})"  # the column stays a feature too
            X, given[role] = X.assign(**{name: value}), name
    return X, given


def _same(column: Any, y: Any) -> bool:
    if dask.is_dask_collection(column) or dask.is_dask_collection(y):
        return tokenize(column) == tokenize(y)
    if len(column) != len(y):
        return False
    left, right = (pd.Series(np.asarray(values).ravel()[: len(y)]) for values in (column, y))
    return bool(((left == right) | (left.isna() & right.isna())).all())
