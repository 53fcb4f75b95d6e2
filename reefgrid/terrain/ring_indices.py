"""Layers whose cells come straight from their eight neighbours."""

import numpy as np

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.terrain.gradient import SHARED_MARGIN
from reefgrid.terrain.surface import EDGE_RULES, Edges, SignCheck, Spacing
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid_kernels import rings
from reefgrid_kernels.jit import Array


def from_rings(
    kernel: str,
    layer: Layer,
    edges: Edges,
    meaning: Meaning,
    check: SignCheck | None = None,
    power: int = 1,
) -> Layer:
    """The result of a kernel of `rings`, whose unit is a length to some `power`."""
    spacing = Spacing.of(layer, matters=power != 1)
    rule = EDGE_RULES[edges]
    scale = np.float32((check.sign if check else 1) * spacing.metres_per_height**power)

    def apply(window: Window, z: Array) -> Array:
        if check:
            check(z)
        out = allocate((len(z), *window.shape))
        for frame, result in zip(blocks.dense(z), out, strict=True):
            getattr(rings, kernel)(frame, *spacing.in_heights(window), rule, scale, result)
        return out

    # The gradient's halo, so that one padded tile serves both.
    identity = kernel, rule, scale, spacing.metres_per_height
    return Mapped(apply, [layer], meaning, identity=identity, halo=SHARED_MARGIN + 1)
