"""Laying out a COG from its finished blocks."""

import struct

import numpy as np

from reefgrid.io.cog import directories
from reefgrid.io.cog.spool import EMPTY, Spool
from reefgrid.io.publishing import drafting
from reefgrid.locations import Location
from reefgrid_kernels.jit import Array

_STRETCH_BYTES = 2**23


def write_cog(
    spool: Spool,
    path: Location,
    steps: Array,
    described: directories.Tags,
    sidecars: dict[Location, bytes | None],
) -> object:
    """Returns the new file's version."""
    empty = spool.encoding.empty_block
    stored = [np.where(x[steps] == EMPTY, len(empty), x[steps]) for x in spool.sizes]
    head = directories.head(spool.encoding, described, stored)
    offsets, sizes, spans = (
        np.concatenate([level.ravel() for level in reversed(levels)])
        for levels in (
            [x[steps] for x in spool.offsets],
            [x[steps] for x in spool.sizes],
            stored,
        )
    )
    spans += 2 * directories.BLOCK_MARGIN
    places = len(head) + np.cumsum(spans) - spans
    # Working back from the spool's end lets it shrink as the file grows, so that the two
    # together need little more disk and cache than one.
    is_only_file = steps.size == len(spool.sizes[0])
    stretches = offsets // _STRETCH_BYTES
    with drafting(path, sidecars) as draft, draft.path.open("wb") as file:
        file.write(head)
        for stretch in np.unique(stretches)[::-1]:
            blocks_here = np.column_stack([offsets, sizes, places])[stretches == stretch]
            for offset, size, place in blocks_here.tolist():
                data = empty if size == EMPTY else spool.read(offset, size)
                if file.tell() != place:
                    file.seek(place)
                file.write(b"".join((struct.pack("<I", len(data)), data, data[-4:])))
            if is_only_file:
                spool.drop_from(int(blocks_here[:, 0].min()))
    return draft.version
