"""Loss against time, for this package and its peers on the same points and cores.

python -m benchmarks.peers --data DATA --peer-python PYTHON [--plot FILE.png] [BENCHMARK ...]
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.curves import Point, plot, summary
from benchmarks.datasets import REAL, Rows, load, on_sphere
from benchmarks.ladders import BENCHMARKS, CONTENDERS, OURS, Benchmark
from benchmarks.measure import loss_at_rate, measure

_RATE = 0.01
_PLANTED_ROWS = 500_000


def run(
    benchmark: Benchmark, sides: list[str], data: Path | None, peer_python: str, cores: list[int]
) -> Iterator[Point]:
    """Each rung of each chosen side's ladder, fitted from scratch."""
    train, test = _points(benchmark.dataset, data)
    for side, ladder in benchmark.ladders.items():
        if side not in sides:
            continue
        contender = benchmark.ours if side == OURS else CONTENDERS[side]
        python = sys.executable if side == OURS else peer_python
        for rung in ladder:
            settings = dict(rung)
            sample = train.take(slice(settings.pop("rows", None)))
            result = measure(contender, settings, sample.X, sample.y, test.X, python=python, cores=cores)
            loss = _loss(benchmark, result.scores, test.y)
            yield Point(side, rung, loss, result.seconds, result.added_memory, result.peak_memory)


def _points(name: str, data: Path | None) -> tuple[Rows, Rows]:
    """Rows on the sphere. The training rows are shuffled, so that any head of them is a fair sample."""
    train, test = load(name, data, _PLANTED_ROWS)
    if name in REAL:
        train, test = on_sphere(train, test)
    return train.take(np.random.default_rng(0).permutation(len(train.y))), test


def _loss(benchmark: Benchmark, scores: np.ndarray, y: np.ndarray) -> float:
    if benchmark.same_problem:
        return float(np.square(scores - y).sum() / np.square(y).sum())
    return loss_at_rate(scores, y, _RATE)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Loss against time, for this package and its peers.")
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS), help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--data", type=Path, help="the folder of real sets")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument("--cores", type=int, nargs="+", default=[0], help="the cores that every fit is pinned to")
    parser.add_argument("--sides", nargs="+", choices=[OURS, *CONTENDERS], default=[OURS, *CONTENDERS])
    parser.add_argument("--results", type=Path, help="a JSON file to update; it supplies the sides that are not run")
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def main() -> None:
    arguments = _arguments()
    saved = json.loads(arguments.results.read_text()) if arguments.results and arguments.results.exists() else {}
    curves = {name: [Point(*fields) for fields in points] for name, points in saved.items()}
    for name in arguments.benchmarks:
        benchmark = BENCHMARKS[name]
        print(f"\n{name}: {benchmark.measure}")
        curves[name] = [point for point in curves.get(name, []) if point.side not in arguments.sides]
        for point in curves[name]:
            print(f"{point} (saved)")
        for point in run(benchmark, arguments.sides, arguments.data, arguments.peer_python, arguments.cores):
            print(point, flush=True)
            curves[name].append(point)
            if arguments.results:
                arguments.results.write_text(json.dumps(curves))
        print(*summary(benchmark, curves[name]), sep="\n")
    if arguments.plot:
        plot({name: curves[name] for name in arguments.benchmarks}, arguments.plot)


if __name__ == "__main__":
    main()
