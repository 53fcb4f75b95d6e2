"""Time each method's maps, and the threshold search, beside the libraries in the same process.

    python benchmarks/models.py [maps] [search] [forest_search] [--size CELLS]

A map is timed from rasters in memory to a raster in memory. Its peer is timed on the cells as a
ready table, and again with the stacking of the rasters into one. It gets the better of its own
threads and a pool of them.
"""

import argparse
import concurrent.futures
import itertools
import logging
import os
import statistics
import time
import warnings

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from sklearn import (
    calibration,
    cluster,
    ensemble,
    linear_model,
    metrics,
    model_selection,
    naive_bayes,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

import reefgrid as rg
from inputs import predictors

CORES = os.process_cpu_count()


def timed(function, repeats=3):
    runs = []
    for _ in range(repeats):
        started, result = time.perf_counter(), function()
        runs.append(time.perf_counter() - started)
        if runs[-1] > 10:
            break
    return statistics.median(runs), result


def pooled(function, rows):
    with concurrent.futures.ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(
            list(pool.map(function, np.array_split(rows, 1 + len(rows) // 2**15)))
        )


def scaled(estimator):
    return pipeline.make_pipeline(preprocessing.StandardScaler(), estimator)


def peers(x, present, grade):
    """Our options for each method, and the peer's function from rows to the same numbers."""
    import elapid
    import xgboost

    def chance(estimator):
        estimator.fit(x, present)
        return lambda rows: estimator.predict_proba(rows)[:, 1]

    yield "glm", {}, chance(linear_model.LogisticRegression(alpha=0, tol=1e-10))
    yield (
        "random_forest",
        {},
        chance(ensemble.RandomForestClassifier(500, random_state=0, n_jobs=-1)),
    )
    forest = ensemble.RandomForestClassifier(500, random_state=0, n_jobs=-1).fit(x, grade)
    yield "random_forest", {"response": "grade", "response_type": "classes"}, forest.predict
    for trees, depth in ((100, 4), (300, 6), (300, 10)):
        options = {"max_depth": depth, "learning_rate": 0.05}
        booster = xgboost.train(
            options | {"objective": "binary:logistic"}, xgboost.DMatrix(x, present), trees
        )
        yield "xgboost", options | {"trees": trees}, booster.inplace_predict
    maxent = elapid.MaxentModel(
        feature_types=["linear", "quadratic", "product", "hinge"], n_hinge_features=50
    )
    yield "maxent", {}, maxent.fit(x, present).predict
    lean = elapid.MaxentModel().fit(x, present)
    yield "maxent", {"peer": "its default features"}, lean.predict
    network = neural_network.MLPClassifier([16], solver="lbfgs", alpha=3.0, random_state=0)
    yield "neural_net", {}, chance(scaled(network))
    splits = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    machine = calibration.CalibratedClassifierCV(svm.SVC(gamma=1 / 8), cv=splits, ensemble=False)
    yield "svm", {}, chance(scaled(machine))
    yield "naive_bayes", {}, chance(naive_bayes.GaussianNB())
    grower = tree.DecisionTreeClassifier(
        criterion="entropy", max_depth=4, min_samples_leaf=5, random_state=0
    )
    yield "decision_tree", {}, chance(grower)
    means = scaled(cluster.KMeans(6, n_init=10, random_state=0)).fit(x.astype("f4"))
    ranks = np.argsort(np.argsort(-np.bincount(means[-1].labels_), kind="stable")) + 1
    yield (
        "kmeans",
        {"response": None, "validation": None, "clusters": 6},
        lambda rows: ranks[means.predict(rows)],
    )


def maps(size):
    print(f"Maps of {size} x {size} cells of 8 predictors, fitted to 1,230 surveys")
    layers = predictors(size)
    cells = pd.DataFrame({name: layer.ravel() for name, layer in layers.items()})
    rng = np.random.default_rng(0)
    table = cells.sample(1230, random_state=rng)
    link = table.x0 - table.x1 * table.x3 + table.x4 + 0.5 * (table.x2 + table.x5**2 - 1)
    link += 0.8 * rng.logistic(size=len(link))
    table = table.assign(
        present=(link > 0).astype(int), grade=np.digitize(link, [-2, -0.5, 0.5, 2])
    )
    coords = {"lat": -0.001 * np.arange(size), "lon": 0.001 * np.arange(size)}
    rasters = {name: xr.DataArray(layer, coords) for name, layer in layers.items()}
    rows, x = np.ascontiguousarray(cells), table[list(layers)].to_numpy(float)
    for method, options, peer in peers(x, table.present.to_numpy(), table.grade.to_numpy()):
        given = {"response": "present", "validation": "none"} | options
        given.pop("peer", None)
        model = rg.fit(table, method=method, predictors=list(layers), **given)
        rg.predict(model, rasters).to_numpy()
        ours, mapped = timed(lambda model=model: rg.predict(model, rasters).to_numpy().ravel(), 5)
        stacking, _ = timed(lambda: np.stack([x.ravel() for x in layers.values()], axis=1))
        ways = [lambda peer=peer: pooled(peer, rows)] + [lambda peer=peer: peer(rows)] * (
            method != "maxent"
        )
        theirs, expected = min((timed(way) for way in ways), key=lambda each: each[0])
        # elapid fits a model of its own, so only the order of its values can agree.
        agreement = (
            f"r = {np.corrcoef(mapped, expected)[0, 1]:.3f}"
            if method == "maxent"
            else (f"{np.mean(np.abs(mapped - expected) > 1e-3):.4%} differ by 0.001")
        )
        print(
            f"  {method:14} {ours:7.3f} s  peer {theirs:7.3f} s {theirs / ours:6.1f} x, "
            f"{(theirs + stacking) / ours:.1f} x with stacking  {agreement}  {options or ''}",
            flush=True,
        )


def study():
    """As many surveys and predictors as the Japan study's, on synthetic SST with alpha = 0.7."""
    rng, count = np.random.default_rng(0), 668
    spells = np.repeat(rng.uniform(-0.8, 1.6, (15, 40, 40)), 14, axis=0)
    coords = {
        "time": pd.date_range("2016-04-01", periods=210),
        "lat": 26 - 0.01 * np.arange(40),
        "lon": 127 + 0.01 * np.arange(40),
    }
    sst = xr.DataArray((29 + spells + rng.normal(0, 0.2, spells.shape)).round(2), coords)
    columns = dict(
        zip(
            ["dcw", "uv", "sigma", "turbidity", "depth", "current"],
            rng.normal(size=(6, count)),
            strict=True,
        )
    )
    places = gpd.points_from_xy(
        rng.uniform(127, 127.39, count), rng.uniform(25.61, 26, count), crs=4326
    )
    table = gpd.GeoDataFrame(
        columns | {"date": rng.choice(coords["time"][90:], count)}, geometry=places
    )
    heat = rg.sample(table, {"dhw": rg.dhw(sst, 29, threshold=0.7)}).dhw
    table["bleached"] = (
        1.5 * (heat - heat.mean()) + table.uv - table.dcw / 2 + rng.logistic(size=count) > 0
    ).astype(int)
    options = {
        "response": "bleached",
        "predictors": list(columns),
        "forced": ["dcw", "uv"],
        "select": "tss",
    }
    return sst, rg.assign_folds(table, response="bleached", validation="holdout"), options


def search(size):
    import statsmodels.api as sm

    print("151 thresholds x 16 subsets x 10 holdouts = 24,160 logits of 668 surveys")
    sst, table, options = study()
    rg.search_threshold(table, sst, 29, **options, validation="none", between=[0, 0.1])
    ours, model = timed(
        lambda: rg.search_threshold(table, sst, 29, **options, folds="fold", validation=None)
    )
    from reefgrid.models import selection

    once = selection.Selection.choose
    seconds = []

    def choose(*arguments):
        elapsed, result = timed(lambda: once(*arguments), 1)
        seconds.append(elapsed)
        return result

    selection.Selection.choose = choose
    rg.search_threshold(table, sst, 29, **options, folds="fold")
    selection.Selection.choose = once
    heats = [
        rg.sample(table, {"dhw": rg.dhw(sst, 29, threshold=x / 100)}).dhw.to_numpy(float)
        for x in range(151)
    ]
    y, free = table.bleached.to_numpy(), options["predictors"][2:]
    subsets = [["dcw", "uv", *x] for n in range(5) for x in itertools.combinations(free, n)]
    folds = [table[f"fold_{number}"].to_numpy(bool) for number in range(1, 11)]
    fitters = {
        "scikit-learn": lambda x, y: (
            linear_model.LogisticRegression(
                alpha=0, solver="newton-cholesky", fit_intercept=False, tol=1e-8
            )
            .fit(x, y)
            .coef_[0]
        ),
        "statsmodels": lambda x, y: sm.Logit(y, x).fit(disp=0, skip_hessian=True).params,
    }
    print(f"  reefgrid, one search         {seconds[0]:7.2f} s")
    print(f"  reefgrid, all 11, with SST   {ours:7.2f} s  alpha = {model.alpha}")
    for name, fitter in fitters.items():
        found, spent = [], 0
        for names, heat in itertools.product(subsets, heats):
            x = np.column_stack([np.ones(y.size), heat, table[names]])
            for held in folds:
                elapsed, estimates = timed(
                    lambda x=x, held=held, fitter=fitter: fitter(x[~held], y[~held]), 1
                )
                false, true, _ = metrics.roc_curve(y[held], x[held] @ estimates)
                spent += elapsed
                found.append((true - false).max())
        apart = np.nanmax(np.abs(np.reshape(found, (-1, 10)).mean(axis=1) - model.search.tss))
        print(
            f"  {name + ', fits alone':28} {spent:7.2f} s {spent / seconds[0]:6.1f} x  TSS "
            f"differs by {apart:.1g}",
            flush=True,
        )


def forest_search(size):
    print(
        "The same search with 500-tree regression forests, coarse to fine, inside each of "
        "10 holdouts"
    )
    sst, table, options = study()
    options |= {"method": "random_forest", "regression": True}
    rg.search_threshold(table, sst, 29, **options, trees=2, validation="none")
    ours, model = timed(lambda: rg.search_threshold(table, sst, 29, **options, folds="fold"), 1)
    forest = ensemble.RandomForestRegressor(500, max_features=2, min_samples_leaf=5)
    one, _ = timed(lambda: forest.fit(table[options["predictors"]][:468], table.bleached[:468]))
    print(
        f"  reefgrid {ours:.0f} s for about {110 * len(model.search)} forests; alpha = "
        f"{model.alpha}"
    )
    print(f"  scikit-learn takes {one:.2f} s for one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=["maps", "search", "forest_search"])
    parser.add_argument("--size", type=int, default=1024)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for workload in arguments.workloads:
        globals()[workload](arguments.size)
