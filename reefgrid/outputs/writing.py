"""Writing any mix of rasters, tables and models."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reefgrid.errors import InputError, OutputError
from reefgrid.io.cache import is_remembering
from reefgrid.io.publishing import (
    clear_litter,
    drafting,
    is_own_store,
    nearest_existing,
    working_folder,
)
from reefgrid.locations import Location
from reefgrid.models.model import Model
from reefgrid.outputs.destination import PICTURE, Destination, destination
from reefgrid.outputs.records import Written, note_written, up_to_date
from reefgrid.spatial.clipping import Region, cut_to, read_region
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import as_layer, is_figure, is_raster, is_table


def write(outputs: Mapping[Any, Any], *, region: Region | None = None) -> list[Written]:
    """Compute and write results. Rasters written together share one pass over their inputs.

    A file appears under its name only when it is complete.

    Parameters
    ----------
    outputs
        Paths or bucket addresses mapped to rasters (.tif, .nc, .zarr), tables (.csv, .gpkg and
        others), models (.rgm), and figures or anything that `plot` can draw (.png).
        A time series is one file, or a file for each step if the path
        holds `{time}`. For options, map the path to a pair such as
        `(raster, {"dtype": "int16", "scale": 0.01})`.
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
    if target.path.suffix.lower() == PICTURE and not isinstance(result, float | str):
        from reefgrid.figures.plotting import as_picture

        if is_raster(result) and region is not None:
            result = cut_to(as_layer(result, target.path.stem), region)
        result = as_picture(
            result, target.path.stem, None if target.ramp == "none" else target.ramp, target.limits
        )
        replace(target, ramp=None, limits=None).check_kind("figure")
    elif is_figure(result):
        target.check_kind("figure")
    elif is_raster(result):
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
    elif isinstance(result, float | str):
        import pandas as pd

        return prepare(pd.DataFrame({"value": [result]}), target, region)
    else:
        message = f"Cannot write a {type(result).__name__} to {target.path}."
        raise InputError(f"{message} Give a DataArray, a table or a model.")
    return result, target


def source_files(result: Any) -> Sequence[str]:
    return list(result.attrs.get("files", ()) if is_table(result) else getattr(result, "files", ()))


def files_of(result: Any, target: Destination) -> list[Location]:
    return list(target.files(result)) if isinstance(result, Layer) else [target.path]


class PathGuard:
    """Keeps outputs from overwriting a source or one another, or failing only after the work."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = {self._identity(source) for source in set(sources)}
        self._source_paths = sources
        self._claimed: set[str] = set()

    @staticmethod
    def _identity(path: str) -> object:
        try:
            status = Path(path).stat()
        except OSError:
            return path
        return status.st_dev, status.st_ino

    def _folder_problem(self, path: Path) -> str | None:
        """Only a Zarr store that reefgrid wrote is replaced, since all that it holds goes."""
        attributes = path / ".zattrs"
        if not (
            path.suffix.lower() == ".zarr"
            and attributes.is_file()
            and is_own_store(attributes.read_bytes())
        ):
            return "is a folder, and not a Zarr store that reefgrid wrote"
        holds_source = any(path.resolve() in Path(x).resolve().parents for x in self._source_paths)
        return "holds one of the inputs" if holds_source else None

    def claim(self, result: Any, target: Destination) -> None:
        paths = files_of(result, target)
        for path in paths:
            # Names that differ only in case are one file on macOS and Windows.
            name = os.path.realpath(path).casefold() if isinstance(path, Path) else str(path)
            problem = "is also written by another output" if name in self._claimed else None
            problem = (
                "is one of the inputs" if self._identity(str(path)) in self._sources else problem
            )
            if isinstance(path, Path) and os.path.isdir(path):  # noqa: PTH112
                problem = problem or self._folder_problem(path)
            if problem:
                raise InputError(f"{path} {problem}. Choose another name.", "path")
            self._claimed.add(name)
        nearest = nearest_existing(paths[0])
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            message = f"Cannot write {paths[0]}: {nearest} is not a folder that you may write in."
            raise OutputError(f"{message} Change its permissions, or choose another.")


def write_prepared(prepared: Sequence[tuple[Any, Destination]]) -> list[Written]:
    """Tables and models go first: they are already computed, and must outlast a failing raster."""
    for folder in {working_folder(path) for each in prepared for path in files_of(*each)}:
        clear_litter(folder)
    rasters = [(result, target) for result, target in prepared if isinstance(result, Layer)]
    others = [(result, target) for result, target in prepared if not isinstance(result, Layer)]
    written = [_write_whole(result, target.path) for result, target in others]
    if rasters:
        from reefgrid.outputs.rasters import write_rasters

        written += write_rasters(rasters)
    return written


def _write_whole(result: Any, path: Location) -> Written:
    made_from: str | None
    if isinstance(result, Model):
        from reefgrid.models.storage import save_model as save

        made_from = digest(result.fingerprint, result.summary, result.predictors, result.results)
        summary = f"{result.method} of {result.response}"
    elif is_figure(result):
        save, made_from, summary = type(result).save, result.fingerprint, "a figure"
    else:
        from reefgrid.io.tables.fingerprints import table_digest
        from reefgrid.outputs.tables import write_table

        save = functools.partial(write_table, layer=path.stem)  # type: ignore[assignment]
        made_from = table_digest(result) if is_remembering() else ""
        summary = f"{len(result)} rows, {result.shape[1]} columns"
    if earlier := up_to_date(path, made_from):
        return earlier
    with drafting(path) as draft:
        save(result, draft.path)
    return note_written(path, made_from, draft.version, summary)
