"""Digests of everything that decides a result, by which a later run knows that it still holds."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

import reefgrid_kernels
from reefgrid.tiling.layer import UNCHANGED, Layer


@functools.cache
def _code() -> bytes:
    """Stands for the version, and also changes with any edit."""
    roots = Path(__file__).parents[1], Path(reefgrid_kernels.__file__).parent
    sources = (path.read_bytes() for root in roots for path in sorted(root.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


def digest(*parts: Any) -> str:
    """Arrays count by their contents, and anything else by its repr."""
    state = hashlib.sha256(_code())  # Processors have instructions for it.
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(repr((part.dtype, part.shape)).encode())
            state.update(part.tobytes() if part.dtype == object else part.ravel().view(np.uint8))
        else:
            state.update(repr([part]).encode())
    return state.hexdigest()[:32]


def step_digests(layer: Layer) -> list[str] | None:
    """A digest for each step, which only the inputs of that step can change.

    None if something under the layer has no recipe, such as a user's own array or function.
    """
    if "_step_digests" not in vars(layer):
        vars(layer)["_step_digests"] = _step_digests(layer)
    digests: list[str] | None = vars(layer)["_step_digests"]
    return digests


def _step_digests(layer: Layer) -> list[str] | None:
    inputs = [digests for each in layer.inputs if (digests := step_digests(each)) is not None]
    if len(inputs) < len(layer.inputs):
        return None
    common, digests = digest(type(layer), layer.grid), []
    for step in layer.steps.tolist():
        if (recipe := layer.recipe(step)) is None:
            return None
        used = zip(inputs, layer.input_steps(step), strict=True)
        sources = ["".join(each[i] for i in steps) for each, steps in used]
        digests.append(sources[0] if recipe is UNCHANGED else digest(common, recipe, sources))
    return digests
