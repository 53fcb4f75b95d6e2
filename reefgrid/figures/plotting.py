"""Choosing the figure for a result."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

from reefgrid.errors import InputError, suggest
from reefgrid.figures import maps, thumbnails
from reefgrid.figures.model_charts import CHARTS
from reefgrid.figures.picture import Picture
from reefgrid.io.cache import is_remembering
from reefgrid.io.styles.ramps import Ramp, checked_limits
from reefgrid.io.tables.fingerprints import table_digest
from reefgrid.tiling.fingerprints import digest, step_digests
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import (
    Raster,
    Table,
    as_layer,
    is_figure,
    is_instance,
    is_raster,
    is_table,
    operation,
)

_MOST_COLUMNS = 16


@operation
def plot(
    data: Raster | Table,
    *,
    kind: Literal["histogram", "box", "scatter", "points", "series"] | None = None,
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
    points: Table | None = None,
    ramp: Ramp | None = None,
    limits: Sequence[float] | None = None,
    title: str | None = None,
) -> Picture:
    """A figure, to write as a `.png` or to show in the report. Its `figure` is matplotlib's.

    A raster gives a map, with a long series's latest and highest steps. A model's part, a
    variogram, class areas, correlations and a comparison of models each have a chart of their own.

    Parameters
    ----------
    data
        A raster or a table.
    kind
        For any other table: a `histogram`, `box` plots or a time `series` of each column, a
        `scatter` of every pair, or a map of its `points`, which is the default.
    columns
        Up to 16 columns to draw. The first colours a map of points.
    by
        A column whose values are the groups, of which the 30 commonest are drawn. `box` takes two.
    points
        Surveys to mark on a raster's map.
    ramp, limits
        A map's colours and their two ends, as for [an output](outputs.md#rasters).
    title
        By default, what the data is.
    """
    if is_raster(data):
        if kind or columns or by:
            raise InputError("A raster is drawn as a map. For a chart, `sample` it first.", "kind")
        return _map(as_layer(data, "data"), points, ramp, checked_limits(limits), title)
    if not is_table(data):
        hint = (
            f" Name one of its parts: {', '.join(x for x in CHARTS if x in data.parts)}."
            if hasattr(data, "parts")
            else ""
        )
        raise InputError(f"A {type(data).__name__} cannot be drawn.{hint}", "data")
    for key, value in (("points", points), ("ramp", ramp), ("limits", limits)):
        if value is not None:
            raise InputError(f"`{key}` is only for a raster.", key)
    return _chart(data, kind, columns, by, title)


def as_picture(result: Any, name: str, ramp: Any, limits: Any) -> Picture:
    if is_figure(result):
        return result
    if is_instance(result, "matplotlib.figure", "Figure"):
        raise InputError("A matplotlib Figure saves itself. Use its savefig().")
    return plot(as_layer(result, name) if is_raster(result) else result, ramp=ramp, limits=limits)


def _map(layer: Layer, points: Any, ramp: str | None, limits: Any, title: str | None) -> Picture:
    from reefgrid.spatial.place_tables import with_shapes

    layer.grid.require_regular(layer, "data")
    surveys = [] if points is None else [with_shapes(points, "points")]
    title, made_from = title or layer.meaning.long_name or layer.meaning.name, None
    if is_remembering() and (steps := step_digests(layer)):
        labels = layer.times and layer.times.labels
        made_from = digest(
            steps, layer.meaning, labels, ramp, limits, title, *map(table_digest, surveys)
        )

    def draw(figure: Any) -> None:
        maps.raster_map(figure, thumbnails.of_layer(layer), surveys, ramp, limits)

    files = [*layer.files, *(file for each in surveys for file in each.attrs.get("files", ()))]
    return Picture(draw, title, tuple(files), made_from)


def own_chart(table: Any) -> tuple[Any, str] | None:
    """The chart that a result's table calls for, and what it shows."""
    from reefgrid.figures import table_charts

    part = table.attrs.get("part")
    if part in CHARTS or part == "predictive_checks":
        return CHARTS.get(part)
    found = [
        each for columns, each in table_charts.OF_RESULTS.items() if columns <= set(table.columns)
    ]
    found += [(table_charts.correlations, "Correlations, with those over 0.7 marked")] * (
        part == "correlations"
    )
    return (functools.partial(found[0][0], columns=(), by=()), found[0][1]) if found else None


def _nothing(reason: str, figure: Any, table: Any) -> None:
    figure.set_figheight(1)
    figure.text(0.5, 0.4, reason, ha="center")


def _chart(
    table: Any, kind: str | None, columns: Sequence[str], by: Sequence[str], title: str | None
) -> Picture:
    from reefgrid.figures import table_charts
    from reefgrid.io.tables.columns import numeric_column, require_columns
    from reefgrid.spatial.place_tables import with_shapes

    columns, by = require_columns(table, columns, "columns"), require_columns(table, by, "by")
    own = None if kind or columns or by else own_chart(table)
    if own is None and not table.attrs.get("is_stand_in"):
        if kind is None and not hasattr(table, "crs"):
            raise InputError(
                "This table has no figure of its own, so give `kind`. "
                f"{suggest('', table_charts.ASKED_FOR)}",
                "kind",
            )
        kind = kind or "points"
        least = {"points": 0, "scatter": 2}.get(kind, 1)
        if not least <= len(columns) <= _MOST_COLUMNS:
            raise InputError(
                f"A {kind} needs from {least} to {_MOST_COLUMNS} `columns`.", "columns"
            )
        if kind == "series" and table_charts.date_column(table) is None:
            raise InputError(
                "A series needs a column of dates. Give `time` when opening the table.", "kind"
            )
        table = with_shapes(table, "data") if kind == "points" else table
        for name in columns * (kind != "points"):
            numeric_column(table, name, "columns")
        own = functools.partial(table_charts.ASKED_FOR[kind], columns=columns, by=by), ""
        # A quiet day's empty table must not stop the run.
        drawn = [*columns, *by, *([table.active_geometry_name] if kind == "points" else [])]
        if empty := [name for name in drawn if table[name].isna().all()]:
            own = functools.partial(_nothing, f"Nothing to draw: '{empty[0]}' has no values"), ""
    draw, usual = own or (functools.partial(_nothing, ""), "")
    made_from = (
        digest(table_digest(table), table.attrs, kind, columns, by, title)
        if is_remembering()
        else None
    )
    return Picture(
        functools.partial(draw, table=table),
        title or usual,
        tuple(table.attrs.get("files", ())),
        made_from,
    )
