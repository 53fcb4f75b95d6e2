"""CSV files, written by Arrow on all cores."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task

_ROWS_AT_ONCE = 2**16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _text(column: pd.Series) -> Any:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    text = column.astype(str).where(column.notna())
    is_formula = text.str.startswith(_FORMULA_STARTS, na=False)
    if is_formula.any() and column.dtype.kind == "O":
        is_formula &= column.astype(object).map(type).map(lambda kind: issubclass(kind, str))
        text = text.mask(is_formula, "'" + text)
    return pa.array(text, pa.string(), from_pandas=True)


def _column(column: pd.Series) -> Any:
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True) if column.hasnans else pa.array(column.to_numpy())
    if column.dtype.kind == "M" and column.dt.tz is None and column.equals(column.dt.normalize()):
        return pa.array(column).cast(pa.date32())
    return _text(column)


def write_csv(plain: pd.DataFrame, path: Path) -> None:
    names = _text(pd.Series(plain.columns, dtype=object))
    columns = run_tasks(Task(_column, column) for _, column in plain.items())
    table = pa.Table.from_arrays(list(columns), names.to_pylist())
    texts = [names, *(column for column in table.columns if column.type == pa.string())]
    needs_quotes = any(
        compute.any(compute.match_substring_regex(x, '[",\r\n]')).as_py() for x in texts
    )
    quoting = "needed" if needs_quotes else "none"
    if table.num_columns == 1 and table.column(0).null_count:  # Or its gaps would be blank lines.
        table, quoting = table.cast(pa.schema([(names[0].as_py(), pa.string())])), "needed"
        table = table.set_column(0, table.field(0), table.column(0).fill_null(""))

    def lines(start: int) -> Any:
        content, rows = pa.BufferOutputStream(), table.slice(start, _ROWS_AT_ONCE)
        style = {"quoting_style": quoting, "quoting_header": quoting}
        csv.write_csv(rows, content, csv.WriteOptions(include_header=start == 0, **style))
        return content.getvalue()

    starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
    with path.open("wb") as file:
        file.writelines(run_tasks(Task(lines, start) for start in starts))
