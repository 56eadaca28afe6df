"""The dual solver on one core, beside scikit-learn's KernelRidge and, if it is given, the prototype.

python -m benchmarks.exact [--prototype sketch.py]
"""

import argparse

import numpy as np

from benchmarks.measure import loss_at_rate, measure
from dask_rrelu.data.synthetic import planted

_PROBLEM = {"degree": 6, "ridge": 0.03}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prototype", help="a Python file with the prototype's Kernel, squared and dual")
    prototype = parser.parse_args().prototype
    (X, y), (X_test, y_test) = planted(40_000), planted(50_000, seed=1)
    sides = "ours:kernel_ridge", "kernel_ridge:fit"
    ours, peer = (measure(f"benchmarks.contenders.{side}", _PROBLEM, X[:20_000], y[:20_000], X_test) for side in sides)
    error = np.mean((ours.scores - y_test) ** 2) / np.mean((peer.scores - y_test) ** 2)
    print(
        f"20,000 rows, over KernelRidge's: test error {error:.4f}, time {ours.seconds / peer.seconds:.3f} "
        f"({ours.seconds:.1f} s, {peer.seconds:.1f} s), added memory {ours.added_memory / peer.added_memory:.3f}, "
        f"peak memory {ours.peak_memory / peer.peak_memory:.3f}"
    )
    if prototype:
        ours = measure("benchmarks.contenders.ours:reliable", _PROBLEM, X, y, X_test)
        peer = measure("benchmarks.contenders.prototype:fit", _PROBLEM | {"path": prototype}, X, y, X_test)
        losses = ", ".join(f"{loss_at_rate(side.scores, y_test, 0.01):.4f}" for side in (ours, peer))
        print(
            f"40,000 rows to a gap of 0.01, over the prototype's: time {ours.seconds / peer.seconds:.2f} "
            f"({ours.seconds:.1f} s, {peer.seconds:.1f} s); losses {losses}"
        )


if __name__ == "__main__":
    main()
