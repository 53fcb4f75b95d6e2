"""Rectangles of cells, and ways of cutting a grid into them."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reefgrid_kernels.jit import Array


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded. May leave the grid."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def corner(self) -> tuple[int, int]:
        return self.top, self.left

    def grow(self, rows: int, columns: int) -> Window:
        return Window(
            self.top - rows, self.bottom + rows, self.left - columns, self.right + columns
        )

    def shift(self, rows: int, columns: int) -> Window:
        return Window(
            self.top + rows, self.bottom + rows, self.left + columns, self.right + columns
        )

    def __and__(self, other: Window) -> Window:
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, min(self.bottom, other.bottom), left, min(self.right, other.right))

    def __or__(self, other: Window) -> Window:
        top, left = min(self.top, other.top), min(self.left, other.left)
        return Window(top, max(self.bottom, other.bottom), left, max(self.right, other.right))

    def halves(self) -> tuple[Window, Window]:
        """Cut across the longer side."""
        row, column = (self.top + self.bottom) // 2, (self.left + self.right) // 2
        if self.shape[0] >= self.shape[1]:
            return self._replace(bottom=row), self._replace(top=row)
        return self._replace(right=column), self._replace(left=column)

    def within(self, outer: Window) -> Window:
        """The same cells, counted from the corner of `outer`."""
        return self.shift(-outer.top, -outer.left)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def boxes_in(boxes: Array, window: Window) -> tuple[Array, Array]:
    """Which of many windows, given as rows of four, meet one; and the cells that they share."""
    cut = np.clip(boxes, np.repeat(window.corner, 2), np.repeat((window.bottom, window.right), 2))
    meeting = np.flatnonzero((cut[:, 1] > cut[:, 0]) & (cut[:, 3] > cut[:, 2]))
    return meeting, cut[meeting]


def enclosing(boxes: Array) -> Window | None:
    if not boxes.size:
        return None
    top, _, left, _ = boxes.min(axis=0).tolist()
    _, bottom, _, right = boxes.max(axis=0).tolist()
    return Window(top, bottom, left, right)


class Chunking(NamedTuple):
    """Chunks of `steps` x `rows` x `columns`, one of which has its corner at (`top`, `left`)."""

    steps: int
    rows: int
    columns: int
    top: int = 0
    left: int = 0

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    def shift(self, rows: int, columns: int) -> Chunking:
        return self._replace(top=self.top + rows, left=self.left + columns)

    def tiles(self, window: Window, cells: int, whole: bool = False) -> Iterator[Window]:
        """Tiles of about `cells` that cover `window`, row by row, cut to it unless `whole`.

        A tile is a whole number of chunks, or an even share of one. The tiles lie where they do
        whatever the window.
        """
        row_span, column_span, row_parts, column_parts = self.rows, self.columns, 1, 1
        while 2 * row_span * column_span <= cells:
            if column_span <= row_span:
                column_span *= 2
            else:
                row_span *= 2
        while row_span * column_span > cells * row_parts * column_parts:
            if row_span * column_parts >= column_span * row_parts:
                row_parts *= 2
            else:
                column_parts *= 2
        rows = _cuts(window.top, window.bottom, self.top, row_span, row_parts)
        columns = _cuts(window.left, window.right, self.left, column_span, column_parts)
        for (top, bottom), (left, right) in itertools.product(rows, columns):
            tile = Window(top, bottom, left, right)
            yield tile if whole else tile & window


def _cuts(start: int, stop: int, origin: int, span: int, parts: int) -> list[tuple[int, int]]:
    first = (start - origin) * parts // span
    last = -((origin - stop) * parts // span)
    edges = [origin + index * span // parts for index in range(first, last + 2)]
    return [(a, b) for a, b in itertools.pairwise(edges) if max(a, start) < min(b, stop)]
