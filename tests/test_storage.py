import json
import subprocess
import sys

import numpy as np
import pytest
import zarr

from dask_rrelu import KernelRegressor, ReliableRegressor, load
from dask_rrelu.kernels import Polynomial
from dask_rrelu.losses import Huber
from dask_rrelu.storage import codec, models
from tests.helpers import as_dataset, contents, write_store


@pytest.mark.parametrize(
    "estimator",
    [
        ReliableRegressor(random_state=0),
        KernelRegressor(kernel=Polynomial([1, 2]), loss=Huber(1), clip=(0, np.inf), random_state=0),
    ],
    ids=["reliable", "agnostic"],
)
@pytest.mark.parametrize("remote", [False, True])
def test_round_trip(estimator, remote, train, fresh, tmp_path):
    data, path = as_dataset(*train), f"memory://{tmp_path.name}/m.zarr" if remote else tmp_path / "new" / "m.zarr"
    estimator.fit(data, data.y).save(path)
    estimator.save(path)  # over an earlier model
    loaded = load(path)
    assert np.array_equal(loaded.predict(fresh[0]), estimator.predict(fresh[0]))
    assert loaded.get_params() == estimator.get_params()
    assert (loaded.convergence_, loaded.tuning_, loaded.summary()) == (
        estimator.convergence_,
        estimator.tuning_,
        estimator.summary(),
    )
    assert loaded.feature_importances_.equals(estimator.feature_importances_)


def test_nothing_but_a_model_is_overwritten(model, train, tmp_path):
    write_store(tmp_path / "data.zarr", as_dataset(*train))
    (tmp_path / "file").write_text("mine")
    model.save(tmp_path / "annotated.zarr")
    (tmp_path / "annotated.zarr" / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for name in ("data.zarr", "file", "annotated.zarr", "."):
        with pytest.raises(ValueError, match="left alone"):
            model.save(tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_damage_to_any_file_is_noticed_or_harmless(model, fresh, tmp_path, damage):
    model.save(tmp_path / "m.zarr")
    refused = 0
    for path, content in contents(tmp_path).items():
        if not content:
            continue
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        path.unlink() if damage == "delete" else path.write_bytes(content[:middle] if damage == "truncate" else flipped)
        try:
            assert np.array_equal(load(tmp_path / "m.zarr").predict(fresh[0][:50]), model.predict(fresh[0][:50]))
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        path.write_bytes(content)
    assert refused >= 8


def test_edited_threshold_and_newer_format_are_refused(model, tmp_path):
    model.save(tmp_path / "m.zarr")
    root = zarr.open_group(tmp_path / "m.zarr")
    mark = json.loads(json.dumps(root.attrs["dask_rrelu"]))
    mark["content"]["fitted"]["predictor"]["threshold"] = 0.0
    root.attrs["dask_rrelu"] = mark
    with pytest.raises(ValueError, match="checksum"):
        load(tmp_path / "m.zarr")
    root.attrs["dask_rrelu"] = mark | {"format": 99}
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        load(tmp_path / "m.zarr")


@pytest.mark.parametrize("place", ["parameters", "fitted"])
def test_a_field_from_a_later_release_asks_for_an_upgrade(model, tmp_path, monkeypatch, place):
    def encode(content, arrays):
        form = codec.encode(content, arrays)
        return form | {place: form[place] | {"novelty": 1}}

    with monkeypatch.context() as later:
        later.setattr(models, "encode", encode)
        later.setattr(models, "decode", lambda *args: None)
        model.save(tmp_path / "m.zarr")
    with pytest.raises(ValueError, match=r"newer release\. Upgrade"):
        load(tmp_path / "m.zarr")


def test_a_crash_while_saving_leaves_the_old_model_or_none(model, tmp_path):
    model.save(tmp_path / "m.zarr")
    before = contents(tmp_path / "m.zarr")
    script = """
import os, sys, zarr, dask_rrelu
model, create = dask_rrelu.load("m.zarr"), zarr.Group.create_array
zarr.Group.create_array = lambda *args, **kwargs: (create(*args, **kwargs), os._exit(9))
model.save(sys.argv[1])
"""
    for target in ("m.zarr", "other.zarr"):
        assert subprocess.run([sys.executable, "-c", script, target], cwd=tmp_path).returncode == 9
    assert contents(tmp_path / "m.zarr") == before
    assert not (tmp_path / "other.zarr").exists()
