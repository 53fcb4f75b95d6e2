"""Write reference.md and the schema from the public functions' signatures and docstrings."""

import inspect
from pathlib import Path

import reefgrid as rg
from reefgrid.catalog.parsing import find_operation
from reefgrid.catalog.schema import schema_text
from reefgrid.tiling.operation import parameter_docs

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
    for argument, meaning in parameter_docs(function).items():
        operation = find_operation(name)
        choices = operation.choices(argument.split(",")[0]) if operation else []
        unnamed = [each for each in choices if f"`{each}`" not in meaning]
        suffix = f" One of {', '.join(f'`{each}`' for each in choices)}." if unnamed else ""
        lines.append(f"| `{argument}` | {meaning}{suffix} |")
    return "\n".join(lines) + "\n"


def page():
    functions = [name for name in dir(rg) if inspect.isfunction(getattr(rg, name))]
    operations = [name for name in functions if find_operation(name)]
    others = [name for name in functions if name not in operations]
    sections = ["## Operations\n", *map(entry, operations), "## Python only\n", *map(entry, others)]
    return "\n".join([INTRODUCTION, *sections])


def generated():
    here = Path(__file__).parent
    return {here / "reference.md": page(), here / "catalog.schema.json": schema_text()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
