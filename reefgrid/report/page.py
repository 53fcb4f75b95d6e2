"""One self-contained HTML page about a run."""

import base64
import datetime
import functools
import importlib.metadata
import itertools
import logging
import platform
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from reefgrid.errors import abridge, without_credentials
from reefgrid.figures import maps, thumbnails
from reefgrid.figures.model_charts import CHARTS
from reefgrid.figures.picture import Picture, units_text
from reefgrid.figures.plotting import own_chart
from reefgrid.grid.units import format_bytes
from reefgrid.io.publishing import published
from reefgrid.locations import Location, sibling
from reefgrid.models.model import Model
from reefgrid.report.heat import heat_series
from reefgrid.report.record import Product, Record
from reefgrid.report.stac import link_to
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_figure, is_table

logger = logging.getLogger(__name__)

_WITHHELD = "WITHHELD"
_MOST_ROWS, _MOST_COLUMNS = 25, 30
# A NetCDF file or a Zarr store has no overviews, so only a small one is drawn.
_MOST_CELLS_WITHOUT_OVERVIEWS = 2**22
_PACKAGES = (
    "reefgrid",
    "numpy",
    "numba",
    "rasterio",
    "pyproj",
    "pandas",
    "geopandas",
    "scikit-learn",
    "xgboost-cpu",
    "optuna",
    "nutpie",
)
_MODEL_TABLES = (
    "metrics",
    "members",
    "coefficients",
    "rules",
    "centres",
    "selection",
    "screening",
    "predictive_checks",
)
_ABOUT_ROWS = re.compile(r"\b(\d+) of (?!\1 )\d+ (rows|points)|^\d+ rows")
# The models have a section of their own.
_ABOUT_FITS = re.compile(r"A \w+ of '|  |k-means |Sampling ")


class Image(NamedTuple):
    caption: str
    source: str
    pixels: tuple[int, int]
    note: str
    # An SVG path of the survey points.
    marks: str


def heading(catalog: Path) -> tuple[str, list[str]]:
    """The title and the paragraphs of the comment that opens a catalog."""
    lines = itertools.takewhile(
        lambda x: x.startswith("#"), catalog.read_text(encoding="utf-8-sig").splitlines()
    )
    text = "\n".join(line[1:].strip() for line in lines if "yaml-language-server" not in line)
    first, *others = [" ".join(each.split()) for each in _private(text).strip().split("\n\n")]
    return first.removesuffix(".") or catalog.stem, others


def _private(text: str) -> str:
    """A report gets passed around, so it has no logins, and does not say whose folder it was."""
    return re.sub(rf"{re.escape(str(Path.home()))}(?=[/\\])", "~", without_credentials(text))


def _catalog_text(record: Record) -> tuple[str, list[str]]:
    """The catalog and its overrides, less any var that ends up in an address's login or query."""
    text = record.catalog.read_text(encoding="utf-8-sig")
    declared = yaml.load(text, yaml.BaseLoader).get("vars") or {}
    values = [(name, str(x)) for each in (declared, record.overrides) for name, x in each.items()]
    # An address may itself be in a var, so all that follows a ? or precedes an @ is suspect.
    everything = "\n".join([text, *(value for _, value in values)])
    suspect, secret = " ".join(re.findall(r"[^\s\"']*@|\?[^\s\"']+", everything)), set[str]()
    while found := {name for name, _ in values if f"${{{name}}}" in suspect} - secret:
        secret |= found
        suspect = " ".join(value for name, value in values if name in found)
    for value in sorted((x for name, x in values if name in secret and x), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", _WITHHELD, text)
    overrides = [
        f"{key}={_WITHHELD if key in secret else x}" for key, x in record.overrides.items()
    ]
    return _private(text), list(map(_private, overrides))


def _image(
    caption: str, picture: Picture, note: str = "", has_hidden_surveys: bool = False
) -> Image:
    content = picture.png()
    width, height = struct.unpack(">II", content[16:24])
    marks = (
        "".join(f"M{x} {y}h0" for x, y in maps.survey_marks(picture.figure, width).tolist())
        * has_hidden_surveys
    )
    return Image(caption, base64.b64encode(content).decode(), (width, height), note, marks)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.4g}" if abs(float(value)) < 1000 else f"{value:.1f}".removesuffix(".0")
    return str(value).removesuffix(" 00:00:00")


def _table(name: str, table: Any, files: list[tuple[str, str]] | None = None) -> dict[str, Any]:
    shapes = getattr(table, "active_geometry_name", None)
    columns = [x for x in table.columns if x != shapes and table[x].notna().any()]
    shown: Any = table[columns[:_MOST_COLUMNS]].head(_MOST_ROWS)
    cuts = [f"{len(shown)} of {len(table)} rows"] * (len(shown) < len(table))
    cuts += [f"{shown.shape[1]} of {len(columns)} columns"] * (shown.shape[1] < len(columns))
    return {
        "name": name,
        "columns": [(str(x), shown[x].dtype.kind in "iuf") for x in shown],
        "rows": [list(map(_cell, row)) for row in shown.itertuples(index=False)],
        "note": f"The first {' and '.join(cuts)}." if cuts else "" if len(table) else "No rows.",
        "files": files or [],
        "is_long": len(table) > 4 * _MOST_ROWS,
    }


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


def _chart(table: Any, caption: str | None = None) -> Iterator[Image]:
    if len(table) and (own := own_chart(table)):
        yield _image(
            f"{caption}: {own[1].lower()}" if caption else own[1],
            Picture(functools.partial(own[0], table=table)),
        )


def _model(name: str, model: Model, is_open: bool) -> dict[str, Any]:
    parts = model.parts
    hidden = {"confusion"} if model.outcome != "class" else set()
    hidden |= {"importance"} if len(model.predictors) == 1 and "selection" not in parts else set()
    # Only standardised coefficients can share an axis.
    hidden |= set() if "transforms" in parts else {"coefficients"}
    hidden |= {"common_trends"}
    numbers = {
        x: _cell(getattr(model, x))
        for x in ("alpha", "beta", "threshold", "alert_level")
        if x in parts
    }
    metrics = model.metrics.iloc[0] if "metrics" in parts else {}
    scores = (
        {"auc": "AUC", "tss": "TSS"}
        if "auc" in metrics
        else {"accuracy": "accuracy", "kappa": "kappa", "r2": "R²", "looic": "LOOIC"}
    )
    headline = ", ".join(
        f"{label} {metrics[key]:z.2f}" for key, label in scores.items() if key in metrics
    )
    return {
        "name": name,
        "about": f"{model.method.replace('_', ' ')} of {model.response}",
        "headline": headline and f"{headline} ({metrics['scored_on']})",
        "is_open": is_open,
        "facts": numbers | {key: _cell(x) for key, x in model.settings.items()},
        "equation": model.results.get("equation"),
        "images": [
            x
            for part in CHARTS
            if part in parts and part not in hidden
            for x in _chart(getattr(model, part))
        ],
        "tables": [
            _table(part.replace("_", " ").capitalize(), getattr(model, part))
            for part in _MODEL_TABLES
            if part in parts
        ],
    }


def _inputs(record: Record) -> Iterator[tuple[str, str, str]]:
    for name, step in record.steps.items():
        if step.is_source:
            result = step.result
            files = sorted(result.attrs.get("files", ()) if is_table(result) else result.files)
            if isinstance(result, Layer):
                about = "; ".join(
                    str(x)
                    for x in (result.grid, result.times, units_text(result.meaning.units))
                    if x
                )
            else:
                about = f"{len(result)} rows" if is_table(result) else result.summary
            size = sum(Path(each).stat().st_size for each in files if Path(each).is_file())
            yield (
                name,
                abridge([Path(x).name for x in files], 3) + f" ({format_bytes(size)})" * bool(size),
                about,
            )


def _versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        found += [f"{package} {x.version}" for x in importlib.metadata.distributions(name=package)][
            :1
        ]
    return ", ".join(found)


def write_report(record: Record, path: Location) -> None:
    import jinja2

    folder, started = (
        sibling(path, ""),
        time.perf_counter(),
    )
    results = {name: step.result for name, step in record.steps.items()}
    products: dict[str, Product] = {}
    for each in (x for x in record.products if not is_figure(x.result)):
        if each.name not in products or products[each.name].destination.is_cube:
            products[each.name] = each

    def surveys_under(name: str) -> list[str]:
        step = record.steps[name]
        own = [name] * (
            step.is_source
            and hasattr(step.result, "crs")
            and set(step.result.geom_type.dropna()) == {"Point"}
        )
        return list(
            dict.fromkeys(
                [
                    *own,
                    *(
                        x
                        for need in step.needs
                        if need in record.steps
                        for x in surveys_under(need)
                    ),
                ]
            )
        )

    surveys_under = functools.cache(surveys_under)
    surveys = [
        results[x] for x in dict.fromkeys(x for name in results for x in surveys_under(name))
    ]
    drawn, images, tables, charts = [], [], [], []
    for name, product in products.items():
        result, target = product.result, product.destination
        if isinstance(result, Layer):
            thumbnail, note = _thumbnail(product), ""
            if thumbnail is not None:
                ramp = None if target.ramp == "none" else target.ramp
                draw = functools.partial(
                    maps.raster_map,
                    thumbnail=thumbnail,
                    surveys=surveys,
                    ramp=ramp,
                    limits=target.limits,
                    hides_surveys=True,
                )
                if len(thumbnail.values) < result.steps.size:
                    note = (
                        f"The latest of its {result.steps.size} steps, and the highest of the "
                        "others on average."
                    )
                about = result.meaning.long_name or ""
                about = f"{about}. {note}" if about.lower() != name.replace("_", " ") else note
                images.append(_image(name, Picture(draw), about.strip(". "), True))
                drawn.append(thumbnail)
        elif is_table(result):
            files = [
                (x.destination.path.name, link_to(x.destination.path, folder))
                for x in record.products
                if x.name == name
            ]
            tables.append(_table(name, result, files))
    for name, result in results.items():
        if is_figure(result):
            charts.append(_image(name, result))
        elif is_table(result):
            with record.during("report", is_quiet=True):
                charts += _chart(result, name)
    charts += [
        _image(x.name, x.result)
        for x in record.products
        if is_figure(x.result) and isinstance(results.get(x.name), Layer) and x.name not in products
    ]
    with record.during("report", is_quiet=True):
        layers = [each for each in results.values() if isinstance(each, Layer)]
        series = [_image(*each) for each in heat_series(layers, drawn, surveys)]
    kept = {x.name for x in record.products if isinstance(x.result, Model)}
    models = [(name, each) for name, each in results.items() if isinstance(each, Model)]
    messages = [
        x._replace(text=_private(x.text))
        for x in dict.fromkeys(record.messages)
        if not _ABOUT_FITS.match(x.text)
    ]
    (title, paragraphs), (text, overrides) = heading(record.catalog), _catalog_text(record)
    content = {
        "title": title,
        "paragraphs": paragraphs,
        "maps": images,
        "series": series,
        "charts": charts,
        "models": [_model(name, model, name in kept or len(models) == 1) for name, model in models],
        "tables": tables,
        "rows": [x for x in messages if _ABOUT_ROWS.search(x.text)],
        "warnings": [x for x in messages if x.is_warning and not _ABOUT_ROWS.search(x.text)],
        "notes": [x for x in messages if not (x.is_warning or _ABOUT_ROWS.search(x.text))],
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
    totals = {
        "Computing and writing the outputs": record.seconds.get("outputs", 0),
        "Drawing this report": time.perf_counter() - started,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reefgrid.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        content, totals=totals | {"The whole run": time.perf_counter() - record.started}
    )
    with published(path) as draft:
        draft.write_text(page, encoding="utf-8")
