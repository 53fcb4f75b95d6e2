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
    results = rehearsal.results
    calls = sorted(rehearsal.catalog.calls.values(), key=lambda call: call.name.line)
    sources: Rows = []
    steps: Rows = []
    for call in calls:
        name = str(call.name)
        if call.is_source:
            first, *others = _describe_source(results[name])
            sources += [(name, first), *(("", line) for line in others)]
        else:
            steps.append((name, f"{call.operation.name}: {_shape(results.get(name))}"))
    rasters = [(result, x) for result, x in rehearsal.outputs if isinstance(result, Layer)]
    memory, sizes = expected_bytes(rasters)
    notes = {
        target.path: f"; {len(target.files(layer))} file(s), {format_bytes(size)} uncompressed"
        for (layer, target), size in zip(rasters, sizes, strict=True)
    }
    outputs: Rows = [
        (x.path, _shape(result) + notes.get(x.path, "")) for result, x in rehearsal.outputs
    ]
    sections = {
        "Sources": sources,
        "Steps": steps,
        "Stages": _stages(rehearsal, len(rasters)),
        "Outputs": outputs,
        "Expected": _needs(rehearsal, memory, sum(sizes)),
    }
    return {title: rows for title, rows in sections.items() if rows}


def _stages(rehearsal: Rehearsal, n_rasters: int) -> Rows:
    eager = [call for call in rehearsal.pending if call.operation.is_eager]
    stages = [f"{call.operation.name} {call.name}" for call in eager]
    last = f"write, with one pass for the {n_rasters} raster output(s)" if n_rasters else "write"
    return [(str(number), text) for number, text in enumerate([*stages, last], 1)]


def _needs(rehearsal: Rehearsal, memory: float, disk: float) -> Rows:
    limits = current_resources()
    allowed = f"{format_bytes(limits.memory)} allowed, with {limits.workers} worker(s)"
    folder = nearest_existing(rehearsal.catalog.outputs[0].destination.path)
    free = format_bytes(shutil.disk_usage(folder).free)
    return [
        ("memory", f"about {format_bytes(memory)} to write the rasters, of {allowed}"),
        ("disk", f"{format_bytes(disk)} for the rasters before compression, of {free} free"),
    ]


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
            gaps = f"{absent.size} days, {describe_days(absent)}" if absent.size else "none"
            lines.append(f"gaps: {gaps}")
    return lines


def _describe_table(table: Any) -> list[str]:
    shapes = getattr(table, "active_geometry_name", None)
    texts = [name for name in table.select_dtypes(["object", "string"]) if name != shapes]
    units = table.attrs["units"]
    numbers = [
        f"{x} ({units[x]})" if x in units else x for x in table.select_dtypes(["number", "bool"])
    ]
    lines = [f"{len(table)} rows"]
    if numbers:
        lines.append(f"numbers: {abridge(numbers, most=12)}")
    if texts:
        lines.append(f"text: {abridge(texts, most=12)}")
    if hasattr(table, "geom_type") and table.geometry.notna().any():
        kinds = abridge(table.geom_type.dropna().unique())
        unplaced = table.geometry.isna().sum()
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
