"""Drawing from the posterior, with nutpie's sampler on our own log-density."""

import contextlib
import itertools
import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError, needs_extra
from reefgrid.tiling.progress import progress_bar
from reefgrid.tiling.resources import current_resources
from reefgrid_kernels import beta
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_REFINEMENTS = 4
_SECONDS_BETWEEN_REPORTS = 20


class Chains(NamedTuple):
    """(chain, draw, parameter) values."""

    parameters: Array
    divergences: int


def require_nutpie() -> Any:
    with needs_extra("bayes", "`method: beta_regression`"), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ announces its own plans.
        import arviz_stats.base  # noqa: F401
        import nutpie.compiled_pyfunc

    return nutpie


@dataclass(frozen=True)
class Target:
    """The posterior, whitened by a quadratic likelihood. `start` is a point near its middle."""

    rows: beta.Rows
    structure: beta.Structure
    curvature: Array
    linear: Array
    start: Array

    @classmethod
    def of(cls, rows: beta.Rows, structure: beta.Structure, intercept: int) -> "Target":
        """The quadratic is Fisher's, at the mode for middling scales. It only has to be near."""
        from scipy import optimize, special

        size, is_inside = structure.firsts.size, rows.response[2:].sum(axis=0) == 0
        inner, (zeros, ones) = np.exp(rows.response[0, is_inside]), rows.response[2:].mean(axis=1)
        parameters, mean = np.zeros(len(structure.priors)), inner.mean()
        parameters[intercept] = level = special.logit(mean)
        low, high = level + special.logit(zeros), level - special.logit(ones)
        phi = np.clip(mean * (1 - mean) / max(inner.var(), 1e-12) - 1, 0.5, 1e4)
        parameters[-3:] = phi, max(low, -beta.NO_CUT), min(high, beta.NO_CUT)
        cuts = (
            [low, np.log(high - low)]
            if zeros and ones
            else [x for x in (low, high) if np.isfinite(x)]
        )
        start = np.array([*np.zeros(parameters.size - 3), np.log(phi), *cuts])
        start[size + structure.blocks[structure.blocks[:, 3] >= 0, 3]] = np.log(0.2)
        is_free = np.isin(np.arange(start.size), np.arange(size, parameters.size - 3), invert=True)
        for _ in range(_REFINEMENTS):
            target = cls(rows, structure, *_quadratic(rows, parameters, size), start)
            density = target.density()

            def cost(
                free: Array, density: Any = density, start: Array = start
            ) -> tuple[float, Array]:
                start[is_free] = free
                value, gradient, _ = density(start)
                return (-value, -gradient[is_free]) if np.isfinite(value) else (1e300, 0 * free)

            start[:size] = 0
            best = optimize.minimize(
                cost, start[is_free], jac=True, method="L-BFGS-B", options={"maxiter": 50}
            )
            start[is_free] = best.x
            parameters = density(start)[2]
        return replace(target, start=np.append(np.zeros(size), start[size:]))

    def density(self) -> Callable[[Array], tuple[float, Array, Array]]:
        """For one thread: a point's log-density, its gradient, and the model's own parameters."""
        fixed = (
            self.rows,
            self.structure,
            self.curvature,
            self.linear,
            np.zeros((4, *self.curvature.shape)),
        )

        def at(point: Array) -> tuple[float, Array, Array]:
            gradient, parameters = np.zeros(point.size), np.empty(len(self.structure.priors))
            return beta.log_density(point, *fixed, gradient, parameters), gradient, parameters

        return at


def _quadratic(rows: beta.Rows, parameters: Array, size: int) -> tuple[Array, Array]:
    from scipy import sparse, special

    (phi, low, high), count = parameters[-3:], rows.response.shape[1]
    beta.links_of(rows, parameters[:size], links := np.empty(count))
    mean, over = special.expit(np.clip(links, -20, 20)), special.expit([links - low, links - high])
    weights = (
        special.polygamma(1, [mean * phi, (1 - mean) * phi]).sum(axis=0)
        * (phi * mean * (1 - mean)) ** 2
    )
    weights = weights * (1 - rows.response[2:].sum(axis=0)) + (over * (1 - over)).sum(axis=0)
    cells = (
        np.tile(np.arange(count), 2 * len(rows.knots)),
        np.append(rows.knots, rows.knots + 1).astype(int),
    )
    knots = sparse.csr_array(
        (np.append(1 - rows.shares, rows.shares), cells), (count, size - len(rows.dense))
    )
    weighted = rows.dense * weights
    mixed = weighted @ knots
    curvature = np.block(
        [[((knots.T * weights) @ knots).toarray(), mixed.T], [mixed, weighted @ rows.dense.T]]
    )
    beta.likelihood(links, rows.response, phi, low, high, np.empty(count))
    beta.pull_of(rows, links, pull := np.empty(size))
    return np.ascontiguousarray(curvature), curvature @ parameters[:size] + pull


def sample(
    target: Target,
    chains: int,
    warmup: int,
    draws: int,
    accept: float,
    seed: int,
    title: str | None,
) -> Chains:
    nutpie, size = require_nutpie(), target.linear.size
    counter, done = itertools.count(1), [0]

    def make_density() -> Any:
        density = target.density()
        return lambda point: density(point)[:2]

    def make_expansion(*_: Any) -> Any:
        density = target.density()

        def expand(point: Array) -> dict[str, Array]:
            done[0] = next(counter)
            return {"parameters": density(point)[2]}

        return expand

    def first_point(seed: int) -> Array:
        reach = np.where(np.arange(target.start.size) < size, 2, 0.5)
        return target.start + np.random.default_rng(seed).uniform(-reach, reach)

    model = nutpie.compiled_pyfunc.from_pyfunc(
        target.start.size, make_density, make_expansion, [np.dtype("float64")],
        [(len(target.structure.priors),)], ["parameters"], make_initial_point_fn=first_point,
    )  # fmt: skip
    # Left to block, nutpie would answer Ctrl-C by returning the draws so far as if they were all.
    sampler = nutpie.sample(
        model, chains=chains, tune=warmup, draws=draws, target_accept=accept, seed=seed,
        cores=min(current_resources().workers, chains), progress_bar=False, save_warmup=False,
        blocking=False,
    )  # fmt: skip
    total, shown, reported, trace = chains * (warmup + draws), 0, time.monotonic(), None
    try:
        with progress_bar(title, total) as advance:
            while trace is None:
                with contextlib.suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                advance(-shown + (shown := done[0]))
                if title and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    logger.info("%s: %d of %d draws.", title, shown, total)
                    reported = time.monotonic()
    except RuntimeError as error:
        message = (
            f"The sampler could not run ({error}). Check the `priors`, and the predictors' scales."
        )
        raise InputError(message, "priors") from error
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    return Chains(
        trace.posterior["parameters"].to_numpy(), int(trace.sample_stats["diverging"].sum())
    )
