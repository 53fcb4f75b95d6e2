"""Background points, for a habitat model of surveys that record only presences."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError
from reefgrid.grid.areas import cell_areas
from reefgrid.grid.grid import Grid
from reefgrid.grid.metres import typical_cell_metres
from reefgrid.grid.window import Window
from reefgrid.io.tables.columns import numeric_column
from reefgrid.models.thinning import cells_of
from reefgrid.models.training import PRESENCE_ONLY
from reefgrid.spatial import place_tables
from reefgrid.spatial.distribution import cell_chances, survey
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.spatial.sampling import as_points, sample
from reefgrid.tiling.layer import Layer, require_static
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_ABSENCES = 10**6


@operation
@rehearsed
def pseudo_absences(
    presences: Table,
    rasters: Mapping[str, Raster] | Sequence[Raster],
    *,
    method: Literal["random", "target_group", "pca_distance"] = "random",
    count: int = 10_000,
    like: Raster | None = None,
    group: Table | None = None,
    candidates: int | None = None,
    components: int = 3,
    seed: int = 0,
    column: str = "presence",
) -> Table:
    """The presences and some background points, with the rasters sampled at all. Computes at once.

    A background point lies in a cell that has no presence, and has a value in every raster. There
    is at most one in a cell. A model of the table gives a relative suitability, not a probability.

    Parameters
    ----------
    presences
        A table of points, all of them presences.
    rasters
        The static predictors, as for `sample`.
    method
        `random` draws cells by their area. `target_group` draws the `group`'s records, which share
        the presences' sampling bias. `pca_distance` keeps the random candidates that are least like
        the presences, which makes them easy to tell apart and flatters every score.
    count
        How many to add, if there are that many.
    like
        The raster whose cells are drawn, where it has a value. By default the finest of `rasters`.
    group
        The records of all the species that are surveyed in the same way.
    candidates, components
        For `pca_distance`: how many cells to draw, by default five times `count`; and in how many
        principal components to take the geometric mean of their distances to the presences.
    seed
        Decides the draw.
    column
        The new column, which is 1 for a presence and 0 for the background.
    """
    table = as_points(presences, "presences")
    layers = place_tables.named_layers(rasters)
    guide = _guide(layers, like)
    grid = guide.grid.require_regular(guide, "like")
    drawn = (candidates or 5 * count) if method == "pca_distance" else count
    if not 1 <= count <= drawn <= _MOST_ABSENCES:
        raise InputError(
            f"`count` must be from 1 to the `candidates`, which may be {_MOST_ABSENCES}.", "count"
        )
    if (method == "target_group") != (group is not None):
        raise InputError("`method: target_group` and `group` go together.", "group")
    if components < 1 or not 0 <= seed < 2**32:
        raise InputError(
            "`components` must be at least 1, and `seed` from 0 to 4294967295.", "components"
        )
    _require_presences(table, column)

    table = _unsampled(table, layers)
    taken = np.unique(cells_of(table, grid))
    if group is None:
        places = _random_places(guide, layers.values(), taken, drawn, seed)
        shared = {}
    else:
        others = _target_records(as_points(group, "group"), grid, taken, seed)
        places = others.geometry
        shared = {name: others[name].array for name in table if name in others}
    added = _rows_like(
        table, places, shared | {column: 0}, presences.attrs.get("coordinates") or ()
    )
    both = pd.concat([table.assign(**{column: 1}), added], ignore_index=True)
    both.attrs = dict(presences.attrs)
    both = sample(both, layers)
    if not is_rehearsing():
        compared = components if method == "pca_distance" else None
        chosen = _chosen(both, len(table), layers, count, compared)
        both = both.iloc[np.append(np.arange(len(table)), chosen)].reset_index(drop=True)
    both.attrs["sampled"] = both.attrs["sampled"] | {column: {"kind": PRESENCE_ONLY}}
    group_files = getattr(group, "attrs", {}).get("files", ())
    both.attrs["files"] = sorted({*both.attrs["files"], *guide.files, *group_files})
    return both


def _guide(layers: Mapping[str, Layer], like: Raster | None) -> Layer:
    """The layer whose cells are drawn."""
    for name, layer in layers.items():
        require_static(layer, name)
    if like is not None:
        return require_static(as_layer(like, "like"), "like")
    return min(layers.values(), key=lambda layer: typical_cell_metres(layer.grid))


def _require_presences(table: gpd.GeoDataFrame, column: str) -> None:
    if column in table and not (numeric_column(table, column, "column") == 1).all():
        message = (
            f"'{column}' is not 1 in every row. `subset` the presences, or give another `column`."
        )
        raise InputError(message, "column")
    if not len(table) and not is_rehearsing():
        raise TooFewError("There are no presences.", "presences")


def _unsampled(table: gpd.GeoDataFrame, names: Iterable[str]) -> gpd.GeoDataFrame:
    """Without what an earlier `sample` added under these names."""
    earlier = [name for name in names if name in table.attrs.get("sampled", {})]
    distances = [f"{name}_distance_m" for name in earlier]
    return table.drop(columns=earlier + distances, errors="ignore")


def _target_records(
    group: gpd.GeoDataFrame, grid: Grid, taken: Array, seed: int
) -> gpd.GeoDataFrame:
    """The first record in each cell that is not taken, in a random order."""
    cells, firsts = np.unique(cells_of(group, grid), return_index=True)
    firsts = firsts[(cells >= 0) & ~np.isin(cells, taken)]
    return group.iloc[np.random.default_rng(seed).permutation(firsts)]


def _rows_like(
    table: gpd.GeoDataFrame,
    places: gpd.GeoSeries,
    columns: dict[str, Any],
    coordinates: Sequence[str],
) -> gpd.GeoDataFrame:
    """Rows at the places, with the table's CRS and its columns of `coordinates`."""
    places = places.to_crs(table.crs)
    geometry = table.geometry.name
    rows = gpd.GeoDataFrame(columns | {geometry: places.array}, geometry=geometry)
    for name, values in zip(coordinates, (places.x, places.y), strict=False):
        if pd.api.types.is_float_dtype(table[name]):
            rows[name] = values.to_numpy()
    return rows


def _chosen(
    both: gpd.GeoDataFrame,
    n_presences: int,
    layers: Mapping[str, Layer],
    count: int,
    components: int | None,
) -> Array:
    """The background rows to keep: the first complete ones, or with `components` the farthest."""
    values = both[list(layers)].to_numpy(float)
    complete = np.flatnonzero(np.isfinite(values).all(axis=1))
    present = complete[complete < n_presences]
    usable = complete[complete >= n_presences]
    if not (present.size and usable.size):
        lacking = "presence" if usable.size else "cell without a presence"
        raise TooFewError(
            f"No {lacking} has a value in every raster. Check their extents.", "rasters"
        )
    if components:
        features = _features(values, layers.values())
        apart = _distances(features[present], features[usable], components)
        usable = usable[np.argsort(-apart, kind="stable")]
    if usable.size < count:
        logger.warning("There is room for only %d of the %d background points.", usable.size, count)
    return np.sort(usable[:count])


def _random_places(
    guide: Layer, layers: Iterable[Layer], taken: Array, count: int, seed: int
) -> gpd.GeoSeries:
    grid = guide.grid
    cells = (
        np.zeros(0, int) if is_rehearsing() else _random_cells(guide, layers, taken, count, seed)
    )
    rows, columns = np.divmod(cells, grid.width)
    return gpd.GeoSeries.from_xy(*grid.coordinates(rows + 0.5, columns + 0.5), crs=grid.crs)


def _random_cells(
    guide: Layer, layers: Iterable[Layer], taken: Array, count: int, seed: int
) -> Array:
    grid = guide.grid
    on_grid = [resampled(x, grid, Interpolator.of(x, None, None), only_where=guide) for x in layers]
    draw = functools.partial(_draw, grid, taken, count, seed)

    def pool(parts: Iterable[Array]) -> list[Array]:
        earliest: Array = np.zeros((2, 0))
        for part in parts:
            earliest = _earliest(np.hstack([earliest, part]), count)
        return [earliest]

    ((times, cells),) = survey(
        [guide, *on_grid], draw, pool, "absences", taken, count, seed, copies=16
    )
    return np.asarray(cells[np.argsort(times)], np.int64)


def _draw(
    grid: Grid, taken: Array, count: int, seed: int, window: Window, steps: Array, *blocks: Array
) -> Array:
    """Each cell waits a random time that is shorter if it is larger, and the earliest are drawn."""
    areas = cell_areas(grid, np.arange(*window[:2])[:, None], np.arange(*window[2:]))
    chances = cell_chances(window, grid.width, seed)
    for block in blocks:
        np.copyto(chances, np.inf, where=~np.isfinite(block[0]))
    # Enough, even if all the taken cells are among them.
    last = min(count + taken.size, chances.size - 1)
    enough = min(np.partition(chances, last, axis=None)[last], 1)
    # No cell with a higher chance can come sooner than those, so its wait is not worked out.
    with np.errstate(divide="ignore"):
        highest = min(-np.log1p(-enough) * areas.max() / areas.min() * (1 + 1e-9), 1)
    rows, columns = np.divmod(np.flatnonzero(chances <= highest), window.shape[1])
    times = -np.log1p(-chances[rows, columns]) / np.broadcast_to(areas, window.shape)[rows, columns]
    cells = (rows + window.top) * grid.width + columns + window.left
    return _earliest(np.array([times, cells])[:, ~np.isin(cells, taken)], count)


def _earliest(found: Array, count: int) -> Array:
    """Of (time and cell, candidate) values."""
    return found if found.shape[1] <= count else found[:, np.argpartition(found[0], count)[:count]]


def _features(values: Array, layers: Iterable[Layer]) -> Array:
    """An angle is its sine and cosine, and classes are no distance apart."""
    columns: list[Any] = []
    for column, layer in zip(values.T, layers, strict=True):
        if layer.meaning.kind == "angle":
            columns += [np.sin(np.radians(column)), np.cos(np.radians(column))]
        elif not layer.meaning.labels:
            columns.append(column)
    if not columns:
        raise InputError("`pca_distance` needs a raster that is not classes.", "rasters")
    return np.column_stack(columns)


def _distances(presences: Array, candidates: Array, components: int) -> Array:
    """The log of each candidate's geometric mean distance to the presences."""
    from scipy.spatial import distance
    from sklearn import decomposition, preprocessing

    both = preprocessing.StandardScaler().fit_transform(np.vstack([presences, candidates]))
    both = decomposition.PCA(min(components, *both.shape), svd_solver="full").fit_transform(both)
    own, others = np.split(both, [len(presences)])
    batches = np.array_split(others, 1 + len(presences) * len(candidates) // 10**6)
    with np.errstate(divide="ignore"):
        return np.concatenate([np.log(distance.cdist(x, own)).mean(axis=1) for x in batches])
