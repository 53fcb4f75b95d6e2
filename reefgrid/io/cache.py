"""The user's cache folder, and what catalogs remember in it between runs. All is expendable."""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from reefgrid.errors import OutputError

logger = logging.getLogger(__name__)

KEPT_DAYS = 30
# None outside a catalog. Otherwise, whether earlier results may be used.
_reuse: ContextVar[bool | None] = ContextVar("reuse", default=None)


def cache_folder(section: str, *identity: object) -> Path:
    """Named by a hash, since an identity may hold a credential."""
    root = Path(os.environ.get("REEFGRID_CACHE") or platformdirs.user_cache_dir("reefgrid"))
    _prune(root / section)
    return root / section / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


@functools.cache
def _prune(section: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in section.iterdir():
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def remembering(reuse: bool) -> Iterator[None]:
    token = _reuse.set(reuse)
    try:
        yield
    finally:
        _reuse.reset(token)


def is_remembering() -> bool:
    return _reuse.get() is not None


def recall[Result](path: Path, load: Callable[[Path], Result]) -> Result | None:
    """None unless reuse is allowed and the entry is there and whole."""
    if _reuse.get():
        with contextlib.suppress(Exception):
            result = load(path)
            with contextlib.suppress(OSError):
                os.utime(path.parent)
            return result
    return None


def remember(path: Path, save: Callable[[Path], None]) -> None:
    if is_remembering():
        try:
            save(path)
        except OutputError:
            message = (
                "Cannot write to %s, so the next run will do everything again. See REEFGRID_CACHE."
            )
            logger.warning(message, path.parents[2])
