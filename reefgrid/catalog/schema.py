"""A JSON Schema of catalogs, generated from the operations' signatures, for editors to use."""

import inspect
import json
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import reefgrid
from reefgrid.catalog.parsing import find_operation
from reefgrid.outputs.destination import DESTINATION
from reefgrid.spatial.clipping import Region
from reefgrid.tiling.operation import Operation, alternatives

_OPENERS = ("open_raster", "open_table", "load_model")
# An editor's YAML reads NO and 2016 as other things than text. reefgrid does not.
_TEXT = {"type": ["string", "number", "boolean"]}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def _forms(hint: Any) -> list[dict[str, Any]]:
    origin = typing.get_origin(hint)
    inner = typing.get_args(hint)
    if origin is Literal:
        return [{"enum": list(inner)}]
    if origin in (Sequence, Mapping):
        item = _value(inner[-1])
        named = [{"type": "object", "additionalProperties": item}] if origin is Mapping else []
        return [*named, {"type": "array", "items": {"anyOf": [item, *named]}}, *item["anyOf"]]
    if hint is float:  # Or a name, such as a model's threshold.
        return [{"type": ["number", "string"]}]
    plain = {int: "integer", bool: "boolean", type(None): "null"}
    return [{"type": plain[hint]} if hint in plain else _TEXT]


def _value(hint: Any) -> dict[str, Any]:
    forms = [form for each in alternatives(hint) for form in _forms(each)]
    forms += [] if _TEXT in forms else [_VARIABLE]
    return {"anyOf": list({json.dumps(form): form for form in forms}.values())}


def _arguments(operation: Operation, **more: Any) -> dict[str, Any]:
    properties = {}
    for name, parameter in operation.parameters.items():
        properties[name] = _value(operation.hints[name])
        if name in operation.descriptions:
            properties[name]["description"] = operation.descriptions[name]
        if isinstance(parameter.default, str | int | float):
            properties[name]["default"] = parameter.default
    required = [name for name, each in operation.parameters.items() if each.default is each.empty]
    return {
        "type": "object",
        "properties": more | properties,
        "required": required,
        "additionalProperties": False,
    }


def _section(description: str, entry: Any) -> dict[str, Any]:
    return {"description": description, "type": ["object", "null"], "additionalProperties": entry}


def schema() -> dict[str, Any]:
    operations = {name: found for name in dir(reefgrid) if (found := find_operation(name))}
    definitions = {}
    for name, operation in operations.items():
        summary = (inspect.getdoc(operation.function) or "").partition("\n")[0]
        definitions[name] = _arguments(operation, op={"const": name, "description": summary})
    step = {
        "type": "object",
        "required": ["op"],
        "properties": {"op": {"anyOf": [{"enum": list(operations)}, _VARIABLE]}},
        "allOf": [
            {
                "if": {"properties": {"op": {"const": name}}},
                "then": {"$ref": f"#/definitions/{name}"},
            }
            for name in operations
        ],
    }
    source = {
        "anyOf": [
            {"type": ["string", "array"]},
            *({"$ref": f"#/definitions/{x}"} for x in _OPENERS),
        ]
    }
    definitions["output"] = {"anyOf": [{"type": "string"}, _arguments(DESTINATION)]}
    output = {"$ref": "#/definitions/output"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "reefgrid catalog",
        "type": "object",
        "properties": {
            "vars": _section("Values to use as ${name}.", True),
            "for": _section("Values for which entries are repeated.", _value(Sequence[str])),
            "region": {
                "description": "West, south, east, north; or a file.",
                **_value(Region | None),
            },
            "report": {"description": "Where to write an HTML report.", "type": ["string", "null"]},
            "stac": {"description": "Where to write a STAC catalog.", "type": ["string", "null"]},
            "sources": _section("The files to read.", source),
            "steps": _section("Operations and their arguments.", step),
            "outputs": _section(
                "The files to write.", {"anyOf": [output, {"type": "array", "items": output}]}
            ),
        },
        "required": ["outputs"],
        "additionalProperties": False,
        "definitions": definitions,
    }


def schema_text() -> str:
    return json.dumps(schema(), indent=1) + "\n"
