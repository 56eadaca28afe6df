"""A page as a file that is complete or absent, and that replaces only an earlier report."""

import os
from pathlib import Path

from dask_rrelu.core.errors import InputError
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.publishing import publish_file

_OPENING = b"<!DOCTYPE html>\n<!-- dask-rrelu report -->"


def title_for(model: str, data: str) -> str:
    """A page is passed on, so it names its sources without their folders, hosts or users."""
    return " on ".join(Path(Location(path).path).name for path in (model, data))


def check_report_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, or that holds anything but a report or an empty file."""
    location = Location(path)
    location.check_writable()
    fs, name = location.fs, location.path
    if location.exists() and not (fs.isfile(name) and fs.cat_file(name, start=0, end=len(_OPENING)) in (_OPENING, b"")):
        raise InputError(f"{location} exists and is not a report, so it was left alone. Choose another path.")


def write_report(path: str | os.PathLike[str], page: str) -> None:
    def write(file: Path) -> None:
        file.write_bytes(page.encode())

    check_report_path(path)
    publish_file(Location(path), write)
