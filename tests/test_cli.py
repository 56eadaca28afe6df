import json
import os
import signal
import socket
import subprocess
import sys
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import xarray as xr
from click.testing import CliRunner

from dask_rrelu import evaluate, load
from dask_rrelu.cli import applying, main
from dask_rrelu.cluster import launch
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators.loading import ESTIMATORS
from dask_rrelu.kernels import Multinomial
from dask_rrelu.losses import Huber
from dask_rrelu.storage.locations import Location
from tests.helpers import as_dataset, claims, contents, eventually, grid, write_store

QUICK = "--set kernel=Multinomial(4) --set ridge=0.1 --set sphere=given"
PROGRAM = [sys.executable, "-m", "dask_rrelu"]


@pytest.fixture
def run(cluster, tmp_path, monkeypatch, train, fresh, model):
    """Runs a command in a folder that holds train.zarr, test.zarr and model.zarr."""
    monkeypatch.chdir(tmp_path)
    write_store("train.zarr", as_dataset(*train))
    write_store("test.zarr", as_dataset(*fresh).assign(side=("sample", fresh[0][:, 0] > 0)))
    model.save("model.zarr")

    def run(line, status=0):
        result = CliRunner().invoke(
            main, [*line.split(), *(["--scheduler", cluster.scheduler_address] * ("--scheduler" not in line))]
        )
        assert result.exit_code == status, (result.output, result.exception)
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result

    return run


def test_fit_calibrate_predict_evaluate(run, fresh):
    fitted = run("fit train.zarr m.zarr --fpr 0.02")
    assert "Chose Network" in fitted.stdout or "Chose Polynomial" in fitted.stdout
    assert "at most 2% of zero rows" in fitted.stdout
    assert "kernel values/s" in fitted.stderr
    run("calibrate m.zarr test.zarr strict.zarr --fpr 0.005")
    assert (load("m.zarr").certificate_.fpr, load("strict.zarr").certificate_.fpr) == (0.02, 0.005)
    for _ in range(2):
        run("predict m.zarr test.zarr out.zarr")
    assert np.array_equal(xr.open_zarr("out.zarr", consolidated=False).prediction, load("m.zarr").predict(fresh[0]))
    printed, expected = (
        json.loads(run("evaluate m.zarr test.zarr --json --by side").stdout),
        evaluate(load("m.zarr"), *fresh),
    )
    assert printed["false_positive_rate"] == vars(expected.false_positive_rate)
    assert printed["positive_loss"]["value"] < 0.1 * printed["zero_predictor_loss"]
    assert list(printed["segments"]) == ["False", "True"]
    assert "False positives:" in run("evaluate m.zarr test.zarr").stdout


def test_predict_scores_each_chunk_once_and_counts_what_it_wrote(tmp_path, capsys):
    def scored(values):
        (tmp_path / f"call-{uuid4()}").touch()
        return values

    values = da.from_array(np.array([0, 2, np.nan, 1, 0, 3]), 2).map_blocks(scored, meta=np.empty(0))
    applying.write_grid(xr.DataArray(values, dims="sample", name="prediction"), Location(tmp_path / "out.zarr"))
    assert len(list(tmp_path.glob("call-*"))) == 3
    assert "3 are positive. 1 are NaN" in capsys.readouterr().out


def test_settings_features_and_weights(run, train):
    data = (
        as_dataset(*train)
        .X.to_dataset("feature")
        .assign(amount=("sample", train[1]), w=("sample", np.arange(4000) % 2))
    )
    write_store("columns.zarr", data)
    common = f"--model kernelregressor --set loss=Huber(width=2) --seed 3 {QUICK} --features f4,f1"
    run(f"fit columns.zarr a.zarr --target amount --weight w {common}")
    run(f"fit train.zarr b.zarr {common}")
    a, b = load("a.zarr"), load("b.zarr")
    assert (a.loss, a.kernel, a.random_state, a.row_counts_.weightless) == (Huber(2), Multinomial(4), 3, 2000)
    assert list(a.feature_names_in_) == list(b.feature_names_in_) == ["f4", "f1"]
    assert "Mean squared error" in run("evaluate a.zarr test.zarr").stdout
    run("predict b.zarr columns.zarr out.zarr")
    assert np.array_equal(xr.open_zarr("out.zarr", consolidated=False).prediction, b.predict(train[0][:, [4, 1]]))


def test_a_grid_with_chosen_features_and_a_checkpoint(run, tmp_path):
    data = grid()
    write_store("grid.zarr", data.chunk(time=100))
    line = f"fit grid.zarr m.zarr --target rain --features b,lat,a --checkpoint progress {QUICK}"
    for _ in range(2):
        run(line)
    assert any((tmp_path / "progress").iterdir())
    run("predict m.zarr grid.zarr out.zarr")
    written, model = xr.open_zarr("out.zarr", consolidated=False).prediction, load("m.zarr")
    assert (list(model.feature_names_in_), model.certificate_.n_groups) == (["b", "lat", "a"], 72)
    xr.testing.assert_identical(written, model.predict(data))
    data.to_netcdf("grid.nc")
    assert json.loads(run("evaluate m.zarr grid.nc --json").stdout)["n_unlabelled"] == 240  # of the fit's label
    run("predict m.zarr grid.nc cells.parquet")
    xr.testing.assert_equal(
        pd.read_parquet("cells.parquet").set_index(["time", "lat", "lon"]).to_xarray().prediction, written
    )
    data.isel(time=3, lat=2, lon=1).to_netcdf("cell.nc")
    run("predict m.zarr cell.nc cell.csv")
    assert pd.read_csv("cell.csv").prediction.tolist() == pytest.approx([float(written[3, 2, 1])])
    assert "other settings (fpr)" in run(f"{line} --fpr 0.1", 1).stderr


def test_tables_from_convert_to_predict(run, tmp_path):
    table = claims(1500).assign(ref=[f"{i:05d}" for i in range(1500)], note="=1+1")
    table.to_csv("t.csv", index=False, sep=";", decimal=",")
    table.drop(columns="y").sample(frac=1, random_state=0).to_parquet("new.parquet", row_group_size=400)
    run("convert t.csv t.zarr --decimal , --drop note")
    quick = "--set kernel=Multinomial(4) --set ridge=0.1"
    run(f"fit t.csv a.zarr --decimal , --drop ref,note {quick}")
    run(f"fit t.zarr b.zarr --drop ref {quick}")
    model = load("a.zarr")
    assert (model.certificate_, model.fitted_.group_name) == (load("b.zarr").certificate_, "day")
    new = pd.read_parquet("new.parquet")
    for out in ("p.csv", "p.csv", "p.parquet", "p.parquet", "p.zarr"):
        run(f"predict a.zarr new.parquet {out} --id ref,note")
    as_csv, as_zarr = pd.read_csv("p.csv", dtype={"ref": str}), xr.open_zarr("p.zarr", consolidated=False)
    for written in (as_csv, pd.read_parquet("p.parquet"), as_zarr):
        assert np.asarray(written.ref).tolist() == new.ref.tolist()
        np.testing.assert_allclose(written.prediction, model.predict(new), atol=1e-4)
    assert (as_csv.note[0], pd.read_parquet("p.parquet").note[0]) == ("'=1+1", "=1+1")
    run("predict b.zarr t.zarr q.csv --id ref")
    assert pd.read_csv("q.csv").ref.tolist() == list(range(1500))
    segments = json.loads(run("evaluate a.zarr t.csv --decimal , --by city --json --report r.html").stdout)["segments"]
    assert "Oslo" in (tmp_path / "r.html").read_text()
    assert {name: part["n_rows"] for name, part in segments.items()} == dict(
        table.city.fillna("missing").value_counts()
    )


def test_predictions_keep_the_blank_rows_of_a_csv(run, model, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c,d,e,f\n0.9,0,0,0,0,0\n,,,,,\n-0.9,0,0,0,0,0\n")
    run("predict model.zarr t.csv p.csv")
    expected = model.predict(np.outer([0.9, np.nan, -0.9], np.eye(6)[0]))
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, expected, atol=1e-5)


@pytest.mark.parametrize(("name", "codec"), [("P.CSV.GZ", "gzip"), ("p.csv.zst", "zstd")])
def test_compressed_predictions_are_written_and_replaced(run, model, fresh, name, codec):
    for _ in range(2):
        run(f"predict model.zarr test.zarr {name}")
    np.testing.assert_allclose(pd.read_csv(pa.input_stream(name, codec)).prediction, model.predict(fresh[0]))


def test_stopping_short_is_said(run):
    assert "STOPPED SHORT" in run(f"fit train.zarr m.zarr {QUICK} --set max_iter=1 --set tol=1e-9").stdout


def spoil(name, index, value):
    def change(data):
        data[name][index] = value
        return data

    return change


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        (None, "fit absent.zarr model.zarr", "no data at absent.zarr"),
        (None, "fit train.zarr/X model.zarr", "no variable 'y'. It has 'X'. Name the label"),
        (None, "fit train.zarr model.zarr --target rain", "no variable 'rain'. It has 'X', 'feature', 'y'"),
        (None, "fit train.zarr model.zarr --features f1,f9", "no feature 'f9'"),
        (None, "fit train.zarr test.zarr", "not a model store, so it was left alone"),
        (None, "fit train.zarr model.zarr --fpr 5", "fpr is 5.0"),
        (None, "fit train.zarr model.zarr --fpr 0.0001", "needs 29,956 held-out zero rows"),
        (None, "fit train.zarr model.zarr --set rigde=1", "no parameter 'rigde'"),
        (None, "fit train.zarr model.zarr --set kernel=exit(3)", "kernel is 'exit(3)'"),
        (None, "fit train.zarr model.zarr --model forest", "--model is 'forest'"),
        (None, "fit train.zarr model.zarr --set checkpoint=5", "of the type int; expected the name"),
        (None, "fit train.zarr new.zarr --checkpoint new.zarr/saves", "lies in the model's own folder"),
        (None, "fit train.zarr new.zarr --checkpoint rows.csv/saves", "rows.csv is not a writable folder"),
        (None, "predict model.zarr test.zarr -", "no format that this command writes"),
        (None, "predict model.zarr test.zarr out.csv.bz2", "ending in .csv, .parquet or .zarr"),
        (None, "convert rows.csv out.nc", "ending in .zarr"),
        (None, "predict model.zarr test.zarr train.zarr", "not a predictions store"),
        (None, "predict model.zarr rows.csv rows.csv", "not a table of predictions"),
        (None, "predict model.zarr rows.csv out.csv --id serial", "no column 'serial'"),
        (None, "predict model.zarr rows.csv out.csv", "'f' is 'six' in row 1"),
        (None, "convert rows.csv out.zarr", "'f' is 'six' in row 1"),
        (None, "convert rows.csv train.zarr", "left alone"),
        (None, "evaluate model.zarr test.zarr --report train.zarr", "train.zarr"),
        (None, "convert train.zarr out.zarr", "needs no conversion"),
        (None, "predict train.zarr test.zarr out.zarr", "not a model store"),
        (None, "evaluate absent.zarr test.zarr", "no model at absent.zarr"),
        (None, "calibrate model.zarr train.zarr new.zarr", "rows that the model was fitted on"),
        (lambda d: d.assign(y=("other", d.y.values[1:])), "fit bad.zarr model.zarr", "4,000 rows, but y has 3,999"),
        (lambda d: d.isel(sample=slice(0)), "fit bad.zarr model.zarr", "no rows"),
        (lambda d: d.isel(sample=slice(0)), "predict model.zarr bad.zarr out.zarr", "no rows"),
        (lambda d: d.assign(y=0 * d.y), "fit bad.zarr model.zarr", "expected some positive labels"),
        (lambda d: d.isel(feature=slice(4)), "predict model.zarr bad.zarr out.zarr", "4 features"),
        (spoil("X", (3210, 2), np.inf), "fit bad.zarr model.zarr", "Feature 'f2' is inf in row 3210"),
        (spoil("X", (3210, 2), np.inf), "predict model.zarr bad.zarr out.zarr", "is inf in row 3210"),
        (spoil("X", (3210, 2), 9), f"fit bad.zarr model.zarr {QUICK}", "Row 3210 has norm"),
        (spoil("y", 55, -1), "fit bad.zarr model.zarr", "'y' is -1 in row 55"),
    ],
)
def test_bad_input_gets_one_message_and_damages_nothing(run, train, tmp_path, change, line, message):
    (tmp_path / "rows.csv").write_text("a,b,c,d,e,f\n0,0,0,0,0,0\n0,0,0,0,0,six\n")
    if change:
        write_store("bad.zarr", change(as_dataset(*train).copy(deep=True)))
    before = contents(tmp_path)
    result = run(line, status=1)
    assert message in result.stderr
    assert result.stderr.count("Error:") == 1
    assert "Traceback" not in result.output
    assert contents(tmp_path) == before


def test_a_damaged_chunk_of_data_is_named(run, tmp_path):
    (tmp_path / "train.zarr/X/c/2/0").write_bytes(b"cut short")
    assert "train.zarr" in run("fit train.zarr m.zarr", status=1).stderr


def test_unreachable_scheduler(run, monkeypatch):
    monkeypatch.setattr(launch, "_CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert (
            f"No Dask scheduler answers at {address}"
            in run(f"evaluate model.zarr test.zarr --scheduler {address}", 1).stderr
        )


def test_demo(tmp_path):
    result = subprocess.run([*PROGRAM, "demo", "--workers", "2"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for phrase in (
        "on 2 workers at tcp://127.0.0.1",
        "dual solver reached",
        "Wrote 20,000 predictions",
        "Positive loss",
    ):
        assert phrase in result.stdout
    assert "Traceback" not in result.stderr


def test_an_error_on_a_worker_prints_no_traceback(tmp_path, train):
    write_store(tmp_path / "bad.zarr", spoil("y", 55, -1)(as_dataset(*train).copy(deep=True)))
    result = subprocess.run(
        [*PROGRAM, "fit", "bad.zarr", "m.zarr", "--workers", "1"], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 1
    assert [line for line in result.stderr.splitlines() if line.strip() and not line.startswith("Reading")] == [
        "Error: The label 'y' is -1 in row 55; expected 0 or more. Set such labels to 0, "
        "or to NaN if they mean missing, or use KernelRegressor for labels of any sign."
    ]


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits "ignore"


@pytest.mark.parametrize(
    ("moment", "where"), [*((moment, "--workers=2") for moment in ("starting", "solving", "writing")), ("writing", "")]
)
def test_ctrl_c_leaves_no_process_and_no_output(tmp_path, model, moment, where):
    X, y = planted(3_000_000 if moment == "writing" else 150_000, 6)
    write_store(tmp_path / "data.zarr", as_dataset(X, y), rows=20_000)
    model.save(tmp_path / "model.zarr")
    log, line = tmp_path / "log", f"fit data.zarr out.zarr {QUICK} --set solver=dual --set tol=1e-9"
    line = "predict model.zarr data.zarr out.zarr" if moment == "writing" else line
    with log.open("w") as stderr:
        process = psutil.Popen(
            [*PROGRAM, *line.split(), *where.split()],
            cwd=tmp_path,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )
    reached = {
        "starting": lambda: len(process.children(recursive=True)) >= 3,
        "solving": lambda: "Solving" in log.read_text(),
        "writing": lambda: any(tmp_path.glob(".out.zarr*/new/prediction/c")),
    }[moment]
    try:
        assert eventually(reached, 180)
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.wait(120) == 130
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert eventually(
        lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in family), 20
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.zarr", "log", "model.zarr"]
    assert "Traceback" not in log.read_text()


def test_predict_and_evaluate_need_no_cluster_and_no_scikit_learn(run, model, fresh):
    script = """
import sys
from dask_rrelu.cli import main
for line in ("predict model.zarr test.zarr out.zarr", "evaluate model.zarr test.zarr --json"):
    main(line.split(), standalone_mode=False)
print({"sklearn", "matplotlib", "multiprocessing.forkserver"} & set(sys.modules))
"""
    _, printed, imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert imported == "set()"
    assert json.loads(printed)["recall"] == evaluate(model, *fresh).recall
    assert np.array_equal(xr.open_zarr("out.zarr", consolidated=False).prediction, model.predict(fresh[0]))


def test_help_names_every_estimator():
    text = CliRunner().invoke(main, ["fit", "--help"]).stdout
    assert [name for name in ESTIMATORS if name not in text] == []


def test_help_imports_nothing_heavy():
    script = "import sys; from dask_rrelu.cli import main; print({'numpy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
