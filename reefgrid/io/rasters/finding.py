"""From a path, pattern, folder or address to described files."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import MONTH, MONTH_NAMES, MONTH_OF_YEAR, NOMINAL_YEAR
from reefgrid.io import formats
from reefgrid.io.files import found, reading
from reefgrid.io.rasters.stored import Choices, Stored
from reefgrid.locations import Location, Url, as_location

_MONTH = "{month}"
_NETCDF_SIGNATURES = (b"CDF", b"\x89HDF")


def describe_all(path: Any, choices: Choices) -> list[Stored]:
    listed: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    locations = list(dict.fromkeys(x for each in listed for x in _matches(as_location(each))))
    if not locations:
        raise InputError("`path` is an empty list. Name at least one file.", "path")
    if any(isinstance(each, Url) for each in locations):
        with ThreadPoolExecutor(8) as pool:  # Each waits a round trip for its size and version.
            locations = list(pool.map(_checked, locations))
    if _MONTH in (choices.variable or ""):
        return [x for each in locations for x in _describe_months(each, choices)]
    files: list[Stored] = []
    for each in locations:
        with reading(each):
            files.append(_describe(_checked(each), choices, files[-1] if files else None))
    return files


def _describe_months(location: Location, choices: Choices) -> Iterator[Stored]:
    """A climatology that is stored as a variable for each month, as NOAA's is."""
    for number, month in enumerate(MONTH_NAMES):
        variable = str(choices.variable).replace(_MONTH, month.lower())
        with reading(location):
            file = _describe(_checked(location), replace(choices, variable=variable), None)
        if file.stamps is not None and file.stamps.size > 1:
            raise InputError(
                f"'{variable}' in {location} is a time series, not one month's mean. "
                f"Take {_MONTH} out of `variable`.",
                "variable",
            )
        meaning = replace(file.meaning, name="climatology", long_name=None)
        stamps = np.array([NOMINAL_YEAR + number * MONTH], "M8[s]")
        yield replace(file, stamps=stamps, period=MONTH_OF_YEAR, meaning=meaning)


def _is_zarr(location: Location) -> bool:
    if isinstance(location, Url):
        return "zarr" in location.name.lower() and location.suffix.lower() not in formats.TILES
    return any((location / marker).exists() for marker in formats.ZARR_MARKERS)


def _is_erddap(location: Location) -> bool:
    """A dataset's address. With a query it is a subset, and a file like any other."""
    return (
        isinstance(location, Url)
        and "/griddap/" in location.parts.path
        and not location.parts.query
    )


def _checked(location: Location) -> Location:
    return location if _is_zarr(location) or _is_erddap(location) else found(location)


def _matches(location: Location) -> list[Location]:
    matches: list[Any]
    if isinstance(location, Url):
        bucket, key = location.bucket_and_key
        is_folder = (not key or key.endswith("/")) and not _is_zarr(location)
        if location.parts.scheme != "s3" or not (glob.has_magic(key) or is_folder):
            return [location]
        from reefgrid.io.remote.transport import s3_keys

        keys = s3_keys(location, re.split(r"[*?[]", key)[0])
        keys = [x for x in keys if x.count("/") == key.count("/") or "**" in key]
        keys = (
            [x for x in keys if x.lower().endswith(formats.TILES)]
            if is_folder
            else fnmatch.filter(keys, key)
        )
        keys = [x for x in keys if not x.lower().endswith(formats.SIDECARS)]
        matches = [Url(f"s3://{bucket}/{each}") for each in sorted(keys)]
    elif (location := location.absolute()).is_dir() and not _is_zarr(location):
        matches = sorted(
            x for x in location.iterdir() if x.suffix.lower() in formats.TILES and x.name[0] != "."
        )
    elif location.exists() or not glob.has_magic(str(location)):
        return [location]
    else:
        # A folder that exists is not a pattern, whatever brackets its name holds.
        root = next(folder for folder in location.parents if folder.exists())
        names = glob.glob(str(location.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [
            root / name for name in sorted(names) if not name.lower().endswith(formats.SIDECARS)
        ]
    if not matches:
        shown = location if isinstance(location, Url) else os.path.normpath(location)
        raise InputError(f"No file matches {shown}. Check `path`.", "path")
    return matches


def _describe(path: Any, choices: Choices, previous: Stored | None) -> Stored:
    """Each format's libraries are imported only if it is met."""
    from reefgrid.io.rasters import small_formats

    if path.suffix.lower() in formats.DELIMITED + formats.WORKBOOKS and not _is_esri_ascii(path):
        return small_formats.describe_site(path, choices)
    for key in ("time", "site"):
        if getattr(choices, key) is not None:
            raise InputError(f"`{key}` applies only to a table. Leave it out for {path}.", key)
    if (container := _container(path)) is None:
        from reefgrid.io.rasters import gdal

        return gdal.describe(path, choices)
    from reefgrid.io.rasters import cf

    with container as file:
        if "x_range" in file and "dimension" in file:
            return small_formats.describe_flat_grid(file, path, choices)
        return cf.describe(file, path, choices, previous)


def _start(path: Any) -> bytes:
    with path.open("rb") as file:
        return bytes(file.read(8))


def _is_esri_ascii(path: Any) -> bool:
    return _start(path).lower().startswith(b"ncols")


def _container(path: Any) -> Any:
    if _is_zarr(path):
        from reefgrid.io.rasters.zarr_store import ZarrStore

        return ZarrStore(path)
    if _is_erddap(path):
        from reefgrid.io.rasters.erddap import Erddap

        return Erddap(path)
    if path.suffix.lower() == ".bag" or not (start := _start(path)).startswith(_NETCDF_SIGNATURES):
        return None
    from reefgrid.io.rasters.containers import open_netcdf

    return open_netcdf(path, start[:4])
