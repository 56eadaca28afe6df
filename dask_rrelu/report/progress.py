"""Progress on standard error: a bar for a terminal or a notebook, and plain lines for a log."""

import math
import sys
import time
from types import TracebackType

from tqdm import tqdm

from dask_rrelu.core.protocol import Observer
from dask_rrelu.core.records import Step

_BAR_SECONDS, _LOG_SECONDS = 0.1, 30  # between two updates


class ProgressBar(Observer):
    """The gap falls geometrically, so the bar shows how far its logarithm has come towards the tolerance."""

    def __init__(self, tol: float) -> None:
        # A log collector holds a line back until it ends, and a bar's never does.
        self._live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=100, bar_format="{desc}", mininterval=0, dynamic_ncols=True, leave=False, disable=not self._live
        )
        self._tol, self._phase = tol, ""
        self._solve: list[Step] = []  # its first step and its latest
        self._began = self._drawn = time.monotonic()

    def phase(self, name: str) -> None:
        if self._solve and not self._live:
            self._log(f": {_state(self._solve[1])}")
        self._phase, self._solve = name, []
        if self._live:
            self._bar.bar_format = "{desc} [{elapsed}]"
            self._bar.set_description_str(name)
        else:
            self._log("")

    def step(self, step: Step) -> None:
        # One phase may hold several solves, each with its own clock.
        goes_on = self._solve and step.iteration > self._solve[1].iteration and step.seconds >= self._solve[1].seconds
        first, _ = self._solve = [self._solve[0] if goes_on else step, step]
        if time.monotonic() - self._drawn < (_BAR_SECONDS if self._live else _LOG_SECONDS):
            return
        done, left = math.log(max(first.gap, 1e-300) / max(step.gap, self._tol)), math.log(max(step.gap / self._tol, 1))
        known = 0 < done < math.inf
        remaining = tqdm.format_interval((step.seconds - first.seconds) * left / done) if known else "?"
        state = f"{_state(step)}, {remaining} left"
        if not self._live:
            self._log(f": {state}")
            return
        self._drawn = time.monotonic()
        self._bar.n = 100 if not left else 100 * done / (done + left) if known else 0
        self._bar.bar_format = "{desc} {percentage:3.0f}%|{bar}| " + state
        self._bar.refresh()

    def _log(self, state: str) -> None:
        self._drawn = time.monotonic()
        print(f"{self._phase} [{tqdm.format_interval(self._drawn - self._began)}]{state}", file=sys.stderr, flush=True)

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._bar.close()


def _state(step: Step) -> str:
    rate = tqdm.format_sizeof(step.entries / max(step.seconds, 1e-9))
    return f"gap {step.gap:.2g}" + f", {rate} kernel values/s" * (step.entries > 0)
