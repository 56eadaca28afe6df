"""Joining a cluster that someone else started."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr
import zarr

import dask_rrelu
from dask_rrelu import ReliableRegressor
from dask_rrelu.cluster import launch
from dask_rrelu.cluster.launch import connect, local_cluster
from dask_rrelu.cluster.remote import ClientExecutor
from dask_rrelu.core.errors import ClusterError, InputError
from tests.helpers import QUICK, as_dataset, eventually, write_store

PACKAGE = Path(dask_rrelu.__file__).parent


@pytest.fixture
def joined():
    """A client that knows its cluster, of one worker thread, by address only."""
    with local_cluster(1, processes=False) as cluster, distributed.Client(cluster.scheduler_address) as client:
        yield client


@contextmanager
def worker_process(client, folder, *options):
    """A worker that runs in `folder`, and imports from there first."""
    command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--no-nanny", "--nthreads=1"]
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    before = set(client.nthreads())
    with subprocess.Popen([*command, *loopback, *options], cwd=folder, env=environment) as process:
        try:
            client.wait_for_workers(len(before) + 1, timeout=120)
            (process.address,) = set(client.nthreads()) - before
            yield process
        finally:
            process.kill()


def test_a_worker_without_the_package_is_named(joined, tmp_path, train):
    with worker_process(joined, tmp_path) as worker:
        joined.run(exec, "import sys; sys.modules['dask_rrelu'] = None", {}, workers=[worker.address])
        with pytest.raises(ClusterError, match=f"worker at {worker.address} cannot import dask-rrelu"):
            ReliableRegressor(**QUICK).fit(*train)


def test_a_worker_that_joins_later_with_other_code_is_named(joined, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "losses.py").write_text((copy / "losses.py").read_text() + "# another commit\n")
    executor = ClientExecutor(joined)
    assert len(executor.places()) == 1
    with (
        worker_process(joined, tmp_path) as worker,
        pytest.raises(ClusterError, match=f"worker at {worker.address} has dask-rrelu .* but this process has"),
    ):
        executor.places()


def test_a_store_that_the_workers_cannot_see_is_not_read_as_fill_values(client, tmp_path, monkeypatch, train, model):
    """The workers run in another folder, so a relative path leads them nowhere."""
    monkeypatch.chdir(tmp_path)
    path = write_store(tmp_path / "rows.zarr", as_dataset(*train))
    hidden = xr.open_zarr(zarr.storage.LocalStore("rows.zarr", read_only=True), consolidated=False)
    assert hidden.y.isnull().all().compute()
    with pytest.raises(ClusterError, match=r"worker at tcp://127.* cannot see .*rows.zarr"):
        ReliableRegressor(**QUICK).fit(hidden.X, hidden.y)
    with pytest.raises(ClusterError, match="cannot see"):
        model.predict(hidden.X.data)
    with pytest.raises(ClusterError, match=r"cannot see .*out.zarr"):
        ClientExecutor(client).finish(da.ones(4).to_zarr(zarr.storage.LocalStore("out.zarr"), compute=False))
    seen = xr.open_zarr(path, consolidated=False)
    assert ClientExecutor(client).finish(seen.y.data.sum()) == [pytest.approx(train[1].sum())]


def test_on_sigterm_a_worker_hands_its_rows_over(joined, tmp_path):
    with worker_process(joined, tmp_path, "--preload=dask_rrelu.cluster.retiring") as worker:
        only_copy = joined.scatter(np.arange(5), workers=[worker.address])
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
    assert only_copy.result(10).tolist() == [0, 1, 2, 3, 4]


def test_a_lost_scheduler_is_one_clear_error():
    with local_cluster(1, processes=False) as cluster, distributed.Client(cluster.scheduler_address, timeout=2) as c:
        executor = ClientExecutor(c)
        never = c.submit(int, resources={"absent": 1})
        cluster.close()
        for ask in (lambda: executor.gather([never]), executor.places):
            with pytest.raises(ClusterError, match="Run the job again"):
                ask()


def test_expected_workers_are_awaited_but_not_for_ever(monkeypatch):
    with local_cluster(1, processes=False) as cluster, dask.config.set({"rrelu.expected-workers": 2}):
        with monkeypatch.context() as patch:
            patch.setattr(launch, "_STRAGGLER_SECONDS", 0.2)
            with connect(cluster.scheduler_address, None) as client:
                assert len(client.nthreads()) == 1
        cluster.loop.add_callback(cluster.loop.call_later, 0.5, cluster.scale, 2)
        with connect(cluster.scheduler_address, None) as client:
            assert len(client.nthreads()) == 2


def tls_settings(folder):
    """Dask's configuration for a new self-signed certificate."""
    security = distributed.Security.temporary()
    folder.mkdir()
    (folder / "cert").write_text(security.tls_client_cert)
    (folder / "key").write_text(security.tls_client_key)
    files = {"cert": str(folder / "cert"), "key": str(folder / "key")}
    roles = {f"{role}.{name}": path for role in ("client", "scheduler", "worker") for name, path in files.items()}
    return {f"distributed.comm.tls.{key}": path for key, path in (roles | {"ca-file": files["cert"]}).items()}


def test_tls_comes_from_dasks_configuration(tmp_path):
    ours, theirs = tls_settings(tmp_path / "ours"), tls_settings(tmp_path / "theirs")
    required = {"distributed.comm.require-encryption": True}
    with dask.config.set(ours | required):
        cluster = local_cluster(1, processes=False)
    host = cluster.scheduler_address.removeprefix("tls://")

    def join(address, settings):
        with dask.config.set(settings), connect(address, None) as client:
            return client.submit(abs, -1).result()

    with cluster:
        assert join(f"tls://{host}", ours) == join(host, ours) == 1
        for address, settings, error, message in [
            (f"tls://{host}", {}, InputError, "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE"),
            (host, ours | {"distributed.comm.tls.client.key": "absent"}, InputError, "cannot be loaded"),
            (f"tcp://{host}", ours | required, InputError, "Use tls://"),
            (f"tcp://{host}", {}, ClusterError, "refused the connection"),
            (f"tls://{host}", theirs, ClusterError, "refused the connection"),
        ]:
            with pytest.raises(error, match=message):
                join(address, settings)
        assert eventually(lambda: set(cluster.scheduler.clients) == {"fire-and-forget"})
