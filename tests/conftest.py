import distributed
import pytest
from hypothesis import HealthCheck, settings

from dask_rrelu import ReliableRegressor
from dask_rrelu.cli.forkserver import forkserver
from dask_rrelu.cluster.launch import local_cluster
from dask_rrelu.data.synthetic import planted
from tests.helpers import QUICK

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes. Nothing uses them unless a test asks for `client` or passes their address."""
    with forkserver(), local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture(scope="session")
def train():
    return planted(4000, 6)


@pytest.fixture(scope="session")
def fresh():
    return planted(6000, 6, seed=1)


@pytest.fixture(scope="session")
def model(train):
    """Shared, so copy it before calibrating."""
    return ReliableRegressor(**QUICK).fit(*train)
