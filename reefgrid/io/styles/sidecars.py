"""The files beside a GeoTIFF from which QGIS and ArcGIS take its colours and its classes' names."""

import math
import struct
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from reefgrid.io.publishing import OWN_STYLE
from reefgrid.io.styles.ramps import Style, rgb

# GDAL's codes for each field's type and use.
_FIELDS = {
    "Value": (0, 5),
    "Count": (1, 1),
    "Class_Name": (2, 2),
    "Red": (0, 6),
    "Green": (0, 7),
    "Blue": (0, 8),
}


def _add(
    parent: ElementTree.Element, tag: str, text: Any = None, **attributes: Any
) -> ElementTree.Element:
    child = ElementTree.SubElement(
        parent, tag, {key: _printable(x) for key, x in attributes.items()}
    )
    child.text = None if text is None else _printable(text)
    return child


def _printable(value: Any) -> str:
    return "".join(each if each.isprintable() else " " for each in str(value))


def _xml(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8"))


def qgis_style(style: Style) -> bytes:
    """For the first band. QGIS compares it with the values after their scale."""
    root = ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    pipe, stops = _add(root, "pipe"), style.stops
    if style.kind == "classes":
        palette = _add(
            _add(pipe, "rasterrenderer", type="paletted", band=1, opacity=1, alphaBand=-1),
            "colorPalette",
        )
        for stop in stops:
            _add(
                palette,
                "paletteEntry",
                value=stop.value,
                color=stop.colour,
                label=stop.label,
                alpha=255,
            )
    else:
        finite = [stop.value for stop in stops if math.isfinite(stop.value)]
        ends = {"classificationMin": finite[0], "classificationMax": finite[-1]}
        renderer = _add(
            pipe,
            "rasterrenderer",
            type="singlebandpseudocolor",
            band=1,
            opacity=1,
            alphaBand=-1,
            **ends,
        )
        shader = _add(
            _add(renderer, "rastershader"),
            "colorrampshader",
            clip=0,
            minimumValue=finite[0],
            maximumValue=finite[-1],
            colorRampType="INTERPOLATED" if style.kind == "blended" else "DISCRETE",
        )
        for stop in stops:
            _add(shader, "item", value=stop.value, color=stop.colour, label=stop.label, alpha=255)
    return b"<!DOCTYPE qgis>\n" + OWN_STYLE + b"\n" + _xml(root) + b"\n"


def attribute_tables(style: Style, counts: Sequence[int]) -> dict[str, bytes]:
    """By their endings: GDAL's, which QGIS reads, and ArcGIS's own."""
    rows: list[Any] = [
        (int(x.value), count, x.label, *rgb(x.colour))
        for x, count in zip(style.stops, counts, strict=True)
    ]
    root = ElementTree.Element("PAMDataset")
    band, names = _add(root, "PAMRasterBand", band=1), {row[0]: row[2] for row in rows}
    if min(names) >= 0:
        categories = _add(band, "CategoryNames")
        for code in range(max(names) + 1):
            _add(categories, "Category", names.get(code, ""))
    table = _add(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, (name, (kind, use)) in enumerate(_FIELDS.items()):
        field = _add(table, "FieldDefn", index=index)
        for tag, text in (("Name", name), ("Type", kind), ("Usage", use)):
            _add(field, tag, text)
    for index, row in enumerate(rows):
        element = _add(table, "Row", index=index)
        for value in row:
            _add(element, "F", value)
    return {
        ".aux.xml": _xml(root),
        ".vat.dbf": _dbase([row for row in rows if row[1]]),
        ".vat.cpg": b"UTF-8",
    }


def _dbase(rows: Sequence[tuple[Any, ...]]) -> bytes:
    """dBASE III.

    The library that writes it would import pandas, which takes longer than most maps.
    """
    widths = (9, 18, 254, 3, 3, 3)
    head = struct.pack("<4BIHH20x", 3, 100, 1, 1, len(rows), 33 + 32 * len(widths), 1 + sum(widths))
    for (name, (kind, _)), width in zip(_FIELDS.items(), widths, strict=True):
        head += struct.pack("<11sc4xBB14x", name.encode(), b"C" if kind == 2 else b"N", width, 0)

    def cell(value: Any, width: int) -> bytes:
        text = str(value).encode()[:width].decode(errors="ignore").encode()
        return text.ljust(width) if isinstance(value, str) else text.rjust(width)

    return (
        head
        + b"\r"
        + b"".join(b" " + b"".join(map(cell, row, widths, strict=True)) for row in rows)
        + b"\x1a"
    )
