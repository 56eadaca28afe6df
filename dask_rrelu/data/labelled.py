"""xarray objects as a `Table`: a (sample, feature) array, or variables on a grid."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dask_rrelu.core.checks import Names
from dask_rrelu.data.decoding import checked
from dask_rrelu.data.groups import repeats
from dask_rrelu.data.layout import Labelled, Layout, holds_dates
from dask_rrelu.data.naming import Choice, check_width, only_group
from dask_rrelu.data.table import Array, Table, kinds_or_none, name_of
from dask_rrelu.data.tabular import side_by_side
from dask_rrelu.data.values import NUMBER
from dask_rrelu.data.variables import Source, directory, fitted_sources, new_sources, readable


def labelled_table(choice: Choice, given: dict[str, Any], find_groups: bool, known: Names | None) -> Table:
    """`given` holds y, sample_weight, groups and by: each a variable's name, its values, or None."""
    X: Labelled = choice.data
    names = directory(X)
    given = {role: X[names.find(value, role)] if isinstance(value, str) else value for role, value in given.items()}
    y = given["y"]
    if find_groups:
        given["groups"] = _date_variable(X, y, choice)
    sources = fitted_sources(X, y, known) if known and known.features else new_sources(choice, given, known)
    layout = Layout(X, [(source.data, source.dim) for source in sources], getattr(y, "dims", None))
    check_width(sum(source.width for source in sources), layout.n_rows)
    if find_groups:
        given["groups"] = _find_groups(layout, y, given["groups"])
    labels, weights, groups, segments = (layout.column(_usable(value, role), role) for role, value in given.items())
    called = {role: name_of(value) for role, value in given.items()}
    features = None if sources[0].names is None else tuple(name for source in sources for name in source.names or ())
    kinds = kinds_or_none([source.kind for source in sources for _ in range(source.width)])
    dimension = next((str(source.dim) for source in sources if source.dim is not None), None)
    described, units = Names(called["y"] or "y", features, dimension, kinds), getattr(y, "attrs", {}).get("units")
    table = Table(
        _matrix(sources, layout), described, labels, weights, groups, segments, called["groups"], called["by"]
    )
    return replace(table, label_units=None if units is None else str(units), grid=layout.axes, restore=layout.restore)


def _matrix(sources: list[Source], layout: Layout) -> Array:
    blocks = [layout.flatten(source.numbers(), source.dim) for source in sources]
    if len(blocks) == 1 and blocks[0].ndim == 2:
        return blocks[0]
    numeric = all(source.kind == NUMBER for source in sources)
    dtype = np.result_type(np.float32 if numeric else np.float64, *{block.dtype for block in blocks})
    if not isinstance(blocks[0], da.Array):
        return side_by_side(*blocks, dtype=dtype)
    # One task a block of rows, where a stack would take one for each feature as well.
    indexed = [item for j, block in enumerate(blocks) for item in (block, ("row", f"own{j}")[: block.ndim])]
    columns, meta = {"column": sum(source.width for source in sources)}, np.empty((0, 0), dtype)
    options = {"new_axes": columns, "concatenate": True, "align_arrays": False, "token": "rrelu-features"}
    return da.blockwise(_join, ("row", "column"), *indexed, meta=meta, kind=dtype, **options)


def _join(*blocks: np.ndarray, kind: np.dtype) -> np.ndarray:
    return side_by_side(*blocks, dtype=kind)


def _usable(values: Any, role: str) -> Any:
    if not isinstance(values, xr.DataArray):
        return values
    values = checked(values)
    if role == "groups" and values.dtype == object and holds_dates(values):
        return values.copy(data=np.vectorize(lambda date: date.toordinal())(values.values))
    return readable(values, as_number=role in ("y", "sample_weight"))


def _date_variable(X: Labelled, y: Any, choice: Choice) -> xr.DataArray | None:
    """The date column of a table that is held as a Dataset."""
    if not isinstance(X, xr.Dataset) or np.ndim(y) != 1:
        return None
    others = set(map(directory(X).find, (*choice.drop, *choice.categories)))
    dated = [str(name) for name, data in X.data_vars.items() if data.ndim == 1 and holds_dates(data)]
    name = only_group([name for name in dated if name not in others])
    return None if name is None else X[name]


def _find_groups(layout: Layout, y: Any, dated: xr.DataArray | None) -> xr.DataArray | None:
    """A grid's time dimension, or a coordinate of the rows that holds dates or whose values repeat."""
    coords = dict(getattr(y, "coords", {})) | dict(layout.coords)
    found: dict[Any, xr.DataArray] = {} if dated is None else {str(dated.name): dated}
    if len(layout.sizes) > 1 and layout.time_dims:
        for dim in layout.time_dims:
            ordered = dim in coords and (coords[dim].dtype.kind in "iuf" or holds_dates(coords[dim]))
            found[dim] = coords[dim] if ordered else xr.DataArray(np.arange(layout.sizes[dim]), dims=[dim], name=dim)
    else:
        stacked = {name for name, index in layout.coords.indexes.items() if name in layout.sizes and index.nlevels > 1}
        flat = {name: data for name, data in coords.items() if data.ndim == 1 and name not in stacked}
        found |= {name: data for name, data in flat.items() if holds_dates(data) or repeats(data.data)}
    name = only_group(list(found))
    return None if name is None else found[name]
