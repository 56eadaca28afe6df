"""What a report adds to `evaluate`, and what `evaluate` adds to scoring the rows.

python -m benchmarks.report
"""

import pickle

import pandas as pd
import xarray as xr

from benchmarks.common import regressor, seconds
from dask_rrelu import evaluate, make_report
from dask_rrelu.data.synthetic import planted

_SIDE, _FEATURES = 50, 16


def _grid(n_days: int, seed: int) -> xr.Dataset:
    X, y = planted(n_days * _SIDE**2, _FEATURES, seed)
    dims, shape = ("time", "lat", "lon"), (n_days, _SIDE, _SIDE)
    variables = {"X": ((*dims, "feature"), X.reshape(*shape, -1)), "y": (dims, y.reshape(shape))}
    return xr.Dataset(variables, {"time": pd.date_range("2001-01-01", periods=n_days)})


def _measure(model, data: xr.Dataset) -> None:
    jobs = lambda: model.predict(data), lambda: evaluate(model, data, "y"), lambda: make_report(model, data, "y")
    rounds = [[seconds(job) for job in jobs] for _ in range(3)]
    predicting, evaluating, gathering = map(min, zip(*rounds, strict=True))
    report = make_report(model, data, "y")
    held = len(pickle.dumps(report))
    drawing = min(seconds(report.to_html) for _ in range(2))
    print(
        f"{data.y.size:,} rows: predict {predicting:.2f} s, evaluate {evaluating / predicting:.2f}x that, make_report "
        f"{gathering / evaluating:.2f}x evaluate; it holds {held / 1e3:.0f} kB, and the page takes {drawing:.2f} s"
    )


def main() -> None:
    model = regressor(n_landmarks=2048, fpr=None).fit(_grid(8, seed=0), "y")
    for n_days in (80, 800):
        _measure(model, _grid(n_days, seed=1))


if __name__ == "__main__":
    main()
