"""Small work, once the compiled code is on disk.

python -m benchmarks.latency
"""

import subprocess
import sys
import timeit
from functools import partial

import numpy as np

from benchmarks.common import seconds
from dask_rrelu import ReliableRegressor
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels import Network


def main() -> None:
    command = partial(subprocess.run, [sys.executable, "-m", "dask_rrelu", "--help"], check=True, capture_output=True)
    print(f"--help: {seconds(command, 5):.2f} s")
    X, y = planted(20_000)
    print(f"a default fit of 1,000 rows: {seconds(lambda: ReliableRegressor().fit(X[:1000], y[:1000]), 4):.2f} s")
    for sphere in ("given", "auto"):
        model = ReliableRegressor(kernel=Network(1), ridge=0.1, sphere=sphere, n_landmarks=2048, random_state=0)
        timings = timeit.repeat(partial(model.fit(X, y).predict, X[:1]), number=1, repeat=2000)
        print(
            f"one row from {model.tuning_.n_landmarks:,} landmarks, sphere={sphere}: {1e6 * np.median(timings):.0f} us"
        )


if __name__ == "__main__":
    main()
