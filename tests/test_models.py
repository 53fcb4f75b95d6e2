"""Fitting forests and linear models, and mapping them or a user's own estimator."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble, linear_model, pipeline, preprocessing, tree

import reefgrid as rg
from model_cases import cells_of
from synthetic import degrees, raster, streamed, tiles_of

nan = np.nan


@given(
    kind=st.sampled_from(
        [
            ensemble.RandomForestClassifier,
            ensemble.RandomForestRegressor,
            ensemble.ExtraTreesClassifier,
        ]
    ),
    trees=st.integers(1, 40),
    min_leaf=st.sampled_from([1, 5, 400]),
    cells=st.integers(30, 2000),
)
def test_forests_equal_scikit_learn_for_any_tiles(surveys, maps, kind, trees, min_leaf, cells):
    classifies = "Classifier" in kind.__name__
    forest = kind(trees, min_samples_leaf=min_leaf, random_state=0)
    forest.fit(surveys[["a", "b"]], surveys["present" if classifies else "cover"])
    table = cells_of(maps)
    theirs = forest.predict_proba(table)[:, 1] if classifies else forest.predict(table)
    whole = rg.predict(forest, maps).to_numpy()
    expected = np.where(table.isna().any(axis=1), nan, theirs)
    assert_allclose(whole.ravel(), expected, rtol=1e-7, atol=1e-7)
    with tiles_of(cells):
        assert_array_equal(streamed(rg.predict(forest, dict(reversed(maps.items())))), whole)


def test_a_value_on_a_threshold_goes_the_way_scikit_learn_sends_it():
    low = np.float32(16.000002)
    values = pd.DataFrame({"a": [low, np.nextafter(low, np.float32(99))]})
    stump = tree.DecisionTreeClassifier().fit(values, [0, 1])
    assert rg.predict(stump, values).prediction.tolist() == [0, 1]


@pytest.mark.parametrize("rows", [1, 255, 256, 700])
def test_forests_agree_on_ties_among_few_thresholds_and_among_many(rows):
    rng = np.random.default_rng(rows)
    # Halves and quarters are exact, so the odd ones fall on the thresholds between the even ones.
    spans = {"few": 6, "unused": 1, "many": 3000, "most": 10**5}
    table = pd.DataFrame({x: rng.integers(0, span, 2000) / 2 for x, span in spans.items()})
    forest = ensemble.RandomForestRegressor(40, random_state=0).fit(table, rng.random(2000))
    asked = pd.DataFrame({x: rng.integers(-2, 2 * span + 2, rows) / 4 for x, span in spans.items()})
    assert_allclose(rg.predict(forest, asked).prediction, forest.predict(asked), atol=1e-7)


def test_other_estimators_are_called_as_they_are(surveys, maps):
    table = cells_of(maps).dropna()
    steps = preprocessing.StandardScaler(), linear_model.LogisticRegression()
    logit = pipeline.make_pipeline(*steps).fit(surveys[["a", "b"]], surveys.present)
    assert_allclose(
        rg.predict(logit, maps).to_numpy().ravel()[table.index],
        logit.predict_proba(table)[:, 1],
        atol=1e-6,
    )
    classes = tree.DecisionTreeClassifier().fit(
        surveys[["b", "a"]].to_numpy(), surveys.cover.round()
    )
    with pytest.raises(rg.InputError, match="Give `predictors`"):
        rg.predict(classes, maps)
    result = rg.predict(classes, maps, predictors=["b", "a"])
    assert_array_equal(
        result.to_numpy().ravel()[table.index], classes.predict(table[["b", "a"]].to_numpy())
    )
    assert result.kind == "classes"


def test_fit_grows_scikit_learns_forest(surveys):
    model = rg.fit(
        surveys, method="random_forest", response="present", predictors=["a", "b"], trees=20, seed=3
    )
    theirs = ensemble.RandomForestClassifier(20, random_state=3)
    theirs.fit(surveys[["a", "b"]], surveys.present)
    assert_allclose(
        rg.predict(model, surveys).prediction,
        theirs.predict_proba(surveys[["a", "b"]])[:, 1],
        atol=1e-7,
    )


def test_a_logit_equals_the_unpenalised_likelihood(surveys):
    model = rg.fit(surveys, method="glm", response="present", predictors=["a", "b", "noise"])
    theirs = linear_model.LogisticRegression(alpha=0, tol=1e-12)
    theirs.fit(surveys[["a", "b", "noise"]], surveys.present)
    assert_allclose(model.coefficients.estimate, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-6)
    a, b, noise = model.importance.importance
    assert a > b > 0.01 > abs(noise)
    assert 0.8 < model.metrics.auc[0] <= model.metrics.auc[1]
    assert 0.3 < model.threshold < 0.7


def test_a_continuous_response_is_least_squares(surveys):
    model = rg.fit(surveys, method="glm", response="cover", predictors=["noise"])
    theirs = stats.linregress(surveys.noise, surveys.cover)
    assert_allclose(
        model.coefficients.iloc[1, 1:4].astype(float), [theirs.slope, theirs.stderr, theirs.pvalue]
    )
    assert model.metrics.r2[1] == pytest.approx(theirs.rvalue**2)


def test_a_glm_equals_r(data, reference):
    r = json.loads((reference / "glm.json").read_text())
    table = rg.open_table(data / "surveys/florida_frrp.csv")
    model = rg.fit(
        table,
        method="glm",
        response="Percent_Bleaching > 0.1",
        predictors=r["terms"][1:],
        validation="none",
    )
    assert_allclose(model.coefficients.estimate, r["coefficients"], rtol=1e-6)
    assert_allclose(model.coefficients.std_error, r["standard_errors"], rtol=1e-6)
    assert_allclose(rg.predict(model, table).prediction[:10], r["fitted_first_10_rows"], rtol=1e-6)
    expected = {key: r["max_tss"][key] for key in ("tss", "kappa", "sensitivity", "threshold")}
    expected["auc"] = r["auc"]
    assert model.metrics.loc[0, list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)


def test_incomplete_rows_are_counted_not_read_as_absences(surveys, caplog):
    table = surveys.assign(
        cover=surveys.cover.mask(surveys.index < 10), a=surveys.a.mask(surveys.index > 294)
    )
    model = rg.fit(table, method="glm", response="cover > 3", predictors=["a"])
    assert model.metrics.rows[0] == 285
    assert "10 lack 'cover > 3', 5 lack 'a'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "a > 0"}, "chiefly 'a', separate"),
        ({"response": "a > 99"}, "response that varies"),
        ({"response": "presnt"}, "Did you mean 'present'"),
        ({"predictors": ["a", "double"]}, "'double' is constant, or follows"),
        ({"predictors": ["site"]}, "must hold numbers"),
        ({"predictors": ["a", "flat"], "method": "random_forest"}, "'flat' is constant: it is 2"),
        ({"response": "cover", "method": "maxent"}, "must be 0 or 1"),
        ({"response": "cover", "method": "rare_events_logit"}, "continuous, which rare_events"),
        ({"response": "a > 2.9"}, "needs at least 3"),
        ({"method": "svm", "cost": 0}, "`cost` must be above 0"),
        ({"method": "svm", "select": "aicc"}, "no likelihood"),
        ({"select": "aicc", "forced": ["A"]}, "Did you mean 'a'"),
        ({"validation": "group"}, "needs `group`"),
        ({"validation": "random", "block_size": 10}, "only for `validation: spatial`"),
        ({"formula": "b - 1"}, "cannot be taken away"),
        ({"formula": "log(b)"}, "'log.b.' has no value in"),
        ({"formula": "b + (a"}, "brackets do not pair"),
        ({"formula": "__import__('os')"}, "no function '__import__'"),
        ({"formula": "cover ~ b"}, "response of its own"),
        ({"method": "forest"}, "Did you mean 'random_forest'"),
    ],
)
def test_bad_fits_are_refused(surveys, options, message):
    table = surveys.assign(double=2 * surveys.a, site=["<5", *"1" * 299], flat=2)
    with pytest.raises(rg.InputError, match=message):
        rg.fit(table, **{"method": "glm", "response": "present", "predictors": ["a"]} | options)


def test_static_rasters_and_constants_broadcast_over_time(surveys):
    model = rg.fit(surveys, method="glm", response="cover", predictors=["a", "b", "noise"])
    inputs = {"noise": 2, "b": degrees([[1, -9999]]), "a": degrees([[[0, 0]], [[1, 1]]])}
    c, a, b, noise = model.coefficients.estimate
    assert_allclose(
        rg.predict(model, inputs)[:, 0],
        [[c + b + 2 * noise, nan], [c + a + b + 2 * noise, nan]],
        rtol=1e-6,
    )


def test_bad_inputs_are_refused(surveys):
    warm = degrees(np.linspace(25, 30, 100).reshape(10, 10), dx=0.1, units="degC")
    model = rg.fit(
        rg.sample(surveys, {"sst": warm}), method="glm", response="cover", predictors=["sst", "a"]
    )
    for inputs, message in [
        ({"SST": warm, "a": 1}, "lacks the predictor 'sst'. Did you mean 'SST'"),
        ({"sst": warm, "a": raster([[1, 2]])}, "Give `like`"),
        ({"sst": warm.assign_attrs(units="K"), "a": 1}, "trained with 'sst' in 'degC'"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.predict(model, inputs)


def test_a_skewed_response_keeps_its_small_values_exact(surveys):
    table = surveys[["a", "b"]]
    forest = ensemble.RandomForestRegressor(200, random_state=0).fit(table, np.exp(5 * surveys.a))
    assert_allclose(
        rg.predict(forest, table).prediction, forest.predict(table), rtol=1e-7, atol=1e-8
    )


def test_a_forest_too_large_for_the_memory_is_refused_before_it_is_grown(surveys):
    with (
        rg.resources(memory="500MB"),
        pytest.raises(rg.InputError, match="The forest does not fit"),
    ):
        rg.fit(surveys, method="random_forest", response="present", predictors=["a"], trees=10**5)
