"""CSV files and workbooks as named columns of text."""

import csv
import datetime
import io
import itertools
from collections import Counter
from pathlib import Path
from typing import Any

from reefgrid.errors import InputError, needs_extra, suggest
from reefgrid.io.tables import bulk
from reefgrid.io.tables.layout import ROWS_INSPECTED, Sheet, tidy
from reefgrid.io.tables.room import require_room


def read_csv(path: Path, subject: str, header_row: int | None) -> Sheet:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            start = list(itertools.islice(file, ROWS_INSPECTED))
        separator = max(",;\t|", key=lambda each: _regularity(start, each))
        size, sample = path.stat().st_size, "".join(start)
        count = size * len(start) // max(len(sample), 1)
        require_room(subject, count, sample.count(separator) // max(len(start), 1) + 1, size)
        ends, middle = bulk.cut(path, separator)
        lines = io.StringIO(ends.decode("utf-8-sig"), newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        rows, skipped = {0: [""]}, len(middle.columns[0]) if middle else 0
        for row in reader:
            rows[reader.line_num + skipped * (reader.line_num > bulk.END_LINES)] = row
    except UnicodeDecodeError:
        raise InputError(f"{subject} is not UTF-8 text. Save it as CSV UTF-8.", "path") from None
    except csv.Error as error:
        raise InputError(
            f"{subject} has a stray quote on line {next(reversed(rows)) + 1} or soon after "
            f'({error}). Remove it, or put the text in quotes and write the quote as "".',
            "path",
        ) from None
    return tidy(rows, subject, header_row, middle)._replace(favours_points=separator == ",")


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
    merges = path.suffix.lower() != ".ods"
    sheets = {x: book.get_sheet_by_name(x, load_merged_cells=merges) for x in book.sheet_names}
    name = choose_layer([name for name, each in sheets.items() if each.height], sheet, subject)
    require_room(subject, sheets[name].height, sheets[name].width, 0)
    rows = sheets[name].to_python(skip_empty_area=False)
    # A cell merged down a column, such as a site over its transects, holds for each of its rows.
    for (top, left), (bottom, right) in (merges and sheets[name].merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1] if left == right and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    return tidy({n: [*map(_as_text, row)] for n, row in enumerate(rows, 1)}, subject, header_row)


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
