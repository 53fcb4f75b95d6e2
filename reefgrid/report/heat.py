"""DHW through time at one telling cell, at a cost that does not grow with the raster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reefgrid.figures.picture import Picture
from reefgrid.figures.plotting import plot
from reefgrid.figures.thumbnails import Thumbnail
from reefgrid.grid.grid import LONGITUDE_LATITUDE
from reefgrid.thermal.excess import DEGREE_WEEKS
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import take_steps

_MOST_SERIES = 3
# One cell's series costs a whole storage chunk a day, so large chunks get a shorter one.
_MOST_CELLS_DECODED = 10**8
_FEWEST_DAYS = 120


def heat_series(
    layers: Sequence[Layer], maps: Sequence[Thumbnail], surveys: Sequence[Any]
) -> Iterator[tuple[str, Picture]]:
    """Each daily DHW's caption and chart."""
    from reefgrid.spatial.sampling import site_series

    daily = [
        x
        for x in layers
        if x.meaning.long_name == "Degree heating weeks" and x.times and x.times.is_daily
    ]
    for layer in [x for x in daily if x.grid.mesh is None][:_MOST_SERIES]:
        times, chunking = require_times(layer, "dhw"), layer.chunking
        chunk = min(chunking.rows * chunking.columns, layer.grid.window.size) if chunking else 1
        steps = layer.steps[-max(_MOST_CELLS_DECODED // chunk, _FEWEST_DAYS) :]
        recent = take_steps(layer, steps, times.take(steps))
        site, where = _site(layer, maps, surveys)
        table = site_series(site, {"DHW": recent}, method="nearest")
        if table.DHW.notna().any():
            table.attrs["units"] = {"DHW": DEGREE_WEEKS}
            basis = f", from {layer.meaning.basis}".replace("degC", "°C") * bool(
                layer.meaning.basis
            )
            yield f"{layer}{where}{basis}", plot(table, kind="series", columns=["DHW"])


def _site(layer: Layer, maps: Sequence[Thumbnail], surveys: Sequence[Any]) -> tuple[Any, str]:
    import geopandas as gpd

    def at(x: Any, y: Any, crs: Any, role: str) -> tuple[Any, str]:
        site = gpd.GeoDataFrame(geometry=gpd.points_from_xy([x], [y], crs=crs))
        lon, lat = site.to_crs(LONGITUDE_LATITUDE).get_coordinates().iloc[0]
        return site, f" at {role} ({lat:.3f}°, {lon:.3f}°)" * (layer.grid.window.size > 1)

    def holds(x: Any, y: Any, wkt: str) -> Any:
        rows, columns = layer.grid.locate(np.atleast_1d(x), np.atleast_1d(y), wkt)
        return (
            (rows >= 0) & (rows < layer.grid.height) & (columns >= 0) & (columns < layer.grid.width)
        )

    grid = layer.grid
    for each in (
        x for x in maps if x.meaning.units == DEGREE_WEEKS and "heating" in str(x.meaning.long_name)
    ):
        if (each.values > 0).any():
            _, row, column = np.unravel_index(np.nanargmax(each.values), each.values.shape)
            if holds(
                *(place := each.grid.coordinates(row + 0.5, column + 0.5)), each.grid.wkt
            ).all():
                return at(*place, each.grid.crs, "the maps' hottest cell")
    for table in surveys:
        x, y = table.geometry.x.to_numpy(), table.geometry.y.to_numpy()
        if (inside := np.flatnonzero(holds(x, y, table.crs.to_wkt()))).size:
            return at(x[inside[0]], y[inside[0]], table.crs, "the first survey")
    return at(
        *grid.coordinates(grid.height // 2 + 0.5, grid.width // 2 + 0.5),
        grid.crs,
        "the middle cell",
    )
