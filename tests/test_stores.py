"""Zarr and NetCDF as they come: each way in which they read wrongly without an error."""

import shutil
import zipfile
from functools import partial

import dask.array as da
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.stores import open_data
from tests.helpers import as_dataset, grid

X = np.random.default_rng(0).random((3000, 3), np.float32)
Y = np.arange(3000) % 3
OPENERS = pytest.mark.parametrize(
    "opener", [open_data, xr.open_zarr, partial(xr.open_zarr, chunks=None)], ids=["open_data", "xarray", "no dask"]
)
pytestmark = pytest.mark.filterwarnings("ignore:.*onsolidated")


def rows(data, label="y"):
    table = as_table(data, label)
    return np.asarray(table.features), np.asarray(table.labels)


def assert_whole(data):
    features, labels = rows(data)
    assert np.array_equal(features, X)
    assert np.array_equal(labels, Y)


def write(path, layout, y=Y):
    sharded = {"X": {"chunks": (250, 3), "shards": (1000, 3)}, "y": {"chunks": (250,), "shards": (1000,)}}
    options = {"v2": {"zarr_format": 2}, "v3": {}, "sharded": {"encoding": sharded}}[layout]
    as_dataset(X, y).chunk(sample=1000).to_zarr(path, **options)
    return path


def chunk_file(store, name):
    return sorted(path for path in (store / name).rglob("*") if path.is_file() and "z" not in path.name)[1]


@OPENERS
@pytest.mark.parametrize("layout", ["v2", "v3", "sharded"])
@pytest.mark.parametrize("name", ["X", "y"])
def test_a_lost_or_short_chunk_does_not_pass_for_data(opener, layout, name, tmp_path):
    store = write(tmp_path / "d.zarr", layout)
    assert_whole(opener(store))
    chunk = chunk_file(store, name)
    chunk.write_bytes(chunk.read_bytes()[:-9])
    with pytest.raises((ValueError, RuntimeError), match=r"cut short|cannot be read|decompression|checksum"):
        rows(opener(store))
    chunk.unlink()
    with pytest.raises(ValueError, match=f"'{name}'.* lacks 1 of its 3 chunks"):
        rows(opener(store))


def test_a_lost_chunk_under_from_zarr(tmp_path):
    chunk_file(store := write(tmp_path / "d.zarr", "v3"), "y").unlink()
    for labels in (da.from_zarr(store / "y"), zarr.open_array(store / "y")):
        with pytest.raises(ValueError, match="lacks 1 of its 3 chunks"):
            as_table(X, labels)


def test_chunks_of_zeros_are_read_on_request(tmp_path):
    store = write(tmp_path / "d.zarr", "v3", np.sort(Y))
    with pytest.raises(ValueError, match=r"only the fill value 0.*--absent-chunks fill"):
        rows(open_data(store))
    assert np.array_equal(rows(open_data(store), None)[0], X)  # a prediction needs no labels
    assert np.array_equal(rows(open_data(store, absent_chunks="fill"))[1], np.sort(Y))


@pytest.mark.parametrize(("share", "chunk", "lost"), [(0.01, 100, 1), (0.3, 1499, 2)], ids=["rare", "short last chunk"])
def test_a_lost_chunk_is_refused_even_where_an_empty_one_is_likely(share, chunk, lost, tmp_path):
    y = (np.random.default_rng(0).random(3000) < share) * 1.5
    y[lost * chunk] = 1
    zarr.create_array(tmp_path / "y", data=y, chunks=(chunk,))
    (tmp_path / f"y/c/{lost}").unlink()
    with pytest.raises(ValueError, match=r"lacks \d+ of its"):
        as_table(X, da.from_zarr(tmp_path / "y"))


def test_a_store_that_vanishes_is_not_read_as_fill_values(tmp_path):
    """As for a worker that has no such disk."""
    data = open_data(write(tmp_path / "d.zarr", "v3"), absent_chunks="fill")
    shutil.rmtree(tmp_path / "d.zarr")
    with pytest.raises(ValueError, match="every worker can reach it"):
        rows(data)


@OPENERS
def test_a_masked_tile_is_no_loss_but_an_unwritten_store_is(opener, tmp_path):
    data = grid().chunk(time=120, lat=2)
    data["rain"] = data.rain.where(data.lat > 0.15)
    data.to_zarr(tmp_path / "sea.zarr")
    assert zarr.open_array(tmp_path / "sea.zarr/rain").nchunks_initialized == 2
    np.testing.assert_array_equal(rows(opener(tmp_path / "sea.zarr"), "rain")[1], data.rain.values.ravel())
    data.to_zarr(tmp_path / "unwritten.zarr", compute=False)
    with pytest.raises(ValueError, match="lacks 4 of its 4 chunks"):
        rows(opener(tmp_path / "unwritten.zarr"), "rain")


def plain_v2(path, y):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("X", data=X + 1, fill_value=None, attributes={"_ARRAY_DIMENSIONS": ["sample", "feature"]})
    group.create_array("y", data=y, attributes={"_ARRAY_DIMENSIONS": ["sample"]})
    zarr.consolidate_metadata(group.store)
    return group


@OPENERS
def test_a_fill_value_of_zero_and_packing_keep_zeros(opener, tmp_path):
    plain_v2(tmp_path / "plain.zarr", Y)
    assert np.array_equal(rows(opener(tmp_path / "plain.zarr"))[1], Y)
    assert np.array_equal(np.asarray(as_table(X, opener(tmp_path / "plain.zarr").y).labels), Y)
    packing = {"dtype": "int16", "scale_factor": 0.1, "add_offset": 3.3, "_FillValue": -9999}
    y = np.where(Y == 2, np.nan, Y / 10)
    as_dataset(X, y).to_zarr(tmp_path / "packed.zarr", encoding={"y": packing})
    np.testing.assert_allclose(rows(opener(tmp_path / "packed.zarr"))[1], y, rtol=1e-9, atol=0)


def test_what_xarray_has_lost_is_refused(tmp_path):
    group = plain_v2(store := tmp_path / "d.zarr", Y.astype(float))
    with pytest.raises(ValueError, match=r"every 0 in 'y' as NaN.*open_data"):
        rows(xr.open_zarr(store))
    for name, more in (("X", X[:2]), ("y", np.array([0.0, 5.0]))):
        group[name].append(more)
    with pytest.raises(ValueError, match="consolidated metadata is stale"):
        rows(xr.open_zarr(store, mask_and_scale=False))
    assert rows(open_data(store))[1].tolist() == [*Y, 0, 5]


@pytest.mark.parametrize("layout", ["v2", "sharded"])
@pytest.mark.parametrize("with_folder", [False, True])
def test_zipped(layout, with_folder, tmp_path):
    store = write(tmp_path / "d.zarr", layout)
    with zipfile.ZipFile(tmp_path / "d.zarr.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in store.rglob("*"):
            archive.write(path, path.relative_to(tmp_path if with_folder else store))
    assert_whole(open_data(tmp_path / "d.zarr.zip"))


def test_a_zipped_table_is_not_taken_for_a_store(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a,y\n1,0\n")
    with pytest.raises(ValueError, match=r"holds no Zarr store.*Unpack it"):
        open_data(tmp_path / "t.zip")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_without_dimension_names(zarr_format, tmp_path):
    group = zarr.open_group(tmp_path / "d.zarr", mode="w", zarr_format=zarr_format)
    for name, values in {"X": X, "y": Y, "feature_names": np.array(["a", "b", "c"]), "notes": np.ones(7)}.items():
        group.create_array(name, data=values)
    assert_whole(data := open_data(tmp_path / "d.zarr"))
    assert as_table(data).names.features == ("a", "b", "c")
    assert np.array_equal(rows(open_data(tmp_path / "d.zarr/X"), None)[0], X)
    group.create_array("rain", data=np.ones((2, 2, 2)))
    with pytest.raises(ValueError, match=r"'rain'.* dimensions have no names"):
        open_data(tmp_path / "d.zarr")


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf(file_format, tmp_path):
    data, path = grid(), tmp_path / "grid.nc"
    data.to_netcdf(path, format=file_format)
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("partly", "f4", ("time",))[:100] = 1  # the rest holds the library's 9.97e36
    opened = open_data(path)
    xr.testing.assert_identical(opened.drop_vars("partly"), data)
    assert int(opened.partly.isnull().sum()) == 140
    (tmp_path / "short.nc").write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ValueError, match="cannot be read as NetCDF"):
        open_data(tmp_path / "short.nc")


def test_a_time_in_months_groups_the_rows(tmp_path):
    grid().assign_coords(time=("time", np.arange(240), {"units": "months since 2000-01-01"})).to_netcdf(
        tmp_path / "g.nc"
    )
    table = as_table(open_data(tmp_path / "g.nc"), "rain", groups=None)
    assert np.array_equal(np.asarray(table.groups), np.arange(4800) // 20)
