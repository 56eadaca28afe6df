"""xarray objects as a `Table`: a (sample, feature) array, or variables on a grid."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dask_rrelu.core.checks import Names
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.arrays import row_values
from dask_rrelu.data.groups import repeats
from dask_rrelu.data.table import Array, Table, listed

Labelled = xr.DataArray | xr.Dataset


def labelled_table(X: Labelled, y: Any, weights: Any, groups: Any, by: Any, known: Names) -> Table:
    given = {"y": y, "sample_weight": weights, "groups": None if groups is False else groups, "by": by}
    given = {role: variable(X, value) if isinstance(value, str) else value for role, value in given.items()}
    y = given["y"]
    label_dims = y.dims if isinstance(y, xr.DataArray) else None
    taken = {getattr(given[role], "name", None) for role in ("y", "sample_weight", "groups")}
    features = _feature_variables(X, known.features, taken)
    feature_dim = _feature_dim(features[0], label_dims, known.dimension) if isinstance(features, tuple) else None
    layout = _Layout(X, features, feature_dim, label_dims)
    if groups is None:
        given["groups"] = _find_groups(layout, y)
    labels, weights, groups, segments = (layout.column(value, role) for role, value in given.items())
    if feature_dim is None:
        names: tuple[str, ...] | None = tuple(str(feature.name) for feature in features)
        matrix = np.stack([layout.column(_as_number(feature), str(feature.name)) for feature in features], axis=1)
    else:
        named = feature_dim in features[0].coords
        names = tuple(map(str, features[0][feature_dim].values)) if named else None
        matrix = layout.flatten(features[0].variable, feature_dim)
    label, units = str(getattr(y, "name", None) or "y"), _text(getattr(y, "attrs", {}).get("units"))
    described, group_name = Names(label, names, _text(feature_dim)), _text(getattr(given["groups"], "name", None))
    return Table(matrix, described, layout.restore, labels, weights, groups, segments, units, group_name)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def variable(data: Labelled, name: str, mend: str = "") -> xr.DataArray:
    known = data.variables if isinstance(data, xr.Dataset) else data.coords
    if name not in known:
        raise InputError(
            f"The data has no variable {name!r}. It has {listed(sorted(map(str, known)), 20)}. {mend}".strip()
        )
    return data[name]


def choose_features(data: xr.Dataset, names: list[str], target: str) -> xr.DataArray:
    """The named variables, coordinates or columns of X, as one array with a dimension of features."""
    if target in names:
        raise InputError(f"The label {target!r} is among the features. Leave it out.")
    label = variable(data, target)
    if "X" in data.data_vars and (names == ["X"] or not all(name in data.variables for name in names)):
        X = data["X"]
        dim = _feature_dim(X, label.dims)
        known = [str(name) for name in X[dim].values]
        if names != ["X"] and (unknown := [name for name in names if name not in known]):
            raise InputError(f"X has no feature {listed(unknown)}. It has {listed(known, 20)}.")
        return X if names == ["X"] else X.isel({dim: [known.index(name) for name in names]}).assign_coords({dim: names})
    # Chunking first keeps a coordinate lazy while it is spread over the grid.
    columns = [_as_number(variable(data, name)).chunk().broadcast_like(label).transpose(*label.dims) for name in names]
    stacked = xr.Variable.concat([column.variable.chunk(label.chunksizes) for column in columns], "feature")
    return xr.DataArray(stacked, label.coords).assign_coords(feature=names)


def _feature_variables(
    X: Labelled, wanted: tuple[str, ...] | None, taken: set[Any]
) -> tuple[xr.DataArray] | list[xr.DataArray]:
    """One array with a dimension of features, in a tuple, or a list of one variable a feature."""
    if isinstance(X, xr.DataArray):
        return (X,)
    if wanted and (all(name in X.variables for name in wanted) or "X" not in X.data_vars) and wanted != ("X",):
        return [variable(X, name) for name in wanted]
    if "X" in X.data_vars:
        return (X["X"],)
    names = [name for name, data in X.data_vars.items() if name not in taken and data.ndim]
    dims = {dim for name in names for dim in X[name].dims}
    if len(dims) > 1:
        numeric = (
            name for name, data in X.coords.items() if data.dtype.kind in "iuf" and data.ndim and set(data.dims) <= dims
        )
        names += [name for name in numeric if name not in taken and name != "time"]
    if not names:
        raise InputError(f"The data has no variable to use as a feature, only {listed(X.variables)}.")
    # Stores list their variables in no fixed order.
    return [X[name] for name in sorted(names, key=str)]


def _feature_dim(X: xr.DataArray, label_dims: tuple[Any, ...] | None, known: str | None = None) -> Any:
    if X.ndim < 2:
        raise InputError(f"X has the dimensions {listed(X.dims)}; expected one for the rows and one for the features.")
    spare = [dim for dim in X.dims if dim not in (label_dims or ())]
    if len(spare) == 1:
        return spare[0]
    if known in spare:
        return known
    by_name = [dim for dim in spare if dim in ("feature", "features", "variable")]
    by_text = [dim for dim in spare if X[dim].dtype.kind in "OUT"]
    return (by_name or by_text or X.dims)[-1]


class _Layout:
    """The dimensions of the rows, in one canonical order: time, then the rest by name."""

    def __init__(self, X: Labelled, features: Any, feature_dim: Any, label_dims: tuple[Any, ...] | None) -> None:
        widest = sorted(features, key=lambda feature: -feature.ndim)
        self.input_order = list(dict.fromkeys(dim for feature in widest for dim in feature.dims if dim != feature_dim))
        if label_dims is not None and len(label_dims) == len(self.input_order) == 1:
            label_dims = None  # two flat lists of rows need not call their dimension the same
        if label_dims is not None:
            if extra := [dim for dim in self.input_order if dim not in label_dims]:
                raise InputError(
                    f"The features vary along {listed(extra)}, but the label does not. Select the features."
                )
            self.input_order += [dim for dim in label_dims if dim not in self.input_order and dim in X.dims]
        self.time_dims = [dim for dim in self.input_order if dim == "time" or X[dim].dtype.kind == "M"]
        dims = sorted(self.input_order, key=lambda dim: (dim not in self.time_dims, str(dim)))
        self.sizes = {dim: X.sizes[dim] for dim in dims}
        self.coords = X.coords.to_dataset().drop_dims(set(X.dims) - set(dims), errors="ignore").coords
        lazy = [feature for feature in widest if feature.chunks]
        self.lazy = bool(lazy)
        chunked = [feature.chunksizes[dims[0]] for feature in lazy if dims[0] in feature.dims]
        self.lead_chunks = chunked[0] if chunked else "auto"

    def column(self, value: Any, role: str) -> Array:
        """One value a row, or None for None."""
        n_rows = int(np.prod(list(self.sizes.values())))
        if not isinstance(value, xr.DataArray):
            if value is not None and len(self.sizes) > 1:
                raise InputError(f"X is a grid, so {role} must be a DataArray or the name of a variable.")
            return row_values(value, role, n_rows)
        if value.ndim == len(self.sizes) == 1 and value.dims[0] not in self.sizes:
            return row_values(value, role, n_rows)
        for dim, size in value.sizes.items():
            if dim not in self.sizes:
                raise InputError(f"{role} has the dimension {dim!r}, which the rows ({listed(self.sizes)}) lack.")
            if size != self.sizes[dim]:
                raise InputError(
                    f"X has {self.sizes[dim]:,} entries along {dim!r}, but {role} has {size:,}. They must agree."
                )
            if (
                dim in value.indexes
                and dim in self.coords.indexes
                and not value.indexes[dim].equals(self.coords.indexes[dim])
            ):
                raise InputError(
                    f"X and {role} have different coordinates along {dim!r}. Align them with xarray.align."
                )
        return self.flatten(value.variable)

    def flatten(self, values: xr.Variable, *trailing: Any) -> Array:
        sizes = self.sizes | {dim: values.sizes[dim] for dim in trailing}
        shape = (int(np.prod(list(self.sizes.values()))), *(sizes[dim] for dim in trailing))
        data = values.set_dims(dict.fromkeys(sizes.keys() - values.dims, 1) | dict(values.sizes)).transpose(*sizes).data
        if len(self.sizes) == 1 and data.shape == shape:
            return data
        if not (self.lazy or values.chunks) or not shape[0]:
            return np.broadcast_to(data, tuple(sizes.values())).reshape(shape)
        # Whole slices along the leading dimension flatten block by block, in the order of the grid.
        whole = (-1,) * (len(sizes) - 1)
        chunks = da.empty(tuple(sizes.values()), chunks=(self.lead_chunks, *whole)).chunks
        data = da.asarray(data).rechunk((chunks[0] if data.shape[0] > 1 else -1, *whole), method="tasks")
        return da.broadcast_to(data, tuple(sizes.values()), chunks).reshape(shape)

    def restore(self, values: Array, attributes: dict[str, Any]) -> xr.DataArray:
        grid = values.reshape(tuple(self.sizes.values()))
        return xr.DataArray(grid, self.coords, list(self.sizes), "prediction", attributes).transpose(*self.input_order)


def _as_number(feature: xr.DataArray) -> xr.DataArray:
    if feature.dtype.kind not in "biuf":
        raise InputError(
            f"Feature {feature.name!r} has the type {feature.dtype}; expected real numbers. Convert or drop it."
        )
    return feature


def _find_groups(layout: _Layout, y: Any) -> xr.DataArray | None:
    """A grid's time dimension, or a coordinate of the rows that holds dates or whose values repeat."""
    coords = dict(getattr(y, "coords", {})) | dict(layout.coords)
    if len(layout.sizes) > 1 and layout.time_dims:
        found = {}
        for dim in layout.time_dims:
            dated = dim in coords and coords[dim].dtype.kind in "Miuf"
            found[dim] = coords[dim] if dated else xr.DataArray(np.arange(layout.sizes[dim]), dims=dim, name=dim)
    else:
        found = {
            name: data
            for name, data in coords.items()
            if data.ndim == 1 and (data.dtype.kind == "M" or repeats(data.data))
        }
    if len(found) > 1:
        raise InputError(
            f"Rows may be grouped by {listed(found)}, and the false-positive rate depends on which. Pass one as "
            "groups= (--group NAME), or groups=False (--group none) if the rows are independent."
        )
    return next(iter(found.values()), None)
