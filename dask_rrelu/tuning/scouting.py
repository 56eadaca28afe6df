"""Training scouts: for as long as the validation rows like, and then as long again with those rows too."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.cluster.executor import Call
from dask_rrelu.cluster.threads import ThreadExecutor
from dask_rrelu.core.columns import Columns
from dask_rrelu.core.hashing import Draw
from dask_rrelu.core.partitions import join, select
from dask_rrelu.core.terms import Terms
from dask_rrelu.tuning.fits import Sample
from dask_rrelu.tuning.scout import Descent
from dask_rrelu.tuning.validation import Validation

GRADIENT_ROWS = 3000
_DECAYS = (0.02, 0.2)  # clean labels want the one and noisy labels the other; together they do as well on both
_BEND = 5  # whatever the labels' skew: telling zeros from small amounts shows the directions best
_BATCH = 256
_MOST_STEPS, _MOST_EPOCHS, _USUAL_COLUMNS = 1600, 50, 700  # wider tables get fewer steps
_FIRST_CHECK, _CHECK_GROWTH, _PATIENCE, _CAUTION = 64, 1.6, 2, 2
_FITTED_VALUES, _JUDGED_VALUES = 24_000_000, 8_000_000  # rows times columns
_GROUP_PRIOR, _GROUP_RATE = 5, 0.02  # a group of this many rows keeps half of its mean error as its own


class _Course(NamedTuple):
    """The rows to fit, and after them the validation rows."""

    table: np.ndarray
    terms: Terms
    weights: np.ndarray
    groups: np.ndarray | None  # numbered from 0
    n_fitted: int
    validation: Validation
    most_steps: int


class Scouts:
    """The columns of one block are switched on and off together."""

    def __init__(self, columns: Columns, blocks: np.ndarray, sample: Sample, effort: float = 1) -> None:
        course, self._n_threads = _course(columns, sample, effort), sample.n_threads
        self.table = course.table[: min(GRADIENT_ROWS, course.n_fitted)]
        norm = float(np.sqrt(np.square(self.table).sum(1).mean())) or 1
        generators = (np.random.default_rng((sample.seed, Draw.ORDER, at)) for at in range(len(_DECAYS)))
        self._pupils = [
            _Pupil(course, Descent(blocks, norm, decay, rng), rng)
            for decay, rng in zip(_DECAYS, generators, strict=True)
        ]

    def train(self) -> np.ndarray:
        """The gradients of the scouts' mean at the rows of `table`. The validation rows only say when to stop."""
        return self._gradients_after(_Pupil.train)

    def finish(self) -> np.ndarray:
        """The same, after training on the validation rows too."""
        return self._gradients_after(_Pupil.finish)

    def _gradients_after(self, lesson: Callable[["_Pupil"], None]) -> np.ndarray:
        with serial_blas():
            ThreadExecutor(self._n_threads).start([Call(lesson, (pupil,), None) for pupil in self._pupils])()
            return np.mean([pupil.descent.average.slopes(self.table) for pupil in self._pupils], axis=0, dtype=float)


def _course(columns: Columns, sample: Sample, effort: float) -> _Course:
    width, validation = len(columns.sources), sample.validation
    batch = sample.head(max(GRADIENT_ROWS, int(effort * _FITTED_VALUES) // width)).batch
    judging = validation.head(max(GRADIENT_ROWS, int(effort * _JUDGED_VALUES) // width))
    judging = judging.bent(_BEND if validation.has_link else 0)
    # Each of the two heads stands for all the rows that it was cut from.
    heads = (batch, sample.batch), (judging.batch, validation.batch)
    rows = join([head._replace(weights=head.weights * len(whole.ids) / len(head.ids)) for head, whole in heads])
    weights = (rows.weights / rows.weights.mean()).astype(np.float32).astype(float)  # the same in any units
    groups = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    steps = min(effort * _MOST_STEPS * min(1, _USUAL_COLUMNS / width), _MOST_EPOCHS * len(batch.ids) / _BATCH)
    terms = judging.objective.terms(rows.labels, weights)
    return _Course(
        columns(rows.features), terms, weights, groups, len(batch.ids), judging, max(_FIRST_CHECK, int(steps))
    )


class _Pupil:
    """One scout's training. Each group gets an offset, or the scout would learn the features that tell groups apart."""

    def __init__(self, course: _Course, descent: Descent, rng: np.random.Generator) -> None:
        self._course, self.descent, self._rng = course, descent, rng
        self._sizes = np.zeros(0) if course.groups is None else np.bincount(course.groups)
        self._offsets = np.zeros(len(self._sizes))

    def train(self) -> None:
        course, descent = self._course, self.descent
        batches, check, misses = self._batches(course.n_fitted), _FIRST_CHECK, 0
        best, kept = None, (descent.average.weights.copy(), 0)
        while misses < _PATIENCE and descent.n_steps < course.most_steps:
            self._descend(batches, min(check, course.most_steps))
            verdict = course.validation.judge(descent.average(course.table[course.n_fitted :]))
            best, check = verdict if best is None or verdict.beats(best) else best, int(check * _CHECK_GROWTH)
            # Stopping early costs the map more than stopping late does, so only a clear loss counts.
            misses = misses + 1 if best.beats(verdict, caution=_CAUTION) else 0
            kept = kept if misses else (descent.average.weights.copy(), descent.n_steps)
        if misses:
            descent.rewind(*kept)

    def finish(self) -> None:
        self._descend(self._batches(len(self._course.table)), 2 * self.descent.n_steps)

    def _descend(self, batches: Iterator[tuple[np.ndarray, Terms]], last_step: int) -> None:
        course, offsets = self._course, self._offsets
        while self.descent.n_steps < last_step:
            rows, terms = next(batches)
            if course.groups is None:
                self.descent.step(course.table[rows], terms)
                continue
            groups = course.groups[rows]
            errors = self.descent.step(course.table[rows], terms._replace(target=terms.target - offsets[groups]))
            pull = _GROUP_RATE * (errors + offsets[groups] * _GROUP_PRIOR / self._sizes[groups])
            np.subtract.at(offsets, groups, pull / (1 + _GROUP_RATE * np.bincount(groups)[groups]))

    def _batches(self, n_rows: int) -> Iterator[tuple[np.ndarray, Terms]]:
        """Heavy rows and large labels come more often and count for less, which steadies the gradient."""
        terms, rng = select(self._course.terms, slice(n_rows)), self._rng
        shares = self._course.weights[:n_rows] * (1 + np.abs(terms.target))
        edges, count = np.cumsum(shares / shares.sum()), _BATCH * (n_rows // _BATCH + 1)
        terms = terms.weighted(1 / shares)
        while True:
            rows = rng.permutation(np.searchsorted(edges[:-1], (np.arange(count) + rng.random()) / count))
            drawn = select(terms, rows)
            for start in range(0, count, _BATCH):
                yield rows[start : start + _BATCH], Terms(*(numbers[start : start + _BATCH] for numbers in drawn))
