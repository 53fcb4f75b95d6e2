"""Finding input files, and making output files appear only when they are whole."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from reefgrid.errors import InputError, OutputError, ReefgridError, suggest
from reefgrid.locations import Location

if TYPE_CHECKING:
    from reefgrid.io.remote.cache import Remote

# What GIS programs keep beside a raster, and would go on showing for its replacement.
_SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf")


def require_file(path: Path, argument: str = "path") -> Path:
    shown = Path(os.path.normpath(path))
    if path.is_dir():
        raise InputError(f"{shown} is a folder. Name a file, or a pattern such as *.nc.", argument)
    if not path.exists():
        hint = f"Its folder {shown.parent} does not exist either."
        if path.parent.is_dir():
            hint = suggest(path.name, sorted(each.name for each in path.parent.iterdir()))
        raise InputError(f"There is no file {shown}. {hint}", argument)
    return path


def found(location: Location, argument: str = "path") -> "Path | Remote":
    """A file that exists, here or on a server."""
    if isinstance(location, Path):
        return require_file(location, argument)
    from reefgrid.io.remote.cache import Remote

    return location if isinstance(location, Remote) else Remote.find(location)


def local_copy(location: Location) -> Path:
    file = found(location)
    return file if isinstance(file, Path) else file.download()


@contextlib.contextmanager
def reading(location: Location) -> Iterator[None]:
    """Blame the file for whatever its library raises."""
    try:
        yield
    except (ReefgridError, MemoryError):
        raise
    except Exception as error:
        reason = str(error.__cause__ or error).strip().rstrip(".")
        message = f"Cannot read {location}: {reason}."
        remedy = "If the file is damaged or incomplete, fetch it again."
        raise InputError(f"{message} {remedy}", about=str(location)) from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for a failure of the file system."""
    try:
        yield
    except OSError as error:
        if type(error).__module__ != "builtins":  # Ours, or a broken download's.
            raise
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder's permissions and "
            "free space; any earlier file of that name is untouched."
        ) from error


@contextlib.contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to `path` if all goes well."""
    partial = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.partial{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            for suffix in _SIDECARS:
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
