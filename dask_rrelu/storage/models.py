"""The model store. docs/storage.md gives its format."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.codec import Arrays, decode, digest, encode
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import publish, read_mark, unfinished

FORMAT = 1
KIND = "model"


def write_model(location: Location, content: dict[str, Any], types: Iterable[type]) -> None:
    arrays: Arrays = {}
    form = encode(content, arrays)
    try:
        decode(form, arrays, types)
        checksum = digest(form, arrays)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"A store could not restore this model ({error}). Use the built-in kernels and losses."
        ) from error

    def write(url: str) -> dict[str, Any]:
        group = zarr.open_group(url, mode="r+", use_consolidated=False)
        for name, array in arrays.items():
            chunks = tuple(max(1, size) for size in array.shape)
            group.create_array(name, data=array, chunks=chunks, config={"write_empty_chunks": True})
        return {"format": FORMAT, "content": form, "sha256": checksum}

    publish(location, KIND, write, by_pointer=True)


def read_model(location: Location, types: Iterable[type]) -> dict[str, Any]:
    if not location.exists() or unfinished(location):
        raise InputError(f"There is no model at {location}. Check the path.")
    mark = read_mark(location)
    if mark.get("kind") != KIND:
        raise InputError(
            f"{location} is not a model store, or its zarr.json is damaged. Give the path that fit or save wrote."
        )
    if not mark.get("complete"):
        raise InputError(f"The model at {location} was never written to the end. Fit or save it again.")
    if isinstance(mark.get("format"), int) and mark["format"] > FORMAT:
        raise InputError(
            f"The model at {location} has format {mark['format']}, and this release reads up to {FORMAT}. "
            "Upgrade dask-rrelu."
        )
    damaged = f"The model at {location} is damaged: {{}}. Restore it from a copy, or fit it again."
    try:
        url = (location / mark["folder"] if "folder" in mark else location).url
        arrays = {name: np.asarray(zarr.open_array(url, path=name, mode="r")[...]) for name in mark["arrays"]}
        intact = digest(mark["content"], arrays) == mark["sha256"]
    except Exception as error:  # each codec fails in its own way
        raise InputError(damaged.format(f"it cannot be read ({type(error).__name__})")) from error
    if not intact:
        raise InputError(damaged.format("its checksum does not match"))
    try:
        return decode(mark["content"], arrays, types)
    except (KeyError, TypeError) as error:  # a record or a field that this release lacks
        raise InputError(f"The model at {location} comes from a newer release. Upgrade dask-rrelu.") from error
