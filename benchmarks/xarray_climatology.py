"""The peer's climatologies, as an xarray user writes them. Usage: INPUTS OUTPUTS DAYS_A_CHUNK"""

import sys
from pathlib import Path

import rioxarray  # noqa: F401
import xarray as xr

inputs, outputs, days = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
files = sorted((inputs / "sst").glob("*.nc"))
options = {"combine": "nested", "concat_dim": "time", "coords": "minimal", "compat": "override"}
sst = xr.open_mfdataset(files, join="override", **options).analysed_sst
monthly = (sst.chunk(time=days) if days > 1 else sst).resample(time="MS").mean().compute() - 273.15


def at_2021(month):
    by_year = month.assign_coords(time=month.time.dt.year)
    # Without NaN, polyfit solves all the cells at once.
    line = by_year.fillna(0).polyfit("time", 1, skipna=False).polyfit_coefficients
    return xr.polyval(xr.DataArray(2021.0), line).where(month.notnull().all("time"))


warmest = monthly.resample(time="YS").max()
results = {
    "mmm": monthly.groupby("time.month").map(at_2021).max("month"),
    "mmm_max": warmest.mean("time"),
    "mmm_sigma": warmest.std("time", ddof=1),
}
for name, result in results.items():
    north_up = result.astype("float32").sortby("lat", ascending=False).rename(lat="y", lon="x")
    north_up.rio.write_crs(4326).rio.write_nodata(float("nan")).rio.to_raster(
        outputs / f"{name}.tif", driver="COG", compress="deflate", level=1
    )
