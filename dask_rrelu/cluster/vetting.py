"""Refusing a cluster whose members run other code than this process, or cannot see its data."""

import asyncio
import hashlib
import io
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata, resources
from importlib.resources.abc import Traversable
from typing import Any

import cloudpickle
import distributed
import numpy as np

from dask_rrelu.core.errors import ClusterError, without_secrets


class Vetting:
    """Checks each worker once, whenever it joins."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._passed: set[str] = set()
        self._arrays: dict[str, bytes] | None = None
        self._shares_code = isinstance(client.cluster, distributed.LocalCluster)

    def require(self, graphs: Any) -> bool:
        """Note the stores in a job's first graphs, and say whether these were the first. Later ones read the same."""
        if self._arrays is not None:
            return False
        self._arrays = _stored_arrays(graphs)
        if self._arrays:
            self._passed.clear()
        return True

    def check(self, workers: Collection[str]) -> None:
        if self._passed.issuperset(workers):
            return
        if not self._shares_code:
            self._check_releases()
        answers = dict.fromkeys(workers)
        if self._arrays:
            answers = self._client.run(_unreachable, self._arrays, self._passed, on_error="ignore")
        for address, problem in answers.items():
            if problem:
                raise ClusterError(
                    f"The worker at {address} cannot see {problem}. Every worker needs the same absolute path on "
                    "shared storage, or the same object store and credentials in its environment."
                )
        self._passed.update(answers)

    def _check_releases(self) -> None:
        def ask() -> str | None:  # a local function travels whole, so it runs where the package is absent
            try:
                return import_module("dask_rrelu.cluster.vetting").release()
            except ImportError:
                return None

        on_workers = self._client.run(ask, on_error="ignore")  # a worker that is leaving gives no answer
        answers = {"The scheduler": self._client.run_on_scheduler(ask)}
        answers |= {f"The worker at {address}": answer for address, answer in on_workers.items()}
        for member, answer in answers.items():
            if answer is None:
                raise ClusterError(f"{member} cannot import dask-rrelu. Install {release()} there.")
            if answer != release():
                raise ClusterError(f"{member} has {answer}, but this process has {release()}. Install the same on all.")


@cache
def release() -> str:
    """Tasks name their functions, so the source must match, and two commits may share a version number."""
    version = "unversioned"
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("dask-rrelu")
    source = hashlib.sha256("".join(_sources(resources.files("dask_rrelu"))).encode()).hexdigest()[:8]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"dask-rrelu {version} (source {source}) with distributed {distributed.__version__} on Python {python}"


def _sources(folder: Traversable) -> Iterator[str]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text("utf-8")


def _stored_arrays(graphs: Any) -> dict[str, bytes]:
    """One pickled array of each Zarr store in the graphs. Pickling reaches them, whatever library wrapped them."""
    if "zarr" not in sys.modules:
        return {}
    import zarr

    found: dict[str, Any] = {}

    class Finder(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, zarr.Array) and not isinstance(value.store, zarr.storage.MemoryStore):
                found[without_secrets(str(value.store))] = value
            if isinstance(value, zarr.Array | np.ndarray | distributed.Future):
                return tuple, ()
            return super().reducer_override(value)

    with suppress(pickle.PicklingError, TypeError):  # Dask says better what is wrong with such a graph
        Finder(io.BytesIO()).dump(graphs)
    return {store: cloudpickle.dumps(array) for store, array in found.items()}


async def _unreachable(arrays: dict[str, bytes], passed: set[str], dask_worker: distributed.Worker) -> str | None:
    # This runs on the worker's event loop, which must go on beating while an object store answers.
    return None if dask_worker.address in passed else await asyncio.to_thread(_first_unreachable, arrays)


def _first_unreachable(arrays: dict[str, bytes]) -> str | None:
    """Zarr reads the chunks of an absent store as fill values, without an error. Only its metadata is missed."""
    import zarr

    for store, pickled in arrays.items():
        try:
            array = pickle.loads(pickled)
            zarr.open_array(array.store_path, zarr_format=array.metadata.zarr_format, mode="r")
        except Exception as error:  # each file system fails in its own way
            return f"{store} ({type(error).__name__})"
    return None
