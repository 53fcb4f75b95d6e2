"""GeoTIFFs, and whatever else GDAL reads."""

import contextlib
import functools
import io
import re
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from reefgrid.errors import InputError, suggest
from reefgrid.grid.fitting import Orientation, choose_crs, orient
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.periods import CYCLES, Period, month_named, parse_period, parse_recurring
from reefgrid.grid.window import Window
from reefgrid.io.files import found
from reefgrid.io.rasters.stored import Choices, Stored
from reefgrid.locations import Location
from reefgrid_kernels.jit import Array

_TEXT_DRIVERS = ("AAIGrid", "GRASSASCIIGrid", "GSAG", "XYZ")
_DATE_IN_TEXT = re.compile(r"(?<!\d)([12]\d{3})([-._]?)([01]\d)\2([0-3]\d)(?!\d)")
# By itself, a band is dated by a name such as CRW_SST|2024-04-05 12:00:00, but not by a sentence.
_DATED_NAME = re.compile(r"\S*( \d\d:\S*)?")


@dataclass(frozen=True)
class StoredBands(Stored):
    bands: tuple[int, ...]
    # Those of bands that are not packed as the first is.
    packings: dict[int, Packing]
    has_mask: bool
    alpha_band: int | None
    is_compressed: bool

    def scratch_bytes(self, window: Window) -> int:
        """GDAL also caches the whole of each strip that the window crosses."""
        depth, _, columns = self.chunks
        beside = window.shape[0] * max(columns - window.shape[1], 0)
        return super().scratch_bytes(window) + depth * beside * self.packing.item_bytes

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        if not isinstance(self.path, Path):
            with _open(self.path) as file:
                yield file
            return
        # Only so can GDAL part interleaved bands without caching a block for each. Uncompressed,
        # it would then not notice that a file had been cut short.
        is_direct = self.chunks[0] > 4 and self.is_compressed
        options = {"GTIFF_DIRECT_IO": True, "GDAL_NUM_THREADS": 2} if is_direct else {}
        with rasterio.Env(**options), _CellReader(self.path) as file:
            yield file

    def decode(self, first: int, window: Window, out: Array) -> None:
        bands = list(self.bands[first : first + len(out)])
        box = (window.top, window.bottom), (window.left, window.right)
        # A handle belongs to one thread, and closing it empties its share of GDAL's cache.
        with self._opened() as file:
            stored = file.read(bands, window=box)
            masks = file.read_masks(bands, window=box) if self.has_mask else None
            if self.alpha_band:  # GDAL makes a mask of it only for some data types.
                masks = file.read([self.alpha_band] * len(bands), window=box)
        flip = self.orientation.flip_rows
        self.packing.unpack_box(stored, (0, 0, 0), flip, out, (0, 0, 0), stored.shape)
        for step, band in enumerate(bands):
            if packing := self.packings.get(band):
                corner = step, 0, 0
                packing.unpack_box(stored, corner, flip, out, corner, (1, *window.shape))
        if masks is not None:
            out[(masks[:, ::-1] if flip else masks) == 0] = np.nan


class _CellReader(rasterio.DatasetReader):
    """For a file that is already described, and is opened again for each piece."""

    def read_crs(self) -> None:
        """Looking it up is most of the cost of opening."""

    @property
    def indexes(self) -> range:
        """rasterio would list all the bands again for each one that it reads."""
        return range(1, self.count + 1)


class _Guarded(io.BufferedReader):
    """GDAL would turn a failed download into a vague error of its own, so it is noted instead."""

    failures: list[Exception]

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except Exception as failure:
            self.failures.append(failure)
            return b""


@contextlib.contextmanager
def _open(path: Location, with_sidecars: bool = False) -> Iterator[Any]:
    source = path if isinstance(path, Path) else found(path)
    failures: list[Exception] = []

    @functools.cache
    def sidecar(ending: str) -> Any:
        """A remote file's scale, nodata or place, kept beside it. GDAL asks for many more."""
        from reefgrid.io.remote.transport import Unavailable

        if not with_sidecars or ending not in (f"{source.suffix}.aux.xml", ".tfw", ".prj"):
            return None
        try:
            return found(source.beside(source.stem + ending))  # type: ignore[union-attr]
        except Unavailable as failure:
            if failure.status not in (400, 401, 403, 404):
                failures.append(failure)
            return None

    def opener(name: str, mode: str = "rb") -> _Guarded:
        wanted = source if name == alias else sidecar(name.removeprefix(stem))
        if wanted is None:
            raise FileNotFoundError(name)
        file = _Guarded(wanted.open("rb").detach())  # type: ignore[union-attr]
        file.failures = failures
        return file

    stem = uuid.uuid4().hex
    alias = stem + source.suffix
    try:
        with (
            rasterio.open(source)
            if isinstance(source, Path)
            else rasterio.open(alias, opener=opener) as file
        ):
            yield file
    finally:
        if failures:
            raise failures[0] from None


def describe(path: Location, choices: Choices) -> Stored:
    if choices.level is not None:
        raise InputError(f"{path} has bands, not levels. Give `band` instead.", "level")
    unplaced = rasterio.errors.NotGeoreferencedWarning
    with (
        warnings.catch_warnings(action="ignore", category=unplaced),
        _open(path, with_sidecars=True) as file,
    ):
        if not file.count:
            raise InputError(f"{path} holds no raster of its own. Extract one with gdal_translate.")
        orientation = _orientation(file, choices, path)
        bands, stamps, period = _choose_bands(file, choices.band or choices.variable, path)
        first = bands[0] - 1
        dtype = np.dtype(file.dtypes[first])
        scalings = list(zip(file.scales, file.offsets, file.nodatavals, strict=True))
        keys = ("scale_factor", "add_offset", "_FillValue")
        attrs = {"units": file.units[first], **dict(zip(keys, scalings[first], strict=True))}
        tags = {key.lower(): value for key, value in (file.tags() | file.tags(bands[0])).items()}
        attrs = tags | attrs | {"units": attrs["units"] or tags.get("units") or tags.get("unit")}
        if file.driver == "BAG" and first == 0:  # The format fixes both.
            attrs |= {"units": "m", "positive": "up"}
        if file.colorinterp[first] == ColorInterp.palette:
            attrs["kind"] = "classes"

        def packing(band: int) -> Packing:
            declared = dict(zip(keys, scalings[band - 1], strict=True))
            return Packing.from_attrs(declared, dtype, choices.nodata)

        has_alpha = file.colorinterp[-1] == ColorInterp.alpha and file.count not in bands
        # Text can only be read from its start, so it is one chunk.
        rows, columns = file.shape if file.driver in _TEXT_DRIVERS else file.block_shapes[first]
        depth = file.count if file.interleaving == Interleaving.pixel else 1
        return StoredBands(
            path, orientation, Meaning.from_attrs(path.stem, attrs, dtype), packing(bands[0]),
            (depth, rows, columns), stamps, period, bands,
            {band: packing(band) for band in bands if _differ(scalings[band - 1], scalings[first])},
            MaskFlags.per_dataset in file.mask_flag_enums[first],
            file.count if has_alpha else None, file.compression is not None,
            companions=_companions(file) if isinstance(path, Path) else (),
        )  # fmt: skip


def _companions(file: Any) -> tuple[str, ...]:
    """GDAL lists a VRT's sources, but not theirs."""
    names = list(file.files)
    for name in (each for each in file.files[1:] if each.lower().endswith(".vrt")):
        with rasterio.open(name) as inner:
            names += _companions(inner)
    return tuple(names)


def _differ(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    return repr(first) != repr(second)  # NaN equals NaN as text.


def _orientation(file: Any, choices: Choices, path: Location) -> Orientation:
    dx, shear, west, skew, dy, north = file.transform[:6]
    if file.transform.is_identity or shear or skew:
        problem = "is rotated" if shear or skew else "has no georeferencing"
        raise InputError(f"{path} {problem}. Make it a north-up grid first, with gdalwarp.")
    wkt = choose_crs(choices.crs or file.crs or None, False, str(path))
    west, north = min(west, west + dx * file.width), max(north, north + dy * file.height)
    grid = Grid(wkt, west, north, abs(dx), abs(dy), file.height, file.width)
    return orient(grid, dy > 0, dx < 0, str(path))


def _choose_bands(
    file: Any, wanted: int | str | None, path: Location
) -> tuple[tuple[int, ...], Array | None, Period | None]:
    """The bands to read and, if their descriptions are dates, those and their period."""
    names = [text or str(number) for number, text in enumerate(file.descriptions, 1)]
    if wanted is not None:
        if str(wanted).isdigit() and 1 <= int(wanted) <= file.count:
            return (int(wanted),), None, None
        if str(wanted) in names:
            return (names.index(str(wanted)) + 1,), None, None
        message = f"{path} has {file.count} band(s), and none is '{wanted}'."
        raise InputError(f"{message} {suggest(wanted, names)}", "band")
    dates = [
        date for text in file.descriptions if (date := _band_date(text or "", file.count == 1))
    ]
    if not dates:
        dates = _recurring_dates(names, file.tags().get("period"))
    if len(dates) == file.count and len({period for _, period in dates}) == 1:
        stamps, period = np.array([day for day, _ in dates], "M8[s]"), dates[0][1]
        # Other programs describe a month by one of its days.
        is_settled = period != "day" or file.tags().get("period") == "day"
        return file.indexes, stamps, period if is_settled else None
    if file.count == 1 or file.driver == "BAG" or file.colorinterp[1:] == (ColorInterp.alpha,):
        return (1,), None, None
    raise InputError(
        f"{path} has {file.count} bands, which are not described by dates. Give `band`. "
        f"{suggest('', names)}",
        "band",
    )


def _recurring_dates(names: list[str], period: str | None) -> list[tuple[np.datetime64, Period]]:
    """A climatology's: as reefgrid names its bands, or twelve such as sst_clim_january."""
    if period not in CYCLES:
        words = [[x for x in re.findall("[A-Za-z]+", name) if month_named(x)] for name in names]
        names = [each[0] for each in words if len(each) == 1]
        if len(words) != 12 or len(set(map(month_named, names))) != 12:
            return []
    return [date for name in names if (date := parse_recurring(name))]


def _band_date(description: str, is_alone: bool) -> tuple[np.datetime64, Period] | None:
    dates = ["-".join(x.group(1, 3, 4)) for x in _DATE_IN_TEXT.finditer(description)]
    if len(dates) > 1 or (is_alone and not _DATED_NAME.fullmatch(description)):
        return None
    return parse_period(dates[0] if dates else description)
