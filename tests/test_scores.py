"""Scores against their definitions, and models against one another."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import reefgrid as rg
from model_cases import GLM
from reefgrid.models import scores
from reefgrid_kernels import candidates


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


def test_models_are_compared_best_first(surveys, caplog):
    models = {x: rg.fit(surveys, **GLM | {"predictors": [x]}) for x in ("noise", "a")}
    table = rg.compare_models(
        models | {"rule": rg.score(surveys, rule="b < 0", response="present")}
    )
    assert table.model.tolist() == ["a", "rule", "noise"]
    assert table.auc_grade.tolist() == ["good", "poor", "poor"]
    assert "not scored" not in caplog.text
    rg.compare_models(models | {"other": rg.fit(surveys, **GLM, seed=1)})
    assert "not scored on the same rows and folds" in caplog.text


def test_a_table_of_scores_may_name_its_own_method(surveys):
    scored = rg.score(surveys, rule="b < 0", response="present").assign(method="by eye")
    assert rg.compare_models({"rule": scored}).method.tolist() == ["by eye"]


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
