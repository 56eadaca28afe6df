import itertools
import os
from types import SimpleNamespace

import pytest
import xarray as xr
from kube import Namespace, control_plane, run

from dask_rrelu.data.synthetic import planted

if os.getpid() != 1:
    pytest.exit("These tests make networks and servers. Start them through deploy/tests/run.", returncode=2)

from node import HOST, WORK, Node, count_saves

_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def network():
    run("ip", "-batch", "-", stdin=f"link set lo up\nlink add eth0 type bridge\naddress add {HOST}/24 dev eth0\n")
    run("ip", "link", "set", "eth0", "up")


@pytest.fixture(scope="session")
def api_server(tmp_path_factory, network):
    with control_plane(tmp_path_factory.mktemp("control-plane")):
        yield


@pytest.fixture
def namespace(api_server):
    return Namespace(f"test-{next(_numbers)}")


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """Data, and a model that the installed wheel fitted to it on a local cluster."""
    folder = tmp_path_factory.mktemp("local")
    X, y = planted(40_000, 8)
    data = xr.Dataset({"X": (("sample", "feature"), X), "y": ("sample", y)})
    data.chunk(sample=5000).to_zarr(folder / "data.zarr", consolidated=False)
    variables = {"PATH": "/usr/bin", "HOME": str(folder), "NUMBA_CACHE_DIR": str(folder / "numba")}
    variables |= {"OMP_NUM_THREADS": "1", "DASK_RRELU__CHECKPOINT_INTERVAL": "0"}

    def command(install, *arguments):
        return run(WORK / install / "bin/dask-rrelu", *arguments, cwd=folder, env=variables)

    # A tight tolerance makes the final solve long enough to interrupt.
    options = ["--fpr=0.02", "--set=n_landmarks=256", "--set=tol=1e-7"]
    command("wheel", "fit", "data.zarr", "model.zarr", "--workers=2", "--checkpoint=saves", *options)
    return SimpleNamespace(folder=folder, X=X, options=options, command=command, saves=count_saves(folder / "saves"))


@pytest.fixture
def node(namespace, tmp_path, local):
    with Node(namespace, tmp_path, local.folder / "numba") as node:
        yield node
