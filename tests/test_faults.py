"""Real processes are killed with SIGKILL."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

from dask_rrelu import ReliableRegressor, evaluate
from dask_rrelu.cluster.launch import local_cluster
from dask_rrelu.core.errors import ClusterError
from dask_rrelu.core.protocol import Observer
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators import base
from dask_rrelu.solvers import sampling
from dask_rrelu.solvers.problem import Log
from tests.helpers import QUICK, eventually, objective

X, Y = planted(12_000, 12)
SOLVERS = {"dual": QUICK | {"solver": "dual"}, "landmark": QUICK | {"n_landmarks": 128, "tol": 1e-4}}


def die_once(block, flag):
    try:
        Path(flag).touch(exist_ok=False)
    except FileExistsError:
        return block
    os.kill(os.getpid(), signal.SIGKILL)


def lazy(flag=None):
    rows = da.from_array(X, (1000, 12))
    return rows if flag is None else rows.map_blocks(die_once, str(flag), meta=X[:0])


@pytest.fixture
def meddle(monkeypatch):
    """Runs actions as the fit enters the named phases, or reports the numbered steps."""

    def arrange(actions):
        class Meddler(Observer):
            def phase(self, name):
                actions.pop(name, lambda: None)()

            def step(self, step):
                self.phase(step.iteration)

        monkeypatch.setattr(base, "Observer", Meddler)
        return actions

    return arrange


def kill_a_worker(client):
    client.wait_for_workers(2, timeout=120)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


@pytest.mark.parametrize("solver", SOLVERS)
def test_killing_a_worker_in_each_phase_changes_nothing(client, solver, meddle, tmp_path):
    expected = ReliableRegressor(**SOLVERS[solver]).fit(lazy(), Y)
    pending = meddle({2: lambda: kill_a_worker(client), "Certifying": lambda: kill_a_worker(client)})
    model = ReliableRegressor(**SOLVERS[solver]).fit(lazy(tmp_path / "load"), Y)
    assert (tmp_path / "load").exists()
    assert not pending
    assert model.certificate_ == expected.certificate_
    assert np.array_equal(model.predict_raw(X), expected.predict_raw(X))


def test_killing_a_worker_in_predict_and_evaluate_changes_nothing(client, tmp_path):
    model = ReliableRegressor(**SOLVERS["landmark"]).fit(X, Y)
    assert np.array_equal(model.predict(lazy(tmp_path / "predict")).compute(), model.predict(X))
    assert evaluate(model, lazy(tmp_path / "evaluate"), Y) == evaluate(model, X, Y)
    assert len(list(tmp_path.iterdir())) == 2


def test_workers_may_join_and_leave_and_all_be_gone(meddle):
    expected = ReliableRegressor(**SOLVERS["landmark"]).fit(X, Y)
    with local_cluster(1, processes=False) as cluster, distributed.Client(cluster) as client:

        def resize(n):
            cluster.scale(n)
            assert eventually(lambda: len(client.nthreads()) == n)

        pending = meddle({1: lambda: resize(5), 2: lambda: resize(2), 3: lambda: (resize(0), cluster.scale(1))})
        assert np.array_equal(ReliableRegressor(**SOLVERS["landmark"]).fit(lazy(), Y).predict(X), expected.predict(X))
        assert not pending
        meddle({2: lambda: resize(0)})
        with dask.config.set({"rrelu.worker-timeout": "0.5 s"}), pytest.raises(ClusterError, match="no workers"):
            ReliableRegressor(**SOLVERS["landmark"]).fit(lazy(), Y)


@pytest.fixture
def steps_taken(monkeypatch):
    """The numbers of the steps that final solves take in this process."""
    taken, record = [], Log.record

    def spy(self, *args):
        record(self, *args)
        if self._control.name == "solution" and self._control.max_iter > 2:  # not a pilot's
            taken.append(len(self.steps))

    monkeypatch.setattr(Log, "record", spy)
    return taken


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_killed_client_resumes_from_its_last_step(solver, tmp_path, steps_taken):
    script = f"""
import os, signal, dask
from tests.test_faults import SOLVERS, X, Y, Observer, ReliableRegressor, base
class Fatal(Observer):
    def step(self, step):
        if step.iteration == 4:
            os.kill(os.getpid(), signal.SIGKILL)
base.Observer = Fatal
with dask.config.set({{"rrelu.checkpoint-interval": 0}}):
    ReliableRegressor(checkpoint={str(tmp_path)!r}, **SOLVERS[{solver!r}] | dict(random_state=None, fpr=None)).fit(X, Y)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    settings = SOLVERS[solver] | {"random_state": None, "fpr": None}
    resumed = ReliableRegressor(checkpoint=tmp_path, **settings).fit(X, Y)
    assert steps_taken[0] == 4
    whole = ReliableRegressor(**settings | {"random_state": resumed.fitted_.seed}).fit(X, Y)
    assert objective(resumed, X, Y) == pytest.approx(objective(whole, X, Y), rel=whole.tol)


def test_resuming_survives_other_landmarks(meddle, monkeypatch, tmp_path):
    """Rounding on another machine can change which landmarks are kept, and their order."""
    expected = ReliableRegressor(**SOLVERS["landmark"]).fit(X, Y)
    meddle({3: sys.exit})
    model = ReliableRegressor(checkpoint=tmp_path, **SOLVERS["landmark"])
    with dask.config.set({"rrelu.checkpoint-interval": 0}), pytest.raises(SystemExit):
        model.fit(X, Y)
    build = sampling.build_basis
    monkeypatch.setattr(
        sampling, "build_basis", lambda problem, drawn, *rest: build(problem, drawn[:100], 100, *rest[1:])
    )
    assert model.fit(X, Y).tuning_.n_landmarks == 100
    assert objective(model, X, Y) < 1.3 * objective(expected, X, Y)


def test_a_fit_interrupted_after_tuning_does_not_tune_again(meddle, monkeypatch, tmp_path):
    expected = ReliableRegressor(random_state=0).fit(X[:3000], Y[:3000])
    meddle({"Solving": lambda: sys.exit()})
    model = ReliableRegressor(random_state=0, checkpoint=f"memory://{tmp_path.name}")
    with dask.config.set({"rrelu.checkpoint-interval": 0}), pytest.raises(SystemExit):
        model.fit(X[:3000], Y[:3000])
    monkeypatch.setattr("dask_rrelu.tuning.fits.solve_landmark", lambda *args: pytest.fail("tuned again"))
    resumed = model.fit(X[:3000], Y[:3000])
    assert resumed.tuning_ == expected.tuning_
    assert np.array_equal(model.predict(X), expected.predict(X))


def test_a_checkpoint_is_refused_for_other_data_or_settings(tmp_path):
    settings = SOLVERS["landmark"] | {"checkpoint": tmp_path}
    first = ReliableRegressor(**settings).fit(X, Y)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    changed = X.copy()
    changed[7777, 3] *= 0.999
    for data in ((changed, Y), (X[::-1], Y[::-1]), (X, Y, 1 + Y), (X, Y, None, np.arange(len(Y)) // 3)):
        with pytest.raises(ValueError, match="made with other data"):
            ReliableRegressor(**settings).fit(*data)
    with pytest.raises(ValueError, match=r"other settings \(ridge, random_state\)"):
        ReliableRegressor(**settings | {"ridge": 1, "random_state": 1}).fit(X, Y)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert ReliableRegressor(**settings).fit(lazy(), Y).convergence_ == first.convergence_


def test_a_checkpoint_cut_short_falls_back_to_the_one_before(tmp_path, steps_taken):
    with dask.config.set({"rrelu.checkpoint-interval": 0}):
        first = ReliableRegressor(checkpoint=tmp_path, **SOLVERS["dual"]).fit(X, Y)
    _, newest = sorted(tmp_path.iterdir())
    newest.write_bytes(newest.read_bytes()[:-100])
    steps_taken.clear()
    assert np.array_equal(
        ReliableRegressor(checkpoint=tmp_path, **SOLVERS["dual"]).fit(X, Y).predict(X), first.predict(X)
    )
    assert not steps_taken
