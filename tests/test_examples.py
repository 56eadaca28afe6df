import runpy
from functools import partial
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from dask_rrelu import ReliableRegressor, load
from dask_rrelu.kernels import Network

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example in an empty folder, and checks that it drew something."""

    def run(name, *arguments):
        result = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](*arguments)
        assert all(ax.has_data() for ax in plt.gcf().axes)
        assert plt.imread(f"{name}.png").std() > 0.05
        return result

    small = partial(ReliableRegressor, kernel=Network(1), n_landmarks=128)  # which spares most of the tuning
    monkeypatch.setattr("dask_rrelu.ReliableRegressor", small)
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    plt.close("all")


def check(result, share_of_zero_predictor):
    assert result.verdict in ("consistent", "inconclusive")
    assert result.positive_loss.value < share_of_zero_predictor * result.zero_predictor_loss


def test_comment_moderation(run):
    result, strict = run("comment_moderation", 6000)
    check(result, 0.3)
    check(strict, 0.5)
    assert strict.false_positive_rate.value < result.false_positive_rate.value
    assert "politics" in Path("comment_moderation.html").read_text("utf-8")


def test_rain_grid(run):
    result = run("rain_grid", 450, 5)
    check(result, 0.4)
    assert result.n_unlabelled and "False positives by place" in Path("rain_grid.html").read_text("utf-8")


def test_out_of_core(run, client):
    check(run("out_of_core", 3, 1500, 128), 0.6)
    assert [path.name for path in Path().iterdir()] == ["out_of_core.png"]


def test_remote_cluster(run, cluster):
    check(run("remote_cluster", cluster.scheduler_address, 2400), 0.4)
    assert load("remote_cluster.zarr").certificate_.fpr == 0.01
