"""Readying surveys for a habitat model: one record a cell, and background points."""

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
from reefgrid.io.tables.columns import numeric_column, require_columns
from reefgrid.models.training import PRESENCE_ONLY, column_or_expression
from reefgrid.spatial import place_tables
from reefgrid.spatial.distribution import cell_chances, survey
from reefgrid.spatial.interpolation import Interpolator, snapped
from reefgrid.spatial.regridding import resampled
from reefgrid.spatial.sampling import as_points, sample
from reefgrid.tiling.layer import Layer, require_static
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_ABSENCES = 10**6


def _cells(points: gpd.GeoDataFrame, grid: Grid) -> Array:
    """Each point's cell, counted row by row, or -1 if it has none."""
    rows, columns = grid.locate(
        points.geometry.x.to_numpy(), points.geometry.y.to_numpy(), points.crs.to_wkt()
    )
    rows, columns = snapped(rows), grid.nearest_turn(snapped(columns))
    is_off = Interpolator(grid, 0, 0).off_grid(rows, columns)
    return np.where(
        is_off, -1, np.floor(rows) * grid.width + np.floor(columns) % grid.width
    ).astype(np.int64)


@operation
def thin(
    points: Table, *, like: Raster, response: str | None = None, by: Sequence[str] = ()
) -> Table:
    """Keep one record for each cell of a grid. Any presence wins, and then the first row.

    A column `records` says how many rows each stands for. Rows off the grid are counted in the log.

    Parameters
    ----------
    points
        A table of points.
    like
        The raster whose cells decide.
    response
        A column or an expression. The row with the highest value is kept, so thin each species
        by its own.
    by
        Columns, such as the year, for each value of which a cell keeps a record.
    """
    table, layer = as_points(points), as_layer(like, "like")
    cells, ranks = _cells(table, layer.grid), np.zeros(len(table))
    if len(table) and (cells < 0).all():
        raise InputError(
            f"No point lies on '{layer}', which is {layer.grid}. Check their `crs`.", "points"
        )
    if response is not None:
        column = column_or_expression(table, response, "response")
        ranks = numeric_column(column.to_frame(), column.name, "response")
        ranks = np.nan_to_num(ranks, nan=np.finfo(float).min)
    keys = [cells, *(pd.factorize(table[name])[0] for name in require_columns(table, by, "by"))]
    is_on = cells >= 0
    sharing = pd.Series(ranks)[is_on].groupby([key[is_on] for key in keys], sort=False)
    kept = sharing.size().set_axis(sharing.idxmax()).sort_index()
    name = "records_in_cell" if "records" in table else "records"
    result = table.iloc[kept.index].assign(**{name: kept.to_numpy()}).reset_index(drop=True)
    result.attrs, n_off = dict(points.attrs), int((cells < 0).sum())
    off = f", and {n_off} are off '{layer}' or have no place" * bool(n_off)
    logger.log(
        logging.WARNING if n_off else logging.INFO,
        "Thinning keeps %d of %d rows: %d share a cell%s.",
        len(result),
        len(table),
        is_on.sum() - len(result),
        off,
    )
    return place_tables.with_files(result, points, [layer])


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
    table, layers = as_points(presences, "presences"), place_tables.named_layers(rasters)
    for name, layer in layers.items():
        require_static(layer, name)
    guide = min(layers.values(), key=lambda x: typical_cell_metres(x.grid))
    guide = guide if like is None else require_static(as_layer(like, "like"), "like")
    grid = guide.grid.require_regular(guide, "like")
    drawn = candidates or 5 * count if method == "pca_distance" else count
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
    if column in table and not (numeric_column(table, column, "column") == 1).all():
        message = (
            f"'{column}' is not 1 in every row. `subset` the presences, or give another `column`."
        )
        raise InputError(message, "column")
    if not len(table) and not is_rehearsing():
        raise TooFewError("There are no presences.", "presences")
    earlier = [
        x
        for name in layers
        if name in table.attrs.get("sampled", {})
        for x in (name, f"{name}_distance_m")
    ]
    table, taken, kept = (
        table.drop(columns=earlier, errors="ignore"),
        np.unique(_cells(table, grid)),
        {},
    )
    if group is None:
        cells = (
            np.zeros(0, int)
            if is_rehearsing()
            else _random_cells(guide, layers.values(), taken, drawn, seed)
        )
        rows, columns = np.divmod(cells, grid.width)
        places = gpd.GeoSeries.from_xy(*grid.coordinates(rows + 0.5, columns + 0.5), crs=grid.crs)
    else:
        others = as_points(group, "group")
        cells, firsts = np.unique(_cells(others, grid), return_index=True)
        firsts = firsts[(cells >= 0) & ~np.isin(cells, taken)]
        others = others.iloc[np.random.default_rng(seed).permutation(firsts)]
        places, kept = others.geometry, {x: others[x].array for x in table if x in others}
    places = places.to_crs(table.crs)
    added = gpd.GeoDataFrame(
        kept | {table.geometry.name: places.array, column: 0}, geometry=table.geometry.name
    )
    for name, values in zip(
        presences.attrs.get("coordinates") or (), (places.x, places.y), strict=False
    ):
        if pd.api.types.is_float_dtype(table[name]):
            added[name] = values.to_numpy()
    both = pd.concat([table.assign(**{column: 1}), added], ignore_index=True)
    both.attrs = dict(presences.attrs)
    both = sample(both, layers)
    if not is_rehearsing():
        values = both[list(layers)].to_numpy(float)
        is_complete, is_presence = (
            np.isfinite(values).all(axis=1),
            np.arange(len(both)) < len(table),
        )
        usable = np.flatnonzero(is_complete & ~is_presence)
        if not usable.size or not (is_complete & is_presence).any():
            lacking = "presence" if usable.size else "cell without a presence"
            raise TooFewError(
                f"No {lacking} has a value in every raster. Check their extents.", "rasters"
            )
        if method == "pca_distance":
            features = _features(values, layers.values())
            apart = _distances(features[is_complete & is_presence], features[usable], components)
            usable = usable[np.argsort(-apart, kind="stable")]
        if usable.size < count:
            logger.warning(
                "There is room for only %d of the %d background points.", usable.size, count
            )
        both = both.iloc[np.append(np.arange(len(table)), np.sort(usable[:count]))].reset_index(
            drop=True
        )
    both.attrs["sampled"] = both.attrs["sampled"] | {column: {"kind": PRESENCE_ONLY}}
    both.attrs["files"] = sorted(
        {*both.attrs["files"], *guide.files, *getattr(group, "attrs", {}).get("files", ())}
    )
    return both


def _random_cells(
    guide: Layer, layers: Iterable[Layer], taken: Array, count: int, seed: int
) -> Array:
    grid = guide.grid
    on_grid = [resampled(x, grid, Interpolator.of(x, None, None), only_where=guide) for x in layers]
    draw = functools.partial(_draw, grid, taken, count, seed)

    def pool(parts: Iterable[Array]) -> list[Array]:
        return [
            functools.reduce(
                lambda a, b: _earliest(np.hstack([a, b]), count), parts, np.zeros((2, 0))
            )
        ]

    ((times, cells),) = survey(
        [guide, *on_grid], draw, pool, "absences", taken, count, seed, copies=16
    )
    return np.asarray(cells[np.argsort(times)], np.int64)


def _draw(
    grid: Grid, taken: Array, count: int, seed: int, window: Window, steps: Array, *blocks: Array
) -> Array:
    """Each cell waits a random time that is shorter if it is larger, and the earliest are drawn."""
    areas = cell_areas(grid, np.arange(*window[:2])[:, None], np.arange(*window[2:]))
    times = -np.log1p(-cell_chances(window, grid.width, seed)) / areas
    for block in blocks:
        times[~np.isfinite(block[0])] = np.inf
    # Enough, even if all the taken cells are among them.
    latest = np.partition(times, last := min(count + taken.size, times.size - 1), axis=None)[last]
    rows, columns = np.nonzero(times <= min(latest, np.finfo(float).max))
    cells = (rows + window.top) * grid.width + columns + window.left
    return _earliest(np.array([times[rows, columns], cells])[:, ~np.isin(cells, taken)], count)


def _earliest(found: Array, count: int) -> Array:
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
    batches = np.array_split(both[len(presences) :], 1 + len(presences) * len(candidates) // 10**6)
    with np.errstate(divide="ignore"):
        return np.concatenate(
            [np.log(distance.cdist(x, both[: len(presences)])).mean(axis=1) for x in batches]
        )
