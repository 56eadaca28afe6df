"""Writing a Zarr group or a file so that it is complete or absent, and never replaces anything but its own kind."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location

MARK = "dask_rrelu"  # the root attribute that says what a store is, and lists what belongs to it
_DRAFT = re.compile(r"version-[0-9a-f]{32}")  # a remote store's folder for one write

Writer = Callable[[str], dict[str, Any]]


def read_mark(location: Location) -> dict[str, Any]:
    """What the store says of itself, or nothing if it is not one of ours."""
    try:
        mark = zarr.open_group(location.url, mode="r", use_consolidated=False).attrs.get(MARK)
    except (zarr.errors.BaseZarrError, FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        return {}
    return mark if isinstance(mark, dict) else {}


def unfinished(location: Location) -> bool:
    """Whether a write to this remote path was cut off before there was a store."""
    entries = location.entries()
    return "zarr.json" not in entries and any(map(_DRAFT.fullmatch, entries))


def check_target(location: Location, kind: str) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier store of this kind."""
    location.check_writable()
    if not location.exists():
        return
    drafts = list(filter(_DRAFT.fullmatch, everything := location.entries()))
    entries = set(everything) - {*drafts, ".DS_Store"}
    if location.fs.isdir(location.path) and not entries:
        return
    # A crash while a remote draft was copied into place leaves arrays that only the draft accounts for.
    marks = [read_mark(location)] if "zarr.json" in entries else [read_mark(location / name) for name in drafts]
    if not (marks := [mark for mark in marks if mark.get("kind") == kind]):
        raise InputError(
            f"{location} exists and is not a {kind} store, so it was left alone. Choose another path, or remove it."
        )
    if foreign := entries - {"zarr.json", *(name for mark in marks for name in mark.get("arrays", []))}:
        raise InputError(
            f"{location} also holds {min(foreign)!r}, so it was left alone. Move that out, or choose another path."
        )


def publish(location: Location, kind: str, write: Writer, *, by_pointer: bool = False) -> None:
    """`write(url)` adds arrays to the empty group at `url`, and returns what else the mark should say.

    `by_pointer` says that the store's readers follow the mark's `folder`, so that a remote one is replaced at a stroke.
    """
    check_target(location, kind)
    if not location.local:
        _publish_remotely(location, kind, write, by_pointer)
        return
    target = Path(location.path).resolve()
    with _workshop(target) as workshop:
        new, old = workshop / "new", workshop / "old"
        _write_group(str(new), kind, write)
        _sync(new.rglob("*"))
        check_target(location, kind)
        if target.exists():
            target.rename(old)
        new.rename(target)


def publish_file(location: Location, write: Callable[[Path], None]) -> None:
    """`write(path)` makes a local file, which then replaces whatever file is at `location`."""
    location.check_writable()
    target = Path(location.path).resolve() if location.local else Path(tempfile.gettempdir(), Path(location.path).name)
    with _workshop(target) as workshop:
        write(new := workshop / f"new-{target.name}")
        if location.local:
            _sync([new])
            new.replace(target)
        else:
            location.fs.put_file(str(new), location.path)  # an object appears whole or not at all


@contextmanager
def _workshop(target: Path) -> Iterator[Path]:
    """A hidden sibling folder, from which a rename can reach the target."""
    target.parent.mkdir(parents=True, exist_ok=True)
    workshop = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    try:
        yield workshop
    finally:
        if (workshop / "old").exists() and not target.exists():  # cut off between the two renames
            (workshop / "old").rename(target)
        shutil.rmtree(workshop, ignore_errors=True)


def _sync(paths: Iterable[Path]) -> None:
    for file in filter(Path.is_file, paths):
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


def _publish_remotely(location: Location, kind: str, write: Writer, by_pointer: bool) -> None:
    """Object stores cannot rename. The earlier store stays until the new one is whole in a folder of its own."""
    fs, folder = location.fs, f"version-{uuid4().hex}"
    draft = location / folder
    try:
        _write_group(draft.url, kind, write)
        check_target(location, kind)
    except BaseException:
        with suppress(Exception):  # the first error is the one to tell
            fs.rm(draft.path, recursive=True)
        raise
    # Other drafts may be another process's work in progress.
    earlier = read_mark(location).get("folder")
    stale = [name for name in location.entries() if name == earlier or not _DRAFT.fullmatch(name)]
    stale = [f"{location.path}/{name}" for name in stale if name != "zarr.json"]
    root, header = f"{location.path}/zarr.json", json.loads(fs.cat_file(f"{draft.path}/zarr.json"))
    if by_pointer:
        header["attributes"][MARK]["folder"] = folder
    else:
        # With no root, no reader opens the store while it is part old and part new.
        _remove(fs, [root, *stale])
        files = [path for path in fs.find(draft.path) if path != f"{draft.path}/zarr.json"]
        fs.copy(files, [location.path + path.removeprefix(draft.path) for path in files], on_error="raise")
        stale = [draft.path]
    fs.pipe_file(root, json.dumps(header, indent=2).encode())
    _remove(fs, stale)


def _remove(fs: Any, paths: list[str]) -> None:
    for path in filter(fs.exists, paths):
        fs.rm(path, recursive=True)


def _write_group(url: str, kind: str, write: Writer) -> None:
    _set_mark(url, {"kind": kind, "complete": False})
    details = write(url)
    arrays = sorted(zarr.open_group(url, mode="r", use_consolidated=False).array_keys())
    _set_mark(url, {"kind": kind, "complete": True, "arrays": arrays, **details})


def _set_mark(url: str, mark: dict[str, Any]) -> None:
    zarr.open_group(url, mode="a", zarr_format=3, use_consolidated=False).attrs[MARK] = mark
