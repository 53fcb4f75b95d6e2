"""Tables are held whole, so one that would pass the memory limit is refused beforehand."""

from reefgrid.tiling.budget import require_memory

# Measured, over reading, sampling and writing. Points and cells of text are Python objects.
_BYTES_PER_ROW = 600
_BYTES_PER_TEXT_CELL = 150
_BYTES_PER_TYPED_CELL = 40
_BYTES_PER_WORKSHEET_CELL = 250


def require_room(subject: str, rows: int, columns: int, text_bytes: int | None = None) -> None:
    per_cell = _BYTES_PER_TYPED_CELL if text_bytes is None else _BYTES_PER_TEXT_CELL
    needed = rows * (_BYTES_PER_ROW + columns * per_cell) + 2 * (text_bytes or 0)
    require_memory(f"{subject}, with about {rows} rows,", needed, "or split the table")


def require_room_for_workbook(cells: int) -> None:
    require_memory("The workbook", cells * _BYTES_PER_WORKSHEET_CELL, "or write a .csv")
