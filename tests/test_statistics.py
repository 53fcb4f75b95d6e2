import itertools
import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, stats

import reefgrid as rg
from reefgrid.cli import main
from synthetic import UTM, counting_reads, degrees, points, raster, seabed, streamed, tiles_of


def as_points(array):
    x, y = np.meshgrid(array.x, array.y)
    return points(x.ravel(), y.ravel(), array.rio.crs, v=array.to_numpy().ravel().astype(float))


@pytest.fixture(scope="module")
def florida(reference):
    table = pd.read_csv(reference / "spatial_points.csv", comment="#")
    return points(table.x, table.y, "EPSG:32617", v=table.Percent_Bleaching)


@pytest.mark.parametrize("case", ["1", "1_5", "3", "1_5_gaps"])
def test_gi_star_equals_spdeps(reference, case):
    table = pd.read_csv(reference / "getis_ord.csv", comment="#")
    expected = table[f"z_radius_{case}"]
    radius = float(case.removesuffix("_gaps").replace("_", "."))
    cells = raster(table.value.where(expected.notna()).to_numpy().reshape(12, 15))
    assert_allclose(
        rg.getis_ord(as_points(cells), value="v", radius=10 * radius).gi_z,
        expected,
        atol=1e-8,
        rtol=0,
    )
    # A raster is float32.
    assert_allclose(
        streamed(rg.getis_ord(cells, radius=radius)).ravel(), expected, atol=1e-8, rtol=2**-23
    )


@given(st.integers(0, 99), st.integers(100, 4000))
def test_gi_star_and_its_classes_follow_their_definitions(seed, cells):
    values = np.random.default_rng(seed).normal(size=(40, 50)).astype("float32")
    values[5:15, 5:15] += 1
    values[25:, 30:] -= 0.7
    values[::7, ::5] = np.nan
    table = as_points(raster(values)).dropna()
    near = spatial.distance.cdist(*[table.get_coordinates()] * 2) <= 20
    n, w = len(table), near.sum(axis=1)
    z = (near @ table.v - table.v.mean() * w) / (
        table.v.std(ddof=0) * np.sqrt((n * w - w**2) / (n - 1))
    )
    p = 2 * stats.norm.sf(abs(z))
    with tiles_of(cells):
        assert_allclose(
            streamed(rg.getis_ord(raster(values), radius="20 m"))[~np.isnan(values)], z, atol=1e-6
        )
        for correction, adjusted in (("fdr", stats.false_discovery_control(p)), ("none", p)):
            expected = np.sign(z) * sum(adjusted <= alpha for alpha in (0.1, 0.05, 0.01))
            found = streamed(
                rg.getis_ord(raster(values), radius=2, output="classes", correction=correction)
            )
            assert_array_equal(found[~np.isnan(values)], expected)
            assert_array_equal(
                rg.getis_ord(table, value="v", radius=20, correction=correction).gi_class, expected
            )


def test_by_default_noise_has_no_hot_spots():
    noise = raster(np.random.default_rng(1).normal(size=(200, 200)))
    assert not rg.getis_ord(noise, output="classes").any()
    assert 0.08 < (rg.getis_ord(noise, output="classes", correction="none") != 0).mean() < 0.12


@pytest.mark.parametrize("number", range(6))
def test_moran_and_geary_equal_spdeps(reference, florida, number):
    case = json.loads((reference / "autocorrelation.json").read_text())["cases"][number]
    found = rg.autocorrelation(
        florida,
        value="v",
        neighbours=case.get("k"),
        radius=case.get("distance_m"),
        weights=case["style"],
    )
    keys = [
        "statistic",
        "expectation",
        "variance_randomisation",
        "z_randomisation",
        "variance_normality",
        "z_normality",
    ]
    expected = [[case[name][key] for key in keys] for name in ("moran", "geary")]
    assert_allclose(
        found[["estimate", "expected", "variance", "z", "variance_normal", "z_normal"]],
        expected,
        rtol=1e-8,
    )
    assert found.links.tolist() == [case["links"]] * 2


def test_the_tests_moments_are_those_of_all_permutations():
    table = points([0, 10, 25, 31, 7, 50], [0, 3, 9, 30, 22, 12], UTM, v=[1.0, 2, 4, 9, 3, 20])
    found = rg.autocorrelation(table, value="v", radius=30, weights="binary")
    apart = spatial.distance.cdist(*[table.get_coordinates()] * 2)
    w = (apart > 0) & (apart <= 30)
    d = np.array(list(itertools.permutations(table.v - table.v.mean())))
    moran = 6 / w.sum() * np.einsum("pi,ij,pj->p", d, w, d) / (d[0] @ d[0])
    geary = (
        5 / (2 * w.sum()) * ((d[:, :, None] - d[:, None]) ** 2 * w).sum(axis=(1, 2)) / (d[0] @ d[0])
    )
    assert_allclose(
        found[["estimate", "expected", "variance"]],
        [[x[0], x.mean(), x.var()] for x in (moran, geary)],
    )


def test_the_order_of_repeated_sites_changes_nothing():
    rng = np.random.default_rng(0)
    sites = rng.integers(0, 6, (2, 300))
    table = points(*(100 * sites), UTM, v=sites[0] + rng.normal(size=300))
    found, reordered = (rg.autocorrelation(x, value="v") for x in (table, table.sort_values("v")))
    pd.testing.assert_frame_equal(found, reordered, rtol=1e-10)


@pytest.mark.parametrize(
    ("crs", "west", "north", "side"),
    [
        ("+proj=sinu +ellps=WGS84", 1.55e7, -2e6, 500),
        ("EPSG:3413", -4e6, 4e6, 1e5),
        ("EPSG:3857", 0, 9e6, 1e5),
    ],
)
def test_areas_are_true_in_sheared_and_stretched_projections(crs, west, north, side):
    ones = raster(np.ones((40, 60), bool), crs, west, north, side)
    outline = gpd.GeoSeries(
        [shapely.box(*ones.rio.bounds()).segmentize(side / 10)], crs=crs
    ).to_crs(4326)[0]
    expected = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]) / 1e6
    assert_allclose(rg.class_areas(ones).km2, [0, expected], rtol=1e-4)


def test_a_catalog_says_that_its_region_does_not_narrow_a_table(caplog):
    rg.write({"z.tif": degrees(np.ones((9, 9)))})
    Path("c.yaml").write_text(
        "region: [145, -14.02, 145.02, -14]\nsources: {z: z.tif}\n"
        "steps: {a: {op: class_areas, raster: z}}\noutputs: {a: a.csv}"
    )
    rg.run("c.yaml")
    assert "'a' is of whole rasters" in caplog.text
    assert pd.read_csv("a.csv").cells.tolist() == [81]


def test_a_models_residuals_lose_the_pattern_that_it_explains():
    table = as_points(degrees(seabed((30, 30), holes=0), west=179.9))
    table["y"] = table.v + np.random.default_rng(1).normal(size=len(table))
    model = rg.fit(table, method="glm", response="y", predictors=["v"])
    assert rg.autocorrelation(table, value="y", radius="1.2 km").z.min() > 20
    found = rg.autocorrelation(table, model=model, radius="1.2 km")
    assert found.p_value.min() > 0.05
    assert found.links[0] == 4 * 30 * 29
    pd.testing.assert_frame_equal(
        found, rg.autocorrelation(rg.predict(model, table), value="y - prediction", radius=1200)
    )


@pytest.mark.parametrize("number", [0, 1])
def test_variograms_and_their_fits_equal_gstats(data, reference, florida, number):
    case = json.loads((reference / "variogram.json").read_text())["cases"][number]
    source = (
        {"data": rg.open_raster(data / "btm/bathy5m_clip.tif")}
        if number
        else {"data": florida, "value": "v"}
    )
    found = rg.variogram(**source, width=case["bin_width_m"], cutoff=case["cutoff_m"])
    assert found.pairs.tolist() == case["pairs"]
    assert_allclose(
        found[["distance_m", "semivariance"]].T,
        [case["mean_distance"], case["semivariance"]],
        rtol=1e-8,
    )
    fit, best = rg.spherical_fit(found).iloc[0], case["least_squares_minimum"]
    assert fit.sum_of_squares <= case["gstat_fit"]["sum_of_squares"] * (1 + 1e-6)
    assert_allclose(
        fit[["nugget", "partial_sill", "range_m"]],
        [best[x] for x in ("nugget", "partial_sill", "range")],
        rtol=1e-3,
    )


def test_a_variogram_on_the_ellipsoid_equals_the_pairs_own():
    table = as_points(degrees(seabed((12, 14)), west=179.93, north=60)).dropna()
    first, second = (table.iloc[each] for each in np.triu_indices(len(table), 1))
    apart = pyproj.Geod(ellps="WGS84").inv(
        first.geometry.x, first.geometry.y, second.geometry.x, second.geometry.y
    )[2]
    pairs = pd.DataFrame({"d": apart, "g": (first.v.to_numpy() - second.v.to_numpy()) ** 2 / 2})[
        apart <= 5000
    ]
    expected = pairs.groupby(pairs.d // 700).mean()
    with tiles_of(20):
        for source in (
            {"data": table, "value": "v"},
            {"data": degrees(seabed((12, 14)), west=179.93, north=60)},
        ):
            found = rg.variogram(**source, cutoff="5 km", width=700)
            assert_allclose(found[["distance_m", "semivariance"]], expected, rtol=1e-7)


def test_a_large_rasters_variogram_is_of_one_draw_whatever_the_tiles():
    noise = raster(np.random.default_rng(0).normal(0, 2, (200, 200)))
    found = rg.variogram(noise, max_points=2000)
    assert_allclose(found.semivariance, 4, rtol=0.1)
    with tiles_of(999):
        pd.testing.assert_frame_equal(rg.variogram(noise, max_points=2000), found)


def test_the_fit_recovers_a_spherical_model_and_a_pure_nugget():
    h = np.linspace(20, 900, 25)
    share = (h / 390).clip(max=1)
    fit = rg.spherical_fit(
        pd.DataFrame({"distance_m": h, "semivariance": 0.2 + 0.5 * (1.5 * share - 0.5 * share**3)})
    )
    assert_allclose(fit.iloc[0], [0.2, 0.5, 0.7, 390, 0], rtol=1e-6, atol=1e-12)
    assert_allclose(
        rg.spherical_fit(pd.DataFrame({"distance_m": h, "semivariance": 3.0})).iloc[0],
        [3, 0, 3, 0, 0],
        atol=1e-12,
    )


@given(st.integers(0, 999), st.integers(2, 4))
def test_natural_breaks_are_the_best_of_all(seed, count):
    values = np.random.default_rng(seed).lognormal(size=(4, 5)).round(1).astype("float32") - 1
    with tiles_of(6):
        found = streamed(rg.classify(raster(values), classes=count))

    def deviation(classes):
        return sum(
            values[classes == x].var(dtype=float) * (classes == x).sum() for x in np.unique(classes)
        )

    every = itertools.combinations(np.unique(values)[:-1], count - 1)
    assert deviation(found) == pytest.approx(
        min(deviation(np.digitize(values, x, right=True)) for x in every)
    )
    assert np.unique(found).tolist() == list(range(1, count + 1))


@given(st.integers(0, 99), st.integers(2, 9), st.integers(5000, 90_000))
def test_quantile_classes_are_exact_for_any_tiles(seed, count, cells):
    values = seabed((300, 300), seed) + 60
    known = np.sort(values[~np.isnan(values)])
    cuts = known[-(-known.size * np.arange(1, count) // count) - 1]
    with tiles_of(cells):
        found = streamed(rg.classify(raster(values), method="quantile", classes=count))
    assert_array_equal(found, 1 + np.digitize(values, cuts, right=True) + 0 * values)


def test_fixed_classes_and_their_true_areas():
    suitability = degrees([[0.119, 0.8], [0.12, np.nan]], west=0, north=60, dx=30)
    classes = rg.classify(
        suitability, breaks=[0.119, 0.409, 0.762], labels=["none", "low", "medium", "high"]
    )
    assert_array_equal(classes, [[1, 4], [2, np.nan]])
    lon = np.linspace(0, 30, 3000)
    north, south = (
        abs(
            pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
                [*lon, *lon[::-1]], [x] * 3000 + [x + 30] * 3000
            )[0]
        )
        / 1e6
        for x in (30, 0)
    )
    found = rg.class_areas(classes)
    assert found.label.tolist() == ["none", "low", "medium", "high"]
    assert_allclose(found.km2, [north, south, 0, north], rtol=1e-6)
    assert_allclose(found.percent, 100 * found.km2 / (2 * north + south), rtol=1e-6)
    assert rg.class_areas(rg.classify(suitability, breaks=[0.5])).label.tolist() == [
        "up to 0.5",
        "over 0.5",
    ]


def test_class_areas_through_time():
    found = rg.class_areas(raster(np.array([[[0, 0], [0, 1]], [[1, 1], [0, 1]]], bool), dx=1000))
    assert found[["class", "km2"]].to_numpy().tolist() == [[0, 3], [0, 1], [1, 1], [1, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: rg.classify(z, breaks=[2, 1]), "ascending"),
        (lambda z: rg.classify(z, breaks=[1], method="quantile"), "Give `breaks` for fixed"),
        (lambda z: rg.classify(z, breaks=[1], labels=["a"]), "2 classes, but 1"),
        (lambda z: rg.classify(z > -60), "gives only 2"),
        (lambda z: rg.classify(z, classes=999), "from 2 to 20"),
        (lambda z: rg.class_areas(z), "not a class"),
        (lambda z: rg.getis_ord(z * np.nan), "all nodata"),
        (lambda z: rg.getis_ord(as_points(z)), "Give `value`"),
        (lambda z: rg.autocorrelation(as_points(z), value="v", radius=1), "No two points"),
        (lambda z: rg.autocorrelation(as_points(z), value="v", radius="9 km"), "nothing to test"),
        (lambda z: rg.autocorrelation(as_points(z)[:3], value="v"), "4 or more places"),
        (lambda z: rg.variogram(z, width=1e-6), "Widen `width`"),
        (lambda z: rg.spherical_fit(rg.variogram(z, width=20, cutoff=40)), "three or more bins"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rg.InputError, match=message):
        call(raster(seabed((9, 9), holes=0)))


def test_every_statistic_is_checked_without_reading_and_reused_after():
    heights = seabed((30, 30))
    rg.write({"z.tif": raster(heights, units="m"), "t.gpkg": as_points(raster(heights)).dropna()})
    Path("c.yaml").write_text(
        """
sources: {z: z.tif, t: t.gpkg}
steps:
  slope: {op: slope, elevation: z}
  train: {op: sample, points: t, rasters: [slope]}
  model: {op: fit, data: train, method: glm, response: v > -60, predictors: [slope]}
  moran: {op: autocorrelation, points: train, model: model, radius: 15}
  spots: {op: getis_ord, data: train, value: slope}
  bins: {op: variogram, data: train, model: model}
  cell_bins: {op: variogram, data: z}
  sphere: {op: spherical_fit, variogram: cell_bins}
  risk: {op: predict, model: model, inputs: [slope]}
  classes: {op: classify, raster: risk, labels: [low, medium, high]}
  areas: {op: class_areas, raster: classes}
  hot: {op: getis_ord, data: risk, output: classes}
  shoal: {op: depth_mask, elevation: z, deepest: 55}
  away: {op: distance, to: shoal}
  same: {op: compare, raster: z, reference: z}
outputs:
  {moran: a.csv, spots: b.csv, bins: c.csv, sphere: d.csv, areas: e.csv, same: f.csv,
   hot: g.tif, away: h.tif}
"""
    )
    with counting_reads() as reads:
        assert main(["check", "c.yaml"]) == 0
    assert not reads
    assert len(rg.run("c.yaml")) == 8
    assert pd.read_csv("e.csv").label.tolist() == ["low", "medium", "high"]
    assert pd.read_csv("e.csv").cells.sum() == pd.read_csv("f.csv").n.item()
    with counting_reads() as reads:
        assert not any(file.is_new for file in rg.run("c.yaml"))
    assert not reads
