"""The start of a COG: the TIFF header and one directory for each level.

GDAL writes the georeferencing and metadata, into a one-cell file from which the tags are copied.
"""

import functools
import io
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import rasterio
import tifffile

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid, parse_crs
from reefgrid.io.cog.encoding import Encoding
from reefgrid_kernels.jit import Array

# Pixel scale, tie point, the three GeoKey tags, and GDAL's metadata.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112)
_NODATA_TAG, _OFFSETS_TAG, _SIZES_TAG = 42113, 324, 325
_PHOTOMETRIC_TAG, _PALETTE_TAG = 262, 320
_FIELD_TYPES = {"|S1": 2, "<u2": 3, "<u4": 4, "<f8": 12, "<u8": 16}
_DTYPES = {number: dtype for dtype, number in _FIELD_TYPES.items()}
_CLASSIC_LIMIT = 2**32

# Each block is preceded by its size and followed by its last four bytes again, as this promises.
BLOCK_MARGIN = 4
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_STRUCTURE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(_LAYOUT) + _LAYOUT

Tags = dict[int, Array]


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


def palette_tags(colours: Mapping[int, tuple[int, ...]]) -> Tags:
    """For one band of bytes."""
    table = np.zeros((3, 256), "<u2")
    for code, colour in colours.items():
        table[:, code] = np.multiply(colour, 257)
    return {_PHOTOMETRIC_TAG: np.array([3], "<u2"), _PALETTE_TAG: table.ravel()}


def head(encoding: Encoding, described: Tags, sizes: Sequence[Array]) -> bytes:
    """All that precedes the blocks. `sizes` holds each level's (band, block) byte counts.

    The blocks must follow from the smallest level to the largest, band by band and row by row.
    """
    data_bytes = sum(int(level.sum()) + 2 * BLOCK_MARGIN * level.size for level in sizes)
    big = False
    start = len(_head(encoding, described, sizes, 0, big))
    if start + data_bytes >= _CLASSIC_LIMIT:
        big = True
        start = len(_head(encoding, described, sizes, 0, big))
    return _head(encoding, described, sizes, start, big)


def _head(
    encoding: Encoding, described: Tags, sizes: Sequence[Array], start: int, big: bool
) -> bytes:
    directories: list[Tags] = []
    for level in reversed(range(len(sizes))):
        spans = sizes[level].ravel() + 2 * BLOCK_MARGIN
        offsets = start + np.cumsum(spans) - spans + BLOCK_MARGIN
        start += int(spans.sum())
        tags = _structure_tags(encoding, level, n_bands=len(sizes[level]))
        tags |= {
            x: y for x, y in described.items() if not level or x in (_PHOTOMETRIC_TAG, _PALETTE_TAG)
        }
        tags[_NODATA_TAG] = np.frombuffer(f"{encoding.nodata:.17g}\0".encode(), "S1")
        tags[_OFFSETS_TAG] = offsets.astype("<u8" if big else "<u4")
        tags[_SIZES_TAG] = sizes[level].ravel().astype("<u4")
        directories.insert(0, tags)
    return _serialise(directories, big)


def _structure_tags(encoding: Encoding, level: int, n_bands: int) -> Tags:
    dtype, (height, width) = np.dtype(encoding.dtype), encoding.levels[level].shape
    shorts = {
        258: [8 * dtype.itemsize] * n_bands,  # BitsPerSample
        259: [8],  # Compression: deflate
        262: [1],  # Photometric: grey
        277: [n_bands],  # SamplesPerPixel
        284: [2 if n_bands > 1 else 1],  # PlanarConfiguration: band by band
        317: [3 if encoding.is_float else 2],  # Predictor
        322: [encoding.side],  # TileWidth
        323: [encoding.side],  # TileLength
        338: [0] * (n_bands - 1),  # ExtraSamples
        339: ["uif".index(dtype.kind) + 1] * n_bands,  # SampleFormat
    }
    longs = {254: [1] if level else [], 256: [width], 257: [height]}  # Overview flag, and size
    return {
        code: np.array(values, field)
        for field, tags in (("<u2", shorts), ("<u4", longs))
        for code, values in tags.items()
        if values
    }


def _serialise(directories: Sequence[Tags], big: bool) -> bytes:
    """The directories first, then their long values, with the block tables last of all."""
    count, pointer, signature = ("Q", "Q", b"II+\0\x08\0\0\0") if big else ("H", "I", b"II*\0")
    room = struct.calcsize(pointer)
    entry = struct.Struct(f"<HH{pointer}{room}s")
    first = len(signature) + room + len(_STRUCTURE)
    first += first % 2
    lengths = [struct.calcsize(count) + entry.size * len(tags) + room for tags in directories]
    starts = [first + sum(lengths[:level]) for level in range(len(lengths) + 1)]

    heap, fields = bytearray(), {}
    places = [(level, code) for level, tags in enumerate(directories) for code in tags]
    for level, code in sorted(places, key=lambda place: place[1] in (_OFFSETS_TAG, _SIZES_TAG)):
        fields[level, code] = value = directories[level][code].tobytes()
        if len(value) > room:
            fields[level, code] = struct.pack(f"<{pointer}", starts[-1] + len(heap))
            heap += value + b"\0" * (len(value) % 2)

    out = bytearray(
        (signature + struct.pack(f"<{pointer}", first) + _STRUCTURE).ljust(first, b"\0")
    )
    for level, tags in enumerate(directories):
        out += struct.pack(f"<{count}", len(tags))
        for code, values in sorted(tags.items()):
            out += entry.pack(
                code, _FIELD_TYPES[values.dtype.str], values.size, fields[level, code]
            )
        out += struct.pack(f"<{pointer}", starts[level + 1] if level + 1 < len(directories) else 0)
    return bytes(out + heap)
