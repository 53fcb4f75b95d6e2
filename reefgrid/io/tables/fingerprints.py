"""A digest of a table's contents, by which a later run knows that an output still holds."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from reefgrid.io.tables.points import point_coordinates
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.scheduler import run_tasks
from reefgrid.tiling.tasks import Task


def table_digest(table: Any) -> str:
    shapes = getattr(table, "active_geometry_name", None)
    columns = [column for name, column in table.items() if shapes is None or name != shapes]
    if shapes:
        places = point_coordinates(table.geometry, only_flat=True)
        columns += map(pd.Series, places or [shapely.to_wkb(table.geometry.to_numpy())])
    return digest(
        [(name, str(dtype)) for name, dtype in table.dtypes.items()],
        str(getattr(table, "crs", None)),
        *run_tasks(Task(_column_digest, column) for column in columns),
    )


def _column_digest(column: pd.Series) -> str:
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return digest(column.to_numpy())
    # Hashing takes 1 and "1" for the same, so a column of objects goes by their reprs.
    hashed = column.map(repr) if column.dtype == object else column
    return digest(pd.util.hash_pandas_object(hashed, index=False).to_numpy())
