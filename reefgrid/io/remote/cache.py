"""Remote files, fetched block by block as they are read and kept on disk.

The server is asked for a file's version whenever it is opened, so a changed file is never served
stale.
"""

import io
import itertools
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from reefgrid.errors import InputError
from reefgrid.io.cache import cache_folder
from reefgrid.io.publishing import published
from reefgrid.io.remote.transport import Reply, Unavailable, get
from reefgrid.locations import Url

BLOCK_BYTES = 2**18


def save(reply: Reply, path: Path) -> Path:
    with published(path) as partial, partial.open("wb") as file:
        file.writelines(reply.body)
    return path


@dataclass(frozen=True, repr=False)
class Remote(Url):
    """One version of a remote file. `size` is None if the server sent the whole of it at once."""

    folder: Path
    version: str | None
    size: int | None

    @classmethod
    def find(cls, url: Url) -> Remote:
        def describe(reply: Reply) -> Remote:
            # Without a version, nothing shows that an earlier download still holds.
            length = reply.whole_size if reply.is_partial else reply.headers.get("content-length")
            folder = cache_folder("downloads", url.secret, reply.version or uuid.uuid4(), length)
            found = cls(
                url.secret, folder, reply.version, reply.whole_size if reply.is_partial else None
            )
            if folder.exists():
                os.utime(folder)
            if not reply.is_partial and not found._whole.exists():
                save(reply, found._whole)
            return found

        try:
            return get(url, (0, 1), describe)
        except Unavailable as error:
            if error.status != 416:  # How ERDDAP refuses ranges of its NetCDF files.
                raise
        return get(url, None, describe)

    @property
    def _whole(self) -> Path:
        return self.folder / f"whole{self.suffix[:12]}"

    def download(self) -> Path:
        if not self._whole.exists():
            span = (0, self.size) if self.size else None
            get(self, span, lambda reply: save(self._unchanged(reply), self._whole))
        return self._whole

    def open(self, mode: str = "rb") -> BinaryIO:
        if self.size is None or self._whole.exists():
            return self.download().open("rb")
        return io.BufferedReader(_Reader(self))

    def read(self, start: int, stop: int) -> bytes:
        numbers = range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))
        for is_cached, run in itertools.groupby(numbers, lambda n: (self.folder / str(n)).exists()):
            if not is_cached:
                self._fetch(list(run))
        blocks = b"".join((self.folder / str(number)).read_bytes() for number in numbers)
        return blocks[start % BLOCK_BYTES :][: stop - start]

    def _fetch(self, numbers: list[int]) -> None:
        start, stop = numbers[0] * BLOCK_BYTES, min((numbers[-1] + 1) * BLOCK_BYTES, self.size or 0)

        def content(reply: Reply) -> bytes:
            is_as_asked = reply.headers.get("content-range", "").endswith(
                f" {start}-{stop - 1}/{self.size}"
            )
            return b"".join(self._unchanged(reply, is_as_asked).body)

        data = get(self, (start, stop), content)
        for index, number in enumerate(numbers):
            with published(self.folder / str(number)) as partial:
                partial.write_bytes(data[index * BLOCK_BYTES : (index + 1) * BLOCK_BYTES])

    def _unchanged(self, reply: Reply, is_as_asked: bool = True) -> Reply:
        if not is_as_asked or reply.version != self.version:
            raise InputError(f"{self} changed while it was being read. Run again.", about=str(self))
        return reply


class _Reader(io.RawIOBase):
    def __init__(self, file: Remote) -> None:
        self._file, self._size, self._position = file, file.size or 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = self._file.read(self._position, stop) if stop > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
