"""The `reefgrid` command. Heavy imports wait until a command needs them."""

import argparse
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from reefgrid.errors import InputError, ReefgridError

_MOST_FILES_LISTED = 30


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE, not '{text}'")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="reefgrid",
        description="Heat stress, terrain and model maps of reefs, as Cloud-Optimized GeoTIFFs.",
        epilog="Exit status 2 means that the catalog or its inputs are at fault.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="check a catalog, then write its outputs")
    check = commands.add_parser("check", help="find a catalog's faults without computing")
    for command, action in ((run, _run), (check, _check)):
        command.set_defaults(action=action)
        command.add_argument("catalog", type=Path, help="a YAML file")
        command.add_argument(
            "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE",
            help="override one of the catalog's vars; paths stay relative to the catalog",
        )  # fmt: skip
        command.add_argument("--workers", type=int, metavar="N", help="default: one for each core")
        command.add_argument("--memory", metavar="SIZE", help="such as 2GB; default: half the RAM")
    run.add_argument("--scheduler", metavar="ADDRESS", help="compute on a dask.distributed cluster")
    run.add_argument("--force", action="store_true", help="redo outputs that are up to date")
    schema = commands.add_parser("schema", help="print the catalog's JSON Schema, for editors")
    schema.set_defaults(action=_schema)
    example = commands.add_parser("example", help="write a synthetic reef and a catalog for it")
    example.set_defaults(action=_example)
    example.add_argument("folder", type=Path)
    return parser


def _shown(path: object) -> str:
    if not isinstance(path, Path):
        return str(path)
    path = Path(os.path.normpath(path.absolute()))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _print_columns(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(first) for first, _ in rows) if rows else 0
    for first, second in rows:
        print(f"  {first:{width}}  {second}".rstrip())


def _run(options: argparse.Namespace) -> None:
    started = time.perf_counter()
    from reefgrid.catalog.running import run
    from reefgrid.grid.units import format_bytes
    from reefgrid.tiling.resources import using

    keys = ("workers", "memory", "scheduler", "force")
    with using(whole_process=True):
        files = run(
            options.catalog, vars=dict(options.set), **{x: getattr(options, x) for x in keys}
        )
    written, seconds = [each for each in files if each.is_new], time.perf_counter() - started
    left = f"; {len(files) - len(written)} up to date" * (len(files) > len(written))
    count = f"{len(written)} file{'s' * (len(written) != 1)}"
    print(f"Wrote {count} in {seconds:.1f} s{left}{':' if written else '.'}")
    rows = [(_shown(x.path), f"{format_bytes(x.size):>8}  {x.summary}") for x in written]
    if len(rows) > _MOST_FILES_LISTED:
        half = _MOST_FILES_LISTED // 2
        rows[half:-half] = [(f"... {len(rows) - 2 * half} more", "")]
    _print_columns(rows)


def _check(options: argparse.Namespace) -> None:
    from reefgrid.catalog.preview import preview
    from reefgrid.catalog.running import Rehearsal
    from reefgrid.tiling.resources import resources, using

    with using(whole_process=True), resources(workers=options.workers, memory=options.memory):
        sections = preview(Rehearsal(options.catalog, dict(options.set)))
    for title, rows in sections.items():
        print(f"{title}:")
        _print_columns([(_shown(x), text) for x, text in rows])
    print("No faults found.")


def _schema(options: argparse.Namespace) -> None:
    from reefgrid.catalog.schema import schema_text

    print(schema_text(), end="")


def _example(options: argparse.Namespace) -> None:
    from reefgrid.example.synthetic import write_example

    print(f"Wrote a synthetic reef. Next: reefgrid run {write_example(options.folder)}")


class _Messages(logging.Handler):
    """Prints each message once. It looks up stderr each time, which a progress bar redirects."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = "Warning: " * (record.levelno >= logging.WARNING) + record.getMessage()
        if message not in self._seen:
            self._seen.add(message)
            print(message, file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    logger, messages = logging.getLogger("reefgrid"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(messages)
    try:
        options.action(options)
    except ReefgridError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted. No partly written file was left.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(messages)
    return 0


def command() -> None:
    """The entry point of the process, as opposed to `main`, which only returns a status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # Under cron, the locale may lack a degree sign.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The cores are for our own threads.
    gc.set_threshold(700_000)  # Importing makes a great many objects, and no garbage.
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # The work is done, and only its list was cut short, as by `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    # Collecting the libraries' objects one by one on the way out would take a tenth of a second.
    gc.freeze()
    sys.exit(status)
