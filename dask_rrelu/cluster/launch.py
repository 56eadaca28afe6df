"""The command line's cluster: the user's own, or a local one that listens on loopback only."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import dask.system
import distributed
from dask.utils import parse_timedelta

from dask_rrelu.cluster.remote import ClientExecutor
from dask_rrelu.core.errors import ClusterError, InputError

_CONNECT_SECONDS = 10
_STRAGGLER_SECONDS = 60


def local_cluster(n_workers: int, **options: Any) -> distributed.LocalCluster:
    """Workers of one thread each. Dask's defaults would open the scheduler's HTTP port on every interface."""
    protocol = "tcp://"
    if dask.config.get("distributed.comm.require-encryption"):
        protocol = "tls://"
        _check_certificates("client", "scheduler", "worker")
    loopback = {"host": "127.0.0.1", "protocol": protocol, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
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
        # Dask logs tracebacks for a lost scheduler, which would bury the one error that matters.
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
        client = stack.enter_context(_join(address))
        _await_expected_workers(client)
        yield client


def _join(address: str) -> distributed.Client:
    encrypt = dask.config.get("distributed.comm.require-encryption")
    if "://" not in address and (encrypt or dask.config.get("distributed.comm.tls.client.cert")):
        address = f"tls://{address}"
    if address.startswith(("tls://", "wss://")):
        _check_certificates("client")
    elif encrypt:
        raise InputError(f"The scheduler's address is {address}, but Dask is set to require encryption. Use tls://.")
    deadline = time.monotonic() + parse_timedelta(dask.config.get("rrelu.scheduler-timeout", _CONNECT_SECONDS))
    while True:
        try:
            return distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            if isinstance(error, distributed.core.CommClosedError) or "SSL" in repr(error.__cause__):
                raise ClusterError(
                    f"The server at {address} refused the connection ({error.__cause__ or error}). A scheduler with "
                    "TLS needs a tls:// address and a certificate from its own authority; one without needs tcp://."
                ) from error
            if isinstance(error, ValueError) or time.monotonic() >= deadline:
                raise ClusterError(
                    f"No Dask scheduler answers at {address} ({error}). Check the address, such as tcp://host:8786, "
                    "or pass --workers to start a local cluster."
                ) from error


def _check_certificates(*roles: str) -> None:
    for role in roles:
        prefix = "DASK_DISTRIBUTED__COMM__TLS__"
        mend = f"Set {prefix}CA_FILE, {prefix}{role.upper()}__CERT and {prefix}{role.upper()}__KEY to PEM files."
        try:
            context = distributed.Security().get_connection_args(role)["ssl_context"]
        except OSError as error:
            raise InputError(f"The {role}'s TLS certificate cannot be loaded ({error}). {mend}") from error
        if context is None:
            raise InputError(f"TLS needs a certificate for the {role}, and Dask's configuration has none. {mend}")


def _await_expected_workers(client: distributed.Client) -> None:
    """Whether rows stay in memory is decided once, from the workers that are there. Spot workers may never come."""
    if (expected := dask.config.get("rrelu.expected-workers", 0)) > 1:
        ClientExecutor(client).places()
        with suppress(TimeoutError):
            client.wait_for_workers(expected, timeout=_STRAGGLER_SECONDS)
