"""A Zarr store as an undecoded Dataset, whose chunks are checked as they are read."""

import base64
import math
import struct
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.zarr_checks import WholeBlosc, absence, ends_in_blosc, suspect_chunks
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import MARK

_TASK_VALUES = 2**16
_FEATURE_NAMES = ("feature", "features", "feature_names", "columns")


def open_zarr(location: Location, *, trust_absent: bool) -> xr.Dataset:
    url, folder = _address(location)
    try:
        # Consolidated metadata goes stale when rows are appended, and then hides them.
        root = zarr.open(_store(url), path=folder, mode="r", use_consolidated=False)
        arrays = {"X": root} if isinstance(root, zarr.Array) else dict(root.arrays())
    except (zarr.errors.BaseZarrError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{location} cannot be read as a Zarr store: {error}") from error
    attributes: dict[str, Any] = {} if isinstance(root, zarr.Array) else root.attrs.asdict()
    mark = attributes.pop(MARK, {"complete": True})
    if not mark["complete"] or mark.get("kind") == "model" or not arrays:
        cause = "was never written to the end" if not mark["complete"] else "is a model" if arrays else "has no arrays"
        raise InputError(f"{location} {cause}; expected a store of data. Check the path.")
    if lost := [name for name in mark.get("arrays", ()) if name not in arrays]:
        raise InputError(f"{location} has lost the array {lost[0]!r}. Restore it from a copy.")
    variables = {}
    for name, dims in _dimensions(arrays, location).items():
        reader = _Reader(url, arrays[name], f"{name!r} in {location}", trust_absent)
        eager = dims in ((), (name,)) or _holds_feature_names(name, dims)
        values = reader[(slice(None),) * len(dims)] if eager else _lazily(reader, arrays[name].chunks)
        called = dims[0] if _holds_feature_names(name, dims) else mark.get("names", {}).get(name, name)
        variables[called] = xr.Variable(dims, values, _attributes(arrays[name]))
    try:
        return xr.Dataset(variables, attrs=attributes)
    except ValueError as error:
        raise InputError(f"The arrays in {location} do not fit together: {error}") from error


def _address(location: Location) -> tuple[str, str]:
    """The store's URL, and the path of its root. Most tools put a zipped folder's name before every file."""
    if location.suffix != ".zip":
        return location.url, ""
    try:
        with location.fs.open(location.path) as file, zipfile.ZipFile(file) as archive:
            roots = [path for path in map(Path, archive.namelist()) if path.name in ("zarr.json", ".zgroup", ".zarray")]
    except zipfile.BadZipFile as error:
        raise InputError(f"{location} cannot be read as a zip file: {error}. Restore it from a copy.") from error
    if not roots:
        raise InputError(f"{location} holds no Zarr store, which is all that is read from a zip file. Unpack it.")
    return location.url, min(("/".join(root.parent.parts) for root in roots), key=len)


def _store(url: str) -> Any:
    if not url.lower().endswith(".zip"):
        return url
    return f"zip::{url}" if "://" in url else zarr.storage.ZipStore(url, mode="r")


def _dimensions(arrays: dict[str, zarr.Array], location: Location) -> dict[str, tuple[str, ...]]:
    """Arrays that name no dimensions are taken as rows, or as rows by features."""
    named: dict[str, tuple[str, ...]] = {}
    for name, array in arrays.items():
        dims: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
        if len(dims) == array.ndim and all(dims):
            named[name] = tuple(dims)
    sizes = {dim: size for name, dims in named.items() for dim, size in zip(dims, arrays[name].shape, strict=True)}
    bare = {name: array.shape for name, array in sorted(arrays.items()) if name not in named}
    if not sizes and bare:
        if grids := [name for name, shape in bare.items() if len(shape) > 2]:
            raise InputError(
                f"{grids[0]!r} in {location} is a grid whose dimensions have no names, so its time is unknown. "
                "Name them, in dimension_names or in the attribute _ARRAY_DIMENSIONS."
            )
        sizes["sample"] = bare["X"][0] if "X" in bare else Counter(s[0] for s in bare.values()).most_common(1)[0][0]
    for name, shape in bare.items():
        alike = [dim for dim, size in sizes.items() if size == shape[0]]
        if name == "X" and len(shape) == 2:
            named[name] = (alike[0] if alike else "sample", "feature")
        elif name in _FEATURE_NAMES and shape == bare.get("X", ())[1:]:
            named[name] = ("feature",)
        elif len(alike) == 1 and len(shape) <= 2:
            named[name] = (alike[0], f"{name}_item")[: len(shape)]
        elif not any(dims for other, dims in named.items() if other not in bare):
            named[name] = tuple(f"{name}_{axis}" for axis in range(len(shape)))
    return named


def _holds_feature_names(name: str, dims: tuple[str, ...]) -> bool:
    return name in _FEATURE_NAMES and dims == ("feature",)


def _attributes(array: zarr.Array) -> dict[str, Any]:
    """With `_FillValue` as xarray keeps it: in format 2 as the fill value, and in format 3 as an attribute."""
    attributes: dict[str, Any] = {name: value for name, value in array.attrs.items() if name != "_ARRAY_DIMENSIONS"}
    fill = attributes.pop("_FillValue", array.fill_value if array.metadata.zarr_format == 2 else None)
    if fill is not None and array.dtype.kind in "iuf":
        if isinstance(fill, str):
            fill = struct.unpack("<d", base64.b64decode(fill))[0] if fill.endswith("=") else float(fill)
        attributes["_FillValue"] = array.dtype.type(fill)
    return attributes


class _Reader:
    """A stored array. Each read opens it anew, so that a store out of reach is an error and not all fill values."""

    def __init__(self, url: str, array: zarr.Array, description: str, trust_absent: bool) -> None:
        self._address = url, array.path, array.metadata.zarr_format
        self._description, self._steps = description, array.shards or array.chunks
        self.shape, self.ndim = array.shape, array.ndim
        self.dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
        suspects = np.zeros(0, bool) if trust_absent else suspect_chunks(array)
        self._absent = (suspects, absence(array, suspects, description)) if suspects.any() else None

    def _open(self) -> zarr.Array:
        url, path, zarr_format = self._address
        array = zarr.open_array(_store(url), path=path, mode="r", zarr_format=zarr_format)
        if not ends_in_blosc(array):
            return array
        return zarr.Array(zarr.AsyncArray(array.metadata, zarr.storage.StorePath(WholeBlosc(array.store), path)))

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        if self._absent:
            spans = (part.indices(size)[:2] for part, size in zip(region, self.shape, strict=True))
            touched = (slice(a // step, math.ceil(b / step)) for (a, b), step in zip(spans, self._steps, strict=True))
            if self._absent[0][tuple(touched)].any():
                raise InputError(self._absent[1])
        try:
            return np.asarray(self._open()[region]).astype(self.dtype, copy=False)
        except MemoryError:
            raise
        except Exception as error:  # each codec and file system fails in its own way
            raise InputError(
                f"{self._description} cannot be read from index {(region and region[0].start) or 0} on ({error}). "
                "Check that the store is whole, and that every worker can reach it."
            ) from error


def _lazily(reader: _Reader, stored: tuple[int, ...]) -> da.Array:
    # Tiny chunks are read many to a task.
    chunks = (stored[0] * max(1, _TASK_VALUES // math.prod(stored)), *stored[1:])
    empty = np.empty((0,) * reader.ndim, reader.dtype)
    return da.from_array(reader, chunks, name=f"rrelu-read-{uuid4().hex}", fancy=False, meta=empty, inline_array=True)
