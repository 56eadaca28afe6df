"""Writing a Zarr group so that it is complete or absent, and never replaces anything but its own kind."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zarr

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location

MARK = "dask_rrelu"  # the root attribute that says what a store is, and lists what belongs to it

Writer = Callable[[str], dict[str, Any]]


def read_mark(location: Location) -> dict[str, Any]:
    """What the store says of itself, or nothing if it is not one of ours."""
    try:
        mark = zarr.open_group(location.url, mode="r", use_consolidated=False).attrs.get(MARK)
    except (zarr.errors.BaseZarrError, FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        return {}
    return mark if isinstance(mark, dict) else {}


def check_target(location: Location, kind: str) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier store of this kind."""
    if location.local:
        ancestor = next(folder for folder in Path(location.path).resolve().parents if folder.exists())
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise InputError(f"{location} cannot be written: {ancestor} is not a writable folder. Choose another path.")
    if not location.exists() or (location.fs.isdir(location.path) and not location.entries()):
        return
    mark = read_mark(location)
    if mark.get("kind") != kind:
        raise InputError(
            f"{location} exists and is not a {kind} store, so it was left alone. Choose another path, or remove it."
        )
    if mark.get("complete") and (
        foreign := set(location.entries()) - {"zarr.json", ".DS_Store", *mark.get("arrays", [])}
    ):
        raise InputError(
            f"{location} also holds {min(foreign)!r}, so it was left alone. Move that out, or choose another path."
        )


def publish(location: Location, kind: str, write: Writer) -> None:
    """`write(url)` adds arrays to the empty group at `url`, and returns what else the mark should say."""
    check_target(location, kind)
    if location.local:
        _publish_by_rename(location, kind, write)
        return
    # Object stores cannot rename. The mark says "complete" last, and readers accept nothing less.
    if location.exists():
        _set_mark(location.url, {"kind": kind, "complete": False})
        for name in set(location.entries()) - {"zarr.json"}:
            location.fs.rm(f"{location.path}/{name}", recursive=True)
    try:
        _write_group(location.url, kind, write)
    except BaseException:
        if location.exists():
            location.fs.rm(location.path, recursive=True)
        raise


def _publish_by_rename(location: Location, kind: str, write: Writer) -> None:
    target = Path(location.path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    workshop = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    new, old = workshop / "new", workshop / "old"
    try:
        _write_group(str(new), kind, write)
        for file in filter(Path.is_file, new.rglob("*")):
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        check_target(location, kind)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(workshop, ignore_errors=True)


def _write_group(url: str, kind: str, write: Writer) -> None:
    _set_mark(url, {"kind": kind, "complete": False})
    details = write(url)
    arrays = sorted(zarr.open_group(url, mode="r", use_consolidated=False).array_keys())
    _set_mark(url, {"kind": kind, "complete": True, "arrays": arrays, **details})


def _set_mark(url: str, mark: dict[str, Any]) -> None:
    zarr.open_group(url, mode="a", zarr_format=3, use_consolidated=False).attrs[MARK] = mark
