"""What the tables that describe places by rasters have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.meaning import DAYS_SINCE_1970, Meaning
from reefgrid.grid.time import TimeAxis
from reefgrid.io.tables.columns import as_table, require_columns
from reefgrid.io.tables.places import with_points
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import in_step
from reefgrid.tiling.operation import as_layer, is_raster
from reefgrid_kernels.jit import Array

_BYTES_PER_CELL = 40


def with_shapes(places: Any, argument: str) -> gpd.GeoDataFrame:
    places = as_table(places, argument)
    if not isinstance(places, gpd.GeoDataFrame):
        places = with_points(places, None, None, None, f"the {argument}")
    if not isinstance(places, gpd.GeoDataFrame) or places.crs is None:
        message = f"The {argument} have no coordinates or no CRS."
        raise InputError(f"{message} Give `x`, `y` and `crs` when opening the table.", argument)
    return places


def named_layers(rasters: Any) -> dict[str, Layer]:
    if isinstance(rasters, Mapping):
        named = {name: as_layer(raster, name) for name, raster in rasters.items()}
    else:
        layers = [as_layer(x, "raster") for x in ([rasters] if is_raster(rasters) else rasters)]
        named = {layer.meaning.name: layer for layer in layers}
        if len(named) < len(layers):
            raise InputError(f"Some of {layers} share a name. Give them as a mapping.", "rasters")
    if not named:
        raise InputError("`rasters` is empty. Name at least one.", "rasters")
    return named


def on_common_steps(layers: Mapping[str, Layer]) -> tuple[dict[str, Layer], TimeAxis | None]:
    aligned = dict(zip(layers, in_step(list(layers.values())), strict=True))
    return aligned, next((each.times for each in aligned.values() if each.times), None)


def require_new_columns(table: pd.DataFrame, names: Iterable[str], remedy: str) -> None:
    for name in names:
        if name in table.columns:
            raise InputError(f"The table already has a column '{name}'. {remedy}", "rasters")


def as_dates(days: Array) -> Array:
    """Days since 1970, with NaN for none, as a column of dates."""
    whole = np.rint(np.nan_to_num(days)).astype(np.int64).astype("M8[D]")
    return np.where(np.isnan(days), np.datetime64("NaT", "D"), whole).astype("M8[us]")


def as_column(values: Array, meaning: Meaning) -> Array:
    return as_dates(values) if meaning.units == DAYS_SINCE_1970 else values


def labelling(places: Any, keep: Sequence[str] | None, argument: str) -> pd.DataFrame:
    """The columns that tell the places apart. Shapes would be repeated on every row."""
    plain = pd.DataFrame(places).drop(columns=places.active_geometry_name)
    if keep is not None:
        kept = require_columns(places, keep, "keep", f"`{argument}`")
        plain = plain[[name for name in kept if name in plain]]
    return plain if plain.columns.size else pd.DataFrame({"row": np.arange(1, len(places) + 1)})


def require_room(labels: pd.DataFrame, n_steps: int, n_columns: int) -> None:
    rows = len(labels) * n_steps
    needed = rows * (labels.columns.size + n_columns + 2) * _BYTES_PER_CELL
    require_memory(f"A table of {rows} rows", needed, "or `select` fewer dates")


def by_place_and_step(
    labels: pd.DataFrame, times: TimeAxis, columns: Mapping[str, Array], name: str = "date"
) -> pd.DataFrame:
    """A row for each place and step, place by place, from (step, place) arrays."""
    name = f"raster_{name}" if name in labels else name
    is_by_day = times.period == "day"
    steps = times.starts.astype("M8[us]") if is_by_day else np.array(times.labels, object)
    shape = len(times), len(labels)
    added = {key: np.broadcast_to(each, shape).T.ravel() for key, each in columns.items()}
    table = labels.take(np.repeat(np.arange(len(labels)), len(times))).reset_index(drop=True)
    table = table.assign(**{name: np.tile(steps, len(labels))}, **added)
    table.attrs = {"time": name if times.period in ("day", "month", "year") else None}
    return table


def with_files(table: Any, source: Any, others: Iterable[Any]) -> Any:
    """Note the files that a table came from, which no output may overwrite."""
    files = getattr(source, "attrs", {}).get("files", ())
    table.attrs["files"] = sorted({*files, *(file for each in others for file in each.files)})
    return table
