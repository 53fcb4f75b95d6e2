"""One derivative by xarray-spatial with dask, to a COG. Usage: SEABED NAME"""

import sys

import numpy as np
import rioxarray
import xrspatial
from xrspatial import convolution, focal

path, name = sys.argv[1:]
z = rioxarray.open_rasterio(path, masked=True, chunks=2048, lock=False).squeeze("band", drop=True)
if name == "bpi":
    down, across = np.mgrid[-30:31, -30:31]
    annulus = (np.hypot(down, across) >= 10) & (np.hypot(down, across) <= 30)
    result = z - convolution.convolution_2d(z, annulus / annulus.sum())
elif name.startswith("focal_"):
    result = focal.focal_stats(z, np.ones((9, 9)), [name.removeprefix("focal_")])[0].where(
        z.notnull()
    )
elif name == "hillshade":
    result = xrspatial.hillshade(z, azimuth=315, angle_altitude=45)
else:
    result = getattr(xrspatial, name)(z)
result = result.compute()
if name == "hillshade":
    result = (1 + 254 * result).fillna(0).round().astype("uint8")
else:
    result = result.astype("float32")
result = (
    result.drop_attrs(deep=False)
    .rio.write_crs(z.rio.crs)
    .rio.write_nodata(0 if name == "hillshade" else np.nan)
)
# Its own writer is quicker than GDAL's.
options = {
    "compression": "deflate",
    "compression_level": 1,
    "predictor": 2 if name == "hillshade" else 3,
}
xrspatial.to_geotiff(
    result, f"{name}.tif", crs=z.rio.crs.to_epsg(), cog=True, tile_size=512, **options
)
