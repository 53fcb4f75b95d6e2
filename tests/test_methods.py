"""Each method against its library, or against R."""

import json
import logging
import warnings

import numba
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn import calibration, cluster, ensemble, naive_bayes, neural_network, svm, tree
from sklearn.model_selection import StratifiedKFold

import reefgrid as rg
from model_cases import cells_of
from reefgrid.models.transforms import Transform
from reefgrid_kernels import elementary
from synthetic import streamed, tiles_of

NAMES = ["a", "b", "noise"]
SEVERITIES = ["None", "Mild", "Severe"]


def reloaded(table, **options):
    rg.write({"m.rgm": rg.fit(table, **{"validation": "none"} | options)})
    return rg.load_model("m.rgm")


def chances(model, table):
    if model.outcome != "class":
        return rg.predict(model, table).prediction
    return np.column_stack([rg.predict(model, table, of=x).prediction for x in model.classes])


def calibrated(**options):
    splits = StratifiedKFold(5, shuffle=True, random_state=0)
    return calibration.CalibratedClassifierCV(svm.SVC(**options), cv=splits, ensemble=False)


BOOSTING = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.05, "n_jobs": 1}
NETWORK = {"hidden_layer_sizes": [5, 3], "solver": "lbfgs", "alpha": 3.0, "random_state": 0}
CUBIC = {"kernel": "poly", "gamma": 1 / 3, "coef0": 1}
LIBRARIES = {
    "random_forest": (
        {"trees": 20},
        ensemble.RandomForestClassifier(20, random_state=0),
        ensemble.RandomForestRegressor(20, max_features=1, min_samples_leaf=5, random_state=0),
    ),
    "xgboost": ({}, xgboost.XGBClassifier(**BOOSTING), xgboost.XGBRegressor(**BOOSTING)),
    "decision_tree": (
        {},
        tree.DecisionTreeClassifier(
            criterion="entropy", max_depth=4, min_samples_leaf=5, random_state=0
        ),
        tree.DecisionTreeRegressor(max_depth=4, min_samples_leaf=5, random_state=0),
    ),
    "neural_net": (
        {"hidden": [5, 3]},
        neural_network.MLPClassifier(**NETWORK),
        neural_network.MLPRegressor(**NETWORK),
    ),
    "svm": ({}, calibrated(gamma=1 / 3), svm.SVR(gamma=1 / 3)),
    "svm linear": ({"kernel": "linear"}, calibrated(kernel="linear"), svm.SVR(kernel="linear")),
    "svm cubic": ({"kernel": "polynomial"}, calibrated(**CUBIC), svm.SVR(**CUBIC)),
    "naive_bayes": ({}, naive_bayes.GaussianNB(), None),
}


@pytest.mark.parametrize(
    ("name", "response"),
    [
        (x, y)
        for x in LIBRARIES
        for y in ("present", "severity", "cover")
        if (x, y) != ("naive_bayes", "cover")
    ],
)
def test_a_reloaded_model_predicts_what_its_library_does(surveys, name, response):
    options, classifier, regressor = LIBRARIES[name]
    method = name.split()[0]
    model = reloaded(surveys, method=method, response=response, predictors=NAMES, **options)
    new = surveys[NAMES] * 1.3 + 0.1
    rows, fresh = surveys[NAMES].to_numpy(), new.to_numpy()
    y, centre, scale = surveys[response].to_numpy(), 0, 1
    if method in ("neural_net", "svm"):
        means, spreads = model_scaling(model, rows.mean(axis=0), rows.std(axis=0))
        rows, fresh = np.ascontiguousarray((rows - means) / spreads), (fresh - means) / spreads
        centre, scale = (y.mean(), y.std()) if response == "cover" else (0, 1)
    with warnings.catch_warnings(action="ignore"):
        if response == "cover":
            theirs = regressor.fit(rows, (y - centre) / scale).predict(fresh) * scale + centre
        else:
            theirs = classifier.fit(rows, np.unique(y, return_inverse=True)[1]).predict_proba(fresh)
    assert_allclose(
        chances(model, new), theirs[:, 1] if response == "present" else theirs, atol=5e-6
    )


def model_scaling(model, means, spreads):
    """The model's own, once checked, since an optimiser can magnify their last digit."""
    estimator = getattr(model.fitted.estimator, "estimator", model.fitted.estimator)
    assert_allclose([estimator.centres, estimator.scales], [means, spreads], rtol=1e-12)
    return estimator.centres, estimator.scales


@pytest.mark.parametrize(
    "method", ["xgboost", "maxent", "neural_net", "svm", "naive_bayes", "rare_events_logit"]
)
def test_maps_do_not_depend_on_tiles_and_equal_tables(surveys, maps, method):
    model = rg.fit(surveys, method=method, response="present", formula="a * b", validation="none")
    whole = rg.predict(model, maps).to_numpy()
    with tiles_of(77):
        assert_array_equal(streamed(rg.predict(model, maps)), whole)
    assert_allclose(whole.ravel(), rg.predict(model, cells_of(maps)).prediction, atol=1e-7)


@pytest.mark.parametrize("response", ["present", "severity", "cover"])
def test_a_users_own_xgboost_is_evaluated_as_arrays(surveys, response):
    if response == "cover":
        kind, y = xgboost.XGBRegressor, surveys.cover
    else:
        kind, y = xgboost.XGBClassifier, np.unique(surveys[response], return_inverse=True)[1]
    theirs = kind(n_estimators=60, early_stopping_rounds=2, n_jobs=1)
    theirs.fit(
        surveys[NAMES][:200], y[:200], eval_set=[(surveys[NAMES][200:], y[200:])], verbose=False
    )
    expected = (
        theirs.predict_proba(surveys[NAMES])[:, 1]
        if response == "present"
        else theirs.predict(surveys[NAMES])
    )
    theirs.predict = theirs.predict_proba = None
    assert_allclose(rg.predict(theirs, surveys).prediction, expected, atol=5e-6)


def test_naive_bayes_counts_categories(surveys):
    codes = np.unique(surveys.zone, return_inverse=True)[1][:, None]
    theirs = naive_bayes.CategoricalNB().fit(codes, surveys.severity).predict_proba(codes)
    model = reloaded(surveys, method="naive_bayes", response="severity", predictors=["zone"])
    assert_allclose(chances(model, surveys), theirs)


def test_a_forest_may_regress_on_zeros_and_ones(surveys):
    model = reloaded(
        surveys,
        method="random_forest",
        response="present",
        predictors=NAMES,
        trees=20,
        regression=True,
    )
    theirs = LIBRARIES["random_forest"][2].fit(surveys[NAMES], surveys.present)
    assert_allclose(chances(model, surveys), theirs.predict(surveys[NAMES]), atol=1e-7)
    assert 0 < model.threshold < 1


def test_a_trees_rules_are_printed_and_give_its_predictions(surveys, caplog):
    caplog.set_level(logging.INFO, "reefgrid")
    model = reloaded(surveys, method="decision_tree", response="severity", predictors=NAMES)
    predicted = rg.predict(model, surveys)
    assert model.rules.rows.sum() == 300
    for rule in model.rules.itertuples():
        assert predicted.query(rule.rule).prediction.tolist() == [rule.prediction] * rule.rows
        assert f"If {rule.rule}: {rule.prediction}" in caplog.text


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a + a^2 + a:b + zone", "a + I(a**2) + a:b + zone"),
        ("(a + b) * C(zone)", "(a + b) * zone"),
        ("a:zone + exp(b) + I(a - noise^2)", "a:zone + np.exp(b) + I(a - noise**2)"),
        ("zone * C(present)", "zone * C(present)"),
    ],
)
def test_formulas_equal_statsmodels(surveys, ours, theirs):
    model = reloaded(surveys, method="glm", formula=f"cover ~ {ours}")
    theirs = smf.ols(f"cover ~ {theirs}", surveys).fit()
    table = model.coefficients.sort_values("estimate")[
        ["estimate", "std_error", "p_value", "lower", "upper"]
    ]
    expected = pd.concat([theirs.params, theirs.bse, theirs.pvalues, theirs.conf_int()], axis=1)
    assert_allclose(table, expected.iloc[theirs.params.argsort()], rtol=1e-7, atol=1e-12)
    assert_allclose(chances(model, surveys), theirs.fittedvalues)
    assert model.metrics.dispersion[0] == pytest.approx(theirs.scale)


def test_a_logit_of_three_classes_equals_statsmodels(surveys):
    model = reloaded(surveys, method="glm", formula="severity ~ a + b", classes=SEVERITIES)
    coded = surveys.assign(y=surveys.severity.map(SEVERITIES.index))
    theirs = smf.mnlogit("y ~ a + b", coded).fit(disp=0)
    assert_allclose(
        model.coefficients[["estimate", "std_error"]].T,
        [x.T.to_numpy().ravel() for x in (theirs.params, theirs.bse)],
    )
    assert_allclose(chances(model, surveys), theirs.predict())


def test_the_six_rare_events_fits_equal_zelig(data, reference):
    r = json.loads((reference / "relogit.json").read_text())
    table = rg.open_table(data / "surveys/florida_frrp.csv")
    formula = "Percent_Bleaching > 0.5 ~ " + " + ".join(r["terms"][1:]).replace("_squared", "^2")
    assert len(r["fits"]) == 6
    for each in r["fits"]:
        options = {
            "method": "rare_events_logit",
            "formula": formula,
            "bias_correction": each["bias_correction"],
        }
        if each["tau"]:
            options |= {"prevalence": each["tau"], "correction": each["case_control"]}
        model, rows = reloaded(table, **options), table.iloc[r["probability_rows"]]
        assert_allclose(model.coefficients.estimate, each["coefficients"], rtol=1e-6)
        assert_allclose(model.coefficients.std_error, each["standard_errors"], rtol=1e-6)
        assert_allclose(chances(model, rows), each["probability"], rtol=1e-6)
        if each["case_control"] == "weighting":
            assert_allclose(
                model.coefficients.robust_std_error, each["standard_errors_hc1"], rtol=1e-6
            )
        corrected = reloaded(table, **options, probability_correction=True)
        assert_allclose(chances(corrected, rows), each["probability_king_zeng"], rtol=1e-6)


@pytest.mark.parametrize("correction", ["prior", "weighting"])
def test_a_prevalence_undoes_oversampling(correction):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=100_000)})
    table["y"] = rng.random(len(table)) < special.expit(-5 + table.x)
    options = {
        "method": "rare_events_logit",
        "prevalence": table.y.mean(),
        "correction": correction,
    }
    model = reloaded(table[table.y | (table.index < 3000)], formula="y ~ x", **options)
    assert_allclose(model.coefficients.estimate, [-5, 1], atol=0.12)


@pytest.mark.parametrize(("index", "features"), [(0, None), (1, "lq")])
def test_maxent_equals_converged_maxnet(reference, index, features):
    r = json.loads((reference / "maxnet.json").read_text())["models"][index]
    table = pd.read_csv(reference / "maxnet_bradypus.csv")
    formula = "presence ~ " + " + ".join(table.columns[1:]).replace("ecoreg", "C(ecoreg)")
    model = reloaded(table, method="maxent", formula=formula, features=features)
    theirs = pd.read_csv(reference / "maxnet_predictions.csv", comment="#")
    assert_allclose(chances(model, table), theirs[f"{r['name']}_converged"], atol=1e-3)
    expected = r["converged"]["entropy"], r["converged"]["training_auc"]
    assert_allclose(model.metrics.loc[0, ["entropy", "auc"]].astype(float), expected, atol=1e-4)


def test_maxent_of_one_feature_minimises_its_objective_and_clamps(surveys):
    model = reloaded(surveys, method="maxent", response="present", predictors=["a"], features="l")
    present, a = surveys.a[surveys.present == 1], surveys.a
    penalty = len(present) * max(present.std() * 0.05 / len(present) ** 0.5, 0.001 * np.ptp(a))

    def objective(beta):
        losses = (
            np.logaddexp(0, -beta[0] - beta[1] * present).sum()
            + 100 * np.logaddexp(0, beta[0] + beta[1] * a).sum()
        )
        return losses + penalty * abs(beta[1])

    slope = optimize.minimize(objective, [-5, 1], method="Nelder-Mead", tol=1e-10).x[1]
    density = special.softmax(slope * a.to_numpy())
    assert_allclose(
        chances(model, surveys), 1 - np.exp(-density * np.exp(stats.entropy(density))), atol=1e-6
    )
    assert chances(model, pd.DataFrame({"a": [a.max(), 99]})).nunique() == 1


def test_maxents_coefficients_give_its_predictions(surveys):
    model = reloaded(surveys, method="maxent", response="present", predictors=["a", "b"])
    names = {"a": surveys.a, "b": surveys.b, "intercept": 1}
    names["hinge"] = lambda x, low, high: np.clip((x - low) / (high - low), 0, 1)
    link = sum(
        x.estimate * eval(x.term.replace("^", "**").replace(":", "*"), names)
        for x in model.coefficients.itertuples()
    )
    assert model.coefficients.term.str.contains("hinge").any()
    assert_allclose(chances(model, surveys), 1 - np.exp(-np.exp(link)), atol=1e-6)


def test_a_published_equation_needs_no_data(maps):
    model = reloaded(
        None, method="equation", coefficients={"intercept": -3, "a": 0.8, "a:b": 2, "log(uv)": 1}
    )
    expected = special.expit(-3 + 0.8 * maps["a"] + 2 * maps["a"] * maps["b"] + np.log(2))
    assert_allclose(rg.predict(model, maps | {"uv": 2}), expected, atol=1e-6)
    assert rg.predict(model, maps | {"uv": 0}).isnull().all()
    assert model.equation == "logistic(-3 + 0.8 * a + 2 * a:b + 1 * log(uv))"
    japan = rg.fit(method="equation", coefficients={"intercept": -3, "dhw": 0.803}, threshold=0.213)
    assert japan.alert_level == pytest.approx((special.logit(0.213) + 3) / 0.803)


def test_an_ensemble_is_its_members_mean_with_their_spread(surveys):
    options = {"response": "present", "predictors": ["a", "b"], "validation": "spatial"}
    members = [
        rg.fit(surveys, method=x, **options) for x in ("glm", "decision_tree", "naive_bayes")
    ]
    each = np.array([chances(member, surveys) for member in members])
    for listed, more in (
        (members, {"validation": None}),
        (["glm", members[1], "naive_bayes"], options),
    ):
        model = reloaded(surveys, method="ensemble", members=listed, **more)
        assert_allclose(chances(model, surveys), each.mean(axis=0))
        assert_allclose(
            rg.predict(model, surveys, output="spread").prediction,
            each.std(axis=0, ddof=1),
            atol=1e-8,
        )
        assert_allclose(
            model.residuals.held_out, np.mean([x.residuals.held_out for x in members], axis=0)
        )
    stranger = rg.fit(surveys, method="glm", **options, seed=1)
    with pytest.raises(rg.InputError, match="same folds"):
        rg.fit(surveys, method="ensemble", members=[members[0], stranger])


def test_k_means_finds_planted_clusters_at_the_elbow(maps):
    rng = np.random.default_rng(0)
    centres = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
    truth = np.repeat(range(4), [80, 60, 40, 30])
    table = pd.DataFrame(centres[truth] + rng.normal(0, 0.1, (210, 2)), columns=["a", "b"])
    model = reloaded(table, method="kmeans", predictors=["a", "b"], validation=None)
    assert_array_equal(rg.predict(model, table).prediction, truth + 1)
    assert_allclose(model.centres[["a", "b"]], centres, atol=0.05)
    theirs = cluster.KMeans(4, n_init=10, random_state=0).fit(stats.zscore(table))
    assert model.elbow.query("chosen").within_sum_of_squares.item() == pytest.approx(
        theirs.inertia_
    )
    mapped = rg.predict(model, maps)
    assert mapped.kind == "classes"
    assert set(mapped.to_numpy()[(maps["a"] > 0.1) & (maps["b"] < -0.1)]) == {2}


@given(seed=st.integers(0, 999), shift=st.sampled_from([-9, -1, 0, 3]))
def test_yeo_johnson_equals_scipy_on_new_values_of_either_sign(seed, shift):
    values = np.random.default_rng(seed).gamma(2, 0.5, 80) + shift
    transform, new = Transform.learn(values, "yeo_johnson"), np.linspace(-3, 3, 13)
    best = optimize.fminbound(lambda x: -stats.yeojohnson_llf(x, values), -5, 5, xtol=1e-8)
    assert transform.power == pytest.approx(best, abs=1e-3)
    bent = stats.yeojohnson(values, transform.power)
    assert_allclose(
        transform(new),
        (stats.yeojohnson(new, transform.power) - bent.mean()) / bent.std(ddof=1),
        rtol=1e-6,
    )


def test_yeo_johnson_keeps_years_apart(surveys):
    years = 2005.0 + np.random.default_rng(0).geometric(0.3, 300)
    table = surveys.assign(year=years, cover=years)
    model = reloaded(table, method="glm", formula="cover ~ year", transform="yeo_johnson")
    assert model.transforms.power[0] == pytest.approx(-5, abs=1e-3)
    assert model.metrics.r2[0] > 0.999


@numba.njit
def exp_and_log(x, y):
    return elementary.exp(x), elementary.log(y)


@given(st.floats(-700, 700))
def test_the_polynomial_exp_and_log_are_exact_enough(x):
    assert exp_and_log(x, np.exp(x)) == pytest.approx(
        (np.exp(x), np.log(np.exp(x))), rel=1e-13, abs=0
    )


def test_a_logit_of_many_rows_equals_statsmodels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40_000, 2)), columns=["a", "b"]).sort_values("a")
    table["y"] = (table.a - table.b + rng.logistic(size=len(table)) > 1).astype(int)
    ours = rg.fit(table, method="glm", formula="y ~ a + b", validation="none").coefficients
    theirs = sm.formula.logit("y ~ a + b", table).fit(disp=0)
    assert_allclose(ours[["estimate", "std_error"]].T, [theirs.params, theirs.bse], rtol=1e-7)
