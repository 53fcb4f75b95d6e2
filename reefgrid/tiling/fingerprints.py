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
    return hashlib.blake2b(b"".join(sources)).digest()


def digest(*parts: Any) -> str:
    """Arrays count by their contents, and anything else by its repr."""
    state = hashlib.blake2b(_code(), digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(repr((part.dtype, part.shape)).encode())
            state.update(np.ascontiguousarray(part).tobytes())
        else:
            state.update(repr([part]).encode())
    return state.hexdigest()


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


def table_digest(table: Any) -> str:
    import pandas as pd

    plain = table
    if shapes := getattr(table, "active_geometry_name", None):
        import shapely

        every = table.geometry.to_numpy()
        is_points = (shapely.get_type_id(every) <= 0).all() and not shapely.has_z(every).any()
        places = shapely.bounds(every)[:, :2].T if is_points else [shapely.to_wkb(every)]
        plain = pd.concat(
            [
                pd.DataFrame(table).drop(columns=shapes),
                *(pd.Series(x, table.index) for x in places),
            ],
            axis=1,
        )
    return digest(
        [(name, str(dtype)) for name, dtype in table.dtypes.items()],
        str(getattr(table, "crs", None)),
        *(_contents(column) for _, column in plain.items()),
    )


def _contents(column: Any) -> Any:
    import pandas as pd

    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    # Hashing takes 1 and "1" for the same, so a column of objects goes by their reprs.
    hashed = column.map(repr) if column.dtype == object else column
    return pd.util.hash_pandas_object(hashed, index=False).to_numpy()
