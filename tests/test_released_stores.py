"""Each store lies beside rows, and the predictions that the release which wrote it made for them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_rrelu import load
from dask_rrelu.estimators.loading import ESTIMATORS

STORES = sorted((Path(__file__).parent / "stores").glob("*.zarr"))


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.stem)
def test_stores_of_every_format_predict_as_they_did(store):
    expected = json.loads(store.with_suffix(".json").read_text())
    model, rows = load(store), expected["X"]
    X = pd.DataFrame(rows) if isinstance(rows[0], dict) else np.array(rows, float)
    np.testing.assert_allclose(model.predict(X), expected["predict"], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(model.predict_raw(X), expected["predict_raw"], atol=1e-6)


def test_every_estimator_has_a_store():
    assert {type(load(store)).__name__ for store in STORES} == set(ESTIMATORS)
