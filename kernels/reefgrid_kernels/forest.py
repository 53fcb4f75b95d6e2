"""Decision forests, evaluated for 256 neighbouring cells at once.

Neighbours mostly take the same branches. So a tree is walked once per group of cells, with a bit
mask of the cells that reach each node. The group is first ranked among all the forest's thresholds,
so that a node only looks up the mask of the cells at or below its own. Visits wait in a queue,
which leaves the processor no branch to mispredict.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from reefgrid_kernels.jit import Array, inline, kernel

_BITS, _WORDS = 64, 4
_GROUP = _BITS * _WORDS
_TREES_AT_ONCE = 16
# A feature with no more thresholds than this is compared with each, instead of being ranked.
_FEW_THRESHOLDS = 128
_INT, _WORD = ir.IntType(32), ir.IntType(_BITS)
_ONE, _ALL = np.uint64(1), ~np.uint64(0)


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, row: Any, kind: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [row])


def _splat(builder: Any, value: Any, count: int = _BITS) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, count), None))


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def _at_most(_: Any, cells: Any, word: Any, threshold: Any) -> Any:
    """One word of the mask of `cells <= threshold`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), _BITS)
        row = _vector_at(context, builder, signature.args[0], args[0], args[1], kind)
        lanes = builder.fcmp_ordered("<=", builder.load(row, align=4), _splat(builder, args[2]))
        return builder.bitcast(lanes, _WORD)

    return types.uint64(cells, types.int64, types.float32), generate


@intrinsic
def _narrow(_: Any, masks: Any, source: Any, test: Any, flip: Any, target: Any) -> Any:
    """`masks[target] = masks[source] & (masks[test] ^ flip)`, and whether it holds any cell."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_WORD, _WORDS)
        source, test, target = (
            _vector_at(context, builder, signature.args[0], args[0], args[x], kind)
            for x in (1, 2, 4)
        )
        passing = builder.xor(builder.load(test, align=8), _splat(builder, args[3], _WORDS))
        kept = builder.and_(builder.load(source, align=8), passing)
        builder.store(kept, target, align=8)
        whole = ir.IntType(_GROUP)
        return builder.icmp_unsigned("!=", builder.bitcast(kept, whole), whole(0))

    return types.boolean(masks, *[types.uint64] * 4), generate


@intrinsic
def _add_votes(_: Any, totals: Any, masks: Any, votes: Any, count: Any) -> Any:
    """Add each of the first `count` votes to the totals in its mask, holding them in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        from numba.core import cgutils

        kind = ir.VectorType(_INT, _BITS)
        stored = _vector_at(context, builder, signature.args[0], args[0], _INT(0), kind)
        running = cgutils.alloca_once_value(builder, builder.load(stored, align=4))
        mask_data = context.make_array(signature.args[1])(context, builder, args[1]).data
        vote_data = context.make_array(signature.args[2])(context, builder, args[2]).data
        with cgutils.for_range(builder, args[3]) as loop:
            mask = builder.load(builder.gep(mask_data, [loop.index]))
            vote = builder.load(builder.gep(vote_data, [loop.index]))
            lanes = builder.bitcast(mask, ir.VectorType(ir.IntType(1), _BITS))
            before = builder.load(running)
            after = builder.add(before, _splat(builder, vote))
            builder.store(builder.select(lanes, after, before), running)
        builder.store(builder.load(running), stored, align=4)

    return types.void(totals, masks, votes, types.int64), generate


@inline
def _find_ranks(cells: Array, thresholds: Array, first: int, count: int, ranks: Array) -> None:
    """Each cell's first threshold that is not below it. The cells take each halving together."""
    ranks[:] = first
    while count > 1:
        half = np.uint32(count // 2)
        for cell in range(_GROUP):
            is_above = not cells[cell] <= thresholds[np.uint32(ranks[cell] + half - 1)]
            ranks[cell] += half * is_above
        count -= count // 2


@inline
def _row_of(marks: Array, rank: Any) -> np.uint64:
    """The number of marked ranks up to this one. Each word of marks has that of those before it."""
    word, bit = np.uint64(rank) >> np.uint64(6), np.uint64(rank) & np.uint64(63)
    return marks[word, 1] + _count_bits(marks[word, 0] << (np.uint64(63) - bit))  # type: ignore[call-arg]


@inline
def _mark(marks: Array, rank: Any) -> None:
    marks[np.uint64(rank) >> np.uint64(6), 0] |= _ONE << (np.uint64(rank) & np.uint64(63))


@kernel
def _rank_group(
    cells: Array, thresholds: Array, starts: Array, ranks: Array, marks: Array, masks: Array
) -> None:
    """Mark the ranks at which the cells at or below a threshold change, and give each its mask."""
    marks[:] = 0
    for feature in range(len(cells)):
        first, stop = starts[feature], starts[feature + 1]
        is_ranked = stop - first > _FEW_THRESHOLDS
        if is_ranked:
            _find_ranks(cells[feature], thresholds, first, stop - first, ranks[feature])
            for cell in range(_GROUP):
                _mark(marks, ranks[feature, cell])
        for rank in range(first, first + 1 if is_ranked else stop):
            _mark(marks, rank)
    for word in range(1, len(marks)):
        marks[word, 1] = marks[word - 1, 1] + _count_bits(marks[word - 1, 0])  # type: ignore[call-arg]
    for feature in range(len(cells)):
        first, stop = starts[feature], starts[feature + 1]
        own = masks[_row_of(marks, first) : _row_of(marks, stop - 1) + _ONE]
        if stop - first <= _FEW_THRESHOLDS:
            for row in range(len(own) - 1):
                for word in range(_WORDS):
                    own[row, word] = _at_most(cells[feature], word, thresholds[first + row])  # type: ignore[call-arg]
            continue
        own[:] = 0
        for bit in range(_BITS):
            for word in range(_WORDS):
                its_row = _row_of(marks, ranks[feature, word * _BITS + bit])
                masks[its_row, word] |= _ONE << np.uint64(bit)
        for row in range(1, len(own)):
            for word in range(_WORDS):
                own[row, word] |= own[row - 1, word]


@kernel
def count_votes(
    values: Array,
    thresholds: Array,
    starts: Array,
    roots: Array,
    nodes: Array,
    largest_tree: int,
    table: Array,
    out: Array,
) -> None:
    """Sum the trees' votes for each column of the (feature, cell) `values`, into (output, cell).

    From each of `starts` on, `thresholds` has a feature's own in order, and then one spare. A row
    of `nodes` is a position among them, and two children. `roots` and children hold a node's
    index, or for a leaf the complement of its vote; or with several outputs, of its column in the
    (output, leaf) `table` of votes.
    Votes are integers, so the sums do not depend on which cells share a group.
    """
    cells = np.zeros((starts.size - 1, _GROUP), np.float32)
    ranks, marks = np.empty(cells.shape, np.uint32), np.empty((starts[-1] // 64 + 1, 2), np.uint64)
    totals = np.empty((_WORDS, len(out), _BITS), np.uint32)
    # The rows of `masks` are the thresholds', then the queue of nodes, then the leaves reached.
    capacity = _TREES_AT_ONCE * (largest_tree // 2 + 1) + 1
    first_node = np.uint64(len(cells) * (_GROUP + 1) + 1)
    first_leaf = first_node + np.uint64(capacity)
    masks = np.empty((np.int64(first_leaf) + capacity, _WORDS), np.uint64)
    codes, voters = np.empty(len(masks), np.int32), np.empty(capacity, np.uint64)
    votes, looked_up = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    for start in range(0, out.shape[1], _GROUP):
        size = min(_GROUP, out.shape[1] - start)
        for feature in range(len(cells)):
            source, target = values[feature][start : start + size], cells[feature]
            for cell in range(size):
                target[cell] = source[cell]
            target[size:] = source[0]
        _rank_group(cells, thresholds, starts, ranks, marks, masks)
        totals[:] = 0
        for first_tree in range(0, roots.size, _TREES_AT_ONCE):
            head, tail, leaves = first_node, first_node, first_leaf
            for root in roots[first_tree : first_tree + _TREES_AT_ONCE]:
                at = tail if root >= 0 else leaves
                codes[at] = root
                for word in range(_WORDS):
                    masks[at, word] = _ALL
                tail += np.uint64(root >= 0)
                leaves += np.uint64(root < 0)
            while head < tail:
                node = np.uint32(codes[head])
                test = _row_of(marks, nodes[node, 0])
                for side in range(2):
                    # Written at the end of its list, which moves on only if some cell gets there.
                    child = nodes[node, 1 + side]
                    at = tail if child >= 0 else leaves
                    codes[at] = child
                    is_reached: Any = _narrow(masks, head, test, _ALL * np.uint64(side), at)  # type: ignore[call-arg]
                    tail += np.uint64(is_reached & (child >= 0))
                    leaves += np.uint64(is_reached & (child < -1))
                head += _ONE
            for word in range(_WORDS):
                count = np.uint64(0)
                for leaf in range(first_leaf, leaves):
                    voters[count], votes[count] = masks[leaf, word], ~codes[leaf]
                    count += np.uint64(masks[leaf, word] != 0)
                if len(out) == 1:
                    _add_votes(totals[word], voters, votes, count)  # type: ignore[call-arg]
                    continue
                for output in range(len(out)):
                    for index in range(count):
                        looked_up[index] = table[output, np.uint32(votes[index])]
                    _add_votes(totals[word, output], voters, looked_up, count)  # type: ignore[call-arg]
        for output in range(len(out)):
            for word in range(_WORDS):
                sums = out[output][start + word * _BITS : start + (word + 1) * _BITS]
                for cell in range(sums.size):
                    sums[cell] = totals[word, output, cell]


@kernel
def neighbours_first(usable: Array, out: Array) -> int:
    """List the flat indices of the usable cells, 16 x 16 square by square. Return their number."""
    height, width = usable.shape
    count = 0
    for top in range(0, height, 16):
        for left in range(0, width, 16):
            for y in range(top, min(top + 16, height)):
                for x in range(left, min(left + 16, width)):
                    out[count] = y * width + x
                    count += usable[y, x]
    return count
