"""What a catalog would read, do and need, found without computing."""

import shutil
from typing import Any

from reefgrid.catalog.running import Rehearsal, kind_of
from reefgrid.errors import abridge
from reefgrid.grid.time import describe_days
from reefgrid.grid.units import format_bytes
from reefgrid.io.publishing import nearest_existing
from reefgrid.outputs.rasters import expected_bytes
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.resources import current_resources

Rows = list[tuple[object, str]]


def preview(rehearsal: Rehearsal) -> dict[str, Rows]:
    """Titled sections, each with rows of a name and a text."""
    calls, results = rehearsal.catalog.calls, rehearsal.results
    in_order = sorted(calls, key=lambda name: calls[name].name.line)
    sources: Rows = []
    for name in (name for name in in_order if calls[name].is_source):
        first, *others = _describe_source(results[name])
        sources += [(name, first), *(("", line) for line in others)]
    steps: Rows = [
        (name, f"{calls[name].operation.name}: {_shape(results.get(name))}")
        for name in in_order
        if not calls[name].is_source
    ]
    eager = [call for call in rehearsal.pending if call.operation.is_eager]
    stages = [f"{call.operation.name} {call.name}" for call in eager]
    rasters = [
        (result, target) for result, target in rehearsal.outputs if isinstance(result, Layer)
    ]
    stages.append(
        f"write, with one pass for the {len(rasters)} raster output(s)" if rasters else "write"
    )

    memory, sizes = expected_bytes(rasters)
    notes = {
        target.path: f"; {len(target.files(layer))} file(s), {format_bytes(size)} uncompressed"
        for (layer, target), size in zip(rasters, sizes, strict=True)
    }
    outputs: Rows = [
        (x.path, _shape(result) + notes.get(x.path, "")) for result, x in rehearsal.outputs
    ]
    folder = nearest_existing(rehearsal.catalog.outputs[0].destination.path)
    limits, free = current_resources(), format_bytes(shutil.disk_usage(folder).free)
    allowed = f"{format_bytes(limits.memory)} allowed, with {limits.workers} worker(s)"
    needs: Rows = [
        ("memory", f"about {format_bytes(memory)} to write the rasters, of {allowed}"),
        ("disk", f"{format_bytes(sum(sizes))} for the rasters before compression, of {free} free"),
    ]
    numbered: Rows = [(str(number), text) for number, text in enumerate(stages, 1)]
    sections = {"Sources": sources, "Steps": steps, "Stages": numbered, "Outputs": outputs}
    return {title: rows for title, rows in (sections | {"Expected": needs}).items() if rows}


def _shape(result: Any) -> str:
    if result is None:
        return "checked once its model is fitted"
    if not isinstance(result, Layer):
        return f"a {kind_of(result)}"
    size = f"{result.grid.height} x {result.grid.width} cells"
    return f"{size}, {result.times}" if result.times else size


def _describe_source(source: Any) -> list[str]:
    if kind_of(source) == "model":
        return [source.summary]
    if kind_of(source) == "table":
        return _describe_table(source)
    meaning = source.meaning
    sign = f", positive {meaning.positive}" if meaning.positive else ""
    lines = [str(source.grid), f"units: {meaning.units or 'not stated'}{sign}"]
    if times := source.times:
        absent = times.absent_days
        lines.append(f"dates: {times}")
        if times.is_daily:
            lines.append(
                f"gaps: {absent.size} days, {describe_days(absent)}"
                if absent.size
                else "gaps: none"
            )
    return lines


def _describe_table(table: Any) -> list[str]:
    shapes = getattr(table, "active_geometry_name", None)
    texts = [name for name in table.select_dtypes(["object", "string"]) if name != shapes]
    units = table.attrs["units"]
    numbers = [
        f"{x} ({units[x]})" if x in units else x for x in table.select_dtypes(["number", "bool"])
    ]
    lines = [f"{len(table)} rows"]
    lines += [
        f"{kind}: {abridge(x, most=12)}" for kind, x in (("numbers", numbers), ("text", texts)) if x
    ]
    if hasattr(table, "geom_type") and table.geometry.notna().any():
        kinds, unplaced = abridge(table.geom_type.dropna().unique()), table.geometry.isna().sum()
        if columns := table.attrs.get("coordinates"):
            kinds = "x '{}' and y '{}',".format(*columns)
        box = ", ".join(f"{edge:.7g}" for edge in table.total_bounds)
        lines.append(
            f"places: {kinds} within ({box}) in {table.crs.name}; {unplaced} rows have none"
        )
    if (time := table.attrs["time"]) and (dates := table[time].dropna()).size:
        first, last = (str(date).removesuffix(".0")[:10] for date in (dates.min(), dates.max()))
        lines.append(
            f"dates: '{time}', from {first} to {last}; {len(table) - dates.size} rows have none"
        )
    return lines
