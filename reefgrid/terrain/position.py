"""How high each cell stands above its surroundings."""

import numpy as np

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.spatial.discs import Disc
from reefgrid.spatial.distribution import summary_of
from reefgrid.spatial.neighbourhoods import window_cells
from reefgrid.terrain.ring_indices import from_rings
from reefgrid.terrain.surface import Edges, Positive, SignCheck, metres_per_height, signed
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, operation, rehearsed
from reefgrid_kernels import discs
from reefgrid_kernels.jit import Array

_RULES = {"plane": discs.ON_PLANE, "nodata": discs.NODATA, "arcgis": discs.SKIPPED}
# Heights are summed in whole steps of about a micrometre.
_STEPS_PER_METRE = 2**20


@operation
def tpi(
    elevation: Raster,
    *,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """The topographic position index: a cell minus the mean of the others in its window, in metres.

    Parameters
    ----------
    elevation, size, edges, positive
        As for `aspect`.
    """
    layer = signed(elevation, positive)
    meaning = Meaning("tpi", "m", "Topographic position index")
    if (cells := window_cells(size, layer)) == 3:
        return from_rings("position", layer, edges, meaning, SignCheck(layer))
    return _position(layer, Disc(layer.grid, 1, cells // 2, is_square=True), edges, False, meaning)


@operation
def bpi(
    elevation: Raster,
    *,
    inner: float | str,
    outer: float | str,
    edges: Edges = "plane",
    positive: Positive | None = None,
    rounded: bool = False,
) -> Layer:
    """The bathymetric position index: a cell minus the mean of an annulus around it, in metres.

    Crests are positive, and hollows negative.

    Parameters
    ----------
    elevation, positive
        As for `aspect`.
    inner, outer
        The annulus's radii, both included: in cells, or as lengths such as "250 m". Lengths give a
        true circle on any grid.
    edges
        Where part of the annulus is missing, `arcgis` takes the mean of the rest, which makes a
        plain slope's upper edge look like a crest. `plane` takes that slope out.
    rounded
        Add 0.5 and drop the fraction, as the Benthic Terrain Modeler does.
    """
    layer = signed(elevation, positive)
    meaning = Meaning("bpi", "m", "Bathymetric position index")
    return _position(layer, Disc.of(layer, inner, outer, "outer"), edges, rounded, meaning)


def _position(layer: Layer, disc: Disc, edges: Edges, rounded: bool, meaning: Meaning) -> Layer:
    check = SignCheck(layer)
    metres = metres_per_height(layer)

    def apply(window: Window, z: Array) -> Array:
        check(z)
        out = disc.reduce(_RULES[edges], window, z, _STEPS_PER_METRE * metres, check.sign * metres)
        return _as_btm_rounds(out) if rounded else out

    identity = disc, edges, rounded, check.sign * metres
    return Mapped(apply, [layer], meaning, identity=identity, halo=disc.margins, copies=14)


def _as_btm_rounds(values: Array) -> Array:
    return np.asarray(np.trunc(values + 0.5) + 0)


@operation
@rehearsed
def standardised_bpi(bpi: Raster, *, rounded: bool = False) -> Layer:
    """100 times a BPI's distance from the whole raster's mean, in standard deviations.

    It computes the mean and the deviation at once.

    Parameters
    ----------
    bpi
        From `bpi`, or any other raster.
    rounded
        As for `bpi`.
    """
    layer = as_layer(bpi, "bpi")
    summary = summary_of(layer, "bpi")
    mean = summary.mean
    scale = 100 / summary.deviation(sample=True)

    def apply(window: Window, values: Array) -> Array:
        out = (values - np.float64(mean)) * scale
        return _as_btm_rounds(out) if rounded else out

    meaning = Meaning("standardised_bpi", "1", "Standardised bathymetric position index")
    return Mapped(apply, [layer], meaning, identity=(mean, scale, rounded), copies=8)
