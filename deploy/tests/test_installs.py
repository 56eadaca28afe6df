"""The main job, from installs that cannot import the checkout."""

import json
import re
import tomllib

import numpy as np
import pytest
import xarray as xr
import yaml
from kube import DEPLOY, run
from node import WORK

from dask_rrelu import load


@pytest.mark.parametrize("install", ["wheel", "git"])
def test_fit_predict_and_evaluate(local, install):
    where = run(WORK / install / "bin/python", "-c", "import dask_rrelu; print(dask_rrelu)", cwd=local.folder, env={})
    assert str(WORK / install) in where.stdout
    model, out = "model.zarr", f"{install}-predictions.zarr"
    if install == "git":  # the fixture holds the wheel's fit
        model = "git-model.zarr"
        local.command(install, "fit", "data.zarr", model, "--fpr=0.02")
    local.command(install, "predict", model, "data.zarr", out)
    predictions = xr.open_zarr(local.folder / out, consolidated=False)["prediction"]
    np.testing.assert_allclose(predictions, load(local.folder / model).predict(local.X), atol=1e-5)
    result = json.loads(local.command(install, "evaluate", model, "data.zarr", "--json").stdout)
    assert result["false_positive_rate"]["value"] < 0.02
    assert result["positive_loss"]["value"] < 0.2 * result["zero_predictor_loss"]


def test_the_dockerfile_and_the_chart_agree_with_pyproject():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE))
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    needed = {"pyproject.toml", "constraints.txt", "dask_rrelu", project["readme"], *project.get("license-files", [])}
    assert set(copied.split()) == set(admitted) == needed
    assert yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())["appVersion"] == project["version"]
