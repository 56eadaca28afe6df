"""Checkpoints: numbered files in one folder. The newest whole one counts, so no file system needs to rename."""

import io
import json
import re
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import dask
import numpy as np
from dask.utils import parse_timedelta

from dask_rrelu.core.errors import InputError
from dask_rrelu.core.protocol import Memory
from dask_rrelu.storage.codec import Arrays, decode, encode
from dask_rrelu.storage.locations import Location

FORMAT = 1
_NAME = re.compile(r"checkpoint-(\d{8})\.npz")


class Checkpoint(Memory):
    """Named states of one fit."""

    def __init__(self, location: Location, types: Iterable[type]) -> None:
        self._location, self._types = location, tuple(types)
        self._interval = parse_timedelta(dask.config.get("rrelu.checkpoint-interval", "30 seconds"))
        if location.fs.isfile(location.path):
            raise InputError(f"The checkpoint path {location} is a file; expected a folder. Choose another path.")
        (location / "checkpoint").check_writable()  # the first write may come only after all the work
        self._states: dict[str, Any] = next(filter(None, map(self._read, reversed(self._numbers()))), {})
        self._due = time.monotonic() + self._interval

    def claim(self, settings: dict[str, Any], data: str) -> None:
        mine = {"settings": json.dumps(encode(settings, {})), "data": data}
        theirs = self._states.setdefault("identity", mine)
        ours, stored = json.loads(mine["settings"]), json.loads(theirs["settings"])
        if changed := [name for name in ours | stored if ours.get(name) != stored.get(name)]:
            cause = f"other settings ({', '.join(changed)})"
        elif theirs["data"] != data:
            cause = "other data"
        else:
            return
        raise InputError(
            f"The checkpoint at {self._location} was made with {cause}. Remove it, or choose another path."
        )

    def recall(self, name: str) -> Any:
        return self._states.get(name)

    def remember(self, name: str, state: Any, *, now: bool = False) -> None:
        self._states[name] = state
        if now or time.monotonic() >= self._due:
            self._write()
            self._due = time.monotonic() + self._interval

    def _numbers(self) -> list[int]:
        return [int(match[1]) for match in map(_NAME.fullmatch, self._location.entries()) if match]

    def _path(self, number: int) -> str:
        return f"{self._location.path}/checkpoint-{number:08d}.npz"

    def _write(self) -> None:
        arrays: Arrays = {}
        header = json.dumps({"format": FORMAT, "states": encode(self._states, arrays)})
        buffer, fs, earlier = io.BytesIO(), self._location.fs, self._numbers()
        np.savez(buffer, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **arrays)
        fs.makedirs(self._location.path, exist_ok=True)
        fs.pipe_file(self._path(max(earlier, default=0) + 1), buffer.getvalue())
        for number in earlier[:-1]:  # one spare, in case a power cut loses the newest
            fs.rm_file(self._path(number))

    def _read(self, number: int) -> dict[str, Any]:
        try:
            with np.load(io.BytesIO(self._location.fs.cat_file(self._path(number)))) as archive:
                arrays = dict(archive)
        except (zipfile.BadZipFile, EOFError, ValueError):  # cut short by a crash
            return {}
        header = json.loads(arrays["header"].tobytes())
        if header["format"] <= FORMAT:
            with suppress(KeyError, TypeError):  # a record or a field that this release lacks
                return decode(header["states"], arrays, self._types)
        raise InputError(f"The checkpoint at {self._location} comes from a newer release. Upgrade dask-rrelu.")
