"""Costly results that a catalog keeps for its next run, under a digest of what decides them."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from reefgrid.errors import OutputError
from reefgrid.grid.window import Window
from reefgrid.io.cache import cache_folder, is_remembering, recall, remember
from reefgrid.io.publishing import published
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.fingerprints import digest, step_digests
from reefgrid.tiling.layer import UNCHANGED, Layer, Planned
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

_ARRAYS = "arrays.npz"


def stage_folder(used: Iterable[tuple[Layer, Array]], *arguments: object) -> Path | None:
    """The place for what is made from some steps of some layers. None if it cannot be kept."""
    sources = []
    for layer, steps in used:
        if not is_remembering() or (digests := step_digests(layer)) is None:
            return None
        sources.append([digests[step] for step in steps])
    return cache_folder("stages", digest(sources, *arguments))


def recall_arrays(folder: Path | None) -> dict[str, Array] | None:
    def load(path: Path) -> dict[str, Array]:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)

    return None if folder is None else recall(folder / _ARRAYS, load)


def remember_arrays(folder: Path | None, arrays: Mapping[str, Array]) -> None:
    def save(path: Path) -> None:
        with published(path) as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]

    if folder is not None:
        remember(folder / _ARRAYS, save)


def kept(layer: Layer) -> Layer:
    """The same values. In a catalog, each window is computed once and read from disk after that."""
    folder = stage_folder([(layer, layer.steps)])
    return layer if folder is None else _Kept(layer, folder)


class _Kept(Layer):
    """A file of raw cells for each window that has been asked for, or of one NaN for all nodata."""

    def __init__(self, source: Layer, folder: Path) -> None:
        super().__init__(source.grid, source.times, source.meaning, [source], "kept")
        self._folder, self.blank_steps = folder, source.blank_steps
        self._held: list[Window] = recall(folder / "*", self._whole_windows) or []

    def _whole_windows(self, pattern: Path) -> list[Window]:
        sizes = {
            Window(*map(int, path.stem.split("_"))): path.stat().st_size
            for path in pattern.parent.glob("*.f4")
        }
        return [
            x for x, size in sizes.items() if size in (4, blocks.block_bytes(self.steps.size, x))
        ]

    def recipe(self, step: int) -> object:
        return UNCHANGED

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        near = [each for each in self._held if (each & window).size]
        covered = np.zeros(window.shape, bool)
        for each in near:
            covered[(each & window).within(window).slices] = True
        if covered.all():
            task = Task(_load, self._folder, near, self.steps.size, window)
        else:
            block = plan.read(self.inputs[0], window, self.steps)
            task = Task(functools.partial(_save, self._folder, self._held), window, block)
        yield plan.computes(self, window, self.steps, task)


def _file(folder: Path, window: Window) -> Path:
    return folder / ("_".join(map(str, window)) + ".f4")


def _load(folder: Path, held: list[Window], n_steps: int, window: Window) -> Array:
    out = allocate((n_steps, *window.shape))
    for each in held:
        stored, shape = np.memmap(_file(folder, each), np.float32, "r"), (n_steps, *each.shape)
        cells = stored.reshape(shape) if stored.size > 1 else np.broadcast_to(stored, shape)
        shared = each & window
        out[:, *shared.within(window).slices] = cells[:, *shared.within(each).slices]
    return blocks.mark_if_empty(out)


def _save(folder: Path, held: list[Window], window: Window, block: Array) -> Array:
    with contextlib.suppress(OutputError):  # The run says so once, for its outputs' records.
        with published(_file(folder, window)) as draft:
            draft.write_bytes(
                blocks.dense(block[:1, :1, :1] if blocks.is_empty(block) else block).data
            )
        held.append(window)
    return block
