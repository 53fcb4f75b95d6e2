"""Distances, drawn shapes, masks, fills, new grids, and the ocean's predictors."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import features
from rasterio.enums import Resampling
from scipy import ndimage

import reefgrid as rg
from synthetic import UTM, degrees, points, raster, seabed, streamed, tiles_of

EARTH = pyproj.Geod(ellps="WGS84")


def table(shapes, crs=UTM, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def centres(array):
    return np.meshgrid(array.x, array.y)


@given(st.integers(0, 999), st.integers(50, 5000), st.floats(0.5, 0.999))
def test_distance_to_land_equals_scipys_for_any_tiles(seed, cells, sea):
    heights = seabed((70, 90), seed, holes=0)
    land = heights >= np.quantile(heights, sea)
    whole = streamed(rg.distance(raster(land, dy=25)))
    assert_allclose(whole, ndimage.distance_transform_edt(~land, (25, 10)), rtol=1e-7)
    with tiles_of(cells):
        assert_array_equal(streamed(rg.distance(raster(land, dy=25))), whole)


@given(st.integers(0, 999))
def test_distance_to_shapes_equals_shapelys(seed):
    rng, like = np.random.default_rng(seed), raster(np.zeros((60, 80)))
    corners = rng.uniform([499_700, 8_399_200], [501_000, 8_400_300], (12, 2))
    island = shapely.Point(corners[0]).buffer(150).difference(shapely.Point(corners[0]).buffer(60))
    shapes = [island, shapely.LineString(corners[1:5]), shapely.MultiPoint(corners[5:])]
    expected = shapely.distance(shapely.points(*centres(like)), shapely.union_all(shapes))
    with tiles_of(700):
        assert_allclose(
            streamed(rg.distance(table(shapes), like=like)), expected, rtol=1e-6, atol=1e-6
        )
    assert_allclose(
        rg.distance(table(shapely.segmentize(shapes, 50)).to_crs(4326), like=like),
        expected,
        atol=0.01,
    )


@pytest.mark.parametrize(
    "like",
    [
        degrees(np.zeros((40, 60)), west=176, north=56, dx=0.15),
        degrees(np.zeros((40, 60)), west=-184, north=56, dx=0.15),
        raster(np.zeros((40, 60)), "EPSG:3857", 19_500_000, 7_500_000, 8000),
    ],
)
def test_distances_are_geodesic_and_cross_180(like):
    islands = points([179.0, -177.5, 174], [52.0, 54, 51])
    to_degrees = pyproj.Transformer.from_crs(like.rio.crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(*centres(like))
    each = [
        EARTH.inv(lon, lat, np.full_like(lon, x.x), np.full_like(lon, x.y))[2]
        for x in islands.geometry
    ]
    assert_allclose(rg.distance(islands, like=like), np.min(each, axis=0), rtol=1e-5)


def test_the_nearest_land_may_lie_over_a_global_grids_seam_or_pole():
    land = np.zeros((90, 180), bool)
    land[45, 0] = land[0, 90] = True
    found = streamed(rg.distance(degrees(land, west=0, north=90, dx=2)))
    assert_allclose(
        [found[45, -1], found[0, 0]],
        [EARTH.inv(359, -1, 1, -1)[2], EARTH.inv(1, 89, 181, 89)[2]],
        rtol=1e-5,
    )


def test_far_shapes_and_a_mask_beside_the_grid_are_measured_too():
    like = raster(np.zeros((3, 3)), "EPSG:32655", 499_850, 1_600_000, 100)
    middle = pyproj.Transformer.from_crs(32655, 4326, always_xy=True).transform(500_000, 1_599_850)
    found = rg.distance(points([168, 128], [14, 33]), like=like)[1, 1]
    assert_allclose(found, EARTH.inv(*middle, 168, 14)[2], rtol=1e-4)
    beside = raster(np.ones((3, 3), bool), "EPSG:32655", 509_850, 1_600_000, 100)
    assert rg.distance(beside, like=like)[1, 1] == 9900


def test_distance_refuses_what_it_cannot_measure_to():
    depths = raster(seabed((9, 9), holes=0))
    for to, message in (
        (depths, "a mask holds only 0 and 1"),
        (depths > 0, "is 1 nowhere"),
        (points([1], [1]), "Give `like`"),
    ):
        with pytest.raises(rg.InputError, match=message):
            rg.distance(to)


@given(st.integers(0, 99), st.integers(20, 900), st.booleans())
def test_rasterize_equals_gdal_for_any_tiles(seed, cells, all_touched):
    rng, like = np.random.default_rng(seed), raster(np.zeros((30, 40)))
    corners = rng.uniform([499_950, 8_399_650], [500_450, 8_400_050], (9, 2))
    shapes = [
        shapely.Point(corners[0]).buffer(170, quad_segs=400),
        shapely.Polygon(corners[1:4]),
        shapely.LineString(corners[4:7]),
        shapely.MultiPoint(corners[7:]),
    ]
    expected = features.rasterize(
        zip(shapes, [1, 2, 3, 4], strict=True),
        like.shape,
        np.nan,
        transform=like.rio.transform(),
        all_touched=all_touched,
        dtype="float32",
    )
    with tiles_of(cells):
        found = streamed(
            rg.rasterize(
                table(shapes, v=[1, 2, 3, 4]), like=like, column="v", all_touched=all_touched
            )
        )
    assert_array_equal(found, expected)


def test_rasterize_gives_masks_classes_and_any_presence():
    like = degrees(np.zeros((1, 3)), west=179, dx=1)
    surveys = points(
        [179.5, 179.6, -179.5], [-14.5] * 3, present=[1, 0, 0], habitat=["sand", "coral", "sand"]
    )
    assert_array_equal(rg.rasterize(surveys, like=like), [[1, 1, 0]])
    assert_array_equal(rg.rasterize(surveys, like=like, column="present"), [[0, 0, np.nan]])
    assert_array_equal(
        rg.rasterize(surveys, like=like, column="present", overlap="max", fill=-1), [[1, 0, -1]]
    )
    habitats = rg.class_areas(rg.rasterize(surveys, like=like, column="habitat"))
    assert habitats[["class", "label", "cells"]].to_numpy().tolist() == [
        [1, "coral", 1],
        [2, "sand", 1],
    ]


def test_a_depth_mask_in_any_sign_and_unit():
    heights = raster([[5, -29.9, -30, -180, -180.1, np.nan]], units="m")
    feet = raster([[-9, 98, 99, 590, 591, np.nan]], units="ft", positive="down")
    for surface in (heights, feet):
        mesophotic = rg.depth_mask(surface, shallowest=30, deepest="0.18 km")
        assert_array_equal(mesophotic, [[0, 0, 1, 1, 0, np.nan]])
    kept = rg.mask(heights, where=mesophotic)
    assert_array_equal(kept, [[np.nan, np.nan, -30, -180, np.nan, np.nan]])
    assert kept.units == "m"
    with pytest.raises(rg.InputError, match="only 0 and 1"):
        rg.mask(heights, where=heights).compute()


def test_euphotic_depth_and_current_speed():
    for units in ("mg m-3", "mg/m^3", "milligram m-3", "µg/L"):
        assert_allclose(
            rg.euphotic_depth(raster([[1, 0.1, 0, -1]], units=units)),
            [[33.42, 84.51, np.nan, np.nan]],
            atol=0.005,
        )
    with pytest.raises(rg.InputError, match="must be in mg/m³"):
        rg.euphotic_depth(raster([[1, 2]], units="kg m-3"))
    u, v = raster([[3, -5, np.nan]], units="m s-1"), raster([[-4, 12, 1]], units="m s-1")
    assert_array_equal(rg.current_speed(u, v), [[5, 13, np.nan]])
    with pytest.raises(rg.InputError, match="Convert one"):
        rg.current_speed(u, v.assign_attrs(units="cm s-1"))


@given(st.integers(0, 99), st.integers(10, 400), st.sampled_from([10, 25, 50]))
def test_fill_gaps_weighs_the_cells_within_reach(seed, cells, reach):
    values = seabed((14, 16), seed, holes=0.5)
    values[:8, :8] = np.nan
    x, y = (each.ravel() for each in centres(raster(values)))
    squared = np.subtract.outer(x, x) ** 2 + np.subtract.outer(y, y) ** 2
    known = ~np.isnan(values.ravel())
    weights = (squared <= reach**2) * known / squared.clip(1)
    with np.errstate(invalid="ignore"):
        expected = np.where(
            known, values.ravel(), weights @ np.nan_to_num(values.ravel()) / weights.sum(axis=1)
        )
    with tiles_of(cells):
        found = streamed(rg.fill_gaps(raster(values), max_distance=reach)).ravel()
    assert_allclose(found, expected, rtol=1e-6)
    assert_array_equal(found[known], values.ravel()[known])


def test_fill_gaps_knows_angles_classes_and_the_seam():
    assert_allclose(
        rg.fill_gaps(raster([[350, np.nan, 20.1]] * 2, kind="angle"), max_distance=10)[0],
        [350, 5.05, 20.1],
        atol=1e-4,
    )
    assert_array_equal(
        rg.fill_gaps(raster([[1, np.nan, np.nan, 5]] * 2, kind="classes"), max_distance=30)[0],
        [1, 1, 5, 5],
    )
    world = np.full((2, 36), np.nan)
    world[:, 0] = 7
    assert rg.fill_gaps(degrees(world, west=0, north=10, dx=10), max_distance="1200 km")[0, -1] == 7
    with pytest.raises(rg.InputError, match="reaches no other cell"):
        rg.fill_gaps(degrees(world), max_distance=5)


def test_cubic_equals_gdals_and_never_leaks_nodata():
    surface = raster(seabed((20, 20), holes=0))
    fine = rg.regrid(surface, resolution=4, method="cubic")
    assert_allclose(
        fine[5:-5, 5:-5],
        surface.rio.reproject_match(fine, resampling=Resampling.cubic)[5:-5, 5:-5],
        rtol=1e-6,
    )
    level = raster(np.where(np.isnan(seabed((20, 20))), np.nan, 29))
    for method in ("cubic", "idw", "bilinear"):
        found = streamed(rg.regrid(level, resolution="5 m", method=method))
        assert_allclose(found, np.kron(level, np.ones((2, 2))), rtol=1e-6)


@pytest.mark.parametrize("resolution", [5, 0.5])
def test_idw_of_a_series_is_that_of_each_step_alone(resolution):
    days = np.array([seabed((5, 6), seed, holes=0.2) for seed in range(12)])
    together = rg.regrid(raster(days), resolution=resolution, method="idw")
    alone = [rg.regrid(raster(day), resolution=resolution, method="idw") for day in days]
    assert_array_equal(together, alone)


@pytest.mark.parametrize("method", ["bilinear", "cubic", "idw", "mean"])
def test_aspect_is_regridded_round_the_compass(method):
    bearings = raster(np.tile([350.0, 10], (8, 4)), kind="angle")
    found = rg.regrid(bearings, resolution=20 if method == "mean" else 4, method=method)
    assert found.kind == "angle"
    assert np.minimum(found, 360 - found).max() <= 10.001
    assert found.min() >= 0 and found.max() < 360


def test_regrid_to_a_crs_and_resolution():
    fiji = raster(np.ones((400, 400)), "EPSG:32760", 770_000, 8_200_000, 250)
    geographic = rg.regrid(fiji, crs="EPSG:4326")
    assert 179 < geographic.x[0] < 180 < geographic.x[-1] < 181
    assert all(380 < size < 440 for size in geographic.shape)
    assert_allclose(rg.class_areas(geographic).km2, 10_000, rtol=3e-3)
    fine = rg.regrid(fiji, crs="EPSG:4326", resolution="15 arcsec")
    assert fine.rio.resolution() == pytest.approx((1 / 240, -1 / 240))
    for spelt in ('30"', "0.5'", "1/120"):
        coarse = rg.regrid(fiji, crs="EPSG:4326", resolution=spelt)
        assert coarse.rio.resolution()[0] == pytest.approx(1 / 120)
    with pytest.raises(rg.InputError, match="Cut it with `clip`"):
        rg.regrid(degrees(np.ones((18, 36)), west=0, north=90, dx=10), crs="EPSG:3857")
    back = rg.regrid(degrees(np.ones((50, 50)), west=205, north=20), crs="utm", resolution="1 km")
    assert back.rio.crs.to_epsg() == 32605
    assert back.rio.resolution() == (1000, -1000)
    assert back.rio.bounds()[0] % 1000 == 0
    assert rg.regrid(fiji, resolution="1 km").rio.bounds() == fiji.rio.bounds()
    arctic = rg.regrid(
        raster(np.ones((40, 40)), "EPSG:3413", -2e6, 2e6, 1e5), crs="EPSG:4326", resolution=1
    )
    assert arctic.rio.bounds()[::2] == (-180, 180) and arctic[0].notnull().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give either `like`"),
        ({"crs": "EPSG:4326", "resolution": 25}, "CRS's own unit"),
        ({"resolution": 1e-6}, "CRS's own unit"),
        ({"resolution": "1 arcmin"}, "not in degrees"),
        ({"resolution": 0}, "above zero"),
        ({"resolution": "fine"}, "must be a length"),
    ],
)
def test_a_grid_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.regrid(raster(np.ones((9, 9))), **options)
