"""The Benthic Terrain Modeler's zones."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.terrain.surface import Positive, SignCheck, signed
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, common_grid
from reefgrid.tiling.operation import Raster, Table, as_layer, operation
from reefgrid_kernels.jit import Array

_MEASURES = ("BroadBPI", "FineBPI", "Slope", "Depth")


@operation
def benthic_zones(
    dictionary: Table,
    *,
    broad_bpi: Raster,
    fine_bpi: Raster,
    slope: Raster,
    elevation: Raster,
    positive: Positive | None = None,
) -> Layer:
    """Classify the seabed by a Benthic Terrain Modeler dictionary. The first row that fits wins.

    A cell that fits none is 0. As in that program, a bound that stands alone includes its own
    value, and a pair of bounds excludes both.

    Parameters
    ----------
    dictionary
        A table with `Class`, `Zone`, and a `_Lower` and an `_Upper` column for each of `BroadBPI`,
        `FineBPI`, `Slope` and `Depth`. Depths are in the raster's unit: below the surface, or
        heights if any bound is negative.
    broad_bpi, fine_bpi
        From `standardised_bpi`.
    slope
        In degrees.
    elevation, positive
        As for `aspect`.
    """
    codes, names, bounds = _rules(dictionary)
    layers = {
        "broad_bpi": as_layer(broad_bpi, "broad_bpi"),
        "fine_bpi": as_layer(fine_bpi, "fine_bpi"),
        "slope": as_layer(slope, "slope"),
        "elevation": signed(elevation, positive),
    }
    _check_measures(layers)
    check = SignCheck(layers["elevation"]) if np.isfinite(bounds[:, -1]).any() else None
    sign = np.float32((check.sign if check else 1) * (1 if (bounds[:, -1] < 0).any() else -1))

    def classify(window: Window, *measures: Array) -> Array:
        if check:
            check(measures[-1])
        return _first_fit(codes, bounds, np.broadcast_arrays(*measures[:-1], sign * measures[-1]))

    labels = dict(zip([0, *codes.tolist()], ["Unclassified", *names], strict=True))
    meaning = Meaning(
        "benthic_zones", None, "Benthic zones", "classes", labels=tuple(sorted(labels.items()))
    )
    layer = Mapped(
        classify, list(layers.values()), meaning, identity=digest(codes, bounds, sign), copies=4
    )
    layer.files |= set(dictionary.attrs.get("files", ()))
    return layer


def _check_measures(layers: dict[str, Layer]) -> None:
    common_grid(layers, "Derive them all from one raster.")
    if layers["slope"].meaning.kind == "angle":
        message = f"'{layers['slope']}' holds bearings."
        raise InputError(f"{message} Give the result of `slope`.", "slope")
    for name in ("broad_bpi", "fine_bpi"):
        if layers[name].meaning.units == "m":
            message = f"'{layers[name]}' is in metres, but a dictionary's bounds are standardised."
            raise InputError(f"{message} Pass it through `standardised_bpi`.", name)


def _first_fit(codes: Array, bounds: Array, measures: Sequence[Array]) -> Array:
    out = np.zeros(measures[0].shape, np.float32)
    for code, row in zip(codes[::-1], bounds[::-1], strict=True):
        fits = np.ones(out.shape, bool)
        for values, (low, high) in zip(measures, row, strict=True):
            if not np.isnan(low):
                fits &= values >= low if np.isnan(high) else values > low
            if not np.isnan(high):
                fits &= values <= high if np.isnan(low) else values < high
        np.copyto(out, np.float32(code), where=fits)
    np.copyto(out, np.nan, where=functools.reduce(np.logical_or, map(np.isnan, measures)))
    return out


def _rules(dictionary: Any) -> tuple[Array, list[str], Array]:
    """Each row's class, its name, and its (measure, lower or upper) bounds."""
    from reefgrid.io.tables.columns import as_table, numeric_column, require_columns

    def plain(name: object) -> str:
        return re.sub(r"[\W_]", "", str(name).lower())

    sides = [f"{measure}_{side}" for measure in _MEASURES for side in ("Lower", "Upper")]
    spelt = {plain(name): name for name in ("Class", "Zone", *sides)}
    table = as_table(dictionary, "dictionary").rename(columns=lambda x: spelt.get(plain(x), x))
    require_columns(table, list(spelt.values()), "dictionary", "The dictionary")
    codes = numeric_column(table, "Class", "dictionary")
    if not (codes.size and ((codes % 1 == 0) & (codes >= 1) & (codes < 2**15)).all()):
        raise InputError("Give each row of the dictionary a `Class` from 1 to 32767.", "dictionary")
    columns = [numeric_column(table, name, "dictionary") for name in sides]
    bounds = np.column_stack(columns).reshape(-1, len(_MEASURES), 2)
    for row, measure in np.argwhere(bounds[..., 0] >= bounds[..., 1]):
        low, high = bounds[row, measure]
        raise InputError(
            f"Class {codes[row]:g} of the dictionary has {_MEASURES[measure]} from {low:g} to "
            f"{high:g}, which nothing can fit. Put the smaller number under `_Lower`.",
            "dictionary",
        )
    names = table["Zone"].fillna("").astype(str).tolist()
    return codes.astype(int), names, bounds.astype(np.float32)
