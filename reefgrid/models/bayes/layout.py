"""Which effect is which, and a design as the log-density takes it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.bayes.priors import Law
from reefgrid.models.bayes.smooths import PENALISED_BLOCKS, TENSOR_COLUMNS, Process, Tensor
from reefgrid.models.design import Design, Settings, require, require_shapes
from reefgrid_kernels import beta
from reefgrid_kernels.jit import Array

MOST_EFFECTS = 1500
_STANDARD = Law(beta.STUDENT, 0, 1)
_CLIPPED = 0.001


def fractions_of(design: Design, settings: Settings) -> Array:
    """The response from 0 to 1, or just inside those ends if they are clipped."""
    fractions = design.response / settings["out_of"]
    if settings.get("boundaries") == "clip":
        return np.select([fractions == 0, fractions == 1], [_CLIPPED, 1 - _CLIPPED], fractions)
    return fractions


@dataclass(frozen=True, eq=False)
class Layout:
    """The effects are each process's, each tensor's, the intercept, and the `fixed` columns'.

    The scales are each process's deviations and then its lengths, and each tensor's deviations.
    Fixed columns are less their `centres`, so that the intercept's prior is for a usual row.
    """

    processes: tuple[Process, ...]
    tensors: tuple[Tensor, ...]
    fixed: tuple[int, ...]
    centres: Array

    @classmethod
    def of(cls, design: Design) -> Layout:
        owners = [column.term for column in design.columns]
        processes, tensors = [], []
        for term in (term for term in design.terms if term.is_smooth):
            (factor,) = term.factors
            at = owners.index(term)
            if factor.kind == "gp":
                processes.append(Process.of(term.name, at, design.values[at], len(factor.levels)))
            else:
                tensors.append(Tensor.of(term.name, at, design.values))
        fixed = [
            at for at, x in enumerate(design.columns) if not (x.term.is_smooth or x.is_reference)
        ]
        # The first process's groups share no rows, which the factorisation makes use of.
        processes.sort(key=lambda process: -process.groups)
        centres = design.values[fixed].mean(axis=1)
        layout = cls(tuple(processes), tuple(tensors), tuple(fixed), centres)
        if layout.size > MOST_EFFECTS:
            message = f"The formula has {layout.size} effects, and may have {MOST_EFFECTS}."
            raise InputError(f"{message} Pool some groups, or round a process's values.", "formula")
        return layout

    def check(self, n_columns: int) -> None:
        for smooth in (*self.processes, *self.tensors):
            smooth.check(n_columns)  # type: ignore[attr-defined]
        require(set(self.fixed) <= set(range(n_columns)))
        require_shapes("float64", (self.centres, (len(self.fixed),)))

    @property
    def first_dense(self) -> int:
        return sum(process.size for process in self.processes)

    @property
    def intercept(self) -> int:
        return self.first_dense + TENSOR_COLUMNS * len(self.tensors)

    @property
    def size(self) -> int:
        return self.intercept + 1 + len(self.fixed)

    @property
    def n_scales(self) -> int:
        return 2 * sum(x.groups for x in self.processes) + len(PENALISED_BLOCKS) * len(self.tensors)

    def dense(self, values: Array) -> Array:
        fixed = values[list(self.fixed)] - self.centres[:, None]
        bases = [tensor.basis(values) for tensor in self.tensors]
        return np.vstack([*bases, np.ones(values.shape[1]), fixed])

    def places(self, values: Array, grids: list[Array]) -> tuple[Array, Array]:
        """(process, row) places among all the processes' grids, and shares."""
        shape = len(self.processes), values.shape[1]
        places, shares = np.empty(shape, np.uint64), np.empty(shape)
        start = 0
        for at, (process, grid) in enumerate(zip(self.processes, grids, strict=True)):
            before, shares[at] = process.place(values, grid)
            places[at] = start + before
            start += process.groups * grid.size
        return places, shares

    def rows(self, values: Array, fractions: Array) -> beta.Rows:
        inner = np.where((fractions > 0) & (fractions < 1), fractions, 0.5)
        response = np.array([np.log(inner), np.log1p(-inner), fractions == 0, fractions == 1])
        places = self.places(values, [process.knots for process in self.processes])
        return beta.Rows(np.ascontiguousarray(self.dense(values)), *places, response)

    def structure(
        self, design: Design, laws: Mapping[str, Law], fractions: Array
    ) -> beta.Structure:
        blocks = []
        positions = np.zeros(self.size)
        firsts = np.zeros(self.size, np.int64)
        stops = np.arange(1, self.size + 1)
        # The priors of the effects and of the scales that have been laid out so far.
        effects: list[Law] = []
        scales: list[Law] = []
        for number, process in enumerate(self.processes):
            for group in range(process.groups):
                start = len(effects)
                stop = start + process.knots.size
                deviation = len(scales) + group
                blocks.append((start, stop, deviation, deviation + process.groups))
                positions[start:stop] = process.knots
                firsts[start:stop] = 0 if number else start
                stops[start:stop] = stop
                effects += [_STANDARD] * process.knots.size
            scales += [laws["sd"]] * process.groups + [laws["length_scale"]] * process.groups
        for _ in self.tensors:
            for width in PENALISED_BLOCKS:
                blocks.append((len(effects), len(effects) + width, len(scales), -1))
                effects += [_STANDARD] * width
                scales.append(laws["sd"])
            effects += [laws["fixed"]] * (TENSOR_COLUMNS - sum(PENALISED_BLOCKS))
        terms = (design.columns[at].term.name for at in self.fixed)
        effects += [laws["intercept"], *(laws.get(name, laws["fixed"]) for name in terms)]
        priors = [*effects, *scales, laws["phi"], laws["cutpoints"], laws["cutpoints"]]
        return beta.Structure(
            blocks=np.array(blocks, np.int64).reshape(-1, 4),
            positions=positions,
            firsts=firsts,
            stops=stops,
            priors=np.array(priors, float),
            has_zeros=bool((fractions == 0).any()),
            has_ones=bool((fractions == 1).any()),
        )

    def names(self, design: Design) -> list[str]:
        """Of the effects, the scales, the precision and the cutpoints."""
        effects, scales = [], []
        for process in self.processes:
            (factor,) = design.columns[process.column].term.factors
            groups = [f"{factor.name}[{level}]" for level in factor.levels] or [factor.name]
            knots = process.low + process.span * process.knots
            effects += [f"{group} at {knot:.6g}" for group in groups for knot in knots]
            scales += [f"{role} of {group}" for role in ("sd", "length_scale") for group in groups]
        for name in (design.columns[tensor.column].term.name for tensor in self.tensors):
            effects += [f"{name}[{number}]" for number in range(1, TENSOR_COLUMNS + 1)]
            scales += [f"sd {number} of {name}" for number in range(1, len(PENALISED_BLOCKS) + 1)]
        fixed = [design.columns[at].name for at in self.fixed]
        return [*effects, "intercept", *fixed, *scales, "phi", "cutpoint of 0", "cutpoint of 1"]
