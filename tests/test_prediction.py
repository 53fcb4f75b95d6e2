"""What a model gives: curves, residuals and each kind of map."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import reefgrid as rg
from model_cases import GLM
from synthetic import degrees, raster, seabed


def test_curves_have_walds_intervals_and_give_suitable_ranges(surveys):
    table = surveys.assign(present=(surveys.a**2 + surveys.noise / 2 < 1).astype(int))
    model = rg.fit(table, method="glm", formula="present ~ a + a^2 + b")
    curve = model.curves.query("predictor == 'a'")
    theirs = sm.formula.glm("present ~ a + I(a**2) + b", table, family=sm.families.Binomial())
    along = pd.DataFrame({"a": curve.value, "b": table.b.median()})
    frame = theirs.fit(tol=1e-14).get_prediction(along).summary_frame()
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
    terms = ["intercept", "sin(aspect)", "cos(aspect)", "band[shallow]"]
    assert model.coefficients.term.tolist() == terms
    assert_allclose(
        rg.predict(model, layers), np.cos(np.radians(layers["aspect"])) + layers["band"], atol=1e-5
    )
