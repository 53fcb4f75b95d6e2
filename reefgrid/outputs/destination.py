"""Where a result goes and how it is stored, checked before anything is computed."""

import importlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError, needs_extra, suggest
from reefgrid.io.cog.encoding import Encoding
from reefgrid.io.cubes import ChunkEncoding
from reefgrid.io.publishing import file_system
from reefgrid.io.styles.ramps import Ramp, checked_limits, named_classes
from reefgrid.locations import Location, Url, as_location
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Operation

TIME = "{time}"
_CUBES = (".nc", ".zarr")
PICTURE = ".png"
EXTENSIONS = {
    "figure": (PICTURE,),
    "raster": (".tif", ".tiff", *_CUBES),
    "table": (".csv", ".xlsx", ".gpkg", ".geojson", ".parquet", ".txt"),
    "model": (".rgm",),
}


@dataclass(frozen=True)
class Destination:
    path: Location
    dtype: str | None = None
    nodata: float | None = None
    scale: float | None = None
    overviews: str | None = None
    ramp: str | None = None
    limits: tuple[float, ...] | None = None

    @property
    def is_cube(self) -> bool:
        return self.path.suffix.lower() in _CUBES

    def check_kind(self, kind: str) -> None:
        if self.path.suffix.lower() not in EXTENSIONS[kind]:
            raise InputError(
                f"A {kind} cannot be written to '{self.path.name}'. End the name with "
                f"{' or '.join(EXTENSIONS[kind])}.",
                "path",
            )
        options = [key for key, value in vars(self).items() if key != "path" and value is not None]
        if kind != "raster" and (options or TIME in str(self.path)):
            raise InputError(f"`{[*options, TIME][0]}` applies only to rasters, not to a {kind}.")

    def files(self, layer: Layer) -> dict[Location, Any]:
        """Each file that a raster becomes, and its steps."""
        if TIME not in str(self.path):
            if layer.steps.size >= 2**16 and not self.is_cube:
                raise InputError(f"A GeoTIFF holds at most 65535 bands. Put {TIME} in the path.")
            return {self.path: layer.steps}
        if layer.times is None and layer.meaning.date is None:
            raise InputError(f"'{layer}' has no dates. Take {TIME} out of the path.", "path")
        template = getattr(self.path, "secret", str(self.path))
        paths = [
            type(self.path)(template.replace(TIME, label)) for label in band_descriptions(layer)
        ]
        return {path: np.array([step]) for step, path in enumerate(paths)}

    def encoding(self, layer: Layer) -> Encoding:
        kind, codes = layer.meaning.kind, tuple(code for code, _ in named_classes(layer.meaning))
        # Only bytes can carry a palette.
        is_small = kind == "shade" or (codes and 0 <= min(codes) <= max(codes) < 255)
        dtype = self.dtype or ("uint8" if is_small else "int16" if kind == "classes" else "float32")
        nodata, scale = self.nodata, 1.0 if self.scale is None else self.scale
        if not 0 < scale < math.inf or (dtype == "float32" and scale != 1):
            raise InputError("`scale` must be above zero, and needs an integer `dtype`.", "scale")
        if dtype == "float32":
            nodata = math.nan if nodata is None else float(np.float32(nodata))
        else:
            limits = np.iinfo(dtype)
            spare = 0 if kind == "shade" else limits.min or limits.max
            nodata = spare if nodata is None else nodata
            if not (limits.min <= nodata <= limits.max and nodata % 1 == 0):
                raise InputError(f"{dtype} cannot hold a `nodata` of {nodata:g}.", "nodata")
        overviews = "nearest" if kind == "angle" else "average"
        if layer.meaning.is_categorical or (
            dtype == "uint8" and scale == 1 and kind == "continuous"
        ):
            overviews = "mode"
        grid = layer.grid.require_regular(layer)
        if not self.is_cube:
            from reefgrid.io.cog.georeferencing import geokeys_flavour

            geokeys_flavour(grid.wkt)
        elif self.overviews:
            raise InputError("Only a GeoTIFF has `overviews`. Leave them out.", "overviews")
        size = grid.height, grid.width
        return (ChunkEncoding if self.is_cube else Encoding)(
            str(self.path),
            *size,
            dtype,
            nodata,
            scale,
            self.overviews or overviews,
            rounds=self.dtype is not None,
            codes=() if self.is_cube or scale != 1 or dtype == "float32" else codes,
        )


def band_descriptions(layer: Layer) -> list[str]:
    return layer.times.labels if layer.times else [layer.meaning.date or layer.meaning.name]


def writable(file: Location) -> Location:
    if isinstance(file, Url):
        if file.parts.scheme.startswith("http"):
            raise InputError(f"Cannot write to {file}. Use a path, or a bucket's address.", "path")
        file_system(file)
    return file


def _destination(
    path: Path | str,
    *,
    dtype: Literal["float32", "uint8", "int16", "uint16", "int32"] | None = None,
    nodata: float | None = None,
    scale: float | None = None,
    overviews: Literal["average", "nearest", "mode"] | None = None,
    ramp: Literal[Ramp, "none"] | None = None,
    limits: Sequence[float] | None = None,
) -> Destination:
    file = writable(as_location(path))
    if file.suffix.lower() not in (known := [x for each in EXTENSIONS.values() for x in each]):
        raise InputError(
            f"Cannot write '{file.name}'. End the name with {', '.join(known)}.", "path"
        )
    if file.suffix.lower() == ".zarr":
        with needs_extra("zarr", "Writing Zarr"):
            importlib.import_module("zarr")
    if found := re.search(r"\{(?!time\})\w*\}", file.name):
        raise InputError(f"Of {{...}}, a file's name can hold only {TIME}, not {found[0]}.", "path")
    return Destination(file, dtype, nodata, scale, overviews, ramp, checked_limits(limits))


# Declared as an operation is, so that catalogs and Python check its arguments in the same way.
DESTINATION = Operation(_destination)


def destination(path: Path | str, options: Mapping[str, Any]) -> Destination:
    for key in options.keys() - DESTINATION.parameters.keys():
        raise InputError(f"Outputs have no option '{key}'. {suggest(key, DESTINATION.parameters)}")
    result: Destination = DESTINATION.call({"path": as_location(path, is_output=True), **options})
    return result
