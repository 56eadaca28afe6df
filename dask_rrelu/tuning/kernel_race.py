"""Choosing the kernel by successive halving, with one candidate on each idle worker."""

from dataclasses import replace
from typing import Any

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Trial
from dask_rrelu.kernels import Network, Polynomial
from dask_rrelu.tuning.fits import Sample
from dask_rrelu.tuning.plan import Plan
from dask_rrelu.tuning.validation import Verdict

USUAL_KERNEL = Network(1)
_RIVALS = (Network(3), Polynomial.binomial(3), Polynomial.binomial(8))
_RUNGS = ((10_000, 192), (40_000, 512))  # rows and landmarks
_SMALL_SAMPLE = 1500  # rows, on which a second rung would nearly repeat the first
_LEAD = 0.01  # small fits flatter smooth kernels, so a rival must lead the usual one by this much, or by the noise


def race_kernels(cluster: Rows[Any], sample: Sample, plan: Plan, tune_ridge: bool, trials: list[Trial]) -> Plan:
    plans = [replace(plan, kernel=kernel) for kernel in (USUAL_KERNEL, *_RIVALS)]
    lead, is_small = max(_LEAD, sample.validation.noise), len(sample.batch.ids) < _SMALL_SAMPLE
    for n_rows, size in _RUNGS[:1] if is_small else _RUNGS:
        shared = cluster.share(sample.head(n_rows)._replace(n_threads=1))
        with serial_blas():
            results = cluster.spread(_run, plans, shared, size, tune_ridge)
        trials += [trial for _, _, tried in results for trial in tried]
        results.sort(key=lambda result: result[0].loss)
        usual = next(result for result in results if result[1].kernel == USUAL_KERNEL)
        if not results[0][0].beats(usual[0], lead, plan.caution):
            return plan
        plans = [results[0][1], usual[1]]
    return plans[0]


def _run(plan: Plan, sample: Sample, size: int, tune_ridge: bool) -> tuple[Verdict, Plan, list[Trial]]:
    trials: list[Trial] = []
    with serial_blas():
        bench = sample.bench(plan.sphere, trials, "kernel")
        fit = bench.fit(plan, bench.affordable(size))
        fit = bench.walk_ridge(fit) if tune_ridge else fit
    return fit.verdict, fit.plan, trials
