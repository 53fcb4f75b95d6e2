from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from exactextract import exact_extract
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from reefgrid.io.rasters.stored import Stored
from synthetic import (
    UTM,
    counting_reads,
    degrees,
    lat_lon,
    points,
    raster,
    save_daily,
    sea,
    seabed,
    seasonal_sea,
    tiles_of,
    windows,
)

ROOT = Path(__file__).parents[1]
EARTH = pyproj.Geod(ellps="WGS84")


def table(shapes, crs="EPSG:4326"):
    return gpd.GeoDataFrame(
        {"reef": [f"r{k}" for k in range(len(shapes))]}, geometry=list(shapes), crs=crs
    )


def blobs(seed, count=8):
    """Overlapping polygons with holes and several parts, from a tenth of a cell to many cells."""
    rng, shapes = np.random.default_rng(seed), []
    for size in np.geomspace(1, 150, count):
        centres = rng.uniform([500_020, 8_399_720], [500_380, 8_399_980]) + size * rng.normal(
            size=(3, 2)
        )
        discs = shapely.buffer(shapely.points(centres), size * rng.uniform(0.5, 1, 3), quad_segs=2)
        shapes.append(
            shapely.union_all(discs).difference(shapely.Point(centres[0]).buffer(size / 4))
        )
    return table(shapes, UTM)


@given(st.integers(0, 999), st.integers(20, 2000))
def test_statistics_equal_exactextracts_for_any_tiles(seed, cells):
    surface, zones = raster(seabed((30, 40), seed)), blobs(seed)
    theirs = exact_extract(
        surface.rio.write_nodata(np.nan),
        zones,
        ["mean", "min", "max", "sum", "stdev", "count", "values", "coverage"],
        output="pandas",
    )
    hows = ["mean", "min", "max", "sum", "std", "area", "area_above", "median", "percentile"]
    with tiles_of(cells):
        ours = rg.zonal(zones, {"z": surface}, how=hows, level=-60, percentile=90, max_distance=0)
    assert ours.geometry.equals(zones.geometry)
    for (_, mine), (_, row) in zip(ours.iterrows(), theirs.iterrows(), strict=True):
        if not row["count"]:
            assert np.isnan(mine.z_mean) and mine.z_area == 0
            continue
        values, weights = row["values"], row["coverage"].astype(float)
        solid = values[weights > 1e-8 * min(weights.sum(), 1)]
        ranks = np.quantile(values, [0.5, 0.9], weights=weights, method="inverted_cdf")
        areas = 1e-4 * np.array([weights.sum(), weights[values > -60].sum()])
        expected = [row["mean"], solid.min(), solid.max(), row["sum"], row["stdev"], *areas, *ranks]
        assert_allclose(
            mine[[f"z_{x}" for x in hows]].astype(float),
            expected,
            rtol=2e-5,
            atol=1e-6,
        )


def test_a_reef_smaller_than_a_cell_has_its_cells_value_and_its_own_area():
    grid = degrees([[1.0, 2], [3, 4]], dx=0.25)
    reefs = table(
        [
            shapely.box(145.3, -14.101, 145.3002, -14.1),
            shapely.box(145.249, -14.401, 145.253, -14.4),
        ]
    )
    found = rg.zonal(reefs, {"v": grid}, how=["mean", "area", "mode"])
    assert_allclose(found.v_mean, [2, 3.75], rtol=1e-6)
    assert found.v_mode.tolist() == [2, 4]
    assert_allclose(
        found.v_area, [EARTH.geometry_area_perimeter(x)[0] / 1e6 for x in reefs.geometry], rtol=1e-5
    )


def test_cells_weigh_by_their_true_area():
    bands, zone = degrees([[1.0], [0]], west=0, north=60, dx=30), shapely.box(0, 0, 30, 60)
    north, whole = (
        EARTH.geometry_area_perimeter(x.segmentize(0.01))[0]
        for x in (shapely.box(0, 30, 30, 60), zone)
    )
    found = rg.zonal(table([zone]), {"v": bands}, how=["mean", "area"])
    assert_allclose(found[["v_mean", "v_area"]].iloc[0], [north / whole, whole / 1e6], rtol=1e-6)


@pytest.mark.parametrize("west", [0, -180, 170])
@pytest.mark.parametrize("longitude", [180, -179.99, 0.01])
def test_a_buffered_point_is_a_true_circle_anywhere(west, longitude):
    world = degrees(np.ones((160, 360)), west=west, north=80, dx=1)
    site = points([longitude], [-60])
    for reefs in (site, site.to_crs("EPSG:3031")):
        assert_allclose(
            rg.zonal(reefs, {"v": world}, how="area", buffer="5 km").v_area, 25 * np.pi, rtol=1e-4
        )


def test_a_reef_across_180_may_be_drawn_in_any_way():
    grid = degrees([[1.0, 3]], west=179, north=-16, dx=1)
    leaping = table(
        [shapely.Polygon([(179.9, -16.5), (-179.7, -16.5), (-179.7, -16.4), (179.9, -16.4)])]
    )
    plain = table([shapely.box(179.9, -16.5, 180.3, -16.4)])
    split = table([shapely.box(179.9, -16.5, 180, -16.4) | shapely.box(-180, -16.5, -179.7, -16.4)])
    for reefs in (plain, leaping, split, plain.to_crs("EPSG:32760")):
        assert_allclose(rg.zonal(reefs, {"v": grid}).v_mean, 2.5, rtol=1e-4)


def test_a_zone_across_the_gap_in_a_nearly_global_grid_counts_each_cell_once():
    ones = degrees(np.ones((10, 350)), west=-175, north=5, dx=1)
    found = rg.zonal(table([shapely.box(170, 0, 190, 2)]), {"ones": ones}, how="sum")
    assert found.ones_sum.tolist() == [20]


def test_a_side_that_could_run_either_way_round_is_refused():
    world = degrees(np.ones((160, 360)), west=0, north=80, dx=1)
    for west, east in ((140, -150), (-179.975, 179.975)):
        with pytest.raises(rg.InputError, match="either way round"):
            rg.zonal(table([shapely.box(west, -23, east, 23)]), {"v": world})
    found = rg.zonal(
        table([shapely.box(140, -23, 212, 23), shapely.box(-180, -23, 180, 23)]),
        {"v": world},
        how="sum",
    )
    assert found.v_sum.tolist() == [72 * 46, 360 * 46]


def test_parts_that_overlap_count_once():
    twice = shapely.MultiPolygon(
        [shapely.box(145, -14.01, 145.015, -14), shapely.box(145.005, -14.01, 145.02, -14)]
    )
    assert_allclose(
        rg.zonal(table([twice]), {"v": degrees([[1.0, 3], [0, 0]])}, how="sum").v_sum, 4
    )


def test_odd_shapes_keep_their_rows(caplog):
    bow_tie = shapely.Polygon([(145, -14), (145.02, -14.01), (145.02, -14), (145, -14.01)])
    half_off = shapely.force_3d(shapely.box(144.99, -14.01, 145.01, -14))
    zones = table([bow_tie, None, shapely.Polygon(), shapely.box(0, 0, 1, 1), half_off]).set_axis(
        [5, 5, 3, 2, 1]
    )
    found = rg.zonal(zones, {"v": degrees([[1.0, 3], [5, 7]])}, how=["mean", "median"])
    assert_allclose(found.v_mean, [2, np.nan, np.nan, np.nan, 1], rtol=1e-5)
    assert "3 of 5 zones have no value" in caplog.text
    assert "1 zones reach beyond" in caplog.text
    assert rg.zonal(zones, {"v": degrees([[1.0, 3], [5, 7]])}, buffer=100).v_mean.notna().sum() == 2


def test_a_reef_under_the_land_mask_takes_the_nearest_water(caplog):
    grid = degrees([[np.nan, np.nan, 5, 6], [np.nan] * 4])
    site = points([145.016], [-14.005])
    nearest = rg.sample(site, {"v": grid}, method="nearest")
    with tiles_of(1):
        found = rg.zonal(site, {"v": grid}, buffer=50, how=["mean", "median", "area"])
    assert found[["v_mean", "v_median", "v_area"]].iloc[0].tolist() == [5, 5, 0]
    assert_allclose(found.v_distance_m, nearest.v_distance_m, atol=1)
    assert "take a value from up to 97" in caplog.text
    assert rg.zonal(site, {"v": grid}, buffer=50, max_distance=0).v_mean.isna().all()


def test_a_series_has_a_row_for_each_zone_and_date():
    sst, zones = raster(sea(20, (30, 40), gaps=0.1), start="2019-12-25"), blobs(1, 5)
    options = {"how": ["mean", "percentile"], "percentile": 90}
    with tiles_of(300, steps=3):
        found = rg.zonal(
            zones, {"sst": sst.chunk(y=16, x=16), "z": raster(seabed((15, 20)), dx=20)}, **options
        )
    assert list(found)[:4] == ["reef", "date", "sst_mean", "sst_percentile"]
    assert found.groupby("reef").z_mean.nunique().eq(1).all()
    for day in sst:
        alone = rg.zonal(zones, {"sst": day}, **options)
        rows = found[found.date == day.time.to_numpy()]
        assert_allclose(
            rows[["sst_mean", "sst_percentile"]], alone[["sst_mean", "sst_percentile"]], rtol=1e-7
        )


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    """Four by four chunks of 256 x 256 cells."""
    values = degrees(sea(6, (1024, 1024), gaps=0.3))
    return rg.open_raster(
        save_daily(values, tmp_path_factory.mktemp("sst"), chunksizes=(1, 256, 256), complevel=1)
    )


def test_only_the_chunks_under_the_zones_are_read(chunked):
    with counting_reads() as reads:
        rg.zonal(points([145.5, 155.0], [-14.5, -24.0]), {"sst": chunked}, buffer=500)
    assert 0 < max(reads.values()) < 200


@given(st.integers(0, 99), st.sampled_from(["bilinear", "nearest"]))
def test_points_on_the_chunks_edges_read_as_any_other(chunked, seed, method):
    rng = np.random.default_rng(seed)
    rows, columns = (256 * rng.integers(0, 5, (2, 60)) + rng.uniform(-3, 3, (2, 60))).clip(
        0.1, 1023.9
    )
    surveys = points(145 + columns / 100, -14 - rows / 100, date=rng.choice(chunked.time, 60))
    expected = rg.sample(surveys, {"v": chunked.compute()}, method=method)
    pd.testing.assert_frame_equal(
        rg.sample(surveys, {"v": chunked}, method=method), expected, check_exact=True
    )


def test_a_survey_on_an_edge_reads_the_next_chunk_on_its_own_date_only(chunked):
    surveys = points([145.5] * 5 + [147.555], [-14.5] * 6, date=chunked.time.to_numpy())
    with counting_reads() as reads:
        rg.sample(surveys, {"v": chunked})
    cells = [reads[name] for name in sorted(reads)]
    assert cells[:5] == [cells[0]] * 5
    assert 0 < cells[5] - cells[0] < 50


@pytest.mark.parametrize("name", ["deep.nc", "deep #1.tif"])
def test_scattered_dates_decode_a_chunk_once_and_read_as_any_other(name):
    sst = degrees(sea(120, (6, 8), gaps=0.2))
    if name.endswith(".nc"):
        lat_lon(sst).to_netcdf(name, encoding={"sst": {"chunksizes": (50, 6, 8), "zlib": True}})
    else:
        days = tuple(sst.time.dt.strftime("%Y-%m-%d").values)
        sst.assign_attrs(long_name=days).rio.to_raster(name, tiled=True, compress="deflate")
    dates = sst.time.to_numpy()[[3, 4, 20, 49, 51, 99, 119]]
    surveys = points([145.031] * 7, [-14.012] * 7, date=dates)
    with mock.patch.object(Stored, "read", autospec=True, side_effect=Stored.read) as read:
        found = rg.sample(surveys, {"v": rg.open_raster(name)})
    assert read.call_count == (3 if name.endswith(".nc") else 1)
    assert found.v.equals(rg.sample(surveys, {"v": sst}).v)


def test_site_series_equals_sampling_each_date():
    sst = degrees(sea(30, (6, 8), gaps=0.2))
    sites = points([145.031, 150, 145.07], [-14.012, -14, -14.05], name=["a", "off", "b"])
    found = rg.site_series(sites, {"sst": sst.chunk(x=4), "usual": sst[0]})
    expected = rg.sample(
        sites.merge(sst.time.to_dataframe("date")[["date"]], how="cross"),
        {"sst": sst, "usual": sst[0]},
    )
    assert rg.site_series(sites[:0], {"sst": sst}).empty
    assert list(found) == ["name", "date", "sst", "usual", "sst_distance_m", "usual_distance_m"]
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected[list(found)]), check_dtype=False)


def test_reef_seasons_follow_their_definitions():
    sst = seasonal_sea(2001, 2004, (1, 2), seed=3, warming=0.4)
    reef = shapely.box(145.007, -14.002, 145.011, -14.001)
    found = rg.reef_seasons(table([reef]), sst, 28.3)
    assert found.season.tolist() == ["2001-09--2002-08", "2002-09--2003-08", "2003-09--2004-08"]
    cells = (sst.to_numpy()[:, 0] - 28.3).round(2)
    dhw, shares = windows(cells * (cells >= 1), 84).sum(axis=-1) / 7, np.array([0.75, 0.25])
    daily = pd.DataFrame(
        {"dhw": dhw @ shares, "hotspot": cells[83:] @ shares}, sst.indexes["time"][83:]
    )
    daily[["share_4", "share_8"]] = np.column_stack([(dhw.round(2) >= x) @ shares for x in (4, 8)])
    area = EARTH.geometry_area_perimeter(reef)[0] / 1e6
    assert found.days_dhw_8.max() > 0
    for row in found.itertuples():
        days = daily[slice(*row.season.split("--"))]
        assert_allclose([row.peak_dhw, row.km2], [days.dhw.max(), area], rtol=1e-5)
        assert row.peak_date == days.dhw.round(5).idxmax()
        assert row.first_watch == (days.hotspot > 0).idxmax()
        for level, name in (
            (0, "warning"),
            (4, "alert_level_1"),
            (8, "alert_level_2"),
            (20, "alert_level_5"),
        ):
            dates = days.index[(days.hotspot >= 0.9999) & (days.dhw.round(2) >= level)]
            assert str(getattr(row, f"first_{name}")) == str(dates.min())
        for level in (4, 8):
            assert getattr(row, f"days_dhw_{level}") == (days.dhw.round(2) >= level).sum()
            assert_allclose(
                getattr(row, f"km2_dhw_{level}"), area * days[f"share_{level}"].max(), rtol=1e-5
            )
    assert_allclose(
        rg.reef_seasons(table([reef]), sst, 28.3, how="max", year_start=1).peak_dhw.iloc[-1],
        dhw[-366:].max(),
        rtol=1e-6,
    )


def test_the_regional_station_accumulates_the_90th_percentile():
    sst = raster(sea(120, (5, 5)), units="degC")
    with tiles_of(6, steps=20):
        found = rg.regional_station(table([shapely.box(*sst.rio.bounds())], UTM), sst, 29.2)
    hotspots = np.sort((sst.to_numpy() - 29.2).round(2).reshape(120, 25))[:, 22]
    dhw = windows(hotspots * (hotspots >= 1), 84).sum(axis=-1) / 7
    codes = np.select([hotspots[83:] <= 0, hotspots[83:] < 1], [0, 1], 2 + dhw.round(2) // 4)
    assert_allclose(found.hotspot, hotspots, atol=1e-6)
    assert_allclose(found.dhw, [np.nan] * 83 + list(dhw), rtol=1e-6)
    assert_array_equal(found.alert_level.dropna(), codes)
    assert_array_equal(found.alert_level_7day.dropna(), windows(codes, 7).max(axis=-1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rg.zonal(points([145], [-14]), [x]), "no area. Give `buffer`"),
        (lambda x: rg.zonal(points([45], [14]), [x], buffer=9), "No zone lies on 'sst'"),
        (lambda x: rg.zonal(points([145], [-14]), [x], buffer="9999 km"), "at most 2000 km"),
        (
            lambda x: rg.zonal(points([145], [-14]), [x], buffer=9, how=["mean", "avg"]),
            "cannot be 'avg'",
        ),
        (
            lambda x: rg.zonal(points([145], [-14]), [x], buffer=9, how="area_above"),
            "needs `level`",
        ),
        (
            lambda x: rg.zonal(points([145], [-14], sst_mean=[1]), [x], buffer=9),
            "already has a column",
        ),
        (
            lambda x: rg.zonal(points([145], [-14], a=[1]), [x], buffer=9, keep=["b"]),
            "no column 'b'",
        ),
        (lambda x: rg.site_series(points([145], [-14]), [x[0]]), "Use `sample`"),
        (
            lambda x: rg.reef_seasons(points([145] * 2, [-14, 2]), x, 29, buffer=9),
            "Give `year_start`",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rg.InputError, match=message):
        call(degrees(sea(90, (2, 2))).rename("sst"))


def test_a_new_day_recomputes_only_the_current_season():
    sst = seasonal_sea(2001, 2002)[150:]
    save_daily(sst[:-1], Path("sst"))
    Path("reefs.csv").write_text("reef,lon,lat\nA,145.01,-14.01\n")
    Path("c.yaml").write_text(
        "sources: {sst: sst, reefs: reefs.csv}\noutputs: {s: s.csv}\nsteps:\n"
        "  s: {op: reef_seasons, reefs: reefs, sst: sst, baseline: 28, buffer: 30, min_coverage: 0}"
    )
    rg.run("c.yaml")
    with counting_reads() as reads:
        assert not rg.run("c.yaml")[0].is_new
    assert not reads
    save_daily(sst[-1:], Path("sst"))
    with counting_reads() as reads:
        rg.run("c.yaml")
    assert len(reads) == 83 + 122
    reused = Path("s.csv").read_text()
    rg.run("c.yaml", force=True)
    assert Path("s.csv").read_text() == reused


def test_the_monitoring_catalog_agrees_with_noaas_grids(data):
    rg.run(ROOT / "catalogs/monitoring.yaml", vars={"data": data, "out": Path("out").absolute()})
    path = data / "sst/lizard_island_crw_2010-2025.nc"
    for name, variable in (("hotspot", "HOTSPOT"), ("dhw", "DHW"), ("alert_level", "BAA_7D_MAX")):
        noaa = rg.open_raster(path, variable=f"CRW_{variable}")[-1:]
        assert_allclose(rg.open_raster(f"out/{name}.tif"), noaa, atol=0.0051)
    assert set(pd.read_csv("out/reefs_today.csv").date) == {"2025-02-08"}
    dhw = rg.open_raster(path, variable="CRW_DHW").compute()
    summer = dhw.sel(time=slice("2016-09", "2017-08"))
    assert_allclose(
        rg.select(rg.open_raster("out/seasonal_peak_dhw.tif"), time="2017-03"),
        summer.max("time"),
        atol=0.0051,
    )
    row = (
        pd.read_csv("out/reef_seasons.csv")
        .query("reef == 'Coconut Beach' and season == '2016-09--2017-08'")
        .squeeze()
    )
    assert_allclose(row.peak_dhw, summer[:, 1, 1].max(), atol=0.0051)
    assert row.days_dhw_4 == (summer[:, 1, 1] >= 4).sum()
