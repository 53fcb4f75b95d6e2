"""Pure tasks, and the order that keeps the fewest of their results alive."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

UNDATED = -(2**62)


class Task:
    """A call of `function`, whose `Ref` arguments stand for other tasks' results.

    A result lives as long as its task, and a task as long as something still refers to it.
    """

    __slots__ = (
        "args",
        "day",
        "done",
        "function",
        "key",
        "nbytes",
        "queued",
        "result",
        "scratch",
        "waiters",
    )

    def __init__(
        self, function: Callable[..., Any], *args: Any, nbytes: int = 0, key: Hashable = None
    ) -> None:
        self.function, self.args = function, args
        # What the result holds, and what more the function takes while it runs.
        self.nbytes, self.scratch = nbytes, 0
        # Set where equal keys mean equal results, so that separate dask graphs share the task.
        self.key = key
        # The latest date that the task depends on.
        self.day: int = max((task.day for task in self.inputs), default=UNDATED)
        self.queued = self.done = False
        self.result: Any = None
        self.waiters: list[Any] = []

    @property
    def inputs(self) -> list[Task]:
        return [arg.task for arg in self.args if isinstance(arg, Ref)]

    @property
    def ref(self) -> Ref:
        return Ref(self, ())


class Ref(NamedTuple):
    """A task's result, indexed by each key of `path` in turn."""

    task: Task
    path: tuple[Any, ...]

    def at(self, key: Any) -> Ref:
        return Ref(self.task, (*self.path, key))


def follow(result: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(operator.getitem, path, result)


def _depth_first(starts: Iterable[Task]) -> list[Task]:
    """The tasks not yet queued that `starts` need, each just after its inputs."""
    ordered: list[Task] = []
    seen: set[Task] = set()
    stack = [(task, False) for task in reversed(list(starts))]
    while stack:
        task, inputs_are_placed = stack.pop()
        if inputs_are_placed:
            ordered.append(task)
        elif task not in seen and not task.queued:
            seen.add(task)
            stack += [(task, True), *((each, False) for each in reversed(task.inputs))]
    return ordered


def in_time_order(roots: list[Task]) -> list[Task]:
    """What `roots` need, with all the outputs moving through time together.

    Finishing one output before the next would hold every day that the two have in common.
    """
    dated = [task for task in _depth_first(roots) if task.day != UNDATED]
    dated.sort(key=lambda task: task.day)
    return _depth_first([root for root in roots if root.day == UNDATED] + dated)


def peak_bytes(ordered: list[Task]) -> int:
    """The most that results would hold at once if the tasks ran one by one."""
    last_use = {task: task for task in ordered}
    last_use |= {needed: task for task in ordered for needed in task.inputs}
    held = sum(task.nbytes for task in last_use if task.queued)
    peak = 0
    for task in ordered:
        held += task.nbytes
        peak = max(peak, held)
        held -= sum(each.nbytes for each in {task, *task.inputs} if last_use[each] is task)
    return peak
