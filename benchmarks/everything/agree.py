"""For each line of "OURS THEIRS TOLERANCE", print how many of the values that both have differ.

The two treat the cells beside nodata differently by design, so up to 1% may.
"""

import sys

import numpy as np
import pandas as pd
import rasterio


def values(path, names=None):
    if path.endswith(".tif"):
        with rasterio.open(path) as file:
            return file.read(masked=True).astype(float).filled(np.nan)
    return pd.read_csv(path, engine="pyarrow")[names].to_numpy(float)


for line in sys.stdin:
    *paths, tolerance = line.split()
    names = None
    if paths[0].endswith(".csv"):
        ours, theirs = (pd.read_csv(path, nrows=9).select_dtypes("number") for path in paths)
        names = [name for name in theirs if name in ours]
    ours, theirs = (values(path, names) for path in paths)
    if ours.shape != theirs.shape or not (is_known := np.isfinite(ours + theirs)).any():
        print(f"DIFFERENT shapes: {ours.shape}, {theirs.shape}", flush=True)
        continue
    allowed = float(tolerance) * (np.maximum(np.abs(theirs[is_known]), 1) if names else 1)
    share = np.mean(np.abs(ours - theirs)[is_known] > allowed)
    print(f"{'DIFFERENT in ' * bool(share > 0.01)}{share:.2%}" if share else "equal", flush=True)
