"""Which effect is which, and a design as the log-density takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.models.bayes.priors import Law
from reefgrid.models.bayes.smooths import PENALISED_BLOCKS, TENSOR_COLUMNS, Process, Tensor
from reefgrid.models.design import Design, require, require_shapes
from reefgrid_kernels import beta
from reefgrid_kernels.jit import Array

MOST_EFFECTS = 1500
_STANDARD = Law(beta.STUDENT, 0, 1)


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
    def of(cls, design: Design) -> "Layout":
        processes, tensors, owners = [], [], [column.term for column in design.columns]
        for term in (term for term in design.terms if term.is_smooth):
            (factor,), at = term.factors, owners.index(term)
            if factor.kind == "gp":
                processes.append(Process.of(term.name, at, design.values[at], len(factor.levels)))
            else:
                tensors.append(Tensor.of(term.name, at, design.values))
        fixed = [
            at for at, x in enumerate(design.columns) if not (x.term.is_smooth or x.is_reference)
        ]
        # The first process's groups share no rows, which the factorisation makes use of.
        processes.sort(key=lambda process: -process.groups)
        layout = cls(
            tuple(processes), tuple(tensors), tuple(fixed), design.values[fixed].mean(axis=1)
        )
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
        return np.vstack(
            [*(x.basis(values) for x in self.tensors), np.ones(values.shape[1]), fixed]
        )

    def places(self, values: Array, grids: list[Array]) -> tuple[Array, Array]:
        """(process, row) places among all the processes' grids, and shares."""
        shape, start = (len(self.processes), values.shape[1]), 0
        places, shares = np.empty(shape, np.uint64), np.empty(shape)
        for at, (process, grid) in enumerate(zip(self.processes, grids, strict=True)):
            before, shares[at] = process.place(values, grid)
            places[at], start = start + before, start + process.groups * grid.size
        return places, shares

    def rows(self, values: Array, fractions: Array) -> beta.Rows:
        inner = np.where((fractions > 0) & (fractions < 1), fractions, 0.5)
        response = np.array([np.log(inner), np.log1p(-inner), fractions == 0, fractions == 1])
        places = self.places(values, [process.knots for process in self.processes])
        return beta.Rows(np.ascontiguousarray(self.dense(values)), *places, response)

    def structure(
        self, design: Design, laws: Mapping[str, Law], fractions: Array
    ) -> beta.Structure:
        size, blocks, start = self.size, [], 0
        positions, firsts, stops = np.zeros(size), np.zeros(size, np.int64), np.arange(1, size + 1)
        priors, scales = [_STANDARD] * size, list[Law]()
        for number, process in enumerate(self.processes):
            for group in range(process.groups):
                stop, at = start + process.knots.size, len(scales) + group
                blocks.append((start, stop, at, at + process.groups))
                positions[start:stop], stops[start:stop] = process.knots, stop
                firsts[start:stop], start = 0 if number else start, stop
            scales += [laws["sd"]] * process.groups + [laws["length_scale"]] * process.groups
        for _ in self.tensors:
            for width in PENALISED_BLOCKS:
                blocks.append((start, start + width, len(scales), -1))
                scales, start = [*scales, laws["sd"]], start + width
            priors[start : start + 3], start = [laws["fixed"]] * 3, start + 3
        terms = (design.columns[at].term.name for at in self.fixed)
        priors[start:] = [laws["intercept"], *(laws.get(name, laws["fixed"]) for name in terms)]
        every: Any = [*priors, *scales, laws["phi"], laws["cutpoints"], laws["cutpoints"]]
        return beta.Structure(
            np.array(blocks, np.int64).reshape(-1, 4), positions, firsts, stops,
            np.array(every, float), bool((fractions == 0).any()), bool((fractions == 1).any()),
        )  # fmt: skip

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
