"""The rules that every side shares: one threshold, one loss, and one way to be timed."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ROOT = Path(__file__).resolve().parent.parent
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Measurement(NamedTuple):
    """One fit. Memory is resident bytes: the peak over the level before the fit, and the peak itself."""

    seconds: float
    added_memory: int
    peak_memory: int
    scores: np.ndarray


def exact_threshold(gate: np.ndarray, y: np.ndarray, fpr: float) -> float:
    """The lowest threshold that at most `fpr` of these zero rows lie strictly above."""
    zeros = np.sort(gate[y == 0])
    return float(zeros[-1 - int(fpr * len(zeros))])


def relative_loss(prediction: np.ndarray, y: np.ndarray) -> float:
    """Squared error on the positive rows, over that of always predicting 0."""
    return float(np.square(prediction - y)[y > 0].sum() / np.square(y).sum())


def loss_at_rate(gate: np.ndarray, y: np.ndarray, fpr: float, amount: np.ndarray | None = None) -> float:
    """The relative loss when `gate` is cut at exactly `fpr` on these rows. The amount defaults to the gate."""
    amount = gate if amount is None else amount
    return relative_loss(np.where(gate > exact_threshold(gate, y, fpr), amount.clip(min=0), 0), y)


def measure(
    contender: str,
    settings: dict[str, Any],
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    *,
    python: str = sys.executable,
    cores: Sequence[int] = (0,),
) -> Measurement:
    """Fit `contender`, a "module:function", in a fresh process of `python` that may use only `cores`. Linux only."""
    environment = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
    environment |= dict.fromkeys(_THREAD_VARIABLES, str(len(cores)))
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.npz")
        np.savez(problem, X=X, y=y, X_test=X_test)
        command = [*pinned, python, "-m", "benchmarks.trial", contender, json.dumps(settings), problem, result]
        process = subprocess.run(command, cwd=_ROOT, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"{contender} with {settings} exited with {process.returncode}:\n{process.stderr}")
        with np.load(result) as saved:
            return Measurement(float(saved["seconds"]), int(saved["added"]), int(saved["peak"]), saved["scores"])
