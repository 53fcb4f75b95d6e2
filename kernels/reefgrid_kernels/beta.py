"""The log-density of a beta regression with smooth terms, and its gradient.

The effects are b = A(θ) z, where z has a prior of precision about D, and θ holds the smooths'
deviations and length scales. Given a quadratic likelihood with curvature H and linear term h, z
would be normal with precision P = D + AᵀHA = LLᵀ and mean m = P⁻¹(Aᵀh + D z₀). The sampler moves w,
where z = m + L⁻ᵀw. That is exact for any fixed H and h, and with good ones w is nearly standard
normal whatever θ is, so there are no funnels.
"""

import math
from typing import NamedTuple

import numpy as np

from reefgrid_kernels.elementary import exp, log
from reefgrid_kernels.jit import Array, fused_kernel, inline, summing_kernel

STUDENT, GAMMA, INVERSE_GAMMA, LOG_NORMAL = range(4)
# A cutpoint this far out is never reached, so there are no exact zeros, or ones.
NO_CUT = 60.0
JITTER = 1e-8
_MOST_LINK = 30.0


class Rows(NamedTuple):
    """The data. Each row's link is its `dense` columns' sum, and a value between two knots."""

    # (column, row), for the last effects.
    dense: Array
    # (process, row): the effect at or before each row's place, and the next one's share.
    knots: Array
    shares: Array
    # (4, row): log y, log(1 - y), and 1 where y is 0 and where it is 1.
    response: Array


class Structure(NamedTuple):
    """How the effects depend on θ, which of them share rows, and the priors."""

    # (block, 4): its first effect, the one after its last, and the places in θ of its deviation
    # and its length scale, which is -1 if it has none.
    blocks: Array
    # For each effect: its knot's position, the first effect that it shares rows with, and the
    # effect after the last that its z moves.
    positions: Array
    firsts: Array
    stops: Array
    # (effect + θ + 3, 4): the priors of z, of exp(θ), of the precision and of the two cutpoints.
    priors: Array
    has_zeros: bool
    has_ones: bool


@inline
def _gamma_parts(x: float) -> tuple[float, float, float]:
    """log Γ(x) is the first less the log of the second, and the third is its derivative."""
    pair = x * (x + 7)
    near, far = pair * (pair + 6), (pair + 10) * (pair + 12)
    product, slope = near * far, (2 * x + 7) * ((2 * pair + 6) * far + (2 * pair + 22) * near)
    inverse = 1 / (x + 8)
    square, logarithm = inverse * inverse, log(x + 8)
    series = 1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square / 1188)))
    tail = 1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240 - square / 132)))
    stirling = (x + 7.5) * logarithm - (x + 8) + 0.9189385332046727 + inverse * series
    return stirling, product, logarithm - inverse / 2 - square * tail - slope / product


@summing_kernel
def likelihood(
    links: Array, response: Array, phi: float, low: float, high: float, out: Array
) -> tuple[float, float, float, float]:
    """Kubinec's ordered beta. `out` gets each row's log-likelihood, and `links` its derivative.

    Returns the total, and its derivatives by the precision and by the two cutpoints.
    """
    whole, product, digamma = _gamma_parts(phi)
    # The chance of neither a 0 nor a 1 is over_low * under_high * (1 - exp(low - high)).
    common = whole - log(product) + math.log(-math.expm1(low - high))
    gap, odds_low, odds_high = 1 / math.expm1(high - low), math.exp(low), math.exp(high)
    logs, complements, zeros, ones = response[0], response[1], response[2], response[3]
    total = by_phi = by_low = by_high = 0.0
    for row in range(links.size):
        against = exp(-min(max(links[row], -_MOST_LINK), _MOST_LINK))
        mean = 1 / (1 + against)
        rest = against * mean
        over_low, over_high = 1 / (1 + against * odds_low), 1 / (1 + against * odds_high)
        under_low, under_high = against * odds_low * over_low, against * odds_high * over_high
        first, first_product, first_slope = _gamma_parts(mean * phi)
        second, second_product, second_slope = _gamma_parts(rest * phi)
        first_slope, second_slope = logs[row] - first_slope, complements[row] - second_slope
        zero, one = zeros[row], ones[row]
        inside = 1 - zero - one
        chance = over_low * under_high * first_product * second_product
        chance = chance if inside > 0 else zero * under_low + one * over_high
        density = (mean * phi - 1) * logs[row] + (rest * phi - 1) * complements[row]
        out[row] = log(chance) + inside * (common - first - second + density)
        from_low = inside * under_low - zero * over_low
        from_high = one * under_high - inside * over_high
        links[row] = (
            from_low + from_high + inside * phi * mean * rest * (first_slope - second_slope)
        )
        total += out[row]
        by_phi += inside * (digamma + mean * first_slope + rest * second_slope)
        by_low -= from_low + inside * gap
        by_high += inside * gap - from_high
    return total, by_phi, by_low, by_high


@fused_kernel
def prior(law: Array, x: float) -> tuple[float, float]:
    """A log-density less its constant, and its derivative.

    A Student's law of 0 degrees is normal.
    """
    family, first, second, degrees = law[0], law[1], law[2], law[3]
    if family == GAMMA:
        return (first - 1) * math.log(x) - second * x, (first - 1) / x - second
    if family == INVERSE_GAMMA:
        return -(first + 1) * math.log(x) - second / x, (second / x - first - 1) / x
    if family == LOG_NORMAL:
        score = (math.log(x) - first) / second
        return -score * score / 2 - math.log(x), -(score / second + 1) / x
    score = (x - first) / second
    if degrees == 0:
        return -score * score / 2, -score / second
    slope = -(degrees + 1) * score / (degrees + score * score) / second
    return -(degrees + 1) / 2 * math.log1p(score * score / degrees), slope


@inline
def _dot(first: Array, second: Array, start: int, stop: int) -> float:
    total = 0.0
    for at in range(np.uint64(start), np.uint64(stop)):
        total += first[at] * second[at]
    return total


@inline
def _add(total: Array, factor: float, values: Array, start: int, stop: int) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        total[at] += factor * values[at]


@summing_kernel
def _factorise(matrix: Array, firsts: Array, start: int, stop: int) -> None:
    """Cholesky's factor of a diagonal block, in place, from each row's first column."""
    for i in range(start, stop):
        first, row = max(firsts[i], start), matrix[i]
        for j in range(first, i):
            row[j] = (row[j] - _dot(row, matrix[j], max(first, firsts[j]), j)) / matrix[j, j]
        row[i] = np.sqrt(row[i] - _dot(row, row, first, i))


@summing_kernel
def _forward(factor: Array, firsts: Array, vector: Array, start: int, stop: int) -> None:
    """L⁻¹ times a vector that is 0 before `start`, in place."""
    for i in range(start, stop):
        vector[i] = (vector[i] - _dot(factor[i], vector, max(firsts[i], start), i)) / factor[i, i]


@summing_kernel
def _backward(factor: Array, firsts: Array, vector: Array) -> None:
    for i in range(vector.size - 1, -1, -1):
        vector[i] /= factor[i, i]
        _add(vector, -vector[i], factor[i], firsts[i], i)


@summing_kernel
def _scales(structure: Structure, theta: Array, upper: Array, change: Array, work: Array) -> None:
    """Aᵀ into `upper`.

    `change` gets C⁻¹ dK C⁻ᵀ for each K = CCᵀ, by the log of its length scale.
    """
    positions, firsts = structure.positions, structure.firsts
    for i in range(firsts.size):
        upper[i, i] = 1
    for start, stop, deviation, length in structure.blocks:
        sigma = math.exp(theta[deviation])
        if length < 0:
            for i in range(start, stop):
                upper[i, i] = sigma
            continue
        decay = math.exp(-2 * theta[length])
        for i in range(start, stop):
            for j in range(start, stop):
                apart = (positions[i] - positions[j]) ** 2 * decay
                work[i, j] = exp(-min(apart / 2, 300.0))
                change[i, j] = work[i, j] * apart
            work[i, i] += JITTER
        _factorise(work, firsts, start, stop)
        for i in range(start, stop):
            _forward(work, firsts, change[i], start, stop)
        for i in range(start, stop):
            for j in range(start, i):
                change[i, j], change[j, i] = change[j, i], change[i, j]
        for i in range(start, stop):
            _forward(work, firsts, change[i], start, stop)
            for j in range(i, stop):
                upper[i, j] = sigma * work[j, i]


@summing_kernel
def links_of(rows: Rows, effects: Array, out: Array) -> None:
    out[:] = 0
    offset = effects.size - len(rows.dense)
    for column in range(len(rows.dense)):
        _add(out, effects[offset + column], rows.dense[column], 0, out.size)
    for process in range(len(rows.knots)):
        knots, shares = rows.knots[process], rows.shares[process]
        for row in range(out.size):
            before = effects[knots[row]]
            out[row] += before + shares[row] * (effects[knots[row] + np.uint64(1)] - before)


@summing_kernel
def likelihoods(rows: Rows, draws: Array, n_effects: int, out: Array) -> None:
    """(draw, row) log-likelihoods, from (draw, parameter) values."""
    links = np.empty(out.shape[1])
    for draw in range(len(draws)):
        own = draws[draw]
        links_of(rows, own[:n_effects], links)
        likelihood(links, rows.response, own[-3], own[-2], own[-1], out[draw])


@summing_kernel
def pull_of(rows: Rows, slopes: Array, out: Array) -> None:
    """The transpose of `links_of`."""
    out[:] = 0
    offset = out.size - len(rows.dense)
    for column in range(len(rows.dense)):
        out[offset + column] = _dot(rows.dense[column], slopes, 0, slopes.size)
    for process in range(len(rows.knots)):
        knots, shares = rows.knots[process], rows.shares[process]
        for row in range(slopes.size):
            out[knots[row]] += (1 - shares[row]) * slopes[row]
            if shares[row] > 0:
                out[knots[row] + np.uint64(1)] += shares[row] * slopes[row]


@summing_kernel
def _whiten(
    structure: Structure, curvature: Array, upper: Array, factor: Array, product: Array
) -> float:
    """L into `factor`. Returns the log of its determinant."""
    firsts, stops, size = structure.firsts, structure.stops, structure.firsts.size
    for i in range(size):
        product[firsts[i] : stops[i]] = 0
        for k in range(i, stops[i]):
            _add(product, upper[i, k], curvature[k], firsts[i], stops[i])
        for j in range(firsts[i], i + 1):
            factor[i, j] = _dot(product, upper[j], j, stops[j])
        factor[i, i] += 1 / structure.priors[i, 2] ** 2
    _factorise(factor, firsts, 0, size)
    total = 0.0
    for i in range(size):
        total += log(factor[i, i])
    return total if np.isfinite(factor[size - 1, size - 1]) else np.nan


@summing_kernel
def _through_theta(
    structure: Structure, factor: Array, change: Array, inverse: Array, vectors: Array, out: Array
) -> None:
    """Add the gradient by θ, as the sum of G = Aᵀ ∂/∂A times A⁻¹ dA/dθ.

    G = gzᵀ + (Aᵀh)vᵀ - (P - D)(vmᵀ + mvᵀ + L⁻ᵀSL⁻¹), where g is Aᵀ times the likelihood's gradient,
    u the gradient by w, v = L⁻ᵀu, and S is I plus the lower triangle of wuᵀ, mirrored. That form of
    S makes its product with a column two running sums.
    """
    w, u, v, m = vectors[0], vectors[1], vectors[2], vectors[3]
    z, g, pulled, column = vectors[4], vectors[5], vectors[6], vectors[7]
    firsts, priors, size = structure.firsts, structure.priors, structure.firsts.size
    for start, stop, deviation, length in structure.blocks:
        for j in range(start, stop):
            own = inverse[j]
            own[:] = 0
            own[j] = 1
            _forward(factor, firsts, own, j, size)
        for j in range(start, stop):
            own, before, after = inverse[j], 0.0, z[j] - m[j]
            for k in range(firsts[j], size):
                before += u[k] * own[k]
                after -= w[k] * own[k]
                column[k] = own[k] + w[k] * before + u[k] * after
            for i in range(j, structure.stops[j]):
                precision = 1 / priors[i, 2] ** 2
                entry = g[i] * z[j] + (precision * (m[i] - priors[i, 1])) * v[j]
                entry -= (pulled[i] - precision * v[i]) * m[j]
                entry -= _dot(factor[i], column, firsts[i], i + 1)
                entry += precision * _dot(inverse[i], column, i, size)
                if i == j:
                    out[deviation] += entry
                if length >= 0:
                    out[length] += entry * change[i, j] / (2 if i == j else 1)


@summing_kernel
def log_density(
    point: Array,
    rows: Rows,
    structure: Structure,
    curvature: Array,
    linear: Array,
    work: Array,
    gradient: Array,
    parameters: Array,
) -> float:
    """At a `point` of w, θ, the log precision and any cutpoints, the second as a log gap.

    `parameters` gets the effects, exp(θ), the precision and both cutpoints. `work` is four squares.
    """
    firsts, stops, priors, size = structure.firsts, structure.stops, structure.priors, linear.size
    n_scales = len(priors) - size - 3
    upper, change, factor, inverse = work[0], work[1], work[2], work[3]
    vectors, by_row = np.zeros((8, size)), np.empty((2, rows.response.shape[1]))
    w, u, v, m = vectors[0], vectors[1], vectors[2], vectors[3]
    z, g, pulled, spare = vectors[4], vectors[5], vectors[6], vectors[7]
    for each in point[size:]:
        if not abs(each) < 25:
            return -np.inf
    _scales(structure, point[size:], upper, change, factor)
    total = -_whiten(structure, curvature, upper, factor, spare)
    for i in range(size):
        w[i] = z[i] = point[i]
        m[i] = _dot(upper[i], linear, i, stops[i]) + priors[i, 1] / priors[i, 2] ** 2
    _forward(factor, firsts, m, 0, size)
    _backward(factor, firsts, m)
    _backward(factor, firsts, z)
    parameters[:], gradient[:] = 0, 0
    for i in range(size):
        z[i] += m[i]
        _add(parameters, z[i], upper[i], i, stops[i])

    at = size + n_scales
    low = point[at + 1] if structure.has_zeros else -NO_CUT
    high = point[-1] if structure.has_ones else NO_CUT
    is_gap = structure.has_zeros and structure.has_ones
    high = low + math.exp(high) if is_gap else high
    links_of(rows, parameters[:size], by_row[0])
    fit, gradient[at], by_low, by_high = likelihood(
        by_row[0], rows.response, math.exp(point[at]), low, high, by_row[1]
    )
    pull_of(rows, by_row[0], spare)
    total += fit
    for i in range(size, at + 1):
        parameters[i] = math.exp(point[i])
        density, slope = prior(priors[i], parameters[i])
        total += density + point[i]
        gradient[i] = (gradient[i] + slope) * parameters[i] + 1
    parameters[at + 1], parameters[at + 2] = low, high
    if structure.has_ones:
        density, slope = prior(priors[at + 2], high)
        by_high += slope
        total += density + is_gap * point[-1]
        gradient[-1] = by_high * (high - low) + 1 if is_gap else by_high
    if structure.has_zeros:
        density, slope = prior(priors[at + 1], low)
        total += density
        gradient[at + 1] = by_low + slope + is_gap * by_high

    for i in range(size):
        density, slope = prior(priors[i], z[i])
        total += density
        g[i] = _dot(upper[i], spare, i, stops[i])
        pulled[i] = u[i] = g[i] + slope
    _forward(factor, firsts, u, 0, size)
    for i in range(size):
        gradient[i] = v[i] = u[i]
    _backward(factor, firsts, v)
    _through_theta(structure, factor, change, inverse, vectors, gradient[size:])
    return total
