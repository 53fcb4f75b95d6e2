"""Generalised linear models: least squares, and logits of two or more classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models.design import Design, Method, Parts, Settings, require, require_shapes
from reefgrid.models.methods.network import LINKS, Network, link_for, responses
from reefgrid_kernels.jit import Array

_MAX_ITERATIONS = 50
_CACHED_ROWS = 2**14
NORMAL_95 = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Linear:
    """`estimates` is (output, 1 + column), intercept first, with 0 for references.

    `covariance` is of them all, output by output. `robust` is a sandwich estimate of it, where the
    fit was weighted. If it `corrects`, it applies King and Zeng's correction to each probability.
    """

    estimates: Array
    covariance: Array
    link: str
    deviance: float | None = None
    robust: Array | None = None
    corrects: bool = False

    def check(self, n_columns: int) -> None:
        size = self.estimates.size
        require_shapes("float64", (self.estimates, (len(self.estimates), n_columns + 1)))
        require(self.link in LINKS and self.covariance.shape == (size, size))
        require(len(self.estimates) == 1 or (self.link == "softmax" and not self.corrects))
        require(self.robust is None or self.robust.shape == (size, size))

    def predict(self, values: Array) -> Array:
        predicted = Network.of(self.estimates, self.link).predict(values)
        if not self.corrects:
            return predicted
        slope = (0.5 - predicted) * predicted * (1 - predicted)
        return np.asarray(np.clip(predicted + slope * _variance(self.covariance, values), 0, 1))

    def interval(self, values: Array) -> Array:
        """The two ends of Wald's 95% interval, made on the link's scale."""
        covariance = self.covariance if self.robust is None else self.robust
        margins = NORMAL_95 * np.sqrt(_variance(covariance, values)) * np.array([[-1], [1]])
        return responses(Network.of(self.estimates).links(values) + margins, self.link)


def _variance(covariance: Array, values: Array) -> Array:
    scales = np.sqrt(np.diag(covariance))
    scales = np.where(scales > 0, scales, 1)
    sizes, directions = np.linalg.eigh(covariance / np.outer(scales, scales))
    root = np.sqrt(np.maximum(sizes, 0))[:, None] * directions.T * scales
    return np.asarray((Network.of(root).links(values) ** 2).sum(axis=0))


class Standardised(NamedTuple):
    """A (row, term) matrix with an intercept, and the matrix that undoes it for coefficients."""

    matrix: Array
    unscale: Array
    names: list[str]

    @classmethod
    def of(cls, design: Design) -> Standardised:
        centres, scales = design.standardising()
        unscale = np.diag([1, *(1 / scales)])
        unscale[0, 1:] = -centres / scales
        used = [0] + [at for at, column in enumerate(design.columns, 1) if not column.is_reference]
        matrix = np.ones((len(used), design.response.size))
        for at, out in zip(used[1:], matrix[1:], strict=True):
            np.divide(np.subtract(design.values[at - 1], centres[at - 1], out), scales[at - 1], out)
        names = ["intercept", *(design.columns[at - 1].name for at in used[1:])]
        return cls(matrix.T, unscale[:, used], names)

    def require_independent(self) -> None:
        n_rows, n_terms = self.matrix.shape
        if n_rows <= n_terms:
            message = f"A model of {n_terms} terms needs more than {n_rows} complete rows."
            raise TooFewError(message, "data")
        redundant = np.abs(np.diag(np.linalg.qr(self.matrix, "r"))) < 1e-6 * n_rows**0.5
        if redundant.any():
            raise InputError(
                f"'{self.names[redundant.argmax()]}' is constant, or follows from the predictors "
                "before it. Leave it out.",
                "predictors",
            )


def inverse(information: Array) -> Array:
    return np.linalg.pinv(information, 1e-15, hermitian=True)


def fit_logit(design: Design, terms: Standardised, weights: Array) -> tuple[Array, Array, Array]:
    """Newton's method for the (class, term) estimates of all classes but the first.

    Returns them, their covariance, and the (row, class) probabilities.
    """
    columns = np.ascontiguousarray(terms.matrix.T)
    outputs = range(1, len(design.classes))
    observed = design.response == np.arange(len(design.classes))[:, None]
    estimates = np.zeros((len(outputs), len(columns)))
    fitted = np.empty(observed.shape)

    def sums(rows: slice) -> tuple[Array, Array]:
        """Fit some rows, and give their share of the information and of the score."""
        values, weight = columns[:, rows], weights[rows]
        chances = responses(np.vstack([np.zeros(weight.size), estimates @ values]), "softmax")
        fitted[:, rows] = chances

        def information(i: int, j: int) -> Array:
            variances = weight * (chances[i] * ((i == j) - chances[j]) + 1e-12 * (i == j))
            return np.asarray((values * variances) @ values.T)

        score = (observed[1:, rows] - chances[1:]) * weight @ values.T
        return np.block([[information(i, j) for j in outputs] for i in outputs]), score.ravel()

    runs = [slice(x, x + _CACHED_ROWS) for x in range(0, weights.size, _CACHED_ROWS)]
    for _ in range(_MAX_ITERATIONS if design.is_final else _MAX_ITERATIONS // 2):
        informations, scores = zip(*map(sums, runs), strict=True)
        covariance = inverse(np.sum(informations, axis=0))
        step = covariance @ np.sum(scores, axis=0)
        largest = np.abs(step).max()
        estimates += step.reshape(estimates.shape) / max(largest / 10, 1)
        if largest <= 1e-9:
            return estimates, covariance, fitted.T
    if design.is_final:
        culprit = terms.names[np.abs(estimates[:, 1:]).max(axis=0).argmax() + 1]
        raise TooFewError(
            f"The predictors, chiefly '{culprit}', separate some of the outcomes from the others "
            "perfectly, so a logit has no finite coefficients. Leave it out, add surveys, or use "
            "`method: random_forest`.",
            "predictors",
        )
    return estimates, covariance, fitted.T


def deviance_of(fitted: Array, response: Array, weights: Array) -> float:
    own = fitted[np.arange(response.size), response.astype(int)]
    return float(-2 * weights @ np.log(np.maximum(own, 1e-300)))


def _train(design: Design, settings: Settings) -> Linear:
    terms = Standardised.of(design)
    ones = np.ones(design.response.size)
    if design.is_final:
        terms.require_independent()
    if design.classes:
        estimates, covariance, fitted = fit_logit(design, terms, ones)
        deviance = deviance_of(fitted, design.response, ones)
    else:
        matrix = terms.matrix
        estimates = np.linalg.lstsq(matrix, design.response, 1e-10)[0][None]
        deviance = float(((design.response - matrix @ estimates[0]) ** 2).sum())
        covariance = inverse(matrix.T @ matrix) * deviance / max(len(matrix) - matrix.shape[1], 1)
    # Of several classes, the first has estimates of 0.
    outputs = np.eye(len(design.classes))[:, 1:] if len(design.classes) > 2 else np.eye(1)
    unscale = np.kron(outputs, terms.unscale)
    estimates = (unscale @ estimates.ravel()).reshape(len(outputs), -1)
    return Linear(estimates, unscale @ covariance @ unscale.T, link_for(design), deviance)


def aicc(deviance: Array, n_estimates: Array | int, design: Design) -> Array:
    """For least squares, the deviance is the sum of squares, and the variance is estimated too."""
    n, k = design.response.size, n_estimates + (not design.classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        fit = deviance if design.classes else n * (np.log(2 * np.pi * deviance / n) + 1)
        return np.where(n > k + 1, fit + 2 * k + np.divide(2 * k * (k + 1), n - k - 1), np.nan)


def equation(names: list[str], estimates: Array, link: str) -> str:
    text = f"{estimates[0]:.6g}"
    for name, estimate in zip(names[1:], estimates[1:], strict=True):
        text += f" {'-' if estimate < 0 else '+'} {abs(estimate):.6g} * {name}"
    return f"logistic({text})" if link == "logit" else text


def describe(linear: Linear, design: Design, settings: Settings) -> Parts:
    used = np.flatnonzero([True, *(not column.is_reference for column in design.columns)])
    names = ["intercept", *(column.name for column in design.columns if not column.is_reference)]
    # Of several classes, the first has no estimates of its own.
    outputs = slice(1 if linear.link == "softmax" else 0, None)

    def errors_of(covariance: Array) -> Array:
        return np.sqrt(np.diag(covariance)).reshape(linear.estimates.shape)[outputs, used].ravel()

    by_output = linear.estimates[outputs, used]
    estimates = by_output.ravel()
    errors = errors_of(linear.covariance)
    freedom = design.response.size - estimates.size
    table: Parts = {"term": names * len(by_output), "estimate": estimates, "std_error": errors}
    if linear.robust is not None:
        table["robust_std_error"] = errors = errors_of(linear.robust)
    table |= _wald(estimates, errors, None if design.classes else freedom)
    if linear.link == "softmax":
        table = {"class": np.repeat(design.classes[1:], used.size)} | table
        text = "\n".join(
            f"log(P({label}) / P({design.classes[0]})) = {equation(names, row, 'identity')}"
            for label, row in zip(design.classes[1:], by_output, strict=True)
        )
    else:
        text = equation(names, estimates, linear.link)
    deviance = np.array(linear.deviance)
    metrics = {
        "dispersion": float(deviance / freedom),
        "aicc": float(aicc(deviance, estimates.size, design)),
    }
    return {"coefficients": table, "equation": text, "metrics": metrics}


def _wald(estimates: Array, errors: Array, freedom: int | None) -> Parts:
    """Tests and 95% intervals: by t with degrees of `freedom`, and otherwise by z."""
    from scipy import special

    with np.errstate(divide="ignore", invalid="ignore"):
        low = -np.abs(estimates / errors)
    if freedom is None:
        tail, margins = special.ndtr(low), errors * NORMAL_95
    else:
        tail, margins = special.stdtr(freedom, low), errors * special.stdtrit(freedom, 0.975)
    return {"p_value": 2 * tail, "lower": estimates - margins, "upper": estimates + margins}


METHOD = Method(
    _train,
    ("probability", "suitability", "class", "value"),
    describe=describe,
    parts=("coefficients", "equation"),
)
