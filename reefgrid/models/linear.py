"""Generalised linear models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid_kernels.jit import Array

_MAX_ITERATIONS = 50


def _logistic(link: Array) -> Array:
    return np.exp(-np.logaddexp(0, -link))


@dataclass(frozen=True, eq=False)
class Linear:
    """`estimates` and `covariance` have the intercept first."""

    estimates: Array
    covariance: Array
    logit: Array

    def check(self, n_predictors: int) -> None:
        size = n_predictors + 1
        shapes = self.estimates.shape, self.covariance.shape, self.logit.shape
        kinds = self.estimates.dtype.name, self.covariance.dtype.name, self.logit.dtype.name
        if (
            kinds != ("float64", "float64", "bool")
            or shapes != ((size,), (size, size), ())
            or not np.isfinite(self.estimates).all()
        ):
            raise ValueError("its coefficients do not fit its predictors")

    def predict(self, values: Array) -> Array:
        # Not a matrix product, whose rounding would depend on the number of cells.
        link = np.full(values.shape[1], self.estimates[0])
        for estimate, predictor in zip(self.estimates[1:], values, strict=True):
            link += estimate * predictor
        return _logistic(link) if self.logit else link

    def table(self, names: list[str], n_rows: int) -> dict[str, list[Any]]:
        """Wald tests: z for a logit, and t otherwise."""
        from scipy import special

        errors = np.sqrt(np.diag(self.covariance))
        with np.errstate(divide="ignore", invalid="ignore"):
            low = -np.abs(self.estimates / errors)
        tail = special.ndtr(low) if self.logit else special.stdtr(n_rows - errors.size, low)
        columns = {"estimate": self.estimates, "standard_error": errors, "p_value": 2 * tail}
        return {"term": ["intercept", *names]} | {key: x.tolist() for key, x in columns.items()}


def fit_linear(values: Array, response: Array, logit: bool, names: list[str]) -> Linear:
    """Maximum likelihood by iteratively reweighted least squares, on standardised predictors."""
    centres, spreads = values.mean(axis=1), values.std(axis=1)
    scaled = (values.T - centres) / np.where(spreads > 0, spreads, 1)
    design = np.column_stack([np.ones(response.size), scaled])
    n_rows, n_terms = design.shape
    if n_rows <= n_terms:
        raise InputError(
            f"A glm of {n_terms} terms needs more than {n_rows} complete rows.", "data"
        )
    if (redundant := np.abs(np.diag(np.linalg.qr(design, "r"))) < 1e-6 * n_rows**0.5).any():
        raise InputError(
            f"'{names[redundant.argmax() - 1]}' is constant, or follows from the predictors before "
            "it. Leave it out.",
            "predictors",
        )
    estimates = np.zeros(n_terms)
    for _ in range(_MAX_ITERATIONS):
        fitted = _logistic(design @ estimates) if logit else design @ estimates
        weights = np.maximum(fitted * (1 - fitted), 1e-12) if logit else np.ones(n_rows)
        covariance = np.linalg.pinv(design.T * weights @ design, 1e-15, hermitian=True)
        step = covariance @ (design.T @ (response - fitted))
        estimates += step
        if np.abs(step).max() <= 1e-9 * (1 if logit else np.abs(estimates).max()):
            break
    else:
        if logit:
            raise InputError(
                f"The predictors, chiefly '{names[np.abs(estimates[1:]).argmax()]}', separate some "
                "of the ones from the zeros perfectly, so a glm has no finite coefficients. Leave "
                "it out, add surveys, or use `method: random_forest`.",
                "predictors",
            )
    if not logit:
        covariance *= ((response - design @ estimates) ** 2).sum() / (n_rows - n_terms)
    unscale = np.diag([1, *(1 / spreads)])
    unscale[0, 1:] = -centres / spreads
    return Linear(unscale @ estimates, unscale @ covariance @ unscale.T, np.array(logit))
