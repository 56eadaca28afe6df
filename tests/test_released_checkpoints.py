"""A table that format 1's release converted, and checkpoints of fits to it. All but one were cut off at step 2."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_rrelu import MaxAffineRegressor, ReliableRegressor, ReliableReLU, choose_features, open_data
from dask_rrelu.data.inputs import as_table
from dask_rrelu.kernels import Multinomial

FOLDER = Path(__file__).parent / "stores" / "format-1-work"
GIVEN = {"kernel": Multinomial(6), "ridge": 0.01, "sphere": "given", "fpr": None, "tol": 1e-3}
FITS = {
    "dual": ReliableRegressor(**GIVEN, solver="dual", loss="absolute"),
    "landmark": ReliableRegressor(**GIVEN, n_landmarks=40, loss="absolute"),
    "tuned": ReliableRegressor(fpr=0.2, tol=1e-3, loss="absolute"),
    "bounded": ReliableReLU(degree=4, norm_bound=10, solver="dual"),
    "finished": ReliableReLU(degree=4, norm_bound=10),
    "pieces": MaxAffineRegressor(loss="absolute", tol=1e-7),
}


def fit(name, checkpoint):
    data = open_data(FOLDER / "converted.zarr")
    X = choose_features(data, ["a", "b", "c", *["city"] * (name == "tuned")])
    model = FITS[name].set_params(checkpoint=checkpoint, random_state=0).fit(X, "y", groups=False)
    return model, np.asarray(model.predict_raw(data))


def test_a_converted_table_reads_as_its_source():
    paths = FOLDER / "converted.zarr", FOLDER / "source.csv"
    store, source = (as_table(choose_features(open_data(path), categories="code"), "y", groups=None) for path in paths)
    assert store.names == source.names
    for part in ("features", "labels", "groups"):
        np.testing.assert_array_equal(getattr(store, part), getattr(source, part))
    assert open_data(paths[0]).code.values.tolist() == pd.read_csv(paths[1], dtype=str).code.tolist()


@pytest.mark.parametrize("name", FITS)
def test_a_checkpoint_resumes_to_the_model_that_its_release_reached(name, tmp_path):
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    model, scores = fit(name, shutil.copytree(FOLDER / name, tmp_path / name))
    assert model.convergence_.converged
    assert model.convergence_.history[0].seconds == expected["seconds"]  # a fresh start would take another time
    new, old = np.clip([scores[:100], expected["scores"]], 0, None)  # under 0, the loss hardly pins a score down
    assert np.abs(new - old).mean() < 0.02 * old.std()
