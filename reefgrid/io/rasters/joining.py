"""Making files that are opened together agree in their grid, units, sign and dates."""

import datetime
import functools
import itertools
import operator
import re
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.time import TimeAxis, order_steps, require_one_a_day
from reefgrid.grid.units import CELSIUS, KELVIN, metres_per, same_units, temperature_scale
from reefgrid.grid.window import Window
from reefgrid.io.rasters.stored import Stored
from reefgrid_kernels.jit import Array

_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)([01]\d)\2([0-3]\d)(?:\d{4}|\d{6})?(?!\d)"
)
_DIRECTIVES = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]+"}


def common_grid(files: list[Stored]) -> tuple[Grid, list[Window]]:
    """The smallest grid that holds all the files, and each one's window in it."""
    first = files[0].orientation.grid
    found: dict[Grid, Window] = {first: first.window}
    for file in files:
        if (grid := file.orientation.grid) in found:
            continue
        window = first.window_of(grid)
        if window is None or (first.wraps and window & first.window != window):
            raise InputError(
                "Files that are opened together must have cells of one size that line up. Narrow "
                f"`path`, or open them apart and use `regrid`.\n  {files[0].path}: {first}\n"
                f"  {file.path}: {grid}",
                "path",
            )
        found[grid] = window

    def union(windows: dict[Grid, Window]) -> Window:
        return functools.reduce(operator.or_, windows.values())

    def from_meridian(start: float) -> dict[Grid, Window]:
        wests = {x: (x.west + x.dx / 2 - start) % 360 + start - x.dx / 2 for x in found}
        return {
            x: at.shift(0, round((wests[x] - first.west) / x.dx) - at.left)
            for x, at in found.items()
        }

    if first.is_geographic and not first.wraps and union(found) != first.window:
        starts = (0, -180) if any(x.west >= 180 for x in found) else (-180, 0)
        found = min(map(from_meridian, starts), key=lambda windows: union(windows).size)
    whole = union(found)
    grid = first if whole == first.window else first.crop(whole)
    return grid, [found[file.orientation.grid].within(whole) for file in files]


def in_one_unit(
    files: list[Stored], units: str | None, positive: str | None
) -> tuple[list[Stored], Meaning]:
    """The files converted to one unit and sign, and what they then mean.

    `units` and `positive` overrule labels that agree. Where labels differ, each is believed, and
    the arguments speak for the unlabelled.
    """
    first = files[0]
    for file in files:
        if (
            file.path != first.path
            and file.variable
            and first.variable not in (None, file.variable)
        ):
            message = f"{first.path} holds '{first.variable}', but {file.path} '{file.variable}'."
            raise InputError(f"{message} Narrow `path`, or open them apart.", "path")
    labels = [file.meaning.units for file in files]
    signs = [file.meaning.positive or file.orientation.grid.positive for file in files]
    stated = list(dict.fromkeys(filter(None, labels)))
    if all(labels) and all(same_units(stated[0], label) for label in stated):
        labels = [units or stated[0]] * len(files)
    if len(set(signs)) == 1:
        signs = [positive or signs[0]] * len(files)
    wanted_units = units or next(filter(None, labels), None)
    wanted_sign = positive or next(filter(None, signs), None)
    if not units and None in labels and any(metres_per(x) not in (None, 1) for x in stated):
        raise _unlabelled(files[labels.index(None)], "units")
    if not positive and None in signs and "down" in signs:
        raise _unlabelled(files[signs.index(None)], "positive")
    converted = []
    for file, label, sign in zip(files, labels, signs, strict=True):
        factor, shift = _conversion(file, label, wanted_units, insists=units is not None)
        factor *= -1 if {sign, wanted_sign} == {"up", "down"} else 1
        if (factor, shift) != (1, 0):
            scale, offset = file.packing.scale * factor, file.packing.offset * factor + shift
            file = replace(file, packing=replace(file.packing, scale=scale, offset=offset))
        converted.append(file)
    return converted, replace(first.meaning, units=wanted_units, positive=wanted_sign)


def _unlabelled(file: Stored, key: str) -> InputError:
    message = f"{file.path} does not state `{key}`, though the files beside it do."
    return InputError(f"{message} Give `{key}` for those that do not.", key)


def _conversion(
    file: Stored, own: str | None, wanted: str | None, insists: bool
) -> tuple[float, float]:
    if not (own and wanted) or own == wanted or same_units(own, wanted):
        return 1, 0
    if {temperature_scale(own), temperature_scale(wanted)} == {CELSIUS, KELVIN}:
        return 1, 273.15 if temperature_scale(wanted) == KELVIN else -273.15
    if (own_metres := metres_per(own)) and (wanted_metres := metres_per(wanted)):
        return own_metres / wanted_metres, 0
    if insists:
        return 1, 0
    message = f"{file.path} is in '{own}', but other files are in '{wanted}'."
    raise InputError(f"{message} If those mean the same, give `units`.", "units")


def is_series(files: list[Stored], windows: list[Window], may_overlap: bool) -> bool:
    """Undated files are steps in time if they lie mostly on one another, and otherwise tiles."""
    if any(file.stamps is not None for file in files):
        return True
    pairs = itertools.pairwise(sorted(windows))
    is_stacked = any(2 * (one & other).size > max(one.size, other.size) for one, other in pairs)
    if all(_DATE_IN_NAME.search(file.path.name) for file in files):
        return is_stacked
    return len(set(windows)) < len(windows) and not may_overlap


def time_axis(files: list[Stored]) -> tuple[TimeAxis, list[Array]]:
    """The dates, and for each the indices of the files' steps that fall on it."""
    first, own = files[0], [(file, file.stamps) for file in files if file.stamps is not None]
    for file, stamps in own:
        require_one_a_day(stamps, str(file.path))
        if file.calendar != first.calendar:
            message = f"{file.path} and {first.path} have different calendars."
            raise InputError(f"{message} Open them apart.", "path")
    stamps = np.concatenate([stamps for _, stamps in own])
    groups = order_steps(stamps)
    periods = {file.period for file in files} - {None}
    times = TimeAxis.from_model(
        stamps[[x[0] for x in groups]], next(iter(periods), None), first.calendar
    )
    if len(periods) > 1 or np.unique(times.starts).size < len(times):
        message = f"Some files beside {first.path} hold {times.period}s, and some shorter steps."
        raise InputError(f"{message} Narrow `path` to one product.", "path")
    return times, groups


def dated(file: Stored, pattern: str | None) -> Stored:
    """Date a single-step file by its name, if it holds no date or `pattern` overrules it."""
    if file.stamps is not None and (pattern is None or file.stamps.size > 1):
        return file
    name, dates = file.path.name, set()
    if pattern is None:
        texts, form = ["".join(x.group(1, 3, 4)) for x in _DATE_IN_NAME.finditer(name)], "%Y%m%d"
    else:
        shape = re.sub("%.", lambda x: _DIRECTIVES.get(x[0], r"\d\d"), re.escape(pattern))
        texts, form = re.findall(shape, name)[:1], pattern
    for text in texts:
        try:
            dates.add(datetime.datetime.strptime(text, form))
        except ValueError:
            continue
    if len(dates) != 1:
        raise InputError(
            f"{file.path} holds no date, and its name does not give exactly one. Say how to read "
            "it with `date_pattern`, such as 'sst_%Y%j', or give `overlap` to lay the files on "
            "one another.",
            "date_pattern",
        )
    period: Literal["month", "year"] | None = None
    if not re.search("%[dj]", form):
        period = "month" if re.search("%[mbB]", form) else "year"
    return replace(file, stamps=np.array(list(dates), "M8[s]"), period=period)
