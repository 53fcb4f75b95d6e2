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
    if mark == "." and (cast := _cast(text)) is not None:
        return cast
    values = text.to_numpy(object, na_value="")
    plain = str.maketrans({**dict.fromkeys(_GROUPING[mark]), mark: "."})
    signed = (value.replace("\u2212", "-") for value in values)
    numbers = np.array(
        [float(x.translate(plain)) if _NUMBER[mark].fullmatch(x) else np.nan for x in signed]
    )
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers), text.index, float)


def _cast(text: pd.Series) -> pd.Series | None:
    """None unless every value is empty or is written as a computer would write it."""
    with contextlib.suppress(pa.ArrowException):
        is_empty = text == ""
        filled = text.mask(is_empty) if is_empty.any() else text
        cells = pa.array(filled, pa.large_string(), from_pandas=True).cast(pa.float64())
        numbers = pd.Series(np.require(cells, requirements="W"), text.index, copy=False)
        return numbers.mask(is_endless) if (is_endless := np.isinf(numbers)).any() else numbers
    return None


class _Column:
    """A column's distinct values, and the decimal marks under which all of them are numbers."""

    def __init__(
        self, text: pd.Series, markers: Sequence[Any], is_text: bool, favours_points: bool
    ) -> None:
        self.text = text
        # Plain decimals are quicker to convert than to search for repeats, or for words.
        plain = _cast(text.reset_index(drop=True)) if "." in "".join(text.iloc[:20]) else None
        is_varied = plain is not None or text.iloc[:_SAMPLE].nunique() > 0.9 * _SAMPLE
        self._codes: Any
        self._codes, uniques = (slice(None), text.array) if is_varied else pd.factorize(text)
        self._distinct = distinct = pd.Series(uniques, dtype=str, copy=False)
        marker_text = pd.Series([str(marker) for marker in markers], dtype=str)
        self._marked_numbers = parse_numbers(marker_text).dropna()
        self._marked = distinct.isin([*marker_text, ""]) if markers else distinct == ""
        is_gap = self._marked
        if plain is None or plain.isna().sum() > (distinct == "").sum():
            is_gap = is_gap | distinct.str.lower().isin(MISSING)
        values = distinct[~is_gap]
        found = _UNIT.search(values.iloc[0]) if values.size else None
        self.units = found[1] if found and values.str.endswith(found[1]).all() else None
        values = values.str.removesuffix(self.units).str.rstrip() if self.units else values

        def holds(pattern: str) -> bool:
            return any(x.str.contains(pattern).any() for x in (values[:20], values))

        self._is_whole = values.size == distinct.size and not holds("[^-+0-9]")
        # A leading zero, or more digits than a float holds, makes an identifier; so does 1.10.
        wholes = values if plain is None else distinct[~is_gap & (plain == np.floor(plain))]
        is_text |= wholes[wholes.str.isdecimal()].str.contains(r"^(?:0\d|\d{16})").any()
        if _names_things(str(text.name)):
            has_name = (distinct[~self._marked] == "NA").any() and values.size and not holds("-")
            is_text |= bool(has_name or holds("[^-0-9]"))
        self.has_marks = holds("[.,]")
        self.readings: dict[str, pd.Series] = {}
        for mark in "" if is_text else ".," if self.has_marks else ".":
            if mark == "." and plain is not None:
                numbers = plain[~is_gap]
            # Text fails on its first few values, which saves reading the rest.
            elif (numbers := parse_numbers(values[:20], mark)).notna().all():
                numbers = parse_numbers(values, mark)
            self.readings |= {mark: numbers} if numbers.notna().all() else {}
            if favours_points and self.reads_with_points:
                break

    @property
    def reads_with_points(self) -> bool:
        return self.has_marks and "." in self.readings and "." in self.example

    @property
    def example(self) -> str:
        return next(each for each in self._distinct if "." in each or "," in each)

    def typed(self, mark: str | None) -> pd.Series:
        if mark is None:
            return self.text.mask(self._marked.to_numpy()[self._codes])
        numbers = self.readings[mark].reindex(self._distinct.index)
        if self._marked_numbers.size:
            numbers = numbers.mask(numbers.isin(self._marked_numbers))
        if self._is_whole and numbers.notna().all():
            numbers = numbers.astype("int64")
        if not isinstance(self._codes, slice):
            numbers = pd.Series(numbers.to_numpy()[self._codes], copy=False)
        return numbers.set_axis(self.text.index)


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
    read = run_tasks(
        Task(_Column, cells[name], markers, name in text, favours_points) for name in cells
    )
    columns = dict(zip(cells, read, strict=True))
    marked = [column for column in columns.values() if column.has_marks]
    evident = {mark for column in marked if len(column.readings) == 1 for mark in column.readings}
    if favours_points and any(x.reads_with_points for x in marked):
        evident = {"."}

    def mark_of(name: str, column: _Column) -> str | None:
        if not column.has_marks or not column.readings:
            return next(iter(column.readings), None)
        if favours_points and column.reads_with_points:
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
