"""A COG's georeferencing and metadata.

GDAL writes them, into a one-cell file from which the tags are copied.
"""

import functools
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import rasterio
import tifffile

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid, parse_crs
from reefgrid.io.cog.directories import FIELD_TYPES, Tags
from reefgrid.io.cog.encoding import Encoding

# Pixel scale, tie point, the three GeoKey tags, and GDAL's metadata.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112)
_DTYPES = {number: dtype for dtype, number in FIELD_TYPES.items()}


class Band(NamedTuple):
    description: str
    tags: dict[str, str]


@functools.lru_cache(maxsize=16)
def geokeys_flavour(wkt: str) -> str:
    """A way of storing a CRS inside the file. GDAL would put some in a sidecar, unasked."""
    for flavour in ("STANDARD", "ESRI_PE"):
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
            place = rasterio.Affine.scale(2, -2)
            memory.open("GTiff", 1, 1, 1, wkt, place, "uint8", geotiff_keys_flavor=flavour).close()
            with memory.open() as file:
                if file.crs:
                    return flavour
    raise InputError(f"A GeoTIFF cannot hold the CRS '{parse_crs(wkt).name}'. Use `regrid` first.")


def gdal_tags(
    grid: Grid, encoding: Encoding, units: str | None, tags: dict[str, str], bands: Sequence[Band]
) -> Tags:
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff", height=1, width=1, count=len(bands), dtype=encoding.dtype, crs=grid.wkt,
            transform=grid.transform, photometric="minisblack",
            geotiff_keys_flavor=geokeys_flavour(grid.wkt),
        ) as file:  # fmt: skip
            file.update_tags(**tags)
            for number, band in enumerate(bands, 1):
                file.set_band_description(number, band.description)
                file.update_tags(number, **band.tags)
            if units:
                file.units = [units] * len(bands)
            if encoding.scale != 1:
                file.scales = [encoding.scale] * len(bands)
        content = memory.read()
    with tifffile.TiffFile(io.BytesIO(content)) as template:
        found: Any = template.pages.first.tags
        return {
            code: np.frombuffer(content, _DTYPES[tag.dtype], tag.count, tag.valueoffset)
            for code in _GDAL_TAGS
            if (tag := found.get(code))
        }
