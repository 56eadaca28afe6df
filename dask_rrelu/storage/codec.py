"""Records as JSON and plain arrays, with no pickle: reading can build only the listed dataclasses."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def encode(value: Any, arrays: Arrays, path: str = "") -> Any:
    """The JSON form of `value`. Its arrays go into `arrays`, named by their place in it."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"$array": path}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"$type": type(value).__name__, **encode(fields, arrays, path)}
    if isinstance(value, dict):
        return {key: encode(item, arrays, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, arrays, f"{path}.{i}") for i, item in enumerate(value)]
    value = value.item() if isinstance(value, np.generic) else value
    return {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def decode(form: Any, arrays: Mapping[str, np.ndarray], types: Iterable[type]) -> Any:
    """The inverse of `encode`. Lists come back as tuples."""
    if isinstance(form, list):
        return tuple(decode(item, arrays, types) for item in form)
    if not isinstance(form, dict):
        return form
    if "$array" in form:
        return arrays[form["$array"]]
    if "$float" in form:
        return float(form["$float"])
    fields = {key: decode(item, arrays, types) for key, item in form.items() if key != "$type"}
    return {kind.__name__: kind for kind in types}[form["$type"]](**fields) if "$type" in form else fields


def digest(form: Any, arrays: Arrays) -> str:
    """A SHA-256 of everything, since Zarr reads a lost or flipped chunk without complaint."""
    state = hashlib.sha256(json.dumps(form, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        state.update(f"{name} {little.dtype.str} {little.shape}".encode())
        state.update(little.tobytes())
    return state.hexdigest()
