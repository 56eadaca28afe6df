"""A grid's cells as rows, and back."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from dask_rrelu.core.errors import InputError
from dask_rrelu.core.records import Axis
from dask_rrelu.data.arrays import row_values
from dask_rrelu.data.table import Array, listed, split

Labelled = xr.DataArray | xr.Dataset

_BLOCK_VALUES = 2**23


class Layout:
    """The dimensions of the rows, in one canonical order: time, then the rest by name."""

    def __init__(
        self, X: Labelled, features: Sequence[tuple[xr.DataArray, Any]], label_dims: tuple[Any, ...] | None
    ) -> None:
        """Each of `features` comes with the dimension along which it holds several, or None."""
        each = sorted(([dim for dim in data.dims if dim != own] for data, own in features), key=len, reverse=True)
        self.input_order = list(dict.fromkeys(dim for dims in each for dim in dims))
        # Two flat lists of rows need not call their dimension the same.
        if label_dims is not None and not len(label_dims) == len(self.input_order) == 1:
            if extra := [dim for dim in self.input_order if dim not in label_dims]:
                raise InputError(
                    f"The features vary along {listed(extra)}, but the label does not. Select the features."
                )
            self.input_order += [dim for dim in label_dims if dim not in self.input_order and dim in X.dims]
        self.time_dims = [dim for dim in self.input_order if is_time(X, dim)]
        dims = sorted(self.input_order, key=lambda dim: (dim not in self.time_dims, str(dim)))
        self.sizes = {dim: X.sizes[dim] for dim in dims}
        self.n_rows = math.prod(self.sizes.values())
        self.coords = X.coords.to_dataset().drop_dims(set(X.dims) - set(dims), errors="ignore").coords
        lazy = [data for data, _ in features if data.chunks]
        self.lazy = bool(lazy)
        stored = [data.chunksizes[dims[0]] for data in lazy if dims and dims[0] in data.dims]
        width = sum(data.sizes.get(own, 1) for data, own in features)
        self._chunks = _blocks(tuple(self.sizes.values()), stored[0] if stored else None, width)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Nothing for flat rows."""
        grid = self.sizes if len(self.sizes) > 1 else {}
        values = {dim: self.coords.get(dim, xr.DataArray(np.arange(size))) for dim, size in grid.items()}
        return tuple(Axis(str(dim), v.values, v.attrs.get("units"), dim in self.time_dims) for dim, v in values.items())

    def column(self, value: Any, role: str) -> Array:
        """One value a row, or None for None."""
        if not isinstance(value, xr.DataArray):
            if value is not None and len(self.sizes) > 1:
                raise InputError(f"X is a grid, so {role} must be a DataArray or the name of a variable.")
            return row_values(value, role, self.n_rows)
        if value.ndim == len(self.sizes) == 1 and value.dims[0] not in self.sizes:
            return row_values(value, role, self.n_rows)
        for dim, size in value.sizes.items():
            if dim not in self.sizes:
                raise InputError(f"{role} has the dimension {dim!r}, which the rows ({listed(self.sizes)}) lack.")
            if size != self.sizes[dim]:
                raise InputError(
                    f"X has {self.sizes[dim]:,} entries along {dim!r}, but {role} has {size:,}. They must agree."
                )
        for name, theirs in value.coords.items():
            mine: Any = self.coords.get(name)
            in_memory = mine is not None and mine.ndim and not (mine.chunks or theirs.chunks)
            if in_memory and set(mine.dims) == set(theirs.dims) and not mine.variable.broadcast_equals(theirs.variable):
                raise InputError(
                    f"X and {role} have different coordinates along {name!r}. Align them with xarray.align."
                )
        return self.flatten(value.variable)

    def flatten(self, values: xr.Variable, own: Any = None) -> Array:
        """Rows, with the dimension `own` as columns. Nothing is spread over the grid until a block is computed."""
        columns = {} if own is None else {own: values.sizes[own]}
        sizes, shape = self.sizes | columns, (self.n_rows, *columns.values())
        data = values.set_dims(dict.fromkeys(sizes.keys() - values.dims, 1) | dict(values.sizes)).transpose(*sizes).data
        if not (self.lazy or values.chunks) or not self.n_rows:
            return np.broadcast_to(np.asarray(data), tuple(sizes.values())).reshape(shape)
        chunks = (*self._chunks, *((size,) for size in columns.values()))
        narrow = tuple(wanted if size > 1 else -1 for size, wanted in zip(data.shape, chunks, strict=True))
        data = (
            data.rechunk(narrow, method="tasks")
            if isinstance(data, da.Array)
            else da.from_array(data, narrow, name=False)
        )
        data = da.broadcast_to(data, tuple(sizes.values()), chunks)
        lengths = tuple(map(math.prod, product(*self._chunks)))
        return data if len(self.sizes) == 1 else _reshaped(data, (lengths, *chunks[len(self.sizes) :]))

    def restore(self, values: Array, attributes: dict[str, Any]) -> xr.DataArray:
        lazy = isinstance(values, da.Array)
        grid = _reshaped(values, self._chunks) if lazy else values.reshape(tuple(self.sizes.values()))
        return xr.DataArray(grid, self.coords, list(self.sizes), "prediction", attributes).transpose(*self.input_order)


def is_time(X: Labelled, dim: Any) -> bool:
    return str(dim).lower() == "time" or (dim in X.indexes and holds_dates(X[dim]))


def holds_dates(values: xr.DataArray) -> bool:
    """NumPy's, or those of a climate model's calendar."""
    if values.dtype == object and values.size and not values.chunks:
        return hasattr(values.values.flat[0], "calendar")
    return values.dtype.kind == "M"


def _blocks(shape: tuple[int, ...], stored: tuple[int, ...] | None, width: int) -> tuple[tuple[int, ...], ...]:
    """Chunks of bounded size whose cells are consecutive rows: whole along the last axes, and 1 along the first."""
    if not math.prod(shape):
        return tuple((size,) for size in shape)
    room, chunks = max(1, _BLOCK_VALUES // width), []
    for size in reversed(shape[1:]):
        chunks.append(min(size, room))
        room = max(1, room // size)
    # Cutting within the stored chunks spares a shuffle.
    lead = [part for length in stored or shape[:1] for part in split(length, room)]
    return da.core.normalize_chunks((tuple(lead), *reversed(chunks)), shape)


def _reshaped(data: da.Array, chunks: tuple[tuple[int, ...], ...]) -> da.Array:
    """Block by block, in order. Dask's own reshape chooses other chunks, and may shuffle to get them."""
    if data.chunks == chunks:
        return data
    name, old = f"rrelu-reshape-{tokenize(data.name, chunks)}", product(*map(range, data.numblocks))
    new = zip(product(*(range(len(sizes)) for sizes in chunks)), product(*chunks), strict=True)
    layer: Any = {(name, *to): (np.reshape, (data.name, *at), shape) for at, (to, shape) in zip(old, new, strict=True)}
    graph = HighLevelGraph.from_collections(name, layer, [data])  # type: ignore[list-item]
    return da.Array(graph, name, chunks, dtype=data.dtype)
