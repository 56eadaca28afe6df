"""Training scouts on the sample, each for as long as the validation rows like."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.cluster.executor import Call
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.columns import Columns
from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import select
from dask_rrelu.core.terms import Terms
from dask_rrelu.tuning.fits import Sample
from dask_rrelu.tuning.scout import Descent, Scout
from dask_rrelu.tuning.validation import Validation

_DECAYS = (0.02, 0.2)  # clean labels want the one and noisy labels the other; together they do as well on both
_BATCH = 256
_MOST_STEPS, _MOST_EPOCHS, _USUAL_COLUMNS = 3200, 100, 700  # wider tables get fewer steps
_FIRST_CHECK, _CHECK_GROWTH, _PATIENCE = 32, 1.5, 4
_FITTED_VALUES, _JUDGED_VALUES = 24_000_000, 8_000_000  # rows times columns


class _Course(NamedTuple):
    sources: np.ndarray
    table: np.ndarray
    terms: Terms
    weights: np.ndarray
    validation: Validation
    validation_table: np.ndarray
    most_steps: int


def scout_gradients(columns: Columns, sample: Sample, n_rows: int, effort: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The first rows' columns, and the gradients there of the scouts' mean."""
    width = len(columns.sources)
    most_steps = int(effort * _MOST_STEPS * min(1, _USUAL_COLUMNS / width))
    batch = select(sample.batch, slice(max(n_rows, min(int(effort * _FITTED_VALUES) // width, most_steps * _BATCH))))
    validation = sample.validation.head(max(n_rows, int(effort * _JUDGED_VALUES) // width))
    weights = (batch.weights / batch.weights.mean()).astype(np.float32).astype(float)  # the same in any units
    terms, table = validation.objective.terms(batch.labels, weights), columns(batch.features)
    most_steps = max(_FIRST_CHECK, min(most_steps, _MOST_EPOCHS * len(table) // _BATCH))
    course = _Course(columns.sources, table, terms, weights, validation, columns(validation.batch.features), most_steps)
    calls = [Call(_train, (course, decay, (sample.seed, Draw.ORDER, at)), None) for at, decay in enumerate(_DECAYS)]
    with serial_blas():
        scouts = ThreadExecutor(sample.n_threads).start(calls)()
        return table[:n_rows].copy(), np.mean([scout.slopes(table[:n_rows]) for scout in scouts], axis=0, dtype=float)


def _train(course: _Course, decay: float, seed: tuple[int, ...]) -> Scout:
    rng, norm = np.random.default_rng(seed), float(np.sqrt(np.square(course.table[:3000]).sum(1).mean())) or 1
    descent = Descent(course.sources, norm, decay, rng)
    scout, batches = descent.average, _batches(course.terms, course.weights, rng)
    best, least, misses, check = scout.weights.copy(), np.inf, 0, _FIRST_CHECK
    while misses < _PATIENCE and descent.n_steps < course.most_steps:
        while descent.n_steps < min(check, course.most_steps):
            rows, terms = next(batches)
            descent.step(course.table[rows], terms)
        loss, check = course.validation.loss(scout(course.validation_table)), int(check * _CHECK_GROWTH)
        best, least, misses = (scout.weights.copy(), loss, 0) if loss < least else (best, least, misses + 1)
    scout.weights[:] = best
    return scout


def _batches(terms: Terms, weights: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Terms]]:
    """Heavy rows and large labels come more often and count for less, which steadies the gradient."""
    shares = weights * (1 + np.abs(terms.target))
    edges, count = np.cumsum(shares / shares.sum()), _BATCH * (len(shares) // _BATCH + 1)
    terms = terms.weighted(1 / shares)
    while True:
        rows = rng.permutation(np.searchsorted(edges[:-1], (np.arange(count) + rng.random()) / count))
        drawn = select(terms, rows)
        for start in range(0, count, _BATCH):
            yield rows[start : start + _BATCH], Terms(*(numbers[start : start + _BATCH] for numbers in drawn))
