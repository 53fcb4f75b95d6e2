"""Styles, figures, the report, STAC, and the studies' catalogs."""

import base64
import io
import json
import logging
import os
import re
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import fsspec
import numpy as np
import pandas as pd
import pyogrio
import pystac
import pytest
import rasterio
from matplotlib import image
from numpy.testing import assert_allclose

import reefgrid as rg
from reefgrid.figures import thumbnails
from synthetic import degrees, points, raster, read_cog, sea, seabed, series

ROOT = Path(__file__).parents[1]


def stops(path):
    items = ElementTree.parse(path).iter()
    return [
        (float(x.get("value")), x.get("color"), x.get("label"))
        for x in items
        if x.tag in ("item", "paletteEntry")
    ]


def pixels(content):
    return (image.imread(io.BytesIO(content))[..., :3] * 255).round().astype(int)


def share_of(colour, content):
    return (pixels(content) == list(bytes.fromhex(colour))).all(axis=2).mean()


def test_each_kind_of_layer_gets_a_fitting_ramp():
    heights, hot = raster(seabed((40, 40)), positive="up"), series(np.full(90, 31.0))
    rg.write(
        {
            "dhw.tif": rg.dhw(hot, 30),
            "alert.tif": rg.alert_level(hot, 30),
            "aspect.tif": rg.aspect(heights),
            "bpi.tif": rg.bpi(heights, inner=1, outer=3),
            "hotspot.tif": rg.hotspot(hot, 30),
            "own.tif": (heights, {"ramp": "grey", "limits": [-80, -40]}),
            "plain.tif": (heights, {"ramp": "none"}),
            "packed.tif": (rg.slope(heights), {"dtype": "int16", "scale": 0.01}),
            "slope.tif": rg.slope(heights),
        }
    )
    assert [next(x[1] for x in stops("dhw.qml") if value <= x[0]) for value in (0, 3.9, 4, 25)] == [
        "#c8fafa",
        "#a08cd2",
        "#ffff00",
        "#320032",
    ]
    assert stops("alert.qml")[3] == (3, "#f00000", "Alert Level 1")
    (first, *_, last) = stops("aspect.qml")
    assert (first[0], last[0], first[1]) == (0, 360, last[1])
    for name in ("bpi.qml", "hotspot.qml"):
        assert stops(name)[0][0] == -stops(name)[-1][0] and stops(name)[4][:2] == (0, "#f7f7f7")
    assert [x[:2] for x in stops("own.qml")] == [(-80, "#000000"), (-40, "#ffffff")]
    assert stops("packed.qml") == stops("slope.qml") and not Path("plain.qml").exists()


def test_classes_carry_a_palette_and_tables_with_their_names_and_counts():
    values, labels = seabed((700, 600)), ["Deep <&>", "Shallow \N{LATIN SMALL LETTER E WITH ACUTE}"]
    rg.write({"zones.tif": (zones := rg.classify(raster(values), breaks=[-60], labels=labels))})
    assert_allclose(read_cog("zones.tif")[0], zones)
    assert rg.open_raster("zones.tif").labels == zones.labels
    for options in ({}, {"overview_level": 0}):
        with rasterio.open("zones.tif", **options) as file:
            assert [f"#{bytes(file.colormap(1)[x][:3]).hex()}" for x in (1, 2)] == [
                x[1] for x in stops("zones.qml")
            ]
    table = pyogrio.read_dataframe("zones.tif.vat.dbf")
    assert table.Class_Name.tolist() == labels and table.Count.tolist() == [
        (values <= -60).sum(),
        (values > -60).sum(),
    ]
    assert [x.text for x in ElementTree.parse("zones.tif.aux.xml").iter("Category")] == [
        None,
        *labels,
    ]
    rg.write({"zones.tif": raster(values)})
    assert sorted(x.name for x in Path().iterdir()) == ["zones.qml", "zones.tif"]


def test_a_style_that_the_user_saved_is_kept():
    Path("mine.qml").write_text("<qgis/>")
    rg.write({"mine.tif": raster([[1.0, 2]]), "memory://maps/far.tif": raster([[1.0, 2]])})
    assert Path("mine.qml").read_text() == "<qgis/>"
    assert b"rasterrenderer" in fsspec.filesystem("memory").cat_file("maps/far.qml")


def test_a_map_shows_each_cell_in_its_place_and_colour():
    north = np.where(np.arange(2000)[:, None] < 500, 4.5, np.zeros(1500))
    rg.write({"map.png": raster(north, units="degC week")})
    drawn = pixels(Path("map.png").read_bytes())[:, :400]
    yellow, pale = (
        np.nonzero((drawn == x).all(axis=2))[0] for x in ([255, 255, 0], [200, 250, 250])
    )
    assert yellow.mean() < pale.mean() and pale.size / yellow.size == pytest.approx(3, rel=0.05)


def test_every_chart_draws_and_users_text_stays_text(surveys):
    odd = r"$\nonsense{ <b>"
    table = surveys.assign(
        **{odd: surveys.a, "date": pd.date_range("2020", periods=300), "dhw": surveys.cover.abs()}
    )
    table["zone"] = table.zone.replace("flat", odd)
    glm = rg.fit(
        table,
        method="glm",
        response="present",
        predictors=[odd, "zone"],
        select="aicc",
        forced=["zone"],
    )
    tree = rg.fit(
        table, method="decision_tree", response="severity", predictors=["a", "zone"], tune=3
    )
    results = [
        glm.roc,
        glm.importance,
        glm.curves,
        glm.coefficients,
        tree.curves,
        tree.confusion,
        tree.tuning,
    ]
    results += [
        rg.compare_models({odd: glm}),
        rg.variogram(table, value="a"),
        rg.correlations(table, columns=["a", odd]),
    ]
    results += [
        rg.class_areas(raster([[1, 2]])),
        rg.fit(table, method="kmeans", predictors=["a"]).elbow,
        table,
    ]
    results += [
        rg.plot(table, kind=x, columns=[odd, "dhw"], by=["zone"], title=odd)
        for x in ("histogram", "box", "scatter", "points", "series")
    ]
    for each in rg.write({f"{number}.png": x for number, x in enumerate(results)}):
        assert 0.01 < 1 - share_of("ffffff", each.path.read_bytes()) < 0.9
    assert rg.plot(glm.curves).figure.axes[0].get_xlabel() == odd
    for result, message in [(glm, "Name one of its parts: roc"), (glm.metrics, "give `kind`")]:
        with pytest.raises(rg.InputError, match=message):
            rg.write({"x.png": result})


CATALOG = """# A <script>title</script>.
#
# From https://me:secret@example.org/sst?key=hidden.
sources: {sst: sst.nc, seabed: seabed.tif, surveys: surveys.gpkg}
steps:
  dhw: {op: dhw, sst: sst, baseline: 28}
  peak: {op: aggregate, raster: dhw, how: max}
  table: {op: sample, points: surveys, rasters: [seabed]}
  model: {op: fit, data: table, method: glm, formula: present ~ a + seabed}
  risk: {op: predict, model: model, inputs: {a: 0, seabed: seabed}}
  spread: {op: plot, data: table, kind: histogram, columns: [seabed]}
outputs:
  peak: out/peak.tif
  dhw: out/dhw.tif
  risk: [out/risk.tif, out/risk.nc]
  table: out/table.csv
  model.roc: out/roc.png
report: out/report.html
stac: out/catalog.json
"""


@pytest.fixture
def job(surveys):
    rg.write(
        {
            "sst.nc": degrees(sea(120, (10, 10)), dx=0.1, units="degC"),
            "seabed.tif": degrees(seabed((1800, 2000)), dx=0.0005),
            "surveys.gpkg": surveys.assign(zone="<img src=x>"),
        }
    )
    Path("c.yaml").write_text(CATALOG)


def test_the_report_is_whole_safe_and_drawn_from_overviews(job, caplog):
    caplog.set_level(logging.WARNING, "reefgrid")
    with mock.patch.object(thumbnails, "of_layer", side_effect=AssertionError):
        assert len(rg.run("c.yaml")) == 8
    page = Path("out/report.html").read_text(encoding="utf-8")
    words = re.sub(r"base64,[^\"]*", "", page)
    assert not re.search(r"<script|<img src=x|secret|hidden\b|(src|href)=\"http", words)
    assert "A &lt;script&gt;title" in words and "&lt;img src=x&gt;" in words
    for expected in (
        "peak",
        "risk",
        "spread",
        "ROC curve",
        "Response curves",
        "hottest cell",
        "outside the raster",
        "Fitting to",
        "numba",
    ):
        assert expected in words
    pictures = [base64.b64decode(x) for x in re.findall(r"base64,([^\"]*)", page)]
    assert len(pictures) == 8 and share_of("ffffff", pictures[0]) < 0.6
    assert all(record.levelno >= logging.WARNING for record in caplog.records) and caplog.records
    assert not any(each.is_new for each in rg.run("c.yaml"))
    Path("c.yaml").write_text(CATALOG.replace("title", "name"))
    assert [x.path.name for x in rg.run("c.yaml") if x.is_new] == ["report.html", "catalog.json"]


def test_survey_marks_lie_on_their_cells():
    values = np.zeros((20, 30))
    values[4, 21] = 4.5
    rg.write(
        {
            "dhw.tif": degrees(values, west=179.9, units="degC week"),
            "s.gpkg": points([-179.885], [-14.045]),
        }
    )
    Path("c.yaml").write_text(
        "sources: {dhw: dhw.tif, s: s.gpkg}\noutputs: {dhw: a.tif, s: a.csv}\nreport: "
        "r.html\nstac: s.json"
    )
    rg.run("c.yaml")
    page = Path("r.html").read_text(encoding="utf-8")
    x, y = map(int, re.search(r'd="M(\d+) (\d+)h0"', page).groups())
    assert pixels(base64.b64decode(re.search(r"base64,([^\"]*)", page)[1]))[y, x].tolist() == [
        255,
        255,
        0,
    ]
    item = json.loads(Path("s_items/a.tif.json").read_text())
    assert item["geometry"]["type"] == "MultiPolygon" and item["bbox"] == pytest.approx(
        [179.9, -14.2, -179.8, -14]
    )


def test_the_stac_catalog_validates(job):
    rg.run("c.yaml")
    catalog = pystac.Catalog.from_file("out/catalog.json")
    items = {item.id: item for item in catalog.get_items()}
    assert catalog.validate() and len(items) == 6
    for item in items.values():
        assert Path(item.assets["data"].get_absolute_href()).exists()
        # Only the core schemas come with pystac.
        assert pystac.validation.validate_dict(item.to_dict(), extensions=[])
    assert items["dhw.tif"].properties["start_datetime"] == "2020-03-24T00:00:00Z"
    assert (
        items["risk.tif"].bbox == pytest.approx([145, -14.9, 146, -14])
        and items["risk.tif"].ext.proj.epsg == 4326
    )


@pytest.mark.parametrize(
    ("by", "label", "first", "last"),
    [
        (None, "2020-02-29", "2020-02-29", "2020-02-29"),
        ("week", "2020-W02", "2020-01-06", "2020-01-12"),
        ("month", "2020-02", "2020-02-01", "2020-02-29"),
        ("quarter", "2020-Q2", "2020-04-01", "2020-06-30"),
        ("year", "2020", "2020-01-01", "2020-12-31"),
    ],
)
def test_a_selected_step_keeps_its_span_in_stac(by, label, first, last):
    rg.write({"sst.nc": degrees(sea(366, (2, 2)))})
    steps = {
        "peaks": {"op": "aggregate", "raster": "sst", "how": "max", "by": by or "year"},
        "peak": {"op": "select", "raster": "peaks" if by else "sst", "time": label},
    }
    catalog = {"sources": {"sst": "sst.nc"}, "steps": steps, "outputs": {"peak": "peak.tif"}}
    Path("c.yaml").write_text(json.dumps(catalog | {"stac": "catalog.json"}))
    rg.run("c.yaml")
    (item,) = pystac.Catalog.from_file("catalog.json").get_items()
    assert item.properties["start_datetime"] == f"{first}T00:00:00Z"
    assert item.properties["end_datetime"] == f"{last}T23:59:59Z"


def test_a_report_can_go_to_a_bucket_but_not_over_a_source(job):
    Path("c.yaml").write_text(CATALOG.replace("out/", "memory://run/"))
    rg.run("c.yaml")
    assert fsspec.filesystem("memory").cat_file("run/report.html").count(b"base64,") == 8
    Path("c.yaml").write_text(CATALOG.replace("out/report.html", "seabed.tif"))
    with pytest.raises(rg.CatalogError, match=r"must be a path that ends with \.html"):
        rg.run("c.yaml")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("study", ["thailand", "hawaii", "japan", "soft_corals"])
def test_a_study_is_carried_out(data, study):
    if study in ("japan", "soft_corals") and not os.environ.get("REEFGRID_STUDIES"):
        pytest.skip("takes a minute; run `make studies`")
    written = rg.run(ROOT / f"catalogs/{study}.yaml", vars={"data": data, "out": Path.cwd()})
    assert all(np.isfinite(read_cog(x.path)).any() for x in written if x.path.suffix == ".tif")
    assert "NOT the study&#39;s results" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("study", ["japan", "soft_corals", "florida"])
def test_the_slow_studies_catalogs_have_no_faults(data, study):
    from reefgrid.cli import main

    assert (
        main(
            [
                "check",
                str(ROOT / f"catalogs/{study}.yaml"),
                "--set",
                f"data={data}",
                "--set",
                f"out={Path.cwd()}",
            ]
        )
        == 0
    )


def test_a_folder_of_styled_maps_opens_as_a_series():
    alerts = rg.alert_level(series(np.full(92, 31.0)), 30)
    rg.write({"days/alert_{time}.tif": alerts})
    for pattern in ("days", "days/alert_*"):
        assert_allclose(rg.open_raster(pattern), alerts)


def test_awkward_results_still_make_a_true_report():
    heat = degrees(
        np.where(np.arange(9) == 2, 4.5, 0)[:, None, None] * np.ones((4, 4)), units="degC week"
    )
    rg.write({"heat.nc": heat, "s.gpkg": points([179, -179.5], [-17, -16], v=[1, 2])})
    Path("c.yaml").write_text("""
vars: {token: first-secret, key: "${token}", host: "https://example.org/a.tif?key=${key}"}
sources: {heat: heat.nc, s: s.gpkg}
steps:
  none: {op: subset, table: s, where: v > 5}
  quiet: {op: plot, data: none, kind: box, columns: [v]}
  blank: {op: calc, expression: heat * nodata, inputs: [heat]}
  hot: {op: calc, expression: heat > 4, inputs: [heat]}
  areas: {op: class_areas, raster: hot}
outputs: {heat: heat_out.nc, blank: blank.tif, s: s.csv, areas: areas.csv}
report: r.html
stac: s.json
""")
    rg.run("c.yaml")
    Path("s_items/s.csv.json").unlink()
    Path("c.yaml").write_text(
        Path("c.yaml").read_text().replace("blank.tif", "{path: blank.tif, ramp: none}")
    )
    for token in ("second-secret", "third-secret"):
        rg.run("c.yaml", vars={"token": token})
    page = Path("r.html").read_text(encoding="utf-8")
    assert "-secret" not in page and "is nodata" in page and not Path("blank.qml").exists()
    assert share_of("ffff00", base64.b64decode(re.search(r"base64,([^\"]*)", page)[1])) > 0.1
    assert json.loads(Path("s_items/s.csv.json").read_text())["bbox"] == pytest.approx(
        [179, -17, -179.5, -16]
    )
