"""A catalog's YAML as text, lists and mappings that remember their lines.

Every value stays text until an argument's type says otherwise, so NO, 010 and 1.10 keep their
meaning.
"""

from pathlib import Path
from typing import Any, Self

import yaml

from reefgrid.errors import InputError
from reefgrid.io.files import require_file

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000


class Fault(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Text(str):
    """A `bare` value was not quoted, and so may be null."""

    line: int
    bare: bool
    # The key as it was written, if a `for` repeats it.
    template: str | None = None

    def __new__(cls, text: str, line: int, bare: bool = False) -> Self:
        self = super().__new__(cls, text)
        self.line, self.bare = line, bare
        return self


class Items(list["Node"]):
    line: int = 1


class Entries(dict[Text, "Node"]):
    line: int = 1

    def add(self, key: Text, value: Node) -> None:
        if key in self:
            first = next(each for each in self if each == key)
            raise Fault(key.line, f"'{key}' is already defined on line {first.line}. Rename one.")
        self[key] = value


type Node = Text | Items | Entries


def at_line(node: Any, line: int) -> Any:
    node.line = line
    return node


def is_null(node: Node) -> bool:
    return isinstance(node, Text) and node.bare and node in ("", "~", "null", "Null", "NULL")


def as_entries(node: Node | None, subject: str, example: str) -> Entries:
    if node is None or is_null(node):
        return Entries()
    if not isinstance(node, Entries):
        raise Fault(node.line, f"{subject} must hold keys and values, as in `{example}`.")
    return node


class Allowance:
    """Counts values as they are made, since aliases and loops can multiply a few lines vastly."""

    def __init__(self) -> None:
        self._left = MAX_VALUES

    def spend(self, line: int, depth: int, length: int = 0) -> None:
        self._left -= 1 + length // 100
        if self._left < 0 or depth > MAX_DEPTH:
            raise Fault(
                line,
                f"The catalog expands to more than {MAX_VALUES} values or {MAX_DEPTH} levels. "
                "Look for something that refers to itself, or split the catalog.",
            )


def load(path: Path) -> Entries:
    if require_file(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES} bytes, too large to be a catalog.")
    try:
        source = path.read_text(encoding="utf-8-sig").replace("\xa0", " ")
        root = yaml.compose(source, yaml.SafeLoader)
    except UnicodeDecodeError, yaml.reader.ReaderError:
        raise Fault(1, "This is not plain UTF-8 text. Save the catalog as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        message = f"The catalog nests more than {MAX_DEPTH} levels deep. Flatten it."
        raise Fault(1, message) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, source) from None
    node = None if root is None else _convert(root, source, Allowance(), 0)
    return as_entries(node, "A catalog", "sources: ...")


_WINDOWS_PATH = "Backslashes inside double quotes are escapes. Use / or 'single quotes'."


def _syntax_fault(error: yaml.MarkedYAMLError, source: str) -> Fault:
    lines = source.split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    # An unclosed bracket or quote is noticed later than the line that is at fault.
    opened = "flow" in str(error.context) or "quoted" in str(error.context)
    number = marks[-1 if opened else 0].line
    text = lines[min(number, len(lines) - 1)]
    problem = str(error.problem)
    remedy = "Check the indentation, brackets and quotes, and quote any text that holds ': '."
    if "escape" in problem + str(error.context):
        remedy = _WINDOWS_PATH
    elif "alias" in problem + str(error.context):
        remedy = 'Put a pattern that starts with * in quotes, as in "*.nc".'
    elif "'%'" in problem:
        remedy = "Put text that starts with % in quotes."
    elif "\t" in text:
        remedy = "Use spaces instead of tabs."
    elif "'{'" in problem:
        remedy = "Inside [ ] or { }, put text that holds ${...} or {time} in quotes."
    return Fault(number + 1, f"This is not valid YAML ({problem}). {remedy}")


def _convert(node: yaml.Node, source: str, allowance: Allowance, depth: int) -> Node:
    line = node.start_mark.line + 1
    allowance.spend(line, depth)
    if isinstance(node, yaml.ScalarNode):
        as_written = source[node.start_mark.index : node.end_mark.index]
        if node.style == '"' and "\\" in as_written.replace('\\"', ""):
            raise Fault(line, _WINDOWS_PATH)
        return Text(node.value, line, bare=node.style is None)
    if isinstance(node, yaml.SequenceNode):
        return at_line(Items(_convert(x, source, allowance, depth + 1) for x in node.value), line)
    entries = at_line(Entries(), line)
    inherited = Entries()
    for pair in node.value:
        key, value = (_convert(each, source, allowance, depth + 1) for each in pair)
        if not isinstance(key, Text):
            raise Fault(key.line, "Put text that starts with { or [ in quotes.")
        if key == "<<":
            for parent in reversed(value) if isinstance(value, Items) else [value]:
                inherited |= as_entries(parent, "What << merges", "<<: *anchor")
        else:
            entries.add(key, value)
    entries.update({key: value for key, value in inherited.items() if key not in entries})
    return entries
