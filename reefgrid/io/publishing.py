"""Making a file appear under its name only when it is whole, here or in object storage."""

import contextlib
import hashlib
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from reefgrid.errors import InputError, OutputError, ReefgridError
from reefgrid.locations import Location, Url, sibling

# What GIS programs keep beside a file, and would go on applying to its replacement.
_SIDECARS = {
    ".tif": (".aux.xml", ".ovr", ".msk", ".vat.dbf", ".vat.cpg"),
    ".gpkg": ("-wal", "-shm", "-journal"),
}
_SIDECARS[".tiff"] = _SIDECARS[".tif"]
# A style without this line is the user's own, and is never replaced.
OWN_STYLE = b"<!-- Written by reefgrid, which replaces this file unless this line is gone. -->"
_PARTIAL = ".reefgrid-partial-"
# A folder is made a moment before its lock is taken.
_UNLOCKED_GRACE_SECONDS = 60
# These show an upload only once it is complete. On others it is renamed.
_ATOMIC_SCHEMES = ("s3", "gs", "gcs", "az", "abfs", "abfss")


@contextlib.contextmanager
def writing(path: Location) -> Iterator[None]:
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


def working_folder(path: Location) -> Path:
    """Where a file is put together: on its own disk, so that renaming it is atomic."""
    return path.absolute().parent if isinstance(path, Path) else Path(tempfile.gettempdir())


def nearest_existing(path: Location) -> Path:
    """The working folder or, until that is made, the nearest thing above it."""
    folder = working_folder(path)
    return next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110


def version_of(path: Location) -> list[Any] | None:
    """The size first, then whatever else changes when the file does. None if there is no file."""
    with contextlib.suppress(Exception):
        if isinstance(path, Path) and path.is_dir():
            files = {
                str(x.relative_to(path)): version_of(x) for x in path.rglob("*") if x.is_file()
            }
            return _folder_version(files)
        if isinstance(path, Path):
            status = path.stat()
            return [status.st_size, status.st_mtime_ns, status.st_ino]
        system, key = file_system(path)
        system.invalidate_cache()
        if path.suffix.lower() == ".zarr":
            listing = system.find(key, detail=True).items()
            return _folder_version({name: [x["size"], str(x)] for name, x in listing})
        return [system.size(key), system.ukey(key)]
    return None


def _folder_version(files: dict[str, Any]) -> list[Any] | None:
    listing = repr(sorted(files.items())).encode()
    size = sum(version[0] for version in files.values())
    return [size, hashlib.sha256(listing).hexdigest()] if files else None


@dataclass
class Draft:
    """Where to write. Once published, `version` is that of the file, whoever replaces it next."""

    path: Path
    version: list[Any] | None = None


@contextlib.contextmanager
def drafting(
    path: Location, sidecars: Mapping[Location, bytes | None] | None = None
) -> Iterator[Draft]:
    """Yield a draft in a hidden folder. If all goes well, publish it and then its sidecars.

    A sidecar with no content is removed.
    """
    folder = working_folder(path) / f"{_PARTIAL}{secrets.token_hex(6)}"
    with writing(path), contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.mkdir(parents=True)
        _lock(stack.enter_context((folder / "locking").open("wb")))
        if sys.platform != "win32":
            (folder / "locking").rename(folder / "lock")
        draft = Draft(folder / f"draft{path.suffix}")
        yield draft
        beside = {
            target: folder / f"sidecar{number}" for number, target in enumerate(sidecars or ())
        }
        for target, content in (sidecars or {}).items():
            beside[target].write_bytes(content or b"")
        draft.version = _publish(draft.path, path)
        for target, finished in beside.items():
            if finished.stat().st_size:
                _publish(finished, target)
            else:
                remove(target)


def remove(path: Location) -> None:
    with writing(path), contextlib.suppress(FileNotFoundError):
        if isinstance(path, Path):
            return path.unlink()
        system, key = file_system(path)
        system.rm_file(key)


def _publish(draft: Path, path: Location) -> list[Any] | None:
    stale = _SIDECARS.get(path.suffix.lower(), ())
    if isinstance(path, Url):
        _upload(draft, path, stale)
        return version_of(path)
    version = version_of(draft)
    for ending in stale:
        path.with_name(path.name + ending).unlink(missing_ok=True)
    if not (draft.is_dir() and os.path.lexists(path)):
        draft.replace(path)
        return version
    # No call swaps two folders. The earlier one is set aside, and goes with the draft's.
    try:
        path.rename(draft.with_name("earlier"))
        draft.rename(path)
    except BaseException:
        if not os.path.lexists(path):
            draft.with_name("earlier").rename(path)
        raise
    return version


@contextlib.contextmanager
def published(path: Location) -> Iterator[Path]:
    with drafting(path) as draft:
        yield draft.path


def sidecars_of(
    path: Location, style: bytes | None, others: Mapping[str, bytes]
) -> dict[Location, bytes | None]:
    """Where a QGIS style goes, unless the user has one, and the others by their endings."""
    files: dict[Location, bytes | None] = {
        sibling(path, path.name + ending): content for ending, content in others.items()
    }
    if OWN_STYLE in (read_if_any(qml := sibling(path, f"{path.stem}.qml")) or OWN_STYLE):
        files[qml] = style
    return files


def read_if_any(path: Location) -> bytes | None:
    with writing(path), contextlib.suppress(FileNotFoundError):
        if isinstance(path, Path):
            return path.read_bytes()
        system, key = file_system(path)
        return bytes(system.cat_file(key)) if system.exists(key) else None
    return None


def _lock(file: IO[bytes]) -> None:
    """Held until the process ends, however it does. Windows keeps an open file from deletion."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # Some network file systems have no locks, so age must decide.
            if file.mode != "wb":
                raise


def clear_litter(folder: Path) -> None:
    """Remove the drafts of runs that were killed, and leave those of runs that are going."""
    for draft in folder.glob(f"{_PARTIAL}*"):
        with contextlib.suppress(OSError):
            if (draft / "lock").exists():
                with (draft / "lock").open("ab") as file:
                    _lock(file)
            elif time.time() - draft.stat().st_mtime < _UNLOCKED_GRACE_SECONDS:
                continue
            (draft / "locking").unlink(missing_ok=True)
            shutil.rmtree(draft)


def file_system(url: Url) -> tuple[Any, str]:
    import fsspec

    try:
        system, key = fsspec.url_to_fs(url.secret)
    except (ImportError, ValueError) as error:
        message = f"Cannot write to {url.parts.scheme}:// addresses: {error}."
        raise InputError(f"{message} The [s3] extra covers s3://.", "path") from None
    return system, key


def _upload(draft: Path, url: Url, stale: tuple[str, ...]) -> None:
    system, key = file_system(url)
    folder = key.rpartition("/")[0]
    try:
        if draft.is_dir():
            _upload_store(system, draft, key)
        elif url.parts.scheme in _ATOMIC_SCHEMES:
            system.put_file(str(draft), key)
        else:
            system.makedirs(folder, exist_ok=True)
            system.put_file(str(draft), hidden := f"{folder}/{draft.parent.name}")
            system.mv(hidden, key)
        for sidecar in (key + ending for ending in stale):
            if system.exists(sidecar):
                system.rm_file(sidecar)
    except ReefgridError:
        raise
    except Exception as error:
        message = f"Cannot write {url}: {type(error).__name__}: {error}."
        raise OutputError(f"{message} Check the bucket and the credentials.") from None


def _upload_store(system: Any, draft: Path, key: str) -> None:
    """The arrays' metadata is deleted first and sent last, so that no partial array ever opens."""
    earlier = system.find(key)
    marker = f"{key}/.zattrs"
    if earlier and not (system.exists(marker) and is_own_store(system.cat_file(marker))):
        raise OutputError(f"{key} is not a Zarr store that reefgrid wrote. Choose another name.")
    names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    system.makedirs(key, exist_ok=True)
    system.put_file(str(draft / ".zattrs"), marker)
    for stale in filter(None, _metadata_and_chunks(earlier, but=marker)):
        system.rm(stale)
    for batch in filter(None, reversed(_metadata_and_chunks(names, but=".zattrs"))):
        for folder in {f"{key}/{name}".rpartition("/")[0] for name in batch}:
            system.makedirs(folder, exist_ok=True)
        system.put([str(draft / name) for name in batch], [f"{key}/{name}" for name in batch])


def _metadata_and_chunks(names: list[str], but: str) -> tuple[list[str], list[str]]:
    metadata = {name for name in names if name.rpartition("/")[2].startswith(".z")}
    return sorted(metadata - {but}), [name for name in names if name not in metadata]


def is_own_store(attributes: bytes) -> bool:
    return re.search(rb'"software":\s*"reefgrid ', attributes) is not None
