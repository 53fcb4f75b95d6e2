import datetime
import json
import re
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xlsxwriter
from numpy.testing import assert_array_equal

import reefgrid as rg
from reefgrid.io.tables import bulk
from synthetic import points, series

CLEAN = """site,region,Date,Longitude,Latitude,cover
007,NA,2016-03-26,145.5,-14.5,12.5
010,SA,2016-04-03,145.25,-14.75,nd
"""


def opened(content, **options):
    Path("t.csv").write_bytes(content.encode())
    return rg.open_table("t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Reef survey, 2016\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Observer:,A\nYear:,2016\n\n" + CLEAN + "Total,,,290.75,-29.25,12.5\nSource: the park\n",
        "Site,,,Place,,\n" + CLEAN,
        CLEAN.replace("cover\n", "cover\n,,UTC,degrees_east,degrees_north,%\n"),
        CLEAN.replace("-14", "\u221214"),
        CLEAN.replace("145.5,-14.5", '145°30\'E,"14°30\'00""S"').replace(
            "145.25,-14.75", "E 145 15.0,-14:45"
        ),
        CLEAN.replace("2016-03-26", "26 Mar 2016").replace("2016-04-03", '"April 3rd, 2016"'),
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
        ("date\n2016-02-30\n", {}, "'2016-02-30' on line 2"),
        ("lon,lat\n-14.5,145.5\n", {}, "look swapped"),
        ("lon,lat\n145.5,far\n", {}, "'far' on line 2 of column 'lat'"),
        ("x,y\n500000,8400000\n", {}, "give `crs`"),
        ("date\n2016-04-23\n", {"date_format": "%Y-%M-%d"}, "%M means minutes"),
        ("date\n04/23/16\n", {"date_format": "%D"}, "cannot be '%D'"),
        ("date\n04/23/16\n", {}, "give a `date_format`"),
        ("a\n1\n", {"date_format": "%Y"}, "Give `time`"),
        ('site,note\n1,"big\n2,ok\n3,12" coral\n', {}, "stray quote on line 2"),
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", {}, "Line 3 of t.csv has 2 values"),
        ("a;b\n1,234;x\n2,500;y\n", {}, "Give `decimal`"),
        ("lon,lat\n14 30 S,145 30 E\n", {}, "look swapped"),
        ("lon,lat\n145 75 E,14 30 S\n", {}, "minutes and seconds"),
        ("lon,lat\n-80,25\n", {"x": "lat", "y": "lon"}, "look swapped"),
        (CLEAN, {"crs": "EPSG:32755"}, "Give `x`"),
        (CLEAN, {"where": "Date >= '1/2/2016'"}, "such as '2016-03-26'"),
        (CLEAN, {"where": "cover"}, "must be a test"),
        ("a;b\n1.234;0,5\n", {}, "Give `decimal`"),
        ("a;b\n1,250;-14.6712\n", {}, "Give `decimal`"),
        ("date\n2016.1\n2016.10\n", {}, "does not read as a date"),
        ("a\n5\n<1\n", {"where": "a > 2"}, "'<1' on line 3 of column 'a'"),
        ("a,a\n1,2\n", {}, "more than one column 'a'"),
        ("", {}, "is empty"),
        (CLEAN, {"x": "Longitud"}, "Did you mean 'Longitude'"),
        (CLEAN, {"where": "region > 3"}, "must hold numbers"),
    ],
)
def test_bad_tables_are_refused(text, options, message):
    with pytest.raises(rg.InputError, match=message):
        opened(text, **options)


def test_tables_survive_writing():
    table = opened(CLEAN).assign(fid=[5, 5], geom=["a", "b"])
    for name in ("out.gpkg", "out.csv", "out.xlsx", "out.geojson", "out.parquet"):
        rg.write({name: table})
        again = rg.open_table(name)[table.columns]
        pd.testing.assert_frame_equal(again, table, check_dtype=False)


def test_a_csv_gains_coordinates_and_never_a_formula():
    rg.write({"t.csv": points([1.5, 2], [3, 4], **{"=name": ["=1+1", "@x"], "z": [-1.5, 2]})})
    assert Path("t.csv").read_text().splitlines() == [
        "'=name,z,longitude,latitude",
        "'=1+1,-1.5,1.5,3",
        "'@x,2,2,4",
    ]


def test_a_geopackage_with_several_layers_needs_one_named():
    for layer in ("reefs", "sites"):
        gpd.GeoDataFrame(points([1], [2])).to_file("two.gpkg", layer=layer)
    with pytest.raises(rg.InputError, match="reefs, sites"):
        rg.open_table("two.gpkg")
    assert len(rg.open_table("two.gpkg", layer="sites")) == 1


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('a,b\n"6,883.25",1\n"1,200",2\n', {}, [6883.25, 1200]),
        ("a;b\n6.883,25;1\n6\xa0883;2\n", {}, [6883.25, 6883]),
        ('a,b\n"1,234",0.5\n', {}, [1234]),
        ('a,b\n28.125,"1,2"\n', {}, [28.125]),
        ('b,a\n28.125,"1,2"\n', {}, ["1,2"]),
        ('b,a\n1, "x, y"\n', {}, ["x, y"]),
        ("site,a\nHeron,<0.05\nLizard,0.12\n", {}, ["<0.05", "0.12"]),
        ("a,zone,depth\n\nA,North,\nB,South,3\n", {}, ["A", "B"]),
        (",a,cover\nx,A,nd\ny,B,3\n", {}, ["A", "B"]),
        ("Coral cover,AIMS,,\n,,,\na,2015,2016,2017\nA,1,2,3\nB,3,4,5\n", {}, ["A", "B"]),
        ("Observer:,Jo,Boat:,K\nDate:,2016-03-01,Vis:,10\n\na,b,c,d\n1,2,3,4\n", {}, [1]),
        ("Site,Lizard\n\nb,a\n1,2\n", {}, [2]),
        ("a,b,c\nA,1,2\nNorth Point,,\n", {}, ["A", "North Point"]),
        ("a,site,cover\nGood,A,1\nAverage,C,3\n", {}, ["Good", "Average"]),
        ("a,cover\nN,1\nSE,3\n", {}, ["N", "SE"]),
        ("a,b,c\nA,1,2\nB,3,4\nMean,2,3\nSD,1.4,1.4\nTotal (n=2),4,6\n", {}, ["A", "B"]),
        ("a,b,c\nA,1,2\nB,3,4\n,4,6\n", {}, ["A", "B"]),
        ("a;b\n1,234;0,5\n", {}, [1.234]),
        ("a;b\n1.234;0,5\n", {"decimal": ","}, [1234]),
        ("a;b\n1.234;5\n", {}, [1.234]),
        ("a;b\n1,234;5\n", {"decimal": ","}, [1.234]),
        ("a;depth, m;cover, %\n3;1,5;2,5\n", {}, [3]),
        ("a,2010,2011\n3,1,2\n", {}, [3]),
        ("a,b\n5.5 m,1\n12m,2\n", {}, [5.5, 12]),
        ("a,b\n5 m,1\n12 km,2\n", {}, ["5 m", "12 km"]),
        ("a,b\nRe\u0301union\xa0N,1\n", {}, ["R\xe9union N"]),
        (",a\n1,3\n", {}, [3]),
        ("a,b\n1.10,2\n", {"text": ["a"]}, ["1.10"]),
        ("x1,y1\na,b\n3,4\n", {"header_row": 2}, [3]),
    ],
)
def test_numbers_are_settled_by_the_whole_table(text, options, expected):
    assert opened(text, **options).a.tolist() == expected


def test_identifiers_and_a_column_called_geometry_are_kept():
    table = opened("SiteID,geometry,lon,lat\n1.1,flat,1,2\n1.10,steep,1,2\n")
    assert (table.SiteID.tolist(), table.geometry_text.tolist()) == (
        ["1.1", "1.10"],
        ["flat", "steep"],
    )


def test_darwin_core_names_and_a_clock_called_time():
    table = opened("eventDate,decimalLatitude,decimalLongitude\n2016-03-26T23:30-05:00,2,1\n")
    assert (table.geometry.x[0], table.eventDate[0]) == (1, pd.Timestamp("2016-03-26"))
    table = opened("Year,Month,Day,Time,lat,lon\n2016,Mar,26,10:30,2,1\n2016,4,3,9:00,2,1\n")
    assert table.date.dt.strftime("%F").tolist() == ["2016-03-26", "2016-04-03"]


def test_a_year_or_a_month_is_a_period(caplog):
    daily = series(np.arange(731.0))
    yearly = rg.aggregate(daily, how="max", by="year")
    years = opened("Year,lon,lat\n2021,145.01,-14.01\n")
    assert (years.Year[0], rg.sample(years, {"peak": yearly}).peak[0]) == (2021, 730)
    with pytest.raises(rg.InputError, match="dated only to a month or a year"):
        rg.sample(years, {"sst": daily})
    mixed = opened(
        "date,lon,lat\n"
        + "".join(f"{x},145.01,-14.01\n" for x in ("2020", "2021-02", "2020-01-05"))
    )
    result = rg.sample(mixed, {"sst": daily, "peak": yearly})
    assert_array_equal(result[["sst", "peak"]].T, [[np.nan, np.nan, 4], [365, 730, 365]])
    assert "2 dated too coarsely" in caplog.text


def test_a_few_swapped_rows_lose_their_place_and_are_named(caplog):
    table = opened("lon,lat\n" + "145.5,-14.5\n" * 20 + "-14.5,145.5\n")
    assert table.geometry.isna().tolist() == [False] * 20 + [True]
    assert "in line 22. They look swapped" in caplog.text
    assert opened("lon,lat\n-14.5,145.5\n", x="lat", y="lon").geometry.x[0] == 145.5


def test_dropped_rows_are_counted(caplog):
    with caplog.at_level("INFO"):
        opened(CLEAN, where="cover > 20")
    assert "kept 0 of 2 rows; 1 fail 'cover > 20' and 1 lack a value" in caplog.text


def test_other_encodings_are_refused_with_the_remedy():
    Path("t.csv").write_bytes("site\nRéunion\n".encode("cp1252"))
    with pytest.raises(rg.InputError, match="Save it as CSV UTF-8"):
        rg.open_table("t.csv")


def test_a_workbook_with_a_title_and_real_dates():
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("surveys")
        sheet.write(0, 0, "Reef survey")
        sheet.write_row(2, 1, ["site", "date", "lon", "lat", "cover"])
        sheet.write_row(3, 1, ["007", datetime.date(2016, 4, 3), 145.125, -14.5, 3])
        sheet.write_row(4, 1, [12, datetime.datetime(2016, 4, 5, 9), 145.125, -14.5, "nd"])
    table = rg.open_table("t.xlsx")
    assert (table.site.tolist(), table.date.dt.day.tolist()) == (["007", "12"], [3, 5])
    assert_array_equal([table.geometry.x, table.cover], [[145.125] * 2, [3, np.nan]])


def test_a_workbook_holds_no_formula_or_link():
    texts = ["=1+1", "{=A1}", "https://example.org", "<b>"]
    rg.write({"t.xlsx": pd.DataFrame({"=a": texts})})
    sheet = zipfile.ZipFile("t.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet
    assert rg.open_table("t.xlsx")["=a"].tolist() == texts


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "parquet"])
def test_lines_and_polygons(suffix):
    for shape in (shapely.LineString([(145, -14), (146, -15)]), shapely.box(145, -15, 146, -14)):
        table, name = (
            gpd.GeoDataFrame({"id": ["007"]}, geometry=[shape], crs=4326),
            f"{shape.geom_type}.{suffix}",
        )
        table.to_parquet(name) if suffix == "parquet" else table.to_file(name)
        again = rg.open_table(name)
        assert (again.id[0], again.crs) == ("007", "EPSG:4326")
        assert again.geometry[0].equals(shape)


def test_vector_dates_keep_their_own_day_and_swapped_shapes_are_refused():
    def save(coordinates):
        dates = ["2023-03-01T01:00:00+10:00", "2023-03-02T01:00:00+11:00"]
        place = {"type": "Point", "coordinates": coordinates}
        features = [
            {"type": "Feature", "geometry": place, "properties": {"date": x}} for x in dates
        ]
        Path("t.geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features})
        )
        return "t.geojson"

    assert rg.open_table(save([145, -14])).date.dt.day.tolist() == [1, 2]
    with pytest.raises(rg.InputError, match="look swapped"):
        rg.open_table(save([-14, 145]))


@pytest.mark.parametrize(
    "text",
    [
        "lat_deg,lat_min,lon_deg,lon_min\n-14,30,-81,15\n",
        "lat,lon\n°S,degrees_west\n14.5,81.25\n",
        "Latitude (°S),Longitude (°W)\n14.5,81.25\n",
        "lat,lat_hem,lon,EW\n14.5,S,81.25,W\n",
        "Latitude (decimal degrees),Longitude (decimal degrees)\n14.5s,81˚15'W\n",
    ],
)
def test_minutes_and_hemispheres_that_stand_apart(text):
    assert opened(text).geometry[0] == shapely.Point(-81.25, -14.5)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "eventDate\n2016-03-01/2016-03-05\n2016-03-01T10:00/2016-05-05T10:00\n",
            {},
            ["2016-03", "2016"],
        ),
        ("Year,Month,Date\n2016,3,4\n2016,,4\n", {}, ["2016-03-04", "2016"]),
        (
            "date\n03/04/2016\n2016-03-04\n",
            {"date_format": "%d/%m/%Y"},
            ["2016-04-03", "2016-03-04"],
        ),
    ],
)
def test_intervals_gaps_and_mixed_dates(text, options, expected):
    table = opened(text, **options)
    assert table[table.attrs["time"]].astype(str).tolist() == expected


@pytest.mark.parametrize(
    "where",
    [
        "isnodata(a) or a > 30",
        "month == 3 and seen == 1",
        "NO3_µM > 1 or notes == 'bad'",
        "site == 'NA'",
    ],
)
def test_where_on_columns_as_people_type_them(where):
    table = opened("site,a,month,seen,NO3_µM,notes\nNA,,03,TRUE,2,\n2,5,04,FALSE,0,\n", where=where)
    assert table.site.tolist() == ["NA"]


def test_a_merged_cell_holds_for_all_its_rows():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 1, ["sst", 28.125, 29.25])
        sheet.write_column(0, 2, ["transects", "1,2", "2,3"])
        sheet.write(0, 0, "site")
        sheet.merge_range(1, 0, 2, 0, "A")
    assert rg.open_table("t.xlsx").to_numpy().tolist() == [
        ["A", 28.125, "1,2"],
        ["A", 29.25, "2,3"],
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines,
        lambda lines: ["Survey of 2020", "", *lines, "", "Total,1,2,3,4"],
        lambda lines: [*lines, ",,,,", ",,,,"],
        lambda lines: [*lines[:2000], ",,,,", *lines[2000:]],
        lambda lines: [*lines[:2000], "", *lines[2000:]],
        lambda lines: [line.replace("reef 2000,", '"reef, ""2000""\nwest",') for line in lines],
        lambda lines: [re.sub(r"(reef \d+)", r'"\1' + ',\xa0e\u0301 "', x) for x in lines],
        lambda lines: [line.replace(",", ";").replace(".", ",") for line in lines],
        lambda lines: [lines[0] + ",", *lines[1:]],
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_long_file_is_read_as_a_short_one_would_be(change, ending, monkeypatch):
    rows = (
        f"reef {n},{n / 99:.3f},-14.5,2020-01-{n % 28 + 1:02},{n if n % 7 else 'NA'}"
        for n in range(3500)
    )
    lines = change(["name,lon,lat,date,cover", *rows])
    Path("t.csv").write_bytes(ending.join(lines).encode())
    fast = rg.open_table("t.csv")
    monkeypatch.setattr(bulk, "END_LINES", 10**6)
    pd.testing.assert_frame_equal(fast, rg.open_table("t.csv"))
    assert len(fast) == 3500 and fast.cover[2001] == 2001


@pytest.mark.parametrize("fault", ["1,2,3", "1,never", '1,"2020-01-01"x'])
def test_a_fault_deep_in_a_long_file_is_named_by_its_line(fault):
    lines = ["cover,date", *["1,2020-01-01"] * 4000]
    lines[1999] = fault
    Path("t.csv").write_text("\n".join(lines))
    with pytest.raises(rg.InputError, match="ine 2000"):
        rg.open_table("t.csv")


@pytest.mark.parametrize("marker", ["099", "00", "9999999999999999"])
def test_a_marker_that_looks_like_a_code_leaves_decimals_as_numbers(marker):
    Path("t.csv").write_text(f"a,b\n1.5,1\n{marker},2\n2.5,3")
    assert rg.open_table("t.csv", nodata=[marker]).a.fillna(-1).tolist() == [1.5, -1, 2.5]


@pytest.mark.parametrize(
    ("suffix", "columns"),
    [
        ("geojson", {"site": ["reef"], "Site": [1], "OGC_FID": [7]}),
        ("gpkg", {"site": ["reef"], "OGC_FID": [7], "fid": [8], "geom": [2.5]}),
        ("gpkg", {"month": pd.period_range("2020", periods=1, freq="M")}),
    ],
)
def test_vector_files_keep_every_column_as_it_reads(suffix, columns):
    table = gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy([145], [-14]), crs=4326)
    rg.write({f"t.{suffix}": table})
    back = gpd.read_file(f"t.{suffix}")
    assert [str(back[name][0]) for name in columns] == [str(x[0]) for x in columns.values()]
