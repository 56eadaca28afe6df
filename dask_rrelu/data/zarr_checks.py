"""What Zarr reads without complaint: lost chunks, chunks cut short, and arrays that outgrew their metadata."""

import asyncio
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import numpy as np
import zarr
from dask.highlevelgraph import MaterializedLayer
from zarr.abc.store import RangeByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import WrapperStore

from dask_rrelu.core.errors import InputError

_CHUNK_KEY = re.compile(r"(?:c[./])?(\d+(?:[./]\d+)*)")
_BLOSC_HEADER = 16
_AT_ONCE = 64
_OPEN_DATA = "Open the store with dask_rrelu.open_data"


def suspect_chunks(array: zarr.Array) -> np.ndarray:
    """For each stored object of the array, whether it is absent with no evident reason.

    Zarr leaves out a chunk that holds only the fill value, so an absent chunk may be whole data or a loss.
    """
    grid = [math.ceil(size / step) for size, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    absent = np.full(grid, array.size > 1)
    for _, place in _stored_chunks(array):
        if len(place) == len(grid) and all(i < count for i, count in zip(place, grid, strict=True)):
            absent[place] = False
    # A tile of NaN that is absent at every time, beside tiles that are there, is a mask such as the sea.
    if array.ndim > 2 and grid[0] > 1 and array.dtype.kind == "f" and np.isnan(array.fill_value or 0):
        mask = absent.all(axis=0)
        return absent if mask.all() else absent & ~mask
    return absent


def absence(array: zarr.Array, suspects: np.ndarray, where: str) -> str:
    first = array.metadata.encode_chunk_key(tuple(np.argwhere(suspects)[0].tolist()))
    return (
        f"{where} lacks {suspects.sum():,} of its {suspects.size:,} chunks, such as {first}. Either they were lost, or "
        f"they held only the fill value {array.fill_value}, which Zarr does not write. Restore them or, if the store "
        "is whole, read it with open_data(path, absent_chunks='fill') (--absent-chunks fill)."
    )


def ends_in_blosc(array: zarr.Array) -> bool:
    """Blosc trusts the length in its header, and so decodes a short chunk to garbage."""
    last = array.compressors[-1] if array.compressors and not array.shards else None
    return "blosc" in type(last).__name__.lower()


class WholeBlosc(WrapperStore):
    """A store of Blosc chunks, which refuses those that are cut short."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._store.get(key, prototype, byte_range)
        if chunk is not None and _is_cut(chunk[:_BLOSC_HEADER].to_bytes(), len(chunk)):
            raise ValueError(f"the chunk {key} is cut short")
        return chunk


def check_sources(lazy: Sequence[Any]) -> None:
    """The same checks for stores that the user opened, through xarray or Dask's from_zarr."""
    for array in {id(array): array for array in _sources(lazy)}.values():
        where = f"The Zarr array {array.path!r}" if array.path else "The Zarr array"
        present = zarr.open_array(array.store, path=array.path, mode="r", zarr_format=array.metadata.zarr_format)
        if present.shape != array.shape:
            raise InputError(
                f"{where} has the shape {present.shape}, but was opened as {array.shape}: its consolidated metadata "
                f"is stale. {_OPEN_DATA}, or with consolidated=False."
            )
        if (suspects := suspect_chunks(array)).any():
            raise InputError(absence(array, suspects, where))
        keys = [key for key, _ in _stored_chunks(array)] if ends_in_blosc(array) else []
        for start in range(0, len(keys), _AT_ONCE):
            if cut := sync(_cut_chunks(array.store, keys[start : start + _AT_ONCE])):
                raise InputError(f"{where} is damaged: the chunk {cut[0]} is cut short. Restore it from a copy.")


def _sources(lazy: Sequence[Any]) -> Iterator[zarr.Array]:
    """Dask keeps the object that it reads from in a layer of its own, and xarray wraps it several times."""
    for source in lazy:
        for name, layer in source.dask.layers.items() if dask.is_dask_collection(source) else ():
            if isinstance(layer, MaterializedLayer) and str(name).startswith("original-"):
                yield from _sources([layer.get(name)])
        while type(source).__module__.startswith("xarray."):
            source = getattr(source, "array", getattr(source, "_array", None))
        if isinstance(source, zarr.Array):
            yield source


def _stored_chunks(array: zarr.Array) -> list[tuple[str, tuple[int, ...]]]:
    prefix = f"{array.path}/" if array.path else ""

    async def keys() -> list[str]:
        return [key async for key in array.store.list_prefix(prefix)]

    matches = ((key, _CHUNK_KEY.fullmatch(key.removeprefix(prefix))) for key in sync(keys()))
    return [(key, tuple(map(int, re.split("[./]", match[1])))) for key, match in matches if match]


async def _cut_chunks(store: Any, keys: list[str]) -> list[str]:
    async def is_cut(key: str) -> bool:
        header = await store.get(key, default_buffer_prototype(), RangeByteRequest(0, _BLOSC_HEADER))
        return _is_cut(header.to_bytes(), await store.getsize(key))

    return [key for key, cut in zip(keys, await asyncio.gather(*map(is_cut, keys)), strict=True) if cut]


def _is_cut(header: bytes, size: int) -> bool:
    return size < max(_BLOSC_HEADER, int.from_bytes(header[12:16], "little"))
