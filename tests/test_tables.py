from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import reefgrid as rg
from synthetic import points

CLEAN = """site,region,Date,Longitude,Latitude,cover
007,NA,2016-03-26,145.5,-14.5,12.5
010,SA,2016-04-03,145.25,-14.75,nd
"""


def opened(text, **options):
    Path("t.csv").write_bytes(text.encode())
    return rg.open_table("t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ") + "\n,,,,,\n",
        CLEAN.replace("2016-03-26", "26/3/2016").replace("2016-04-03", "3/4/2016"),
        CLEAN.replace("2016-03-26", "3/26/2016").replace("2016-04-03", "04/03/2016"),
        CLEAN.replace("2016-03-26", "20160326").replace("2016-04-03", "20160403"),
        CLEAN.replace("2016-03-26", "2016-03-26T08:00:00+10:00"),
    ],
)
def test_a_csv_as_people_save_it(text):
    table = opened(text)
    assert (table.site.tolist(), table.region.tolist()) == (["007", "010"], ["NA", "SA"])
    assert table.Date.dt.strftime("%F").tolist() == ["2016-03-26", "2016-04-03"]
    assert_array_equal(table.cover, [12.5, np.nan])
    assert (table.geometry.x.tolist(), table.crs) == ([145.5, 145.25], "EPSG:4326")


def test_options():
    text = "e,n,when,cover\n500000,8400000,03/04/2016,-99\n,,05/04/2016,7\n500010,8400000,,9\n"
    options = {"x": "e", "y": "n", "crs": "EPSG:32755", "time": "when", "date_format": "%d/%m/%Y"}
    table = opened(text, **options, nodata=-99)
    assert (str(table["when"][0].date()), table.geometry.isna().tolist()) == (
        "2016-04-03",
        [False, True, False],
    )
    assert_array_equal(table.cover, [np.nan, 7, 9])
    assert opened(text, **options, where="cover > 0 and when >= '2016-04-04'").cover.tolist() == [7]
    assert opened(CLEAN, where="region == 'NA' or cover > 99").site.tolist() == ["007"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("date\n03/04/2016\n", {}, "day first or month first"),
        ("date\n2016-02-30\n", {}, "'2016-02-30' in row 1"),
        ("lon,lat\n-14.5,145.5\n", {}, "look swapped"),
        ("lon,lat\n145.5,far\n", {}, "'far' in row 1 of column 'lat'"),
        ("x,y\n500000,8400000\n", {}, "give `crs`"),
        ("a,a\n1,2\n", {}, "more than one column 'a'"),
        ("", {}, "Cannot read"),
        (CLEAN, {"x": "Longitud"}, "Did you mean 'Longitude'"),
        (CLEAN, {"where": "region > 3"}, "uses text as a number"),
    ],
)
def test_bad_tables_are_refused(text, options, message):
    with pytest.raises(rg.InputError, match=message):
        opened(text, **options)


def test_tables_survive_writing():
    table = opened(CLEAN).assign(fid=[5, 5], geom=["a", "b"])
    rg.write({"out.gpkg": table, "out.csv": table})
    for name in ("out.gpkg", "out.csv"):
        again = rg.open_table(name)[table.columns]
        pd.testing.assert_frame_equal(again, table, check_dtype=False)


def test_a_csv_gains_coordinates_and_never_a_formula():
    rg.write({"t.csv": points([1.5, 2], [3, 4], **{"=name": ["=1+1", "@x"], "z": [-1.5, 2]})})
    assert Path("t.csv").read_text().splitlines() == [
        "'=name,z,longitude,latitude",
        "'=1+1,-1.5,1.5,3.0",
        "'@x,2.0,2.0,4.0",
    ]


def test_a_geopackage_with_several_layers_is_refused():
    for layer in ("reefs", "sites"):
        gpd.GeoDataFrame(points([1], [2])).to_file("two.gpkg", layer=layer)
    with pytest.raises(rg.InputError, match="reefs, sites"):
        rg.open_table("two.gpkg")
