"""The lazy raster that every operation takes and returns."""

import copy
import functools
import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Chunking, Window
from reefgrid.tiling.tasks import Ref
from reefgrid_kernels.jit import Array

if TYPE_CHECKING:
    from reefgrid.tiling.plan import Plan

# Some of a layer's steps, ascending, and where their block will be.
Planned = Iterator[tuple[Array, Ref]]

# The recipe of a step that is just one step of the only input.
UNCHANGED = object()


class Layer:
    """A raster in normal form that knows how to plan any window and steps of itself.

    Layers with equal tokens have equal values, and share their tasks. `identity` is whatever
    decides the values besides the class, grid, dates and inputs; None means unlike any other layer.
    """

    # Whether the inputs are read beyond or off this layer's tiles. They are then computed in
    # fixed pieces, which neighbouring tiles share.
    overlaps_inputs = False
    # Whether this layer is itself always computed in fixed pieces.
    is_pieced = False

    def __init__(
        self,
        grid: Grid,
        times: TimeAxis | None,
        meaning: Meaning,
        inputs: Sequence[Layer] = (),
        identity: object = None,
    ) -> None:
        self.grid, self.times, self.meaning, self.inputs = grid, times, meaning, tuple(inputs)
        self._identity = identity
        dates = times and (times.period, times.calendar, times.stamps.tobytes())
        parts = type(self), grid, dates, identity or uuid.uuid4(), [x.token for x in inputs]
        self.token: str = hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()
        # How the time series under this layer is stored. Tiles follow it, to decode a chunk once.
        self.chunking: Chunking | None = next((x.chunking for x in inputs if x.chunking), None)
        self.files: frozenset[str] = frozenset().union(*(each.files for each in inputs))
        self.history: tuple[str, ...] = tuple(dict.fromkeys(h for x in inputs for h in x.history))
        self.longest_series: int = max([self.steps.size, *(x.longest_series for x in inputs)])
        self.is_dated = times is not None and not times.is_cyclic
        self.rests_on_dates: bool = self.is_dated or any(x.rests_on_dates for x in inputs)
        # How many passes over the series under it must end before this layer's own can start.
        self.earlier_passes: int = max(
            (x.earlier_passes + self.awaits(x) for x in inputs), default=0
        )
        # Steps that are known to be nodata everywhere.
        self.blank_steps: Array = np.empty(0, int)

    def __repr__(self) -> str:
        return self.meaning.name

    @property
    def steps(self) -> Array:
        return np.arange(len(self.times) if self.times else 1)

    @property
    def warm_up_steps(self) -> int:
        """How many earlier steps must be read to start at an arbitrary step."""
        return max((each.warm_up_steps for each in self.inputs), default=0)

    @property
    def is_reduced_series(self) -> bool:
        return self.rests_on_dates and not self.is_dated

    def awaits(self, source: Layer) -> bool:
        """Whether even the first step needs all of a series reduced, as DHW needs its MMM."""
        return self.is_dated and source.is_reduced_series

    def described(self, meaning: Meaning, history: Iterable[str] | None = None) -> Self:
        """The same values under another description."""
        twin = copy.copy(self)
        twin.meaning = meaning
        twin.history = self.history if history is None else tuple(dict.fromkeys(history))
        return twin

    def input_windows(self, window: Window) -> list[Window]:
        """The cells of each input that `window` depends on."""
        return [window] * len(self.inputs)

    def recipe(self, step: int) -> object:
        """What decides a step besides the class, the grid and `input_steps`. None if unknown.

        Unlike the identity, it must not change when the layer gains steps.
        """
        return self._identity

    def input_steps(self, step: int) -> list[Sequence[int]]:
        """The steps of each input that a step depends on: by default, those of its own date."""
        return [[0] if steps is None else [steps[step]] for steps in self._steps_of_own_dates]

    @functools.cached_property
    def _steps_of_own_dates(self) -> list[list[int] | None]:
        return [
            x.times.locate(self.times.starts).tolist() if x.times and self.times else None
            for x in self.inputs
        ]

    def pieces(self, plan: Plan, window: Window) -> Iterable[Window]:
        """The fixed pieces that hold `window`."""
        wanted = plan.extent(self, window)
        return [tile & wanted for tile in plan.tiles(self, window, whole=True)]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        """Tasks for at least the ascending `steps` of a window that lies on the grid."""
        raise NotImplementedError


def require_times(layer: Layer, argument: str) -> TimeAxis:
    if layer.times is None:
        raise InputError(
            f"'{layer}' has no dates, and `{argument}` must be a time series.", argument
        )
    return layer.times


def require_dates(layer: Layer, argument: str) -> TimeAxis:
    if (times := require_times(layer, argument)).is_cyclic:
        message = f"'{layer}' is a climatology, which has no years."
        raise InputError(f"{message} `{argument}` must be a time series.", argument)
    return times


def require_static(layer: Layer, argument: str) -> Layer:
    if layer.times is not None:
        message = f"'{layer}' has {layer.times}, but `{argument}` must be static."
        raise InputError(f"{message} Use `select` or `aggregate`.", argument)
    return layer
