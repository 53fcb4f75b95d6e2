"""Check that two folders hold the same rasters. Usage: OURS THEIRS NAME=TOLERANCE..."""

import sys
from pathlib import Path

import numpy as np
import rasterio


def read(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).astype("float32").filled(np.nan)


ours, theirs = Path(sys.argv[1]), Path(sys.argv[2])
for name, tolerance in (argument.split("=") for argument in sys.argv[3:]):
    paths = ours / f"{name}.tif", theirs / f"{name}.tif"
    mine, peer = map(read, paths)
    compared = ~np.isnan(peer)
    difference = np.abs(mine - peer)
    if name == "aspect":
        # gdaldem sums heights in float32, which blurs the direction of nearly flat ground.
        compared &= read(theirs / "slope.tif") > 0.5
        difference = np.minimum(difference, 360 - difference)
    worst = difference[compared].max()
    sizes = paths[0].stat().st_size / paths[1].stat().st_size
    print(f"  {name}: differs by at most {worst:.2g} in {compared.sum()} cells; size {sizes:.1%}")
    if not worst <= float(tolerance):
        sys.exit(f"{name} differs by more than {tolerance}")
