import ipaddress
import operator
from itertools import pairwise

import dask
import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_rrelu import ReliableRegressor, evaluate
from dask_rrelu.cluster import remote, tree
from dask_rrelu.cluster.launch import local_cluster
from dask_rrelu.core.errors import ClusterError
from dask_rrelu.data.synthetic import planted
from dask_rrelu.kernels.profile import Profile
from tests.helpers import QUICK, eventually, objective

LANDMARKS = QUICK | {"n_landmarks": 64}


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr for process in processes for c in process.net_connections() if c.status == psutil.CONN_LISTEN}


@given(st.integers(1, 70), st.lists(st.integers(0, 70), max_size=6))
def test_sums_do_not_depend_on_how_partitions_are_shared_out(n, cuts):
    leaves = [tree.Subtree(i, 1, value) for i, value in enumerate(np.random.default_rng(n).lognormal(0, 9, n))]
    edges = [0, *sorted(cuts), n + 70]
    runs = [tree.combine(operator.add, leaves[a:b]) for a, b in pairwise(edges)]
    assert tree.total(operator.add, runs) == tree.total(operator.add, [leaves])
    assert tree.total(operator.add, runs) == pytest.approx(sum(leaf.value for leaf in leaves))


def test_dual_gives_one_model_on_threads_and_on_one_or_two_workers(cluster):
    X, y = planted(5000, 12)
    settings = QUICK | {"solver": "dual", "fpr": None, "tol": 1e-4}
    local = ReliableRegressor(**settings).fit(X, y)
    with distributed.Client(cluster):
        two = ReliableRegressor(**settings).fit(da.from_array(X, (777, 5)), da.from_array(y, 1234))
    with local_cluster(1, processes=False) as single, distributed.Client(single):
        one = ReliableRegressor(**settings).fit(da.from_array(X, (5000, 12)), y)
    for other in (one, two):
        assert objective(other, X, y) == pytest.approx(objective(local, X, y), rel=1e-4)
        np.testing.assert_allclose(other.predict_raw(X), local.predict_raw(X), atol=5e-3)


def test_default_fit_is_the_same_on_threads_and_on_a_cluster(cluster):
    X, y = planted(30_000, 5)
    groups = np.arange(len(y)) // 50
    local = ReliableRegressor(random_state=0).fit(X, y, groups=groups)
    with distributed.Client(cluster):
        lazy = da.from_array(X, (4321, 2))
        spread = ReliableRegressor(random_state=0).fit(lazy, y, groups=da.from_array(groups, 999))
        predictions, result = spread.predict(lazy).compute(), evaluate(spread, lazy, y, groups=groups)
    np.testing.assert_allclose(predictions, local.predict(X), atol=1e-6)
    assert result.false_positive_rate == evaluate(local, X, y, groups=groups).false_positive_rate


def test_the_workers_do_the_kernel_products(client, monkeypatch):
    """This process multiplies blocks against blocks only, never against all rows."""
    shapes, block, product = [], Profile.block, Profile.product
    monkeypatch.setattr(Profile, "block", lambda self, x, z, *a: shapes.append(len(x)) or block(self, x, z, *a))
    monkeypatch.setattr(Profile, "product", lambda self, x, z, *a: shapes.append(len(x)) or product(self, x, z, *a))
    with distributed.get_task_stream() as stream:
        ReliableRegressor(solver="dual", **QUICK | {"ridge": 1}).fit(*planted(20_000))
    assert max(shapes) <= 1200
    assert len({task["worker"] for task in stream.data if "reduce_run" in str(task["key"])}) == 2


def logged(block, path):
    with open(path, "a") as log:  # noqa: PTH123
        log.write(".")
    return block


def test_rows_that_do_not_fit_are_read_again_and_give_the_same_model(client, tmp_path, monkeypatch):
    X, y = planted(40_000, 8)

    def fit(name):
        lazy = da.from_array(X, (2500, 8)).map_blocks(logged, str(tmp_path / name), meta=X[:0])
        return ReliableRegressor(**LANDMARKS).fit(lazy, y).predict(X), len((tmp_path / name).read_text())

    in_memory, reads = fit("roomy")
    assert reads == 16
    monkeypatch.setattr(remote.ClientExecutor, "spare_memory", lambda self: [(1.5e6, 1)] * 2)
    streamed, reads = fit("tight")
    assert reads > 5 * 16
    assert np.array_equal(streamed, in_memory)


def test_a_fit_leaves_no_task_on_the_scheduler(client):
    ReliableRegressor(**LANDMARKS).fit(*planted(20_000, 8))
    assert eventually(lambda: not client.cluster.scheduler.tasks)


def test_jobs_that_cannot_fit_are_refused_before_any_row_is_read(client):
    def never(shape, chunks):
        return da.empty(shape, chunks=chunks).map_blocks(lambda block: 1 / 0, meta=np.empty((0,) * len(shape)))

    n = 10**9
    with pytest.raises(ClusterError, match=r"one chunk of this data.*smaller chunks"):
        ReliableRegressor().fit(never((n, 1000), -1), never((n,), -1))
    with pytest.raises(ClusterError, match=r"dual solver on 1,000,000,000 rows.*solver='landmark'"):
        ReliableRegressor(solver="dual").fit(never((n, 1000), 10**7), never((n,), 10**7))
    with dask.config.set({"rrelu.client-memory": "1 GB"}), pytest.raises(ClusterError, match="30,000 landmarks"):
        ReliableRegressor(n_landmarks=30_000).fit(never((n, 10), 10**7), never((n,), 10**7))


def test_no_workers_is_reported_after_a_bounded_wait(train):
    patience = dask.config.set({"rrelu.worker-timeout": "0.5 s"})
    with (
        patience,
        local_cluster(0) as empty,
        distributed.Client(empty),
        pytest.raises(ClusterError, match="no workers"),
    ):
        ReliableRegressor(**QUICK).fit(*train)


def test_local_cluster_listens_on_loopback_only(client):
    addresses = listening()
    assert len(addresses) >= 6  # the scheduler, and each worker and its nanny
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)


def test_without_a_client_no_port_is_opened(train):
    before = listening()
    seen = []
    lazy = da.from_array(train[0], 1000).map_blocks(lambda block: seen.append(listening()) or block, meta=train[0][:0])
    ReliableRegressor(**QUICK).fit(lazy, train[1])
    assert seen
    assert all(ports <= before for ports in seen)
