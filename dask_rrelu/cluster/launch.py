"""The command line's cluster: the user's own, or a local one that listens on loopback only."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import dask.system
import distributed

from dask_rrelu.core.errors import ClusterError, InputError

_CONNECT_SECONDS = 10


def local_cluster(n_workers: int, **options: Any) -> distributed.LocalCluster:
    """Workers of one thread each. Dask's defaults would open the scheduler's HTTP port on every interface."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    quiet = {"dashboard_address": None, "silence_logs": logging.CRITICAL}
    return distributed.LocalCluster(n_workers=n_workers, **{"threads_per_worker": 1} | loopback | quiet | options)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Dask cannot close a cluster that is half started."""
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[distributed.Client]:
    """A client, which becomes the ambient one."""
    if scheduler and workers:
        raise InputError("--workers starts a local cluster and --scheduler joins one. Give only one of them.")
    address = None if workers else scheduler or dask.config.get("scheduler-address", None)
    with ExitStack() as stack:
        if address is None:
            # The sampling profiler costs CPU time, and only a dashboard could show it.
            stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
            with _interrupts_deferred():
                cluster = stack.enter_context(local_cluster(workers or dask.system.CPU_COUNT))
                client = stack.enter_context(distributed.Client(cluster))
            yield client
            return
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address} ({error}). Check the address, such as tcp://host:8786, "
                "or pass --workers to start a local cluster."
            ) from error
        yield stack.enter_context(client)
