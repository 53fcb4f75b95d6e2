"""The heat stress peer: xarray's rolling sums over dask. Usage: FOLDER OUT DAYS_PER_CHUNK ROWS"""

import sys
from pathlib import Path

import dask
import rioxarray
import xarray as xr

folder, out = Path(sys.argv[1]), Path(sys.argv[2])
days_per_chunk, rows_per_chunk = int(sys.argv[3]), int(sys.argv[4])

files = sorted(folder.glob("sst/*.nc"))
sst = xr.open_mfdataset(files, combine="nested", concat_dim="time", join="override").analysed_sst
sst = (sst - 273.15).astype("float32").chunk(time=days_per_chunk, lat=rows_per_chunk)
mmm = rioxarray.open_rasterio(folder / "mmm.tif", masked=True).to_numpy()[0, ::-1]
hotspot = sst - xr.DataArray(mmm, dims=("lat", "lon"))


def peak(excess, threshold):
    counted = excess.where(~(excess < threshold - 1e-4), 0)
    return counted.rolling(time=84).sum().max("time") / 7


for name, result in zip(
    ["dhw", "dcw"], dask.compute(peak(hotspot, 1), peak(-hotspot, 0)), strict=True
):
    result = result[::-1].rename(lat="y", lon="x").rio.write_crs(4326)
    result.rio.to_raster(out / f"{name}.tif", driver="COG", compress="deflate", level=1)
