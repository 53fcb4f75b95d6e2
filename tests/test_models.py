import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble, linear_model, pipeline, preprocessing, tree

import reefgrid as rg
from reefgrid.models import storage
from reefgrid.models.methods import Learner
from synthetic import degrees, points, raster, streamed, tiles_of

nan = np.nan


def cells_of(maps):
    return pd.DataFrame({name: each.to_numpy().ravel() for name, each in maps.items()})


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
    assert_allclose(
        whole.ravel(), np.where(table.isna().any(axis=1), nan, theirs), rtol=1e-7, atol=1e-7
    )
    with tiles_of(cells):
        assert_array_equal(streamed(rg.predict(forest, dict(reversed(maps.items())))), whole)


def test_a_value_on_a_threshold_goes_the_way_scikit_learn_sends_it():
    low = np.float32(16.000002)
    values = pd.DataFrame({"a": [low, np.nextafter(low, np.float32(99))]})
    stump = tree.DecisionTreeClassifier().fit(values, [0, 1])
    assert rg.predict(stump, values).prediction.tolist() == [0, 1]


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
    theirs = ensemble.RandomForestClassifier(20, random_state=3).fit(
        surveys[["a", "b"]], surveys.present
    )
    assert_allclose(
        rg.predict(model, surveys).prediction,
        theirs.predict_proba(surveys[["a", "b"]])[:, 1],
        atol=1e-7,
    )


def test_a_logit_equals_the_unpenalised_likelihood(surveys):
    model = rg.fit(surveys, method="glm", response="present", predictors=["a", "b", "noise"])
    theirs = linear_model.LogisticRegression(C=1e12, tol=1e-12).fit(
        surveys[["a", "b", "noise"]], surveys.present
    )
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
    expected = {key: r["max_tss"][key] for key in ("tss", "kappa", "sensitivity", "threshold")} | {
        "auc": r["auc"]
    }
    assert model.metrics.loc[0, list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)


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
    assert (
        blocked.auc[0] < 0.7 < 0.95 < rg.fit(table, **options, validation="random").metrics.auc[0]
    )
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


def test_incomplete_rows_are_counted_not_read_as_absences(surveys, caplog):
    table = surveys.assign(
        cover=surveys.cover.mask(surveys.index < 10), a=surveys.a.mask(surveys.index > 294)
    )
    assert (
        rg.fit(table, method="glm", response="cover > 3", predictors=["a"]).metrics.rows[0] == 285
    )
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
        ({"response": "cover", "method": "rare_events_logit"}, "continuous, which a rare_events"),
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


@pytest.mark.parametrize("method", get_args(Learner))
def test_a_saved_model_is_the_same_model(surveys, maps, method):
    model = rg.fit(surveys, method=method, response="present", predictors=["a", "b"], trees=10)
    rg.write({"m.rgm": model})
    loaded = rg.load_model("m.rgm")
    assert_array_equal(rg.predict(loaded, maps), rg.predict(model, maps))
    assert (loaded.results, loaded.predictors, loaded.threshold) == (
        model.results,
        model.predictors,
        model.threshold,
    )


def write_format_1(method="random_forest", version=1, **changes):
    """Model format 1, spelled out: every later release must read this."""
    arrays = {
        "sizes": np.array([3, 1], "int32"),
        "left": np.array([1, -1, -1, -1], "int32"),
        "right": np.array([2, -1, -1, -1], "int32"),
        "feature": np.array([0, -2, -2, -2], "int32"),
        "threshold": np.array([4, -2, -2, -2], "float32"),
        "value": np.array([0.5, 0, 1, 0.5]),
    }
    if method == "glm":
        arrays = {
            "estimates": np.array([-4.0, 1]),
            "covariance": np.eye(2),
            "logit": np.array(True),
        }
    predictor = {"name": "dhw", "low": 0, "high": 9, "units": "degC week", "positive": None}
    description = {
        "format_version": version,
        "method": method,
        "response": "bleached",
        "outcome": "probability",
        "settings": {"rows": 9},
        "tables": {"metrics": {"scored_on": ["training"], "threshold": [0.4]}},
        "predictors": [predictor | {"method": "bilinear", "max_distance": None}],
    }
    with zipfile.ZipFile("m.rgm", "w") as archive:
        archive.writestr("model.json", json.dumps(description))
        for name, array in (arrays | changes).items():
            np.save(content := io.BytesIO(), array)
            archive.writestr(f"{name}.npy", content.getvalue())
    return "m.rgm"


def write_format_2():
    """Every type that format 2 can hold. Each member gives about 0.5 at a DHW of 4."""
    arrays = []

    def array(values, dtype="float64"):
        arrays.append(np.array(values, dtype))
        return {"array": len(arrays) - 1}

    def forest(left, right):
        return {
            "type": "Forest",
            "sizes": array([3], "int32"),
            "left": array([1, -1, -1], "int32"),
            "right": array([2, -1, -1], "int32"),
            "feature": array([0, 0, 0], "int32"),
            "threshold": array([0, 0, 0], "float32"),
            "value": array([0, left, right]),
        }

    scaling = {"centres": array([0]), "scales": array([1])}
    linear = {"estimates": array([[0, 1]]), "covariance": array(np.eye(2)), "link": "logit"}
    features = {"pairs": array([[0, 1]], "int64"), "limits": array([[0, 1]]), "weights": array([1])}
    machine = {"vectors": array([[1]]), "weights": array([[1]]), "offsets": array([-1])}
    estimators = [
        {"type": "Linear", **linear, "deviance": 1.5, "robust": None, "corrects": True},
        forest(0.5, 1),
        {"type": "Boosted", "forests": [forest(-1, 1)], "offsets": array([1]), "link": "logit"},
        {
            "type": "Maxent",
            "ranges": array([[-4, 4]]),
            **features,
            "offset": np.log(np.log(2)),
            "entropy": 1,
        },
        {"type": "Network", **scaling, "layers": [array([[0, 1]])] * 2, "link": "logit"},
        {
            "type": "SupportVectors",
            **scaling,
            **machine,
            "gamma": 1,
            "degree": 1,
            "sigmoids": array([[-1, 0]]),
        },
    ]
    transform = {"type": "Transform", "centre": 4, "scale": 1, "power": 1, "anchor": 0}
    factor = {"type": "Factor", "kind": "column", "text": "dhw", "names": ["dhw"], "power": 1}
    terms = [{"type": "Term", "factors": [factor | {"levels": [], "transform": transform}]}]
    members = [{"type": "Pipeline", "terms": terms, "estimator": each} for each in estimators]
    records = {"rows": array([6], "int64"), "observed": array([1]), "fitted": array([0.75])}
    model = {
        "type": "Model",
        "method": "ensemble",
        "response": "bleached",
        "outcome": "probability",
        "predictors": [
            {"type": "Predictor", "name": "dhw", "levels": [], "is_angle": False, "usual": 3}
        ],
        "fitted": {"type": "Ensemble", "members": members},
        "settings": {"rows": 1},
        "results": {"threshold": 0.4, "metrics": {"auc": [None]}},
        "classes": ["0", "1"],
        "fold_fits": members[:2],
        "records": {
            "type": "Records",
            **records,
            "held": array([[1]], "bool"),
            "held_out": array([0.5]),
        },
        "reference": array([[0, 9]]),
    }
    clusters = {"type": "Clusters", **scaling, "means": array([[-1], [1]]), "curve": array([2, 0])}
    classes = {"type": "Classes", "estimator": estimators[0], "present": [0, 1], "count": 2}
    margin = {
        "type": "Margin",
        "centre": 0,
        "scale": 1,
        "knots": array(range(5)),
        "wiggles": array(np.eye(5, 3)),
    }
    process = {
        "type": "Process",
        "column": 0,
        "groups": 1,
        "is_grouped": False,
        "low": -1,
        "span": 2,
    }
    layout = {
        "type": "Layout",
        "processes": [process | {"knots": array([0, 1])}],
        "tensors": [
            {"type": "Tensor", "column": 0, "margins": [margin] * 2, "norm": 1, "twist_centre": 0}
        ],
        "fixed": [0],
        "centres": array([0]),
    }
    draws = array([[-1], [1], *[[0]] * 25, [1], *[[1]] * 6, [-60], [60]])
    posterior = {"type": "Posterior", "layout": layout, "draws": draws, "full": 100}
    bayesian = {"type": "Pipeline", "terms": terms * 2, "estimator": posterior}
    for name, change in {
        "beta.rgm": {"outcome": "value", "fitted": bayesian, "fold_fits": []},
        "clusters.rgm": {
            "outcome": "cluster",
            "fitted": members[0] | {"estimator": clusters},
            "fold_fits": [],
        },
        "classes.rgm": {
            "outcome": "class",
            "fitted": members[0] | {"estimator": classes},
            "fold_fits": [],
        },
        "m.rgm": {},
    }.items():
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(
                "model.json", json.dumps({"format_version": 2, "model": model | change})
            )
            for number, each in enumerate(arrays):
                np.save(content := io.BytesIO(), each)
                archive.writestr(f"{number}.npy", content.getvalue())
    return "m.rgm"


FORMAT_SAMPLES = {1: write_format_1, 2: write_format_2}


def test_format_2_opens():
    model, table = rg.load_model(write_format_2()), pd.DataFrame({"dhw": [4, 3, 5]})
    assert rg.predict(model, table).prediction[0] == pytest.approx(0.5)
    assert rg.predict(model, table, output="spread").prediction[0] == pytest.approx(0, abs=1e-8)
    assert model.residuals.iloc[0].tolist() == [7, 1, 0.75, 0.5, 0.25]
    assert rg.predict(rg.load_model("beta.rgm"), table).prediction[2] == pytest.approx(88.0797)
    for name in ("clusters.rgm", "classes.rgm"):
        assert rg.predict(rg.load_model(name), table).prediction.diff()[2] == 1


@pytest.mark.parametrize(
    ("method", "expected"), [("random_forest", [0.25, 0.75]), ("glm", [0.5, 0.7310586])]
)
def test_format_1_opens(method, expected):
    model = rg.load_model(write_format_1(method))
    assert_allclose(
        rg.predict(model, pd.DataFrame({"dhw": [4, 5]})).prediction, expected, atol=1e-7
    )
    assert model.threshold == 0.4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"left": np.array([0, -1, -1, -1], "int32")}, "point to nodes"),
        ({"right": np.array([3, -1, -1, -1], "int32")}, "point to nodes"),
        ({"right": np.array([1, -1, -1, -1], "int32")}, "point to nodes"),
        ({"feature": np.array([1, 0, 0, 0], "int32")}, "point to nodes"),
        ({"sizes": np.array([3, 2], "int32")}, "do not fit"),
        ({"value": np.array([{}, {}])}, "not a whole reefgrid model"),
        ({"version": 3}, "Upgrade reefgrid"),
    ],
)
def test_damaged_model_files_are_refused(changes, message):
    with pytest.raises(rg.InputError, match=message):
        rg.load_model(write_format_1(**changes))


def test_a_skewed_response_keeps_its_small_values_exact(surveys):
    table = surveys[["a", "b"]]
    forest = ensemble.RandomForestRegressor(200, random_state=0).fit(table, np.exp(5 * surveys.a))
    assert_allclose(
        rg.predict(forest, table).prediction, forest.predict(table), rtol=1e-7, atol=1e-8
    )


def test_columns_called_x_and_y_are_not_taken_for_places(surveys):
    table = pd.DataFrame({"x": surveys.a, "y": surveys.cover})
    model = rg.fit(table, method="glm", response="y", predictors=["x"])
    assert model.metrics.scored_on[0] == "5 random folds"


@given(
    name=st.sampled_from(["sizes", "left", "right", "feature"]),
    values=st.lists(
        st.sampled_from([-(2**31), -2, -1, 0, 1, 2, 3, 4, 2**31 - 1]), min_size=0, max_size=5
    ),
)
def test_any_tampered_tree_is_refused_or_stays_in_bounds(name, values):
    try:
        model = rg.load_model(write_format_1(**{name: np.array(values, "int32")}))
    except rg.InputError as error:
        assert "not a whole reefgrid model" in str(error)
    else:
        assert rg.predict(model, pd.DataFrame({"dhw": [0, 9]})).prediction.between(0, 1).all()


def test_a_model_file_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    for path in (write_format_1(value=np.array([Trap()])), "pickled.rgm"):
        Path("pickled.rgm").write_bytes(pickle.dumps(Trap()))
        with pytest.raises(rg.InputError, match="not a whole reefgrid model"):
            rg.load_model(path)
    assert not Path("sprung").exists()


def test_an_oversized_model_file_is_refused_unread(monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(rg.InputError, match="unpacks to more than"):
        rg.load_model(write_format_1())


def test_every_format_version_has_a_sample_that_opens():
    assert list(FORMAT_SAMPLES) == list(range(1, storage.FORMAT_VERSION + 1))
    for write_sample in FORMAT_SAMPLES.values():
        assert rg.load_model(write_sample()).names == ["dhw"]


def test_a_forest_too_large_for_the_memory_is_refused_before_it_is_grown(surveys):
    with (
        rg.resources(memory="500MB"),
        pytest.raises(rg.InputError, match="The forest does not fit"),
    ):
        rg.fit(surveys, method="random_forest", response="present", predictors=["a"], trees=10**5)
