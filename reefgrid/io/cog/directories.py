"""The start of a COG: the TIFF header and one directory for each level."""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from reefgrid.io.cog.encoding import Encoding
from reefgrid_kernels.jit import Array

_NODATA_TAG, _OFFSETS_TAG, _SIZES_TAG = 42113, 324, 325
_PHOTOMETRIC_TAG, _PALETTE_TAG = 262, 320
FIELD_TYPES = {"|S1": 2, "<u2": 3, "<u4": 4, "<f8": 12, "<u8": 16}
_CLASSIC_LIMIT = 2**32

# Each block is preceded by its size and followed by its last four bytes again, as this promises.
BLOCK_MARGIN = 4
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_STRUCTURE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(_LAYOUT) + _LAYOUT

Tags = dict[int, Array]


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
            out += entry.pack(code, FIELD_TYPES[values.dtype.str], values.size, fields[level, code])
        out += struct.pack(f"<{pointer}", starts[level + 1] if level + 1 < len(directories) else 0)
    return bytes(out + heap)
