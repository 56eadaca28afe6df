"""A progress bar on standard error."""

import math
import time
from types import TracebackType

from tqdm import tqdm

from dask_rrelu.core.protocol import Observer
from dask_rrelu.core.records import Step


class ProgressBar(Observer):
    """The gap falls geometrically, so the bar shows how far its logarithm has come towards the tolerance."""

    def __init__(self, tol: float) -> None:
        self._tol = tol
        self._bar = tqdm(total=100, bar_format="{desc}", mininterval=0, dynamic_ncols=True, leave=False)
        self._first: Step | None = None
        self._drawn = 0.0

    def phase(self, name: str) -> None:
        self._first, self._bar.bar_format = None, "{desc} [{elapsed}]"
        self._bar.set_description_str(name)

    def step(self, step: Step) -> None:
        first = self._first = self._first or step
        if time.monotonic() - self._drawn < 0.1:
            return
        self._drawn = time.monotonic()
        done, left = math.log(max(first.gap, 1e-300) / max(step.gap, self._tol)), math.log(max(step.gap / self._tol, 1))
        remaining = tqdm.format_interval((step.seconds - first.seconds) * left / done) if done > 0 else "?"
        rate = tqdm.format_sizeof(step.entries / max(step.seconds, 1e-9))
        self._bar.n = 100 * max(done, 0) / (max(done, 0) + left) if left else 100
        self._bar.bar_format = (
            "{desc} {percentage:3.0f}%|{bar}| " + f"gap {step.gap:.2g}, {rate} kernel values/s, {remaining} left"
        )
        self._bar.refresh()

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._bar.close()
