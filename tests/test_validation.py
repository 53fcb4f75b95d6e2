"""Folds: how they are dealt, shared and given up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import StratifiedGroupKFold

import reefgrid as rg
from model_cases import GLM
from synthetic import degrees, points, seabed


def test_a_class_too_rare_for_every_fold_does_not_stop_the_fit(surveys):
    table = surveys.assign(severity=surveys.severity.mask(surveys.index == 0, "Dead"))
    for method in ("svm", "xgboost", "decision_tree", "naive_bayes"):
        model = rg.fit(table, method=method, response="severity", predictors=["a"])
        assert model.classes == ("Dead", "Mild", "None", "Severe")
        assert model.metrics.accuracy[0] > 0.55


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


def test_spatial_blocks_expose_a_model_that_only_memorises_sites():
    rng = np.random.default_rng(1)
    x, y, fingerprint, state = np.repeat(rng.random((4, 60)), 6, axis=1)
    table = points((179.5 + x + 180) % 360 - 180, y, fingerprint=fingerprint, present=state > 0.5)
    options = {
        "method": "random_forest",
        "response": "present",
        "predictors": ["fingerprint"],
        "trees": 15,
    }
    blocked = rg.fit(table, **options).metrics
    shuffled = rg.fit(table, **options, validation="random").metrics
    assert blocked.auc[0] < 0.7 < 0.95 < shuffled.auc[0]
    assert 15 < float(blocked.scored_on[0].split()[3]) < 35


def test_validation_gives_way_only_by_default(surveys, caplog):
    options = {"method": "glm", "response": "cover", "predictors": ["a"]}
    plain = pd.DataFrame(surveys.drop(columns="geometry"))
    assert rg.fit(plain, **options).metrics.scored_on[0] == "5 random folds"
    assert rg.fit(surveys[:4], **options).metrics.scored_on.tolist() == ["training"]
    assert "no coordinates" in caplog.text and "is not validated" in caplog.text
    for table in (plain, surveys[:4]):
        with pytest.raises(rg.InputError, match="Cannot validate"):
            rg.fit(table, **options, validation="spatial")


def test_columns_called_x_and_y_are_not_taken_for_places(surveys):
    table = pd.DataFrame({"x": surveys.a, "y": surveys.cover})
    model = rg.fit(table, method="glm", response="y", predictors=["x"])
    assert model.metrics.scored_on[0] == "5 random folds"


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
