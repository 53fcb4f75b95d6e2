"""Turning a catalog's text into a function's arguments, as its type hints direct."""

import contextlib
import re
import typing
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reefgrid.catalog.document import Entries, Fault, Items, Node, Text, is_null
from reefgrid.errors import suggest
from reefgrid.locations import as_location
from reefgrid.models.model import Model
from reefgrid.tiling.operation import Level, Operation, Raster, Table, alternatives

_KINDS: dict[Any, str] = {Raster: "raster", Table: "table", Model: "model", float: "number"}
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    Level: "a category",
}


@dataclass(frozen=True)
class Reference:
    """A source or step, or a part of one, that must turn out to be one of `kinds`."""

    name: str
    part: str | None
    kinds: tuple[str, ...]
    line: int

    def __str__(self) -> str:
        return f"{self.name}.{self.part}" if self.part else self.name


class Reader:
    """Reads values for a catalog in `folder` that defines `names`."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self._folder, self._names = folder, names
        self.reads_outputs = False
        # Every reference made so far.
        self.references: list[Reference] = []

    def arguments(self, operation: Operation, entries: Entries, subject: str) -> dict[str, Any]:
        for key, node in entries.items():
            if key not in operation.parameters:
                hint = suggest(key, operation.parameters)
                if node == "" and key.line == entries.line:
                    hint += " Inside { }, text with a comma needs quotes."
                raise Fault(key.line, f"{subject} has no argument '{key}'. {hint}")
        for name, parameter in operation.parameters.items():
            if parameter.default is parameter.empty and name not in entries:
                raise Fault(entries.line, f"{subject} needs `{name}`. Add it.")
        return {str(key): self.value(x, operation.hints[key], key) for key, x in entries.items()}

    def reference(self, text: Text, kinds: tuple[str, ...]) -> Reference | None:
        name, _, part = (text, "", "") if text in self._names else text.rpartition(".")
        if name not in self._names:
            return None
        self.references.append(Reference(str(name), part or None, kinds, text.line))
        return self.references[-1]

    def unknown(self, text: Text) -> Fault:
        hint = suggest(text.rpartition(".")[0] or text, self._names)
        if "/" in text or text.endswith((".tif", ".nc", ".csv", ".gpkg")):
            hint = "List a file under `sources`, and use its name here."
        return Fault(text.line, f"There is no source or step '{text}'. {hint}")

    def value(self, node: Node, hint: Any, argument: str) -> Any:
        options = alternatives(hint)
        inner = {typing.get_origin(each): typing.get_args(each) for each in options}
        if is_null(node):
            if type(None) in options:
                return None
            raise Fault(node.line, f"`{argument}` has no value. Give one, or remove the key.")
        if isinstance(node, Text):
            if (value := self._scalar(node, options, inner, argument)) is not None:
                return value
            if inner.keys() & {Mapping, Sequence}:
                node = Items([node])
        if isinstance(node, Entries) and Mapping in inner:
            return {str(key): self.value(x, inner[Mapping][1], key) for key, x in node.items()}
        if isinstance(node, Items) and Mapping in inner:
            return self.value(_named(node), hint, argument)
        if isinstance(node, Items) and Sequence in inner:
            return [self.value(item, inner[Sequence][0], argument) for item in node]
        if isinstance(node, Text) and {Raster, Table, Model} & set(options):
            raise self.unknown(node)
        given = {Items: "a list", Entries: "a mapping"}.get(type(node), f"'{node}'")
        raise Fault(node.line, f"`{argument}` must be {_describe(options)}, not {given}.")

    def _scalar(
        self, text: Text, options: tuple[Any, ...], inner: dict[Any, Any], argument: str
    ) -> Any:
        """The value, or None if the text is none of the options."""
        if Literal in inner and not (Model in options and text in self._names):
            if text not in inner[Literal]:
                hint = suggest(text, inner[Literal])
                raise Fault(text.line, f"`{argument}` cannot be '{text}'. {hint}")
            return str(text)
        if bool in options and text.lower() in ("true", "false"):
            return text.lower() == "true"
        for number in (int, float):
            if number in options:
                with contextlib.suppress(ValueError):
                    return number(text)
        kinds = tuple(kind for option, kind in _KINDS.items() if option in options)
        takes_plain_text = str in options and Table not in options
        if kinds and not takes_plain_text and (found := self.reference(text, kinds)):
            return found
        if Path in options and Table in options and not re.search(r"\.[A-Za-z]\w*$", text):
            if "," in text:
                raise Fault(text.line, f"Put the values of `{argument}` inside [ ].")
            raise self.unknown(text)
        if Path in options:
            return as_location(text.replace("\\", "/"), self._folder, is_output=self.reads_outputs)
        if Level in options:
            level: Any = Level(text)
            level.unless_category = str(self.unknown(text))
            return level
        return str(text) if str in options else None


def _named(items: Items) -> Entries:
    """[dhw, slope] is short for {dhw: dhw, slope: slope}."""
    entries = Entries()
    for item in items:
        if isinstance(item, Items):
            raise Fault(item.line, "A list of names cannot hold another list.")
        for key, value in item.items() if isinstance(item, Entries) else [(item, item)]:
            entries.add(key, value)
    return entries


def _describe(options: tuple[Any, ...]) -> str:
    def words(option: Any) -> str:
        origin = typing.get_origin(option)
        if origin is Literal:
            return "one of " + ", ".join(typing.get_args(option))
        if origin is not None:
            return "a list" if origin is Sequence else "a mapping of names"
        return _WORDS.get(option) or f"the name of a {_KINDS[option]}"

    return " or ".join(words(option) for option in options if option is not type(None))
