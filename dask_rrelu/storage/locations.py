"""Paths on any file system that fsspec knows."""

import os
import re
from pathlib import Path, PurePosixPath

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_rrelu.core.errors import InputError, without_secrets


class Location:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
            found = "empty" if isinstance(path, str) else f"of the type {type(path).__name__}"
            raise InputError(f"The path is {found}; expected the name of one file or folder, or a URL.")
        self._given = os.fspath(path)
        if without_secrets(self._given) != self._given:
            # A URL travels in task graphs, and from there into the logs of the scheduler and the workers.
            raise InputError(
                f"The URL of {without_secrets(self._given)} holds a password or a query. Leave that out, and give "
                "every process its credentials through its environment, such as AWS_ACCESS_KEY_ID."
            )
        try:
            self.fs, self.path = fsspec.url_to_fs(self._given, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{self} cannot be opened: {error}") from error
        self.local = isinstance(self.fs, LocalFileSystem)
        self.url = self.path if self.local else self._given.rstrip("/")

    def __str__(self) -> str:
        return self._given

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def suffix(self) -> str:
        """In lower case, and that of the content if the file is compressed."""
        return PurePosixPath(re.sub(r"\.(gz|zst)$", "", self.path.lower())).suffix

    @property
    def compression(self) -> str | None:
        """As Arrow names it."""
        return {".gz": "gzip", ".zst": "zstd"}.get(PurePosixPath(self.path.lower()).suffix)

    def exists(self) -> bool:
        try:
            return bool(self.fs.exists(self.path))
        except Exception as error:  # each remote file system fails in its own way
            raise InputError(f"{self} cannot be reached: {error}. Check the address and the credentials.") from error

    def entries(self) -> list[str]:
        """The names in this folder."""
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)

    def check_writable(self) -> None:
        if self.local:
            ancestor = next(folder for folder in Path(self.path).resolve().parents if folder.exists())
            if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
                raise InputError(f"{self} cannot be written: {ancestor} is not a writable folder. Choose another path.")
        elif "s3" in self.fs.protocol and not Location(f"s3://{(bucket := self.path.partition('/')[0])}").exists():
            raise InputError(f"{self} cannot be written: there is no bucket {bucket!r}, or no right to see it.")
