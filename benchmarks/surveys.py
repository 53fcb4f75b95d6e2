"""DHW at 10,000 dated surveys, by how many chunks they touch. Usage: SMALL_GRID LARGE_GRID"""

import logging
import statistics
import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

import reefgrid as rg

CHUNK, COUNT = 1024, 10_000


def measure(folder, chunks):
    folder, rng = Path(folder), np.random.default_rng(0)
    dhw = rg.dhw(rg.open_raster(folder / "sst"), rg.open_raster(folder / "mmm.tif"))
    down, across = np.divmod(rng.integers(chunks, size=COUNT), dhw.sizes["x"] // CHUNK)
    rows, columns = (CHUNK * x + rng.integers(5, CHUNK - 5, COUNT) for x in (down, across))
    places = gpd.points_from_xy(dhw.x[columns], dhw.y[rows], crs=4326)
    surveys = gpd.GeoDataFrame({"date": pd.Series(rng.choice(dhw.time, COUNT))}, geometry=places)
    runs = []
    for _ in range(4):
        started = time.perf_counter()
        rg.sample(surveys, {"dhw": dhw})
        runs.append(time.perf_counter() - started)
    title = f"{chunks} of {dhw[0].size // CHUNK**2} chunks"
    print(f"  {title:34} {statistics.median(runs[1:]):7.2f} s", flush=True)


if __name__ == "__main__":
    logging.disable()
    small, large = sys.argv[1:]
    for arguments in ((small, 1), (large, 1), (large, 2), (large, 5), (large, 10)):
        measure(*arguments)
