"""Medians, percentiles and modes of zones, which need all of a zone's cells for a step at once."""

import itertools
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reefgrid.grid.window import Window, boxes_in
from reefgrid.io.publishing import writing
from reefgrid.spatial.zones import Zones, box_cells
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import zones as kernels
from reefgrid_kernels.jit import Array

_BYTES_PER_CELL = 100
_RANKED_TOGETHER = 2**18


class Ranking:
    """Values come tile by tile, and wait in a nameless file to be read back step by step."""

    def __init__(self, zones: Zones) -> None:
        cells = box_cells(boxes_in(zones.boxes, zones.grid.window)[1])
        require_memory(f"Ranking {cells} cells", _BYTES_PER_CELL * cells, "or ask for the mean")
        self.cover = zones.cover(zones.grid.window)
        self._count = zones.count
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._entries: dict[Window, Array] = {}
        self._records: list[tuple[int, int, int, Array]] = []

    def close(self) -> None:
        self._spool.close()

    def add(self, first: int, window: Window, values: Array) -> None:
        if window not in self._entries:
            self._entries[window] = np.flatnonzero(self.cover.is_in(window))
        record = first, first + len(values), self._spool.tell(), self._entries[window]
        self._records.append(record)
        with writing(Path(tempfile.gettempdir())):
            self._spool.write(values.tobytes())
            self._spool.flush()

    def finish(self, n_steps: int, shares: Sequence[float]) -> Array:
        """A (step, zone) array for the value at each share of the area, and one for the mode."""
        out = np.full((len(shares) + 1, n_steps, self._count), np.nan, np.float32)
        together = max(_RANKED_TOGETHER // max(self.cover.rows.size, 1), 1)
        spans = list(itertools.pairwise([*range(0, n_steps, together), n_steps]))
        extents = np.array([record[:2] for record in self._records]).reshape(-1, 2)
        lock = threading.Lock()

        def rank(start: int, stop: int) -> None:
            values = np.full((stop - start, self.cover.rows.size), np.nan, np.float32)
            for index in np.flatnonzero((extents[:, 0] < stop) & (extents[:, 1] > start)):
                first, last, offset, entries = self._records[index]
                low, high = max(first, start), min(last, stop)
                with lock:
                    self._spool.seek(offset + 4 * (low - first) * entries.size)
                    stored = self._spool.read(4 * (high - low) * entries.size)
                part = np.frombuffer(stored, np.float32).reshape(high - low, entries.size)
                values[low - start : high - start, entries] = part
            out[:, start:stop, self.cover.zones] = self._ranked(values, np.array(shares))

        scratch = 40 * together * self.cover.rows.size
        for _ in run_tasks(Task(rank, *span, nbytes=scratch) for span in spans):
            pass
        return out

    def _ranked(self, values: Array, shares: Array) -> Array:
        cover = self.cover
        order = np.empty(values.shape, np.int64)
        for start, stop in itertools.pairwise(cover.starts.tolist()):
            order[:, start:stop] = start + values[:, start:stop].argsort(axis=1)
        out = np.empty((shares.size + 1, len(values), cover.zones.size), np.float32)
        ordered = np.take_along_axis(values, order, 1)
        kernels.rank_zones(ordered, cover.starts, cover.areas[order], shares, out)
        return out
