"""Keeping BLAS to one thread while other threads or workers use the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_entries = 0
_controller = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is process-wide, so overlapping entries are counted and the last one lifts it."""
    global _entries
    with _lock:
        if not _entries:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _entries += 1
    try:
        yield
    finally:
        with _lock:
            _entries -= 1
            if not _entries:
                _limit.close()
