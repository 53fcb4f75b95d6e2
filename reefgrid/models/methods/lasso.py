"""A weighted logit with an L1 penalty, solved to rounding error over very many features.

Only a working set of features is ever held. Newton's method solves for those, and the features
that break the conditions for an optimum then join it.
"""

from collections.abc import Callable

import numpy as np

from reefgrid_kernels.jit import Array

_JOINING = 30
_SLACK = 1e-7
_MOST_STEPS = 300


def lasso_logit(
    columns_of: Callable[[Array], Array],
    gradient_of: Callable[[Array], Array],
    penalties: Array,
    response: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The features that are not zero, and their estimates.

    `columns_of(features)` gives (feature, row) values, and `gradient_of(errors)` gives every
    feature's dot product with a vector that sums to zero.
    """
    share = weights @ response / weights.sum()
    # In units of each feature's penalty, after the intercept.
    chosen = np.empty(0, int)
    matrix = np.ones((1, response.size))
    estimates = np.array([np.log(share / (1 - share))])

    def objective(estimates: Array) -> float:
        losses = np.logaddexp(0, (1 - 2 * response) * (estimates @ matrix))
        return float(weights @ losses + np.abs(estimates[1:]).sum())

    has_settled = True
    for _ in range(_MOST_STEPS):
        fitted = np.exp(-np.logaddexp(0, -estimates @ matrix))
        errors = weights * (response - fitted)
        curvature = weights * fitted * (1 - fitted)
        pulls = np.abs(gradient_of(errors - curvature * errors.sum() / curvature.sum())) / penalties
        is_kept = np.append(True, estimates[1:] != 0)
        chosen, matrix, estimates = chosen[is_kept[1:]], matrix[is_kept], estimates[is_kept]
        pulls[chosen] = 0
        joining = np.argsort(-pulls, kind="stable")[:_JOINING]
        joining = joining[pulls[joining] > 1 + 10 * _SLACK]
        if has_settled and not joining.size:
            break
        columns = columns_of(joining) / penalties[joining, None]
        matrix = np.vstack([matrix, columns - columns.mean(axis=1, keepdims=True)])
        chosen = np.append(chosen, joining)
        estimates = np.append(estimates, np.zeros(joining.size))
        rooted = matrix * np.sqrt(curvature)
        step = _quadratic_minimum(rooted @ rooted.T, matrix @ errors, estimates) - estimates
        before = objective(estimates)
        while objective(estimates + step) > before * (1 + 1e-14):
            step /= 2
        has_settled = np.abs(step @ matrix).max() < 1e-6
        estimates = estimates + step
    is_kept = estimates[1:] != 0
    return chosen[is_kept], (estimates[1:] / penalties[chosen])[is_kept]


def _quadratic_minimum(curvature: Array, pull: Array, start: Array) -> Array:
    """Of a quadratic about `start` plus the absolute values of all but the first variable.

    With the signs fixed it is a linear system. A variable that reaches zero leaves the system.
    """
    # Some features are exact sums of others. The ridge is about `start`, so it moves no optimum.
    curvature = curvature + np.diag(1e-10 * np.diag(curvature) + 1e-30)
    point = start.copy()
    signs = np.sign(start)
    is_active = start != 0
    signs[0], is_active[0] = 0, True
    for _ in range(10 * start.size):
        active = np.flatnonzero(is_active)
        rest = (pull - curvature @ (point - start) - signs)[active]
        step = np.linalg.solve(curvature[np.ix_(active, active)], rest)
        room = np.full(active.size, np.inf)
        np.divide(-point[active], step, out=room, where=signs[active] * step < 0)
        point[active] += min(room.min(), 1) * step
        if room.min() < 1:
            leaving = active[room.argmin()]
            point[leaving], signs[leaving], is_active[leaving] = 0, 0, False
            continue
        pulls = np.where(is_active, 0, pull - curvature @ (point - start))
        if abs(pulls[joining := np.abs(pulls).argmax()]) <= 1 + _SLACK:
            break
        signs[joining], is_active[joining] = np.sign(pulls[joining]), True
    return point
