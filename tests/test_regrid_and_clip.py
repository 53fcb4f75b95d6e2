import itertools

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.enums import Resampling

import reefgrid as rg
from synthetic import UTM, degrees, raster, read_cog, seabed, streamed, tiles_of

nan = np.nan


def globe(west):
    """Each cell holds its longitude east of Greenwich."""
    return degrees(
        np.tile((west + np.arange(360) + 0.5) % 360, (180, 1)), west=west, north=90, dx=1
    )


def longitudes_and_latitudes(array):
    transformer = pyproj.Transformer.from_crs(array.rio.crs, 4326, always_xy=True)
    return transformer.transform(*np.meshgrid(array.x, array.y))


def test_bilinear_is_exact_on_a_plane_across_projections():
    source = degrees(np.zeros((30, 30)), west=146.9, north=-14.4)
    source += 100 * (source.x - 147) + 50 * (source.y + 14.5)
    like = raster(np.zeros((300, 200)), dx=25)
    lon, lat = longitudes_and_latitudes(like)
    assert_allclose(rg.regrid(source, like=like), 100 * (lon - 147) + 50 * (lat + 14.5), atol=1e-5)


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_refining_equals_gdal(method):
    source = raster(seabed((20, 20), holes=0))
    like = raster(np.zeros((70, 70)), west=500_001, dx=3.1)
    theirs = source.rio.write_nodata(nan).rio.reproject_match(like, resampling=Resampling[method])
    assert_allclose(rg.regrid(source, like=like, method=method)[:, :64], theirs[:, :64], atol=1e-4)


def test_coarsening_takes_the_mean_or_for_classes_the_mode():
    spike = np.zeros((20, 20))
    spike[4, 4], spike[10:, 10:], spike[15, 15] = 100, nan, 7
    like = raster(np.zeros((2, 3)), dx=100)
    assert_allclose(rg.regrid(raster(spike), like=like), [[1, 0, nan], [0, 7, nan]])
    classes = np.where(np.arange(400).reshape(20, 20) % 10 < 4, 1, 5).astype("uint8")
    assert_array_equal(rg.regrid(raster(classes), like=like)[:, :2], np.full((2, 2), 5))
    thirds = rg.regrid(raster([[0.0, 3, 6]] * 3), like=raster(np.zeros((2, 2)), dx=15))
    assert_allclose(thirds, [[1, 5]] * 2)


def test_nodata_never_leaks_and_is_filled_only_on_request():
    source, like = raster([[29, -9999], [29, 29]], dx=100), raster(np.zeros((20, 20)))
    result = rg.regrid(source, like=like).to_numpy()
    assert np.isnan(result[:10, 10:]).all() and np.nansum(result) == 29 * 300
    assert (rg.regrid(source, like=like, max_distance="0.2 km") == 29).all()
    assert (rg.regrid(source, like=source, max_distance=100) == 29).all()


def test_angles_are_blended_as_directions():
    bearings, like = raster([[359.0, 1]] * 2, kind="angle"), raster(np.zeros((5, 5)), dx=4)
    assert_allclose(rg.regrid(bearings, like=like)[0], [359, 359.2, 0, 0.8, 1], atol=1e-4)
    assert set(np.unique(rg.regrid(bearings, like=like, method="nearest"))) == {1, 359}


@pytest.mark.parametrize("west", [0, -180])
def test_regridding_across_180(west):
    fiji = raster(np.zeros((40, 40)), "EPSG:32760", 770_000, 8_200_000, dx=2500)
    lon, _ = longitudes_and_latitudes(fiji)
    assert lon.min() < 0 < lon.max()
    assert_allclose(rg.regrid(globe(west), like=fiji), lon % 360, atol=1e-4)
    fine = raster(np.zeros((40, 300)), "EPSG:32760", 815_000, 8_200_000, dx=50)
    assert_allclose(
        rg.regrid(globe(west), like=fine), longitudes_and_latitudes(fine)[0] % 360, atol=1e-4
    )


def test_a_small_source_on_a_global_grid():
    result = rg.regrid(degrees(np.ones((30, 30)), west=201, north=23, dx=0.1), like=globe(-180))
    assert result.sum() == result.sel(x=slice(-159, -156), y=slice(23, 20)).sum() == 9


def test_grids_that_do_not_overlap_are_refused():
    with pytest.raises(rg.InputError, match="does not overlap"):
        rg.regrid(degrees(np.ones((3, 3)), west=10, north=50), like=raster(np.ones((3, 3))))


@given(
    method=st.sampled_from(["nearest", "bilinear", "mean", "mode"]),
    dx=st.sampled_from([40, 130, 400]),
    cells=st.integers(1, 200),
    reach=st.sampled_from([0, 300]),
    seed=st.integers(0, 99),
)
def test_chunking_changes_nothing(method, dx, cells, reach, seed):
    values = np.stack([seabed((25, 25), seed + step, holes=0.4).round() for step in (0, 1)])
    source = degrees(values, west=146.999, north=-14.47, dx=0.001)
    like = raster(np.zeros((14, 12)), dx=dx)
    whole = rg.regrid(source, like=like, method=method, max_distance=reach).to_numpy()
    assert np.isfinite(whole).any()
    with tiles_of(cells, 1):
        assert_array_equal(
            streamed(rg.regrid(source, like=like, method=method, max_distance=reach)), whole
        )


@pytest.mark.parametrize("west", [0, -180])
def test_boxes_across_180_and_greenwich(west):
    fiji, ghana = (
        rg.clip(globe(west), region=box) for box in ([177, -20, -178, -15], [-2, 0, 1, 5])
    )
    assert (
        fiji[0].to_numpy().tolist()
        == fiji.x.to_numpy().tolist()
        == [177.5, 178.5, 179.5, 180.5, 181.5]
    )
    assert (ghana.x.to_numpy().tolist(), ghana[0].to_numpy().tolist()) == (
        [-1.5, -0.5, 0.5],
        [358.5, 359.5, 0.5],
    )


def test_a_region_crops_after_the_halo():
    slope = rg.slope(raster(seabed((300, 300))), size=5)
    rg.write({"part.tif": slope}, region=[147.005, -14.49, 147.015, -14.48])
    part = rg.open_raster("part.tif")
    lon, lat = longitudes_and_latitudes(part)
    assert_allclose(
        [lon.min(), lat.min(), lon.max(), lat.max()], [147.005, -14.49, 147.015, -14.48], atol=1e-4
    )
    assert_array_equal(read_cog("part.tif")[0], slope.sel(x=part.x, y=part.y))
    assert rg.clip(slope, region=[-180, -90, 180, 90]).shape == (300, 300)


def test_polygons_mask_the_cells_they_do_not_touch():
    squares = [
        shapely.box(500_010, 8_399_970, 500_030, 8_399_990),
        shapely.box(500_042, 8_399_952, 500_043, 8_399_953),
    ]
    gpd.GeoDataFrame(geometry=squares, crs=UTM).to_crs(4326).to_file("park.gpkg")
    with tiles_of(3):
        result = streamed(rg.clip(raster(np.ones((9, 9))), region="park.gpkg"))
    assert_array_equal(~np.isnan(result), [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]])


def test_polygons_on_both_sides_of_180():
    halves = [shapely.box(178, -17, 180, -16), shapely.box(-180, -17, -179, -16)]
    result = rg.clip(globe(-180), region=gpd.GeoDataFrame(geometry=halves, crs=4326))
    assert result.to_numpy().tolist() == [[178.5, 179.5, 180.5]]


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ([0, 0, 1, 1], "lies outside"),
        ([148, -15, 146, -14], "west edge first"),
        ([-14, 145, -13, 146], "Longitudes come first"),
    ],
)
def test_bad_regions_are_refused(region, message):
    with pytest.raises(rg.InputError, match=message):
        rg.clip(raster(np.ones((3, 3))), region=region)


def test_aligned_cells_on_both_sides_of_the_targets_seam():
    fiji = rg.clip(globe(0), region=[170, -25, -170, -10])
    result = rg.regrid(fiji, like=globe(-180))
    assert result.count() == fiji.size
    assert_array_equal(result, globe(-180).where(result.notnull()))


@pytest.mark.parametrize("edges", [[-180, 180], [-180, -70, 20, 180]])
def test_polygons_that_circle_the_globe(edges):
    boxes = [shapely.box(west, -30, east, 30) for west, east in itertools.pairwise(edges)]
    tropics = gpd.GeoDataFrame(geometry=boxes, crs=4326)
    fiji = rg.clip(globe(0), region=[170, -25, -170, -10])
    for source, cells in [
        (globe(0), 21600),
        (globe(-180), 21600),
        (fiji, 300),
        (raster(np.ones((9, 9))), 81),
    ]:
        assert rg.clip(source, region=tropics).count() == cells


def test_a_plot_far_smaller_than_a_cell_keeps_its_cell():
    plot = gpd.GeoDataFrame(geometry=[shapely.box(150.1, -15.1, 150.1004, -15.0996)], crs=4326)
    assert rg.clip(globe(0), region=plot).to_numpy().tolist() == [[150.5]]


def test_a_utm_raster_appears_only_where_it_is_on_a_global_grid():
    like = degrees(np.zeros((720, 1440)), west=0, north=90, dx=0.25)
    found = (
        rg.regrid(raster(np.ones((50, 50)), west=505_000, dx=100), like=like).to_series().dropna()
    )
    assert found.index.tolist() == [(-14.375, 147.125), (-14.625, 147.125)]


def test_coarsening_streams_within_a_small_budget():
    fine = raster(np.broadcast_to(np.arange(6000, dtype="float32"), (6000, 6000)))
    with rg.resources(memory="380MB"):
        result = streamed(rg.regrid(fine, like=raster(np.zeros((6, 6)), dx=10_000)))
    assert_allclose(result, np.tile(499.5 + 1000 * np.arange(6), (6, 1)))


def test_a_region_file_is_never_overwritten():
    park = gpd.GeoDataFrame(geometry=[shapely.box(150, -16, 152, -15)], crs=4326)
    park.to_file("park.gpkg")
    with pytest.raises(rg.InputError, match="one of the inputs"):
        rg.write({"a.tif": rg.clip(globe(0), region="park.gpkg"), "park.gpkg": park})
