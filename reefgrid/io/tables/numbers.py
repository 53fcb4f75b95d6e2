"""Telling columns of numbers from columns of text, however the numbers are written."""

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reefgrid.errors import InputError
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nd", "n.d.", "null", "none", "-"})

_SAMPLE = 20_000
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
    if mark == ".":
        with contextlib.suppress(pa.ArrowException):
            cells = pa.array(text.mask(text == ""), pa.large_string(), from_pandas=True)
            numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return pd.Series(np.where(np.isinf(numbers), np.nan, numbers), text.index)
    values = text.to_numpy(object, na_value="")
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
        is_varied = text.iloc[:_SAMPLE].nunique() > 0.9 * _SAMPLE  # Few repeats to be spared.
        self._codes: Any
        self._codes, uniques = (slice(None), text.array) if is_varied else pd.factorize(text)
        self._distinct = distinct = pd.Series(uniques, dtype=str)
        marker_text = pd.Series([str(marker) for marker in markers], dtype=str)
        self._marked_numbers = parse_numbers(marker_text).dropna()
        self._marked = distinct.isin([*marker_text, ""])
        values = distinct[~self._marked & ~distinct.str.lower().isin(MISSING)]
        found = _UNIT.search(values.iloc[0]) if values.size else None
        self.units = found[1] if found and values.str.endswith(found[1]).all() else None
        values = values.str.removesuffix(self.units).str.rstrip() if self.units else values

        def holds(pattern: str) -> bool:
            return any(x.str.contains(pattern).any() for x in (values[:20], values))

        self._is_whole = values.size == distinct.size and not holds("[^-+0-9]")
        # A leading zero, or more digits than a float holds, makes an identifier; so does 1.10.
        is_text |= values[values.str.isdecimal()].str.contains(r"^(?:0\d|\d{16})").any()
        if _names_things(str(text.name)):
            has_name = (distinct[~self._marked] == "NA").any() and values.size and not holds("-")
            is_text |= bool(has_name or holds("[^-0-9]"))
        self.has_marks = holds("[.,]")
        self.readings: dict[str, pd.Series] = {}
        for mark in "" if is_text else ".," if self.has_marks else ".":
            # Text fails on its first few values, which saves reading the rest.
            if parse_numbers(values[:20], mark).notna().all():
                numbers = parse_numbers(values, mark)
                self.readings |= {mark: numbers} if numbers.notna().all() else {}

    @property
    def example(self) -> str:
        return next(each for each in self._distinct if "." in each or "," in each)

    def typed(self, mark: str | None) -> pd.Series:
        if mark is None:
            return self.text.mask(self._marked.to_numpy()[self._codes])
        numbers = self.readings[mark].reindex(self._distinct.index)
        numbers = numbers.mask(numbers.isin(self._marked_numbers))
        if self._is_whole and numbers.notna().all():
            numbers = numbers.astype("int64")
        return pd.Series(numbers.to_numpy()[self._codes], self.text.index, copy=False)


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
    read = run_tasks(Task(_Column, cells[name], markers, name in text) for name in cells)
    columns = dict(zip(cells, read, strict=True))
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
    return pd.DataFrame(typed, cells.index, copy=False), units
