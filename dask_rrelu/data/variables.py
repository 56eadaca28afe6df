"""Which of an xarray object's variables are features, and their values as numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.decoding import checked
from dask_rrelu.data.kinds import SAMPLE_VALUES, describe, sample_of
from dask_rrelu.data.layout import Labelled, holds_dates, is_time
from dask_rrelu.data.naming import (
    Choice,
    Directory,
    check_distinct,
    check_label_is_no_feature,
    check_width,
    item_names,
    split_item,
)
from dask_rrelu.data.table import listed, name_of
from dask_rrelu.data.values import CATEGORY, DATE, NUMBER, Column, Spelling, as_arrow, as_features, as_labels

COLUMN_ORDER, CATEGORIES = "rrelu_columns", "rrelu_categories"  # attributes of a converted table


class Source(NamedTuple):
    """A variable that gives one feature, or several along `dim`."""

    data: xr.DataArray
    names: tuple[str, ...] | None
    kind: str = NUMBER
    dim: Any = None

    @property
    def width(self) -> int:
        return self.data.sizes.get(self.dim, 1)

    def numbers(self) -> xr.Variable:
        if self.kind == NUMBER and self.data.dtype.kind in "biufc":
            return checked(self.data).variable
        return _converted(checked(self.data), as_features, self.kind, np.float64).variable


def directory(X: Labelled) -> Directory:
    return Directory(sorted(map(str, X.variables if isinstance(X, xr.Dataset) else X.coords)), "variable")


def new_sources(choice: Choice, given: dict[str, Any], known: Names | None) -> list[Source]:
    """For a fit, or for a model whose features have no names."""
    X, label_dims, dimension = choice.data, getattr(given["y"], "dims", None), known.dimension if known else None
    variables = directory(X)
    if (matrix := _matrix_of(X)) is not None and _in_matrix(X, choice.names):
        dim = _feature_dim(matrix, label_dims, dimension)
        if choice.categories:
            raise InputError("The columns of X are all numbers. Give each category a variable of its own.")
        if choice.names in (None, ("X",)) and not choice.drop:
            return [Source(matrix, tuple(_labels(matrix, dim)) if dim in matrix.coords else None, NUMBER, dim)]
        columns = Directory(_labels(matrix, dim), "feature")
        dropped = {columns.get(name) or variables.find(name) for name in choice.drop}
        wanted = _labels(matrix, dim) if choice.names in (None, ("X",)) else map(columns.find, choice.names or ())
        names = tuple(name for name in wanted if name not in dropped)
        return [Source(_picked(matrix, dim, names), names, NUMBER, dim)]
    taken = {*(name_of(given[role]) for role in ("y", "sample_weight", "groups")), *map(variables.find, choice.drop)}
    chosen = _default_names(X, taken, label_dims) if choice.names is None else list(map(variables.find, choice.names))
    check_label_is_no_feature(name_of(given["y"]), chosen)
    check_width(len(chosen), max(X.sizes.values(), default=0))
    if known and len(chosen) > 1:
        raise InputError(
            f"The model's features have no names, and the variables {listed(chosen)} have no order. "
            "Pass one array whose columns are in the order of the fit."
        )
    declared = {*map(variables.find, choice.categories), *X.attrs.get(CATEGORIES, ())}
    return [_new_source(X[name], label_dims, name in declared) for name in chosen]


def fitted_sources(X: Labelled, y: Any, known: Names) -> list[Source]:
    """Each variable is read as the kind that it had in the fit."""
    assert known.features
    variables, matrix = directory(X), _matrix_of(X)
    if matrix is not None and _in_matrix(X, known.features):
        dim = _feature_dim(matrix, getattr(y, "dims", None), known.dimension)
        if dim not in matrix.coords:
            return [Source(matrix, None, NUMBER, dim)]
        columns = Directory(_labels(matrix, dim), "feature").sources(known.features)
        return [Source(_picked(matrix, dim, tuple(columns)), known.features, NUMBER, dim)]
    kinds = dict(zip(known.features, known.kinds or [NUMBER] * len(known.features), strict=True))
    return [
        Source(X[name], tuple(features), kinds[features[0]])
        if variables.get(features[0])
        else _fitted_items(X[name], tuple(features), known.dimension)
        for name, features in variables.sources(known.features).items()
    ]


def readable(values: xr.DataArray, *, as_number: bool) -> xr.DataArray:
    """Text as numbers, or else with its missing values marked. Other types stay as they are."""
    if values.dtype.kind not in "OSTU" or holds_dates(values):
        return values
    return _converted(values, as_labels, *((NUMBER, np.float64) if as_number else (CATEGORY, object)))


def _matrix_of(X: Labelled) -> xr.DataArray | None:
    return X if isinstance(X, xr.DataArray) else X["X"] if "X" in X.data_vars and X["X"].ndim > 1 else None


def _in_matrix(X: Labelled, wanted: tuple[str, ...] | None) -> bool:
    """Whether the features are the columns of the variable X, rather than variables."""
    if isinstance(X, xr.DataArray) or wanted in (None, ("X",)):
        return True
    variables = directory(X)
    return not all(variables.get(name) or variables.get(split_item(name)[0]) for name in wanted or ())


def _labels(data: xr.DataArray, dim: Any) -> list[str]:
    values = data[dim].values
    if values.dtype.kind == "f":  # a level of 850 is the same in any type
        return [f"{value:.7g}" for value in values]
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _picked(data: xr.DataArray, dim: Any, labels: tuple[str, ...]) -> xr.DataArray:
    present = _labels(data, dim)
    check_distinct(present)
    places = {label: place for place, label in enumerate(present)}
    return data if list(labels) == present else data.isel({dim: [places[label] for label in labels]})


def _feature_dim(X: xr.DataArray, label_dims: tuple[Any, ...] | None, known: str | None) -> Any:
    if X.ndim < 2:
        raise InputError(f"X has the dimensions {listed(X.dims)}; expected one for the rows and one for the features.")
    spare = [dim for dim in X.dims if dim not in (label_dims or ())]
    if not spare:
        raise InputError(
            f"The label has every dimension of X ({listed(X.dims)}); expected one more in X, for the features. "
            "If X is one feature, pass X.to_dataset()."
        )
    if len(spare) == 1:
        return spare[0]
    if known in spare:
        return known
    by_name = [dim for dim in spare if dim in ("feature", "features", "variable")]
    by_text = [dim for dim in spare if X[dim].dtype.kind in "OUT"]
    return (by_name or by_text or X.dims)[-1]


def _default_names(X: xr.Dataset, taken: set[str | None], label_dims: tuple[Any, ...] | None) -> list[str]:
    bounds = {data.attrs.get("bounds", data.encoding.get("bounds")) for data in X.coords.values()}
    names = [str(name) for name, data in X.data_vars.items() if name not in taken | bounds and data.ndim]
    if order := X.attrs.get(COLUMN_ORDER):
        return [name for name in order if name in names] + sorted(set(names) - set(order))
    dims = set(label_dims or ()) or {dim for name in names for dim in X[name].dims}
    if len(dims) > 1:
        numeric = (name for name, data in X.coords.items() if data.dtype.kind in "iuf" and data.ndim)
        names += [str(n) for n in numeric if n not in taken and set(X[n].dims) <= dims and not is_time(X, n)]
    if not names:
        raise InputError(f"The data has no variable to use as a feature, only {listed(X.variables)}.")
    return sorted(names)  # stores list their variables in no fixed order


def _new_source(data: xr.DataArray, label_dims: tuple[Any, ...] | None, category: bool) -> Source:
    name, own = str(data.name), [dim for dim in data.dims if label_dims and dim not in label_dims]
    if len(own) == 1 and data.ndim > 1 and not is_time(data, own[0]):
        return Source(data, tuple(item_names(name, _labels(data, own[0]))), NUMBER, own[0])
    return Source(data, (name,), CATEGORY if category else _kind(data))


def _fitted_items(data: xr.DataArray, features: tuple[str, ...], known: str | None) -> Source:
    """A variable that gave several features, such as one for each pressure level."""
    wanted = tuple(split_item(feature)[1] for feature in features)
    sized = [dim for dim in data.dims if data.sizes[dim] == len(wanted) or (dim in data.coords and dim == known)]
    fitting = [dim for dim in sized or data.coords.indexes if set(wanted) <= set(_labels(data, dim))]
    if not fitting:
        raise InputError(
            f"The model needs {len(wanted):,} features from {data.name!r} ({listed(features)}), but that has the "
            f"sizes {dict(data.sizes)}. Give it those that it was fitted on."
        )
    dim = known if known in fitting else fitting[-1]
    return Source(_picked(data, dim, wanted), features, NUMBER, dim)


def _kind(data: xr.DataArray) -> str:
    if not isinstance(data.dtype, np.dtype):  # one of pandas' types
        return describe(str(data.name), [_sample(data.to_series(), SAMPLE_VALUES)], Spelling()).kind
    if data.dtype.kind not in "OSTU":
        return DATE if data.dtype.kind == "M" else NUMBER
    blocks = data.data.to_delayed().ravel() if data.chunks else [data.values]
    size = max(16, SAMPLE_VALUES // len(blocks))
    samples = dask.compute(*(dask.delayed(_sample, pure=False)(block, size) for block in blocks))
    return describe(str(data.name), list(samples), Spelling()).kind


def _sample(block: Any, size: int) -> Any:
    return sample_of(as_arrow(block.ravel() if isinstance(block, np.ndarray) else block), size)


def _converted(data: xr.DataArray, convert: Callable[..., np.ndarray], kind: str, dtype: Any) -> xr.DataArray:
    column = Column(str(data.name), kind)
    if not data.chunks:
        return data.copy(data=_convert(data.values, convert, column, 0))
    return data.copy(data=data.data.map_blocks(_convert_block, convert, column, meta=np.empty((0,) * data.ndim, dtype)))


def _convert_block(block: np.ndarray, convert: Any, column: Column, block_info: Any = None) -> np.ndarray:
    return _convert(block, convert, column, block_info[0]["array-location"][0][0])


def _convert(values: np.ndarray, convert: Callable[..., np.ndarray], column: Column, first: int) -> np.ndarray:
    return convert(as_arrow(values.ravel()), column, first).reshape(values.shape)
