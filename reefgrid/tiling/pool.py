"""Running an ordered stream of tasks on threads, never far ahead of the oldest unfinished one."""

import heapq
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from reefgrid.tiling.tasks import Ref, Task, follow

# Planning this far ahead finds a result's last use before it exists, so it is freed on time.
_PLANNED_AHEAD = 4096


@dataclass(order=True, slots=True)
class Ticket:
    """A task's place in the stream. The results of `delivered` tasks go to the caller."""

    position: int
    task: Task | None = field(compare=False)
    nbytes: int = field(compare=False)
    scratch: int = field(compare=False)
    progress: float = field(compare=False)
    delivered: bool = field(compare=False)
    unfinished_inputs: int = field(default=0, compare=False)
    done: bool = field(default=False, compare=False)


class Pool:
    """Workers take the earliest task that is ready, and admit a later one only when none is.

    Memory is therefore at most that of running the stream in order, plus `ahead_bytes` of results
    and `scratch_bytes` for the tasks that run beside the first.
    """

    def __init__(
        self,
        stream: Iterator[list[Ticket]],
        workers: int,
        ahead_bytes: int,
        scratch_bytes: int,
        advance: Callable[[float], None],
    ) -> None:
        self._stream: Iterator[list[Ticket]] | None = stream
        self._workers, self._ahead_bytes, self._advance = workers, ahead_bytes, advance
        self._planned: deque[Ticket] = deque()
        self._admitted: deque[Ticket] = deque()
        self._ready: list[Ticket] = []
        self._admitted_bytes = 0
        self._scratch_bytes = scratch_bytes
        self._scratch_in_use: list[int] = []
        self._stopped = False
        self._failure: BaseException | None = None
        lock = threading.Lock()
        self._work_changed, self._head_changed = (
            threading.Condition(lock),
            threading.Condition(lock),
        )

    def results(self) -> Generator[Any]:
        """The results of the delivered tasks, in the stream's order."""
        self._plan_ahead()
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(self._workers)]
        for thread in threads:
            thread.start()
        try:
            while (task := self._next_delivery()) is not None:
                yield task.result
        finally:
            self._stop()
            for thread in threads:
                thread.join()

    def _stop(self, failure: BaseException | None = None) -> None:
        with self._work_changed:
            self._stopped, self._failure = True, self._failure or failure
            self._work_changed.notify_all()
            self._head_changed.notify_all()

    def _plan_ahead(self) -> None:
        while self._stream is not None and len(self._planned) < _PLANNED_AHEAD:
            tickets = next(self._stream, None)
            if tickets is None:
                self._stream = None
            else:
                self._planned.extend(tickets)

    def _next_delivery(self) -> Task | None:
        with self._head_changed:
            while self._failure is None and (self._admitted or self._planned):
                if self._admitted and self._admitted[0].done:
                    task = self._retire().task
                    self._retire_finished()
                    self._work_changed.notify_all()
                    return task
                self._head_changed.wait()
            if self._failure is not None:
                raise self._failure
            return None

    def _retire(self) -> Ticket:
        ticket = self._admitted.popleft()
        self._admitted_bytes -= ticket.nbytes
        self._advance(ticket.progress)
        return ticket

    def _retire_finished(self) -> None:
        while self._admitted and self._admitted[0].done and not self._admitted[0].delivered:
            self._retire()
        if self._admitted[0].done if self._admitted else not self._planned:
            self._head_changed.notify()

    def _admit(self) -> bool:
        if not self._planned:
            return False
        if self._admitted and self._admitted_bytes + self._planned[0].nbytes > self._ahead_bytes:
            return False
        ticket = self._planned.popleft()
        self._plan_ahead()
        self._admitted.append(ticket)
        self._admitted_bytes += ticket.nbytes
        assert ticket.task is not None
        for needed in ticket.task.inputs:
            if not needed.done:
                needed.waiters.append(ticket)
                ticket.unfinished_inputs += 1
        if not ticket.unfinished_inputs:
            heapq.heappush(self._ready, ticket)
        return True

    def _take(self) -> Ticket | None:
        with self._work_changed:
            while not self._stopped:
                if not self._ready and self._admit():
                    continue
                if self._ready:
                    in_use = [*self._scratch_in_use, self._ready[0].scratch]
                    if sum(in_use) - max(in_use) <= self._scratch_bytes:
                        self._scratch_in_use = in_use
                        return heapq.heappop(self._ready)
                self._work_changed.wait()
            return None

    def _run(self, ticket: Ticket) -> None:
        task = ticket.task
        assert task is not None
        task.result = task.function(
            *(
                follow(arg.task.result, arg.path) if isinstance(arg, Ref) else arg
                for arg in task.args
            )
        )
        task.args = ()
        with self._work_changed:
            task.done = ticket.done = True
            self._scratch_in_use.remove(ticket.scratch)
            for waiter in task.waiters:
                waiter.unfinished_inputs -= 1
                if not waiter.unfinished_inputs:
                    heapq.heappush(self._ready, waiter)
            task.waiters = []
            if not ticket.delivered:
                ticket.task = None
            self._retire_finished()
            self._work_changed.notify_all()

    def _work(self) -> None:
        try:
            while (ticket := self._take()) is not None:
                self._run(ticket)
        except BaseException as failure:
            self._stop(failure)
