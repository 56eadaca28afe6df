"""DataFrames, Parquet and CSV. The oracle is the table that the test wrote."""

import gc
import gzip
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_rrelu import ReliableRegressor
from dask_rrelu.core.checks import Names
from dask_rrelu.data import conversion, csv_files
from dask_rrelu.data.inputs import as_table
from dask_rrelu.data.naming import choose_features
from dask_rrelu.data.stores import open_data
from dask_rrelu.storage.locations import Location
from tests.helpers import QUICK, as_dataset, claims

SMALL = QUICK | {"n_landmarks": 32}
OSLO = 4449763015986155  # the top 52 bits of the 8-byte BLAKE2b digest of "Oslo". Stored models depend on it.


def read(X, y="y", **options):
    table = as_table(X, y, **{"groups": None} | options)
    return table.names, *dask.compute(table.features, table.labels, table.groups)


def assert_reads_as_claims(X):
    frame = claims()
    names, features, labels, groups = read(X)
    assert ([name.lower() for name in names.features], names.kinds) == (
        ["size", "city", "urgent"],
        ("number", "category", "number"),
    )
    np.testing.assert_array_equal(features[:, [0, 2]], frame[["size", "urgent"]].to_numpy(float))
    np.testing.assert_array_equal(pd.factorize(features[:, 1])[0], pd.factorize(frame.city)[0])
    assert features[frame.city == "Oslo", 1][0] == OSLO
    np.testing.assert_array_equal(labels, frame.y)
    np.testing.assert_array_equal(groups, frame.day)


def saved(frame, path, **options):
    frame.to_parquet(path, **options) if path.suffix == ".parquet" else frame.to_csv(path, **options)
    return open_data(path)


def converted(frame, path):
    conversion.convert(frame, Location(path), frame.columns, [])
    return open_data(path)


def in_many_files(frame, folder):
    dd.from_pandas(frame, 12).to_parquet(folder / "parts")  # part.10 must not come before part.2
    return open_data(folder / "parts")


READERS = {
    "pandas": lambda frame, folder: frame,
    "objects": lambda frame, folder: frame.astype(object),
    "nullable": lambda frame, folder: frame.convert_dtypes().astype({"city": "category"}),
    "date index": lambda frame, folder: frame.set_index("day").tz_localize("UTC"),
    "periods": lambda frame, folder: frame.assign(day=frame.day.dt.to_period("D")),
    "period index": lambda frame, folder: frame.set_index("day").to_period("D").rename_axis(None),
    "arrow": lambda frame, folder: pa.table(frame),
    "dask": lambda frame, folder: dd.from_pandas(frame, 7),
    "parquet": lambda frame, folder: saved(frame.set_axis(frame.index**2), folder / "t.parquet", row_group_size=9),
    "parquet folder": in_many_files,
    "csv with an index": lambda frame, folder: saved(frame, folder / "t[1].csv"),
    "converted": lambda frame, folder: converted(saved(frame, folder / "t.csv"), folder / "t.zarr"),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_the_same_rows(reader, tmp_path):
    assert_reads_as_claims(READERS[reader](claims(), tmp_path))


def csv_text(**options):
    return claims().to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (csv_text(sep=";"), {}),
        (csv_text(sep="\t", na_rep="NA"), {}),
        ("\ufeff" + csv_text(lineterminator="\r\n"), {}),
        ("Claims of 2024\n\n" + csv_text(), {}),
        (csv_text(header=["Size", " CITY ", "Urgent", "Day", "Y"]), {}),
        (csv_text().replace("\n", "\n\n,,,,\n", 3), {}),
        (csv_text(date_format="%Y/%m/%d").replace("True", "TRUE").replace("Oslo", " Oslo "), {}),
        (csv_text(sep=";", decimal=",", date_format="%d.%m.%Y"), {"decimal": ",", "date_format": "%d.%m.%Y"}),
    ],
    ids=["semicolons", "tabs", "mark", "title", "header case", "blank rows", "spelling", "european"],
)
def test_csv_as_people_save_it(text, options, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert_reads_as_claims(open_data(tmp_path / "t.csv.gz", **options))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (csv_text(sep=";", decimal=","), "is '(0,126|1,038)' in row 0.*--decimal ,"),
        (csv_text(date_format="%d/%m/%Y"), "'day' is '01/01/2024' in row 0.*--date-format"),
        (csv_text().replace("\n0.64,", "\noops,"), "'size' is 'oops' in row 2; expected a number"),
        (csv_text().replace("\n0.64,", "\n$0.64,"), r"'size' is '\$0.64' in row 2"),
        ("Claims,,,,\n" + csv_text(), "no column 'y'. It has 'Claims'.*title"),
        (csv_text() + "Total 60\n", "same number of fields"),
        ("id,size,note,y\nA,1,,2\nB,2,,3\nTotal,3,,5\n,,,\n", "last line of .* starts with 'Total'"),
        (csv_text(header=["size", "size", "urgent", "day", "y"]), "several are called 'size'"),
        (csv_text().encode("latin-1"), "UTF-8"),
        ("", "expected a header"),
    ],
    ids=["comma", "dates", "word", "unit", "title", "total", "sums", "twice", "encoding", "empty"],
)
def test_ambiguous_csv_gets_its_cause(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=message):
        read(open_data(tmp_path / "t.csv"))


def test_what_comes_late_in_a_long_csv(tmp_path, monkeypatch):
    """A fraction after zeros, a first quote, a first value and a stray word, all past any sample of the head."""
    monkeypatch.setattr(csv_files, "PIECE_BYTES", 1)
    text = "y,note,rare,count\n" + "".join(f"0,plain,,{i}\n" for i in range(90_000)) + '0.5,"a,\nb",red,{}\n'
    (tmp_path / "t.csv").write_text(text.format(7))
    names, features, labels, _ = read(frame := open_data(tmp_path / "t.csv"))
    assert (len(frame.pieces) > 8, names.kinds, labels[-1]) == (True, ("category", "category", "number"), 0.5)
    assert features[:, 2].tolist() == [*range(90_000), 7]
    elsewhere = pickle.loads(pickle.dumps(frame))
    del frame
    gc.collect()
    monkeypatch.setattr(csv_files, "PIECE_BYTES", 5e5)  # another machine may cut its copy at other rows
    np.testing.assert_array_equal(read(elsewhere)[1], features)
    (tmp_path / "t.csv").write_text(text.format("seven"))
    with pytest.raises(ValueError, match="'count' is 'seven' in row 90000"):
        read(open_data(tmp_path / "t.csv"))


def test_a_worker_on_another_machine_parses_the_csv_itself(tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        frame = saved(claims(), tmp_path / "t.csv")
        elsewhere = pickle.loads(pickle.dumps(frame))
        assert len(list(tmp_path.glob("dask-rrelu-*"))) == 1
        del frame
        assert not list(tmp_path.glob("dask-rrelu-*"))
    assert_reads_as_claims(elsewhere)


def test_a_stray_word_is_refused_unless_the_column_is_a_category():
    frame = pd.DataFrame({"rooms": pd.Series([1, 2.0, "3", "studio", 2], dtype=object), "y": 0.0})
    with pytest.raises(ValueError, match=r"'rooms' is 'studio' in row 3.*--categories"):
        read(frame)
    keys = read(choose_features(frame, categories="rooms"))[1][:, 0]
    assert pd.factorize(keys)[0].tolist() == [0, 1, 2, 3, 1]


def test_bands_are_categories():
    names, features, *_ = read(pd.DataFrame({"band": pd.cut([1, 5, 2], 2), "y": 0}))
    assert (names.kinds, pd.factorize(features[:, 0])[0].tolist()) == (("category",), [0, 1, 0])


def test_a_column_keeps_the_kind_of_the_fit(tmp_path):
    known = Names(features=("code", "size"), kinds=("category", "number"))
    fitted = read(pd.DataFrame({"code": ["7", "A", "B"], "size": 1.5, "y": 0}))[1]
    later = saved(pd.DataFrame({"size": ["1.5"], "code": [7]}), tmp_path / "t.parquet")
    np.testing.assert_array_equal(read(later, None, known=known)[1], fitted[:1])
    with pytest.raises(ValueError, match="'size' is 'big' in row 0; expected a number"):
        read(pd.DataFrame({"size": ["big"], "code": ["A"]}), None, known=known)
    with pytest.raises(ValueError, match="categories or dates in 'code'"):
        read(np.ones((1, 2)), None, known=known)
    with pytest.raises(ValueError, match="numbers alone, but 'city'"):
        read(claims(), known=Names())


def test_dates_group_the_rows_or_are_features():
    frame = claims().assign(filed=lambda frame: frame.day + pd.Timedelta(hours=36))
    with pytest.raises(ValueError, match="grouped by 'day', 'filed'"):
        read(frame)
    names, features, *_ = read(frame, groups="day")
    assert (names.features[-1], names.kinds[-1], features[0, -1]) == ("filed", "date", 1704067200 + 36 * 3600)


def test_dates_in_any_form_are_the_same_groups():
    days, X = claims().day, np.ones((60, 2))
    text = days.dt.strftime("%Y-%m-%d")
    for groups in (
        days.dt.date,
        days.dt.to_period("D"),
        text,
        text.to_numpy(str),
        da.from_array(text.to_numpy(str), 25),
    ):
        np.testing.assert_array_equal(read(X, X[:, 0], groups=groups)[3], days)
    np.testing.assert_array_equal(read(pd.DataFrame(X, days), X[:, 0])[3], days)
    names = days.dt.strftime("%d/%m/%Y")
    assert read(X, X[:, 0], groups=names)[3].tolist() == names.tolist()


def test_periods_in_parquet_are_dates_in_a_new_process(tmp_path):
    claims().assign(day=claims().day.dt.to_period("D")).to_parquet(tmp_path / "t.parquet")
    script = "import dask_rrelu; print(dask_rrelu.open_data('t.parquet').describe(['day'])['day'].kind)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "date"


def test_records_and_numbered_columns_are_tables():
    assert_reads_as_claims(claims().to_dict("records"))
    assert read(choose_features(claims().rename(columns={"size": 0}), [0], drop=None))[0].features == ("0",)


def test_a_shuffled_frame_gives_its_rows_the_same_numbers_each_time():
    def jumbled(part):
        return part.sample(frac=1)

    frame = claims().assign(emb=[[i, 1.0] for i in range(60)])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, 4).map_partitions(jumbled, meta=frame).shuffle("urgent", shuffle_method="tasks")
    first, second = (read(lazy)[1] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert sorted(first[:, -2]) == list(range(60))


def test_the_label_never_stays_among_the_features():
    frame = claims()
    for X in (frame, dd.from_pandas(frame, 2)):
        assert read(X, X.y, sample_weight=X.urgent * 2)[0].features == ("size", "city", "urgent")
        with pytest.raises(ValueError, match="y is called 'y', like a column of X that is not the same"):
            read(X, np.log1p(X.y))
    assert read(frame, frame[["y"]])[0].features == ("size", "city", "urgent")
    frame = claims(600).drop(columns="day")
    for X, y in [
        (frame, frame.y.to_numpy()),
        (frame, frame.y.to_numpy(np.float32)),
        (dd.from_pandas(frame, 2), da.from_array(frame.y.to_numpy(), 200)),
        (pa.table(frame), pa.table(frame)["y"]),
        (frame.to_xarray(), frame.y.to_xarray().rename("amount")),
    ]:
        with pytest.raises(ValueError, match="'y' is the label itself"):
            ReliableRegressor(zero_below=0.5).fit(X, y)
    with pytest.raises(ValueError, match="label 'y' is among the features"):
        read(choose_features(frame, ["size", "y"]))


def test_labels_follow_their_rows_through_a_shuffle():
    def jumbled(part):
        return part.sample(frac=1).reset_index(drop=True)  # in another order each time

    frame = pd.DataFrame({"a": np.arange(50.0), "y": np.arange(50.0)})
    lazy = dd.from_pandas(frame, 2).map_partitions(jumbled, meta=frame).clear_divisions()
    _, features, labels, groups = read(lazy[["a"]], lazy.y, groups=lazy.a)
    assert features[:, 0].tolist() == labels.tolist() == groups.tolist() != frame.y.tolist()


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2)], ids=str)
def test_list_columns(kind, tmp_path):
    pq.write_table(pa.table({"emb": pa.array([[1, 2], [3, None], [5, 6]], kind), "y": [0, 1, 2]}), tmp_path / "t.pq")
    frame = open_data(tmp_path / "t.pq")
    for X in (frame, converted(frame, tmp_path / "t.zarr"), pd.read_parquet(tmp_path / "t.pq")):
        names, features, *_ = read(X)
        assert names.features == ("emb[0]", "emb[1]")
        np.testing.assert_array_equal(features, [[1, 2], [3, np.nan], [5, 6]])
        np.testing.assert_array_equal(read(X, None, known=names)[1], features)
        with pytest.raises(ValueError, match="'emb'"):
            read(X, None, known=Names(features=("emb[0]",)))
    np.testing.assert_array_equal(read(pd.DataFrame({"emb": [None, [1, 2]], "y": 0}))[1], [[np.nan] * 2, [1, 2]])
    with pytest.raises(ValueError, match="'emb' has 1 numbers in row 1; expected 2"):
        read(pd.DataFrame({"emb": [[1, 2], [3]], "y": 0}))


def test_parquet_folders(tmp_path):
    claims().dropna().to_parquet(tmp_path / "hive", partition_cols=["urgent"], index=False)
    _, features, *_ = read(open_data(tmp_path / "hive"))
    assert features[:, -1].tolist() == sorted(claims().dropna().urgent)
    in_many_files(claims(), tmp_path)
    claims().drop(columns="size").to_parquet(tmp_path / "parts/part.3.parquet")
    with pytest.raises(ValueError, match=r"Only some of the files.*'size'"):
        open_data(tmp_path / "parts")
    (tmp_path / "parts/part.3.parquet").write_bytes((tmp_path / "parts/part.4.parquet").read_bytes()[:-20])
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        open_data(tmp_path / "parts")


def test_convert_loses_nothing(tmp_path):
    text = "zip,post,km/h,..,sample,when\n007,1234567890123456789,1.5,NA,a,2024-01-01 10:00\n12,2,,x,b,\n"
    (tmp_path / "t.csv").write_text(text)
    data = converted(open_data(tmp_path / "t.csv"), tmp_path / "t.zarr")
    assert data.zip.values.tolist() + data.post.values.tolist() == ["007", "12", "1234567890123456789", "2"]
    assert data[".."].values.tolist() + data["sample"].values.tolist() == ["", "x", "a", "b"]
    np.testing.assert_array_equal(data["km/h"], [1.5, np.nan])
    plain = xr.open_zarr(tmp_path / "t.zarr", consolidated=False)
    np.testing.assert_array_equal(plain.when, np.array(["2024-01-01T10", "NaT"], "datetime64[s]"))


def test_one_set_in_every_form_gives_one_model(tmp_path, train):
    X, y = train[0].astype(float), train[1]
    frame = pd.DataFrame(X, columns=[f"f{j}" for j in range(6)]).assign(y=y)
    forms = [
        (da.from_array(X, (700, 4)), da.from_array(y, 900)),
        (as_dataset(X, y).chunk(sample=1100), "y"),
        (dd.from_pandas(frame, 3), "y"),
        (saved(frame, tmp_path / "t.parquet"), "y"),
        (saved(frame, tmp_path / "t.csv"), "y"),
    ]
    expected = ReliableRegressor(**SMALL).fit(X, y)
    for data, labels in forms:
        model = ReliableRegressor(**SMALL).fit(data, labels)
        assert model.certificate_ == expected.certificate_
        assert np.array_equal(np.asarray(model.predict(data)), expected.predict(X))


@pytest.fixture(scope="module")
def by_city():
    return ReliableRegressor(kernel=QUICK["kernel"], ridge=0.1, random_state=0).fit(claims(2000), "y")


def test_categories_are_learned_and_unseen_ones_predict_nan(by_city):
    rows = pd.DataFrame({"size": 0.0, "city": ["Oslo", "Évora", "Lima"], "urgent": True})
    assert by_city.certificate_.n_groups
    np.testing.assert_allclose(by_city.predict(rows), [1, 0, np.nan], atol=0.1)


@settings(max_examples=10)
@given(st.permutations(list(claims())), st.integers(1, 9), st.integers(0, 60))
def test_column_order_and_partitions_do_not_change_predictions(by_city, columns, n_partitions, n_rows):
    frame = claims(seed=1)
    lazy = dd.from_pandas(frame[columns].assign(place=range(60)), n_partitions)
    predictions = by_city.predict(lazy[lazy.place < n_rows]).compute()  # the last partitions are empty
    np.testing.assert_array_equal(predictions, by_city.predict(frame)[:n_rows])
