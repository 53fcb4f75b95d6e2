"""Reading the inputs whole, and writing a COG or a CSV file, on all cores."""

import numpy as np

PREDICTORS = [f"x{k}" for k in range(6)]
DATES = np.arange("2019", "2022", dtype="M8[D]")
place = {}


def read(name):
    import rasterio

    with rasterio.open(f"../{name}.tif", num_threads="all_cpus") as file:
        place.update(crs=file.crs, transform=file.transform)
        values = file.read().astype("f4", copy=False)
        values[values == file.nodata] = np.nan
        return values[0] if file.count == 1 else values


def cube(name):
    if name == "bands":
        return read(name)
    if name == "cube":
        import zarr

        return zarr.open_array("../cube.zarr/sst")[:]
    import netCDF4

    with netCDF4.Dataset(f"../{name}.nc") as file:
        variable = file["z" if name == "lonlat" else "sst"]
        variable.set_auto_maskandscale(False)
        values = variable[:]
        return (
            np.where(values == -32768, np.nan, values * np.float32(0.01))
            if values.dtype == "i2"
            else values
        )


def write(values):
    import rasterio

    values = np.array(values, None if values.dtype == "u1" else "f4", ndmin=3, copy=None)
    where = place or {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, 145, 0, -0.01, -14)}
    options = {
        "compress": "deflate",
        "level": 1,
        "predictor": "yes",
        "num_threads": "all_cpus",
        "resampling": "average",
    }
    nodata = 255 if values.dtype == "u1" else np.nan
    with rasterio.open(
        "out.tif",
        "w",
        "COG",
        *values.shape[::-1],
        dtype=values.dtype,
        nodata=nodata,
        **where,
        **options,
    ) as file:
        file.write(values)


def rows(name):
    import pandas as pd

    return pd.read_csv(f"../{name}.csv", engine="pyarrow")


def tabulate(columns):
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    csv.write_csv(pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False), "out.csv")


def cells_of(table):
    return (
        np.floor((-14 - table.latitude) / 0.01 + 1e-7).astype(int).to_numpy(),
        np.floor((table.longitude - 145) / 0.01 + 1e-7).astype(int).to_numpy(),
    )
