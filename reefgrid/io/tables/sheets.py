"""CSV files and workbooks as named columns of text, without the titles and totals around them."""

import csv
import datetime
import itertools
import logging
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from reefgrid.errors import InputError, needs_extra, suggest
from reefgrid.io.tables.numbers import MISSING

logger = logging.getLogger(__name__)

_ROWS_INSPECTED = 200
_DATUM = re.compile(r"[-+\u2212]?[.,]?\d[\d.,:/ \xa0TZeE+-]*")
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|mean|average)s?:?", re.IGNORECASE)


class Sheet(NamedTuple):
    """`cells` is text, indexed by line. `units` comes from a row of them under the header."""

    cells: pd.DataFrame
    units: dict[str, str]


def read_csv(path: Path, subject: str, header_row: int | None) -> Sheet:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            start = list(itertools.islice(file, _ROWS_INSPECTED))
            separator = max(",;\t|", key=lambda each: _regularity(start, each))
            reader = csv.reader(itertools.chain(start, file), delimiter=separator, strict=True)
            rows = {0: [""]}
            for row in reader:
                rows[reader.line_num] = row
    except UnicodeDecodeError:
        raise InputError(f"{subject} is not UTF-8 text. Save it as CSV UTF-8.", "path") from None
    except csv.Error as error:
        raise InputError(
            f"{subject} has a stray quote on line {next(reversed(rows)) + 1} or soon after "
            f'({error}). Remove it, or put the text in quotes and write the quote as "".',
            "path",
        ) from None
    return _tidy(rows, subject, header_row)


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines a separator cuts into the same number of fields, and into how many."""
    widths = Counter(len(next(csv.reader([line], delimiter=separator), [])) for line in lines)
    count, width = max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))
    # Decimal commas can be as regular as the true separator, but the reverse is unheard of.
    return count, 0 if separator == "," else width


def read_workbook(path: Path, subject: str, sheet: str | None, header_row: int | None) -> Sheet:
    with needs_extra("tables", "Reading a workbook"):
        from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(path)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
    }
    name = choose_layer([name for name, each in sheets.items() if each.height], sheet, subject)
    rows = sheets[name].to_python(skip_empty_area=False)
    return _tidy({n: [*map(_as_text, row)] for n, row in enumerate(rows, 1)}, subject, header_row)


def choose_layer(names: list[str], wanted: str | None, subject: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = (
        f"has no layer or sheet '{wanted}'" if wanted else f"has {len(names)} layers or sheets"
    )
    raise InputError(f"{subject} {problem}. Give `layer`. {suggest(wanted or '', names)}", "layer")


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _holds_data(row: list[str]) -> bool:
    return any(_DATUM.fullmatch(cell.strip()) for cell in row)


def _find_header(rows: dict[int, list[str]]) -> int:
    """The line of the fullest row of words above the first row of data."""
    start = dict(itertools.islice(rows.items(), _ROWS_INSPECTED))
    counts = sorted(count for count in map(_filled, start.values()) if count)
    usual = counts[3 * len(counts) // 4]
    above: list[int] = []
    for line, row in start.items():
        if _filled(row) > usual / 2 and _holds_data(row):
            words = [each for each in above if _filled(start[each]) >= _filled(row) / 2]
            if not words:  # So this row is a header that holds numbers, such as years.
                return line
            # A blank line parts a block of metadata from the table.
            parting = max(
                each
                for each in [0, *above]
                if each < words[-1] and not _filled(start.get(each, []))
            )
            return max((x for x in words if x > parting), key=lambda each: _filled(start[each]))
        above.append(line)
    return next(line for line, row in start.items() if _filled(row) > usual / 2)


def _tidy(rows: dict[int, list[str]], subject: str, header_row: int | None) -> Sheet:
    if not any(map(_filled, rows.values())):
        raise InputError(f"{subject} is empty. It needs a row of column names.", "path")
    first = header_row or _find_header(rows)
    if not _filled(header := rows.get(first, [])):
        raise InputError(f"Line {first} of {subject} is empty. Correct `header_row`.", "header_row")
    if any(_filled(row) for line, row in rows.items() if line < first):
        logger.info("%s: the column names are taken from line %d.", subject, first)
    body = {line: row for line, row in rows.items() if line > first and "".join(row).strip()}
    while body and _is_footer(body[last := next(reversed(body))], header):
        logger.warning(
            "%s: left out line %d, '%s', as a total or a note.", subject, last, body.pop(last)[0]
        )
    width = max(index + 1 for index, name in enumerate(header) if name.strip())
    for line, row in body.items():
        if len(row) != len(header) and (len(row) < width or _filled(row[len(header) :])):
            raise InputError(
                f"Line {line} of {subject} has {len(row)} values, but its header, line {first}, "
                f"has {len(header)}. Mend the line, or give the true `header_row`.",
                "path",
            )
    cells = pd.DataFrame(list(body.values()), list(body), dtype=object).reindex(
        columns=range(len(header))
    )
    columns: dict[str, Any] = {}
    for index, name in enumerate(_clean(pd.Series(header, dtype=str))):
        column = _clean(cells[index].fillna("").astype(str))
        if name in columns:
            raise InputError(f"{subject} has more than one column '{name}'. Rename one.", "path")
        if name or (column != "").any():
            columns[name or f"column_{index + 1}"] = column
    return _without_units_row(pd.DataFrame(columns), subject)


def _clean(text: pd.Series) -> pd.Series:
    """Text that looks the same is the same, so that tests and joins on it work."""
    return text.str.normalize("NFC").str.replace("\xa0", " ").str.strip()


def _is_footer(row: list[str], header: list[str]) -> bool:
    is_note = (
        len(header) > 2
        and _filled(row) == _filled(row[:1])
        and (len(row) == 1 or " " in row[0].strip())
    )
    return is_note or bool(_SUMMARY.fullmatch(next(cell for cell in row if cell.strip()).strip()))


def _without_units_row(cells: pd.DataFrame, subject: str) -> Sheet:
    """A first row of words that stand over columns of numbers gives their units."""
    if len(cells) < 2 or _holds_data(cells.iloc[0].tolist()):
        return Sheet(cells, {})
    units = {name: text for name, text in cells.iloc[0].items() if text.lower() not in MISSING}
    below = ([x for x in cells[name].iloc[1:20] if x.lower() not in MISSING] for name in units)
    if not any(values and all(map(_DATUM.fullmatch, values)) for values in below):
        return Sheet(cells, {})
    logger.info("%s: line %d is taken as the columns' units.", subject, cells.index[0])
    return Sheet(cells.iloc[1:], {name: text.strip("()[]") for name, text in units.items()})
