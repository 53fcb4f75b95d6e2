"""Folds, scores, selection, explanations and the kinds of map."""

import re
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import ensemble, metrics
from sklearn.model_selection import StratifiedGroupKFold

import reefgrid as rg
from reefgrid.cli import main
from reefgrid.models import scores
from reefgrid.models.candidates import _forest_predictions
from reefgrid.models.design import Design
from reefgrid.models.methods import Learner
from reefgrid_kernels import candidates
from synthetic import counting_reads, degrees, points, raster, save_daily, seabed, tiles_of

GLM = {"method": "glm", "response": "present", "predictors": ["a", "b"]}


@given(seed=st.integers(0, 999), digits=st.integers(1, 3))
def test_scores_equal_scikit_learn(seed, digits):
    rng = np.random.default_rng(seed)
    p = rng.random(80).round(digits)
    y = (rng.random(80) < p).astype(float)
    row = rg.score(pd.DataFrame({"p": p, "y": y}), rule="p", response="y").iloc[0]
    false, true, _ = metrics.roc_curve(y, p)
    called, auc = p >= row.threshold, metrics.roc_auc_score(y, p)
    assert_allclose(
        row[["auc", "tss", "kappa", "accuracy", "brier"]].astype(float),
        [
            auc,
            (true - false).max(),
            metrics.cohen_kappa_score(y, called),
            (called == y).mean(),
            metrics.brier_score_loss(y, p),
        ],
    )
    assert (
        row[["tn", "fp", "fn", "tp"]].tolist()
        == metrics.confusion_matrix(y, called).ravel().tolist()
    )
    assert candidates.skill(p, y, p.argsort()) == pytest.approx((row.tss, auc))


def test_boyce_is_the_rank_correlation_of_presence_ratios():
    rng = np.random.default_rng(0)
    p = rng.random(500)
    y = rng.random(500) < p**2
    lows = np.linspace(p.min(), p.max() - np.ptp(p) / 10, 101)
    ratios = np.array([y[(p >= low) & (p <= low + np.ptp(p) / 10 + 1e-12)].mean() for low in lows])
    kept = np.append(np.diff(ratios) != 0, True)
    assert scores.boyce(y, p) == pytest.approx(stats.spearmanr(ratios[kept], lows[kept]).statistic)
    assert scores.boyce(y, -p) < -0.9


def test_classes_get_kappas_and_a_confusion_table(surveys):
    order = ["None", "Mild", "Severe"]
    model = rg.fit(
        surveys, method="naive_bayes", response="severity", predictors=["a"], classes=order
    )
    pair = model.residuals.observed, model.residuals.held_out
    trained = model.residuals.observed, model.residuals.fitted
    assert model.metrics.kappa[1] == pytest.approx(metrics.cohen_kappa_score(*trained))
    assert model.metrics.weighted_kappa[1] == pytest.approx(
        metrics.cohen_kappa_score(*trained, labels=order, weights="quadratic")
    )
    assert_array_equal(
        model.confusion["count"][:9], metrics.confusion_matrix(*pair, labels=order).ravel()
    )


def test_a_class_too_rare_for_every_fold_does_not_stop_the_fit(surveys):
    table = surveys.assign(severity=surveys.severity.mask(surveys.index == 0, "Dead"))
    for method in ("svm", "xgboost", "decision_tree", "naive_bayes"):
        model = rg.fit(table, method=method, response="severity", predictors=["a"])
        assert (
            model.classes == ("Dead", "Mild", "None", "Severe") and model.metrics.accuracy[0] > 0.55
        )


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "km blocks"),
        ({"group": "zone"}, "3 folds by zone"),
        ({"validation": "environment"}, "environmental blocks"),
        ({"validation": "random", "folds": 10}, "10 random folds"),
        ({"validation": "holdout"}, "10 holdouts of 30%"),
        ({"test_share": 0.5, "folds": 1}, "1 holdouts of 50%"),
    ],
)
def test_each_scheme_is_seeded_and_can_be_shared(surveys, options, name):
    model = rg.fit(surveys, **GLM, **options)
    assert name in model.metrics.scored_on[0] and model.metrics.tss[0] > 0.4
    table = rg.assign_folds(surveys, response="present", predictors=["a", "b"], **options)
    assert_allclose(rg.fit(table, **GLM, folds="fold").residuals.held_out, model.residuals.held_out)
    held = table.fold == 1 if "fold" in table else table.fold_1 == 1
    alone = rg.fit(surveys[~held], **GLM, validation="none")
    assert model.fold_metrics.auc[0] == pytest.approx(rg.score(surveys[held], model=alone).auc[0])
    if "group" in options:
        assert table.groupby("zone").fold.nunique().max() == 1
    if "holdout" in name:
        assert surveys.present[held].mean() == pytest.approx(surveys.present.mean(), abs=0.01)
    else:
        assert model.metrics.threshold_se[0] == pytest.approx(
            stats.sem(model.fold_metrics.threshold)
        )


def test_models_are_compared_best_first(surveys, caplog):
    models = {x: rg.fit(surveys, **GLM | {"predictors": [x]}) for x in ("noise", "a")}
    table = rg.compare_models(
        models | {"rule": rg.score(surveys, rule="b < 0", response="present")}
    )
    assert table.model.tolist() == ["a", "rule", "noise"] and table.auc_grade.tolist() == [
        "good",
        "poor",
        "poor",
    ]
    assert "not scored" not in caplog.text
    rg.compare_models(models | {"other": rg.fit(surveys, **GLM, seed=1)})
    assert "not scored on the same rows and folds" in caplog.text


def test_the_aicc_ranking_equals_r(data, reference):
    r = pd.read_csv(reference / "glm_aicc.csv", comment="#")
    names = max(r.covariates, key=len).split("+")
    table = rg.open_table(data / "surveys/florida_frrp.csv")
    model = rg.fit(
        table, method="glm", response="Percent_Bleaching > 0.1", predictors=names, select="aicc"
    )
    keys = ["k", "deviance", "aicc", "delta", "weight"]
    assert_allclose(model.selection[keys], r[keys], rtol=1e-6)
    assert model.names == r.covariates[0].split("+") == model.selection.terms[0].split(" + ")
    assert_allclose(
        model.importance.akaike_weight,
        [r.weight[r.covariates.str.contains(x)].sum() for x in names],
    )


@pytest.mark.parametrize("response", ["present", "cover"])
def test_subsets_keep_forced_terms_and_the_terms_under_a_square(surveys, response):
    model = rg.fit(
        surveys,
        method="glm",
        response=response,
        formula="noise + a + a^2 + zone",
        select="aicc",
        forced=["noise"],
    )
    found = model.selection.set_index("terms")
    assert set(found.index) == {
        "noise" + x + y for x in ("", " + a", " + a + a^2") for y in ("", " + zone")
    }
    family = sm.families.Binomial() if response == "present" else None
    theirs, k = (
        sm.formula.glm(f"{response} ~ noise + a + zone", surveys, family=family).fit(),
        5 + (not family),
    )
    assert found.aicc["noise + a + zone"] == pytest.approx(
        -2 * theirs.llf + 2 * k * 300 / (300 - k - 1)
    )


def test_selection_by_tss_scores_each_subset_as_a_plain_fit_would(surveys):
    model = rg.fit(
        surveys,
        **GLM | {"predictors": ["a", "b", "noise"]},
        select="tss",
        validation="holdout",
        folds=3,
    )
    table = rg.assign_folds(surveys, response="present", validation="holdout", folds=3)
    for row in model.selection.query("terms != '1'").itertuples():
        each = []
        for held in (table[f"fold_{number}"] == 1 for number in (1, 2, 3)):
            alone = rg.fit(
                surveys[~held], method="glm", formula=f"present ~ {row.terms}", validation="none"
            )
            each.append(
                rg.score(
                    rg.predict(alone, surveys[held]), rule="prediction", response="present"
                ).tss[0]
            )
        assert row.tss == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "glm", "select": "tss"},
        {"method": "glm", "select": "auc", "validation": "holdout", "folds": 5},
        {"method": "glm", "select": "aicc", "min_correlation": 0.01, "validation": "random"},
        {"method": "decision_tree", "tune": 6, "most_important": 3},
    ],
)
def test_noise_scores_at_chance_after_selection(options):
    held_out, training = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        noise = dict(zip("abcdefgh", rng.normal(size=(8, 100)), strict=True))
        table = points(*rng.random((2, 100)), seen=rng.permutation(100) % 2, **noise)
        found = rg.fit(table, response="seen", predictors=list(noise), **options).metrics
        held_out.append(found.loc[0, ["auc", "tss"]].to_numpy(float))
        training.append(found.tss[1])
    # About three standard errors, for eight tables of 100 rows.
    assert (np.abs(np.mean(held_out, axis=0) - [0.5, 0]) < [0.07, 0.1]).all()
    assert np.mean(training) > 0.12


@pytest.mark.parametrize("options", [{}, {"min_leaf": 5}, {"max_depth": 2, "split_predictors": 3}])
def test_the_searchs_forests_converge_on_scikit_learns(surveys, options):
    values, y = surveys[["a", "b", "noise"]].round(1).to_numpy().T, surveys.present.to_numpy(float)
    ours = _forest_predictions(
        Design((), values[:, :200], y[:200], ("0", "1")),
        options | {"trees": 20_000, "seed": 0},
        values[:, 200:] + 0.01,
    )
    theirs = ensemble.RandomForestClassifier(
        1000, min_samples_leaf=options.get("min_leaf", 1), max_depth=options.get("max_depth"),
        max_features=options.get("split_predictors", 1), random_state=0,
    ).fit(values.T[:200], y[:200])  # fmt: skip
    # The mean of 1,000 votes has a standard error of up to 0.016.
    assert np.std(ours - theirs.predict_proba(values.T[200:] + 0.01)[:, 1]) < 0.016


@pytest.mark.parametrize("method", ["random_forest", "xgboost", "maxent", "neural_net", "svm"])
def test_tuning_keeps_the_best_trial_whatever_the_workers(surveys, method):
    fixed = {"trees": 10} if method in ("random_forest", "xgboost") else {}
    models = []
    for workers in (1, 2):
        with rg.resources(workers=workers):
            models.append(
                rg.fit(surveys[:90], **GLM | {"method": method}, **fixed, tune=4, folds=3)
            )
    trials = models[0].tuning
    assert len(trials) == 4 and "trees" not in trials and trials.equals(models[1].tuning)
    assert trials.chosen.argmax() == (
        trials.auc.argmax() if method == "maxent" else trials.mse.argmin()
    )
    assert models[0].fingerprint == models[1].fingerprint


def test_screening_drops_the_weaker_of_a_close_pair(surveys):
    table = surveys.assign(echo=surveys.a + 0.6 * surveys.noise, flat=1)
    names = ["echo", "a", "b", "flat"]
    model = rg.fit(table, **GLM | {"predictors": names}, screen=True)
    r = rg.correlations(table, columns=names).set_index("column").a["echo"]
    assert model.names == ["a", "b"] and r == pytest.approx(
        stats.pearsonr(table.a, table.echo).statistic
    )
    assert model.screening.reason.tolist() == [f"r = {r:.2f} with a", "", "", "constant"]
    assert rg.fit(table, **GLM | {"predictors": names}, screen=0.7, forced=["echo"]).names == [
        "echo",
        "b",
    ]
    assert rg.fit(table, **GLM | {"predictors": ["noise", "b", "a"]}, most_important=2).names == [
        "b",
        "a",
    ]


def test_curves_have_walds_intervals_and_give_suitable_ranges(surveys):
    table = surveys.assign(present=(surveys.a**2 + surveys.noise / 2 < 1).astype(int))
    model = rg.fit(table, method="glm", formula="present ~ a + a^2 + b")
    curve = model.curves.query("predictor == 'a'")
    theirs = sm.formula.glm("present ~ a + I(a**2) + b", table, family=sm.families.Binomial()).fit(
        tol=1e-14
    )
    frame = theirs.get_prediction(
        pd.DataFrame({"a": curve.value, "b": table.b.median()})
    ).summary_frame()
    assert_allclose(
        curve[["prediction", "lower", "upper"]],
        frame[["mean", "mean_ci_lower", "mean_ci_upper"]],
        atol=1e-7,
    )
    c, a, square, b = model.coefficients.estimate
    roots = np.sort(np.roots([square, a, c + b * table.b.median() - special.logit(0.762)]))
    assert_allclose(
        rg.suitable_ranges(model, above=0.762).loc[0, ["from", "to"]].astype(float), roots
    )


def test_the_folds_interval_is_about_as_wide_as_walds(surveys):
    glm = rg.fit(surveys, **GLM, validation="random", folds=30)
    jackknifed = rg.fit(surveys, method="ensemble", members=[glm, glm]).curves
    ratio = (jackknifed.upper - jackknifed.lower) / (glm.curves.upper - glm.curves.lower)
    assert 0.75 < ratio.median() < 1.3


def test_residuals_have_places_but_a_model_file_does_not(surveys):
    model = rg.fit(surveys.assign(a=surveys.a.mask(surveys.index == 0)), **GLM)
    assert_allclose(
        model.residuals.residual, (surveys.present - rg.predict(model, surveys).prediction)[1:]
    )
    assert model.residuals.geometry[0] == surveys.geometry[1] and model.residuals.row[0] == 2
    rg.write({"m.rgm": model})
    assert "geometry" not in rg.load_model("m.rgm").residuals


def test_each_kind_of_map(surveys, maps):
    table = rg.assign_folds(surveys, response="present")
    model = rg.fit(table, **GLM, folds="fold")
    chance = rg.predict(model, maps)
    each = [
        rg.predict(rg.fit(table[table.fold != x], **GLM, validation="none"), maps)
        for x in range(1, 6)
    ]
    shaded = rg.predict(model, {"a": maps["a"] * 0.6, "b": maps["b"] + 1})
    scenario = {"multiply": {"a": 0.6}, "add": {"b": 1}}
    for options, expected in [
        ({"output": "presence"}, (chance >= model.threshold).where(chance.notnull())),
        ({"output": "class", "threshold": 0.9}, (chance >= 0.9).where(chance.notnull())),
        ({"output": "fold_mean"}, np.mean(each, axis=0)),
        ({"output": "fold_spread"}, np.std(each, axis=0, ddof=1)),
        (scenario, shaded),
        (scenario | {"change": True}, shaded - chance),
    ]:
        assert_allclose(rg.predict(model, maps, **options), expected, atol=1e-6)


def test_the_frequency_over_years_is_the_mean_of_presence():
    model = rg.fit(method="equation", coefficients={"intercept": -4, "dhw": 1}, threshold=0.5)
    yearly = rg.aggregate(
        degrees(np.repeat([[[5.0, 5]], [[1, 5]], [[1, 1]]], 365, 0), start="2021"),
        how="max",
        by="year",
    )
    bleached = rg.predict(model, {"dhw": yearly}, output="presence")
    assert_allclose(rg.aggregate(bleached, how="mean"), [[1 / 3, 2 / 3]])


def test_mess_is_the_least_similar_predictors():
    table = pd.DataFrame({"a": np.arange(10.0), "b": np.arange(10.0) ** 2, "y": [1, 3] * 5})
    model = rg.fit(table, method="glm", formula="y ~ a + b", validation="none")
    cells = {"a": raster([[4.5, 1.5, 7.5, -0.9, 18, 9]]), "b": 20}
    assert_allclose(
        rg.predict(model, cells, output="mess"), [[100, 40, 40, -10, -100, 20]], rtol=1e-6
    )
    assert_array_equal(rg.predict(model, cells, output="extrapolation"), [[0, 0, 0, 1, 1, 0]])


def test_categories_bind_by_label_code_or_constant(surveys, caplog):
    model = rg.fit(surveys, method="glm", formula="cover ~ zone")
    crest, flat, slope = surveys.groupby("zone").cover.mean()
    zones = rg.classify(
        raster([[0, 1, 2, 3]]), breaks=[0, 1, 2], labels=["slope", "sand", "crest", "flat"]
    )
    assert_allclose(rg.predict(model, {"zone": zones}), [[slope, np.nan, crest, flat]], rtol=1e-6)
    assert_allclose(rg.predict(model, {"zone": "flat"}, like=zones), flat, rtol=1e-6)
    assert_allclose(
        rg.predict(model, pd.DataFrame({"zone": [" flat", "NA", "sand"]})).prediction,
        [flat, np.nan, np.nan],
    )
    assert "never seen 'zone' be sand" in caplog.text
    with pytest.raises(rg.InputError, match="Did you mean 'flat'"):
        rg.predict(model, {"zone": "flats"}, like=zones)


def test_an_aspect_is_a_direction_and_named_classes_are_categories(surveys):
    heights = degrees(seabed((100, 100), holes=0))
    layers = {
        "aspect": rg.aspect(heights),
        "band": rg.classify(heights, breaks=[-60], labels=["deep", "shallow"]),
    }
    table = rg.sample(surveys, layers)
    table["cover"] = np.cos(np.radians(table.aspect)) + table.band
    model = rg.fit(table, method="glm", response="cover", predictors=list(layers))
    assert model.coefficients.term.tolist() == [
        "intercept",
        "sin(aspect)",
        "cos(aspect)",
        "band[shallow]",
    ]
    assert_allclose(
        rg.predict(model, layers), np.cos(np.radians(layers["aspect"])) + layers["band"], atol=1e-5
    )


def heated_surveys(count, seed=0):
    rng = np.random.default_rng(seed)
    spells = np.repeat(rng.uniform(-0.5, 1.6, (12, 14, 14)), 20, axis=0)
    values = np.where(
        rng.random((14, 14)) < 0.2,
        np.nan,
        (29 + spells + rng.normal(0, 0.1, spells.shape)).round(2),
    )
    dates = pd.Timestamp("2020-04-01") + pd.to_timedelta(rng.integers(0, 120, count), "D")
    places = rng.uniform(145, 145.14, count), rng.uniform(-14.14, -14, count)
    uv, noise = rng.normal(size=(2, count))
    return degrees(values, units="degC"), points(
        *places, date=dates, uv=uv, noise=noise, luck=rng.logistic(size=count)
    )


@pytest.mark.parametrize(
    "options", [{}, {"search": "coarse_to_fine"}, {"sigma": True}, {"months": 3}]
)
def test_a_planted_threshold_is_recovered_and_serves_later_steps(options):
    sst, table = heated_surveys(3000)
    sigma = (
        sst[0].drop_vars("time").copy(data=np.random.default_rng(1).uniform(0.4, 0.7, (14, 14)))
        if "sigma" in options
        else None
    )
    planted, options = 0.68 if sigma is None else 1.3, options | {"sigma": sigma}

    def sampled(level):
        threshold = level if sigma is None else rg.calc("b * s", inputs={"b": level, "s": sigma})
        index = (
            rg.dhm(sst, 29, months=3, threshold=threshold)
            if "months" in options
            else rg.dhw(sst, 29, threshold=threshold)
        )
        return rg.sample(table, {"heat": index})

    heat = sampled(planted).heat
    table["bleached"] = 5 * stats.zscore(heat, nan_policy="omit") + table.uv + table.luck > 0
    model = rg.search_threshold(
        table, sst, 29, response="bleached", predictors=["uv", "noise"], name="heat", **options
    )
    found = model.alpha if sigma is None else model.beta
    assert found == pytest.approx(planted, abs=0.04) and model.names[:2] == ["heat", "uv"]
    assert_allclose(
        rg.predict(model, sampled(found)).prediction.dropna(), model.residuals.fitted, atol=1e-6
    )
    with pytest.raises(rg.InputError, match="Make it in the same way"):
        rg.predict(
            model, sampled(1) if sigma is None else rg.sample(table, {"heat": rg.dhw(sst, 29)})
        )
    usual = pd.DataFrame({x.name: [x.usual] for x in model.predictors}).assign(
        heat=model.alert_level
    )
    assert rg.predict(model, usual).prediction[0] == pytest.approx(model.threshold)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_dealt_as_evenly_as_scikit_learn_deals_them(seed):
    rng = np.random.default_rng(seed)
    site = rng.choice(60, 900, p=rng.dirichlet(np.ones(60)))
    table = pd.DataFrame({"site": site, "y": 1 * (rng.random(900) < rng.beta(1, 4, 60)[site])})
    ours = rg.assign_folds(table, response="y", group="site", seed=seed).fold.to_numpy(int)
    theirs, splitter = np.zeros(900), StratifiedGroupKFold(shuffle=True, random_state=seed)
    for fold, (_, held) in enumerate(splitter.split(table, table.y, site)):
        theirs[held] = fold

    def unevenness(folds):
        return pd.crosstab(folds, table.y, normalize="columns").std().mean()

    assert (pd.Series(ours).groupby(site).nunique() == 1).all()
    assert unevenness(ours) <= unevenness(theirs) + 0.005


def test_a_forest_search_reads_each_day_once():
    sst, table = heated_surveys(400)
    table["bleached"] = rg.sample(table, {"dhw": rg.dhw(sst, 29, threshold=0.9)}).dhw > 4
    stored = rg.open_raster(save_daily(sst, Path("sst")))
    with counting_reads() as counts:
        model = rg.search_threshold(
            table, stored, 29, response="bleached", method="random_forest", trees=20, folds=3
        )
    assert max(counts.values()) == 14 * 14
    assert model.alpha == pytest.approx(0.9, abs=0.04) and len(model.search) < 40


def test_thinning_keeps_a_presence_over_absences(caplog):
    table = points(
        [145.001, 145.002, 145.003, 145.015, 146],
        [-14.001] * 5,
        seen=[0, 1, 1, 0, 1],
        year=[1, 1, 2, 1, 1],
    )
    grid = degrees(np.ones((2, 2)))
    assert rg.thin(table, like=grid, response="seen")[
        ["seen", "year", "records"]
    ].to_numpy().tolist() == [[1, 1, 3], [0, 1, 1]]
    assert rg.thin(table, like=grid, by=["year"]).records.tolist() == [2, 1, 1]
    assert "1 are off" in caplog.text


def test_random_background_is_by_area_whatever_the_tiles():
    values = np.where(np.arange(360) % 2, np.nan, np.ones((80, 1)))
    layers, presence = {"v": degrees(values, west=0, north=80, dx=1)}, points([0.5], [0.5])
    table = rg.pseudo_absences(presence, layers, count=2000)
    with tiles_of(999):
        assert table.equals(rg.pseudo_absences(presence, layers, count=2000))
    assert (
        table.presence.tolist() == [1] + [0] * 2000
        and table.geometry.is_unique
        and (table.v_distance_m == 0).all()
    )
    assert (table.geometry.y < 30).mean() == pytest.approx(0.5 / np.sin(np.radians(80)), abs=0.04)
    assert not table.equals(rg.pseudo_absences(presence, layers, count=2000, seed=1))


def test_the_other_backgrounds(surveys, caplog):
    layers = {name: degrees(seabed((50, 50), seed, 0), dx=0.02) for seed, name in enumerate("uvw")}
    present = surveys[["geometry"]][:30]
    grouped = rg.pseudo_absences(present, layers, method="target_group", group=surveys, count=1000)
    assert (
        set(grouped.geometry[30:]) < set(surveys.geometry[30:]) and "room for only" in caplog.text
    )
    everything = rg.pseudo_absences(present, layers, count=500)
    farthest = rg.pseudo_absences(present, layers, method="pca_distance", count=100)
    scaled = stats.zscore(everything[list(layers)].to_numpy(float))
    apart = stats.gmean(np.linalg.norm(scaled[30:, None] - scaled[:30], axis=2), axis=1)
    assert set(farthest.geometry[30:]) == set(everything.geometry.iloc[30 + apart.argsort()[-100:]])
    assert rg.fit(farthest, method="glm", formula="presence ~ u").outcome == "suitability"


def test_association_rules_equal_counting(surveys):
    rules = rg.association_rules(
        surveys, columns=["a", "cover", "severity"], by="zone", min_confidence=0.7
    )
    assert len(rules) > 20 and set(rules.zone) == set(surveys.zone)
    for rule in rules.to_dict("records"):
        part = surveys[surveys.zone == rule["zone"]]
        given, outcome = (
            part.eval(re.sub(r"= ([A-Z]\w+)", r"== '\1'", rule[x])) for x in ("if", "then")
        )
        expected = (
            (given & outcome).mean(),
            outcome[given].mean(),
            outcome[given].mean() / outcome.mean(),
        )
        assert (rule["support"], rule["confidence"], rule["lift"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        *({"method": method, "trees": 5} for method in get_args(Learner)),
        {"response": "severity"},
        {"response": "cover", "validation": "none", "transform": "yeo_johnson"},
        {"predictors": ["a"], "select": "aicc", "screen": True, "most_important": 1},
        {"method": "decision_tree", "tune": 2},
        {"method": "ensemble", "members": ["glm", "naive_bayes"]},
        {"method": "kmeans", "response": None, "clusters": 3},
    ],
)
def test_a_catalog_knows_a_models_parts_beforehand(surveys, options):
    arguments = {"data": surveys, **GLM, **options}
    assert set(rg.fit.operation.call(arguments, rehearse=True).parts) == set(
        rg.fit(**arguments).parts
    )


CATALOG = """
for: {species: [present, rare]}
sources: {surveys: surveys.gpkg, a: a.tif}
steps:
  glm_${species}: {op: fit, data: surveys, method: glm, formula: "${species} ~ a + zone"}
  both_${species}:
    {op: fit, data: surveys, method: ensemble, members: ["glm_${species}", svm], formula: a + zone}
  map_${species}:
    {op: predict, model: "both_${species}", inputs: {a: a, zone: flat}, output: spread}
  slopes_${species}: {op: subset, table: "glm_${species}.coefficients", where: term == 'a'}
  comparison: {op: compare_models, models: ["glm_${species}", "both_${species}"]}
outputs:
  map_${species}: ${species}.tif
  slopes_${species}: ${species}.csv
  glm_${species}.equation: ${species}.txt
  glm_${species}.residuals: ${species}.geojson
  comparison: comparison.csv
"""


def test_one_rare_species_does_not_stop_the_others(surveys, maps, caplog):
    rg.write({"surveys.gpkg": surveys.assign(rare=0), "a.tif": maps["a"]})
    Path("c.yaml").write_text(CATALOG)
    assert main(["check", "c.yaml"]) == 0
    written = {each.path.name for each in rg.run("c.yaml")}
    assert written == {
        "present.tif",
        "present.csv",
        "present.txt",
        "present.geojson",
        "comparison.csv",
    }
    assert "Skipping 'glm_rare'" in caplog.text and "rare.tif" in caplog.text
    assert set(pd.read_csv("comparison.csv").model) == {"glm_present", "both_present"}
    assert Path("present.txt").read_text().startswith("logistic(")
    assert not any(each.is_new for each in rg.run("c.yaml"))
    with pytest.raises(rg.CatalogError, match="response that varies"):
        rg.run("c.yaml", vars={"species": "rare"})
    Path("c.yaml").write_text(CATALOG.replace("{a: a,", "{a: aa,"))
    with pytest.raises(rg.CatalogError, match=r"no source or step 'aa'. Did you mean 'a'"):
        rg.run("c.yaml")


def test_folds_of_unequal_prevalence_do_not_push_scores_below_chance():
    rng = np.random.default_rng(0)
    island, (noise, signal) = np.repeat(range(5), 600), rng.normal(size=(2, 3000))
    seen = np.array([-4, -3, -2, 0, 1])[island] + 0.4 * signal + rng.logistic(size=3000) > 0
    table = pd.DataFrame({"island": island, "noise": noise, "signal": signal, "seen": seen})
    null, real = (
        rg.fit(table, method="glm", formula=f"seen ~ {x}", group="island")
        for x in ("noise", "signal")
    )
    assert_allclose(
        null.metrics.loc[0, ["auc", "tss", "kappa"]].astype(float), [0.5, 0, 0], atol=0.05
    )
    assert real.fold_metrics.auc.min() < real.metrics.auc[0] < real.fold_metrics.auc.max()
    assert real.metrics.auc[0] > 0.57


def test_a_column_of_folds_keeps_its_numbers_and_its_gaps(surveys):
    table = surveys.assign(fold=[3] * 50 + [1] * 100 + [np.nan] * 30 + [2] * 120)
    model = rg.fit(table, **GLM, folds="fold")
    assert model.fold_metrics.rows.tolist() == [100, 120, 50]
    assert model.residuals.held_out.isna().sum() == 30


def test_background_without_a_group_is_shared_among_the_folds(surveys):
    layers = {"u": degrees(seabed((50, 50), holes=0), dx=0.02)}
    table = rg.pseudo_absences(rg.sample(surveys, layers), layers, count=500)
    model = rg.fit(table, method="maxent", formula="presence ~ u", group="zone")
    assert model.fold_metrics.auc.notna().sum() == 3


def test_skewed_columns_are_cut_into_thirds(surveys):
    table = surveys.assign(a=np.exp(4 * surveys.a).mask(surveys.index == 0, np.inf), one=1)
    rules = rg.association_rules(table, columns=["a", "one"])
    assert_allclose(rules.support, [1 / 3] * 3, atol=0.02)


def test_steps_after_a_subset_of_samples_are_checked_fairly_and_not_left_stale(surveys):
    rg.write({"surveys.gpkg": surveys, "u.tif": degrees(seabed((50, 50), holes=0), dx=0.02)})
    Path("c.yaml").write_text("""
vars: {cut: 0.5001}
sources: {surveys: surveys.gpkg, u: u.tif}
steps:
  sampled: {op: sample, points: surveys, rasters: [u]}
  wet: {op: subset, table: sampled, where: u < 0}
  model: {op: fit, data: wet, method: glm, formula: cover ~ u + zone}
  scores: {op: score, data: sampled, model: model}
  good: {op: subset, table: scores, where: rmse > 0}
  map: {op: predict, model: model, inputs: {u: u, zone: flat}}
  rule: {op: fit, method: equation, coefficients: {intercept: 0.06, u: 0.001}, threshold: "${cut}"}
  presence: {op: predict, model: rule, inputs: [u], output: presence}
outputs: {good: good.csv, map: map.tif, presence: presence.tif}
""")
    assert len(rg.run("c.yaml")) == 3
    assert [x.path.name for x in rg.run("c.yaml", vars={"cut": 0.5004}) if x.is_new] == [
        "presence.tif"
    ]
