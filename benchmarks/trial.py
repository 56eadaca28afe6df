"""The process that `measure` starts for one fit. It needs only NumPy, so that a peer's interpreter can run it."""

import ctypes
import gc
import json
import pkgutil
import sys
import time
from pathlib import Path

import numpy as np

_WARM_UP_ROWS = 4_000
_WARM_UP_CAPS = {"centres": 2_000, "iterations": 2}


def main(contender: str, settings_json: str, problem: str, result: str) -> None:
    fit, settings = pkgutil.resolve_name(contender), json.loads(settings_json)
    with np.load(problem) as saved:
        X, y, X_test = saved["X"], saved["y"], saved["X_test"]

    # A small fit pays for imports and compilation, which are no part of a solver's speed.
    capped = {name: min(cap, settings[name]) for name, cap in _WARM_UP_CAPS.items() if settings.get(name)}
    fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS], **settings | capped)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse the warm-up's pages, and seem to need fewer

    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present level
    before, start = memory("VmRSS"), time.perf_counter()
    predict = fit(X, y, **settings)
    seconds, peak = time.perf_counter() - start, memory("VmHWM")
    scores = np.asarray(predict(X_test), dtype=float).ravel()
    np.savez(result, seconds=seconds, added=peak - before, peak=peak, scores=scores)


def memory(field: str) -> int:
    """A size in bytes from this process's status, such as VmRSS or its peak VmHWM."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
