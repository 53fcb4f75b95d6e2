"""A catalog as calls and outputs, checked as far as is possible without opening its inputs."""

import contextlib
import graphlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import reefgrid
from reefgrid.catalog.arguments import Reader, Reference
from reefgrid.catalog.document import (
    Entries,
    Fault,
    Items,
    Node,
    Text,
    as_entries,
    at_line,
    is_null,
    load,
)
from reefgrid.catalog.expansion import expand
from reefgrid.errors import CatalogError, InputError, suggest
from reefgrid.io import formats
from reefgrid.locations import Location, as_location
from reefgrid.outputs.destination import DESTINATION, Destination
from reefgrid.spatial.clipping import Region
from reefgrid.tiling.operation import Operation

_SECTIONS = ("vars", "for", "region", "sources", "steps", "outputs", "report", "stac")
_DOCUMENTS = {"report": ".html", "stac": ".json"}
_RESULT_KINDS = ("raster", "table", "model", "number", "text", "figure")
# The keys that show whether a spreadsheet is a table, or one site's raster.
_TABLE_KEYS = {"x", "y", "where", "date_format", "layer", "header_row", "decimal", "text"}
_RASTER_KEYS = {"variable", "units", "site", "positive"}
_MOST_FAULTS_SHOWN = 20


@dataclass(frozen=True)
class Call:
    """A source or a step. `lines` has the line of each argument."""

    name: Text
    is_source: bool
    operation: Operation
    arguments: dict[str, Any]
    lines: dict[str, int]
    needs: set[str]


@dataclass(frozen=True)
class Output:
    result: Reference
    destination: Destination
    line: int


@dataclass
class Catalog:
    """`calls` come each after those it needs. Faults are gathered, to be shown all at once."""

    path: Path
    calls: dict[str, Call] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    # The report and the STAC catalog, where they are asked for, each with its line.
    documents: dict[str, tuple[Location, int]] = field(default_factory=dict)
    region: Any = None
    region_line: int = 1
    faults: list[Fault] = field(default_factory=list)

    @contextlib.contextmanager
    def checking(
        self, line: int, subject: str = "", lines: Mapping[str, int] | None = None
    ) -> Iterator[None]:
        """Record a fault and carry on. An error about an argument takes its line in `lines`."""
        try:
            yield
        except Fault as fault:
            self.faults.append(fault)
        except InputError as error:
            at = (lines or {}).get(error.argument or "", line)
            self.faults.append(Fault(at, f"{subject}: {error}" if subject else str(error)))

    def raise_faults(self) -> None:
        ordered = sorted(self.faults, key=lambda fault: fault.line)
        messages = list(dict.fromkeys(f"{self.path}:{fault.line}: {fault}" for fault in ordered))
        if len(messages) > _MOST_FAULTS_SHOWN:
            messages[_MOST_FAULTS_SHOWN:] = [f"... and {len(messages) - _MOST_FAULTS_SHOWN} more."]
        if messages:
            raise CatalogError("\n".join(messages))


def parse(path: Path, overrides: Mapping[str, Any]) -> Catalog:
    """The catalog, less whatever is at fault."""
    catalog = Catalog(path)
    try:
        sections = _sections(path, overrides)
        sources = as_entries(sections.get("sources"), "`sources`", "seabed: {path: depth.tif}")
        steps = as_entries(
            sections.get("steps"), "`steps`", "slope: {op: slope, elevation: seabed}"
        )
        outputs = as_entries(sections.get("outputs"), "`outputs`", "slope: out/slope.tif")
        named = Entries(sources)
        for name, node in steps.items():
            named.add(name, node)
    except Fault as fault:
        catalog.faults.append(fault)
        return catalog

    reader = Reader(path.absolute().parent, named.keys())
    # Steps first, because how a source is used can show what it is.
    for name in [*steps, *sources]:
        with catalog.checking(name.line, name):
            catalog.calls[name] = _call(name, named[name], name in sources, reader)
    reader.reads_outputs = True
    for name, node in outputs.items():
        with catalog.checking(name.line, name):
            catalog.outputs += _outputs(name, node, reader)
    for kind in _DOCUMENTS:
        if kind in sections and not is_null(node := sections[kind]):
            with catalog.checking(node.line):
                catalog.documents[kind] = _document_path(kind, node, reader), node.line
    reader.reads_outputs = False
    if not outputs:
        catalog.faults.append(Fault(1, "The catalog writes nothing. Add `outputs`."))
    if "region" in sections and not is_null(sections["region"]):
        catalog.region_line = sections["region"].line
        with catalog.checking(catalog.region_line):
            catalog.region = reader.value(sections["region"], Region, "region")
    _order(catalog)
    return catalog


def _sections(path: Path, overrides: Mapping[str, Any]) -> dict[str, Node]:
    document = load(path)
    for key in document:
        if key not in _SECTIONS:
            raise Fault(key.line, f"A catalog has no section '{key}'. {suggest(key, _SECTIONS)}")
    return {str(key): node for key, node in expand(document, overrides).items()}


def _document_path(kind: str, node: Node, reader: Reader) -> Location:
    path: Location = reader.value(node, Path, kind)
    if path.suffix.lower() != _DOCUMENTS[kind]:
        raise Fault(node.line, f"`{kind}` must be a path that ends with {_DOCUMENTS[kind]}.")
    return path


def find_operation(name: str) -> Operation | None:
    return getattr(getattr(reefgrid, name), "operation", None) if name in dir(reefgrid) else None


def _with_path(node: Node) -> Entries:
    """A bare path is short for {path: ...}."""
    if isinstance(node, Entries):
        return node
    return at_line(Entries({Text("path", node.line): node}), node.line)


def _opener(name: str, given: Entries, reader: Reader) -> str:
    """By extension. A table is a site's raster if it has a raster's keys, or is used as one."""
    path = given.get(Text("path", 0))
    suffix = as_location(path).suffix.lower() if isinstance(path, Text) else ""
    if suffix == ".rgm":
        return "load_model"
    if suffix in formats.DELIMITED + formats.WORKBOOKS:
        uses = [each.kinds for each in reader.references if each.name == name]
        is_used_as_raster = uses and not any("table" in kinds for kinds in uses)
        if given.keys() & _RASTER_KEYS or (is_used_as_raster and not given.keys() & _TABLE_KEYS):
            return "open_raster"
    return "open_table" if suffix in formats.TABLES else "open_raster"


def _call(name: Text, node: Node, is_source: bool, reader: Reader) -> Call:
    if is_source:
        given = _with_path(node)
        op: Any = _opener(name, given, reader)
    else:
        given = as_entries(node, f"The step '{name}'", "{op: slope, elevation: seabed}")
        if not isinstance(op := given.get(Text("op", 0)), Text):
            raise Fault(name.line, f"The step '{name}' needs `op`: the name of an operation.")
    if (operation := find_operation(op)) is None:
        hint = suggest(op, [each for each in dir(reefgrid) if find_operation(each)])
        raise Fault(op.line, f"There is no operation '{op}'. {hint}")
    entries = Entries({key: value for key, value in given.items() if is_source or key != "op"})
    known = len(reader.references)
    arguments = reader.arguments(operation, at_line(entries, given.line), f"{name}: {op}")
    needs = {reference.name for reference in reader.references[known:]}
    return Call(name, is_source, operation, arguments, {key: key.line for key in entries}, needs)


def _outputs(name: Text, node: Node, reader: Reader) -> Iterator[Output]:
    if (result := reader.reference(name, _RESULT_KINDS)) is None:
        raise reader.unknown(name)
    if node == []:
        raise Fault(node.line, f"The output '{name}' has no path. Give one, or remove it.")
    for each in node if isinstance(node, Items) else [node]:
        arguments = reader.arguments(DESTINATION, _with_path(each), f"The output '{name}'")
        if any(isinstance(value, Reference) for value in arguments.values()):
            raise Fault(each.line, "An output's `nodata` and `scale` must be plain numbers.")
        yield Output(result, DESTINATION.call(arguments), each.line)


def _order(catalog: Catalog) -> None:
    calls = catalog.calls
    needs = {name: sorted(call.needs) for name, call in calls.items()}
    try:
        order = graphlib.TopologicalSorter(needs).static_order()
        catalog.calls = {str(name): calls[name] for name in order if name in calls}
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"A step cannot need itself: {' needs '.join(cycle)}. Break the circle."
        catalog.faults.append(Fault(calls[cycle[0]].name.line, message))
        catalog.calls = {}
