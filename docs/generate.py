"""Write reference.md from the public functions' signatures and docstrings."""

import inspect
import re
from pathlib import Path

import reefgrid as rg
from reefgrid.catalog.parsing import find_operation

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

<!-- Generated from the docstrings by `make docs`. -->

In a catalog, an operation is a step's `op` and its arguments are the step's other keys. In Python
it is `reefgrid.<name>`, and a raster is a lazy, dask-backed `xarray.DataArray`.
"""


def entry(name):
    function = getattr(rg, name)
    signature = inspect.signature(function)
    parameters = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    bare = signature.replace(parameters=parameters, return_annotation=signature.empty)
    about, _, listing = inspect.getdoc(function).partition("\n\nParameters\n----------\n")
    lines = [f"### {name}", "", f"```python\n{name}{bare}\n```", "", about]
    if listing:
        lines += ["", "| Argument | Meaning |", "|---|---|"]
    for argument, meaning in re.findall(r"^(\S.*)\n((?:    .*\n?)+)", listing, re.MULTILINE):
        operation = find_operation(name)
        choices = operation.choices(argument.split(",")[0]) if operation else []
        unnamed = [each for each in choices if f"`{each}`" not in meaning]
        suffix = f" One of {', '.join(f'`{each}`' for each in choices)}." if unnamed else ""
        lines.append(f"| `{argument}` | {' '.join(meaning.split())}{suffix} |")
    return "\n".join(lines) + "\n"


def page():
    functions = [name for name in dir(rg) if inspect.isfunction(getattr(rg, name))]
    operations = [name for name in functions if find_operation(name)]
    others = [name for name in functions if name not in operations]
    sections = ["## Operations\n", *map(entry, operations), "## Python only\n", *map(entry, others)]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
