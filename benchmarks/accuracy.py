"""Default fits beside the LightGBM rival: positive loss at 1% and 5% false positives, and time.

python -m benchmarks.accuracy --data DATA [SET ...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from benchmarks.common import seconds, warm_up
from benchmarks.datasets import REAL, Rows, load
from benchmarks.measure import loss_at_rate, relative_loss
from benchmarks.rival import RATES, certified_rival, rival
from dask_rrelu import ReliableRegressor, evaluate
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.certificate import Grouping, Scored, certify
from dask_rrelu.core.holdout import Promise
from dask_rrelu.data.groups import group_keys

_CERTIFIED = Promise(0.05, 0.95)


def _our_threshold_rule(gates: np.ndarray, groups: np.ndarray | None) -> float:
    n, grouped = len(gates), groups is not None
    scored = Scored(np.arange(n, dtype=np.uint64), np.zeros(n), gates, group_keys(groups) if grouped else None)
    return certify(in_memory(scored, n), _CERTIFIED, Grouping(grouped, grouped), np.inf, 0)[0].threshold


def _at_rates(model: ReliableRegressor, test: Rows) -> np.ndarray:
    scores = model.predict_raw(test.X)
    return np.array([loss_at_rate(scores, test.y, rate, scores.clip(*model.fitted_.predictor.clip)) for rate in RATES])


def compare(name: str, train: Rows, test: Rows) -> None:
    def fit(model: ReliableRegressor) -> float:
        return seconds(partial(model.fit, train.X, train.y, groups=train.groups))

    gate, amount, rival_time = rival(train, test.X)
    theirs = np.array([loss_at_rate(gate, test.y, rate, amount) for rate in RATES])
    default, whole = ReliableRegressor(random_state=0), ReliableRegressor(fpr=None, random_state=0)
    default_time, _ = fit(default), fit(whole)
    chosen = {setting: getattr(default.tuning_, setting) for setting in ("kernel", "ridge", "n_landmarks")}
    chosen_time = fit(clone(default).set_params(**chosen))
    result = evaluate(default, test.X, test.y, groups=test.groups)
    certified = certified_rival(train, test.X, _our_threshold_rule).prediction
    with np.printoptions(precision=3, floatmode="fixed"):
        print(
            f"{name}: {default.tuning_}\n"
            f"  cut at exactly 1% and 5%, over the rival's {theirs} of the zero predictor's loss: "
            f"on the same rows {_at_rates(whole, test) / theirs}, "
            f"less the hold-out {_at_rates(default, test) / theirs}\n"
            f"  certified at 5%: {result.positive_loss.value / result.zero_predictor_loss:.3f} "
            f"at {result.false_positive_rate.value:.1%} ({result.verdict}); zero predictor 1; "
            f"the rival {relative_loss(certified, test.y):.3f} at {np.mean(certified[test.y == 0] > 0):.1%}\n"
            f"  default fit {default_time:.1f} s: {default_time / rival_time:.2f}x the rival's time, "
            f"{default_time / chosen_time:.2f}x a fit at the chosen settings",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["planted", *REAL])
    parser.add_argument("--data", type=Path, help="the folder of real sets")
    arguments = parser.parse_args()
    warm_up()
    for name in arguments.sets:
        compare(name, *load(name, arguments.data))


if __name__ == "__main__":
    main()
