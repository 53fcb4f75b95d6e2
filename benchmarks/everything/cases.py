"""Every public operation, with its input, and the peer that does the same job."""

from typing import NamedTuple

SOURCES = {
    "strips": {"path": "strips.tif", "positive": "up"},
    "sparse": {"path": "sparse.tif", "positive": "up"},
    **{
        name: {"path": f"{name}.tif"}
        for name in ("other", "position", "chlorophyll", "land", "zones", "bands", "monthly")
    },
    **{
        name: {"path": f"{name}.nc"}
        for name in ("lonlat", "along_time", "classic", "coarse", "fine")
    },
    "background": {"path": "background.tif"},
    "cube": {"path": "cube.zarr"},
    **{name: {"path": f"{name}.csv"} for name in ("surveys", "some", "few", "sites", "dictionary")},
    **{name: {"path": f"{name}.gpkg"} for name in ("reefs", "patches")},
    "forest": {"path": "forest.rgm"},
}
YEARS, PREDICTORS = [2019, 2021], [f"x{k}" for k in range(6)]


class Case(NamedTuple):
    """Each step may use the one before as `x`. `peer` is a GDAL command or a function in peers/.

    Results agree within `tolerance`. It is None where the two are not meant to be equal.
    """

    steps: list
    peer: str
    tolerance: float | None
    output: str = "out.tif"
    part: str | None = None


def raster(op, peer, tolerance=1e-3, then=(), **arguments):
    return Case([(op, arguments), *then], peer, tolerance)


def peak(op, peer, tolerance=1e-3, **arguments):
    """A daily result is reduced, or writing it would be most of the job."""
    return raster(op, peer, tolerance, [("aggregate", {"raster": "x", "how": "max"})], **arguments)


def table(op, peer, tolerance=1e-6, part=None, first=(), **arguments):
    return Case([*first, (op, arguments)], peer, tolerance, "out.csv", part)


GLM = {"method": "glm", "response": "present", "predictors": PREDICTORS}
FIT = [("fit", {"data": "some", **GLM, "validation": "none"})]
CASES = {
    "open_raster": Case(
        [("calc", {"expression": "z", "inputs": {"z": "lonlat"}})],
        "gdal_translate ../lonlat.nc",
        1e-3,
    ),
    "slope": raster("slope", "gdaldem slope ../strips.tif", 2e-3, elevation="strips"),
    "slope, 98% empty": raster("slope", "gdaldem slope ../sparse.tif", 2e-3, elevation="sparse"),
    "slope, degrees": raster("slope", "numpy_slope_in_degrees", 0.1, elevation="lonlat"),
    "aspect": raster("aspect", "gdaldem aspect ../strips.tif", 0.05, elevation="strips"),
    "hillshade": raster("hillshade", "gdaldem hillshade ../strips.tif", 1, elevation="strips"),
    "tri": raster("tri", "gdaldem TRI ../strips.tif", elevation="strips"),
    "tpi": raster("tpi", "gdaldem TPI ../strips.tif", elevation="strips"),
    "roughness": raster("roughness", "gdaldem roughness ../strips.tif", elevation="strips"),
    **{
        op: raster(op, f"numpy_{op}", 0.01, elevation="strips")
        for op in (
            "eastness",
            "northness",
            "curvature",
            "rugosity",
            "slope_of_slope",
            "slope_of_aspect",
        )
    },
    "bpi": raster("bpi", "scipy_bpi", 0.01, elevation="strips", inner=5, outer=15, edges="arcgis"),
    "standardised_bpi": raster("standardised_bpi", "numpy_standardised", 0.01, bpi="other"),
    "benthic_zones": raster(
        "benthic_zones",
        "numpy_zones",
        0,
        dictionary="dictionary",
        broad_bpi="position",
        fine_bpi="position",
        slope="chlorophyll",
        elevation="strips",
    ),
    "depth_mask": raster("depth_mask", "numpy_depth_mask", 0, elevation="strips", deepest=200),
    "focal": raster("focal", "scipy_focal", 0.01, raster="strips", how="mean", size=15),
    "fill_gaps": raster("fill_gaps", "scipy_fill", 0.01, raster="strips", max_distance=260),
    "distance": raster("distance", "scipy_distance", 0.01, to="land"),
    "calc": raster(
        "calc",
        "numpy_calc",
        expression="where(a < -200, a - b, sqrt(-a))",
        inputs={"a": "strips", "b": "other"},
    ),
    "mask": raster("mask", "numpy_mask", raster="chlorophyll", where="land"),
    "current_speed": raster("current_speed", "numpy_speed", u="strips", v="other"),
    "euphotic_depth": raster("euphotic_depth", "numpy_euphotic", chlorophyll="chlorophyll"),
    "clip": raster(
        "clip",
        "gdal_translate -projwin 145.1 -13.6 145.5 -13.9 ../lonlat.nc",
        None,
        raster="lonlat",
        region=[145.1, -13.9, 145.5, -13.6],
    ),
    "regrid, mean": raster(
        "regrid",
        "gdalwarp -multi -r average -tr 100 100 ../strips.tif",
        0.01,
        raster="strips",
        resolution=100,
    ),
    "regrid, to UTM": raster(
        "regrid",
        "gdalwarp -multi -wo NUM_THREADS=ALL_CPUS -s_srs EPSG:4326 -t_srs EPSG:32755 -r "
        "bilinear -tr 50 50 -tap ../lonlat.nc",
        None,
        raster="lonlat",
        crs="EPSG:32755",
        resolution=50,
    ),
    "rasterize": raster(
        "rasterize", "rasterio_burn", 0, shapes="patches", like="strips", column="code"
    ),
    "classify": raster("classify", "numpy_quantiles", 0, raster="strips", method="quantile"),
    "getis_ord": raster("getis_ord", "scipy_gi", 0.01, data="strips", radius=5),
    "class_areas": table("class_areas", "numpy_areas", raster="zones"),
    "compare": table("compare", "numpy_compare", 1e-4, raster="strips", reference="other"),
    "plot": Case([("plot", {"data": "strips"})], "matplotlib_map", None, "out.png"),
    "hotspot": peak("hotspot", "numpy_hotspot", sst="classic", baseline=28.5),
    **{
        f"dhw, {name}": peak("dhw", f"numpy_dhw {name}", sst=name, baseline=28.5)
        for name in ("along_time", "classic", "cube", "bands")
    },
    "dcw": peak("dcw", "numpy_dcw", sst="cube", baseline=28.5),
    "dhm": peak("dhm", "numpy_dhm", sst="along_time", baseline=28.5, months=3),
    "alert_level": peak("alert_level", "numpy_alert", 0, sst="along_time", baseline=28.5),
    "anomaly": peak("anomaly", "numpy_anomaly", sst="classic", climatology="monthly"),
    "cortad": peak("cortad", "numpy_cortad", None, sst="cube", index="tsa_dhw"),
    "rolling": peak("rolling", "bottleneck_rolling", raster="along_time", how="mean", window=30),
    "splice": peak("splice", "scipy_splice", None, coarse="coarse", fine="fine"),
    "climatology": raster("climatology", "numpy_climatology", sst="along_time", years=YEARS),
    "mmm": raster("mmm", "numpy_mmm", sst="bands", years=YEARS),
    "mmm_max": raster("mmm_max", "numpy_mmm_max", sst="classic", years=YEARS),
    "mmm_sigma": raster("mmm_sigma", "numpy_sigma", sst="cube", years=YEARS, detrend=False),
    "trend": raster("trend", "numpy_trend", raster="along_time"),
    "aggregate, max": raster("aggregate", "numpy_yearly_max", raster="bands", how="max", by="year"),
    "aggregate, median": raster("aggregate", "numpy_median", raster="along_time", how="median"),
    "select": raster(
        "select", "gdal_translate -b 500 ../bands.tif", raster="bands", time="2020-05-14"
    ),
    "sample": table(
        "sample",
        "numpy_sample",
        1e-4,
        points="surveys",
        rasters={"sst": "along_time"},
        method="nearest",
    ),
    "site_series": table(
        "site_series",
        "numpy_series",
        1e-4,
        first=[("subset", {"table": "few", "where": "x0 > 2"})],
        sites="x",
        rasters={"sst": "cube"},
        method="nearest",
        keep=["site"],
    ),
    "zonal": table("zonal", "exactextract_zonal", 1e-3, zones="patches", rasters={"z": "strips"}),
    "reef_seasons": table(
        "reef_seasons", "numpy_seasons", None, reefs="reefs", sst="along_time", baseline=28.5
    ),
    "regional_station": table(
        "regional_station", "numpy_station", None, regions="reefs", sst="classic", baseline=28.5
    ),
    "thin": table("thin", "pandas_thin", points="surveys", like="monthly", response="present"),
    "pseudo_absences": table(
        "pseudo_absences", "numpy_background", None, presences="few", rasters={"z": "background"}
    ),
    "open_table": table("derive", "pandas_copy", table="surveys"),
    "subset": table(
        "subset", "pandas_subset", table="surveys", where="x0 > 1 and year(date) == 2020"
    ),
    "derive": table("derive", "pandas_derive", table="surveys", columns={"y": "x0 * exp(x1)"}),
    "join": table("join", "pandas_join", left="surveys", right="sites", by=["site"]),
    "concat": table("concat", "pandas_concat", tables=["surveys", "some"]),
    "summarise": table(
        "summarise",
        "pandas_summarise",
        table="surveys",
        by=["site"],
        columns={"mean": "mean(x0)", "n": "count()"},
    ),
    "correlations": table(
        "correlations", "pandas_correlations", data="surveys", columns=PREDICTORS
    ),
    "autocorrelation": table("autocorrelation", "esda_moran", 0.01, points="some", value="x1"),
    "variogram": table(
        "variogram", "scipy_variogram", 0.01, data="few", value="x1", cutoff=30000, width=2000
    ),
    "spherical_fit": table(
        "spherical_fit",
        "scipy_spherical",
        None,
        first=[("variogram", {"data": "few", "value": "x1", "cutoff": 30000, "width": 2000})],
        variogram="x",
    ),
    "assign_folds": table(
        "assign_folds", "sklearn_folds", None, data="surveys", response="present", group="site"
    ),
    "score": table("score", "sklearn_score", data="surveys", rule="x0", response="present"),
    "association_rules": table(
        "association_rules",
        "mlxtend_rules",
        None,
        data="surveys",
        columns=[*PREDICTORS, "present"],
        min_confidence=0.5,
    ),
    "fit, glm": table("fit", "sklearn_fit glm", None, "metrics", data="surveys", **GLM),
    **{
        f"fit, {method}": table(
            "fit",
            f"sklearn_fit {method}",
            None,
            "metrics",
            data=data,
            **GLM | {"method": method},
            **more,
        )
        for method, data, more in [
            ("random_forest", "few", {}),
            ("xgboost", "some", {}),
            ("neural_net", "few", {}),
            ("svm", "few", {}),
            ("naive_bayes", "surveys", {}),
            ("decision_tree", "some", {}),
        ]
    },
    "fit, maxent": table(
        "fit",
        "elapid_fit",
        None,
        "metrics",
        data="few",
        **GLM | {"method": "maxent", "validation": "none"},
    ),
    "fit, kmeans": table(
        "fit", "sklearn_kmeans", 0.01, "elbow", data="few", method="kmeans", predictors=PREDICTORS
    ),
    "search_threshold": table(
        "search_threshold",
        "statsmodels_search",
        None,
        "search",
        data="few",
        sst="along_time",
        baseline=28.5,
        response="present",
        predictors=["x0", "x1"],
        validation="none",
    ),
    "compare_models": table(
        "compare_models", "statsmodels_curves", None, first=FIT, models={"glm": "x"}
    ),
    "suitable_ranges": table("suitable_ranges", "statsmodels_curves", None, first=FIT, model="x"),
    "load_model, predict": raster(
        "predict", "sklearn_map", None, model="forest", inputs={"x0": "chlorophyll", "x1": 0}
    ),
    "map_tiles": Case(
        "rg.map_tiles(lambda tile: ndimage.maximum_filter(tile, 5), chlorophyll, halo=2)",
        "scipy_maximum",
        0,
    ),
    "iter_tiles": Case(
        "pd.DataFrame({'total': [sum(x.data.sum(dtype=float) "
        "for x in rg.iter_tiles(chlorophyll))]})",
        "numpy_total",
        1e-6,
        "out.csv",
    ),
}
