"""Blocks: (step, row, column) float32 arrays with NaN for nodata. A static layer has one step."""

import math

import numpy as np

from reefgrid.grid.window import Window
from reefgrid.tiling.buffers import allocate
from reefgrid_kernels import cells
from reefgrid_kernels.jit import Array


def constant(value: float, shape: tuple[int, ...]) -> Array:
    """A read-only block that takes no memory."""
    return np.broadcast_to(np.float32(value), shape)


def empty(shape: tuple[int, ...]) -> Array:
    """A block known to be all nodata, which operations pass on without computing."""
    return constant(np.nan, shape)


def is_empty(block: Array) -> bool:
    return not any(block.strides) and block.size > 0 and math.isnan(block.flat[0])


def mark_if_empty(block: Array) -> Array:
    return empty(block.shape) if cells.all_nan(block.reshape(-1)) else block


def dense(block: Array) -> Array:
    """The one array layout that kernels are compiled for."""
    flags = block.flags
    return block if flags.c_contiguous and flags.writeable else block.copy()


def by_step(block: Array) -> Array:
    """A block as dense (step, cell) rows."""
    return dense(block).reshape(block.shape[0], math.prod(block.shape[1:]))


def block_bytes(n_steps: int, window: Window) -> int:
    return 4 * n_steps * window.size


def assemble(shape: tuple[int, int, int], places: list[Window], *pieces: Array) -> Array:
    """One block from pieces that do not overlap, and nodata between them."""
    filled = [(at, piece) for at, piece in zip(places, pieces, strict=True) if not is_empty(piece)]
    if not filled:
        return empty(shape)
    out = allocate(shape)
    if sum(piece.size for _, piece in filled) < out.size:
        out.fill(np.nan)
    for place, piece in filled:
        out[:, *place.slices] = piece
    return mark_if_empty(out)


def join_steps(*blocks: Array) -> Array:
    if all(map(is_empty, blocks)):
        return empty((sum(map(len, blocks)), *blocks[0].shape[1:]))
    return np.concatenate(blocks)
