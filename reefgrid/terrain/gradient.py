"""A surface's gradient, computed once a tile for all the derivatives that need it."""

from collections.abc import Callable

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.terrain.surface import EDGE_RULES, Edges, SignCheck, Spacing
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import fits, rings
from reefgrid_kernels.jit import Array

# Enough for VRM up to 9 x 9, so that the usual derivatives all ask for the same cells.
SHARED_MARGIN = 4


class Gradient(Layer):
    """The eastward and northward rise of the values, whichever way they count.

    Only `Derived` may read it, for its blocks are (step, term, row, column) with a `margin` of
    cells all round. If `is_quadratic`, there are five terms, as `fits.fit_windows` gives them.
    """

    def __init__(
        self, z: Layer, size: int, edges: Edges, margin: int = 0, is_quadratic: bool = False
    ) -> None:
        self.spacing = Spacing.of(z)
        self.edges = EDGE_RULES[edges]
        self.size = size
        self.margin = max(margin, SHARED_MARGIN)
        self._terms = 5 if is_quadratic else 2
        identity = size, self.edges, self.margin, self._terms, self.spacing.metres_per_height
        super().__init__(z.grid, z.times, z.meaning, [z], identity)
        self.overlaps_inputs = z.times is None

    def input_windows(self, window: Window) -> list[Window]:
        halo = self.margin + self.size // 2
        return [window.grow(halo, halo)]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        z = plan.series(self.inputs[0], self.input_windows(window)[0], steps)
        wide = window.grow(self.margin, self.margin)
        for block in plan.blocks(self, window, steps):
            task = Task(
                _fit, self.size == 3, self.spacing, self.edges, self._terms, wide, z.take(block)
            )
            task.nbytes = (self._terms - 1) * blocks.block_bytes(block.size, wide)
            yield plan.computes(self, wide, block, task)


def _fit(
    is_horn: bool, spacing: Spacing, edges: int, terms: int, window: Window, z: Array
) -> Array:
    shape = (len(z), terms, *window.shape)
    if blocks.is_empty(z):
        return blocks.empty(shape)
    out = allocate(shape)
    kernel = rings.gradient if is_horn else fits.fit_windows
    for frame, result in zip(blocks.dense(z), out, strict=True):
        kernel(frame, *spacing.in_heights(window), edges, result)
    return out


class Derived(Layer):
    """`finish(window, terms, out)` for each step."""

    def __init__(
        self,
        gradient: Gradient,
        finish: Callable[[Window, Array, Array], None],
        meaning: Meaning,
        identity: object,
        check: SignCheck | None = None,
        copies: float = 0,
    ) -> None:
        super().__init__(
            gradient.grid, gradient.times, meaning, [gradient], (identity, check and check.sign)
        )
        self._finish, self._check, self._copies = finish, check, copies

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        (gradient,) = self.inputs
        (padded,) = gradient.input_windows(window)
        terms = plan.series(gradient, window, steps)
        z = plan.series(gradient.inputs[0], padded, steps)
        for block in plan.blocks(self, window, steps):
            task = Task(
                _derive, self._finish, self._check, window, z.take(block), terms.take(block)
            )
            yield plan.computes(self, window, block, task, self._copies)


def _derive(
    finish: Callable[..., None], check: SignCheck | None, window: Window, z: Array, terms: Array
) -> Array:
    shape = (len(z), *window.shape)
    if blocks.is_empty(z):
        return blocks.empty(shape)
    if check:
        check(z)
    out = allocate(shape)
    for step, result in enumerate(out):
        finish(window, blocks.dense(terms[step]), result)
    return out


def of_terms(kernel: Callable[..., None], *options: object) -> Callable[..., None]:
    """A `finish` that calls `kernel(*options, terms, out)`."""
    return lambda window, terms, out: kernel(*options, terms, out)
