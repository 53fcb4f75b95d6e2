"""Decision forests, evaluated for 64 neighbouring cells at once.

Neighbours mostly take the same branches. So a tree is walked once per group of cells, with a bit
mask of the cells that reach each node, and a node compares all of them in one vector operation.
Visits wait in a queue, which leaves the processor no branch to mispredict.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from reefgrid_kernels.jit import Array, kernel

GROUP = 64
_TREES_AT_ONCE = 16
_INT = ir.IntType(32)


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, row: Any, item: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, ir.VectorType(item, GROUP).as_pointer()), [row])


def _splat(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, GROUP), None)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, GROUP), None))


@intrinsic
def _at_most(_: Any, cells: Any, feature: Any, threshold: Any) -> Any:
    """The bit mask of `cells[feature] <= threshold`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = _vector_at(context, builder, signature.args[0], args[0], args[1], ir.FloatType())
        lanes = builder.fcmp_ordered("<=", builder.load(row, align=4), _splat(builder, args[2]))
        return builder.bitcast(lanes, ir.IntType(GROUP))

    return types.uint64(cells, types.int64, types.float32), generate


@intrinsic
def _add_votes(_: Any, totals: Any, masks: Any, votes: Any, count: Any) -> Any:
    """Add each of the first `count` votes to the totals in its mask, holding them in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from numba.core import cgutils

        stored = _vector_at(context, builder, signature.args[0], args[0], _INT(0), _INT)
        running = cgutils.alloca_once_value(builder, builder.load(stored, align=4))
        mask_data = context.make_array(signature.args[1])(context, builder, args[1]).data
        vote_data = context.make_array(signature.args[2])(context, builder, args[2]).data
        with cgutils.for_range(builder, args[3]) as loop:
            mask = builder.load(builder.gep(mask_data, [loop.index]))
            vote = builder.load(builder.gep(vote_data, [loop.index]))
            lanes = builder.bitcast(mask, ir.VectorType(ir.IntType(1), GROUP))
            before = builder.load(running)
            after = builder.add(before, _splat(builder, vote))
            builder.store(builder.select(lanes, after, before), running)
        builder.store(builder.load(running), stored, align=4)

    return types.void(totals, masks, votes, types.int64), generate


@kernel
def count_votes(
    values: Array,
    roots: Array,
    features: Array,
    thresholds: Array,
    children: Array,
    largest_tree: int,
    table: Array,
    out: Array,
) -> None:
    """Sum the trees' votes for each column of the (feature, cell) `values`, into (output, cell).

    `roots` and the (node, 2) `children` hold a node's index, or for a leaf the complement of its
    vote; or with several outputs, of its column in the (output, leaf) `table` of votes.
    Votes are integers, so the sums do not depend on which cells share a group.
    """
    cells = np.zeros((values.shape[0], GROUP), np.float32)
    totals = np.empty((len(out), GROUP), np.uint32)
    capacity = _TREES_AT_ONCE * (largest_tree + 1) + 1
    nodes, masks = np.empty(capacity, np.int32), np.empty(capacity, np.uint64)
    votes, voters = np.empty(capacity, np.int32), np.empty(capacity, np.uint64)
    looked_up, one = np.empty(capacity, np.int32), np.uint64(1)
    for start in range(0, out.shape[1], GROUP):
        size = min(GROUP, out.shape[1] - start)
        for feature in range(values.shape[0]):
            for cell in range(size):
                cells[feature, cell] = values[feature, start + cell]
        everyone = ~np.uint64(0) >> np.uint64(GROUP - size)
        totals[:] = 0
        for first_tree in range(0, roots.size, _TREES_AT_ONCE):
            head = tail = n_votes = np.uint64(0)
            for root in roots[first_tree : first_tree + _TREES_AT_ONCE]:
                nodes[tail], masks[tail] = root, everyone
                votes[n_votes], voters[n_votes] = ~root, everyone
                tail += np.uint64(root >= 0)
                n_votes += np.uint64(root < 0)
            while head < tail:
                node, mask = np.uint32(nodes[head]), masks[head]
                head += one
                left = mask & _at_most(cells, features[node], thresholds[node])  # type: ignore[call-arg]
                for side in range(2):
                    child = children[node, side]
                    reached = mask ^ left if side else left
                    # Written to both lists, and kept by the one whose end then moves on.
                    nodes[tail], masks[tail] = child, reached
                    votes[n_votes], voters[n_votes] = ~child, reached
                    tail += np.uint64((reached != 0) & (child >= 0))
                    n_votes += np.uint64((reached != 0) & (child < -1))
            if len(out) == 1:
                _add_votes(totals, voters, votes, n_votes)  # type: ignore[call-arg]
                continue
            for output in range(len(out)):
                for index in range(n_votes):
                    looked_up[index] = table[output, np.uint32(votes[index])]
                _add_votes(totals[output], voters, looked_up, n_votes)  # type: ignore[call-arg]
        for output in range(len(out)):
            for cell in range(size):
                out[output, start + cell] = totals[output, cell]


@kernel
def neighbours_first(usable: Array, out: Array) -> int:
    """List the flat indices of the usable cells, 8 x 8 square by square. Return their number."""
    height, width = usable.shape
    count = 0
    for top in range(0, height, 8):
        for left in range(0, width, 8):
            for y in range(top, min(top + 8, height)):
                for x in range(left, min(left + 8, width)):
                    out[count] = y * width + x
                    count += usable[y, x]
    return count
