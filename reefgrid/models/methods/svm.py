"""Support vector machines, with Platt's probabilities."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.design import Design, Method, Settings, require, require_shapes
from reefgrid.models.methods.network import responses
from reefgrid_kernels import surfaces
from reefgrid_kernels.jit import Array

MOST_ROWS = 50_000
MOST_DEGREE = 9


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """`weights` is (vector, machine), with a machine for each pair of classes.

    `sigmoids` has a slope and an offset for each class, or one pair for two, or none for a value.
    """

    centres: Array
    scales: Array
    vectors: Array
    weights: Array
    offsets: Array
    gamma: float
    degree: int
    sigmoids: Array

    def check(self, n_columns: int) -> None:
        count, classes = len(self.vectors), len(self.sigmoids)
        machines = max(classes * (classes - 1) // 2, 1)
        require_shapes(
            "float64", (self.centres, (n_columns,)), (self.scales, (n_columns,)),
            (self.vectors, (count, n_columns)), (self.weights, (count, machines)),
            (self.offsets, (machines,)), (self.sigmoids, (classes, 2)),
        )  # fmt: skip
        require(0 <= self.degree <= MOST_DEGREE)

    def predict(self, values: Array) -> Array:
        margins = np.empty((self.offsets.size, values.shape[1]))
        surfaces.support_vectors(
            np.ascontiguousarray(values), self.centres, self.scales, self.vectors, self.weights,
            float(self.gamma), self.degree, margins,
        )  # fmt: skip
        margins += self.offsets[:, None]
        if not (count := len(self.sigmoids)):
            return margins[0]
        if count > 1:
            margins = _votes(margins, count)
        chances = responses(-self.sigmoids[:, :1] * margins - self.sigmoids[:, 1:], "logit")
        return chances / chances.sum(axis=0) if count > 1 else chances


def _votes(margins: Array, n_classes: int) -> Array:
    """Each class's wins against the others, with ties broken by the margins, as scikit-learn's."""
    votes, sums = np.zeros((2, n_classes, margins.shape[1]))
    pairs = itertools.combinations(range(n_classes), 2)
    for (i, j), margin in zip(pairs, margins, strict=True):
        votes[i] += margin >= 0
        votes[j] += margin < 0
        sums[i] += margin
        sums[j] -= margin
    return votes + sums / (3 * (np.abs(sums) + 1))


def _train(design: Design, settings: Settings) -> SupportVectors:
    from sklearn import svm

    rows, response = design.standardised(), design.response
    if len(rows) > MOST_ROWS:
        message = (
            f"An svm's time grows with the square of its rows, so it takes at most {MOST_ROWS}."
        )
        raise InputError(f"{message} Use `thin` or `subset`, or another method.", "method")
    kernel = settings.get("kernel", "rbf")
    degree = {"rbf": 0, "linear": 1, "polynomial": settings.get("degree", 3)}[kernel]
    gamma = 1.0 if kernel == "linear" else settings.get("gamma", 1 / rows.shape[1])
    options = {"kernel": "poly" if kernel == "polynomial" else kernel, "degree": degree}
    options |= {"C": settings.get("cost", 1.0), "gamma": gamma, "coef0": 1.0}
    if design.classes:
        centre, scale = 0.0, 1.0
        machine, sigmoids = _calibrated(svm.SVC(**options), rows, response, settings["seed"])
    else:
        centre, scale = response.mean(), response.std()
        machine = svm.SVR(**options).fit(rows, (response - centre) / scale)
        sigmoids = np.empty((0, 2))
    vectors = machine.support_vectors_
    weights = scale * _weights(machine, len(design.classes))
    offsets = centre + scale * machine.intercept_
    if kernel == "linear":  # Each machine is one plane, and the kernel adds 1 to each dot.
        vectors, weights, offsets = weights.T @ vectors, np.eye(offsets.size), offsets - 1
    centres, scales = design.standardising()
    vectors, weights, offsets = map(np.ascontiguousarray, (vectors, weights, offsets))
    return SupportVectors(
        centres, scales, vectors, weights, offsets, float(gamma), degree, sigmoids
    )


def _calibrated(machine: Any, rows: Array, response: Array, seed: int) -> tuple[Any, Array]:
    """The fitted machine, and Platt's sigmoids from held-out rows if every class can spare one."""
    from sklearn import calibration, model_selection

    rarest = np.bincount(response.astype(int)).min()
    if rarest > 1:
        splits = model_selection.StratifiedKFold(min(rarest, 5), shuffle=True, random_state=seed)
    else:
        everything = np.arange(len(rows))
        splits = [(everything, everything)]
    calibrated = calibration.CalibratedClassifierCV(machine, cv=splits, ensemble=False)
    (fitted,) = calibrated.fit(rows, response).calibrated_classifiers_
    return fitted.estimator, np.array([(x.a_, x.b_) for x in fitted.calibrators], float)


def _weights(machine: Any, n_classes: int) -> Array:
    """libsvm keeps, for each class's vectors, a row for each of the other classes."""
    if n_classes <= 2:
        return np.asarray(machine.dual_coef_.T)
    owners = np.repeat(np.arange(n_classes), machine.n_support_)
    duals = machine.dual_coef_
    pairs = itertools.combinations(range(n_classes), 2)
    return np.column_stack(
        [duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs]
    )


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    if settings.get("kernel", "rbf") == "rbf":
        return {"cost": (1e-2, 100.0), "gamma": (1e-3, 3.0)}
    return {"cost": (1e-2, 10.0)}


METHOD = Method(
    _train,
    ("probability", "suitability", "class", "value"),
    ("kernel", "cost", "gamma", "degree"),
    _ranges,
)
