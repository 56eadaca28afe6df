"""Data, models and predictions on a real S3 server: moto's, on loopback."""

import logging
import pickle

import dask
import fsspec
import numpy as np
import pytest
import s3fs
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer

from dask_rrelu import ReliableRegressor, load
from dask_rrelu.data import outputs
from dask_rrelu.data.stores import open_data
from dask_rrelu.storage.locations import Location
from dask_rrelu.storage.predictions import write_predictions
from tests.helpers import QUICK, as_dataset, write_store

SECRET = "not-a-real-secret"


@pytest.fixture(scope="module")
def s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": SECRET}
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("NO_PROXY", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        fs = fsspec.filesystem("s3", use_listings_cache=False)
        fs.mkdir("bucket")
        yield fs
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def crash(*args, **kwargs):
    raise SystemExit


def predictions_to(url, values):
    write_predictions(Location(url), xr.DataArray(values, dims="sample", name="prediction").chunk(2), dask.compute)


def test_fit_from_s3_and_keep_no_credential(s3, train, model):
    data = open_data(write_store("s3://bucket/train.zarr", as_dataset(*train), rows=2000))
    fitted = ReliableRegressor(**QUICK, checkpoint="s3://bucket/progress").fit(data, "y")
    assert fitted.certificate_ == model.certificate_
    fitted.save("s3://bucket/fitted.zarr")
    assert np.array_equal(load("s3://bucket/fitted.zarr").predict(train[0]), model.predict(train[0]))
    assert SECRET.encode() not in b"".join([pickle.dumps(data), *s3.cat(s3.find("bucket")).values()])
    s3.rm("bucket/train.zarr/y/c/1")
    with pytest.raises(ValueError, match="lacks 1 of its 2 chunks"):
        open_data("s3://bucket/train.zarr").y.compute()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_on_s3(s3, train, model, suffix):
    frame = as_dataset(*train).X.to_pandas()[:50]
    getattr(frame, f"to_{suffix}")(f"s3://bucket/rows.{suffix}", index=False)
    data, out = open_data(f"s3://bucket/rows.{suffix}"), Location(f"s3://bucket/out.{suffix}")
    outputs.write_predictions(out, data, [], model.predict(data))
    outputs.check_predictions_target(out, [])
    written = open_data(out.url)
    values = written.labels(written.describe(["prediction"])["prediction"])
    np.testing.assert_allclose(values, model.predict(frame), atol=1e-5)
    assert SECRET.encode() not in pickle.dumps(data)


def test_a_crash_while_replacing_a_model_keeps_the_old_one(s3, model, monkeypatch):
    model.save(url := "s3://bucket/model.zarr")
    n_objects = len(s3.find(url))
    model.save(url)
    assert len(s3.find(url)) == n_objects
    with monkeypatch.context() as patch:
        patch.setattr(zarr.Group, "create_array", crash)
        patch.setattr(Location(url).fs, "rm", crash)  # a killed process cleans nothing up
        for target in (url, "s3://bucket/never.zarr"):
            with pytest.raises(SystemExit):
                model.save(target)
    assert load(url).certificate_ == model.certificate_
    with pytest.raises(ValueError, match="no model at"):
        load("s3://bucket/never.zarr")
    model.save("s3://bucket/never.zarr")


def test_predictions_are_old_absent_or_new(s3, monkeypatch):
    predictions_to(url := "s3://bucket/out.zarr", [1.0, 2, 3, 4, 5])
    with pytest.raises(SystemExit):
        write_predictions(Location(url), xr.DataArray([9.0], dims="sample", name="prediction").chunk(), crash)
    assert xr.open_zarr(url, consolidated=False).prediction.values.tolist() == [1, 2, 3, 4, 5]
    fs = Location(url).fs
    copy = fs.copy
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(fs, "copy", lambda old, new, **options: crash(copy(old[:2], new[:2])))
        predictions_to(url, [6.0, 7, 8])
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(url, consolidated=False)
    predictions_to(url, [0.0, 0, 8])
    assert xr.open_zarr(url, consolidated=False).prediction.values.tolist() == [0, 0, 8]


def test_bad_remote_paths(s3, model):
    s3.pipe("bucket/mine/notes.txt", b"mine")
    with pytest.raises(ValueError, match="left alone"):
        model.save("s3://bucket/mine")
    with pytest.raises(ValueError, match="no bucket 'absent'"):
        model.save("s3://absent/model.zarr")
    for url in (f"s3://dummy:{SECRET}/more@bucket/m.zarr", f"s3://bucket/m.zarr?Signature={SECRET}"):
        with pytest.raises(ValueError, match=r"s3://bucket/m\.zarr holds a password or a query") as caught:
            open_data(url)
        assert SECRET not in str(caught.value)
