"""Collecting one raster's blocks in whatever order they come, until its files are laid out."""

import contextlib
import math
import tempfile
import threading
from collections.abc import Iterable, Iterator

import numpy as np

from reefgrid.grid.window import Window
from reefgrid.io.cog.encoding import Block, Encoding, Fragment
from reefgrid.io.publishing import working_folder, writing
from reefgrid.locations import Location
from reefgrid.tiling import blocks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

_UNFINISHED, EMPTY = 0, -1
_BYTES_PER_BAND, _BYTES_PER_BLOCK = 4000, 700


class Spool:
    """Blocks wait in a nameless file beside `path`, which the system removes however a run ends."""

    def __init__(self, encoding: Encoding, n_steps: int, path: Location) -> None:
        self.encoding, self._path = encoding, path
        with writing(path):
            folders = [working_folder(path), *working_folder(path).parents]
            folder = next(folder for folder in folders if "{time}" not in str(folder))
            folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        self._end = 0
        counts = [math.prod(encoding.blocks_across(level)) for level in range(len(encoding.levels))]
        self.offsets = [np.zeros((n_steps, count), np.int64) for count in counts]
        self.sizes = [np.full((n_steps, count), _UNFINISHED, np.int64) for count in counts]
        self._summaries = np.zeros((n_steps, counts[0], 5))
        self.counts = np.zeros((n_steps, len(encoding.codes)), np.int64)
        self._fragments: dict[tuple[int, int, int], list[tuple[Window, int]]] = {}

    @staticmethod
    def index_bytes(encoding: Encoding, n_steps: int) -> int:
        """The memory for knowing where the blocks and fragments wait, and for laying them out."""
        return n_steps * (_BYTES_PER_BAND + _BYTES_PER_BLOCK * math.prod(encoding.blocks_across(0)))

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What it failed to flush is no longer wanted.
            self._file.close()

    def add(self, parts: Iterable[Block | Fragment]) -> None:
        with writing(self._path), self._lock:
            self._file.seek(self._end)
            for part in parts:
                step, level, number = part[:3]
                if isinstance(part, Fragment):
                    waiting = self._fragments.setdefault((step, level, number), [])
                    waiting.append((part.window, self._end))
                    self._end += self._file.write(part.values.data)
                    continue
                if part.summary is not None:
                    self._summaries[step, number] = part.summary[:5]
                    self.counts[step] += np.array(part.summary[5:], np.int64)
                self.offsets[level][step, number] = self._end
                self.sizes[level][step, number] = len(part.data) if part.data else EMPTY
                self._end += self._file.write(part.data or b"")

    def unfinished(self, level: int) -> Iterator[Task]:
        """Tasks for the blocks of a level that no tile filled. Finer levels must be finished."""
        if level >= len(self.sizes):
            return
        for step, number in np.argwhere(self.sizes[level] == _UNFINISHED).tolist():
            fragments = self._fragments.pop((step, level, number), [])
            nbytes = 8 * self.encoding.side**2
            yield Task(self._finish_block, step, level, number, fragments, nbytes=nbytes)

    def _finish_block(
        self, step: int, level: int, number: int, fragments: list[tuple[Window, int]]
    ) -> None:
        window = self.encoding.block_window(level, number)
        pieces = [
            np.frombuffer(self.read(offset, 4 * place.size), np.float32).reshape(1, *place.shape)
            for place, offset in fragments
        ]
        places = [place.within(window) for place, _ in fragments]
        values = blocks.assemble((1, *window.shape), places, *pieces)[0]
        self.add(list(self.encoding.encode_level(step, level, window, values)))

    def read(self, offset: int, size: int) -> bytes:
        with writing(self._path), self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def statistics(self, steps: Array) -> dict[str, float]:
        """GDAL's exact statistics of the stored numbers. Without any, only the valid percentage."""
        summaries = self._summaries[steps].reshape(-1, 5)
        counts, lows, highs, means, squares = summaries[summaries[:, 0] > 0].T
        total = counts.sum()
        found = {"VALID_PERCENT": 100 * total / (self.encoding.levels[0].size * steps.size)}
        if total:
            mean = (counts * means).sum() / total
            variance = (squares + counts * (means - mean) ** 2).sum() / total
            found |= {"MINIMUM": lows.min(), "MAXIMUM": highs.max(), "MEAN": mean}
            found["STDDEV"] = math.sqrt(variance)
        return {name: float(value) for name, value in found.items()}

    def blocks(self, steps: Array) -> Iterator[tuple[int, int, bytes]]:
        """The full-size blocks that have values: the place in `steps`, the number and the bytes."""
        offsets, sizes = self.offsets[0][steps], self.sizes[0][steps]
        for step, number in np.argwhere(sizes != EMPTY).tolist():
            yield step, number, self.read(int(offsets[step, number]), int(sizes[step, number]))

    def drop_from(self, offset: int) -> None:
        self._file.truncate(offset)
