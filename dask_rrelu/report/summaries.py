"""Results in plain words."""

import math

import numpy as np

from dask_rrelu.core.errors import UNSCORED
from dask_rrelu.core.records import Certificate, Convergence, Curve, Evaluation, Interval, RowCounts, Tuning

_ROUND_RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_VERDICTS = {
    "consistent": "This data is consistent with the model's false-positive rate.",
    "inconclusive": "This data neither confirms nor contradicts the model's false-positive rate.",
    "violated": "This data VIOLATES the model's rate, so it is unlike the held-out data. Calibrate on such rows.",
}


def describe_rows(counts: RowCounts) -> str:
    others = {
        "held out for the threshold": counts.held_out,
        "with no label": counts.unlabelled,
        "of weight 0": counts.weightless,
    }
    return f"Trained on {counts.training:,} rows" + "".join(f"; {n:,} {what}" for what, n in others.items() if n) + "."


def describe_tuning(tuning: Tuning) -> str:
    landmarks = "the exact kernel" if tuning.n_landmarks is None else f"{tuning.n_landmarks:,} landmarks"
    choice = f"{tuning.kernel}, ridge {tuning.ridge:.3g} and {landmarks}, in {tuning.n_columns:,} dimensions"
    return (
        f"Chose {choice}, after {len(tuning.trials)} trials on validation rows." if tuning.trials else f"Used {choice}."
    )


def describe_convergence(convergence: Convergence) -> str:
    if convergence.solver == "closed-form":
        return "The solution has a closed form, so no solver ran."
    steps = len(convergence.history)
    solver = f"The {convergence.solver} solver"
    work = f"{steps} {'epoch' if convergence.solver == 'dual' else 'step'}{'s' * (steps != 1)}"
    if convergence.converged:
        return f"{solver} reached a gap of {convergence.gap:.2g} in {work}."
    mend = "Raise max_iter or tol" + ", or raise ridge or lower norm_bound" * (convergence.solver != "Gauss-Newton")
    return f"{solver} STOPPED SHORT of tol, at a gap of {convergence.gap:.2g} after {work}. {mend}."


def describe_certificate(certificate: Certificate, group_name: str | None = None) -> str:
    basis = f"{certificate.n_zeros:,} held-out zero rows"
    rule = f"Scores up to {certificate.threshold:.4g} are predicted as 0."
    if certificate.confidence is None:
        return f"The false-positive rate is about {percent(certificate.fpr)} ({basis}; no guarantee). {rule}"
    grouping = f"grouped by {group_name}" if group_name else "in groups"
    kind = "exact for independent rows" if certificate.exact else f"asymptotic, for rows {grouping}"
    return (
        f"With {percent(certificate.confidence)} confidence, at most {percent(certificate.fpr)} of zero rows get a "
        f"positive prediction ({basis}; {kind}). {rule}"
    )


def describe_coverage(result: Evaluation) -> str:
    skipped = {
        "with no label": result.n_unlabelled,
        f"with {UNSCORED}": result.n_unscored,
    }
    left_out = "".join(f"; left out {n:,} {why}" for why, n in skipped.items() if n)
    return f"Evaluated {result.n_rows:,} rows{left_out}."


def round_rates(curve: Curve) -> list[tuple[float, int]]:
    """The round rates that a curve reaches, each with the place of the lowest threshold that keeps it."""
    rates = [rate for rate in _ROUND_RATES if len(curve.rate) and curve.rate[0] <= rate]
    places = [int(np.searchsorted(curve.rate, rate, "right")) - 1 for rate in rates]
    return [(rate, place) for rate, place, before in zip(rates, places, [-1, *places], strict=False) if place != before]


def describe_evaluation(result: Evaluation) -> str:
    lines = [describe_coverage(result)]
    rate, joint = result.false_positive_rate, result.joint_false_positive_rate
    if rate is not None and joint is not None and result.n_zeros:
        lines.append(
            f"False positives: {_rate(rate)} of the {result.n_zeros:,} zero rows, and {_rate(joint)} of all rows."
        )
    loss, name = result.positive_loss, "Mean squared error" if rate is None else "Positive loss"
    share = (
        f", which is {loss.value / result.zero_predictor_loss:.3f} of always predicting 0"
        if result.zero_predictor_loss
        else ""
    )
    lines.append(f"{name}: {loss.value:.4g} ({loss.low:.4g} to {loss.high:.4g}){share}.")
    if result.recall is not None and result.precision is not None:
        shares = map(percent, (result.recall, result.precision, result.total_ratio))
        lines.append("Recall is {} and precision {}; the predictions add up to {} of the true total.".format(*shares))
    if result.verdict:
        lines.append(_VERDICTS[result.verdict])
    for segment, part in result.segments.items():
        false_positives = (
            "" if part.false_positive_rate is None else f", false positives {_rate(part.false_positive_rate)}"
        )
        lines.append(
            f"  {segment!r}: {part.n_rows:,} rows{false_positives}, {name.lower()} {part.positive_loss.value:.4g}"
        )
    return "\n".join([*lines, "Ranges are 95% intervals."])


def _rate(rate: Interval) -> str:
    return f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})"


def percent(share: float) -> str:
    if math.isnan(share):
        return "undefined"
    return f"{100 * share:.{3 if share < 0.999 else 6}g}%" if share < 1 else f"{share:.0%}"
