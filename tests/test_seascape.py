"""The terrain indices beyond slope and aspect."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from reefgrid.terrain import gradient
from synthetic import degrees, raster, read_cog, seabed, streamed, tiles_of
from test_terrain import GRIDS, WORKED_EXAMPLE, plane

RISE = np.tan(np.radians(10))
SIZED = {
    "eastness": rg.eastness,
    "northness": rg.northness,
    "hillshade": rg.hillshade,
    "total": rg.curvature,
    "plan": partial(rg.curvature, method="plan"),
    "profile": partial(rg.curvature, method="profile"),
    "tpi": rg.tpi,
    "roughness": rg.roughness,
    "slope_of_slope": rg.slope_of_slope,
    "slope_of_aspect": rg.slope_of_aspect,
    "bpi": lambda z, size, **options: rg.bpi(z, inner=size // 3, outer=size - 1, **options),
    "vrm": rg.rugosity,
    "surface_ratio": lambda z, size, **options: rg.rugosity(z, method="surface_ratio", **options),
    "arc_chord": lambda z, size, **options: rg.rugosity(z, method="arc_chord", **options),
}


def neighbourhoods(values, half):
    padded = np.pad(np.asarray(values, float), half, constant_values=np.nan)
    return np.lib.stride_tricks.sliding_window_view(padded, (2 * half + 1,) * 2)


@pytest.mark.parametrize("size", [3, 7])
@pytest.mark.parametrize("grid", GRIDS)
def test_every_index_is_exact_on_a_plane_beside_holes(grid, size):
    surface = plane(grid, 120)
    steps = [abs(float(surface.diff(axis).mean())) for axis in "xy"]
    surface[4:7, 5:9] = surface[10, 3] = surface[0, 8] = surface[12, 10:] = np.nan
    lit = np.cos(np.radians(10)) * np.sqrt(0.5) * (1 + RISE * np.cos(np.radians(315 - 120)))
    expected = dict.fromkeys(SIZED, 0.0) | {
        "eastness": np.sin(np.radians(120)),
        "northness": -0.5,
        "hillshade": round(1 + 254 * lit),
        "roughness": (size - 1) * sum(steps),
        "surface_ratio": np.hypot(1, RISE),
        "arc_chord": 1,
    }
    for name, index in SIZED.items():
        if name == "roughness" and size > 3:  # It measures only the cells that exist.
            assert_allclose(index(surface, size=size).max(), expected[name], atol=5e-4)
            continue
        found = streamed(index(surface, size=size))
        assert_array_equal(np.isnan(found), np.isnan(surface), err_msg=name)
        # From float32 heights the aspect is good to about 0.001°, and its slope to less.
        tolerance = 0.01 if name == "slope_of_aspect" else 5e-4
        assert_allclose(found[~np.isnan(found)], expected[name], atol=tolerance, err_msg=name)


@pytest.mark.parametrize("size", [3, 9])
@pytest.mark.parametrize("unit", ["m", "ft"])
def test_curvatures_of_a_quadratic(size, unit):
    x, y = np.meshgrid(10.0 * np.arange(-10, 11), -4.0 * np.arange(-10, 11))
    a, b, c = -0.002, -0.005, 0.001
    heights = a * x**2 + b * y**2 + c * x * y + 0.013 * x - 9
    surface = raster(heights / (0.3048 if unit == "ft" else 1), dy=4, units=unit)
    p, q = 2 * a * x + c * y + 0.013, 2 * b * y + c * x
    expected = {
        "total": np.full(x.shape, -200 * (a + b)),
        "plan": -200 * (a * q**2 + b * p**2 - c * p * q) / (p**2 + q**2),
        "profile": 200 * (a * p**2 + b * q**2 + c * p * q) / (p**2 + q**2),
    }
    # A wide window that lacks cells still settles a quadratic. Three cells across do not.
    inside = np.s_[1:-1, 1:-1] if size == 3 else np.s_[:, :]
    for method, values in expected.items():
        assert_allclose(
            streamed(rg.curvature(surface, method=method, size=size))[inside],
            values[inside],
            atol=2e-4,
        )
    assert (expected["plan"] > 0).all() and (expected["profile"] < 0).all()


def test_slope_of_slope_and_of_aspect_on_a_bowl():
    x, y = np.meshgrid(np.arange(-100.0, 101), np.arange(100.0, -101, -1))
    radius = np.hypot(x, y)
    bowl, ring = raster(0.002 * radius**2 - 50, dx=1), (radius > 40) & (radius < 90)
    steepening = np.degrees(0.004 / (1 + (0.004 * radius) ** 2))
    assert_allclose(
        streamed(rg.slope_of_slope(bowl))[ring], np.degrees(np.arctan(steepening))[ring], rtol=1e-3
    )
    # The ring includes the line where the aspect passes north.
    turning = np.degrees(1 / radius[ring])
    assert_allclose(
        streamed(rg.slope_of_aspect(bowl))[ring], np.degrees(np.arctan(turning)), rtol=1e-3
    )


def test_the_worked_example_and_flat_ground():
    example, flat = raster(WORKED_EXAMPLE), raster(np.full((9, 9), -5.3))
    assert (rg.tpi(example)[1, 1], rg.roughness(example)[1, 1]) == (0.875, 11)
    for size in (3, 5):
        for name in (
            "eastness",
            "northness",
            "total",
            "plan",
            "profile",
            "tpi",
            "bpi",
            "roughness",
        ):
            assert (SIZED[name](flat, size=size) == 0).all(), name
        assert rg.slope_of_aspect(flat, size=size).isnull().all()


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="gdaldem is not on the PATH")
@pytest.mark.parametrize(
    ("mode", "tolerance"), [("TPI", 2e-5), ("roughness", 1e-5), ("hillshade", 1)]
)
def test_with_nodata_edges_they_equal_gdaldems(mode, tolerance):
    surface = raster(seabed((60, 70), holes=0.02))
    surface.fillna(-9999).rio.write_nodata(-9999).rio.to_raster("z.tif")
    subprocess.run(["gdaldem", mode, "-q", "z.tif", "theirs.tif"], check=True)
    rg.write({"ours.tif": getattr(rg, mode.lower())(surface, edges="nodata")})
    with rasterio.open("theirs.tif") as theirs, rasterio.open("ours.tif") as ours:
        expected = theirs.read(masked=True).astype(float).filled(np.nan)
        assert ours.dtypes == theirs.dtypes
    assert_allclose(read_cog("ours.tif"), expected, atol=tolerance)
    assert np.nanmean(abs(read_cog("ours.tif") - expected)) < tolerance / 2


@given(st.integers(0, 99), st.integers(0, 4), st.integers(0, 6))
def test_bpi_is_the_height_over_the_annulus(seed, inner, wider):
    values, outer = seabed((19, 23), seed, holes=0.01), max(inner + wider, 1)
    away = np.hypot(*np.mgrid[-outer : outer + 1, -outer : outer + 1])
    annuli = neighbourhoods(values, outer)[..., (away >= inner) & (away <= outer)]
    find = partial(rg.bpi, raster(values), inner=inner, outer=outer)
    with np.errstate(invalid="ignore"):
        means = np.nansum(annuli, axis=-1) / (~np.isnan(annuli)).sum(axis=-1)
    assert_allclose(find(edges="arcgis"), values - means, atol=2e-6)
    whole = values - annuli.mean(axis=-1)
    assert_allclose(find(edges="nodata"), whole, atol=2e-6)
    assert_allclose(find().to_numpy()[~np.isnan(whole)], whole[~np.isnan(whole)], atol=2e-6)


def test_bpi_by_length_is_a_true_circle_at_60_north():
    values = seabed((31, 61), holes=0)
    down, across = np.mgrid[-15:16, -30:31]
    away = np.hypot(111.4123 * down, 55.8 * across)
    found = rg.bpi(degrees(values, north=60.0155, dx=0.001), inner="300 m", outer="1 km")
    assert_allclose(
        found[15, 30],
        values[15, 30] - values[(away >= 300) & (away <= 1000)].mean(dtype=float),
        atol=2e-6,
    )


def test_a_crest_at_the_edge_of_the_survey_is_still_a_crest():
    x = np.tile(np.arange(41.0), (41, 1))
    mound = -0.01 * (x**2 + (x.T - 20) ** 2) + 0.5 * x - 30
    found = streamed(rg.bpi(raster(mound), inner=4, outer=10))
    assert 0.5 * found[20, 20] < found[20, 0] < found[20, 20]


@pytest.mark.parametrize("size", [3, 7])
def test_focal_statistics_and_wide_indices_equal_numpys(size):
    values = seabed((20, 22))
    each, surface = neighbourhoods(values, size // 2).reshape(20, 22, -1), raster(values)
    for how in ("mean", "std", "min", "max"):
        expected = getattr(np, f"nan{how}")(each, axis=-1) + 0 * values
        assert_allclose(rg.focal(surface, how=how, size=size), expected, rtol=1e-6)
        expected[(~np.isnan(each)).mean(axis=-1) < 0.8] = np.nan
        assert_allclose(
            rg.focal(surface, how=how, size=size, min_coverage=0.8), expected, rtol=1e-6
        )
    spread = np.nanmax(each, axis=-1) - np.nanmin(each, axis=-1) + 0 * values
    assert_allclose(
        rg.roughness(surface, size=size, edges="arcgis" if size == 3 else "plane"),
        spread,
        rtol=1e-6,
    )
    others = np.delete(each, size**2 // 2, axis=-1)
    assert_allclose(
        rg.tpi(surface, size=size, edges="nodata"), values - others.mean(axis=-1), atol=1e-5
    )


@pytest.mark.parametrize("size", [3, 9, 13])
def test_vrm_equals_its_definition(size):
    surface = raster(seabed((30, 30), holes=0), dx=2)
    steep, bearing = (
        np.radians(each(surface).to_numpy().astype(float)) for each in (rg.slope, rg.aspect)
    )
    normals = np.sin(steep) * np.sin(bearing), np.sin(steep) * np.cos(bearing), np.cos(steep)
    means = [np.nanmean(neighbourhoods(each, size // 2), axis=(-2, -1)) for each in normals]
    assert_allclose(rg.rugosity(surface, size=size), 1 - np.linalg.norm(means, axis=0), atol=1e-7)


@pytest.mark.parametrize("name", SIZED)
@given(
    size=st.sampled_from([3, 5, 11]),
    edges=st.sampled_from(["plane", "nodata", "arcgis"]),
    cells=st.integers(12, 90),
    seed=st.integers(0, 99),
)
def test_neither_tiles_nor_the_sign_of_depths_change_anything(name, size, edges, cells, seed):
    heights = degrees(seabed((15, 13), seed, holes=0.03), dx=0.001)
    whole = streamed(SIZED[name](heights, size=size, edges=edges))
    with tiles_of(cells):
        assert_array_equal(streamed(SIZED[name](heights, size=size, edges=edges)), whole)
    depths = (-heights).assign_attrs(positive="down")
    assert_allclose(
        streamed(SIZED[name](depths, size=size, edges=edges)),
        whole,
        atol=1e-3 * (name == "slope_of_aspect"),
    )


@pytest.mark.parametrize("name", ["eastness", "northness", "hillshade", "total", "tpi", "bpi"])
def test_an_index_that_depends_on_the_sign_asks_for_it(name):
    for size in (3, 5):
        with pytest.raises(rg.InputError, match="Give `positive`"):
            streamed(SIZED[name](raster(-seabed((9, 9))), size=size))


def test_derivatives_written_together_share_one_gradient():
    surface = raster(seabed((40, 40)))
    indices = [
        rg.slope,
        rg.aspect,
        rg.eastness,
        rg.hillshade,
        rg.slope_of_slope,
        partial(rg.rugosity, size=9),
    ]
    with mock.patch.object(gradient, "_fit", wraps=gradient._fit) as fit:
        rg.write({f"{number}.tif": index(surface) for number, index in enumerate(indices)})
    assert fit.call_count == 1


def test_arcgis_edges_reproduce_the_benthic_terrain_modelers_bpi_and_ratios(data):
    surface = rg.open_raster(data / "btm/bathy5m_clip.tif")
    for name, inner, outer in (("fine", 5, 10), ("broad", 10, 30)):
        bpi = rg.bpi(surface, inner=inner, outer=outer, edges="arcgis", rounded=True)
        assert_array_equal(bpi, rg.open_raster(data / f"btm/{name}_bpi.tif"))
        assert_array_equal(
            rg.standardised_bpi(bpi, rounded=True), rg.open_raster(data / f"btm/{name}_std.tif")
        )
    assert streamed(bpi).mean(dtype=float) == pytest.approx(0.29566434, abs=1e-8)
    # The Benthic Terrain Modeler takes a degree as 0.01745 radians, which adds 1.4e-6.
    for method, mean in (("surface_ratio", 1.00424223), ("arc_chord", 1.00061670 - 1.4e-6)):
        found = streamed(rg.rugosity(surface, method=method, edges="arcgis"))
        assert np.nanmean(found, dtype=float) == pytest.approx(mean, abs=1e-7)


def test_standardised_bpi_is_the_same_for_any_tiles():
    values = seabed((40, 50))
    whole = streamed(rg.standardised_bpi(raster(values)))
    assert_allclose(
        whole,
        100 * (values - np.nanmean(values, dtype=float)) / np.nanstd(values, ddof=1, dtype=float),
        atol=1e-3,
    )
    with tiles_of(70):
        assert_array_equal(streamed(rg.standardised_bpi(raster(values))), whole)


def dictionary(*rows):
    sides = [
        f"{x}_{side}"
        for x in ("BroadBPI", "FineBPI", "Slope", "Depth")
        for side in ("Lower", "Upper")
    ]
    return pd.DataFrame(rows, columns=["Class", "Zone", *sides])


@pytest.mark.parametrize("depths", [(30, None), (None, -30)])
def test_benthic_zones_take_the_first_row_that_fits(depths):
    _ = None
    rules = dictionary(
        (1, "Crest", 100, _, _, _, _, _, _, _),
        (7, "Deep flat", -100, 100, _, _, _, 5, *depths),
        (3, "Other", -100, 100, _, 50, _, _, _, _),
    )
    broad, fine, slope = (
        raster([row])
        for row in ([100, 0, 0, 0, -100, 0], [0, 0, 0, 60, 0, np.nan], [0, 5, 5, 9, 0, 0])
    )
    heights = raster([[-9, -30, -29, -50, -50, -50]])
    for elevation in (heights, (-heights).assign_attrs(positive="down")):
        zones = rg.benthic_zones(
            rules, broad_bpi=broad, fine_bpi=fine, slope=slope, elevation=elevation
        )
        assert_array_equal(zones[0], [1, 7, 3, 0, 0, np.nan])
    rg.write({"zones.tif": zones})
    assert rg.class_areas(rg.open_raster("zones.tif")).label.tolist() == [
        "Unclassified",
        "Crest",
        "Other",
        "Deep flat",
    ]
    with pytest.raises(rg.InputError, match="Class 1 of the dictionary has Slope from 87 to 70"):
        rg.benthic_zones(
            dictionary((1, "A", _, _, _, _, 87, 70, _, _)),
            broad_bpi=broad,
            fine_bpi=fine,
            slope=slope,
            elevation=heights,
        )
    with pytest.raises(rg.InputError, match="standardised_bpi"):
        rg.benthic_zones(
            rules, broad_bpi=rg.tpi(heights), fine_bpi=fine, slope=slope, elevation=heights
        )


def test_the_fagatele_bay_dictionary_and_a_broken_one(data):
    names = {
        "broad_bpi": "broad_std",
        "fine_bpi": "fine_std",
        "slope": "slope",
        "elevation": "bathy5m_clip",
    }
    rasters = {key: rg.open_raster(data / f"btm/{name}.tif") for key, name in names.items()}
    zones = rg.benthic_zones(rg.open_table(data / "btm/fagatelebay.csv"), **rasters)
    broad, fine = (np.digitize(rasters[x], [-99.5, 99.5]) for x in ("broad_bpi", "fine_bpi"))
    # It is all under 30 m deep and 28.9° steep, so only the two BPIs decide.
    assert_array_equal(zones, np.array([[1, 2, 3], [4, 5, 8], [9, 10, 11]])[broad, fine])
    with pytest.raises(rg.InputError, match=r"Line 4 .* has 9 values"):
        rg.open_table(data / "btm/missing_comma_zone.csv")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: rg.bpi(z, inner=5, outer=3), "from 0 up to `outer`"),
        (lambda z: rg.bpi(z, inner=2, outer="50 m"), "both in cells"),
        (lambda z: rg.bpi(z, inner="1 m", outer="5 m"), "from 1 to 500 cells"),
        (lambda z: rg.bpi(z, inner="11 m", outer="13 m"), "Widen the annulus"),
        (lambda z: rg.bpi(z, inner=1, outer=10**9), "from 1 to 500 cells"),
        (lambda z: rg.rugosity(z, method="arc_chord", size=5), "defined on 3 x 3"),
        (lambda z: rg.hillshade(z, altitude=120), "from 0 to 90"),
        (lambda z: rg.focal(rg.aspect(z), how="mean"), "holds angles"),
        (lambda z: rg.standardised_bpi(z * 0), "must vary"),
        (lambda z: rg.depth_mask(z, shallowest=180, deepest=30), "Exchange them"),
        (lambda z: rg.depth_mask(z, shallowest=-30), "must be a length"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rg.InputError, match=message):
        call(raster(seabed((9, 9))))


def test_the_seascape_catalog_runs_on_the_aleutians_across_180(data):
    where = {
        "data": data,
        "out": Path("out").absolute(),
        "seabed": data / "seabed/aleutians_etopo.tif",
    }
    assert len(rg.run(Path(__file__).parents[1] / "catalogs/seascape.yaml", vars=where)) == 16
    heights = streamed(rg.open_raster(where["seabed"]))
    distances = read_cog("out/distance_to_land.tif")[0]
    assert_array_equal(distances == 0, heights > 0)
    assert pd.read_csv("out/zone_areas.csv").cells.sum() == heights.size


def test_a_sheared_projection_is_reported(caplog):
    rg.slope(raster(seabed((9, 9)), "ESRI:54008", 1.55e7, -2e6, 500))
    assert "shears its cells" in caplog.text
