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
_LABELS = ("id", "site", "station", "code", "transect", "name")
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
        if (
            values.size
            and (unit := _UNIT.search(values.iloc[0]))
            and values.str.endswith(unit[1]).all()
        ):
            values = values.str.removesuffix(unit[1]).str.rstrip()
        lines = "\n".join(values)
        self._is_whole = values.size == distinct.size and not re.search(r"[^-+0-9\n]", lines)
        # A leading zero, or more digits than a float holds, makes an identifier; so does 1.10.
        is_text |= bool(re.search(r"(?m)^(0\d+|\d{16,})$", lines))
        is_text |= _names_things(str(text.name)) and bool(re.search(r"[^-0-9\n]", lines))
        self.readings: dict[str, pd.Series] = {}
        for mark in () if is_text else _NUMBER:
            # Most columns fail on their first few values, or have no mark to read.
            if (mark == "." or re.search("[.,]", lines)) and parse_numbers(
                values[:20], mark
            ).notna().all():
                numbers = parse_numbers(values, mark)
                self.readings |= {mark: numbers} if numbers.notna().all() else {}
        self.has_marks = bool(re.search("[.,]", lines))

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
    subject: str,
) -> pd.DataFrame:
    """Numbers where every value is one or a gap. Otherwise text, in which NA is just a name.

    Whether 1,234 or 1.234 is over a thousand is settled by the table's other numbers.
    """
    columns = {name: _Column(cells[name], markers, name in text) for name in cells}
    evident = {
        mark
        for x in columns.values()
        if x.has_marks and len(x.readings) == 1
        for mark in x.readings
    }
    typed = {}
    for name, column in columns.items():
        mark = next(iter(column.readings), None)
        if len(column.readings) > 1:
            is_plain = "." in column.example and "," not in evident
            mark = decimal or (
                "." if is_plain else next(iter(evident)) if len(evident) == 1 else None
            )
            if mark is None:
                raise InputError(
                    f"In column '{name}' of {subject}, the mark in {column.example} could part "
                    "decimals or thousands. Give `decimal`: '.' or ','.",
                    "decimal",
                )
        typed[name] = column.typed(mark)
    return pd.DataFrame(typed, cells.index)
