"""Screening, searching subsets and tuning."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import ensemble

import reefgrid as rg
from model_cases import GLM
from reefgrid.models.candidates import _forest_predictions
from reefgrid.models.design import Design
from synthetic import points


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
    theirs = sm.formula.glm(f"{response} ~ noise + a + zone", surveys, family=family).fit()
    k = 5 if family else 6  # Least squares also estimates the variance.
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
            predicted = rg.predict(alone, surveys[held])
            each.append(rg.score(predicted, rule="prediction", response="present").tss[0])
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
    assert model.names == ["a", "b"]
    assert r == pytest.approx(stats.pearsonr(table.a, table.echo).statistic)
    assert model.screening.reason.tolist() == [f"r = {r:.2f} with a", "", "", "constant"]
    forced = rg.fit(table, **GLM | {"predictors": names}, screen=0.7, forced=["echo"])
    assert forced.names == ["echo", "b"]
    pretested = rg.fit(table, **GLM | {"predictors": ["noise", "b", "a"]}, most_important=2)
    assert pretested.names == ["b", "a"]
