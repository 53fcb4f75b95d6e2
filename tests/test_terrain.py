import json
import shutil
import subprocess

import numpy as np
import pyproj
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, raster, seabed, streamed, tiles_of

WORKED_EXAMPLE = [[-20, -18, -15], [-22, -19, -17], [-26, -23, -18]]
# Each is (crs, west, north, dx, dy), and lies where its grid north is true north.
GRIDS = {
    "utm": ("EPSG:32755", 499_900, 8_400_000, 10, 10),
    "oblong": ("EPSG:32755", 499_900, 8_400_000, 10, 25),
    "degrees": ("EPSG:4326", -80, 28, 0.0001, 0.0001),
    "far_south": ("EPSG:4326", 170, -55, 0.0002, 0.0001),
    "mercator": ("EPSG:3857", -8_900_000, 3_250_000, 10, 10),
    "feet": ("EPSG:2236", 655_900, 700_000, 30, 30),
}


def plane(grid, facing, shape=(15, 17)):
    """A seabed that falls 10° towards `facing`, built from distances on the ellipsoid."""
    array = raster(np.zeros(shape), *GRIDS[grid], units="m")
    x, y = np.meshgrid(array.x, array.y)
    lon, lat = pyproj.Transformer.from_crs(GRIDS[grid][0], 4326, always_xy=True).transform(x, y)
    origin = np.full(shape, lon.mean()), np.full(shape, lat.mean())
    bearing, _, distance = pyproj.Geod(ellps="WGS84").inv(*origin, lon, lat)
    return array.copy(
        data=-50 - np.tan(np.radians(10)) * distance * np.cos(np.radians(bearing - facing))
    )


def angle_between(first, second):
    return np.abs((np.asarray(first) - second + 180) % 360 - 180)


@pytest.mark.parametrize("size", [3, 7])
@pytest.mark.parametrize("facing", [0, 45, 160, 270])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_ten_degree_plane_at_the_border_and_beside_holes(grid, facing, size):
    surface = plane(grid, facing)
    surface[4:7, 5:9] = surface[10, 3] = surface[0, 8] = surface[12, 10:] = np.nan
    has_value = surface.notnull().to_numpy()
    slope, aspect = (each(surface, size=size).to_numpy() for each in (rg.slope, rg.aspect))
    assert_array_equal(~np.isnan(slope), has_value)
    # UTM's scale of 0.9996 alone is worth 0.004°.
    assert_allclose(slope[has_value], 10, atol=0.005)
    assert angle_between(aspect[has_value], facing).max() < 0.005
    assert_allclose(rg.rugosity(surface, size=size).to_numpy()[has_value], 0, atol=1e-8)
    tri = rg.tri(surface).to_numpy()[has_value]
    assert_allclose(tri, tri.mean(), rtol=1e-4)


def test_each_row_of_a_tall_degree_grid_has_its_own_width():
    rise = 0.01 * pyproj.Geod(ellps="WGS84").inv(0, 30, 0.1, 30)[2]
    surface = degrees(np.tile(rise * np.arange(5) - 999, (401, 1)), west=0, north=30.05, dx=0.1)
    assert rg.slope(surface)[0, 2] == pytest.approx(0.57294, abs=1e-4)


def test_a_global_grid_has_no_edge_at_180():
    heights = seabed((18, 36), holes=0) * 1000
    slope = rg.slope(degrees(heights, west=-180, north=90, dx=10), edges="nodata")
    rolled = rg.slope(degrees(np.roll(heights, 18, 1), west=0, north=90, dx=10), edges="nodata")
    assert_array_equal(np.roll(slope, 18, 1), rolled)
    assert slope[1:-1].notnull().all()


def test_gdaldem_values_for_a_worked_example():
    surface = raster(WORKED_EXAMPLE)
    results = [
        rg.slope(surface),
        rg.aspect(surface),
        rg.tri(surface),
        rg.tri(surface, method="wilson"),
    ]
    assert_allclose([x[1, 1] for x in results], [20.45103, 230.44034, 9.848858, 2.875], rtol=1e-6)


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="gdaldem is not on the PATH")
@pytest.mark.parametrize(("mode", "tolerance"), [("slope", 2e-4), ("aspect", 0.02), ("TRI", 1e-5)])
def test_interior_cells_equal_gdaldem(mode, tolerance):
    raster(np.nan_to_num(seabed((90, 70), holes=0.01), nan=-9999)).rio.write_nodata(
        -9999
    ).rio.to_raster("z.tif")
    subprocess.run(["gdaldem", mode, "z.tif", "theirs.tif", "-q"], check=True)
    with rasterio.open("theirs.tif") as file:
        theirs = file.read(1, masked=True).filled(np.nan)
    operation, surface = getattr(rg, mode.lower()), rg.open_raster("z.tif")
    assert_allclose(operation(surface, edges="nodata"), theirs, atol=tolerance)
    assert_allclose(operation(surface).where(~np.isnan(theirs)), theirs, atol=tolerance)


@given(st.integers(0, 999), st.sampled_from([1e-4, 1, 1e3]))
def test_angles_match_the_exact_arctangent(seed, steepness):
    z = (seabed((12, 12), seed, holes=0) * steepness).astype("float32").astype(float)
    east = (
        z[:-2, 2:] + 2 * z[1:-1, 2:] + z[2:, 2:] - z[:-2, :-2] - 2 * z[1:-1, :-2] - z[2:, :-2]
    ) / 80
    north = (
        z[:-2, :-2] + 2 * z[:-2, 1:-1] + z[:-2, 2:] - z[2:, :-2] - 2 * z[2:, 1:-1] - z[2:, 2:]
    ) / 80
    slope, aspect = (each(raster(z))[1:-1, 1:-1] for each in (rg.slope, rg.aspect))
    assert_allclose(slope, np.degrees(np.arctan(np.hypot(east, north))), rtol=1e-6)
    assert angle_between(aspect, np.degrees(np.arctan2(-east, -north))).max() < 1e-4


def test_a_wide_window_gives_the_linear_terms_of_woods_quadratic():
    z = seabed((9, 9), holes=0)
    v, u = (10 * each.ravel() for each in np.mgrid[4:-5:-1, -4:5])
    design = np.column_stack([u * u, v * v, u * v, u, v, np.ones(81)])
    d, e = np.linalg.lstsq(design, z.ravel().astype(float))[0][3:5]
    for options in (
        {"size": 9},
        {"size": "90 m"},
        {"size": 9, "edges": "nodata"},
        {"size": 9, "edges": "arcgis"},
    ):
        assert rg.slope(raster(z), **options)[4, 4] == pytest.approx(
            np.degrees(np.arctan(np.hypot(d, e)))
        )
    assert rg.slope(raster(z), size=9, edges="nodata").count() == 1


def test_vrm_of_a_ridge():
    ridge = raster(np.tile(-10 * np.abs(np.arange(-3, 4)), (7, 1)))
    assert rg.rugosity(ridge)[3, 3] == pytest.approx(1 - (1 + 2 * np.cos(np.pi / 4)) / 3)


def test_flat_ground_has_no_aspect_and_a_lone_line_no_slope():
    flat = raster(np.full((4, 4), -7.3))
    assert (rg.slope(flat) == 0).all()
    assert rg.aspect(flat).isnull().all()
    assert rg.slope(raster(np.where(np.eye(4), -5, np.nan))).isnull().all()


def test_depths_feet_and_any_axis_order_give_the_same_answer():
    surface = plane("oblong", 30)
    expected = rg.aspect(surface), rg.slope(surface), rg.tri(surface)
    depths = (-surface / 0.3048).assign_attrs(units="ft", positive="down")
    for variant in (
        depths,
        surface[::-1],
        surface[:, ::-1],
        surface.T,
        surface.expand_dims(band=[1]),
    ):
        for operation, wanted in zip((rg.aspect, rg.slope, rg.tri), expected, strict=True):
            assert_allclose(operation(variant), wanted, atol=2e-4)


def test_the_grid_comes_from_the_coordinates_after_coarsening():
    coarse = plane("utm", 90, (16, 16)).rio.write_transform().coarsen(x=2, y=2).mean()
    assert_allclose(rg.slope(coarse), 10, atol=0.005)


def test_aspect_asks_which_way_is_up_only_if_no_cell_is_below_zero():
    island = plane("utm", 90, (8, 40)) + 80
    with tiles_of(16):
        assert angle_between(streamed(rg.aspect(island)), 90).max() < 0.01
        with pytest.raises(rg.InputError, match="Give `positive`"):
            streamed(rg.aspect(island + 100))
    assert angle_between(rg.aspect((island + 100).assign_attrs(positive="up")), 90).max() < 0.01
    with pytest.raises(rg.InputError, match="no value above zero"):
        rg.aspect((island - 100).assign_attrs(positive="down")).compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rg.slope(raster(WORKED_EXAMPLE, "EPSG:2236")), "Give `units`"),
        (lambda: rg.slope(raster(WORKED_EXAMPLE, units="degC")), "not a length"),
        (lambda: rg.slope(raster(WORKED_EXAMPLE), size=4), "odd number"),
        (lambda: rg.slope(raster(WORKED_EXAMPLE), size="5 m"), "cells of 10 m"),
        (lambda: rg.slope(raster(WORKED_EXAMPLE), edges="arcgs"), "Did you mean 'arcgis'"),
        (lambda: rg.slope(raster(WORKED_EXAMPLE).drop_vars("spatial_ref")), "what CRS"),
        (lambda: rg.slope(np.zeros((3, 3))), "must be a raster"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rg.InputError, match=message):
        call()


@given(
    operation=st.sampled_from([rg.slope, rg.aspect, rg.rugosity, rg.tri]),
    size=st.sampled_from([3, 5, 9]),
    edges=st.sampled_from(["plane", "nodata", "arcgis"]),
    cells=st.integers(1, 60),
    chunks=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    seed=st.integers(0, 99),
)
def test_chunking_changes_nothing_even_below_the_halo(operation, size, edges, cells, chunks, seed):
    surface = degrees(seabed((13, 11), seed, holes=0.03), dx=0.001)
    options = {"edges": edges} | ({} if operation is rg.tri else {"size": size})
    whole = operation(surface, **options).to_numpy()
    with tiles_of(cells):
        result = operation(surface.chunk(y=chunks[0], x=chunks[1]), **options)
        assert_array_equal(streamed(result), whole)
        assert_array_equal(result, whole)


def test_arcgis_edges_reproduce_the_benthic_terrain_modeler(data):
    surface = rg.open_raster(data / "btm/bathy5m_clip.tif")
    slope = rg.slope(surface, edges="arcgis")
    assert_allclose(slope, rg.open_raster(data / "btm/slope.tif"), atol=1e-4)
    assert float(slope.mean()) == pytest.approx(3.80210524, abs=1e-5)
    assert float(rg.rugosity(surface, edges="arcgis").mean()) == pytest.approx(0.00062629, abs=1e-7)


def test_longitude_and_latitude_match_the_reference_values(data, reference):
    surface = rg.open_raster(data / "seabed/marianas_gebco2020_15s.nc")
    slope, aspect = rg.slope(surface).to_numpy(), rg.aspect(surface).to_numpy()
    for cell in json.loads((reference / "terrain_lonlat.json").read_text())["cells"]:
        at = cell["row"], cell["col"]
        if cell["slope_true_spacing"] is not None:
            assert slope[at] == pytest.approx(cell["slope_true_spacing"], abs=1e-5)
        if cell["aspect_true_spacing"] is not None:
            assert angle_between(aspect[at], cell["aspect_true_spacing"]) < 1e-4
