"""Boosted trees: grown by XGBoost, and evaluated by the forests' kernel."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import needs_extra
from reefgrid.models.design import Design, Method, Settings, require, require_shapes
from reefgrid.models.methods.forest import Forest
from reefgrid.models.methods.network import LINKS, responses
from reefgrid.tiling.resources import current_resources
from reefgrid_kernels.jit import Array

LINK_OF_OBJECTIVE = {
    "binary:logistic": "logit",
    "multi:softprob": "softmax",
    "reg:squarederror": "identity",
}


@dataclass(frozen=True, eq=False)
class Boosted:
    """Each output's link is its offset plus the sum of its forest's trees."""

    forests: tuple[Forest, ...]
    offsets: Array
    link: str

    @classmethod
    def from_booster(cls, booster: Any) -> Boosted | None:
        """None unless it is plain trees on numbers, with one of the three usual objectives."""
        learner = json.loads(booster.save_raw("json"))["learner"]
        link = LINK_OF_OBJECTIVE.get(learner["objective"]["name"])
        grown = learner["gradient_booster"]
        if link is None or grown["name"] != "gbtree":
            return None
        trees = grown["model"]["trees"]
        owners = np.array(grown["model"]["tree_info"])
        if not trees or not all(map(_is_plain, trees)):
            return None
        forests = [
            _forest([trees[i] for i in np.flatnonzero(owners == each)])
            for each in np.unique(owners)
        ]
        bases = np.array(json.loads(learner["learner_model_param"]["base_score"]), float, ndmin=1)
        offsets = np.log(bases / (1 - bases)) if link == "logit" else bases
        return cls(tuple(forests), offsets * np.ones(len(forests)), link)

    def check(self, n_columns: int) -> None:
        require_shapes("float64", (self.offsets, (len(self.forests),)))
        require(self.link in LINKS)
        for forest in self.forests:
            forest.check(n_columns)

    def predict(self, values: Array) -> Array:
        values = np.ascontiguousarray(values, np.float32)
        sums = np.array([forest.total(values) for forest in self.forests])
        return responses(sums + self.offsets[:, None], self.link)


def _is_plain(tree: dict[str, Any]) -> bool:
    """Whether it splits on no category, and has one number in each leaf."""
    return not any(tree["split_type"]) and int(tree["tree_param"]["size_leaf_vector"]) <= 1


def _forest(trees: list[dict[str, Any]]) -> Forest:
    def joined(key: str, dtype: Any = np.int32) -> Array:
        return np.concatenate([np.array(tree[key], dtype) for tree in trees])

    left = joined("left_children")
    numbers = joined("split_conditions", np.float32)
    return Forest(
        np.array([len(tree["left_children"]) for tree in trees], np.int32),
        left,
        joined("right_children"),
        joined("split_indices"),
        np.nextafter(numbers, np.float32(-np.inf)),  # XGBoost goes left only below its threshold.
        np.where(left < 0, numbers, 0).astype(float),
    )


def _train(design: Design, settings: Settings) -> Boosted:
    with needs_extra("models", "`method: xgboost`"):
        import xgboost

    options = {
        "objective": "binary:logistic" if design.is_binary else "reg:squarederror",
        "max_depth": settings.get("max_depth", 4),
        "max_leaves": settings.get("max_leaves", 0),
        "learning_rate": settings.get("learning_rate", 0.05),
        "reg_alpha": settings.get("l1", 0.0),
        "reg_lambda": settings.get("l2", 1.0),
        "seed": settings["seed"],
        "nthread": current_resources().workers,
    }
    if len(design.classes) > 2:
        options |= {"objective": "multi:softprob", "num_class": len(design.classes)}
    rows = xgboost.DMatrix(design.values.T, design.response, nthread=options["nthread"])
    boosted = Boosted.from_booster(xgboost.train(options, rows, settings.get("trees", 100)))
    assert boosted is not None
    return boosted


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    whole = {"trees": (25, 300), "max_depth": (1, 8), "max_leaves": (4, 64)}
    return whole | {"learning_rate": (0.01, 0.3), "l1": (1e-2, 10.0)}


METHOD = Method(
    _train,
    ("probability", "suitability", "class", "value"),
    ("trees", "max_depth", "max_leaves", "learning_rate", "l1", "l2"),
    _ranges,
)
