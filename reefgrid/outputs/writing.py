"""Writing any mix of rasters, tables and models."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reefgrid.errors import InputError
from reefgrid.models.model import Model
from reefgrid.outputs.destination import Destination, destination
from reefgrid.outputs.rasters import write_rasters
from reefgrid.spatial.clipping import Region, cut_to, read_region
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import as_layer, is_raster, is_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    """A finished file, and a line about what it holds. It can be used as a path."""

    path: Path
    summary: str

    def __fspath__(self) -> str:
        return str(self.path)


def write(outputs: Mapping[Any, Any], *, region: Region | None = None) -> list[Written]:
    """Compute and write results. Rasters written together share one pass over their inputs.

    A file appears under its name only when it is complete.

    Parameters
    ----------
    outputs
        Paths mapped to rasters (.tif), tables (.csv, .gpkg and others) and models (.rgm). A time
        series has a band for each step, or a file for each if the path holds `{time}`. For options,
        map the path to a pair such as `(raster, {"dtype": "int16", "scale": 0.01})`.
    region
        Cuts the rasters, as `clip` does.
    """
    area = None if region is None else read_region(region)
    prepared = []
    for path, result in outputs.items():
        if not isinstance(path, str | os.PathLike):
            raise InputError("`outputs` must map paths to results, as in {'slope.tif': slope}.")
        result, options = result if isinstance(result, tuple) else (result, {})
        prepared.append(prepare(result, destination(os.fspath(path), options), area))
    guard = PathGuard([file for result, _ in prepared for file in source_files(result)])
    for result, target in prepared:
        guard.claim(result, target)
    return write_prepared(prepared)


def prepare(result: Any, target: Destination, region: Any) -> tuple[Any, Destination]:
    """Check that a result can be written to its destination, and cut a raster to the region."""
    if is_raster(result):
        target.check_kind("raster")
        result = as_layer(result, target.path.stem)
        result = result if region is None else cut_to(result, region)
        target.encoding(result)
    elif isinstance(result, Model):
        target.check_kind("model")
    elif is_table(result):
        from reefgrid.outputs.tables import check_table

        target.check_kind("table")
        check_table(result, target.path)
    elif isinstance(result, float):
        import pandas as pd

        return prepare(pd.DataFrame({"value": [result]}), target, region)
    else:
        message = f"Cannot write a {type(result).__name__} to {target.path}."
        raise InputError(f"{message} Give a DataArray, a table or a model.")
    return result, target


def source_files(result: Any) -> Sequence[str]:
    return list(result.attrs.get("files", ()) if is_table(result) else getattr(result, "files", ()))


class PathGuard:
    """Keeps outputs from overwriting a source, or one another."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = {self._identity(Path(source)) for source in set(sources)}
        self._claimed: set[str] = set()

    @staticmethod
    def _identity(path: Path) -> object:
        status = path.stat() if os.path.exists(path) else None  # noqa: PTH110 (never raises)
        return (status.st_dev, status.st_ino) if status else path

    def claim(self, result: Any, target: Destination) -> None:
        for path in target.files(result) if isinstance(result, Layer) else [target.path]:
            # Names that differ only in case are one file on macOS and Windows.
            name = os.path.realpath(path).casefold()
            problem = "is also written by another output" if name in self._claimed else None
            problem = "is one of the inputs" if self._identity(path) in self._sources else problem
            problem = "is a folder" if os.path.isdir(path) else problem  # noqa: PTH112
            if problem:
                raise InputError(f"{path} {problem}. Choose another name.", "path")
            self._claimed.add(name)


def write_prepared(prepared: Sequence[tuple[Any, Destination]]) -> list[Written]:
    """Tables and models go first: they are already computed, and must outlast a failing raster."""
    summaries: dict[Path, str] = {}
    for result, target in prepared:
        if isinstance(result, Model):
            from reefgrid.models.storage import save_model

            save_model(result, target.path)
            summaries[target.path] = f"{result.method} of {result.response}"
        elif is_table(result):
            from reefgrid.outputs.tables import write_table

            write_table(result, target.path)
            summaries[target.path] = f"{len(result)} rows, {result.shape[1]} columns"
    rasters = [(result, target) for result, target in prepared if isinstance(result, Layer)]
    statistics = write_rasters(rasters) if rasters else {}
    for layer, target in rasters:
        files = target.files(layer)
        for path, steps in files.items():
            summaries[path] = _summary(layer, steps.size, statistics[path])
        if not any(statistics[path]["VALID_PERCENT"] for path in files):
            logger.warning("Every cell of %s is nodata.", target.path)
    return [Written(path, summary) for path, summary in summaries.items()]


def _summary(layer: Layer, n_bands: int, statistics: dict[str, float]) -> str:
    text = f"{layer.grid.height} x {layer.grid.width}" + f" x {n_bands} bands" * (n_bands > 1)
    if not statistics["VALID_PERCENT"]:
        return f"{text}, all nodata"
    units = "" if layer.meaning.units in (None, "1") else f" {layer.meaning.units}"
    extremes = f"{statistics['MINIMUM']:.4g} to {statistics['MAXIMUM']:.4g}{units}"
    return f"{text}, {extremes}, {statistics['VALID_PERCENT']:.3g}% of cells"
