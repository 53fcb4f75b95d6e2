"""Priors, from text such as `normal(0, 5)`."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from reefgrid.errors import InputError, suggest
from reefgrid.models.predictors import as_number
from reefgrid_kernels import beta

DEFAULTS = {
    "fixed": "normal(0, 5)",
    "intercept": "student_t(3, 0, 2.5)",
    "sd": "cauchy(0, 2)",
    "length_scale": "inv_gamma(4.308447, 0.957567)",
    "phi": "gamma(0.1, 0.1)",
    "cutpoints": "normal(0, 5)",
}
_POSITIVE = ("sd", "length_scale", "phi")
# Each law's arguments. Those of any number are cut at 0 for a positive one.
_OF_ANY_NUMBER = {
    "normal": ("mean", "scale"),
    "cauchy": ("centre", "scale"),
    "student_t": ("degrees", "centre", "scale"),
}
_OF_POSITIVES = {
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "exponential": ("rate",),
    "lognormal": ("log_mean", "log_scale"),
}
_MAY_BE_NEGATIVE = ("mean", "centre", "log_mean")


class Law(NamedTuple):
    """As the kernel takes it."""

    family: int
    first: float
    second: float
    degrees: float = 0

    @property
    def log_density_at_zero(self) -> float:
        from scipy import stats

        return float(stats.t.logpdf(0, self.degrees or math.inf, self.first, self.second))


def laws(given: Mapping[str, str], terms: Collection[str]) -> dict[str, Law]:
    known = [*DEFAULTS, *terms]
    if unknown := [key for key in given if key not in known]:
        raise InputError(
            f"There is no prior for '{unknown[0]}'. {suggest(unknown[0], known)}", "priors"
        )
    return {key: _law(key, str(text)) for key, text in {**DEFAULTS, **given}.items()}


def _are_valid(values: list[float], roles: tuple[str, ...]) -> bool:
    return len(values) == len(roles) and all(
        math.isfinite(value) and (value > 0 or role in _MAY_BE_NEGATIVE)
        for value, role in zip(values, roles, strict=True)
    )


def _law(key: str, text: str) -> Law:
    forms = _OF_ANY_NUMBER | _OF_POSITIVES if key in _POSITIVE else _OF_ANY_NUMBER
    half = "(?:half[_-]?)?" if key in _POSITIVE else ""
    call = re.fullmatch(rf"\s*{half}(\w+)\s*\((.*)\)\s*", text.lower())
    name, values = (call[1], [as_number(x) for x in call[2].split(",")]) if call else ("", [])
    if name not in forms or not _are_valid(values, forms[name]):
        listing = ", ".join(f"{each}({', '.join(roles)})" for each, roles in forms.items())
        raise InputError(f"The prior for '{key}' must be one of {listing}, not '{text}'.", "priors")
    if name == "exponential":
        return Law(beta.GAMMA, 1, values[0])
    family = {"gamma": beta.GAMMA, "inv_gamma": beta.INVERSE_GAMMA, "lognormal": beta.LOG_NORMAL}
    degrees = values[0] if name == "student_t" else float(name == "cauchy")
    return Law(family.get(name, beta.STUDENT), values[-2], values[-1], degrees)
