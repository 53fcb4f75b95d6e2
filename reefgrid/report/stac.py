"""A static STAC 1.1 catalog of a run's files: an item for each raster file, table and model."""

import datetime
import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import shapely
from rasterio.warp import transform_bounds

from reefgrid.grid.grid import LONGITUDE_LATITUDE
from reefgrid.grid.periods import DAY, parse_period, period_bounds
from reefgrid.io.publishing import published, read_if_any, remove
from reefgrid.locations import Location, sibling
from reefgrid.report.record import Product, Record
from reefgrid.tiling.layer import Layer

_VERSION = "1.1.0"
_PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
_MEDIA = {
    ".tif": _COG, ".tiff": _COG, ".nc": "application/netcdf", ".zarr": "application/vnd+zarr",
    ".csv": "text/csv", ".gpkg": "application/geopackage+sqlite3", ".png": "image/png",
    ".geojson": "application/geo+json", ".parquet": "application/vnd.apache.parquet",
    ".txt": "text/plain", ".rgm": "application/zip",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}  # fmt: skip


def link_to(target: Location, folder: Location) -> str:
    """Relative where it can be, so that the outputs can be moved together."""
    if isinstance(target, Path) and isinstance(folder, Path):
        return quote(Path(os.path.relpath(target, folder)).as_posix())
    if isinstance(target, Path):
        return target.absolute().as_uri()
    if isinstance(folder, Path) or folder.parts[:2] != target.parts[:2]:
        return str(target)
    return quote(posixpath.relpath(target.parts.path or "/", folder.parts.path or "/"))


def items_of(path: Location) -> list[Location]:
    """Those in its own folder that an earlier catalog of this name links to."""
    folder, text = _items_folder(path), (read_if_any(path) or b"").decode(errors="replace")
    names = re.findall(rf'"\./{re.escape(quote(folder.name))}/([^"/]+\.json)"', text)
    return [folder / name for name in map(unquote, names) if not re.search(r"[/\\]", name)]


def _items_folder(path: Location) -> Location:
    return sibling(path, f"{path.stem}_items")


def write_stac(record: Record, path: Location, title: str, description: str) -> None:
    folder, stale = _items_folder(path), set(items_of(path))
    links, taken = [], set[str]()
    for product in record.products:
        files: Any = {product.destination.path: None}
        if isinstance(product.result, Layer):
            files = product.destination.files(product.result)
        for file, steps in files.items():
            name = file.name
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            _write_json(folder / f"{name}.json", _item(name, product, file, steps, path))
            stale.discard(folder / f"{name}.json")
            href = f"./{quote(folder.name)}/{quote(name)}.json"
            links.append({"rel": "item", "href": href, "type": _MEDIA[".geojson"]})
    root = {"rel": "root", "href": f"./{quote(path.name)}", "type": "application/json"}
    about = {"id": record.catalog.stem, "title": title, "description": description or title}
    _write_json(
        path, {"type": "Catalog", "stac_version": _VERSION, **about, "links": [root, *links]}
    )
    for file in stale:
        remove(file)


def _item(
    name: str, product: Product, file: Location, steps: Any, root: Location
) -> dict[str, Any]:
    home, result = {"href": f"../{quote(root.name)}", "type": "application/json"}, product.result
    asset = {"href": link_to(file, _items_folder(root)), "type": _MEDIA[file.suffix.lower()]}
    now = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
    item = {
        "type": "Feature",
        "stac_version": _VERSION,
        "stac_extensions": [],
        "id": name,
        "geometry": None,
        "properties": {"title": product.name, "datetime": now},
        "links": [{"rel": "root", **home}, {"rel": "parent", **home}],
        "assets": {"data": asset | {"title": product.name, "roles": ["data"]}},
    }
    if isinstance(result, Layer):
        _describe_raster(item, product, steps)
    elif getattr(result, "crs", None) and np.isfinite(result.total_bounds).all():
        item |= _footprint(result.crs.to_wkt(), *_bounds(result))
    return item


def _bounds(table: Any) -> tuple[float, ...]:
    """The narrower of the two ways round the globe."""
    (west, south, east, north), x = table.total_bounds, table.get_coordinates().x % 360
    is_across = table.crs.is_geographic and x.max() - x.min() < min(east - west - 1, 180)
    return (x.min(), south, x.max(), north) if is_across else (west, south, east, north)


def _footprint(wkt: str, *bounds: float) -> dict[str, Any]:
    """A box that crosses 180° has its west beyond its east, and is two polygons."""
    west, south, east, north = transform_bounds(wkt, LONGITUDE_LATITUDE, *bounds)
    south, north = max(south, -90), min(north, 90)
    if east - west >= 360 - 1e-6:
        west, east = -180, 180
    west, east = (west + 180) % 360 - 180, 180 - (180 - east) % 360
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    boxes = [shapely.box(start, south, stop, north) for start, stop in spans]
    shape = boxes[0] if len(boxes) == 1 else shapely.MultiPolygon(boxes)
    return {"bbox": [west, south, east, north], "geometry": shapely.geometry.mapping(shape)}


def _describe_raster(item: dict[str, Any], product: Product, steps: Any) -> None:
    layer: Layer = product.result
    grid, meaning, encoding = layer.grid, layer.meaning, product.destination.encoding(layer)
    item |= _footprint(
        grid.wkt,
        grid.west,
        grid.north - grid.dy * grid.height,
        grid.west + grid.dx * grid.width,
        grid.north,
    )
    code = grid.crs.to_authority()
    item["stac_extensions"], properties = [_PROJECTION], item["properties"]
    properties |= {
        "proj:code": code and ":".join(code),
        "proj:shape": [grid.height, grid.width],
        "proj:transform": list(grid.transform)[:6],
    }
    if not code:
        properties["proj:wkt2"] = grid.wkt
    if meaning.long_name:
        properties["description"] = meaning.long_name
    span = None
    if layer.times and layer.is_dated:
        span = layer.times.starts[steps[0]], layer.times.ends[steps[-1]]
    elif meaning.date and (dated := parse_period(meaning.date)):
        span = period_bounds(np.array(dated[0]), dated[1])
    if span:
        first, last = np.datetime64(span[0], "D"), np.datetime64(span[1], "D") - DAY
        properties |= {
            "datetime": None,
            "start_datetime": f"{first}T00:00:00Z",
            "end_datetime": f"{last}T23:59:59Z",
        }
    nodata = "nan" if np.isnan(encoding.nodata) else encoding.nodata
    item["assets"]["data"] |= {"data_type": encoding.dtype, "nodata": nodata}
    if meaning.units:
        item["assets"]["data"]["unit"] = meaning.units


def _write_json(path: Location, content: dict[str, Any]) -> None:
    with published(path) as draft:
        draft.write_text(json.dumps(content, indent=1), encoding="utf-8")
