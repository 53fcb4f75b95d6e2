"""Rehearsing a catalog, which finds its faults without computing, and then running it."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reefgrid.catalog.arguments import Reference
from reefgrid.catalog.document import Fault
from reefgrid.catalog.parsing import Call, Catalog, parse
from reefgrid.errors import CatalogError, InputError, TooFewError, abridge, suggest
from reefgrid.io.cache import remembering
from reefgrid.models.model import Model
from reefgrid.outputs.destination import Destination, writable
from reefgrid.outputs.records import Written
from reefgrid.outputs.writing import PathGuard, prepare, source_files, write_prepared
from reefgrid.report.record import Product, Record, Step
from reefgrid.spatial.clipping import read_region
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_figure, is_table
from reefgrid.tiling.resources import resources

logger = logging.getLogger("reefgrid")


def run(
    catalog: Path | str,
    *,
    vars: Mapping[str, Any] | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> list[Written]:
    """Check a whole catalog, then compute and write those of its outputs that would change.

    Parameters
    ----------
    catalog
        The YAML file.
    vars
        Values to use in place of those under its `vars`.
    workers, memory, scheduler
        As for `resources`.
    force
        Compute everything again.
    """
    with resources(workers=workers, memory=memory, scheduler=scheduler), remembering(not force):
        return Rehearsal(Path(catalog), vars or {}).perform()


def kind_of(result: Any) -> str:
    if isinstance(result, Layer):
        return "raster"
    if isinstance(result, Model):
        return "model"
    if is_figure(result):
        return "figure"
    if is_table(result):
        return "table"
    return "text" if isinstance(result, str) else "number"


class _NotYetKnown(Exception):
    """A step needs the columns of a table that only the real model will have."""


def _leaves(value: Any) -> list[Any]:
    if not isinstance(value, dict | list):
        return [value]
    branches = value.values() if isinstance(value, dict) else value
    return [leaf for branch in branches for leaf in _leaves(branch)]


def _is_unknown(value: Any) -> bool:
    return is_table(value) and value.attrs.get("is_stand_in", False)


class Rehearsal:
    """A catalog in which no fault could be found without computing.

    Every source is opened and every step built, with stand-ins for samples and fits.
    """

    def __init__(self, path: Path, overrides: Mapping[str, Any]) -> None:
        self.catalog: Catalog = parse(path, overrides)
        self.results: dict[str, Any] = {}
        self._record = Record(path, dict(overrides))
        self._stand_ins: set[str] = set()
        self._skipped: set[str] = set()
        for name, call in self.catalog.calls.items():
            if call.operation.is_eager or call.needs & self._stand_ins:
                self._stand_ins.add(name)
            if not call.needs <= self.results.keys():
                continue
            with contextlib.suppress(_NotYetKnown):
                self._evaluate(call, rehearse=name in self._stand_ins)
        self.outputs = self._prepare_outputs()
        if self.catalog.region is not None:
            self._warn_of_whole_rasters()

    def _warn_of_whole_rasters(self) -> None:
        message = "'%s' is of whole rasters, not of the `region`. For that, `clip` them first."
        for call in self.pending:
            kinds = {kind_of(self.results.get(name)) for name in call.needs}
            if kinds == {"raster"} and is_table(self.results.get(call.name)):
                logger.warning(message, call.name)

    @property
    def _wanted(self) -> set[str]:
        calls = self.catalog.calls
        wanted = {output.result.name for output in self.catalog.outputs}
        if isinstance(self.catalog.region, Reference):
            wanted.add(self.catalog.region.name)
        if "report" in self.catalog.documents:
            wanted |= {name for name, call in calls.items() if call.operation.name == "plot"}
        for name, call in reversed(calls.items()):
            if name in wanted:
                wanted |= call.needs
        return wanted

    @property
    def pending(self) -> list[Call]:
        """The steps that the outputs need and that wait on a sample or a fit, in order."""
        wanted = self._wanted & self._stand_ins
        return [call for name, call in self.catalog.calls.items() if name in wanted]

    def perform(self) -> list[Written]:
        for call in self.pending:
            self.results.pop(call.name, None)
            if (call := self._without_skipped(call)).needs & self._skipped:
                self._skipped.add(call.name)
            else:
                self._evaluate(call, rehearse=False)
            self.catalog.raise_faults()
        self._warn_of_skipped_outputs()
        outputs = self._prepare_outputs() if self._stand_ins else self.outputs
        try:
            with self._record.during("outputs"):
                written = write_prepared(outputs)
            return written + self._write_documents(outputs, written)
        except InputError as error:
            if error.argument == "memory":
                raise
            line = self._line_of(error.about)
            raise CatalogError(f"{self.catalog.path}:{line}: {error}") from error

    def _warn_of_skipped_outputs(self) -> None:
        lost = [x.destination.path for x in self.catalog.outputs if x.result.name in self._skipped]
        if lost:
            names = abridge([path.name for path in lost], most=30)
            with self._record.during("outputs"):
                logger.warning("Not written, so any earlier file stands: %s.", names)

    def _write_documents(
        self, outputs: list[tuple[Any, Destination]], written: list[Written]
    ) -> list[Written]:
        if not self.catalog.documents:
            return []
        from reefgrid.report.documents import write_documents

        record = self._record
        wanted = self._wanted & self.results.keys()
        for call in sorted(self.catalog.calls.values(), key=lambda call: call.name.line):
            if call.name in wanted:
                record.steps[str(call.name)] = Step(
                    call.operation.name, call.is_source, sorted(call.needs), self.results[call.name]
                )
        names = [str(x.result) for x in self.catalog.outputs if x.result.name in self.results]
        record.products = [Product(name, *each) for name, each in zip(names, outputs, strict=True)]
        record.written = written
        paths = {kind: path for kind, (path, _) in self.catalog.documents.items()}
        return write_documents(record, paths)

    def _line_of(self, culprit: str | None) -> int:
        """Where a raster, an input file or an output file first appears."""
        lines = [x.line for x in self.catalog.outputs if str(x.destination.path) == culprit]
        for name, call in self.catalog.calls.items():
            if culprit in (name, *source_files(self.results.get(name))):
                lines.append(call.name.line)
        return lines[0] if lines else 1

    def _evaluate(self, call: Call, rehearse: bool) -> None:
        name = str(call.name)
        # Counts of a stand-in's rows would be untrue.
        with (
            self.catalog.checking(call.name.line, name, call.lines),
            self._record.during(name, rehearse),
        ):
            arguments = self._resolve(call.arguments)
            if rehearse and any(map(_is_unknown, _leaves(arguments))):
                raise _NotYetKnown
            try:
                self.results[name] = call.operation.call(arguments, name, rehearse)
            except TooFewError as error:
                # One rare species must not stop the others of a `for`.
                if not self._has_siblings_left(call):
                    raise
                logger.warning("Skipping '%s' and what needs it. %s", name, error)
                self._skipped.add(name)

    def _has_siblings_left(self, call: Call) -> bool:
        """Whether a `for` repeats the step for some other value that has not been skipped."""
        others = (x.name for x in self.catalog.calls.values() if x.name != call.name)
        templates = {name.template for name in others if name not in self._skipped}
        return bool(call.name.template) and call.name.template in templates

    def _without_skipped(self, call: Call) -> Call:
        """A table of several models, or of their parts, goes on without those that were skipped."""
        if call.operation.name not in ("compare_models", "concat"):
            return call

        def stays(value: Any) -> bool:
            return not (isinstance(value, Reference) and value.name in self._skipped)

        def remaining(values: Any) -> Any:
            if isinstance(values, dict):
                return {name: value for name, value in values.items() if stays(value)}
            return [value for value in values if stays(value)]

        arguments = {key: remaining(values) for key, values in call.arguments.items()}
        return replace(call, arguments=arguments, needs=call.needs - self._skipped or call.needs)

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._resolve(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._resolve(each) for each in value]
        if not isinstance(value, Reference):
            return value
        result = self.results[value.name]
        if value.part is not None:
            parts = result.parts if isinstance(result, Model) else ()
            if value.part not in parts:
                hint = suggest(value.part, parts) if parts else "Only models have parts."
                raise Fault(value.line, f"'{value.name}' has no part '{value.part}'. {hint}")
            result = getattr(result, value.part)
        if kind_of(result) not in value.kinds:
            wanted = " or a ".join(value.kinds)
            raise Fault(value.line, f"'{value}' is a {kind_of(result)}. Name a {wanted} here.")
        return result

    def _read_region(self) -> Any:
        """None if there is no region, or if it is at fault."""
        region = self.catalog.region
        is_unresolved = isinstance(region, Reference) and region.name not in self.results
        if region is not None and not is_unresolved:
            with self.catalog.checking(self.catalog.region_line):
                return read_region(self._resolve(region))
        return None

    def _prepare_outputs(self) -> list[tuple[Any, Destination]]:
        catalog = self.catalog
        sources = [file for result in self.results.values() for file in source_files(result)]
        if isinstance(catalog.region, Path):
            sources.append(str(catalog.region))
        region = self._read_region()
        guard = PathGuard(sources)
        prepared = []
        for output in catalog.outputs:
            if output.result.name not in self.results:
                continue
            with catalog.checking(output.line, str(output.result), {"region": catalog.region_line}):
                prepared.append(prepare(self._resolve(output.result), output.destination, region))
                guard.claim(*prepared[-1])
        for path, line in catalog.documents.values():
            with catalog.checking(line):
                guard.claim(None, Destination(writable(path)))
        catalog.raise_faults()
        return prepared
