"""How closely two rasters agree."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.units import UNLABELLED_KELVIN_ABOVE, same_units, temperature_scale
from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import survey
from reefgrid.spatial.regridding import RegridMethod, regridded
from reefgrid.temporal.reductions import refuse_angles
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import common_grid, in_step
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels import moments
from reefgrid_kernels.jit import Array

_COLUMNS = ("n", "r", "rmse", "bias", "mean_normalised_bias")


@operation
@rehearsed
def compare(
    raster: Raster,
    reference: Raster,
    *,
    like: Raster | None = None,
    method: RegridMethod | None = None,
) -> Table:
    """One row on how a raster departs from a reference, where both have a value. Computes at once.

    It holds the count `n`, Pearson's `r`, the `rmse`, the `bias` (raster minus reference), and the
    `mean_normalised_bias`: the mean of each difference divided by the reference. Temperatures are
    compared in °C, and time series on the dates that they share.

    Parameters
    ----------
    raster, reference
        In the same units, or in Celsius and kelvin.
    like
        A raster on whose grid to compare them. Needed if theirs differ.
    method
        As for `regrid`.
    """
    pair = _aligned(raster, reference, like, method)
    if is_rehearsing():
        return _table(pair, np.zeros(len(_COLUMNS)))
    # By value, since a spread or a difference of kelvins is labelled as they are.
    has_temperatures = any(temperature_scale(each.meaning.units) for each in pair)
    kelvin_above = UNLABELLED_KELVIN_ABOVE if has_temperatures else np.inf
    per_block = functools.partial(_moments, kelvin_above)
    (scores,) = survey(pair, per_block, _scores, "compare", kelvin_above)
    if not scores[0]:
        message = f"'{pair[0]}' and '{pair[1]}' have no cell where both have a value."
        raise InputError(f"{message} Check their extents and nodata.", "reference")
    return _table(pair, scores)


def _aligned(raster: Any, reference: Any, like: Any, method: Any) -> list[Layer]:
    pair = [as_layer(raster, "raster"), as_layer(reference, "reference")]
    for layer in pair:
        refuse_angles(layer)
    first, second = (each.meaning for each in pair)
    are_temperatures = temperature_scale(first.units) and temperature_scale(second.units)
    units_differ = first.units and second.units and not same_units(first.units, second.units)
    if units_differ and not are_temperatures:
        message = f"'{pair[0]}' is in '{first.units}', but '{pair[1]}' is in '{second.units}'."
        raise InputError(f"{message} Convert one with `calc`.", "reference")
    if {first.positive, second.positive} == {"up", "down"}:
        raise InputError(
            "One raster holds heights, and the other depths. Negate one with `calc`.", "reference"
        )
    if like is not None:
        pair = [regridded(each, as_layer(like, "like").grid, method) for each in pair]
    common_grid({"raster": pair[0], "reference": pair[1]}, "Give `like`: the grid to compare on.")
    return in_step(pair)


def _moments(
    kelvin_above: float, window: Window, steps: Array, raster: Array, reference: Array
) -> Any:
    return moments.paired(blocks.by_step(raster), blocks.by_step(reference), kelvin_above)


def _scores(each: Iterable[Any]) -> list[Array]:
    """Pool the blocks' moments about their common means."""
    parts = np.reshape(list(each), (-1, 7))
    counts = parts[:, 0]
    means = parts[:, 1:3]
    xx, xy, yy, normalised = parts[:, 3:].sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        n = counts.sum()
        mean = counts @ means / n
        (between_xx, between_xy), (_, between_yy) = (means - mean).T * counts @ (means - mean)
        xx, xy, yy = xx + between_xx, xy + between_xy, yy + between_yy
        bias = mean[0] - mean[1]
        rmse = np.sqrt(max(xx - 2 * xy + yy, 0) / n + bias**2)
        scores = np.array([n, xy / np.sqrt(xx * yy), rmse, bias, normalised / n])
    return [np.where(np.isfinite(scores), scores, np.nan)]


def _table(pair: list[Layer], scores: Array) -> Table:
    import pandas as pd

    table = pd.DataFrame([scores], columns=_COLUMNS).astype({"n": int})
    table.attrs["files"] = sorted(pair[0].files | pair[1].files)
    return table
