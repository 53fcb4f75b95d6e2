"""The smooth terms' bases: a Gaussian process's knots, and a tensor product of splines."""

from dataclasses import dataclass, replace

import numpy as np

from reefgrid.errors import TooFewError
from reefgrid.models.design import require, require_shapes
from reefgrid_kernels import beta
from reefgrid_kernels.jit import Array

MOST_KNOTS = 40
_SPLINE_KNOTS = 5
# The sizes of a tensor product's blocks: wiggly both ways, one way, and the other.
PENALISED_BLOCKS = (9, 6, 6)
TENSOR_COLUMNS = sum(PENALISED_BLOCKS) + 3


def between(grid: Array, positions: Array) -> tuple[Array, Array]:
    """The point of the grid at or before each position, and the next one's share."""
    before = np.clip(np.searchsorted(grid, positions, "right") - 1, 0, grid.size - 2)
    return before, np.clip((positions - grid[before]) / np.diff(grid)[before], 0, 1)


@dataclass(frozen=True, eq=False)
class Process:
    """A squared-exponential process for each group, along a design `column` scaled to 0..1.

    It is exact at its `knots`, which are the column's values if there are few enough.
    """

    column: int
    groups: int
    is_grouped: bool
    low: float
    span: float
    knots: Array

    @classmethod
    def of(cls, name: str, column: int, values: Array, groups: int) -> Process:
        distinct = np.unique(values)
        if distinct.size < 2:
            raise TooFewError(f"'{name}' needs at least 2 different values.", "formula")
        low, span = float(distinct[0]), float(np.ptp(distinct))
        if distinct.size <= MOST_KNOTS:
            knots = (distinct - low) / span
        else:
            knots = np.linspace(0, 1, MOST_KNOTS)
        return cls(column, groups or 1, bool(groups), low, span, knots)

    @property
    def size(self) -> int:
        return self.groups * self.knots.size

    def check(self, n_columns: int) -> None:
        require_shapes("float64", (self.knots, (self.knots.size,)))
        require(0 <= self.column < n_columns - self.is_grouped)
        require(2 <= self.knots.size <= MOST_KNOTS and self.groups >= 1 and self.span > 0)

    def place(self, values: Array, grid: Array) -> tuple[Array, Array]:
        """As `between`, counting through each group's copy of the grid in turn."""
        positions = (np.asarray(values[self.column], float) - self.low) / self.span
        before, shares = between(grid, positions)
        if not self.is_grouped:
            return before, shares
        groups = np.clip(values[self.column + 1], 0, self.groups - 1).astype(int)
        return groups * grid.size + before, shares

    @property
    def grid(self) -> Array:
        """Where it is tabulated: closely within its range, and ever less so beyond."""
        beyond = np.geomspace(1, 200, 54) / 10 - 0.09
        return np.unique([*self.knots, *np.linspace(0, 1, 101), *-beyond, *(1 + beyond)])

    def paths(self, effects: Array, deviations: Array, lengths: Array) -> Array:
        """(group and grid point, draw) values, from (group and knot, draw) and (group, draw) ones.

        Away from the knots a draw adds its own multiple of what they leave unknown, so each place
        has the right spread.
        """
        noises = np.random.default_rng(self.column).standard_normal(lengths.shape)
        groups = zip(np.split(effects, self.groups), deviations * noises, lengths, strict=True)
        return np.concatenate([self._path(*group) for group in groups])

    def _path(self, values: Array, noises: Array, lengths: Array) -> Array:
        grid, knots = self.grid, self.knots
        among_knots = np.subtract.outer(knots, knots) ** 2
        to_grid = np.subtract.outer(knots, grid) ** 2
        path = np.empty((grid.size, lengths.size), np.float32)
        for some in np.array_split(np.arange(lengths.size), 1 + lengths.size // 100):
            decay = -0.5 / lengths[some, None, None] ** 2
            own = np.exp(decay * among_knots) + beta.JITTER * np.eye(knots.size)
            inverse = np.linalg.inv(np.linalg.cholesky(own))
            weights = inverse @ np.exp(decay * to_grid)
            means = (weights * (inverse @ values.T[some, :, None])).sum(axis=1)
            unknown = np.sqrt(np.maximum(1 - (weights**2).sum(axis=1), 0))
            path[:, some] = means.T + unknown.T * noises[some]
        path[np.searchsorted(grid, knots)] = values
        return path


@dataclass(frozen=True, eq=False)
class Margin:
    """Natural cubic splines of a standardised value, by their values at the `knots`.

    Each of the three has one unit of curvature, up to a common factor, and none is a straight line.
    """

    centre: float
    scale: float
    knots: Array
    wiggles: Array

    @classmethod
    def of(cls, name: str, values: Array) -> Margin:
        from scipy.interpolate import CubicSpline

        if (distinct := np.unique(values)).size < _SPLINE_KNOTS:
            raise TooFewError(
                f"'{name}' needs at least {_SPLINE_KNOTS} different values of each.", "formula"
            )
        centre, scale = float(values.mean()), float(values.std())
        knots = (np.quantile(distinct, np.linspace(0, 1, _SPLINE_KNOTS)) - centre) / scale
        bend = CubicSpline(knots, np.eye(knots.size), bc_type="natural").derivative(2)
        steps = np.diff(knots)
        # Second derivatives are straight between the knots, so Simpson's rule is exact.
        nodes = ((knots[:-1], 1), (knots[:-1] + steps / 2, 4), (knots[1:], 1))
        penalty = sum(bend(at).T * (weight * steps / 6) @ bend(at) for at, weight in nodes)
        sizes, shapes = np.linalg.eigh(penalty)
        margin = cls(centre, scale, knots, shapes[:, 2:] / np.sqrt(sizes[2:]))
        typical = np.sqrt((margin.basis(values)[:3] ** 2).mean())
        return replace(margin, wiggles=margin.wiggles / typical)

    def basis(self, values: Array) -> Array:
        """The wiggles, which run on straight beyond the knots, then 1 and the value itself."""
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(self.knots, self.wiggles, bc_type="natural")
        scaled = (np.asarray(values, float) - self.centre) / self.scale
        inside = np.clip(scaled, self.knots[0], self.knots[-1])
        wiggles = spline(inside).T + spline(inside, 1).T * (scaled - inside)
        return np.vstack([wiggles, np.ones(scaled.size), scaled])


@dataclass(frozen=True, eq=False)
class Tensor:
    """The products of two margins' splines, as in mgcv's t2, of a design `column` and the next."""

    column: int
    margins: tuple[Margin, ...]
    norm: float = 1.0
    twist_centre: float = 0.0

    @classmethod
    def of(cls, name: str, column: int, values: Array) -> Tensor:
        tensor = cls(column, tuple(Margin.of(name, values[column + at]) for at in range(2)))
        basis = tensor.basis(values)
        return replace(
            tensor,
            norm=float(np.abs(basis).sum(axis=0).max() + 1),
            twist_centre=float(basis[-1].mean()),
        )

    def check(self, n_columns: int) -> None:
        require(0 <= self.column < n_columns - 1 and len(self.margins) == 2)

    def basis(self, values: Array) -> Array:
        """The penalised blocks, and then the two slopes and their product."""
        first, second = (x.basis(values[self.column + at]) for at, x in enumerate(self.margins))
        pairs = (first[:3], second[:3]), (first[3:], second[:3]), (first[:3], second[3:])
        blocks = [(a[:, None] * (b / self.norm)).reshape(-1, first.shape[1]) for a, b in pairs]
        return np.vstack([*blocks, first[4], second[4], first[4] * second[4] - self.twist_centre])
