"""The units that the science depends on: temperature, length and memory."""

import re

from reefgrid.errors import InputError

CELSIUS, KELVIN = "degC", "K"
# No sea is near this on either scale, so unlabelled values say for themselves which they are on.
UNLABELLED_KELVIN_ABOVE = 150.0

_TEMPERATURES = {"c": CELSIUS, "celsius": CELSIUS, "centigrade": CELSIUS, "k": KELVIN}
_TEMPERATURES |= {"celcius": CELSIUS, "℃": CELSIUS, "kelvin": KELVIN, "kelvins": KELVIN}
_METRES = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0),
    **dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers"], 1000.0),
    **dict.fromkeys(["cm", "centimetre", "centimetres", "centimeter", "centimeters"], 0.01),
    **dict.fromkeys(["ft", "foot", "feet"], 0.3048),
    **dict.fromkeys(["ftus", "usft", "ussurveyfoot", "ussurveyfeet", "footus"], 1200 / 3937),
    **dict.fromkeys(["fathom", "fathoms"], 1.8288),
}
_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_BYTES |= {name[0]: _BYTES[name] for name in ("kb", "mb", "gb", "tb")}


def _letters(units: str) -> str:
    return re.sub(r"[\s_.°º-]", "", units.lower())


def temperature_scale(units: str | None) -> str | None:
    """CELSIUS or KELVIN for any usual spelling of either, otherwise None."""
    return _TEMPERATURES.get(re.sub(r"^deg(rees?)?|deg(rees?)?$", "", _letters(units or "")))


def metres_per(units: str | None) -> float | None:
    return _METRES.get(_letters(units or ""))


def same_units(first: str, second: str) -> bool:
    def canonical(units: str) -> object:
        return temperature_scale(units) or metres_per(units) or _letters(units)

    return canonical(first) == canonical(second)


def _split(quantity: str) -> tuple[float, str]:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(.*?)\s*", quantity)
    return (float(match[1]), match[2]) if match else (0.0, "?")


def parse_length(length: float | str, argument: str) -> float:
    """Metres, from a number of metres or text such as '2 km'."""
    number, units = _split(length) if isinstance(length, str) else (length, "m")
    factor = metres_per(units or "m")
    if factor is None or not 0 <= number < float("inf"):
        raise InputError(
            f"`{argument}` must be a length such as '250 m', not '{length}'.", argument
        )
    return number * factor


def parse_bytes(size: int | str) -> int:
    if isinstance(size, int):
        return size
    number, units = _split(size)
    if units.lower() not in _BYTES:
        raise InputError(f"`memory` must be a size such as 2GB or 700MB, not '{size}'.", "memory")
    return int(number * _BYTES[units.lower()])


def format_bytes(size: float) -> str:
    units = next((units for units in ("TB", "GB", "MB") if size >= _BYTES[units.lower()]), "kB")
    return f"{size / _BYTES[units.lower()]:.1f} {units}"
