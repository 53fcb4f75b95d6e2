"""Models as plain data: tables as columns, and dataclasses as JSON and arrays and back again."""

import dataclasses
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.tiling.operation import alternatives
from reefgrid_kernels.jit import Array


def encode(value: Any, arrays: list[Array]) -> Any:
    """Each array is added to `arrays`, and stands in the JSON as its position."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if dataclasses.is_dataclass(value):
        saved = [x.name for x in dataclasses.fields(value) if x.metadata.get("saved", True)]
        fields = {name: encode(getattr(value, name), arrays) for name in saved}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, tuple):
        return [encode(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(node: Any, hint: Any, types: Callable[[str], Any], array: Callable[[int], Array]) -> Any:
    """The inverse of `encode`, with every type checked against its hint.

    `types` gives the dataclass of a name. A protocol admits any that has its methods.
    """
    for option in alternatives(hint):
        origin = typing.get_origin(option) or option
        if option == Array:
            if isinstance(node, dict):
                return array(int(node["array"]))
        elif origin is tuple:
            if isinstance(node, list):
                return tuple(decode(x, typing.get_args(option)[0], types, array) for x in node)
        elif origin is not dict and isinstance(node, dict):
            if issubclass(kind := types(node["type"]), origin):
                hints = typing.get_type_hints(kind)
                fields = node.keys() - {"type"}
                return kind(**{x: decode(node[x], hints[x], types, array) for x in fields})
        elif isinstance(node, int | float if origin is float else origin):
            return node
    raise ValueError("its description is not a model's")


def as_json(value: Any) -> Any:
    """A table's columns as lists, with None for NaN."""
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return None if value != value else value


def as_columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """A table from its rows, with NaN where one lacks a key."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: [row.get(key, np.nan) for row in rows] for key in keys}


def stacked(tables: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Tables of the same columns, one below another."""
    return {key: np.concatenate([np.ravel(table[key]) for table in tables]) for key in tables[0]}
