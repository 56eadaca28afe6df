"""Keeping BLAS to one thread while other threads or workers use the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is process-wide. Only the caller that sets it lifts it, or overlapping callers would leave it stuck."""
    with ExitStack() as stack:
        with _lock:
            if any(library["num_threads"] > 1 for library in _blas().info()):
                stack.enter_context(_blas().limit(limits=1))
        yield
