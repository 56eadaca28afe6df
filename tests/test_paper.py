"""The paper's systems from end to end: its two inequalities, the examples, and the command line."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.reliability import EPSILON, LABELS, compare
from dask_rrelu import load, open_data
from dask_rrelu.cli import main
from tests.helpers import as_dataset, write_store

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples/paper"


@pytest.mark.parametrize("labels", LABELS)
def test_both_inequalities_hold_where_the_zero_predictor_fails(labels):
    results = compare(5, labels, n_rows=1000)
    assert max(results["ReliableReLU"]) <= EPSILON < results["zero"][1]
    if labels == "adversarial":
        assert results["Alphatron, cut"][0] > EPSILON
    else:  # the peers do learn
        assert results["GLMtron"][1] < 0.005 and results["Alphatron"][1] < 0.005


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs a script on a few rows, and returns its variables."""

    def run(name, n_rows=500):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr("sys.argv", [name, str(n_rows)])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
        return variables

    return run


def test_the_approximation_example(example):
    found = example("approximation")
    assert all(100 * least.n_rows < worst.n_rows for least, worst in zip(found["bounds"], found["worst"], strict=True))


def test_the_reliable_relu_example(example):
    reliable, least_squares = example("reliable_relu")["rates"]
    assert reliable < 0.01 and least_squares > 0.1


def test_the_reconstruction_example(example):
    errors = example("reconstruction")["errors"]
    assert errors["absolute"] < 0.01 < errors["squared"]


def test_the_correlation_example(example):
    found = example("correlation")
    assert found["model"].correlation_ >= found["by_direction"].max() - 0.1 > 0


def test_networks_are_learned_agnostically_and_reliably(example):
    found = example("networks")
    assert len(found["errors"]) == 3 and max(found["errors"].values()) < 0.05
    assert found["false_positives"] <= 0.025 and np.mean(found["truth"] == 0) > 0.2


def test_the_max_affine_example(example):
    assert sorted(example("max_affine")["tariff"].coef_["kWh"]) == pytest.approx([0, 0.15, 0.4], abs=0.03)


def test_the_single_index_example(example):
    found = example("single_index")
    assert (found["prelu"].slope_, *found["transfer"].clip_) == pytest.approx((0.2, 0, 1), abs=0.04)


def test_larger_conjunctions_need_more_rows(example):
    errors = example("hardness", 400)["errors"]
    assert errors[1][-1] == errors[2][-1] == 0 < errors[4][-1] < 0.15
    assert np.all(np.diff([np.mean(errors[k]) for k in (1, 2, 4)]) > 0)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("MaxAffineRegressor", "--set n_pieces=2 --set n_terms=2"),
        ("ParametricReLU", "--set slope=0 --set loss=Huber(0.5)"),
        ("PiecewiseLinearTransfer", "--set clip=(0,2)"),
        ("ReLUCorrelation", "--set epsilon=0.1"),
    ],
)
def test_each_model_fits_saves_and_evaluates_from_the_command_line(
    kind, settings, cluster, train, tmp_path, monkeypatch
):
    def run(line):
        result = CliRunner().invoke(main, [*line.split(), "--scheduler", cluster.scheduler_address])
        assert result.exit_code == 0, (result.output, result.exception)
        return result.stdout

    monkeypatch.chdir(tmp_path)
    X = train[0][:1000]
    y = X[:, 0].clip(min=0)
    write_store("data.zarr", as_dataset(X, y))
    printed = run(f"fit data.zarr model.zarr --model {kind} {settings}")
    model = load("model.zarr")
    assert type(model).__name__ == kind and model.summary() in printed
    run("predict model.zarr data.zarr out.zarr")
    predictions = open_data("out.zarr")["prediction"].values
    result = json.loads(run("evaluate model.zarr data.zarr --json --report report.html"))
    assert result["positive_loss"]["value"] == pytest.approx(np.mean((predictions - y) ** 2), abs=1e-12)
    if kind == "ReLUCorrelation":
        assert np.mean(predictions * y) == pytest.approx(model.correlation_)
    else:
        assert predictions == pytest.approx(y, abs=1e-3) and "f0" in printed


def test_the_manuals_example_prints_what_it_says():
    names = {}
    exec((ROOT / "docs/paper.md").read_text().split("```python")[1].split("```")[0], names)
    assert np.c_[names["model"].coef_, names["model"].intercept_] == pytest.approx(
        np.array([[0.4, -150], [0, 30]]), abs=1e-3
    )
