"""The peer's zonal series: exactextract, day by day, on all cores. Usage: INPUTS STRATEGY"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import geopandas as gpd
import netCDF4
import numpy as np
import pandas as pd
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

inputs, strategy = Path(sys.argv[1]), sys.argv[2]
reefs = gpd.read_file(inputs / "reefs.gpkg")


def one_day(path):
    with netCDF4.Dataset(path) as file:
        lat, lon = (file[name][[0, -1]].astype(float).round(2) for name in ("lat", "lon"))
        values = np.ascontiguousarray(file["analysed_sst"][0, ::-1].filled(np.nan))
    edges = lon[0] - 0.005, lat[0] - 0.005, lon[1] + 0.005, lat[1] + 0.005
    day = NumPyRasterSource(values, *edges, srs_wkt=reefs.crs.to_wkt())
    table = exact_extract(day, reefs, ["mean", "max"], output="pandas", strategy=strategy)
    return table.add_prefix("sst_").assign(reef=reefs.reef, date=path.stem)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        days = pool.map(one_day, sorted((inputs / "sst").glob("*.nc")), chunksize=8)
        pd.concat(days).to_csv("series.csv", index=False)
