"""Dataclasses as JSON and arrays, and back again with every type checked."""

import dataclasses
import typing
from collections.abc import Callable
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
        fields = (
            each.name for each in dataclasses.fields(value) if each.metadata.get("saved", True)
        )
        return {"type": type(value).__name__} | {
            x: encode(getattr(value, x), arrays) for x in fields
        }
    if isinstance(value, tuple):
        return [encode(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(node: Any, hint: Any, types: Callable[[str], Any], array: Callable[[int], Array]) -> Any:
    """`types` gives the dataclass of a name. A protocol admits any that has its methods."""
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
                hints, fields = typing.get_type_hints(kind), node.keys() - {"type"}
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
