"""Labels, weights and groups that are passed beside a DataFrame: do they belong to its rows, and are they in it?"""

import re
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import tokenize

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import name_of


def as_series(value: Any) -> Any:
    """A DataFrame of one column keeps that column's name and index."""
    return value.iloc[:, 0] if hasattr(value, "iloc") and value.ndim == 2 and len(value.columns) == 1 else value


def check_order(X: Any, given: dict[str, Any]) -> None:
    for role, value in given.items():
        if isinstance(X, pd.DataFrame) and isinstance(value, pd.Series):
            mine, theirs = X.index, value.index
            if len(mine) == len(theirs) and not mine.equals(theirs) and mine.isin(theirs).all():
                raise InputError(f"X and {role} have the same index in different orders. Pass {role}.loc[X.index].")


def check_label_column(X: Any, y: Any, dropped: Sequence[str]) -> None:
    """A column that has the label's name and values is left out of the features. With only its name, ask."""
    named_alike = name_of(y) not in (None, *dropped) and y.name in X.columns
    if named_alike and X[y.name].ndim == 1 and not _same(X[y.name], y):
        raise InputError(
            f"y is called {y.name!r}, like a column of X that is not the same. If y was made from that column, "
            "drop it from X. If it is a feature, rename y."
        )


def date_index(X: Any) -> Any:
    """A DataFrame's index as a Series, if it holds dates."""
    dated = X.index.dtype.kind == "M" or isinstance(X.index.dtype, pd.PeriodDtype)
    return X.index.to_series().rename(X.index.name or "index") if dated else None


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


def in_fixed_order(X: Any) -> Any:
    """A shuffle fills each partition in another order every time, but the held-out rows are chosen by their numbers."""
    steps = " ".join(type(step).__name__ for step in X.expr.lower_completely().walk())
    return X.map_partitions(_sorted_by_content, meta=X._meta) if re.search("Shuffle|P2P", steps) else X


def _sorted_by_content(part: pd.DataFrame) -> pd.DataFrame:
    lists = [name for name, dtype in part.dtypes.items() if dtype == object or dtype.type is list]  # noqa: E721
    hashable = part.drop(columns=lists).reset_index(drop=True)
    for name in lists:
        hashable[name] = list(map(str, part[name]))
    return part.iloc[np.argsort(pd.util.hash_pandas_object(hashable, index=False).to_numpy())]


def _same(column: Any, y: Any) -> bool:
    if dask.is_dask_collection(column) or dask.is_dask_collection(y):
        return tokenize(column) == tokenize(y)
    if len(column) != len(y):
        return False
    left, right = (pd.Series(np.asarray(values).ravel()[: len(y)]) for values in (column, y))
    return bool(((left == right) | (left.isna() & right.isna())).all())
