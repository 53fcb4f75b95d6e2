"""The peers: plain scripts that hold everything in memory and import only what they use.

Usage: NAME [ARGUMENT], in a folder beside the inputs.
"""

import sys
import warnings

import numpy as np

PREDICTORS = [f"x{k}" for k in range(6)]
DATES = np.arange("2019", "2022", dtype="M8[D]")
place = {}


def read(name):
    import rasterio

    with rasterio.open(f"../{name}.tif", num_threads="all_cpus") as file:
        place.update(crs=file.crs, transform=file.transform)
        values = file.read().astype("f4", copy=False)
        values[values == file.nodata] = np.nan
        return values[0] if file.count == 1 else values


def cube(name):
    if name == "bands":
        return read(name)
    if name == "cube":
        import zarr

        return zarr.open_array("../cube.zarr/sst")[:]
    import netCDF4

    with netCDF4.Dataset(f"../{name}.nc") as file:
        variable = file["z" if name == "lonlat" else "sst"]
        variable.set_auto_maskandscale(False)
        values = variable[:]
        return (
            np.where(values == -32768, np.nan, values * np.float32(0.01))
            if values.dtype == "i2"
            else values
        )


def write(values):
    import rasterio

    values = np.array(values, None if values.dtype == "u1" else "f4", ndmin=3, copy=None)
    where = place or {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, 145, 0, -0.01, -14)}
    options = {
        "compress": "deflate",
        "level": 1,
        "predictor": "yes",
        "num_threads": "all_cpus",
        "resampling": "average",
    }
    nodata = 255 if values.dtype == "u1" else np.nan
    with rasterio.open(
        "out.tif",
        "w",
        "COG",
        *values.shape[::-1],
        dtype=values.dtype,
        nodata=nodata,
        **where,
        **options,
    ) as file:
        file.write(values)


def rows(name):
    import pandas as pd

    return pd.read_csv(f"../{name}.csv", engine="pyarrow")


def tabulate(columns):
    import pandas as pd

    pd.DataFrame(columns).to_csv("out.csv", index=False)


def gradient(z, dx=25, dy=25, wraps=False):
    def apart(a, b):
        return (a - b + 180) % 360 - 180 if wraps else a - b

    z = np.pad(z, 1, constant_values=np.nan)
    if wraps:
        ring = [
            [apart(z[i : len(z) - 2 + i, j : z.shape[1] - 2 + j], z[1:-1, 1:-1]) for j in range(3)]
            for i in range(3)
        ]
        east = sum(w * (ring[i][2] - ring[i][0]) for i, w in enumerate((1, 2, 1)))
        return east / (8 * dx), sum(
            w * (ring[0][j] - ring[2][j]) for j, w in enumerate((1, 2, 1))
        ) / (8 * dy)
    east, north = z[:, 2:] - z[:, :-2], z[:-2] - z[2:]
    return (east[:-2] + 2 * east[1:-1] + east[2:]) / (8 * dx), (
        north[:, :-2] + 2 * north[:, 1:-1] + north[:, 2:]
    ) / (8 * dy)


def steepness(p, q):
    return np.degrees(np.arctan(np.hypot(p, q)))


def numpy_slope_in_degrees():
    z = cube("lonlat")[::-1]
    latitudes = np.radians(-14 + np.arange(len(z))[::-1, None] / 2400, dtype="f4")
    write(steepness(*gradient(z, 46.39 * np.cos(latitudes), 46.1)))


def numpy_eastness(axis=0):
    both = gradient(read("strips"))
    write(-both[axis] / np.hypot(*both))


def numpy_northness():
    numpy_eastness(1)


def numpy_curvature():
    z = np.pad(read("strips"), 1, constant_values=np.nan)
    write(
        -100 * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]) / 625
    )


def numpy_rugosity():
    p, q = gradient(read("strips"))
    up, squares = 1 / np.sqrt(1 + p * p + q * q), 0
    for part in (np.pad(x, 1, constant_values=np.nan) for x in (p * up, q * up, up)):
        part = part[:-2] + part[1:-1] + part[2:]
        squares += (part[:, :-2] + part[:, 1:-1] + part[:, 2:]) ** 2
    write(1 - np.sqrt(squares) / 9)


def numpy_slope_of_slope():
    write(steepness(*gradient(steepness(*gradient(read("strips"))))))


def numpy_slope_of_aspect():
    p, q = gradient(read("strips"))
    write(steepness(*gradient(np.degrees(np.arctan2(-p, -q)), wraps=True)))


def around(z, weights_at, reach):
    """The weighted sum of the known cells around each, and the sum of their weights."""
    from scipy import fft, signal

    weights = weights_at(np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])).astype(float)
    with fft.set_workers(-1):
        return [
            signal.oaconvolve(x.astype(float), weights, "same")
            for x in (np.nan_to_num(z), ~np.isnan(z))
        ]


def scipy_bpi():
    write((z := read("strips")) - np.divide(*around(z, lambda r: (r >= 5) & (r <= 15), 15)))


def scipy_fill():
    total, weight = around(
        z := read("strips"), lambda r: np.where((r > 0) & (r <= 10.4), r**-2.0, 0), 10
    )
    write(np.where(np.isnan(z) & (weight > 1e-6), total / weight, z))


def scipy_gi():
    total, count = around(z := read("strips"), lambda r: r <= 5, 5)
    known = z[~np.isnan(z)].astype(float)
    write(
        0 * z
        + (total - known.mean() * count)
        / known.std()
        / np.sqrt((known.size - count) * count / (known.size - 1))
    )


def scipy_focal():
    from scipy import ndimage

    z = read("strips")
    write(
        0 * z
        + np.divide(
            *(
                ndimage.uniform_filter(x, 15, mode="constant")
                for x in (np.nan_to_num(z), np.float32(~np.isnan(z)))
            )
        )
    )


def scipy_distance():
    from scipy import ndimage

    write(ndimage.distance_transform_edt(read("land") == 0, 25))


def scipy_maximum():
    from scipy import ndimage

    write(ndimage.maximum_filter(read("chlorophyll"), 5))


def numpy_total():
    tabulate({"total": [read("chlorophyll").sum(dtype=float)]})


def numpy_standardised():
    write(
        100
        * ((z := read("other")) - np.nanmean(z, dtype=float).astype("f4"))
        / np.float32(np.nanstd(z, dtype=float))
    )


def numpy_zones():
    bpi, slope, z = read("position"), read("chlorophyll"), read("strips")
    tests = [
        np.isnan(bpi + z),
        bpi < -300,
        (bpi > -300) & (bpi < 0) & (slope < 0.5),
        (z > -2000) & (z < -100),
    ]
    write(np.select(tests, np.uint8([255, 1, 2, 3])))


def numpy_depth_mask():
    write(np.where(np.isnan(z := read("strips")), np.uint8(255), z >= -200))


def numpy_calc():
    write(np.where((a := read("strips")) < -200, a - read("other"), np.sqrt(-a)))


def numpy_mask():
    write(np.where(read("land") == 1, read("chlorophyll"), np.nan))


def numpy_speed():
    write(np.hypot(read("strips"), read("other")))


def numpy_euphotic():
    write(
        10
        ** np.polyval(np.float32([0.0186, -0.0145, -0.436, 1.524]), np.log10(read("chlorophyll")))
    )


def rasterio_burn():
    import pyogrio
    import rasterio.features

    shapes = pyogrio.read_dataframe("../patches.gpkg")
    with rasterio.open("../strips.tif") as file:
        place.update(crs=file.crs, transform=file.transform)
        write(
            rasterio.features.rasterize(
                zip(shapes.geometry, shapes.code, strict=True),
                file.shape,
                np.nan,
                transform=file.transform,
                dtype="f4",
            )
        )


def numpy_quantiles():
    cuts = np.quantile(
        (z := read("strips"))[~np.isnan(z)], [0.2, 0.4, 0.6, 0.8], method="inverted_cdf"
    )
    write(np.where(np.isnan(z), np.uint8(255), sum((z > cut for cut in cuts), np.uint8(1))))


def numpy_areas():
    tabulate({"cells": np.bincount(read("zones").astype(int).ravel())})


def numpy_compare():
    a, b = read("strips"), read("other")
    a, b = a[(known := ~np.isnan(a + b))].astype(float), b[known].astype(float)
    tabulate(
        {
            "r": [np.corrcoef(a, b)[0, 1]],
            "rmse": np.sqrt(((a - b) ** 2).mean()),
            "bias": (a - b).mean(),
        }
    )


def matplotlib_map():
    from matplotlib.figure import Figure

    figure = Figure()
    figure.colorbar(figure.subplots().imshow(read("strips"), interpolation_stage="data"))
    figure.savefig("out.png", dpi=130)


def moving_sums(values, length):
    import bottleneck

    return bottleneck.move_sum(values, length, axis=0)[length - 1 :]


def weeks(hotspots):
    return moving_sums(hotspots * (hotspots >= 0.9999), 84) / 7


def by_period(values, unit):
    _, starts, counts = np.unique(
        DATES[-len(values) :].astype(f"M8[{unit}]"), True, return_counts=True
    )
    return np.array(
        [
            values[start : start + count].mean(axis=0)
            for start, count in zip(starts, counts, strict=True)
        ]
    )


def months(name):
    return (monthly := by_period(cube(name), "M")).reshape(3, 12, *monthly.shape[1:])


def numpy_hotspot():
    write((cube("classic") - 28.5).max(axis=0))


def numpy_dhw(name):
    write(weeks(cube(name) - 28.5).max(axis=0))


def numpy_dcw():
    write(moving_sums(np.maximum(28.5 - cube("cube"), 0), 84).max(axis=0) / 7)


def numpy_dhm():
    hotspots = by_period(cube("along_time"), "M") - 28.5
    write(moving_sums(hotspots * (hotspots >= 0.99985), 3).max(axis=0))


def alerts(hotspots):
    levels = 2 + np.minimum(weeks(hotspots).round(2) // 4, 5)
    return np.where(hotspots[83:] < 0.9999, hotspots[83:] > 0, levels)


def numpy_alert():
    write(alerts(cube("along_time") - 28.5).max(axis=0))


def numpy_anomaly():
    middles = (np.arange("2018-12", "2022-02", dtype="M8[M]").astype("M8[D]") + 14).astype(float)
    at, monthly = np.interp(DATES.astype(float), middles, np.arange(-1, 37)), read("monthly")
    before, share = np.floor(at).astype(int), np.float32(at % 1)[:, None, None]
    write(
        (
            cube("classic")
            - monthly[before % 12] * (1 - share)
            - monthly[(before + 1) % 12] * share
        ).max(axis=0)
    )


def numpy_cortad():
    weekly = (sst := cube("cube"))[:1092].reshape(156, 7, *sst.shape[1:]).mean(axis=1)
    excess = weekly - weekly.reshape(3, 52, *sst.shape[1:]).mean(axis=0).max(axis=0)
    write(moving_sums(excess * (excess >= 1), 12).max(axis=0))


def bottleneck_rolling():
    write(moving_sums(cube("along_time"), 30).max(axis=0) / 30)


def scipy_splice():
    from scipy import sparse, spatial

    coarse, fine = cube("coarse"), cube("fine")
    trees = (
        spatial.KDTree(np.argwhere(np.ones(fine.shape[1:]))),
        spatial.KDTree(5 * np.argwhere(np.isfinite(coarse[0])) + 2.01),
    )
    weights = sparse.csr_array(
        trees[0].sparse_distance_matrix(trees[1], 10, output_type="coo_matrix"), dtype="f4"
    ).power(-2)
    smooth = (
        weights @ coarse[:, np.isfinite(coarse[0])].T / weights.sum(axis=1)[:, None]
    ).T.reshape(-1, *fine.shape[1:])
    bias = by_period(fine - smooth[365:], "M").reshape(2, 12, *fine.shape[1:]).mean(axis=0)
    write(
        np.maximum(
            (smooth[:365] + bias[DATES[:365].astype("M8[M]").astype(int) % 12]).max(axis=0),
            fine.max(axis=0),
        )
    )


def numpy_climatology():
    write(months("along_time").mean(axis=0))


def numpy_mmm():
    write(months("bands").mean(axis=0).max(axis=0))


def numpy_mmm_max():
    write(months("classic").max(axis=1).mean(axis=0))


def numpy_sigma():
    write(months("cube").max(axis=1).std(axis=0, ddof=1))


def numpy_trend():
    write(5 * np.subtract(*by_period(cube("along_time").astype(float), "Y")[[2, 0]]))


def numpy_yearly_max():
    write(np.array([year.max(axis=0) for year in np.split(cube("bands"), [365, 731])]))


def numpy_median():
    write(np.median(cube("along_time"), axis=0))


def cells_of(table):
    return (
        np.floor((-14 - table.latitude) / 0.01 + 1e-7).astype(int).to_numpy(),
        np.floor((table.longitude - 145) / 0.01 + 1e-7).astype(int).to_numpy(),
    )


def numpy_sample():
    table, sst = rows("surveys"), np.pad(cube("along_time"), [(0, 0), (0, 1), (0, 1)])
    tabulate(
        table.assign(
            sst=sst[(table.date.to_numpy("M8[D]") - DATES[0]).astype(int), *cells_of(table)]
        )
    )


def numpy_series():
    table = rows("few").query("x0 > 2")
    values = cube("cube")[:, *cells_of(table)].T.ravel()
    tabulate(
        {
            "site": np.repeat(table.site.to_numpy(), DATES.size),
            "date": np.tile(DATES, len(table)),
            "sst": values,
        }
    )


def exactextract_zonal():
    import exactextract
    import pyogrio

    found = exactextract.exact_extract(
        "../strips.tif", pyogrio.read_dataframe("../patches.gpkg"), ["mean"], output="pandas"
    )
    tabulate({"z_mean": found["mean"]})


def reef_cells(name):
    import pyogrio
    import rasterio.features

    hotspots, transform = cube(name) - 28.5, rasterio.Affine(0.01, 0, 145, 0, -0.01, -14)
    for shape in pyogrio.read_dataframe("../reefs.gpkg").geometry:
        yield hotspots[
            :, rasterio.features.geometry_mask([shape], hotspots.shape[1:], transform, True, True)
        ]


def numpy_seasons():
    found = []
    for cells in reef_cells("along_time"):
        for season, levels in zip(
            *(
                np.split(x, [160, 526, 891])
                for x in (np.nanmean(weeks(cells), axis=1), alerts(np.nanmean(cells, axis=1)))
            ),
            strict=True,
        ):
            found.append(
                [
                    season.max(),
                    season.argmax(),
                    levels.max(),
                    *((levels >= x).argmax() for x in range(1, 8)),
                ]
            )
    tabulate(found)


def numpy_station():
    tops = np.array(
        [np.percentile(np.nan_to_num(cells, nan=-9), 90, axis=1) for cells in reef_cells("classic")]
    ).T
    dates = np.tile(DATES[83:], tops.shape[1])
    tabulate(
        {
            "date": dates,
            "hotspot": tops[83:].T.ravel(),
            "dhw": weeks(tops).T.ravel(),
            "alert": alerts(tops).T.ravel(),
        }
    )


def pandas_thin():
    table = rows("surveys")
    table["row"], table["column"] = cells_of(table)
    tabulate(
        table.sort_values("present", ascending=False, kind="stable")
        .drop_duplicates(["row", "column"])
        .sort_index()[["site", "x0"]]
    )


def numpy_background():
    z, table = read("background"), rows("few")
    cells = np.random.default_rng(0).choice(np.flatnonzero(~np.isnan(z)), 10_000, replace=False)
    tabulate({"z": np.append(z.ravel()[cells], z[cells_of(table)])})


def pandas_copy():
    tabulate(rows("surveys"))


def pandas_subset():
    tabulate(
        (table := rows("surveys"))[
            (table.x0 > 1) & (table.date.to_numpy("M8[D]").astype("M8[Y]") == np.datetime64("2020"))
        ]
    )


def pandas_derive():
    tabulate((table := rows("surveys")).assign(y=table.x0 * np.exp(table.x1)))


def pandas_join():
    tabulate(rows("surveys").merge(rows("sites"), "left", "site"))


def pandas_concat():
    import pandas as pd

    tabulate(pd.concat([rows("surveys"), rows("some")]))


def pandas_summarise():
    tabulate(rows("surveys").groupby("site").x0.agg(mean="mean", n="count"))


def pandas_correlations():
    tabulate(rows("surveys")[PREDICTORS].corr())


def in_metres(table):
    return np.column_stack([table.longitude * 107_800, table.latitude * 110_640])


def esda_moran():
    import esda
    from libpysal.weights import KNN

    table = rows("some")
    weights = KNN(in_metres(table), 8)
    tabulate(
        {
            "estimate": [
                esda.Moran(table.x1, weights, permutations=0).I,
                esda.Geary(table.x1, weights, permutations=0).C,
            ]
        }
    )


def semivariances():
    from scipy.spatial.distance import pdist

    table = rows("few")
    bins = (pdist(in_metres(table)) // 2000).astype(int)
    return (np.bincount(bins, pdist(table[["x1"]], "sqeuclidean")) / np.bincount(bins) / 2)[:15]


def scipy_variogram():
    tabulate({"semivariance": semivariances()})


def scipy_spherical():
    from scipy import optimize

    def spherical(metres, nugget, sill, reach):
        return nugget + sill * (1.5 * (share := np.minimum(metres / reach, 1)) - 0.5 * share**3)

    tabulate(
        [
            optimize.curve_fit(
                spherical, 1000 + 2000 * np.arange(15), semivariances(), [1, 1, 2e4], maxfev=10**5
            )[0]
        ]
    )


def sklearn_folds():
    from sklearn.model_selection import StratifiedGroupKFold

    folds = np.empty(len(table := rows("surveys")), int)
    for number, (_, held) in enumerate(
        StratifiedGroupKFold(shuffle=True).split(table, table.present, table.site)
    ):
        folds[held] = number
    tabulate(table.assign(fold=folds))


def sklearn_score():
    from sklearn import metrics

    table = rows("surveys")
    false, true, _ = metrics.roc_curve(table.present, table.x0)
    tabulate({"auc": [metrics.auc(false, true)], "tss": (true - false).max()})


def mlxtend_rules():
    import pandas as pd
    from mlxtend import frequent_patterns

    table = rows("surveys")
    items = pd.get_dummies(
        table[PREDICTORS].apply(pd.qcut, q=3).assign(present=table.present.astype("category"))
    )
    tabulate(
        frequent_patterns.association_rules(
            frequent_patterns.apriori(items, 0.1, True, 3), min_threshold=0.5
        )
    )


def sklearn_fit(method):
    """One fit and five folds, with permutation importance, as `fit` does."""
    from sklearn import (
        calibration,
        ensemble,
        inspection,
        linear_model,
        model_selection,
        naive_bayes,
        neural_network,
        svm,
        tree,
    )

    def boosted():
        import xgboost

        return xgboost.XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.05)

    make, name = {
        "glm": (
            lambda: linear_model.LogisticRegression(C=1e12, solver="newton-cholesky"),
            "surveys",
        ),
        "random_forest": (lambda: ensemble.RandomForestClassifier(500, n_jobs=-1), "few"),
        "xgboost": (boosted, "some"),
        "neural_net": (lambda: neural_network.MLPClassifier([16], solver="lbfgs", alpha=3), "few"),
        "svm": (lambda: calibration.CalibratedClassifierCV(svm.SVC(), ensemble=False), "few"),
        "naive_bayes": (naive_bayes.GaussianNB, "surveys"),
        "decision_tree": (
            lambda: tree.DecisionTreeClassifier(criterion="entropy", max_depth=4),
            "some",
        ),
    }[method]
    table = rows(name)
    x, y, blocks = (
        table[PREDICTORS].to_numpy(),
        table.present.to_numpy(),
        (table.longitude * 10).astype(int),
    )
    make().fit(x, y).predict_proba(x)
    found = model_selection.cross_validate(
        make(),
        x,
        y,
        groups=blocks,
        cv=model_selection.GroupKFold(),
        scoring="roc_auc",
        return_estimator=True,
        return_indices=True,
    )
    for fitted, held in zip(found["estimator"], found["indices"]["test"], strict=True):
        inspection.permutation_importance(
            fitted, x[held[:2000]], y[held[:2000]], scoring="neg_brier_score"
        )
    tabulate({"auc": [found["test_score"].mean()]})


def elapid_fit():
    import elapid

    table = rows("few")
    model = elapid.MaxentModel(
        ["linear", "quadratic", "product", "hinge"], n_hinge_features=50
    ).fit(table[PREDICTORS], table.present)
    tabulate({"mean": [model.predict(table[PREDICTORS]).mean()]})


def sklearn_kmeans():
    from sklearn import cluster, preprocessing

    x = preprocessing.scale(rows("few")[PREDICTORS])
    tabulate(
        {
            "within_sum_of_squares": [
                cluster.KMeans(k, n_init=10, random_state=0).fit(x).inertia_ for k in range(1, 16)
            ]
        }
    )


def statsmodels_search():
    from statsmodels.discrete.discrete_model import Logit

    table = rows("few")
    days = (table.date.to_numpy("M8[D]") - DATES[0]).astype(int) - np.arange(84)[:, None]
    hotspots = np.nan_to_num(cube("along_time")[days, *cells_of(table)] - 28.5)
    heats = [(hotspots * (hotspots >= alpha / 100)).sum(axis=0) / 7 for alpha in range(151)]
    designs = (
        np.column_stack([np.ones(len(table)), heat, table[names]])
        for heat in heats
        for names in ([], ["x0"], ["x1"], ["x0", "x1"])
    )
    tabulate({"aic": [Logit(table.present.to_numpy(), x).fit(disp=0).aic for x in designs]})


def statsmodels_curves():
    from statsmodels.discrete.discrete_model import Logit

    x = np.column_stack([np.ones(len(table := rows("some"))), table[PREDICTORS]])
    fitted = Logit(table.present.to_numpy(), x).fit(disp=0)
    tabulate(
        [
            fitted.predict(np.median(x, axis=0) + np.outer(np.linspace(-4, 4, 100), each))
            for each in np.eye(7)[1:]
        ]
    )


def sklearn_map():
    from sklearn.ensemble import RandomForestClassifier

    table, x = rows("few")[:1000], read("chlorophyll")
    forest = RandomForestClassifier(100, n_jobs=-1).fit(
        table[["x0", "x1"]].to_numpy(), table.present
    )
    write(forest.predict_proba(np.column_stack([x.ravel(), 0 * x.ravel()]))[:, 1].reshape(x.shape))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*sys.argv[2:])
