"""Progress bars, shown only where a person is watching a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(title: str | None, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. There is no bar without a title."""
    if title is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich import console, progress

    columns = progress.Progress.get_default_columns()[1:]
    label = progress.TextColumn("{task.description}", markup=False)
    screen = console.Console(stderr=True)
    with progress.Progress(label, *columns, console=screen, transient=True) as bars:
        bar = bars.add_task(title, total=total)
        yield lambda amount: bars.advance(bar, amount)
