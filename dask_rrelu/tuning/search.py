"""Every open choice, made on validation rows: first on the sample, then with all other training rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_rrelu.cluster.memory import available_memory
from dask_rrelu.core.hashing import Draw, uniform
from dask_rrelu.core.holdout import left_in
from dask_rrelu.core.link import Link
from dask_rrelu.core.partitions import Batch, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels.expansion import Expansion
from dask_rrelu.kernels.sphere import GivenSphere, Sphere
from dask_rrelu.solvers.landmark import landmark_memory
from dask_rrelu.solvers.problem import Control
from dask_rrelu.tuning.directions import first_sphere, learn_map
from dask_rrelu.tuning.fits import Bench, Fit, Pool, Sample
from dask_rrelu.tuning.kernel_race import USUAL_KERNEL, race_kernels
from dask_rrelu.tuning.plan import Objective, Plan, to_points
from dask_rrelu.tuning.survey import Strata, Survey
from dask_rrelu.tuning.validation import Validation

DUAL_ROWS = 20_000  # up to here, solver="auto" takes the exact kernel
_FIRST_LANDMARKS, _MOST_LANDMARKS = 1024, 8192
_DOUBLING_GAIN = 0.008 / 1024  # a landmark: the more there are, the more the next doubling costs
_CAUTION = 2.0
_ROWS_A_CENTRE, _LINK_ROWS = 16, 50_000
_TUNING_ROWS, _TUNING_LABELS = 1_000_000, 100_000  # thinning leaves this many rows, and labels other than 0


class Training(NamedTuple):
    """The training rows, and what is known of them."""

    rows: Rows[Batch]
    survey: Survey
    strata: Strata
    objective: Objective

    @property
    def exact(self) -> bool:
        """Whether the final fit is to be on the exact kernel."""
        solver = self.objective.settings.solver
        return solver == "dual" or (solver is None and self.survey.n_rows <= DUAL_ROWS)

    def pool(self, sphere: Sphere) -> Pool:
        survey = self.survey
        points = self.rows.map(to_points, self.rows.share(sphere), self.objective, self.strata)
        nbytes = survey.n_rows * (4 * sphere.n_columns + 48)
        return Pool(points.keep(nbytes), survey.n_rows, to_points(survey.sample, sphere, self.objective, self.strata))

    def bent(self, bend: float) -> "Training":
        return self._replace(objective=self.objective._replace(bend=bend))

    def for_tuning(self) -> "Training":
        """Less the validation rows, and thinned so that tuning stops growing with the data."""
        survey, strata = self.survey, self.strata
        n_rows = survey.n_rows - survey.n_aside
        informative = n_rows * strata.tally.others / (strata.tally.zeros + strata.tally.others)
        share = min(1, max(_TUNING_ROWS / n_rows, _TUNING_LABELS / max(1, informative)))
        rows = self.rows.map(left_in, survey.split)
        if share < 1:
            rows, strata = rows.map(_thinned, share, survey.split.seed), strata._replace(share=strata.share * share)
        survey = survey._replace(n_rows=round(share * n_rows), sample=left_in(survey.sample, survey.split))
        return Training(rows, survey, strata, self.objective)


def _thinned(batch: Batch, share: float, seed: int) -> Batch:
    return select(batch, uniform(batch.ids, seed, Draw.STAGE) < share)


class Search:
    def __init__(self, training: Training, control: Control) -> None:
        self._training, self._control = training, control
        self._settings = settings = training.objective.settings
        self.trials: list[Trial] = []
        sample, counts = training.survey.sample, 1 / training.survey.probability
        aside = training.survey.split.takes(sample)
        # The sample keeps the balance of the whole, at the weight of a data set of its own size.
        usual = counts.mean() if aside.all() else counts[~aside].mean()
        self._weighted = sample._replace(weights=sample.weights * counts / usual)
        validation = Validation(select(self._weighted, aside), counts[aside], training.objective)
        self._sample = Sample(select(self._weighted, ~aside), validation, training.strata, control.seed)
        self._counts_landmarks = not training.exact and settings.n_landmarks is None
        undecided = None in (settings.kernel, settings.ridge) or not settings.given_sphere or self._counts_landmarks
        self._validates = undecided and validation.is_enough(self._sample.batch)

    def run(self) -> tuple[Plan, Fit | None]:
        """The plan and, if choosing it took fits to all rows, the fit that won."""
        if recalled := self._control.memory.recall("plan"):
            plan, self.trials = recalled[0], list(recalled[1])
        else:
            plan = self._choose_map_and_kernel()
            self._control.memory.remember("plan", (plan, tuple(self.trials)))
        self._plan, self._sample = plan, self._sample.bent(plan.bend)
        if not (self._validates and self._needs_all_rows()):
            return plan, None
        fit = self._choose_ridge_and_landmarks(plan)
        return fit.plan, fit

    def link(self, tuned: Fit | None, final: Expansion) -> Link:
        if not (self._validates and self._sample.validation.has_link):
            return Link.identity()
        if tuned and self._training.survey.n_rows < _ROWS_A_CENTRE * len(final.centres):
            return self._sample.validation.link(tuned.outputs)
        # With many rows a centre, scores on training rows are honest, and they cover five times the groups.
        rows = select(self._weighted, np.flatnonzero(self._weighted.labels)[:_LINK_ROWS])
        points, radius = self._plan.sphere(rows.features, rows.ids)
        return self._sample.validation._replace(batch=rows, counts=rows.weights).link(radius * final(points))

    def _needs_all_rows(self) -> bool:
        """Whether a fit to all rows but the validation rows has anything to decide."""
        n_rows, size = self._training.survey.n_rows, self._settings.n_landmarks
        links_by_it = self._sample.validation.has_link and n_rows < _ROWS_A_CENTRE * (size or n_rows)
        return self._settings.ridge is None or self._counts_landmarks or links_by_it

    def _choose_map_and_kernel(self) -> Plan:
        settings, survey, objective = self._settings, self._training.survey, self._training.objective
        sphere = GivenSphere(len(survey.had_nan)) if settings.given_sphere else first_sphere(survey, objective)
        plan = Plan(sphere, settings.kernel or USUAL_KERNEL, settings.ridge or self._training.strata.tally.mean_weight)
        plan = replace(plan, bend=self._sample.validation.suggested_bend() if self._validates else 0, caution=_CAUTION)
        sample = self._sample.bent(plan.bend)
        if self._validates and not settings.given_sphere:
            self._control.observer.phase("Learning the map")
            plan = learn_map(sample, plan, settings.ridge is None, self._training.exact, self.trials)
        if self._validates and settings.kernel is None:
            self._control.observer.phase("Choosing the kernel")
            plan = race_kernels(self._training.rows, sample, plan, settings.ridge is None, self.trials)
        return plan

    def _choose_ridge_and_landmarks(self, plan: Plan) -> Fit:
        """Both shift with the number of rows, so a sample will not do."""
        self._control.observer.phase("Choosing ridge and landmarks")
        pool, validation = self._training.bent(plan.bend).for_tuning().pool(plan.sphere), self._sample.validation
        bench = Bench(pool, plan.sphere, validation, self._control, self.trials, "all rows")
        size = self._settings.n_landmarks or _FIRST_LANDMARKS
        fit = bench.fit(plan, min(size, pool.n_rows))
        if self._settings.ridge is None:
            fit = bench.walk_ridge(fit)
        while self._counts_landmarks and not fit.basis.spans:
            size *= 2
            if size > min(_MOST_LANDMARKS, pool.n_rows / 2) or landmark_memory(size) > available_memory():
                break
            smaller, fit = fit, bench.fit(fit.plan, size, fit)
            if not fit.beats(smaller, _DOUBLING_GAIN * size):
                return smaller if smaller.beats(fit, 2 * validation.noise) else fit
        return fit
