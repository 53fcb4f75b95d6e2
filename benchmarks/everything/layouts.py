"""Synthetic inputs in the shapes and layouts that people's files have. Usage: FOLDER SCALE

SCALE is 1 for the small inputs and 10 for the large.
"""

import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
import xarray as xr

sys.path.append(str(Path(__file__).parents[1]))
import reefgrid as rg
from inputs import correlated_noise

folder, scale = Path(sys.argv[1]), int(sys.argv[2])
rng, UTM = np.random.default_rng(0), "EPSG:32755"
STEP, stretch = 0.01, scale**0.5


def field(shape, exponent, seed):
    return correlated_noise(max(shape), exponent, seed)[: shape[0], : shape[1]]


def save(name, values, crs, transform, names=(), units=None, nodata=-9999, **layout):
    values = np.array(values, ndmin=3)
    count, height, width = values.shape
    with rasterio.open(
        folder / name,
        "w",
        "GTiff",
        width,
        height,
        count,
        crs,
        transform,
        values.dtype,
        nodata,
        **layout,
    ) as file:
        file.write(np.nan_to_num(values, nan=nodata))
        file.descriptions, file.units = list(names) or [None] * count, [units] * count


shape = 4 * round(479 * stretch), 4 * round(617 * stretch)
relief, metres = field(shape, 3.2, 1), rasterio.Affine(25, 0, 4e5, 0, -25, 8.4e6)
heights = 300 * (relief - np.quantile(relief, 0.9))
holed = np.where(heights > 0, np.nan, heights).astype("f4")
tiled = {"tiled": True, "compress": "deflate"}
save("strips.tif", holed, UTM, metres, units="m", compress="lzw")
save(
    "other.tif",
    (holed + 20 * field(shape, 3, 2)).astype("f4"),
    UTM,
    metres,
    units="m",
    compress="lzw",
    predictor=3,
)
save("position.tif", holed + 100, UTM, metres, compress="zstd")
save("chlorophyll.tif", np.exp(field(shape, 3, 3) - 1).astype("f4"), UTM, metres, units="mg m-3")
save("land.tif", (heights > 0).astype("u1"), UTM, metres, nodata=255, compress="packbits")
save(
    "zones.tif",
    np.digitize(heights, [-900, -500, -200, 0]).astype("u1"),
    UTM,
    metres,
    nodata=255,
    **tiled,
)
# A reef along a coast: four times the cells, of which 98% are empty.
wide = np.repeat(np.repeat(field(shape, 4.5, 4), 2, 0), 2, 1)
is_reef = np.abs(wide - np.median(wide)) < np.quantile(
    np.abs(wide - np.median(wide))[::7, ::7], 0.02
)
save(
    "sparse.tif",
    np.where(is_reef, field(wide.shape, 3, 5) * 9 - 40, np.nan).astype("f4"),
    UTM,
    metres,
    units="m",
    **tiled,
)
lat, lon = -14 + np.arange(shape[0]) / 2400, 145 + np.arange(shape[1]) / 2400
xr.DataArray(
    holed[::-1], {"lat": lat, "lon": lon}, name="z", attrs={"units": "m", "positive": "up"}
).to_netcdf(folder / "lonlat.nc", format="NETCDF3_64BIT")

cells, dates = (round(81 * stretch), round(109 * stretch)), pd.date_range("2019", "2021-12-31")
days = np.arange(dates.size)[:, None, None]
sst = 27 + 0.5 * field(cells, 3.5, 6) + 2.5 * np.sin(2 * np.pi * (days - 110) / 365.25)
sst = sst + sum(0.3 * np.sin(days / (4 + k) + k) * field(cells, 3, 7 + k) for k in range(4))
sst = np.where(field(cells, 3.5, 12) > 1.3, np.nan, sst.round(2)).astype("f4")
coords = {
    "time": dates,
    "lat": -14 - STEP * (np.arange(cells[0]) + 0.5),
    "lon": 145 + STEP * (np.arange(cells[1]) + 0.5),
}
cube, packed = (
    xr.DataArray(sst, coords, name="sst", attrs={"units": "degC"}),
    {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768},
)
cube.to_netcdf(
    folder / "along_time.nc",
    encoding={"sst": packed | {"zlib": True, "chunksizes": (dates.size, 16, 16)}},
)
cube.to_netcdf(
    folder / "classic.nc", format="NETCDF3_64BIT", encoding={"sst": packed}, unlimited_dims=["time"]
)
cube.to_dataset().to_zarr(
    folder / "cube.zarr", encoding={"sst": {"chunks": (73, 40, 40)}}, zarr_format=2
)
(
    cube.coarsen(
        lat=5, lon=5, boundary="pad", coord_func=lambda x, axis: x[:, 0] + 2 * (x[0, 1] - x[0, 0])
    ).mean()
    - 0.3
).assign_attrs(units="degC").to_netcdf(folder / "coarse.nc")
cube[365:].to_netcdf(folder / "fine.nc")
degrees = rasterio.Affine(STEP, 0, 145, 0, -STEP, -14)
save("bands.tif", sst, "EPSG:4326", degrees, dates.strftime("%Y-%m-%d"), "degC", compress="deflate")
save(
    "background.tif",
    holed,
    "EPSG:4326",
    degrees @ rasterio.Affine.scale(cells[1] / shape[1]),
    **tiled,
)
rg.write({folder / "monthly.tif": rg.climatology(cube, years=(2019, 2021))})

count = 100_000 * scale
x = 145 + STEP * rng.uniform(0.01, cells[1] - 0.01, count)
y = -14 - STEP * rng.uniform(0.01, cells[0] - 0.01, count)
columns = {
    f"x{k}": rng.normal(size=count).round(3) + np.sin(k * x + 9 * y).round(3) for k in range(6)
}
link = columns["x0"] - columns["x1"] * columns["x2"] / 2 + columns["x3"] / 2
table = pd.DataFrame(
    {
        "site": rng.integers(0, count // 50, count),
        "longitude": x.round(6),
        "latitude": y.round(6),
        "date": rng.choice(dates[90:], count),
    }
    | columns
)
table["present"] = (link + rng.logistic(size=count) > 1).astype(int)
table.to_csv(folder / "surveys.csv", index=False)
table[: count // 20].to_csv(folder / "some.csv", index=False)
table[: count // 200].to_csv(folder / "few.csv", index=False)
pd.DataFrame({"site": np.arange(count // 50), "effort": rng.integers(1, 9, count // 50)}).to_csv(
    folder / "sites.csv", index=False
)
angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
for name, crs, box, size in (
    ("reefs", 4326, (145.05, -13.95 - STEP * cells[0], 144.95 + STEP * cells[1], -14.05), 0.02),
    ("patches", UTM, (4e5, 8.4e6 - 25 * shape[0], 4e5 + 25 * shape[1], 8.4e6), 500),
):
    number = (20 if name == "reefs" else 200) * scale
    radii = (
        size
        * rng.uniform(0.3, 1, (number, 1))
        * (1 + 0.3 * np.sin(3 * angles + rng.uniform(0, 7, (number, 1))))
    )
    outlines = rng.uniform(box[:2], box[2:], (number, 1, 2)) + radii[..., None] * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    gpd.GeoDataFrame(
        {"code": np.arange(number) + 1}, geometry=shapely.polygons(outlines), crs=crs
    ).to_file(folder / f"{name}.gpkg")
bounds = ["BroadBPI", "FineBPI", "Slope", "Depth"]
rows = [
    [1, "A", None, -300, None, -300, None, None, None, None],
    [2, "B", -300, 0, None, None, 0, 0.5, None, None],
    [3, "C", None, None, None, None, None, None, -2000, -100],
]
pd.DataFrame(
    rows, columns=["Class", "Zone", *(f"{x}_{end}" for x in bounds for end in ("Lower", "Upper"))]
).to_csv(folder / "dictionary.csv", index=False)
forest = rg.fit(
    table[:1000], method="random_forest", formula="present ~ x0 + x1", trees=100, validation="none"
)
rg.write({folder / "forest.rgm": forest})
