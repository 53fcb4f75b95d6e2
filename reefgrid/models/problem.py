"""All that decides a fit, and fitting one choice of terms and settings to some of its rows."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models.design import Classes, Design, Estimator, Parts, Pipeline, Settings, unwrapped
from reefgrid.models.methods import method_named
from reefgrid.models.terms import Term, describe_columns, design_matrix
from reefgrid.models.training import Training
from reefgrid.tiling.resources import current_resources, using
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array


class Variants(NamedTuple):
    """The first term's (variant, row) values, for each of the `levels` of a `parameter`."""

    parameter: str
    levels: Array
    values: Array


class Choice(NamedTuple):
    terms: tuple[Term, ...]
    settings: Settings
    variant: int = 0


@dataclass(frozen=True)
class Problem:
    training: Training
    method: str
    settings: Settings
    terms: tuple[Term, ...]
    variants: Variants | None = None
    _fits: dict[Any, Pipeline] = field(default_factory=dict)

    @property
    def identity(self) -> list[Any]:
        """What to digest, with each large array apart so that it counts by its contents."""
        training = self.training
        response = replace(training.response, observed=np.empty(0))
        described = [self.method, self.settings, self.terms, training.predictors, response]
        arrays = [training.rows, training.observed, *training.values.values()]
        return [*described, *arrays, *(self.variants or ())]

    @functools.cached_property
    def _matrix(self) -> Array:
        matrix = design_matrix(self.terms, self.training.values)
        for column, values in zip(describe_columns(self.terms), matrix, strict=True):
            if bad := (~np.isfinite(values)).sum():
                message = f"'{column.name}' has no value in {bad} rows."
                raise InputError(f"{message} Change the term, or `subset` the table.", "formula")
        return np.asarray(matrix, float)

    @functools.cached_property
    def _owners(self) -> list[Term]:
        return [column.term for column in describe_columns(self.terms)]

    def design(self, choice: Choice, rows: Array) -> Design:
        columns = np.flatnonzero([term in choice.terms for term in self._owners])
        values = np.empty((columns.size, rows.size))
        for column, out in zip(columns, values, strict=True):
            self._matrix[column].take(rows, out=out, mode="clip")  # Any other mode copies twice.
        response = self.training.response
        if self.variants:
            values[0] = self.variants.values[choice.variant, rows]
        return Design(choice.terms, values, response.observed[rows], response.classes)

    def values(self, choice: Choice, rows: Array) -> dict[str, Array]:
        values = self.training.at(rows)
        if self.variants:
            values[self.terms[0].name] = self.variants.values[choice.variant, rows].astype(float)
        return values

    def train(self, design: Design, settings: Settings) -> Estimator:
        train = method_named(self.method).train
        outcome = self.training.response.outcome
        if outcome != "cluster" and np.ptp(design.response) == 0:
            raise TooFewError("Without one of the folds, the response never varies.", "folds")
        if outcome != "class":
            return train(design, settings)
        present = tuple(map(int, np.unique(design.response)))
        return Classes(train(compacted(design), settings), present, len(design.classes))

    def describe(self, choice: Choice, final: Pipeline) -> Parts:
        """The parts that are the method's own."""
        design = self.design(choice, self.training.everything)
        if self.training.response.outcome == "class":
            design = compacted(design)
        return method_named(self.method).describe(
            unwrapped(final.estimator), design, choice.settings
        )

    def fit(self, choice: Choice, rows: Array, is_final: bool = False) -> Pipeline:
        if (earlier := self._fits.get(_key(choice, rows, is_final))) is not None:
            return earlier
        design = replace(self.design(choice, rows), is_final=is_final)
        return Pipeline(choice.terms, self.train(design, choice.settings))

    def remembered_fit(self, choice: Choice, rows: Array, is_final: bool) -> Pipeline:
        """For a costly candidate, which may turn out to be the model."""
        return self._fits.setdefault(_key(choice, rows, is_final), self.fit(choice, rows, is_final))


def _key(choice: Choice, rows: Array, is_final: bool) -> Any:
    return choice.terms, repr(choice.settings), choice.variant, hash(rows.tobytes()), is_final


def compacted(design: Design) -> Design:
    """With only the classes that occur."""
    present, response = np.unique(design.response, return_inverse=True)
    classes = tuple(design.classes[int(each)] for each in present)
    return replace(design, response=response.astype(float), classes=classes)


def in_parallel(calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """Their results, in order. Any cores beyond one each are theirs to share."""
    calls = list(calls)
    if len(calls) == 1:
        return [calls[0]()]
    resources = current_resources()

    def run(call: Callable[[], Any]) -> Any:
        with using(**vars(resources) | {"workers": max(resources.workers // len(calls), 1)}):
            return call()

    with contextlib.closing(run_tasks(Task(run, call) for call in calls)) as results:
        return list(results)


@contextlib.contextmanager
def steady_libraries() -> Iterator[None]:
    """Their own threads would fight ours, and make results depend on the number of cores.

    A network's fixed budget of steps is part of its regularisation, so it needs no warning.
    """
    import scipy.linalg  # noqa: F401 (only the libraries that are loaded can be limited)
    import threadpoolctl

    with threadpoolctl.threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"sklearn\.neural_network")
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
