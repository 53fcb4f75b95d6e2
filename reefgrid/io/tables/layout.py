"""Finding the table in rows of text: under any titles, and above any totals and notes."""

import itertools
import logging
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from reefgrid.errors import InputError
from reefgrid.io.tables.bulk import Bulk
from reefgrid.io.tables.numbers import MISSING, parse_numbers
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task

logger = logging.getLogger(__name__)

ROWS_INSPECTED = 200
_DATUM = re.compile(r"[-+\u2212]?[.,]?\d[\d.,:/ \xa0TZeE+-]*")
_SUMMARY = re.compile(
    r"((grand |sub)?(total|sum|mean|average|median)s?|s\.?[de]\.?|min|max|n)(\W.*)?", re.I
)
_NOTE = re.compile(r"(notes?|source|credit)\b|[*#]", re.I)
_UNIT = re.compile(
    r"[(\[].*[)\]]|(°|deg|decimal deg).*|[cmk]?m[23²³]?|ft|met(re|er)s?|feet|%|percent|unitless"
    r"|count|utc|psu|ppt|ntu|[ck]|celsius|kelvin|days?|hours?|[kmµu]?g"
    r"|[a-zµ]{1,4}(/[a-z]{1,3}\d?| [a-z]{1,3}[-^*]+\d)|y{2,4}[-/a-z]*|[dm]{2}[-/][-/a-z]*",
    re.I,
)
Rows = dict[int, list[str]]


class Sheet(NamedTuple):
    """`cells` is text, indexed by line. `units` comes from a row of them under the header."""

    cells: pd.DataFrame
    units: dict[str, str]
    favours_points: bool = True


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _holds_data(row: list[str]) -> bool:
    return any(_DATUM.fullmatch(cell.strip()) for cell in row)


def _find_header(rows: Rows, subject: str) -> int:
    """The first line that is about as full as the data, and is not metadata."""
    start = dict(itertools.islice(rows.items(), ROWS_INSPECTED))
    counts = sorted(count for count in map(_filled, start.values()) if count)
    usual = counts[3 * len(counts) // 4]
    written = [line for line, row in start.items() if _filled(row)]
    for line, below in itertools.zip_longest(written, written[1:]):
        row = start[line]
        # R and pandas leave the column of row names unnamed.
        named = _filled(row) + (not row[0].strip() and _filled(row) == len(row) - 1)
        if named < 0.7 * usual or row[0].strip().endswith(":") or row[0].startswith("sep="):
            continue
        is_parted = below is not None and below > line + 1
        if is_parted and _filled(start[below]) >= usual and _heads_numbers(start, below):
            continue
        dates_or_values = [
            x for x in map(str.strip, row) if _DATUM.fullmatch(x) and not re.fullmatch(r"\d{4}", x)
        ]
        if line == written[0] or not dates_or_values:
            return line
        break
    raise InputError(
        f"Cannot tell which line of {subject} names the columns. Give `header_row`.", "header_row"
    )


def _heads_numbers(rows: Rows, line: int) -> bool:
    words = [cell.strip().lower() for cell in rows[line]]
    return (
        not _holds_data(words) and not MISSING & set(words) and _holds_data(rows.get(line + 1, []))
    )


def tidy(rows: Rows, subject: str, header_row: int | None, bulk: Bulk | None = None) -> Sheet:
    if not any(map(_filled, rows.values())):
        raise InputError(f"{subject} is empty. It needs a row of column names.", "path")
    first = header_row or _find_header(rows, subject)
    if not _filled(header := rows.get(first, [])):
        raise InputError(f"Line {first} of {subject} is empty. Correct `header_row`.", "header_row")
    if any(_filled(row) for line, row in rows.items() if line < first):
        logger.info("%s: the column names are taken from line %d.", subject, first)
    body = {line: row for line, row in rows.items() if line > first and "".join(row).strip()}
    while body and _is_footer(body, len(header)):
        line, row = body.popitem()
        message = "%s: left out line %d, '%s', as a total or a note."
        logger.warning(message, subject, line, " ".join(row).strip()[:40])
    if bulk and (len(bulk.columns) != len(header) or first >= bulk.first_line):
        middle = zip(*(column.to_pylist() for column in bulk.columns), strict=True)
        whole = rows | dict(enumerate(map(list, middle), bulk.first_line))
        return tidy(dict(sorted(whole.items())), subject, header_row)
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    for line, row in body.items():
        if len(row) != len(header) and (len(row) < width or _filled(row[len(header) :])):
            raise InputError(
                f"Line {line} of {subject} has {len(row)} values, but its header, line {first}, "
                f"has {len(header)}. Mend the line, or give the true `header_row`.",
                "path",
            )
    return _without_units_row(_as_columns(header, body, bulk, subject), subject)


def _as_columns(header: list[str], body: Rows, bulk: Bulk | None, subject: str) -> pd.DataFrame:
    """The rows that hold anything, indexed by their lines."""
    lines = np.array(list(body), int)
    at = np.searchsorted(lines, bulk.first_line) if bulk else 0
    if bulk:
        lines = np.insert(lines, at, bulk.first_line + np.arange(len(bulk.columns[0])))

    def column_at(index: int) -> pd.Series:
        cells = [row[index] if index < len(row) else "" for row in body.values()]
        return _clean([cells[:at], *(bulk.columns[index].chunks if bulk else ()), cells[at:]])

    columns: dict[str, Any] = {}
    is_filled = np.zeros(len(lines), bool)
    cleaned = list(run_tasks(Task(column_at, index) for index in range(len(header))))
    for number, (name, column) in enumerate(zip(_clean([header]), cleaned, strict=True), 1):
        if name in columns:
            raise InputError(f"{subject} has more than one column '{name}'. Rename one.", "path")
        if name or (column != "").any():
            columns[name or f"column_{number}"] = column
        if not is_filled.all():
            is_filled |= (column != "").to_numpy()
    table = pd.DataFrame(columns, copy=False).set_axis(lines)
    return table if is_filled.all() else table[is_filled]


def _clean(pieces: list[Any]) -> pd.Series:
    """Text that looks the same is the same, so that tests and joins on it work."""
    cells = pa.chunked_array([pa.array(piece, pa.large_string()) for piece in pieces])
    # As signed bytes, whatever is not ASCII is below zero.
    lowest = min(np.frombuffer(x.buffers()[2], np.int8).min(initial=127) for x in cells.chunks)
    text = pd.Series(pd.array(cells, dtype=str), copy=False)
    if lowest < 0:
        text = text.str.normalize("NFC").str.replace("\xa0", " ")
    return text if lowest > ord(" ") else text.str.strip()


def _is_footer(body: Rows, width: int) -> bool:
    """Whether the last row is a note, or a summary that has a label and then only numbers."""
    last, *earlier = itertools.islice(reversed(body), 2)
    first, *rest = (cell.strip() for cell in body[last] if cell.strip())
    if not rest and width > 1 and not _DATUM.fullmatch(first):
        is_parted = bool(earlier) and earlier[0] < last - 1 and " " in first
        return len(body[last]) == 1 or is_parted or bool(_NOTE.match(first))
    if not body[last][0].strip() and len(body) > 2 and _adds_up(body):
        return True
    if not (rest and _SUMMARY.fullmatch(first) and all(map(_DATUM.fullmatch, rest))):
        return False
    # N, SE and Average are also sites and grades. A summary leaves a label empty, or says Total.
    is_evident = re.match(r"(grand |sub)?total|sum\b|mean\b|sd\b", first, re.I)
    words_above = (
        sum(not _DATUM.fullmatch(x.strip()) for x in body[earlier[0]] if x.strip())
        if earlier
        else 0
    )
    return bool(is_evident) or (words_above > 1 and _filled(body[last]) < width)


def _adds_up(body: Rows) -> bool:
    *rows, last = body.values()
    filled = [index for index, cell in enumerate(last) if cell.strip()]
    columns = (
        parse_numbers(
            pd.Series([row[i] if i < len(row) else "" for row in (*rows, last)], dtype=str)
        )
        for i in filled
    )
    return len(filled) > 1 and all(
        x.iloc[-1] and np.isclose(x.iloc[:-1].sum(), x.iloc[-1]) for x in columns
    )


def _without_units_row(cells: pd.DataFrame, subject: str) -> Sheet:
    """A first row of nothing but units, some of them over numbers."""
    if len(cells) < 2:
        return Sheet(cells, {})
    units = {name: text for name, text in cells.iloc[0].items() if text.lower() not in MISSING}
    over_numbers = any(_holds_data(cells[name].iloc[1:20].tolist()) for name in units)
    # ERDDAP writes 1 for a pure number, but beside a short name it may as well be data.
    others = [text for text in units.values() if text != "1" or "UTC" not in units.values()]
    if not over_numbers or not all(map(_UNIT.fullmatch, others)):
        return Sheet(cells, {})
    logger.warning("%s: line %d is taken as the columns' units.", subject, cells.index[0])
    return Sheet(cells.iloc[1:], {name: text.strip("()[]") for name, text in units.items()})
