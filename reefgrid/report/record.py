"""What happened in a run, gathered for its report."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from reefgrid.outputs.destination import Destination
from reefgrid.outputs.records import Written

_logger = logging.getLogger("reefgrid")


class Message(NamedTuple):
    step: str
    is_warning: bool
    text: str


class Step(NamedTuple):
    operation: str
    is_source: bool
    needs: list[str]
    result: Any


class Product(NamedTuple):
    """An output: its name in the catalog, what was written, and where."""

    name: str
    result: Any
    destination: Destination


@dataclass
class Record:
    catalog: Path
    overrides: dict[str, Any]
    started: float = field(default_factory=time.perf_counter)
    messages: list[Message] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    # Those that the outputs needed, in the catalog's order.
    steps: dict[str, Step] = field(default_factory=dict)
    products: list[Product] = field(default_factory=list)
    written: list[Written] = field(default_factory=list)

    @contextlib.contextmanager
    def during(self, step: str, is_quiet: bool = False) -> Iterator[None]:
        """Time a step, and keep even those of its messages that the caller does not show."""
        level, propagates, handlers = _logger.level, _logger.propagate, _logger.handlers
        shown, started = _logger.getEffectiveLevel(), time.perf_counter()
        onward = logging.Logger("reefgrid")
        onward.handlers, onward.parent, onward.propagate = handlers, _logger.parent, propagates
        messages = self.messages

        class Keeper(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                messages.append(
                    Message(step, record.levelno >= logging.WARNING, record.getMessage())
                )
                if record.levelno >= shown:
                    onward.handle(record)

        _logger.handlers, _logger.propagate = [Keeper()], False
        _logger.setLevel(logging.ERROR if is_quiet else min(shown, logging.INFO))
        try:
            yield
        finally:
            _logger.handlers, _logger.propagate = handlers, propagates
            _logger.setLevel(level)
            self.seconds[step] = self.seconds.get(step, 0) + time.perf_counter() - started
