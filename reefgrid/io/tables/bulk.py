"""The middle of a long CSV file, read by Arrow. Titles, notes and totals are only at its ends."""

import mmap
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv

END_LINES = 1000
_CLOSING_LINES = 20


class Bulk(NamedTuple):
    """Columns of text, for the lines from `first_line` on."""

    first_line: int
    columns: Any


def cut(path: Path, separator: str) -> tuple[bytes, Bulk | None]:
    """The file less its middle, and that middle if each of its lines is a plain row."""
    if path.stat().st_size:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        is_long = re.match(rb"(?:[^\n]*+\n){%d}" % (3 * END_LINES), content)
        if is_long and (parts := _cut(content, separator)):
            return parts
    return path.read_bytes(), None


def _cut(content: mmap.mmap, separator: str) -> tuple[bytes, Bulk] | None:
    start, stop, mark = 0, content.rfind(b"\n") + 1, separator.encode()
    for _ in range(END_LINES):
        start, stop = content.find(b"\n", start) + 1, content.rfind(b"\n", 0, stop - 1) + 1
    head, tail = content[:start], content[stop:]
    has_quotes = content.find(b'"', start, stop) >= 0
    if not _ends_stand_alone(head, tail, mark) or (
        has_quotes and not _quotes_only_enclose(content[start - 1 : stop], mark)
    ):
        return None
    width = content[start : content.find(b"\n", start)].count(mark) + 1
    try:
        table = csv.read_csv(
            pa.py_buffer(content)[start:stop],
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            csv.ConvertOptions(column_types={f"f{n}": pa.large_string() for n in range(width)}),
        )
    except pa.ArrowInvalid:  # Reading it line by line will say what is wrong, and where.
        return None
    if has_quotes and len(table) != content[start:stop].count(b"\n"):
        return None
    return head + tail, Bulk(END_LINES + 1, table.columns)


def _ends_stand_alone(head: bytes, tail: bytes, mark: bytes) -> bool:
    filled = [line for line in tail.splitlines() if line.strip(b' \t"' + mark)]
    # Telling a total with no label from data takes every row.
    has_totals = any(line.lstrip(b' "').startswith(mark) for line in filled[-_CLOSING_LINES:])
    is_cut_cleanly = head.count(b'"') % 2 == 0 and head.count(b"\r") == head.count(b"\r\n")
    return is_cut_cleanly and not has_totals and len(filled) >= END_LINES // 2


def _quotes_only_enclose(lines: bytes, mark: bytes) -> bool:
    opening = sum(lines.count(before + b'"') for before in (mark, b"\n"))
    closing = sum(lines.count(b'"' + after) for after in (mark, b"\n", b"\r"))
    return lines.count(b'"') == 2 * opening == 2 * closing
