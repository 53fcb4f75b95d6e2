"""Fitting and scoring the many small models of a search, of which none is kept."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from reefgrid_kernels.elementary import exp, log
from reefgrid_kernels.jit import Array, inline, kernel, summing_kernel

_MOST_ITERATIONS = 25
# Newton's error is about the square of its last step.
_LAST_STEP = 1e-5


@kernel
def skill(predicted: Array, observed: Array, order: Array) -> tuple[float, float]:
    """The greatest TSS and the AUC of 0/1 observations, given the predictions' ascending order.

    Both are NaN if all the observations are alike.
    """
    ones = 0.0
    for each in observed:
        ones += each
    zeros = observed.size - ones
    missed = rejected = missed_before = rejected_before = best = area = 0.0
    for at in range(order.size):
        missed += observed[order[at]]
        rejected += 1 - observed[order[at]]
        if at + 1 == order.size or predicted[order[at + 1]] > predicted[order[at]]:
            best = max(best, rejected * ones - missed * zeros)
            area += (missed - missed_before) * (rejected + rejected_before) / 2
            missed_before, rejected_before = missed, rejected
    return best / (ones * zeros), area / (ones * zeros)


@inline
def _sort(keys: Array, order: Array) -> None:
    """Shell's sort, which is quick on the nearly sorted order of a neighbouring candidate."""
    gap = 1
    while gap < order.size // 40:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, order.size):
            item, to = order[at], at
            while to >= gap and keys[order[to - gap]] > keys[item]:
                order[to] = order[to - gap]
                to -= gap
            order[to] = item
        gap //= 3


@inline
def _link(design: Array, estimates: Array, out: Array) -> None:
    out[:] = 0
    for term in range(estimates.size):
        row, estimate = design[term], estimates[term]
        for at in range(out.size):
            out[at] += estimate * row[at]


@inline
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for at in range(first.size):
        total += first[at] * second[at]
    return total


@inline
def _solve(matrix: Array, vector: Array) -> bool:
    """In place, from the lower triangle. A redundant term gets 0, and makes the answer False."""
    size, is_regular = vector.size, True
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j] - _dot(matrix[i][:j], matrix[j][:j])
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
            elif rest > 1e-11 * matrix[i, i]:
                matrix[i, i] = np.sqrt(rest)
            else:
                matrix[i, i], is_regular = 1e100, False
        vector[i] = (vector[i] - _dot(matrix[i][:i], vector[:i])) / matrix[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] /= matrix[i, i]
        for j in range(i):
            vector[j] -= matrix[i, j] * vector[i]
    return is_regular


@summing_kernel
def _fit_logit(design: Array, observed: Array, estimates: Array, work: Array) -> bool:
    size = estimates.size
    weights, errors, weighted = work[0], work[1], work[2]
    information, step = np.empty((size, size)), np.empty(size)
    for _ in range(_MOST_ITERATIONS):
        _link(design, estimates, weights)
        for at in range(observed.size):
            fitted = 1 / (1 + exp(-weights[at]))
            weights[at], errors[at] = fitted * (1 - fitted), observed[at] - fitted
        for i in range(size):
            row = design[i]
            for at in range(observed.size):
                weighted[at] = weights[at] * row[at]
            step[i] = _dot(errors, row)
            for j in range(i + 1):
                information[i, j] = _dot(weighted, design[j])
        is_regular, largest = _solve(information, step), 0.0
        for each in step:
            largest = max(largest, abs(each))
        for i in range(size):
            estimates[i] += step[i] / max(largest / 4, 1.0)
        if largest < _LAST_STEP:
            return is_regular
    return False


@summing_kernel
def score_logits(
    design: Array,
    observed: Array,
    variants: Array,
    held_design: Array,
    held_observed: Array,
    held_variants: Array,
    out: Array,
) -> None:
    """Fit a logit with each of `variants` as the last row of the standardised (term, row) design.

    Each row of `out` gets the deviance, or NaN if the fit has no finite and unique answer; and
    then the held rows' greatest TSS, AUC and mean squared error. Each fit starts from the last.
    """
    estimates, work = np.zeros(len(design)), np.empty((3, observed.size))
    predicted, order = np.empty(held_observed.size), np.arange(held_observed.size)
    converged = False
    for variant in range(len(variants)):
        for at in range(observed.size):
            design[-1, at] = variants[variant, at]
        for at in range(held_observed.size):
            held_design[-1, at] = held_variants[variant, at]
        if not (converged and _fit_logit(design, observed, estimates, work)):
            estimates[:] = 0
            converged = _fit_logit(design, observed, estimates, work)
        links, deviance, error = work[0], 0.0, 0.0
        _link(design, estimates, links)
        for at in range(observed.size):
            deviance += 2 * log(1 + exp((1 - 2 * observed[at]) * links[at]))
        _link(held_design, estimates, predicted)
        _sort(predicted, order)
        out[variant, 1], out[variant, 2] = skill(predicted, held_observed, order)
        for at in range(predicted.size):
            error += (held_observed[at] - 1 / (1 + exp(-predicted[at]))) ** 2
        out[variant, 0] = deviance if converged else np.nan
        out[variant, 3] = error / predicted.size


@intrinsic
def _lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), generate


@inline
def _draw(state: Array, below: int) -> int:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(((state[0] >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32))  # type: ignore[return-value]


@inline
def _partition(rows: Array, values: Array, threshold: float) -> int:
    """Move the rows at or below the threshold to the front, and count them."""
    front = 0
    for at in range(rows.size):
        row = rows[at]
        rows[at] = rows[front]
        rows[front] = row
        front += values[row] <= threshold
    return front


@inline
def _in_order(rows: Array, ranks: Array, by_rank: Array, bits: Array, out: Array) -> None:
    """Ranks are distinct, so marking them in a set of bits sorts them."""
    if rows.size**2 < bits.size:
        for at in range(rows.size):
            out[at] = rows[at]
        _sort(ranks, out[: rows.size])
        return
    for row in rows:
        bits[ranks[row] >> 6] |= np.uint64(1) << np.uint64(ranks[row] & 63)
    count = 0
    for index in range(bits.size):
        word, bits[index] = bits[index], 0
        while word:
            out[count] = by_rank[np.uint64(64 * index + _lowest_bit(word))]  # type: ignore[call-arg]
            word &= word - np.uint64(1)
            count += 1


@kernel
def forest_predictions(
    values: Array,
    by_rank: Array,
    ranks: Array,
    observed: Array,
    held_values: Array,
    trees: int,
    tries: int,
    min_leaf: int,
    max_depth: int,
    seed: int,
    out: Array,
) -> None:
    """The mean prediction for the held rows of trees grown on samples of the (column, row) values.

    It follows scikit-learn's rules. For a 0/1 response, the least variance is the least Gini
    impurity. A branch that no held row reaches is not grown.
    """
    n_columns, n_rows = values.shape
    state = np.full(1, seed, np.uint64)
    weights, columns = np.empty(n_rows), np.arange(n_columns)
    rows, ordered = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    held, bits = np.empty(out.size, np.uint32), np.zeros(n_rows // 64 + 1, np.uint64)
    stack = np.empty((n_rows + 1, 5), np.int64)
    for at in range(out.size):
        held[at], out[at] = at, 0
    for _ in range(trees):
        weights[:], size = 0, 0
        for _ in range(n_rows):
            weights[_draw(state, n_rows)] += 1
        for row in range(n_rows):
            rows[size] = row
            size += weights[row] > 0
        stack[0], waiting = (0, size, 0, out.size, 0), 1
        while waiting:
            waiting -= 1
            start, stop, held_start, held_stop, depth = stack[waiting]
            if held_start == held_stop:
                continue
            node, weight, total, is_mixed = rows[start:stop], 0.0, 0.0, False
            for row in node:
                weight += weights[row]
                total += weights[row] * observed[row]
                is_mixed |= observed[row] != observed[node[0]]
            can_split = is_mixed and node.size >= 2 * min_leaf and depth < max_depth
            best, best_column, threshold, has_varied = -1.0, -1, 0.0, False
            for tried in range(n_columns if can_split else 0):
                if tried >= tries and has_varied:
                    break
                other = tried + _draw(state, n_columns - tried)
                columns[tried], columns[other] = columns[other], columns[tried]
                column = values[columns[tried]]
                _in_order(node, ranks[columns[tried]], by_rank[columns[tried]], bits, ordered)
                has_varied |= column[ordered[0]] < column[ordered[node.size - 1]]
                left_weight, left_total, cut = 0.0, 0.0, -1
                for at in range(node.size - min_leaf):
                    row = ordered[at]
                    left_weight += weights[row]
                    left_total += weights[row] * observed[row]
                    gain = (left_total * weight - total * left_weight) ** 2
                    gain /= left_weight * (weight - left_weight)
                    can_cut = (at + 1 >= min_leaf) & (column[row] < column[ordered[at + 1]])
                    gain = gain if can_cut else -1.0
                    cut = at if gain > best else cut
                    best = max(best, gain)
                if cut >= 0:
                    best_column = columns[tried]
                    threshold = (np.float64(column[ordered[cut]]) + column[ordered[cut + 1]]) / 2
            if best_column < 0:
                for row in held[held_start:held_stop]:
                    out[row] += total / weight / trees
                continue
            middle = start + _partition(node, values[best_column], threshold)
            reached = held[held_start:held_stop]
            held_middle = held_start + _partition(reached, held_values[best_column], threshold)
            stack[waiting] = start, middle, held_start, held_middle, depth + 1
            stack[waiting + 1] = middle, stop, held_middle, held_stop, depth + 1
            waiting += 2
