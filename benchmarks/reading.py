"""Reading and reshaping each kind of input, as a share of a default fit. And the graph of a vast grid."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
import xarray as xr

from benchmarks.common import seconds, warm_up
from dask_rrelu import ReliableRegressor
from dask_rrelu.data import conversion
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.partitioning import partition
from dask_rrelu.data.stores import open_data
from dask_rrelu.data.synthetic import planted
from dask_rrelu.storage.locations import Location

_GRID = ("time", "lat", "lon")


def inputs(X: np.ndarray, y: np.ndarray, folder: Path) -> dict[str, Callable[[], tuple[Any, Any]]]:
    """Each kind, as the call that opens it."""
    frame = pd.DataFrame(X, columns=[f"f{j:02d}" for j in range(X.shape[1])]).assign(y=y)
    days = pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(len(y)) // 1000, "D")
    words = {name: pd.Series(np.floor(100 * frame[name])).map("kind {:.0f}".format) for name in frame.columns[-5:-1]}
    grid = xr.Dataset({name: (_GRID, values.to_numpy().reshape(-1, 25, 40)) for name, values in frame.items()})
    matrix = xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)})
    matrix.chunk(sample=100_000).to_zarr(folder / "matrix.zarr", consolidated=False)
    grid.chunk(time=100).to_zarr(folder / "grid.zarr", consolidated=False)
    grid.to_netcdf(folder / "grid.nc")
    frame.to_parquet(folder / "columns.parquet", row_group_size=100_000)
    lists = pa.table({"X": pa.ListArray.from_arrays(np.arange(0, X.size + 1, X.shape[1]), X.ravel()), "y": y})
    pyarrow.parquet.write_table(lists, folder / "lists.parquet", row_group_size=100_000)
    pyarrow.csv.write_csv(pa.table(frame), folder / "numbers.csv")
    pyarrow.csv.write_csv(pa.table(frame.assign(**words, day=days.date)), folder / "mixed.csv")
    table = open_data(folder / "columns.parquet")
    conversion.convert(table, Location(folder / "converted.zarr"), table.columns, [])
    sparse, lazy = scipy.sparse.csr_array(X), (da.from_array(X, (70_000, 8)), da.from_array(y, 300_000))
    in_memory = {
        "NumPy": (X, y),
        "sparse": (sparse, y),
        "Dask array": lazy,
        "pandas": (frame, "y"),
        "grid": (grid, "y"),
    }
    return (
        {name: lambda pair=pair: pair for name, pair in in_memory.items()}
        | {"Dask DataFrame": lambda: (dd.read_parquet(folder / "columns.parquet"), "y")}
        | {path.name: lambda path=path: (open_data(path), "y") for path in sorted(folder.iterdir())}
    )


def read(opener: Callable[[], tuple[Any, Any]]) -> None:
    """All that a fit does before its first pass over the rows."""
    partition(as_table(*opener(), groups=None), 0, reused=True)


def vast_grid(model: ReliableRegressor, names: list[str]) -> None:
    shape = (1000, 250, 400)
    variables = {name: (_GRID, da.zeros(shape, dtype=np.float32, chunks=(20, 125, 200))) for name in [*names, "y"]}
    data = xr.Dataset(variables, {"time": pd.date_range("2001-01-01", periods=shape[0])})

    def graphs() -> None:
        partition(as_table(data, "y", groups=None), 0, reused=False)
        model.predict(data)

    elapsed = seconds(graphs)
    tracemalloc.start()
    graphs()
    peak = tracemalloc.get_traced_memory()[1]
    print(f"Graphs to fit and predict 100M cells of {len(names)} variables: {elapsed:.1f} s, {peak / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousands", type=int, default=1000, help="of rows")
    X, y = planted(1000 * parser.parse_args().thousands)
    warm_up()
    began = time.perf_counter()
    ReliableRegressor(random_state=0).fit(X, y)
    rest = time.perf_counter() - began - seconds(lambda: read(lambda: (X, y)))
    print(f"A default fit of {len(y):,} rows takes {rest:.1f} s after reading.")
    with tempfile.TemporaryDirectory() as folder:
        for name, opener in inputs(X, y, Path(folder)).items():
            reading = seconds(lambda opener=opener: read(opener))
            print(f"{name:16} {reading:5.2f} s {reading / (reading + rest):6.1%}", flush=True)
    names = list("abcdefgh")
    vast_grid(ReliableRegressor(random_state=0).fit(pd.DataFrame(X[:2000, :8], columns=names), y[:2000]), names)


if __name__ == "__main__":
    main()
