"""Peers for models."""

import numpy as np

from peers.files import DATES, PREDICTORS, cells_of, cube, read, rows, tabulate, write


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
        ).astype(str)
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
            lambda: linear_model.LogisticRegression(alpha=0, solver="newton-cholesky"),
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
