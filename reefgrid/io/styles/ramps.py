"""Choosing colours from what a raster means and from the spread of its values."""

import colorsys
import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import DAYS_SINCE_1970, Meaning
from reefgrid.grid.units import temperature_scale

Ramp = Literal[
    "sequential", "diverging", "cyclic", "thermal", "depth", "probability", "grey", "dhw"
]

# From viridis, magma and ColorBrewer, which read well with the common kinds of colour blindness.
_RAMPS = {
    "sequential": "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725",
    "diverging": "2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b",
    "cyclic": "e2d9e2 95b5c7 6276ba 592a8f 2f1436 741e4f b25652 cca389 e2d9e2",
    "thermal": "1c1044 4f127b 812581 b5367a e55064 fb8761 fec287 fcfdbf",
    "depth": "081d58 253494 225ea8 1d91c0 41b6c4 7fcdbb c7e9b4",
    "probability": "ffffcc ffeda0 fed976 feb24c fd8d3c fc4e2a e31a1c bd0026 800026",
    "grey": "000000 ffffff",
    # NOAA Coral Reef Watch's: none, then each degree heating week up to 20, then more.
    "dhw": "c8fafa 463278 645096 826eb4 a08cd2 ffff00 ffdc00 ffb900 ff9600 ff0000 d20000 a00000 "
    "6e0000 e67d46 b45a28 7d3c1e 552d14 f000f0 c800c8 a000a0 780078 320032",
}
ALERT_COLOURS = (
    "#c8fafa",
    "#fff000",
    "#faaa0a",
    "#f00000",
    "#960000",
    "#a05024",
    "#f000f0",
    "#640064",
)
_DISTINCT = "4e79a7 f28e2b 59a14f e15759 76b7b2 edc948 b07aa1 9c755f ff9da7 79706e a0cbe8 8cd17d"
_LAND, _NO, _YES = "#d9c9a3", "#f4f7f9", "#c8323c"
# What means most at 0, even where its values all have one sign.
_SIGNED = re.compile(
    "anomaly|hotspot|position index|curvature|trend of|change in|effect "
    "of|gi\\*|(east|north)ness|mess\\)",
    re.I,
)
_UNSIGNED = re.compile(r"\((std|count above|peak)|deviation", re.I)
# A few wild cells must not wash out the rest.
_DEVIATIONS = 3


class Stop(NamedTuple):
    value: float
    colour: str
    label: str


class Style(NamedTuple):
    """Colours are `blended` between the stops, in `steps` up to each, or of `classes`."""

    kind: Literal["blended", "steps", "classes"]
    stops: list[Stop]


def checked_limits(limits: Sequence[float] | None) -> tuple[float, ...] | None:
    if limits is not None and not (
        len(limits) == 2 and -math.inf < limits[0] < limits[1] < math.inf
    ):
        raise InputError("`limits` must be the ramp's two ends, in ascending order.", "limits")
    return None if limits is None else tuple(map(float, limits))


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour.removeprefix("#")))


def _along(ramp: str, shares: Sequence[float]) -> list[str]:
    anchors = np.array([rgb(each) for each in _RAMPS[ramp].split()])
    channels = [np.interp(shares, np.linspace(0, 1, len(anchors)), each) for each in anchors.T]
    return ["#" + bytes(each.tolist()).hex() for each in np.rint(channels).T.astype(np.uint8)]


def distinct(count: int) -> list[str]:
    hues = (colorsys.hls_to_rgb(at * 0.618 % 1, 0.4 + at % 3 / 8, 0.6) for at in range(count))
    more = ["#" + bytes(round(255 * x) for x in hue).hex() for hue in hues]
    return [*(f"#{each}" for each in _DISTINCT.split()), *more][:count]


def named_classes(meaning: Meaning) -> tuple[tuple[int, str], ...]:
    return (
        ((0, "No"), (1, "Yes"))
        if meaning.kind == "mask"
        else meaning.labels * (meaning.kind == "classes")
    )


def class_style(meaning: Meaning, ramp: str | None = None) -> Style | None:
    if not (labels := named_classes(meaning)):
        return None
    named, shares = meaning.long_name or "", np.linspace(0, 1, len(labels)).tolist()
    if ramp:
        colours = _along(ramp, shares)
    elif meaning.kind == "mask":
        colours = [_NO, _YES]
    elif named.startswith("Bleaching alert") and len(labels) == len(ALERT_COLOURS):
        colours = list(ALERT_COLOURS)
    elif labels[0][0] == -labels[-1][0] != 0:
        colours = _along("diverging", shares)
    elif named.startswith(("Classes of", "Predicted level")):
        colours = _along(
            "probability" if re.search("Probab|Suitab|level", named) else "sequential", shares
        )
    else:
        colours = distinct(len(labels))
    return Style(
        "classes",
        [Stop(code, colour, label) for (code, label), colour in zip(labels, colours, strict=True)],
    )


def _usual_ramp(meaning: Meaning, low: float, high: float) -> str:
    named = meaning.long_name or ""
    if meaning.kind in ("angle", "shade"):
        return "cyclic" if meaning.kind == "angle" else "grey"
    if _UNSIGNED.search(named):
        return "sequential"
    if _SIGNED.search(named) and meaning.units != "degC week":
        return "diverging"
    if meaning.units == "degC week" and low >= 0:
        return "depth" if "cooling" in named else "dhw"
    if meaning.positive in ("up", "down") or re.search(
        "elevation|bathymetry|seabed", f"{named} {meaning.name}", re.I
    ):
        return "depth"
    if re.match("Probability|Suitability", named):
        return "probability"
    if temperature_scale(meaning.units) and low > -3 and high > 10:
        return "thermal"
    return "diverging" if low < 0 < high else "sequential"


def _rounded(low: float, high: float) -> tuple[float, float]:
    high = high if high > low else low + (abs(low) or 1) / 10
    unit = 10 ** math.floor(math.log10((high - low) / 4))
    return math.floor(low / unit + 1e-6) * unit, math.ceil(high / unit - 1e-6) * unit


def style_of(
    meaning: Meaning,
    statistics: Mapping[str, float],
    ramp: str | None = None,
    limits: Sequence[float] | None = None,
) -> Style:
    """`statistics` are GDAL's MINIMUM, MAXIMUM, MEAN and STDDEV, if there are any values."""
    if classes := class_style(meaning, ramp):
        return classes
    least, most, mean, spread = (
        float(statistics.get(x, 0)) for x in ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")
    )
    ramp = ramp or _usual_ramp(meaning, least, most)
    if ramp == "dhw" and not limits:
        colours = [f"#{each}" for each in _RAMPS[ramp].split()]
        labels = ["0", *(f"{x} to {x + 1}" for x in range(20)), "20 or more"]
        # A DHW of exactly 4 has reached Alert Level 1.
        tops = [0, *(x - 1e-4 for x in range(1, 21)), math.inf]
        return Style("steps", list(map(Stop, tops, colours, labels, strict=True)))
    low, high = max(least, mean - _DEVIATIONS * spread), min(most, mean + _DEVIATIONS * spread)
    has_land = ramp == "depth" and meaning.positive != "down" and least < 0 < most and not limits
    if ramp == "diverging":
        low, high = -(reach := _rounded(0, max(abs(low), abs(high)))[1]), reach
    elif ramp == "probability":
        low, high = 0, _rounded(0, most)[1] if 0 < most < 0.5 else max(most, 1)
    else:
        low, high = (0, 360) if ramp == "cyclic" else _rounded(low, 0 if has_land else high)
    low, high = limits or (low, high)
    shares = np.linspace(0, 1, len(_RAMPS[ramp].split()))
    colours = _along(ramp, (1 - shares if ramp == "depth" and low >= 0 else shares).tolist())
    values = (low + shares * (high - low)).tolist()
    stops = [
        Stop(x, colour, label_of(x, meaning)) for x, colour in zip(values, colours, strict=True)
    ]
    return Style("blended", stops + [Stop((high - low) * 1e-6, _LAND, "Land")] * has_land)


def label_of(value: float, meaning: Meaning) -> str:
    return (
        str(np.datetime64(round(value), "D"))
        if meaning.units == DAYS_SINCE_1970
        else f"{value + 0.0:.5g}"
    )
