"""Local workers that start in an instant: they are forked from a server, which imports while this process does."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import dask
import psutil

_PRELOAD = ["dask_rrelu.cli.warm_worker"]
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@contextmanager
def forkserver() -> Iterator[None]:
    if "forkserver" not in multiprocessing.get_all_start_methods():
        yield
        return
    import_module("multiprocessing.resource_tracker").ensure_running()
    earlier = set(psutil.Process().children())
    _start()
    servers = set(psutil.Process().children()) - earlier
    try:
        with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
            yield
    finally:
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                server.terminate()


def _start() -> None:
    multiprocessing.set_forkserver_preload(_PRELOAD)
    environment = dict(os.environ)
    os.environ.update(_ONE_THREAD)
    # The workers inherit deafness to Ctrl-C, so that this process can end them in good order.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        import_module("multiprocessing.forkserver").ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
        os.environ.clear()
        os.environ.update(environment)
