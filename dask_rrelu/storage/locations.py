"""Paths on any file system that fsspec knows."""

import os
import re
from pathlib import PurePosixPath

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_rrelu.core.errors import InputError

_SECRET = re.compile(r"(?<=://)[^/@:]*:.*@|(?<=https://)[^/]*@|\?.*", re.DOTALL)  # password, token, signature


class Location:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = os.fspath(path)
        if "://" in self._given and _SECRET.search(self._given):
            # A URL travels in task graphs, and from there into the logs of the scheduler and the workers.
            raise InputError(
                f"The URL of {_SECRET.sub('', self._given)} holds a password or a query. Leave that out, and give "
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

    def exists(self) -> bool:
        try:
            return bool(self.fs.exists(self.path))
        except Exception as error:  # each remote file system fails in its own way
            raise InputError(f"{self} cannot be reached: {error}. Check the address and the credentials.") from error

    def entries(self) -> list[str]:
        """The names in this folder."""
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)
