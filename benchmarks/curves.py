"""From measured fits to speed ratios and a plot."""

from collections.abc import Iterable, Iterator
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.ladders import BENCHMARKS, CONTENDERS, OURS, Benchmark

_SAME_ERROR = 1.01  # solvers of one problem share a limit, so they race to within 1% of the peer's best
_MEGABYTE = 1e6


class Point(NamedTuple):
    """One fit: its test loss, and what it cost."""

    side: str
    settings: dict[str, Any]
    loss: float
    seconds: float
    added_memory: int
    peak_memory: int

    def __str__(self) -> str:
        settings = " ".join(f"{name}={value}" for name, value in self.settings.items())
        memory = f"+{self.added_memory / _MEGABYTE:,.0f} MB of {self.peak_memory / _MEGABYTE:,.0f}"
        return f"  {self.side:<13}{self.loss:8.4f}{self.seconds:8.2f} s{memory:>23}  {settings}"


def first_to_reach(points: Iterable[Point], loss: float) -> Point | None:
    """The quickest fit whose loss is at most `loss`."""
    return min((point for point in points if point.loss <= loss), key=lambda point: point.seconds, default=None)


def summary(benchmark: Benchmark, points: list[Point]) -> Iterator[str]:
    """For each peer, how much sooner we reach its best loss, and in how much memory."""
    ours = [point for point in points if point.side == OURS]
    for side in CONTENDERS:
        theirs = [point for point in points if point.side == side]
        if not (ours and theirs):
            continue
        target = min(point.loss for point in theirs) * (_SAME_ERROR if benchmark.same_problem else 1)
        peer = first_to_reach(theirs, target)
        yield f"{side} reaches {target:.4f} in {peer.seconds:.2f} s; {_against(first_to_reach(ours, target), peer)}"
        if benchmark.goal and side == "Falkon":
            yield f"To {benchmark.goal}, beside that run: {_against(first_to_reach(ours, benchmark.goal), peer)}"


def _against(ours: Point | None, peer: Point) -> str:
    if ours is None:
        return "we do not reach it"
    added, peak = ours.added_memory / max(peer.added_memory, 1), ours.peak_memory / peer.peak_memory
    speed = f"we take {ours.seconds:.2f} s, {peer.seconds / ours.seconds:.1f}x the speed"
    return f"{speed}, with {added:.3f} of its added memory and {peak:.3f} of its peak"


def plot(curves: dict[str, list[Point]], path: Path) -> None:
    """One panel for each benchmark, with each side's best loss within a given time."""
    columns = min(3, len(curves))
    rows = ceil(len(curves) / columns)
    figure = Figure(figsize=(4.6 * columns, 3.6 * rows), layout="constrained")
    for panel, (name, points) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, panel)
        for colour, side in enumerate([OURS, *CONTENDERS]):
            own = [point for point in points if point.side == side]
            if front := sorted(
                (point.seconds, point.loss) for point in own if first_to_reach(own, point.loss) is point
            ):
                axes.plot(*zip(*front, strict=True), "o-", color=f"C{colour}", label=side, drawstyle="steps-post")
        axes.set(title=name, xscale="log", xlabel="seconds to fit", ylabel=BENCHMARKS[name].measure)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator(), major_formatter="{x:g}")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
