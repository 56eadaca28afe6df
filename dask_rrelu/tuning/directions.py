"""Learning the map to the sphere: finer encodings of the features that matter, and the linear map W.

W comes from the gradients of a pair of scouts or, on few rows, of the last round's kernel fit.
A step is dropped if the validation rows clearly dislike it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_rrelu.core.columns import Encoding, bumps, fit_columns, ramps, widened
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels.sphere import SphereMap
from dask_rrelu.tuning.axes import MOST_DIRECTIONS, POWER, at_typical_norm, turned
from dask_rrelu.tuning.categories import encode_categories
from dask_rrelu.tuning.fits import Fit, Sample
from dask_rrelu.tuning.gradients import column_gradients, feature_importances, importances
from dask_rrelu.tuning.plan import Objective, Plan
from dask_rrelu.tuning.scouting import GRADIENT_ROWS, Scouts
from dask_rrelu.tuning.survey import Survey
from dask_rrelu.tuning.validation import Verdict

_ROWS_A_COLUMN = 20  # with this few, the outer product's cross terms are mostly noise
_COLUMN_COST = 1e-4  # the share of the loss that one dimension less, and so a faster model, is worth
_SHAPED_FEATURES = 24
_FIRST_LOOK = 0.3  # the share of the scouts' usual effort that it takes to rank the features
_COLUMN_ROWS = 30_000
_PILOT_LANDMARKS, _PILOT_VALUES = 512, 4_000_000  # values are rows times columns
_JUDGING_LANDMARKS = 256  # for fits whose gradients are not needed
_MANY_DIRECTIONS, _ROOMY_LANDMARKS, _ROOMY_ROWS = 30, 2048, 20_000
_SCOUT_ROWS = 8000  # on fewer, scouts learn the noise, and rounds of kernel fits are quick
_ROUND_ROWS = 16_000  # up to here both are tried: clean labels want scouts, and noisy ones rounds
_ROUNDS, _BUMP_ROUNDS, _GAIN = 6, 2, 0.01


def first_sphere(survey: Survey, objective: Objective) -> SphereMap:
    """The map without W."""
    features = survey.sample.features
    columns = fit_columns(features[:_COLUMN_ROWS], survey.had_nan, encode_categories(survey, objective))
    sphere = SphereMap(columns, np.ones(len(columns.sources)), survey.had_nan, survey.categories)
    return at_typical_norm(sphere, sphere.directions, columns(features[:GRADIENT_ROWS]))


def learn_map(sample: Sample, plan: Plan, tune_ridge: bool, exact: bool, trials: list[Trial]) -> Plan:
    """`exact` says whether the final fit is to be on the exact kernel."""
    if plan.sphere.n_columns < 2:  # every feature is constant
        return plan
    learner = _Learner(sample, tune_ridge, exact, trials)
    plain = learner.attempt(plan, "columns")
    return learner.by_scouts(plain) if learner.has_scouts else learner.by_rounds(plain).plan


class _Learner(NamedTuple):
    sample: Sample
    tune_ridge: bool
    exact: bool
    trials: list[Trial]

    @property
    def has_scouts(self) -> bool:
        return len(self.sample.batch.ids) >= _SCOUT_ROWS

    @property
    def has_rounds(self) -> bool:
        return not self.has_scouts or len(self.sample.batch.ids) < _ROUND_ROWS

    def by_scouts(self, plain: Fit) -> Plan:
        sphere, sample = _map_of(plain), self.sample
        shares, blocks = np.ones(sphere.n_features), np.arange(len(sphere.columns.sources))
        if len(_many_valued(sphere, sample)) > _SHAPED_FEATURES:
            scouts = Scouts(sphere.columns, blocks, sample, _FIRST_LOOK)
            shares = importances(sphere, scouts.table, scouts.train())
        sphere = _shaped(sphere, shares, ramps, sample)
        # A feature's ramps are one block.
        blocks = np.r_[blocks, len(blocks) + np.unique(sphere.columns.sources[len(blocks) :], return_inverse=True)[1]]
        scouts = Scouts(sphere.columns, blocks, sample)
        map_from, shrinkage = partial(turned, sphere, sample.seed, scouts.table), _shrinkage(sphere, sample)
        gradients = scouts.train()
        narrow = self.attempt(replace(plain.plan, sphere=map_from(gradients, 0)), "directions", self.tune_ridge)
        wide = self.attempt(replace(narrow.plan, sphere=map_from(gradients, shrinkage)), "directions")
        # Small fits flatter few directions.
        best, shrinkage = (narrow, 0) if narrow.beats(wide, _GAIN) else (wide, shrinkage)
        is_wide = plain.plan.sphere.n_columns > MOST_DIRECTIONS + 1
        # A map that still has many directions has probably cut off some that matter.
        is_cramped = is_wide and narrow.plan.sphere.n_columns > _MANY_DIRECTIONS
        if is_cramped and self._roomy_verdict(plain.plan).beats(self._roomy_verdict(best.plan), _GAIN):
            return plain.plan
        if plain.surely_beats(best, 2 * sample.validation.noise):
            return plain.plan
        if self.has_rounds and not best.surely_beats(rounds := self.by_rounds(plain), _GAIN):
            return rounds.plan
        return replace(best.plan, sphere=map_from(scouts.finish(), shrinkage))

    def _roomy_verdict(self, plan: Plan) -> Verdict:
        """By a fit nearly as flexible as the final one will be."""
        bench = self.sample.head(_ROOMY_ROWS).bench(plan.sphere, self.trials, "width")
        return bench.judge_exact(plan) if self.exact else bench.fit(plan, bench.affordable(_ROOMY_LANDMARKS)).verdict

    def by_rounds(self, plain: Fit) -> Fit:
        best = fit = plain
        for number in range(_ROUNDS):
            last, fit = fit, self._turn(fit, "directions", walk=self.tune_ridge and not number)
            best = self._preferred(best, fit)
            if number and not fit.beats(last, _GAIN):
                break
        # A fresh start without W, with each column scaled by its feature's importance.
        features = self.sample.batch.features[:GRADIENT_ROWS]
        shares = feature_importances(best.plan.sphere, best.expansion, features)
        sphere = _shaped(_map_of(best), shares, bumps, self.sample)
        if len(sphere.columns.sources) == len(_map_of(best).columns.sources):
            return best
        sizes = shares[sphere.columns.sources] ** (POWER / 2)
        sphere = at_typical_norm(sphere, sizes, sphere.columns(features))
        fit = self.attempt(replace(best.plan, sphere=sphere), "encodings")
        for _ in range(_BUMP_ROUNDS):
            fit = self._turn(fit, "encodings")
        return self._preferred(best, fit)

    def attempt(self, plan: Plan, stage: str, walk: bool = False) -> Fit:
        sample = self.sample.head(max(5000, _PILOT_VALUES // plan.sphere.n_columns))
        bench = sample.bench(plan.sphere, self.trials, stage)
        fit = bench.fit(plan, bench.affordable(_PILOT_LANDMARKS if self.has_rounds else _JUDGING_LANDMARKS))
        return bench.walk_ridge(fit) if walk else fit

    def _turn(self, fit: Fit, stage: str, walk: bool = False) -> Fit:
        sphere, features = _map_of(fit), self.sample.batch.features[:GRADIENT_ROWS]
        table, gradients = column_gradients(sphere, fit.expansion, features)
        sphere = turned(sphere, self.sample.seed, table, gradients, _shrinkage(sphere, self.sample))
        return self.attempt(replace(fit.plan, sphere=sphere), stage, walk)

    def _preferred(self, old: Fit, new: Fit) -> Fit:
        saved = old.plan.sphere.n_columns - new.plan.sphere.n_columns
        return old if old.beats(new, 2 * self.sample.validation.noise + _COLUMN_COST * max(0, saved)) else new


def _map_of(fit: Fit) -> SphereMap:
    assert isinstance(fit.plan.sphere, SphereMap)
    return fit.plan.sphere


def _many_valued(sphere: SphereMap, sample: Sample) -> list[int]:
    """The numeric features that have more than two values."""
    ordered = np.sort(sample.batch.features[:GRADIENT_ROWS], axis=0)
    varied = np.flatnonzero(np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0) > 1).tolist()
    return [at for at in varied if not sphere.categories or sphere.categories[at] is None]


def _shaped(
    sphere: SphereMap, shares: np.ndarray, encode: Callable[[np.ndarray], list[Encoding]], sample: Sample
) -> SphereMap:
    """More columns for the many-valued features or, if those are many, for those of the largest `shares`."""
    chosen, features = _many_valued(sphere, sample), sample.batch.features[:GRADIENT_ROWS]
    if len(chosen) > _SHAPED_FEATURES:
        if np.sort(shares)[-_SHAPED_FEATURES:].sum() < 0.5:  # as in an embedding, no feature stands out
            return sphere
        chosen = sorted(chosen, key=lambda at: -shares[at])[:_SHAPED_FEATURES]
    return replace(sphere, columns=widened(sphere.columns, {at: encode(features[:, at]) for at in chosen}))


def _shrinkage(sphere: SphereMap, sample: Sample) -> float:
    return min(0.5, _ROWS_A_COLUMN * len(sphere.columns.sources) / len(sample.batch.ids))
