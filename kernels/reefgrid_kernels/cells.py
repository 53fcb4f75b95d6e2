"""Turning stored values into float32 cells with NaN for nodata."""

import numpy as np

from reefgrid_kernels.jit import Array, kernel


@kernel
def shuffle(values: Array, planes: Array) -> None:
    """Split unsigned integers into (byte, value) planes, least significant first."""
    for byte in range(len(planes)):
        plane, shift = planes[byte], np.uint32(8 * byte)
        for index in range(values.size):
            plane[index] = np.uint32(values[index]) >> shift


@kernel
def unshuffle(planes: Array, out: Array) -> None:
    """Undo HDF5's shuffle: join (byte, value) planes into little-endian unsigned integers."""
    if out.itemsize == 2:
        for index in range(out.size):
            out[index] = planes[0, index] | (np.uint16(planes[1, index]) << np.uint16(8))
        return
    for index in range(out.size):
        out[index] = planes[0, index]
    for byte in range(1, planes.shape[0]):
        shift = np.uint64(8 * byte)
        for index in range(out.size):
            out[index] |= np.uint64(planes[byte, index]) << shift


@kernel
def unpack(
    stored: Array,
    corner: tuple[int, int, int],
    flip_rows: bool,
    scale: float,
    offset: float,
    valid: tuple[float, float],
    fills: tuple[float, float, float],
    out: Array,
    out_corner: tuple[int, int, int],
    shape: tuple[int, int, int],
) -> None:
    """Scale a (step, row, column) box of `stored` into a box of `out`.

    Stored values outside the `valid` range, or equal to one of `fills`, become NaN.
    """
    n_steps, n_rows, n_columns = shape
    for step in range(n_steps):
        for row in range(n_rows):
            stored_row = corner[1] + (n_rows - 1 - row if flip_rows else row)
            source = stored[corner[0] + step, stored_row][corner[2] : corner[2] + n_columns]
            target = out[out_corner[0] + step, out_corner[1] + row][out_corner[2] :]
            for column in range(source.size):
                value = np.float64(source[column])
                usable = (value >= valid[0]) & (value <= valid[1])
                usable &= (value != fills[0]) & (value != fills[1]) & (value != fills[2])
                target[column] = value * scale + offset if usable else np.nan


@kernel
def all_nan(values: Array) -> bool:
    for start in range(0, values.size, 1024):
        run = values[start : start + 1024]
        found = False
        for index in range(run.size):
            found |= not np.isnan(run[index])
        if found:
            return False
    return True
