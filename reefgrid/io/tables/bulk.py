"""The middle of a long CSV file, read by Arrow.

Titles, notes and totals are only ever at its ends.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

END_LINES = 1000
_CLOSING_LINES = 20


class Bulk(NamedTuple):
    """Columns of text, for the lines from `first_line` on."""

    first_line: int
    columns: Any


def cut(content: bytes, separator: str) -> tuple[bytes, Bulk | None]:
    """The file less its middle, and that middle if each of its lines is a plain row."""
    breaks = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    if breaks.size < 3 * END_LINES:
        return content, None
    start, stop, mark = breaks[END_LINES - 1], breaks[-END_LINES], separator.encode()
    head, tail = content[:start], content[stop:]
    filled = [line for line in tail.splitlines() if line.strip(b' \t"' + mark)]
    # Telling a total with no label from data takes every row.
    has_totals = any(line.lstrip(b' "').startswith(mark) for line in filled[-_CLOSING_LINES:])
    if (
        has_totals
        or len(filled) < END_LINES // 2
        or head.count(b'"') % 2
        or head.count(b"\r") > head.count(b"\r\n")
    ):
        return content, None
    if quotes := content.count(b'"', start, stop):
        opening = sum(content.count(before + b'"', start - 1, stop) for before in (mark, b"\n"))
        closing = sum(content.count(b'"' + after, start, stop) for after in (mark, b"\n", b"\r"))
        if not quotes == 2 * opening == 2 * closing:
            return content, None
    names = [f"f{number}" for number in range(content.count(mark, start, breaks[END_LINES]) + 1)]
    try:
        table = csv.read_csv(
            pa.py_buffer(content)[start:stop],
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(delimiter=separator, newlines_in_values=bool(quotes)),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:  # Reading it line by line will say what is wrong, and where.
        return content, None
    if len(table) != breaks.size - 2 * END_LINES + 1:
        return content, None
    return head + tail, Bulk(END_LINES + 1, table.columns)
