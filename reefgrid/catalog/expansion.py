"""Filling in `vars`, and repeating entries for each value in `for`."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reefgrid.catalog.document import (
    Allowance,
    Entries,
    Fault,
    Items,
    Node,
    Text,
    as_entries,
    at_line,
)
from reefgrid.errors import InputError, suggest

_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
Bound = dict[str, Text]


def expand(document: Entries, overrides: Mapping[str, Any]) -> Entries:
    """The other sections, with no variable left in them."""
    sections: dict[str, Node] = dict(document.items())
    variables: dict[str, Node] = dict(
        as_entries(sections.pop("vars", None), "`vars`", "data: ../data").items()
    )
    loops = as_entries(sections.pop("for", None), "`for`", "species: [acropora, porites]")
    for name, value in overrides.items():
        section: dict[Any, Node] = loops if name in loops else variables
        if name not in section:
            hint = suggest(name, [*variables, *loops])
            raise InputError(f"The catalog has no var '{name}' to set. {hint}")
        section[name] = _override(value, section[name])
    expander = _Expander(variables)
    for name, values in loops.items():
        expander.add_loop(name, values)
    return Entries(
        {key: expander.expand(document[key], {}, 0) for key in document if key in sections}
    )


def _override(value: Any, default: Node) -> Node:
    """A var that holds a list is set with commas between the items."""
    if isinstance(default, Items) and isinstance(value, str):
        value = [item.strip() for item in value.strip("[]").split(",")]
    if isinstance(value, list | tuple):
        return at_line(Items(Text(str(item), default.line) for item in value), default.line)
    return Text(str(value), default.line, bare=value == "null")


class _Expander:
    def __init__(self, variables: dict[str, Node]) -> None:
        self._variables = variables
        self._allowance = Allowance()
        self._loops: dict[str, list[Text]] = {}

    def add_loop(self, name: Text, node: Node) -> None:
        if name in self._variables:
            raise Fault(name.line, f"'{name}' is in both `vars` and `for`. Rename one.")
        node = self.expand(node, {}, 0)
        values = node if isinstance(node, Items) else [node]
        self._loops[name] = []
        for value in values:
            # These values end up in file names, and must not lead out of the folder.
            if not isinstance(value, Text) or re.search(r"[/\\]|^\.*$", value):
                raise Fault(value.line, f"Each value of '{name}' must be a name without / or \\.")
            self._loops[name].append(value)
        if not values:
            raise Fault(node.line, f"'{name}' has no values. List at least one.")

    def expand(self, node: Node, bound: Bound, depth: int) -> Node:
        self._allowance.spend(node.line, depth)
        if isinstance(node, Text):
            return self._fill(node, bound, depth)
        if isinstance(node, Items):
            items = [
                self.expand(x, each, depth + 1) for x in node for each in self._repeats(x, bound)
            ]
            return at_line(Items(items), node.line)
        entries = at_line(Entries(), node.line)
        for key, value in node.items():
            for each in self._repeats(key, bound):
                name = self._text(key, each, depth)
                name.template = key if each != bound else None
                entries.add(name, self.expand(value, each, depth + 1))
        return entries

    def _repeats(self, node: Node, bound: Bound) -> Iterator[Bound]:
        used = dict.fromkeys(_VARIABLE.findall(node) if isinstance(node, Text) else ())
        free = [name for name in used if name in self._loops and name not in bound]
        for values in itertools.product(*(self._loops[name] for name in free)):
            yield bound | dict(zip(free, values, strict=True))

    def _fill(self, text: Text, bound: Bound, depth: int) -> Node:
        if whole := _VARIABLE.fullmatch(text):
            value = self._value(whole[1], text.line, bound, depth)
            return Text(value, text.line, value.bare) if isinstance(value, Text) else value
        return self._text(text, bound, depth)

    def _text(self, text: Text, bound: Bound, depth: int) -> Text:
        def inserted(match: re.Match[str]) -> str:
            value = self._value(match[1], text.line, bound, depth)
            if not isinstance(value, Text):
                raise Fault(text.line, f"{match[0]} holds several values, so must stand alone.")
            self._allowance.spend(text.line, depth, len(value))
            return value

        return Text(_VARIABLE.sub(inserted, text), text.line, text.bare)

    def _value(self, name: str, line: int, bound: Bound, depth: int) -> Node:
        if name in bound:
            return bound[name]
        if name in self._variables:
            return self.expand(self._variables[name], bound, depth + 1)
        if name in self._loops:
            hint = f"Put ${{{name}}} in this entry's name too, to repeat it for each value."
            raise Fault(line, f"${{{name}}} has several values. {hint}")
        hint = suggest(name, [*self._variables, *self._loops])
        if name == "time":
            hint = "For a file per time step, write {time} without the $."
        raise Fault(line, f"${{{name}}} is not in `vars` or `for`. {hint}")
