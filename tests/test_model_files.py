"""Model files: every format still opens, and a damaged one is refused."""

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

import reefgrid as rg
from reefgrid.models import storage
from reefgrid.models.methods import Learner


@pytest.mark.parametrize("method", get_args(Learner))
def test_a_saved_model_is_the_same_model(surveys, maps, method):
    model = rg.fit(surveys, method=method, response="present", predictors=["a", "b"], trees=10)
    rg.write({"m.rgm": model})
    loaded = rg.load_model("m.rgm")
    assert_array_equal(rg.predict(loaded, maps), rg.predict(model, maps))
    assert loaded.results == model.results
    assert loaded.predictors == model.predictors
    assert loaded.threshold == model.threshold


def write_archive(path, description, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(description))
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array)
            archive.writestr(f"{name}.npy", content.getvalue())
    return path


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
    return write_archive("m.rgm", description, arrays | changes)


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

    def alone(outcome, fitted):
        return model | {"outcome": outcome, "fitted": fitted, "fold_fits": []}

    for name, each in {
        "beta.rgm": alone("value", bayesian),
        "clusters.rgm": alone("cluster", members[0] | {"estimator": clusters}),
        "classes.rgm": alone("class", members[0] | {"estimator": classes}),
        "m.rgm": model,
    }.items():
        write_archive(name, {"format_version": 2, "model": each}, dict(enumerate(arrays)))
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
