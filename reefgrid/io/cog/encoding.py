"""Compressing cells into a COG's blocks and overviews. Pure, so that any worker can do it."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import deflate
import numpy as np
from isal import isal_zlib

from reefgrid.errors import InputError
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid_kernels import blocks as kernels
from reefgrid_kernels.jit import Array

OVERVIEW_METHODS = {"average": kernels.AVERAGE, "nearest": kernels.NEAREST, "mode": kernels.MODE}
_NO_VALUES = (0.0, np.inf, -np.inf, 0.0, 0.0)


class Block(NamedTuple):
    """A finished block. `data` is None if it is all nodata; `summary` is for level 0 only."""

    step: int
    level: int
    number: int
    data: bytes | None
    summary: tuple[float, ...] | None


class Fragment(NamedTuple):
    """Cells that fill only part of their block, and must wait for the rest."""

    step: int
    level: int
    number: int
    window: Window
    values: Array


@dataclass(frozen=True)
class Encoding:
    """How one output's cells are stored. Level 0 is full size, and each level halves the last."""

    name: str
    height: int
    width: int
    dtype: str
    nodata: float
    scale: float
    overviews: str
    # Whether an integer dtype was asked for, so that fractions may be rounded.
    rounds: bool
    # The classes to count. Their counts follow the five numbers of each block's summary.
    codes: tuple[int, ...] = ()

    @property
    def is_float(self) -> bool:
        return self.dtype == "float32"

    @functools.cached_property
    def levels(self) -> list[Window]:
        levels = [Window(0, self.height, 0, self.width)]
        while max(levels[-1].shape) > 512:
            levels.append(_halved(levels[-1]))
        return levels

    @functools.cached_property
    def side(self) -> int:
        # Validators take a tall image that is exactly one block wide for a striped one.
        avoided = {level.right for level in self.levels if level.bottom > 512}
        side = next(side for side in (512, 256, 384) if side not in avoided)
        return min(side, -(-max(self.height, self.width) // 16) * 16)

    def blocks_across(self, level: int) -> tuple[int, int]:
        height, width = self.levels[level].shape
        return -(-height // self.side), -(-width // self.side)

    def block_window(self, level: int, number: int) -> Window:
        row, column = divmod(number, self.blocks_across(level)[1])
        first = Window(0, self.side, 0, self.side)
        return first.shift(row * self.side, column * self.side) & self.levels[level]

    @functools.cached_property
    def empty_block(self) -> bytes:
        nothing = np.full((1, 1), np.nan, np.float32)
        return bytes(deflate.zlib_compress(self.filtered(nothing, Window(0, 1, 0, 1)), 6))

    def encode(self, window: Window, steps: Array, block: Array) -> list[Block | Fragment]:
        """Everything that one tile gives to the file."""
        return [
            part
            for step, frame in zip(steps.tolist(), block, strict=True)
            for part in self.encode_level(step, 0, window, self._to_stored(frame))
        ]

    def encode_level(
        self, step: int, level: int, window: Window, values: Array
    ) -> Iterator[Block | Fragment]:
        is_empty = blocks.is_empty(values)
        values = values if is_empty else blocks.dense(values)
        rows = range(window.top // self.side, (window.bottom - 1) // self.side + 1)
        columns = range(window.left // self.side, (window.right - 1) // self.side + 1)
        whole: Window | None = None
        for row, column in itertools.product(rows, columns):
            number = row * self.blocks_across(level)[1] + column
            block = self.block_window(level, number)
            box = (block & window).within(window)
            if box.shape == block.shape:
                whole = block | (whole or block)
                yield Block(step, level, number, *self._compress(values, box, level, is_empty))
            elif not is_empty:
                yield Fragment(step, level, number, block & window, values[box.slices].copy())
        if whole is not None and level + 1 < len(self.levels):
            half = _halved(whole)
            smaller = blocks.empty(half.shape) if is_empty else np.empty(half.shape, np.float32)
            if not is_empty:
                method = OVERVIEW_METHODS[self.overviews]
                kernels.halve(values, _plain(whole.within(window)), method, smaller)
            yield from self.encode_level(step, level + 1, half, smaller)

    def _compress(
        self, values: Array, box: Window, level: int, is_empty: bool
    ) -> tuple[bytes | None, tuple[float, ...] | None]:
        summary: tuple[Any, ...] | None = None
        if level == 0:
            summary = _NO_VALUES if is_empty else kernels.summarise(values, _plain(box))
            low, high = summary[1:3]
            summary += tuple(
                np.count_nonzero(values[box.slices] == x) if low <= x <= high else 0
                for x in self.codes
            )
        if is_empty or (not summary[0] if summary else np.isnan(values[box.slices]).all()):
            return None, summary
        return isal_zlib.compress(self.filtered(values, box), 1), summary

    def filtered(self, values: Array, box: Window) -> Array:
        """A padded block, differenced along its rows so that it compresses."""
        if self.is_float:
            out = np.empty((self.side, 4 * self.side), np.uint8)
            nodata_bits = np.float32(self.nodata).view(np.uint32)
            kernels.predict_floats(values.view(np.uint32), _plain(box), nodata_bits, out)
            return out
        out = np.empty((self.side, self.side), self.dtype)
        kernels.predict_integers(values, _plain(box), float(self.nodata), out)
        return out

    def _to_stored(self, frame: Array) -> Array:
        """The numbers that the file will hold, refusing any that it cannot."""
        if blocks.is_empty(frame) or (self.is_float and np.isnan(self.nodata)):
            return frame
        if self.is_float:
            if not (unfit := frame[frame == np.float32(self.nodata)]).size:
                return frame
        else:
            limits, stored = np.iinfo(self.dtype), allocate(frame.shape)
            ends = float(limits.min), float(limits.max)

            def fits(values: Array) -> bool:
                rules = float(self.scale), ends, float(self.nodata), self.rounds
                return kernels.to_whole(values, *rules, stored.reshape(-1))

            if fits(unfit := blocks.dense(frame).reshape(-1)):
                return stored
            while unfit.size > 1:  # Halve it down to the first value at fault.
                first, second = np.array_split(unfit, 2)
                unfit = second if fits(first) else first
        raise InputError(
            f"{self.name} has the value {unfit[0]:g}, which {self.dtype} with scale "
            f"{self.scale:g} and nodata {self.nodata:g} cannot hold. Change one of the three.",
            about=self.name,
        )


def _halved(window: Window) -> Window:
    return Window(window.top // 2, -(-window.bottom // 2), window.left // 2, -(-window.right // 2))


def _plain(window: Window) -> tuple[int, int, int, int]:
    """numba types a plain tuple far quicker than a named one."""
    return window.top, window.bottom, window.left, window.right
