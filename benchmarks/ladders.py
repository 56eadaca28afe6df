"""What each side runs. The peers' rungs are the best for their time, as found on validation rows.

`rows` subsamples the training set. `benchmarks.contenders` explains the other settings.
"""

from typing import Any, NamedTuple

OURS = "dask-rrelu"
CONTENDERS = {
    "Falkon": "benchmarks.contenders.falkon:fit",
    "ASkotch+BLAS": "benchmarks.contenders.askotch:fit",
    "EigenPro": "benchmarks.contenders.eigenpro:fit",
    "Nystroem": "benchmarks.contenders.nystroem:fit",
}


class Benchmark(NamedTuple):
    """One race. In a `same_problem` race all sides solve one kernel ridge problem, and are scored on all rows."""

    dataset: str
    ladders: dict[str, list[dict[str, Any]]]
    same_problem: bool = False
    goal: float | None = None  # a loss to time, besides the peers' best

    @property
    def ours(self) -> str:
        return f"benchmarks.contenders.ours:{'kernel_ridge' if self.same_problem else 'reliable'}"

    @property
    def measure(self) -> str:
        return "relative squared error" if self.same_problem else "relative positive loss at 1% false positives"


def _rungs(names: str, *values: tuple, **shared: Any) -> list[dict[str, Any]]:
    """One rung for each tuple of values. A value of None leaves its setting out."""
    rungs = [dict(zip(names.split(), rung, strict=True)) for rung in values]
    return [{name: value for name, value in rung.items() if value is not None} | shared for rung in rungs]


_SIZES = "rows centres iterations"
_FLOAT32 = {"pc_epsilon_32": 1e-6}
_ASKOTCH = {"rank": None, "mu": 0.01, "blas": True}
_TABLE_SIZES = (30_000, 256), (100_000, 512), (None, 1_024), (None, 1_536), (None, 2_048), (None, 4_096)
_RIDGE_PROBLEM = {"degree": 4, "ridge": 0.1}

_PLANTED = {
    OURS: _rungs(
        "rows centres",
        (40_000, 512),
        (60_000, 768),
        (60_000, 1_024),
        (100_000, 1_024),
        (150_000, 1_536),
        (None, 2_048),
        degree=3,
        ridge=0.1,
        tol=0.3,
    ),
    "Falkon": [
        *_rungs(
            _SIZES, (60_000, 2_000, 9), (70_000, 4_000, 8), (100_000, 6_000, 8), width=0.85, ridge=0.03, **_FLOAT32
        ),
        *_rungs(_SIZES, (100_000, 4_000, 10), degree=3, ridge=0.1, **_FLOAT32),
        *_rungs(_SIZES, (150_000, 8_000, 8), (200_000, 10_000, 8), degree=4, ridge=0.1, **_FLOAT32),
    ],
    "ASkotch+BLAS": _rungs("rows block iterations", (20_000, 500, 6), (40_000, 750, 6), **_RIDGE_PROBLEM, **_ASKOTCH),
    "EigenPro": _rungs("rows iterations", (20_000, 2), width=0.6),
    "Nystroem": _rungs("rows centres", (30_000, 2_000), width=1.0, ridge=0.03),
}
_FLIGHTS = {
    OURS: _rungs("rows centres", *_TABLE_SIZES, depth=1, ridge=0.03, tol=0.2),
    "Falkon": [
        *_rungs(_SIZES, (30_000, 500, 8), (130_000, 1_000, 10), width=0.7, ridge=1.0, **_FLOAT32),
        *_rungs(
            _SIZES,
            (60_000, 1_000, 15),
            (130_000, 1_000, 15),
            (None, 2_000, 15),
            (None, 4_000, 15),
            width=1.0,
            ridge=0.1,
            dtype="float64",
        ),
    ],
    "EigenPro": _rungs(_SIZES, (60_000, 2_000, 1), kernel="laplacian", width=0.5, sample=2_000),
    "Nystroem": _rungs("rows centres", (60_000, 1_000), width=0.7, ridge=0.3),
}
_IBERIA = {
    # Not tuned: degree 16 is the nearest to the width that won for Falkon, and the ridge is Falkon's.
    OURS: _rungs("rows centres", *_TABLE_SIZES, degree=16, ridge=3.0, tol=0.2),
    "Falkon": [
        *_rungs(_SIZES, (60_000, 500, 10), (130_000, 1_000, 6), width=0.5, ridge=1.0, **_FLOAT32),
        *_rungs(_SIZES, (200_000, 2_000, 6), (None, 2_000, 7), (None, 4_000, 6), width=0.35, ridge=3.0, **_FLOAT32),
    ],
    "EigenPro": _rungs(_SIZES, (60_000, 2_000, 1), kernel="laplacian", width=0.5, sample=2_000, level=20),
    "Nystroem": _rungs("rows centres", (60_000, 1_000), width=0.35, ridge=3.0),
}

_ON_CENTRES = {"rows": 200_000, "centres": 2_000, **_RIDGE_PROBLEM}
_SAME_CENTRES = {
    OURS: _rungs("tol", (0.9,), (0.5,), (0.1,), (0.01,), **_ON_CENTRES),
    "Falkon": _rungs("iterations", (8,), (10,), (12,), (20,), **_ON_CENTRES, **_FLOAT32),
}
_ON_ALL_ROWS = {"rows": 20_000, **_RIDGE_PROBLEM}
_SAME_EXACT = {
    OURS: _rungs("iterations", (2,), (3,), (4,), (6,), (8,), tol=1e-3, **_ON_ALL_ROWS),
    "ASkotch+BLAS": _rungs("block iterations", (500, 6), (500, 8), (750, 8), (500, 14), **_ON_ALL_ROWS, **_ASKOTCH),
}

BENCHMARKS = {
    "planted": Benchmark("planted", _PLANTED, goal=0.075),
    "flights": Benchmark("flights", _FLIGHTS),
    "iberia_precip": Benchmark("iberia_precip", _IBERIA),
    "same_centres": Benchmark("planted", _SAME_CENTRES, same_problem=True),
    "same_exact": Benchmark("planted", _SAME_EXACT, same_problem=True),
}
