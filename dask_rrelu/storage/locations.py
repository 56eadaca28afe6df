"""Paths on any file system that fsspec knows."""

import os
import re

import fsspec
from fsspec.implementations.local import LocalFileSystem

from dask_rrelu.core.errors import InputError


class Location:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = os.fspath(path)
        try:
            self.fs, self.path = fsspec.url_to_fs(self._given, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"{self} cannot be opened: {error}") from error
        self.local = isinstance(self.fs, LocalFileSystem)
        self.url = self.path if self.local else self._given

    def __str__(self) -> str:
        """The path as given, without any password or signature."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self._given) if "://" in self._given else self._given

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def entries(self) -> list[str]:
        """The names in this folder."""
        paths = self.fs.ls(self.path, detail=False) if self.fs.isdir(self.path) else []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)
