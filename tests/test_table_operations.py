from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import points

nan = np.nan


@pytest.fixture
def surveys():
    dates = pd.to_datetime(["2016-03-01", "2017-04-01", "2016-05-01", None])
    table = points(
        [179.9, -179.9, 150, 151],
        [1, 3, 5, 7],
        site=["a", "a", "b", None],
        date=dates,
        cover=[10, 30, nan, 5],
    )
    table.attrs = {"time": "date", "files": ["surveys.csv"]}
    return table


def test_subset(surveys):
    assert rg.subset(surveys, where="year(date) == 2016 and cover > 0").cover.tolist() == [10]


def test_derived_columns_build_on_one_another(surveys):
    columns = {
        "share": "cover / 100",
        "state": "where(share > 0.2, 'high', 'low')",
        "m": "month(date)",
    }
    result = rg.derive(surveys, columns=columns)
    assert_array_equal(result[["share", "m"]].T, [[0.1, 0.3, nan, 0.05], [3, 4, 5, nan]])
    assert result.state.fillna("gap").tolist() == ["low", "high", "gap", "low"]
    assert "share" not in surveys and result.attrs["files"] == ["surveys.csv"]


def test_join(surveys, caplog):
    zones = pd.DataFrame({"site": ["a", "c", None], "zone": ["crest", "flat", "nowhere"]})
    result = rg.join(surveys, zones, by="site")
    assert result.zone.fillna("").tolist() == ["crest", "crest", "", ""]
    assert (result.crs, result.attrs["time"]) == (surveys.crs, "date")
    assert "2 of 4 rows have no match" in caplog.text
    assert len(rg.join(surveys, zones, by=["site"], how="inner")) == 2
    with pytest.raises(rg.InputError, match="several rows for a"):
        rg.join(zones, surveys, by="site")
    assert rg.join(surveys, zones.assign(cover=1), by="site").cover_right[0] == 1


def test_a_join_brings_places_and_matches_numbers_with_text():
    sites = points([1, 2], [3, 4], site=["7", "7b"])
    result = rg.join(pd.DataFrame({"site": [7, 8]}), sites, by="site")
    assert_array_equal(result.geometry.x, [1, nan])


def test_concat_aligns_crs_dates_and_types(surveys, caplog):
    other = points(
        [500_000], [8e6], "EPSG:32755", site=[7], when=pd.to_datetime(["2020-01-01"]), depth=[3]
    )
    other.attrs = {"time": "when", "files": ["other.csv"]}
    result = rg.concat([surveys, other])
    last = result.iloc[-1]
    assert (last.site, last.date.year, last.geometry.x) == ("7", 2020, pytest.approx(147))
    assert result.attrs["files"] == ["other.csv", "surveys.csv"]
    assert "Only some of the tables have cover, depth" in caplog.text


def test_summarise(surveys):
    columns = {
        "n": "count()",
        "mean": "mean(cover)",
        "sd": "sd(cover)",
        "high": "sum(cover > 20)",
        "last": "max(date)",
    }
    result = rg.summarise(surveys, by="site", columns=columns)
    assert result.site.fillna("gap").tolist() == ["a", "b", "gap"]
    assert_allclose(
        result[["n", "mean", "sd", "high"]].T,
        [[2, 1, 1], [20, nan, 5], [200**0.5, nan, nan], [1, nan, 0]],
    )
    assert (result["last"][0].year, result.geometry.x[0], result.geometry.y[0]) == (2017, 180, 2)
    assert rg.summarise(surveys, columns={"sites": "distinct(site)"}).sites.tolist() == [2]
    for text, message in (
        ("avg(cover)", "must be a statistic"),
        ("mean(site)", "must hold numbers"),
    ):
        with pytest.raises(rg.InputError, match=message):
            rg.summarise(surveys, columns={"x": text})


def test_points_follow_their_derived_coordinates():
    Path("t.csv").write_text("lat,lon,a\n14.5,145,1\n")
    result = rg.derive(rg.open_table("t.csv"), columns={"lat": "-lat", "b": "a"}, drop=["a"])
    assert (result.geometry.y[0], list(result.columns)) == (-14.5, ["lat", "lon", "b", "geometry"])


def test_concat_refuses_different_units():
    for name, depth in (("a.csv", "30 ft"), ("b.csv", "10 m")):
        Path(name).write_text(f"depth\n{depth}\n")
    feet, metres = rg.open_table("a.csv"), rg.open_table("b.csv")
    with pytest.raises(rg.InputError, match="'depth' in ft, m"):
        rg.concat([feet, metres])
    assert_allclose(
        rg.concat([rg.derive(feet, columns={"depth": "depth * 0.3048"}), metres]).depth, [9.144, 10]
    )
