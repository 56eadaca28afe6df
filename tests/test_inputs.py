import tracemalloc
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_rrelu import KernelRegressor, ReliableRegressor, evaluate
from dask_rrelu.data import layout
from dask_rrelu.data.groups import group_keys
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.mapping import map_rows
from tests.helpers import QUICK, as_dataset, grid, relative_loss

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


def test_a_large_chunk_is_predicted_in_several_tasks_and_keeps_its_row_numbers():
    table = as_table(da.from_array(np.arange(200_000.0)[:, None], ((199_000, 1000), 1)))
    sizes = []
    lazy = map_rows(table, lambda features, ids: sizes.append(len(ids)) or features[:, 0] + ids)
    assert lazy.chunks == ((199_000, 1000),)
    assert np.array_equal(lazy.compute(), 2 * np.arange(200_000))
    assert (len(sizes), sum(sizes)) == (8, 200_000)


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


@pytest.mark.parametrize("chunk", [1, 4000], ids=["tiny chunks", "one chunk"])
def test_rows_sorted_by_label(train, fresh, chunk):
    X, y = (values[np.argsort(train[1])] for values in train)
    model = ReliableRegressor(**SMALL).fit(da.from_array(X, (chunk, -1)), da.from_array(y, 4 * chunk))
    assert model.certificate_ == ReliableRegressor(**SMALL).fit(X, y).certificate_
    assert relative_loss(model, *fresh) < 0.25


def test_sparse_input(model, fresh):
    X = np.where(abs(fresh[0]) > 0.3, fresh[0], 0)[:100]
    lazy = da.from_array(X, 30).map_blocks(scipy.sparse.csr_array, meta=scipy.sparse.csr_array((0, 0), dtype=X.dtype))
    for sparse in (scipy.sparse.coo_matrix(X), scipy.sparse.dok_array(X), lazy):
        np.testing.assert_allclose(model.predict_raw(sparse), model.predict_raw(X), atol=1e-5)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (scipy.sparse.coo_array((10**6, 10**4)), "at most 250,000,000 values"),
        (da.zeros((10**6, 20_001)), "20,000 at most"),
        (pd.DataFrame({"emb": [np.zeros(20_001)]}), "20,000 at most"),
        (pd.DataFrame(np.zeros((1, 20_001))).add_prefix("c"), "20,000 at most"),
    ],
    ids=["sparse", "wide", "long lists", "many columns"],
)
def test_limits(X, message):
    with pytest.raises(ValueError, match=message):
        as_table(X)


@settings(max_examples=12)
@given(
    st.permutations(["time", "lat", "lon"]), st.integers(1, 6), st.integers(1, 5), st.sampled_from([18, 60, 250, 10**6])
)
def test_every_cell_keeps_its_place_however_blocks_are_cut(dims, days, lons, block_values):
    """With variables of fewer dimensions, and with one that has a dimension of its own."""
    plain = grid().isel(time=slice(6))[["a", "rain"]]
    plain["height"] = plain.lat * 7 + plain.lon
    plain["wind"] = (plain.a.isel(lon=0, drop=True) + xr.DataArray([1, 2], {"level": [500.0, 850.0]})).T
    data = plain.transpose(*dims, ...).chunk(time=days, lon=lons)
    with mock.patch.object(layout, "_BLOCK_VALUES", block_values):
        table = as_table(data, "rain", groups=None)
        again = as_table(data.isel(level=[1, 0]), known=table.names)
    assert table.names.features == ("a", "height", "lat", "lon", "wind[500]", "wind[850]")
    cells = plain.sel(level=500, drop=True).to_dataframe(["time", "lat", "lon"]).reset_index()
    expected = cells.assign(upper=plain.wind.sel(level=850).values.T.repeat(5))
    for features in (table.features, again.features):
        np.testing.assert_array_equal(features, expected[["a", "height", "lat", "lon", "wind", "upper"]])
    np.testing.assert_array_equal(table.groups, cells.time)
    xr.testing.assert_equal(table.restore(table.labels, {}), data.rain)


def test_a_vast_grid_takes_no_memory_and_few_tasks():
    dims, shape = ("time", "lat", "lon"), (400, 500, 500)
    coords = {"time": pd.date_range("2001-01-01", periods=400), "lat": np.arange(500.0), "lon": np.arange(500.0)}
    data = xr.Dataset({name: (dims, da.zeros(shape, chunks=(10, 250, 250))) for name in ("a", "rain")}, coords)
    tracemalloc.start()
    table = as_table(data, "rain", groups=None)
    restored = table.restore(map_rows(table, np.add), {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table.n_rows, restored.shape) == (10**8, shape)
    assert peak < 10**7  # a tenth of a byte a cell
    assert len(restored.data.dask) < 2000


def test_a_climate_calendar_groups_by_day_and_bounds_are_no_features():
    data = grid().assign_coords(time=xr.date_range("2001-02-28", periods=240, freq="6h", calendar="360_day"))
    data = data.assign(time_bnds=(("time", "ends"), np.zeros((240, 2))), crs=0)
    data.time.attrs["bounds"] = "time_bnds"
    table = as_table(data, "rain", groups=None)
    assert table.names.features == ("a", "b", "c", "lat", "lon")
    assert np.array_equal(table.groups - table.groups[0], np.arange(4800) // 80)


def test_a_grid_that_the_user_stacked():
    data = grid().stack(cell=["time", "lat", "lon"])
    with pytest.raises(ValueError, match="grouped by 'time', 'lat', 'lon'"):
        as_table(data, "rain", groups=None)
    table = as_table(data, "rain", groups="time")
    xr.testing.assert_equal(table.restore(table.labels, {}).unstack(), grid().rain)


def test_one_gridded_feature_is_told_how_to_be_passed():
    data = grid()
    with pytest.raises(ValueError, match=r"pass X\.to_dataset\(\)"):
        as_table(data.a, data.rain)
    assert as_table(data.a.to_dataset(), data.rain).names.features == ("a", "lat", "lon")


def test_variables_are_never_matched_by_position(model, train):
    with pytest.raises(ValueError, match="have no order"):
        model.predict(as_dataset(*train).X.to_dataset("feature"))


def test_group_keys_keep_the_order_of_fractions():
    assert (np.diff(group_keys(np.array([-1.5, -1, -0.25, 0, 0.5, 1, 1.5]), fractional=True).astype(object)) > 0).all()
