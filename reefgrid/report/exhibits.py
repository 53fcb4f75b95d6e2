"""Figures, tables and models as the page's template takes them."""

import base64
import functools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from reefgrid.figures import maps
from reefgrid.figures.model_charts import CHARTS
from reefgrid.figures.picture import Picture
from reefgrid.figures.plotting import own_chart
from reefgrid.models.model import Model

_MOST_ROWS, _MOST_COLUMNS = 25, 30
_MODEL_TABLES = (
    "metrics", "members", "coefficients", "rules", "centres", "selection", "screening",
    "predictive_checks",
)  # fmt: skip


class Image(NamedTuple):
    caption: str
    source: str
    pixels: tuple[int, int]
    note: str
    # An SVG path of the survey points.
    marks: str


def image_of(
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


def table_of(name: str, table: Any, files: list[tuple[str, str]] | None = None) -> dict[str, Any]:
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


def charts_of(table: Any, caption: str | None = None) -> Iterator[Image]:
    if len(table) and (own := own_chart(table)):
        yield image_of(
            f"{caption}: {own[1].lower()}" if caption else own[1],
            Picture(functools.partial(own[0], table=table)),
        )


def model_of(name: str, model: Model, is_open: bool) -> dict[str, Any]:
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
            for x in charts_of(getattr(model, part))
        ],
        "tables": [
            table_of(part.replace("_", " ").capitalize(), getattr(model, part))
            for part in _MODEL_TABLES
            if part in parts
        ],
    }
