import base64
import copy
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import dask.array as da
import fsspec
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from dask_rrelu import (
    KernelRegressor,
    MaxAffineRegressor,
    ParametricReLU,
    ReliableRegressor,
    ReliableReLU,
    ReLUCorrelation,
    evaluate,
)
from dask_rrelu.core import detail
from dask_rrelu.core.errors import InputError
from dask_rrelu.data.synthetic import planted
from dask_rrelu.estimators.reporting import make_report, model_card
from dask_rrelu.report import files
from tests.helpers import QUICK, grid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning:dask_rrelu")

NAMES = ["$1 to $2", "<script>x()</script>", "降水量", r"$\bad{ & 'q\"", "bell\x07", "a" * 5000 + "_end"]
PAGE = "<!DOCTYPE html>\n<!-- dask-rrelu report -->"


class Page(HTMLParser):
    """What a browser would find: the elements, the text, and the text in each image."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links, self.images = set(), "", [], {}
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "figure":
            self._figure = attributes["id"]
        if tag == "img":
            drawing = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.images[self._figure] = [node.text for node in drawing.iter("{http://www.w3.org/2000/svg}text")]

    def handle_data(self, data):
        self.text += data


def lines(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


def mesh(figure):
    """A map's values, with the middles of its cells."""
    drawn = figure.axes[0].collections[0]
    corners = drawn.get_coordinates()
    middles = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    return xr.DataArray(drawn.get_array().filled(np.nan), {"lat": middles[:, 0, 1], "lon": middles[0, :, 0]})


@pytest.fixture(scope="module")
def rain():
    data = grid()
    return ReliableRegressor(fpr=0.1, **QUICK).fit(data, data.rain), data.isel(time=slice(120))


@pytest.fixture
def no_images(monkeypatch):
    """For tests of the words alone, since drawing takes a second."""
    monkeypatch.setattr("dask_rrelu.report.page._image", lambda plot: "data:," + base64.b64encode(b"<svg/>").decode())


def test_the_figures_are_those_of_evaluate_and_each_row_is_read_once(model, fresh):
    (X, y), read = fresh, []
    counted = da.from_array(X, chunks=(1500, -1)).map_blocks(lambda block: read.append(len(block)) or block, meta=X[:0])
    report = make_report(model, counted, y, by=X[:, 0] > 0)
    assert sum(read) == len(y)
    assert report.evaluation == evaluate(model, X, y, by=X[:, 0] > 0)


def test_each_point_of_the_curve_is_what_its_threshold_gives(model, fresh):
    (X, y), report = fresh, make_report(model, *fresh)
    curve, scores = report._data.curve, model.predict_raw(X)
    assert curve.rate[0] < 0.001 and curve.rate[-1] == pytest.approx(np.mean(scores[y == 0] > 0), rel=0.02)
    for i in range(0, len(curve.rate), 37):
        h = np.where(scores > curve.threshold[i], scores.clip(0, model.fitted_.predictor.clip[1]), 0)
        direct = np.mean(h[y == 0] > 0), np.mean(h[y > 0] > 0), np.mean((h - y) ** 2 * (y > 0))
        assert (curve.rate[i], curve.recall[i], curve.positive_loss[i]) == pytest.approx(direct)
    drawn, result = lines(report.plot("trade_off")), report.evaluation
    point = next(points for label, points in drawn.items() if label.startswith("This model"))[1]
    assert point == pytest.approx([result.false_positive_rate.value, result.recall])
    assert np.isclose(drawn["Recall"], point).all(axis=1).any()


@pytest.mark.parametrize("scale", [1, 1e-7, 1e9])
def test_the_histogram_of_scores_is_right_in_any_units(scale, model, fresh):
    model, old = copy.copy(model), model.fitted_.predictor
    units = {"link": old.link.in_units(scale, 0), "clip": (0, old.clip[1] * scale), "threshold": old.threshold * scale}
    model.fitted_ = replace(model.fitted_, predictor=replace(old, **units))
    (X, y), scores = fresh, model.predict_raw(fresh[0])
    bars = make_report(model, X, y * scale).plot("scores").axes[0].patches
    for patch, rows in [(bars[0], y == 0), (bars[2], y > 0)]:
        heights, edges, _ = patch.get_data()
        assert heights.sum() > 0.97 and heights.max() < 0.5
        assert heights.cumsum() == pytest.approx(np.histogram(scores[rows], edges)[0].cumsum() / rows.sum(), abs=0.01)


def test_the_sample_is_uniform_and_the_report_does_not_grow_with_the_rows(model, monkeypatch):
    monkeypatch.setattr(detail, "SAMPLE_ROWS", 1000)
    X, y = planted(80_000, 6, seed=3)
    order = np.argsort(y)
    small, large = make_report(model, X[:8000], y[:8000]), make_report(model, X[order], y[order])
    assert len(pickle.dumps(large)) < 1.01 * len(pickle.dumps(small))
    sampled, h = large._data.detail.pairs.true, model.predict(X)
    assert len(sampled) == 1000
    assert np.mean(sampled < np.median(y[(y > 0) | (h > 0)])) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("dims", [("time", "lat", "lon"), ("lon", "time", "lat")])
def test_maps_match_xarray_in_any_order_of_dimensions(rain, dims):
    model, data = rain
    data = data.transpose(*dims).isel(lat=slice(None, None, -1)).chunk(time=50)
    report, h = make_report(model, data, data.rain), model.predict(data).compute()
    expected = {"map": (h > 0).where(data.rain == 0).mean("time"), "bias_map": (h - data.rain).mean("time")}
    for name, values in expected.items():
        xr.testing.assert_allclose(mesh(report.plot(name)), values.transpose("lat", "lon").compute())
    assert expected["map"].isnull().sum() == 1 and expected["map"].max() > 0


def test_a_large_map_pools_neighbours_and_extra_dimensions(rain, monkeypatch):
    monkeypatch.setattr(detail, "MAP_CELLS", 3)
    model, data = rain
    halves = [data.isel(time=part).assign_coords(time=data.time[:60]) for part in (slice(60), slice(60, None))]
    data = xr.concat(halves, "member")
    zero, hit = data.rain == 0, model.predict(data) > 0
    sums = [part.sum(["time", "member"]).coarsen(lat=2, lon=2, boundary="pad").sum() for part in (zero & hit, zero)]
    assert mesh(make_report(model, data, data.rain).plot("map")).values == pytest.approx((sums[0] / sums[1]).values)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_periods_follow_a_grids_time_even_if_it_is_shuffled(rain, calendar):
    model, data = rain
    data = data.assign_coords(time=xr.date_range("2001-01-01", periods=120, calendar=calendar))
    shuffled = data.isel(time=np.random.default_rng(0).permutation(120))
    report = make_report(model, shuffled, shuffled.rain)
    zero, hit = (data.rain == 0).values.reshape(24, -1), (model.predict(data) > 0).values.reshape(24, -1)
    figure = report.plot("time")
    points = np.concatenate([points for label, points in lines(figure).items() if not label.startswith("Certified")])
    assert points[np.argsort(points[:, 0]), 1] == pytest.approx((zero & hit).sum(1) / zero.sum(1))
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()[:2]] == ["2001-01-01", "2001-01-21"]


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_period_holds_whole_days(rain, calendar):
    model, data = rain
    data = data.assign_coords(time=xr.date_range("2001-01-01", periods=120, freq="2h", calendar=calendar))
    periods = make_report(model, data, data.rain)._data.timeline.results
    assert periods[0].false_positive_rate == evaluate(model, data.isel(time=slice(24)), "rain").false_positive_rate


@pytest.mark.parametrize("kind", ["datetime64[D]", int])
def test_a_period_that_breaks_the_rate_is_marked(model, fresh, kind):
    X, y = fresh
    days = (np.arange(len(y)) // 50 - 7).astype(kind)  # some before 1970, or negative
    report = make_report(model, X, np.where(days >= days[115 * 50], 0, y), groups=days)
    figure = report.plot("time")
    assert lines(figure)["Wholly above the rate"][:, 0].tolist() == [23]
    assert figure.axes[0].get_xticklabels()[1].get_text() == str(days[20 * 50])
    assert "time" not in make_report(model, X, y, groups=np.char.add("author ", days.astype(str))).plots


def test_names_stay_text_and_the_page_loads_nothing(train, fresh):
    model = ReliableRegressor(**QUICK).fit(pd.DataFrame(train[0], columns=NAMES), train[1])
    X = xr.DataArray(fresh[0], {"feature": NAMES}, ["row", "feature"])
    y = xr.DataArray(fresh[1], dims="row", name="<i>$y$", attrs={"units": "$/m$^2"})
    by = xr.DataArray(np.array(NAMES, object)[np.arange(len(y)) % 6], dims="row", name="<u>$by$")
    report, settings = make_report(model, X, y, by=by), dict(matplotlib.rcParams)
    page, card = Page(report.to_html(title="</title><script>")), Page(model_card(model))
    assert dict(matplotlib.rcParams) == settings
    assert not {"script", "i", "u", "link"} & (page.tags | card.tags)
    assert len(page.links) == len(report.plots) and all(link.startswith("data:") for link in page.links)
    for name in [*NAMES[:4], "bell\ufffd"]:
        assert name in page.text and name in card.text
        assert name in page.images["features"] and name in page.images["segments"]
    assert "True <i>$y$ ($/m$^2)" in page.images["predicted"] and "<u>$by$" in page.images["segments"]
    assert any(text.endswith("a_end") and len(text) < 30 for text in page.images["features"])


def test_the_page_says_what_the_data_shows(model, train, fresh, no_images):
    X, y = fresh
    result = evaluate(model, X, y)
    text = Page(make_report(model, X, y).to_html()).text
    assert "This data bears the certificate out" in text and "With 95% confidence, at most 5% of zero rows" in text
    assert f"{100 * result.false_positive_rate.value:.3g}% of the {np.sum(y == 0):,} zero rows" in text
    for data, words in [
        ((X, 0 * y), "violates the certificate"),
        ((X[:20], y[:20]), "too few zero rows"),
        ((X[y > 0], y[y > 0]), "has no zero row"),
        (train, "rows that the model was fitted on"),
        ((), "With 95% confidence"),
    ]:
        text = Page(make_report(model, *data).to_html()).text
        assert words in text and "bears" not in text


def test_models_with_no_certificate_or_no_threshold(rain):
    _, data = rain
    later = grid().isel(time=slice(120, None))
    common = {"predicted", "map", "bias_map", "time", "segments", "features", "convergence"}
    for model, own, words in [
        (ReliableRegressor(fpr=None, **QUICK), {"trade_off", "scores"}, "no false-positive rate is promised"),
        (ReliableReLU(0.05, degree=2, norm_bound=10), {"trade_off", "scores"}, "Scores up to 0.1 are predicted as 0"),
        (KernelRegressor(**QUICK), {"errors"}, "judged by its error on all rows"),
    ]:
        report = make_report(model.fit(data, data.rain), later, later.rain, by=later.lat)
        page = Page(report.to_html())
        assert set(page.images) == common | own and words in page.text and "Certified" not in str(page.images)
    error = np.sqrt(((model.predict(later) - later.rain) ** 2).mean("time"))
    xr.testing.assert_allclose(mesh(report.plot("map")), error)


@pytest.mark.parametrize("kind", [MaxAffineRegressor, ParametricReLU, ReLUCorrelation])
def test_the_papers_models_have_reports(kind, no_images):
    model = kind().fit(*planted(500, 3))
    report = make_report(model, *planted(500, 3, seed=1))
    assert all(report.plot(name).axes[0].has_data() for name in report.plots)
    assert ("convergence" in report.plots) == (kind is not ReLUCorrelation)
    assert model.summary().splitlines()[-1] in Page(report.to_html()).text


def test_a_notebook_shows_a_fitted_models_card(model):
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_() == model_card(model)
    assert "at most 5% of zero rows" in model_card(model)
    assert "ReliableRegressor" in ReliableRegressor()._repr_html_()


@pytest.mark.parametrize("rows", ["one", "all zero", "all positive", "none predicted"])
def test_lopsided_data_can_be_drawn(model, fresh, rows):
    X, y = fresh
    kept = {"one": [0], "all zero": y == 0, "all positive": y > 0, "none predicted": model.predict(X) == 0}[rows]
    numbers = np.arange(len(y[kept]))
    report = make_report(model, X[kept], y[kept], groups=numbers // 2, by=numbers % 30)
    for name in set(report.plots) - {"features", "convergence"}:
        ax = report.plot(name).axes[0]
        assert ax.has_data() and np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_plots_go_on_given_axes_and_unknown_ones_are_refused(model):
    figure, report = Figure(), make_report(model)
    assert report.plots == ("trade_off", "features", "convergence") and report.evaluation is None
    assert report.plot("convergence", figure.add_subplot()) is figure
    assert lines(figure)["Gap"][:, 1] == pytest.approx([step.gap for step in model.convergence_.history])
    assert report.plot("features")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="no plot 'map'; expected one of trade_off"):
        report.plot("map")


def test_workers_need_no_matplotlib_and_the_page_no_pyplot():
    code = (
        "import sys, dask_rrelu.estimators.reporting; assert not {'matplotlib', 'sklearn'} & set(sys.modules); "
        "import dask_rrelu.report.page; assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_cluster_draws_the_same_as_threads(rain, request):
    model, data = rain
    alone = make_report(model, data, data.rain)._data.detail
    request.getfixturevalue("client")
    spread = make_report(model, data.chunk(time=7), data.rain.chunk(time=7))._data.detail
    for part in ("pairs", "scores", "cells"):
        np.testing.assert_allclose(np.array(getattr(spread, part), float), np.array(getattr(alone, part), float))


def test_only_a_report_is_replaced(model, tmp_path, no_images):
    report, path = make_report(model), tmp_path / "new" / "report.html"
    report.save(path, "First")
    report.save(path, "Second")
    assert "Second" in path.read_text("utf-8") and list(path.parent.iterdir()) == [path]
    (notes := tmp_path / "index.html").write_text("<!DOCTYPE html>\nmine")
    os.mkfifo(tmp_path / "pipe")
    for other in (notes, path.parent, tmp_path / "pipe", notes / "under a file.html"):
        with pytest.raises(InputError, match="Choose another path"):
            report.save(other)
    assert notes.read_text() == "<!DOCTYPE html>\nmine"


def test_a_failed_write_keeps_the_old_report(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    files.write_report(tmp_path / "r.html", PAGE + "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.write_report(tmp_path / "r.html", PAGE + "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == [PAGE + "old"]


def test_a_report_goes_to_any_file_system():
    files.write_report("memory://reports/r.html", PAGE + "old")
    files.write_report("memory://reports/r.html", PAGE + "new")
    assert fsspec.filesystem("memory").cat("reports/r.html").endswith(b"new")
    with pytest.raises(InputError, match="not a report"):
        files.write_report("memory://reports", PAGE)


def test_no_credential_reaches_a_page(model, no_images):
    model = copy.copy(model).set_params(checkpoint="s3://key:secret@bucket/state")
    title = files.title_for("memory://secret@bucket/model.zarr/", "secret/test.zarr")
    assert title == "model.zarr on test.zarr"
    assert "secret" not in make_report(model).to_html(title) + model_card(model)
