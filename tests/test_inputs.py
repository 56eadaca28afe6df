import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from dask_rrelu import KernelRegressor, ReliableRegressor, evaluate
from dask_rrelu.data.stores import open_data
from tests.helpers import QUICK, as_dataset, grid

SMALL = QUICK | {"n_landmarks": 32}


def chunks(n):
    return st.lists(st.integers(0, n), max_size=5).map(lambda cuts: tuple(np.diff([0, *sorted(cuts), n]).tolist()))


@given(chunks(4000), chunks(6), chunks(4000))
def test_chunking_does_not_change_the_model(train, rows, columns, label_rows):
    X, y = train
    lazy = da.from_array(X, (rows, columns))
    model = ReliableRegressor(**SMALL).fit(lazy, da.from_array(y, (label_rows,)))
    assert np.array_equal(model.predict(lazy).compute(), ReliableRegressor(**SMALL).fit(X, y).predict(X))


def test_unknown_chunk_sizes(train):
    X, y = (da.from_array(values, 700) for values in train)
    kept = train[0][:, 0] > -0.5
    model = ReliableRegressor(**SMALL).fit(X[X[:, 0] > -0.5], y[X[:, 0] > -0.5])
    assert model.certificate_ == ReliableRegressor(**SMALL).fit(train[0][kept], train[1][kept]).certificate_


def test_predict_is_lazy_and_keeps_chunks_and_coordinates(model, fresh):
    data = as_dataset(*fresh, sample=np.arange(6000) * 2).chunk(sample=2500)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        from_array, from_dataset = model.predict(data.X.data), model.predict(data)
    assert from_array.chunks == from_dataset.chunks == ((2500, 2500, 1000),)
    assert from_dataset.sample.equals(data.sample)
    assert np.array_equal(from_dataset, model.predict(fresh[0]))


def test_features_are_matched_by_name(train):
    data = as_dataset(*train)
    model = ReliableRegressor(**SMALL).fit(data.X, data.y)
    expected, shuffled = model.predict(train[0]), data.X.isel(feature=[3, 1, 0, 5, 4, 2])
    for X in (shuffled, shuffled.T, shuffled.to_pandas().assign(note="text"), shuffled.to_dataset("feature")):
        assert np.array_equal(model.predict(X), expected)
    with pytest.raises(ValueError, match=r"lacks features.*'f2'"):
        model.predict(shuffled[:, :5])


def test_the_dimension_of_features_is_remembered(train):
    X, y = xr.DataArray(train[0].T, dims=["band", "pixel"]), xr.DataArray(train[1], dims="pixel")
    model = ReliableRegressor(**SMALL).fit(X, y)
    assert np.array_equal(model.predict(X[:, :6]), model.predict(train[0][:6]))


@given(
    st.permutations(["time", "lat", "lon"]),
    st.permutations(["a", "b", "c", "rain"]),
    st.integers(30, 240),
    st.integers(1, 4),
)
def test_grid_order_and_chunks_do_not_change_the_model(dims, names, days, lats):
    plain = grid()
    data = plain[list(names)].transpose(*dims).chunk(time=days, lat=lats)
    model, expected = (ReliableRegressor(**SMALL).fit(d, d.rain) for d in (data, plain))
    assert (model.certificate_.n_groups, model.row_counts_.unlabelled) == (72, 240)
    predictions = model.predict(data)
    assert (predictions.dims, predictions.attrs) == (tuple(dims), {"units": "mm"})
    xr.testing.assert_equal(predictions.transpose("time", "lat", "lon"), expected.predict(plain))
    cell = plain.isel(time=7, lat=2, lon=3)
    row = [[float(cell[name]) for name in model.feature_names_in_]]
    assert model.predict_raw(data).isel(time=7, lat=2, lon=3) == model.predict_raw(row)[0]


def test_groups_come_from_coordinates(train):
    day, station = np.arange(4000) // 10, np.arange(4000) % 300
    data = as_dataset(*train, day=day, serial=np.arange(4000))
    found = ReliableRegressor(**SMALL).fit(data.X, data.y)
    assert found.certificate_ == ReliableRegressor(**SMALL).fit(*train, groups=day.astype(float)).certificate_
    assert not found.certificate_.exact
    assert ReliableRegressor(**SMALL).fit(data.X, data.y, groups=False).certificate_.exact
    both = as_dataset(*train, day=day, station=station)
    with pytest.raises(ValueError, match="'day', 'station'"):
        ReliableRegressor(**SMALL).fit(both.X, both.y)


def test_misaligned_labels_are_refused(train):
    data = as_dataset(*train, sample=np.arange(4000))
    with pytest.raises(ValueError, match="different coordinates"):
        ReliableRegressor(**SMALL).fit(data.X, data.y[::-1])
    with pytest.raises(ValueError, match="different orders"):
        ReliableRegressor(**SMALL).fit(pd.DataFrame(train[0]), pd.Series(train[1])[::-1])


def test_missing_features(train):
    X, y = train[0].copy(), train[1]
    X[::7, 1] = np.nan
    model = ReliableRegressor(random_state=0).fit(X, y)
    rows = np.tile(X[1], (3, 1))
    rows[1, 1] = rows[2, 2] = np.nan
    assert np.isnan(model.predict(rows)).tolist() == [False, False, True]


def spoilt(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[:-1]), "4,000 rows, but y has 3,999"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X[:, 0], y), "Reshape"),
        (lambda X, y: (spoilt(X, (2345, 3), np.inf), y), "Column 3 of X is inf in row 2345"),
        (lambda X, y: (X, spoilt(y, 3000, np.inf)), "'y' is inf in row 3000"),
        (lambda X, y: (X, spoilt(y, 17, -2)), "'y' is -2 in row 17"),
        (lambda X, y: (X, 0 * y), "0 in all 4,000 rows"),
        (lambda X, y: (X, y + 1), "has 0 zero rows"),
        (lambda X, y: (X, y * np.nan), "No row can be used"),
        (lambda X, y: (X, y, spoilt(1 + y, 5, -1)), "sample_weight is -1 in row 5"),
        (lambda X, y: (X, y, None, spoilt(y, 9, np.nan)), "Row 9 has a label but no group"),
        (lambda X, y: (spoilt(X, 1234, 1), y), "Row 1234 has norm 2.449"),
        (lambda X, y: (spoilt(X, slice(50), np.nan), y), "has NaN, but sphere='given'"),
        (lambda X, y: (X.astype(str), y), "expected real numbers"),
    ],
)
@pytest.mark.parametrize("lazy", [False, True])
def test_bad_data_is_refused(train, spoil, message, lazy):
    arrays = [da.from_array(a, 900) if lazy and a is not None else a for a in spoil(*train)]
    with pytest.raises(ValueError, match=message):
        ReliableRegressor(**SMALL).fit(*arrays)


@pytest.mark.parametrize(
    "bad",
    [
        {"fpr": 5},
        {"confidence": 1},
        {"ridge": 0},
        {"ridge": "big"},
        {"kernel": "rbf"},
        {"loss": "l2"},
        {"solver": "sgd"},
        {"sphere": None},
        {"tol": -1},
        {"max_iter": 0},
        {"n_landmarks": 10**6},
        {"zero_weight": 0},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_parameters_are_refused(train, bad):
    ((name, value),) = bad.items()
    with pytest.raises(ValueError, match=f"{name} is {value!r}; expected"):
        ReliableRegressor(**bad).fit(*train)


def test_bad_rows_at_predict_time(model, fresh):
    with pytest.raises(ValueError, match=r"5 features, but .* expecting 6"):
        model.predict(fresh[0][:, :5])
    with pytest.raises(ValueError, match="is -inf in row 4321"):
        model.predict(da.from_array(spoilt(fresh[0], 4321, -np.inf), 1000)).compute()
    assert model.predict(fresh[0][:0]).shape == (0,)


def test_inputs_are_left_unchanged(train):
    X, y = (values.copy() for values in train)
    X.flags.writeable = y.flags.writeable = False
    model = KernelRegressor(clip=(0.1, 0.3), random_state=0).fit(X, y)
    assert (model.predict(X).min(), model.predict(X).max()) == (0.1, 0.3)
    assert evaluate(model, X, y).n_rows == len(y)


def test_zeros_survive_zarr(tmp_path):
    """A fill value of 0, packing with an offset, and stale consolidated metadata."""
    group = zarr.open_group(tmp_path / "plain.zarr", mode="w", zarr_format=2)
    labels = group.create_array("y", data=np.array([0, 1, 0, 2], np.int8), attributes={"_ARRAY_DIMENSIONS": ["sample"]})
    zarr.consolidate_metadata(group.store)
    labels.append(np.array([0, 3], np.int8))
    assert open_data(str(tmp_path / "plain.zarr")).y.values.tolist() == [0, 1, 0, 2, 0, 3]
    packing = {"dtype": "int16", "scale_factor": 0.1, "add_offset": 3.3, "_FillValue": -9999}
    xr.Dataset({"y": ("sample", [0, 0.1, np.nan])}).to_zarr(
        tmp_path / "packed.zarr", encoding={"y": packing}, consolidated=False
    )
    np.testing.assert_allclose(open_data(str(tmp_path / "packed.zarr")).y, [0, 0.1, np.nan], rtol=1e-9, atol=0)
