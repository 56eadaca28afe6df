"""A `Frame` as a `Table`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.arrays import row_values
from dask_rrelu.data.frames import Extract, Frame
from dask_rrelu.data.naming import (
    MAX_FEATURES,
    Choice,
    Directory,
    check_label_is_no_feature,
    check_width,
    item_names,
    only_group,
)
from dask_rrelu.data.table import Array, Table, kinds_or_none, listed, name_of
from dask_rrelu.data.values import CATEGORY, DATE, LIST, NUMBER, Column, as_features, kind_of_type

_STRIP_ROWS = 4096  # columns are interleaved in strips that stay in the cache


def frame_table(choice: Choice, given: dict[str, Any], find_groups: bool, known: Names | None) -> Table:
    """`given` holds y, sample_weight, groups and by: each a column's name, its values, or None."""
    frame: Frame = choice.data
    directory = frame.directory
    named = {role: directory.find(value, role) for role, value in given.items() if isinstance(value, str)}
    if "y" in named and all(role in named or value is None for role, value in given.items()):
        frame = frame.without_blanks or frame
    if choice.names is None and not known and len(frame.types) > MAX_FEATURES + len(choice.drop) + len(given):
        check_width(len(frame.types) - len(named) - len(choice.drop), len(frame))  # before any column is looked at
    declared = {name: Column(name, CATEGORY) for name in map(directory.find, choice.categories)}
    if find_groups and (group := _date_column(frame, {*declared, *map(directory.find, choice.drop)})):
        named["groups"] = group
    if known and known.features:
        columns, features = _fitted_columns(frame, directory, known)
    else:
        taken = {*(named.get(role) for role in ("y", "sample_weight", "groups")), *map(directory.find, choice.drop)}
        taken.add(name_of(given["y"]))
        names = _default_names(frame, taken) if choice.names is None else list(map(directory.find, choice.names))
        check_label_is_no_feature(named.get("y"), names)
        columns, features = _new_columns(frame, names, declared)
    kinds = [NUMBER if column.kind == LIST else column.kind for column in columns for _ in range(column.width)]
    narrow = all(column.kind in (NUMBER, LIST) and _is_narrow(frame.types[column.name]) for column in columns)
    dtype, sources = np.float32 if narrow else np.float64, [column.name for column in columns]
    matrix = frame.array(partial(_matrix, columns=columns, dtype=dtype), sources, dtype, len(features))
    values = (
        _role_values(frame, named[role], role, declared) if role in named else row_values(value, role, len(frame))
        for role, value in given.items()
    )
    labels, weights, groups, segments = values
    called = {role: named.get(role) or name_of(value) for role, value in given.items()}
    described = Names(called["y"] or "y", tuple(features), None, kinds_or_none(kinds))
    return Table(matrix, described, labels, weights, groups, segments, called["groups"], called["by"])


def _date_column(frame: Frame, others: set[str]) -> str | None:
    scalars = [name for name, dtype in frame.types.items() if name not in others and kind_of_type(dtype) != LIST]
    return only_group([name for name, column in frame.describe(scalars).items() if column.kind == DATE])


def _default_names(frame: Frame, taken: set[str | None]) -> list[str]:
    if "X" in frame.types and frame.describe(["X"])["X"].kind == LIST:
        return ["X"]
    names = [name for name in frame.columns if name not in taken and name not in frame.index]
    if frame.columns and not names:
        raise InputError(
            f"No column is left as a feature: {listed(frame.columns)} are the label, the weights, the groups, the "
            "index or dropped. Name the features (--features, or choose_features)."
        )
    return names


def _new_columns(frame: Frame, names: list[str], declared: dict[str, Column]) -> tuple[list[Column], list[str]]:
    check_width(len(names), len(frame))
    described = frame.describe([name for name in names if name not in declared]) | declared
    columns = [described[name] for name in names]
    check_width(sum(column.width for column in columns), len(frame))
    each = (item_names(name, range(width)) if kind == LIST else [name] for name, kind, _, width in columns)
    return columns, [feature for features in each for feature in features]


def _fitted_columns(frame: Frame, directory: Directory, known: Names) -> tuple[list[Column], list[str]]:
    """Each column is read as the kind that it had in the fit, whatever it looks like now."""
    assert known.features
    kinds = dict(zip(known.features, known.kinds or [NUMBER] * len(known.features), strict=True))
    sources = directory.sources(known.features)
    columns = [
        Column(name, kinds[features[0]] if directory.get(features[0]) else LIST, frame.spelling, len(features))
        for name, features in sources.items()
    ]
    return columns, [feature for features in sources.values() for feature in features]


def _is_narrow(dtype: pa.DataType) -> bool:
    """Whether float32 holds every value."""
    dtype = dtype.value_type if kind_of_type(dtype) == LIST else dtype
    return dtype in (pa.float32(), pa.float16(), pa.bool_()) or (pa.types.is_integer(dtype) and dtype.bit_width <= 16)


def _matrix(extract: Extract, columns: Sequence[Column], dtype: Any) -> np.ndarray:
    pairs = zip(extract.arrays, columns, strict=True)
    return side_by_side(*(as_features(values, column, extract.first) for values, column in pairs), dtype=dtype)


def side_by_side(*blocks: np.ndarray, dtype: Any) -> np.ndarray:
    """Columns, and blocks of columns, as one array of rows."""
    blocks = tuple(block[:, None] if block.ndim == 1 else block for block in blocks)
    if len(blocks) == 1:
        return blocks[0].astype(dtype, copy=False)
    out = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), dtype)
    for start in range(0, len(out), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        np.concatenate([block[strip] for block in blocks], axis=1, out=out[strip])
    return out


def _role_values(frame: Frame, name: str, role: str, declared: dict[str, Column]) -> Array:
    if role in ("y", "sample_weight"):
        return frame.labels(Column(name, NUMBER, frame.spelling))
    column = (frame.describe([name], plain=True) | frame.whole_columns([name]) | declared)[name]
    if column.kind == LIST:
        raise InputError(f"Column {name!r} holds lists, but {role} needs one value a row. Choose another column.")
    return frame.labels(column)
