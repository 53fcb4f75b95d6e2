"""Smooth models of (column, cell) values: networks, support vectors and Maxent.

Cells go through in runs of a fixed length that stay in the first-level cache. So every cell meets
the same instructions, and a result does not depend on its neighbours, as a matrix product's would.
"""

import numpy as np

from reefgrid_kernels.elementary import exp, higher, logistic
from reefgrid_kernels.jit import Array, fused_kernel, inline

IDENTITY, LOGIT, SOFTMAX = range(3)
_RUN = 256


@inline
def _load(values: Array, start: int, centres: Array, scales: Array, run: Array) -> int:
    size = min(_RUN, values.shape[1] - start)
    for column in range(len(values)):
        source, row = values[column][start : start + size], run[column]
        centre, inverse = centres[column], 1 / scales[column]
        for cell in range(size):
            row[cell] = (source[cell] - centre) * inverse
    return size


@inline
def _store(run: Array, start: int, size: int, out: Array) -> None:
    for output in range(len(out)):
        row, target = run[output], out[output][start : start + size]
        for cell in range(size):
            target[cell] = row[cell]


@inline
def _weigh(run: Array, weights: Array, bias: float, total: Array) -> None:
    for cell in range(_RUN):
        total[cell] = bias
    whole = weights.size - weights.size % 4
    for at in range(0, whole, 4):
        a, b, c, d = run[at], run[at + 1], run[at + 2], run[at + 3]
        wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for cell in range(_RUN):
            total[cell] = total[cell] + wa * a[cell] + wb * b[cell] + wc * c[cell] + wd * d[cell]
    for at in range(whole, weights.size):
        a, wa = run[at], weights[at]
        for cell in range(_RUN):
            total[cell] += wa * a[cell]


@fused_kernel
def apply_link(links: Array, link: int) -> None:
    """Turn (output, cell) links into responses, in place."""
    if link == LOGIT:
        for output in range(len(links)):
            row = links[output]
            for cell in range(row.size):
                row[cell] = logistic(row[cell])
    if link != SOFTMAX:
        return
    highest, total = np.empty(_RUN), np.empty(_RUN)
    for start in range(0, links.shape[1], _RUN):
        highest[:], total[:] = -np.inf, 0
        for output in range(len(links)):
            row = links[output][start : start + _RUN]
            for cell in range(row.size):
                highest[cell] = higher(highest[cell], row[cell])
        for output in range(len(links)):
            row = links[output][start : start + _RUN]
            for cell in range(row.size):
                row[cell] = exp(row[cell] - highest[cell])
                total[cell] += row[cell]
        for output in range(len(links)):
            row = links[output][start : start + _RUN]
            for cell in range(row.size):
                row[cell] /= total[cell]


@fused_kernel
def feed_forward(
    values: Array, centres: Array, scales: Array, sizes: Array, weights: Array, out: Array
) -> None:
    """Layers of `sizes` units, inputs first, with rectifiers between them.

    `weights` holds each unit's bias and then its weights. If there are twice as many inputs as
    columns, the rest are the columns' squares.
    """
    widest, n_columns = 1, len(values)
    for size in sizes:
        widest = max(widest, size)
    run, following = np.zeros((widest, _RUN)), np.zeros((widest, _RUN))
    for start in range(0, values.shape[1], _RUN):
        size, at = _load(values, start, centres, scales, run), 0
        for column in range(sizes[0] - n_columns):
            row, squares = run[column], run[n_columns + column]
            for cell in range(_RUN):
                squares[cell] = row[cell] * row[cell]
        for layer in range(1, sizes.size):
            for unit in range(sizes[layer]):
                total, stop = following[unit], at + 1 + sizes[layer - 1]
                _weigh(run, weights[at + 1 : stop], weights[at], total)
                at = stop
                if layer < sizes.size - 1:
                    for cell in range(_RUN):
                        total[cell] = higher(total[cell], 0.0)
            run, following = following, run
        _store(run, start, size, out)


@fused_kernel
def support_vectors(
    values: Array,
    centres: Array,
    scales: Array,
    vectors: Array,
    weights: Array,
    gamma: float,
    degree: int,
    out: Array,
) -> None:
    """Sums of (vector, output) weights times a kernel.

    It is radial if `degree` is 0, and otherwise (gamma * dot + 1) ** degree.
    """
    run, totals = np.zeros((len(values), _RUN)), np.empty((len(out), _RUN))
    norms, dots, similar = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    for start in range(0, values.shape[1], _RUN):
        size = _load(values, start, centres, scales, run)
        totals[:], norms[:] = 0, 0
        for column in range(len(run)):
            for cell in range(_RUN):
                norms[cell] += run[column, cell] ** 2
        for index in range(len(vectors)):
            _weigh(run, vectors[index], 0.0, dots)
            if degree:
                similar[:] = 1
                for _ in range(degree):
                    for cell in range(_RUN):
                        similar[cell] *= gamma * dots[cell] + 1
            else:
                norm = 0.0
                for each in vectors[index]:
                    norm += each * each
                for cell in range(_RUN):
                    similar[cell] = exp(gamma * (2 * dots[cell] - norms[cell] - norm))
            for output in range(len(out)):
                weight, total = weights[index, output], totals[output]
                if weight != 0:
                    for cell in range(_RUN):
                        total[cell] += weight * similar[cell]
        _store(totals, start, size, out)


@fused_kernel
def clamped_features(
    values: Array, ranges: Array, pairs: Array, limits: Array, weights: Array, out: Array
) -> None:
    """The weighted sum of features, each a product of two columns held within its limits.

    The columns are first held within their `ranges`. The one after the last is all ones.
    """
    n_columns = len(values)
    run, total = np.ones((n_columns + 1, _RUN)), np.empty((1, _RUN))
    zeros, ones = np.zeros(n_columns), np.ones(n_columns)
    for start in range(0, values.shape[1], _RUN):
        size = _load(values, start, zeros, ones, run)
        for column in range(n_columns):
            row, low, high = run[column], ranges[column, 0], ranges[column, 1]
            for cell in range(_RUN):
                row[cell] = min(max(row[cell], low), high)
        total[:] = 0
        for feature in range(weights.size):
            first, second, sums = run[pairs[feature, 0]], run[pairs[feature, 1]], total[0]
            low, high, weight = limits[feature, 0], limits[feature, 1], weights[feature]
            for cell in range(_RUN):
                sums[cell] += weight * (min(max(first[cell] * second[cell], low), high) - low)
        _store(total, start, size, out)
