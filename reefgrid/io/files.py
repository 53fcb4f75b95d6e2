"""Finding input files, here or on a server."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reefgrid.errors import InputError, ReefgridError, suggest
from reefgrid.locations import Location

if TYPE_CHECKING:
    from reefgrid.io.remote.cache import Remote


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


def found(location: Location, argument: str = "path") -> Path | Remote:
    """A file that exists, here or on a server."""
    if isinstance(location, Path):
        return require_file(location, argument)
    from reefgrid.io.remote.cache import Remote

    return location if isinstance(location, Remote) else Remote.find(location)


def file_version(location: Location, companions: Sequence[str] = ()) -> object:
    """Something that changes whenever the file, or all in the folder, may have. None if unknown."""
    if not isinstance(location, Path):
        return getattr(location, "version", None) and getattr(location, "folder").name  # noqa: B009
    paths = [location, *map(Path, companions)]
    if location.is_dir():
        walk = os.walk(location, followlinks=True)
        paths = sorted(Path(folder, name) for folder, _, names in walk for name in names)
    try:
        # Copying can preserve a modification time, but not the time of the change itself.
        stats = map(Path.stat, paths)
        facts = [
            (os.path.realpath(path), x.st_size, x.st_mtime_ns, x.st_ctime_ns)
            for path, x in zip(paths, stats, strict=True)
        ]
    except OSError:
        return None
    return hashlib.blake2b(repr(facts).encode(), digest_size=16).hexdigest()


def local_copy(location: Location) -> Path:
    file = found(location)
    return file if isinstance(file, Path) else file.download()


@contextlib.contextmanager
def reading(location: Location) -> Iterator[None]:
    """Blame the file for whatever its library raises."""
    try:
        yield
    except ReefgridError, MemoryError:
        raise
    except Exception as error:
        reason = str(error.__cause__ or error).strip().rstrip(".")
        message = f"Cannot read {location}: {reason}."
        remedy = "If the file is damaged or incomplete, fetch it again."
        raise InputError(f"{message} {remedy}", about=str(location)) from error
