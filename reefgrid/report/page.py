"""One self-contained HTML page about a run."""

import datetime
import importlib.metadata
import itertools
import platform
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.errors import abridge
from reefgrid.figures import maps, thumbnails
from reefgrid.figures.picture import Picture, units_text
from reefgrid.grid.units import format_bytes
from reefgrid.io.publishing import published
from reefgrid.locations import Location, sibling
from reefgrid.models.model import Model
from reefgrid.report.exhibits import Image, charts_of, image_of, model_of, table_of
from reefgrid.report.heat import heat_series
from reefgrid.report.quoting import catalog_text, heading, private
from reefgrid.report.record import Product, Record
from reefgrid.report.stac import link_to
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_figure, is_table

# A NetCDF file or a Zarr store has no overviews, so only a small one is drawn.
_MOST_CELLS_WITHOUT_OVERVIEWS = 2**22
_PACKAGES = (
    "reefgrid", "numpy", "numba", "rasterio", "pyproj", "pandas", "geopandas", "scikit-learn",
    "xgboost-cpu", "optuna", "nutpie",
)  # fmt: skip
_ABOUT_ROWS = re.compile(r"\b(\d+) of (?!\1 )\d+ (rows|points)|^\d+ rows")
# The models have a section of their own.
_ABOUT_FITS = re.compile(r"Fitted \w+ to '|  |k-means |Sampling ")


def write_report(record: Record, path: Location) -> None:
    import jinja2

    started, folder = time.perf_counter(), sibling(path, "")
    content = _figures(record) | _messages(record) | _provenance(record, folder)
    content |= {"models": _models(record), "tables": _tables(record, folder)}
    totals = {
        "Computing and writing the outputs": record.seconds.get("outputs", 0),
        "Drawing this report": time.perf_counter() - started,
        "The whole run": time.perf_counter() - record.started,
    }
    loader = jinja2.PackageLoader("reefgrid.report", "")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("page.html").render(content, totals=totals)
    with published(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _shown_products(record: Record) -> dict[str, Product]:
    """One for each result, and a COG where there is one. Figures are shown as steps."""
    products: dict[str, Product] = {}
    for each in (x for x in record.products if not is_figure(x.result)):
        if each.name not in products or products[each.name].destination.is_cube:
            products[each.name] = each
    return products


def _surveys(record: Record) -> list[Any]:
    """The sources that are tables of points."""
    tables = (x.result for x in record.steps.values() if x.is_source and hasattr(x.result, "crs"))
    return [table for table in tables if set(table.geom_type.dropna()) == {"Point"}]


def _figures(record: Record) -> dict[str, Any]:
    results = {name: step.result for name, step in record.steps.items()}
    products, surveys = _shown_products(record), _surveys(record)
    drawn = {
        name: thumbnail
        for name, product in products.items()
        if isinstance(product.result, Layer) and (thumbnail := _thumbnail(product))
    }
    images = [_map(products[name], thumbnail, surveys) for name, thumbnail in drawn.items()]
    charts = []
    for name, result in results.items():
        if is_figure(result):
            charts.append(image_of(name, result))
        elif is_table(result):
            with record.during("report", is_quiet=True):
                charts += charts_of(result, name)
    for name, result, _ in record.products:  # Rasters that were written only as pictures.
        if is_figure(result) and isinstance(results.get(name), Layer) and name not in products:
            charts.append(image_of(name, result))
    with record.during("report", is_quiet=True):
        layers = [each for each in results.values() if isinstance(each, Layer)]
        series = [image_of(*each) for each in heat_series(layers, list(drawn.values()), surveys)]
    return {"maps": images, "series": series, "charts": charts}


def _thumbnail(product: Product) -> thumbnails.Thumbnail | None:
    layer, target = product.result, product.destination
    if target.is_cube:
        is_small = layer.grid.window.size * layer.longest_series <= _MOST_CELLS_WITHOUT_OVERVIEWS
        return thumbnails.of_layer(layer) if is_small else None
    bands = [
        (path, band)
        for path, steps in target.files(layer).items()
        for band in range(1, steps.size + 1)
    ]
    means = []
    for path, own in itertools.groupby(bands, lambda each: each[0]):
        with thumbnails.opened(path) as file:
            means += [float(file.tags(band).get("STATISTICS_MEAN", "nan")) for _, band in own]
    steps, labels = thumbnails.telling_steps(layer, np.array(means))
    return thumbnails.of_files(layer, [bands[step] for step in steps], labels)


def _map(product: Product, thumbnail: thumbnails.Thumbnail, surveys: list[Any]) -> Image:
    name, layer, target = product
    ramp = None if target.ramp == "none" else target.ramp

    def draw(figure: Any) -> None:
        maps.raster_map(figure, thumbnail, surveys, ramp, target.limits, hides_surveys=True)

    notes = []
    if (long_name := layer.meaning.long_name) and long_name.lower() != name.replace("_", " "):
        notes.append(long_name)
    if len(thumbnail.values) < (count := layer.steps.size):
        notes.append(f"The latest of its {count} steps, and the highest of the others on average")
    return image_of(name, Picture(draw), ". ".join(notes), has_hidden_surveys=True)


def _models(record: Record) -> list[dict[str, Any]]:
    """Those that were saved, or a lone one, are unfolded."""
    saved = {x.name for x in record.products if isinstance(x.result, Model)}
    models = {name: x.result for name, x in record.steps.items() if isinstance(x.result, Model)}
    return [model_of(name, x, name in saved or len(models) == 1) for name, x in models.items()]


def _tables(record: Record, folder: Location) -> list[dict[str, Any]]:
    def links(name: str) -> list[tuple[str, str]]:
        paths = (x.destination.path for x in record.products if x.name == name)
        return [(path.name, link_to(path, folder)) for path in paths]

    products = _shown_products(record).values()
    return [table_of(x.name, x.result, links(x.name)) for x in products if is_table(x.result)]


def _messages(record: Record) -> dict[str, Any]:
    sections: dict[str, Any] = {"rows": [], "warnings": [], "notes": []}
    for message in dict.fromkeys(record.messages):
        text = private(message.text)
        if message.is_warning or not _ABOUT_FITS.match(text):
            kind = "warnings" if message.is_warning else "notes"
            sections["rows" if _ABOUT_ROWS.search(text) else kind].append(
                message._replace(text=text)
            )
    return sections


def _provenance(record: Record, folder: Location) -> dict[str, Any]:
    title, paragraphs = heading(record.catalog)
    text, overrides = catalog_text(record)
    return {
        "title": title,
        "paragraphs": paragraphs,
        "files": [
            (x.path.name, link_to(x.path, folder), format_bytes(x.size), x.summary)
            for x in record.written
        ],
        "steps": [
            (name, x.operation, ", ".join(x.needs), record.seconds.get(name, 0))
            for name, x in record.steps.items()
            if not x.is_source
        ],
        "inputs": list(_inputs(record)),
        "catalog": text,
        "overrides": overrides,
        "versions": _versions(),
        "date": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    }


def _inputs(record: Record) -> Iterator[tuple[str, str, str]]:
    for name, result in ((name, x.result) for name, x in record.steps.items() if x.is_source):
        files = sorted(result.attrs.get("files", ()) if is_table(result) else result.files)
        if isinstance(result, Layer):
            facts = result.grid, result.times, units_text(result.meaning.units)
            about = "; ".join(str(fact) for fact in facts if fact)
        else:
            about = f"{len(result)} rows" if is_table(result) else result.summary
        listed = abridge([Path(each).name for each in files], 3)
        size = sum(Path(each).stat().st_size for each in files if Path(each).is_file())
        yield name, f"{listed} ({format_bytes(size)})" if size else listed, about


def _versions() -> str:
    installed = (next(iter(importlib.metadata.distributions(name=x)), None) for x in _PACKAGES)
    found = [f"{name} {x.version}" for name, x in zip(_PACKAGES, installed, strict=True) if x]
    return ", ".join([f"Python {platform.python_version()}", *found])
