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
    def of(cls, rows: beta.Rows, structure: beta.Structure, intercept: int) -> Target:
        """The quadratic is Fisher's, at the mode for middling scales. It only has to be near."""
        size = structure.firsts.size
        parameters, start = _first_guess(rows, structure, intercept)
        is_free = np.ones(start.size, bool)
        is_free[size : parameters.size - 3] = False
        for _ in range(_REFINEMENTS):
            target = cls(rows, structure, *_quadratic(rows, parameters, size), start)
            start[:size] = 0
            parameters = target._climb(start, is_free)
        return replace(target, start=np.append(np.zeros(size), start[size:]))

    def _climb(self, point: Array, is_free: Array) -> Array:
        """Move the free coordinates towards the mode, in place. Returns the parameters there."""
        from scipy import optimize

        density = self.density()

        def cost(free: Array) -> tuple[float, Array]:
            point[is_free] = free
            value, gradient, _ = density(point)
            return (-value, -gradient[is_free]) if np.isfinite(value) else (1e300, 0 * free)

        best = optimize.minimize(
            cost, point[is_free], jac=True, method="L-BFGS-B", options={"maxiter": 50}
        )
        point[is_free] = best.x
        return density(point)[2]

    def density(self) -> Callable[[Array], tuple[float, Array, Array]]:
        """For one thread: a point's log-density, its gradient, and the model's own parameters."""
        work = np.zeros((4, *self.curvature.shape))
        fixed = self.rows, self.structure, self.curvature, self.linear, work

        def at(point: Array) -> tuple[float, Array, Array]:
            gradient = np.zeros(point.size)
            parameters = np.empty(len(self.structure.priors))
            return beta.log_density(point, *fixed, gradient, parameters), gradient, parameters

        return at


def _first_guess(rows: beta.Rows, structure: beta.Structure, intercept: int) -> tuple[Array, Array]:
    """The model's parameters from the response's moments, and a point of the sampler's."""
    from scipy import special

    is_inside = rows.response[2:].sum(axis=0) == 0
    inner = np.exp(rows.response[0, is_inside])
    zeros, ones = rows.response[2:].mean(axis=1)
    mean = inner.mean()
    level = special.logit(mean)
    low, high = level + special.logit(zeros), level - special.logit(ones)
    phi = np.clip(mean * (1 - mean) / max(inner.var(), 1e-12) - 1, 0.5, 1e4)

    parameters = np.zeros(len(structure.priors))
    parameters[intercept] = level
    parameters[-3:] = phi, max(low, -beta.NO_CUT), min(high, beta.NO_CUT)
    cuts = [low, np.log(high - low)] if zeros and ones else filter(np.isfinite, (low, high))
    start = np.array([*np.zeros(parameters.size - 3), np.log(phi), *cuts])
    lengths = structure.blocks[:, 3]
    start[structure.firsts.size + lengths[lengths >= 0]] = np.log(0.2)
    return parameters, start


def _quadratic(rows: beta.Rows, parameters: Array, size: int) -> tuple[Array, Array]:
    """The log-likelihood's curvature and linear term in the effects, at these parameters."""
    phi, low, high = parameters[-3:]
    links = np.empty(rows.response.shape[1])
    beta.links_of(rows, parameters[:size], links)
    curvature = _curvature(rows, _information(rows, links, phi, low, high), size)
    beta.likelihood(links, rows.response, phi, low, high, np.empty(links.size))
    pull = np.empty(size)
    beta.pull_of(rows, links, pull)  # The likelihood has left its derivatives in `links`.
    return np.ascontiguousarray(curvature), curvature @ parameters[:size] + pull


def _information(rows: beta.Rows, links: Array, phi: float, low: float, high: float) -> Array:
    """Fisher's, of each row about its link."""
    from scipy import special

    mean = special.expit(np.clip(links, -20, 20))
    over = special.expit([links - low, links - high])
    trigammas = special.polygamma(1, [mean * phi, (1 - mean) * phi]).sum(axis=0)
    inside = trigammas * (phi * mean * (1 - mean)) ** 2
    return inside * (1 - rows.response[2:].sum(axis=0)) + (over * (1 - over)).sum(axis=0)


def _curvature(rows: beta.Rows, weights: Array, size: int) -> Array:
    """XᵀWX, where the processes' columns of X are sparse."""
    from scipy import sparse

    owners = np.tile(np.arange(weights.size), 2 * len(rows.knots))
    effects = np.append(rows.knots, rows.knots + 1).astype(int)
    shares = np.append(1 - rows.shares, rows.shares)
    knots = sparse.csr_array((shares, (owners, effects)), (weights.size, size - len(rows.dense)))
    weighted = rows.dense * weights
    mixed = weighted @ knots
    among_knots = ((knots.T * weights) @ knots).toarray()
    return np.block([[among_knots, mixed.T], [mixed, weighted @ rows.dense.T]])


def sample(
    target: Target,
    chains: int,
    warmup: int,
    draws: int,
    accept: float,
    seed: int,
    title: str | None,
) -> Chains:
    nutpie = require_nutpie()
    size = target.linear.size
    counter = itertools.count(1)
    done = 0

    def make_density() -> Any:
        density = target.density()
        return lambda point: density(point)[:2]

    def make_expansion(*_: Any) -> Any:
        density = target.density()

        def expand(point: Array) -> dict[str, Array]:
            nonlocal done
            done = next(counter)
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
    try:
        trace = _wait(sampler, lambda: done, chains * (warmup + draws), title)
    except RuntimeError as error:
        message = (
            f"The sampler could not run ({error}). Check the `priors`, and the predictors' scales."
        )
        raise InputError(message, "priors") from error
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    divergences = int(trace.sample_stats["diverging"].sum())
    return Chains(trace.posterior["parameters"].to_numpy(), divergences)


def _wait(sampler: Any, count_done: Callable[[], int], total: int, title: str | None) -> Any:
    """Show progress until there is a trace."""
    trace = None
    shown = 0
    reported = time.monotonic()
    with progress_bar(title, total) as advance:
        while trace is None:
            with contextlib.suppress(TimeoutError):
                trace = sampler.wait(timeout=0.2)
            done = count_done()
            advance(done - shown)
            shown = done
            if title and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                logger.info("%s: %d of %d draws.", title, shown, total)
                reported = time.monotonic()
    return trace
