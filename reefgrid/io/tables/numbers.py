"""Telling columns of numbers from columns of text, however the numbers are written."""

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nd", "n.d.", "null", "none", "-"})

_UNIT = re.compile(r"\d ?(m|cm|km|ft|%|°C)$")
_LABELS: tuple[str, ...] = ("id", "site", "station", "code", "transect", "name", "quadrat", "plot")
_LABELS += ("sample", "tag", "colony", "no")
# Each decimal mark, and what may then group the thousands.
_GROUPING = {".": ", \xa0\u202f'", ",": ". \xa0\u202f'"}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for mark, grouping in _GROUPING.items()
}


def parse_numbers(text: pd.Series, mark: str = ".") -> pd.Series:
    """float64, with NaN for whatever is not a finite number with this decimal mark."""
    values = text.to_numpy(object, na_value="")
    if mark == "." and not re.search(r"[^-+.0-9eE]", "".join(values)):
        with contextlib.suppress(ValueError):
            numbers = np.where(values == "", "nan", values).astype(float)
            return pd.Series(np.where(np.isinf(numbers), np.nan, numbers), text.index)
    plain = str.maketrans({**dict.fromkeys(_GROUPING[mark]), mark: "."})
    signed = (value.replace("\u2212", "-") for value in values)
    numbers = np.array(
        [float(x.translate(plain)) if _NUMBER[mark].fullmatch(x) else np.nan for x in signed]
    )
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers), text.index, float)


class _Column:
    """A column's distinct values, and the decimal marks under which all of them are numbers."""

    def __init__(self, text: pd.Series, markers: Sequence[Any], is_text: bool) -> None:
        self.text = text
        self._codes, uniques = pd.factorize(text)
        self._distinct = distinct = pd.Series(uniques, dtype=str)
        marker_text = pd.Series([str(marker) for marker in markers], dtype=str)
        self._marked_numbers = parse_numbers(marker_text).dropna()
        self._marked = distinct.isin([*marker_text, ""])
        values = distinct[~self._marked & ~distinct.str.lower().isin(MISSING)]
        found = _UNIT.search(values.iloc[0]) if values.size else None
        self.units = found[1] if found and values.str.endswith(found[1]).all() else None
        values = values.str.removesuffix(self.units).str.rstrip() if self.units else values
        lines = "\n".join(values)
        self._is_whole = values.size == distinct.size and not re.search(r"[^-+0-9\n]", lines)
        # A leading zero, or more digits than a float holds, makes an identifier; so does 1.10.
        is_text |= bool(re.search(r"(?m)^(0\d+|\d{16,})$", lines))
        if _names_things(str(text.name)):
            has_name = "NA" in distinct[~self._marked].tolist() and values.size and "-" not in lines
            is_text |= bool(has_name or re.search(r"[^-0-9\n]", lines))
        self.has_marks = bool(re.search("[.,]", lines))
        self.readings: dict[str, pd.Series] = {}
        for mark in "" if is_text else ".," if self.has_marks else ".":
            # Text fails on its first few values, which saves reading the rest.
            if parse_numbers(values[:20], mark).notna().all():
                numbers = parse_numbers(values, mark)
                self.readings |= {mark: numbers} if numbers.notna().all() else {}

    @property
    def example(self) -> str:
        return str(self._distinct[self._distinct.str.contains("[.,]")].iloc[0])

    def typed(self, mark: str | None) -> pd.Series:
        if mark is None:
            return self.text.mask(self._marked.to_numpy()[self._codes])
        numbers = self.readings[mark].reindex(self._distinct.index)
        numbers = numbers.mask(numbers.isin(self._marked_numbers))
        if self._is_whole and numbers.notna().all():
            numbers = numbers.astype("int64")
        return pd.Series(numbers.to_numpy()[self._codes], self.text.index)


def _names_things(name: str) -> bool:
    """True of Site_ID and transect, but not of depth_at_site."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    is_label = any(word in _LABELS for word in words[-1:])
    return is_label and not {"at", "to", "from", "per", "of", "on", "along"} & set(words)


def with_types(
    cells: pd.DataFrame,
    markers: Sequence[Any],
    text: Collection[str],
    decimal: str | None,
    favours_points: bool,
    subject: str,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Numbers where every value is one or a gap, otherwise text; and the units found in cells.

    In a file that `favours_points`, such as a comma-separated one, 1.234 is never a thousand.
    """
    columns = {name: _Column(cells[name], markers, name in text) for name in cells}
    marked = [column for column in columns.values() if column.has_marks]
    evident = {mark for column in marked if len(column.readings) == 1 for mark in column.readings}
    if favours_points and any("." in x.readings and "." in x.example for x in marked):
        evident = {"."}

    def mark_of(name: str, column: _Column) -> str | None:
        if not column.has_marks or not column.readings:
            return next(iter(column.readings), None)
        if favours_points and "." in column.readings and "." in column.example:
            return "."
        # Among numbers with points, 1,2 is a list or a slip.
        if mark := decimal or ("." if favours_points and evident == {"."} else None):
            return mark if mark in column.readings else None
        if len(column.readings) == 1:
            return next(iter(column.readings))
        if "." in column.example and "," not in evident:
            return "."
        if "," in column.example and evident == {","}:
            return ","
        raise InputError(
            f"In column '{name}' of {subject}, the mark in {column.example} could part decimals "
            "or thousands. Give `decimal`: '.' or ','.",
            "decimal",
        )

    marks = {name: mark_of(name, column) for name, column in columns.items()}
    typed = {name: column.typed(marks[name]) for name, column in columns.items()}
    units = {name: column.units for name, column in columns.items() if column.units and marks[name]}
    return pd.DataFrame(typed, cells.index), units
