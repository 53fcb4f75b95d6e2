"""Synthetic benchmark inputs.

Fields have a power-law spectrum, as real seabeds and seas do. White noise or constant fields
would give false compression and prediction speeds.
"""

import itertools
import shutil
import sys
from pathlib import Path

import geopandas as gpd
import h5py
import netCDF4
import numpy as np
import rasterio
import shapely
from scipy import fft


def correlated_noise(size, exponent, seed):
    """A square field of zero mean and unit deviation whose power falls as frequency**-exponent."""
    rng = np.random.default_rng(seed)
    frequency = np.hypot(fft.fftfreq(size)[:, None], fft.rfftfreq(size)).astype("float32")
    frequency[0, 0] = np.inf
    white = fft.rfft2(rng.standard_normal((size, size), dtype="float32"))
    field = fft.irfft2(white * frequency ** (-exponent / 2), s=(size, size))
    return field / field.std()


def write_geotiff(path, values, crs, transform, units):
    height, width = values.shape
    with rasterio.open(
        path, "w", driver="GTiff", height=height, width=width, count=1, dtype="float32", crs=crs,
        transform=transform, nodata=-9999, tiled=True, compress="deflate", num_threads="all_cpus",
    ) as file:  # fmt: skip
        file.write(np.nan_to_num(values, nan=-9999).astype("float32"), 1)
        file.units = [units]


def save_day(path, date, lat, lon, chunk, packed=None, corner=(0, 0)):
    """A file packed like MUR's, with `packed` in the chunk at `corner`."""
    with netCDF4.Dataset(path, "w") as file:
        file.title = "Synthetic sea surface temperature"
        seconds = (date - np.datetime64("1981-01-01")).astype(int) * 86400 + 9 * 3600
        for name, dtype, values, units in [
            ("time", "i4", [seconds], "seconds since 1981-01-01 00:00:00 UTC"),
            ("lat", "f4", lat, "degrees_north"),
            ("lon", "f4", lon, "degrees_east"),
        ]:
            file.createDimension(name, len(values))
            file.createVariable(name, dtype, name)[:] = values
            file[name].units = units
        sst = file.createVariable(
            "analysed_sst", "i2", ("time", "lat", "lon"), zlib=True, shuffle=True,
            chunksizes=(1, *chunk), fill_value=-32768,
        )  # fmt: skip
        sst.setncatts({"units": "kelvin", "scale_factor": 0.001, "add_offset": 298.15})
        sst.set_auto_maskandscale(False)
        if packed is not None:
            sst[0, corner[0] : corner[0] + chunk[0], corner[1] : corner[1] + chunk[1]] = packed


def daily_sst(folder: Path, size, days=366):
    """Daily files packed like MUR, a tenth of them land, and their MMM."""
    (folder / "sst").mkdir()
    coast = correlated_noise(size, 3.5, seed=1)
    land = coast > np.quantile(coast, 0.9)
    mean = 27 + 0.6 * correlated_noise(size, 3.5, seed=2)
    eddies = [correlated_noise(size, 3, seed) for seed in range(3, 11)]
    centres = 0.01 * np.arange(size)
    for day in range(days):
        weather = sum(np.sin(day / (3 + k) + k) * eddy for k, eddy in enumerate(eddies))
        celsius = mean + 2.5 * np.sin(2 * np.pi * (day - 120) / 366) + 0.25 * weather
        packed = np.where(land, -32768, np.rint((celsius - 25) * 1000)).astype("int16")
        date = np.datetime64("2020-01-01") + np.timedelta64(day, "D")
        path = folder / "sst" / f"{date}.nc"
        save_day(path, date, centres - 20, centres + 145, (size, size), packed)
    mmm = np.where(land, np.nan, np.round(mean + 1.4, 2))[::-1]
    transform = rasterio.Affine(0.01, 0, 144.995, 0, -0.01, centres[-1] - 19.995)
    write_geotiff(folder / "mmm.tif", mmm, "EPSG:4326", transform, "degC")


def reefs(folder, size, count=1000):
    """Lobed outlines of 64 points, from 300 m to 10 km across, on `daily_sst`'s grid."""
    rng, angles = np.random.default_rng(40), np.linspace(0, 2 * np.pi, 64, endpoint=False)
    centres = np.array([145, -20]) + rng.uniform(0.1, 0.01 * size - 0.1, (count, 1, 2))
    lobes = 1 + sum(0.15 * np.sin(k * angles + rng.uniform(0, 7, (count, 1))) for k in (2, 3, 5))
    radii = lobes * np.exp(rng.uniform(np.log(0.0015), np.log(0.05), (count, 1)))
    outlines = centres + radii[..., None] * np.column_stack([np.cos(angles), np.sin(angles)])
    names = {"reef": [f"reef {number}" for number in range(count)]}
    gpd.GeoDataFrame(names, geometry=shapely.polygons(outlines), crs=4326).to_file(
        folder / "reefs.gpkg"
    )


def write_25m_grid(path, values, units):
    write_geotiff(path, values, "EPSG:32755", rasterio.Affine(25, 0, 4e5, 0, -25, 8.4e6), units)


def seabed(folder: Path, size):
    """A 25 m seabed, 6% of it nodata."""
    relief = correlated_noise(size, 3.2, seed=20)
    coast = np.quantile(relief[::4, ::4], 0.94)
    heights = np.where(relief > coast, np.nan, 300 * (relief - coast) - 1)
    write_25m_grid(folder / "seabed.tif", heights, "m")


def predictors(size):
    """Eight named layers: three rough like terrain, five smooth like the ocean."""
    exponents = [2.0] * 3 + [4.0] * 5
    return {f"x{k}": correlated_noise(size, power, 30 + k) for k, power in enumerate(exponents)}


def linked_days(folder, base, days):
    """A longer series whose names give the dates, and whose files are `base`'s over and over."""
    (folder / "sst").mkdir()
    (folder / "mmm.tif").symlink_to(base / "mmm.tif")
    dates = np.datetime64("2020-01-01") + np.arange(days).astype("m8[D]")
    for date, file in zip(dates, itertools.cycle(sorted((base / "sst").iterdir()))):
        (folder / "sst" / f"{date}.nc").symlink_to(file)


def repeated_sst(folder, base, down, across):
    """`base`'s days side by side, each copy a chunk of its own."""
    (folder / "sst").mkdir()
    with rasterio.open(base / "mmm.tif") as file:
        size, mmm = file.width, np.tile(file.read(1, masked=True).filled(np.nan), (down, across))
    lat, lon = 0.01 * np.arange(down * size) - 20, 0.01 * np.arange(across * size) + 100
    transform = rasterio.Affine(0.01, 0, 99.995, 0, -0.01, lat[-1] + 0.005)
    write_geotiff(folder / "mmm.tif", mmm, "EPSG:4326", transform, "degC")
    for path in (base / "sst").iterdir():
        copy = folder / "sst" / path.name
        save_day(copy, np.datetime64(path.stem), lat, lon, (size, size))
        with h5py.File(path) as source, h5py.File(copy, "r+") as target:
            chunk = source["analysed_sst"].id.read_direct_chunk((0, 0, 0))[1]
            for row, column in np.ndindex(down, across):
                target["analysed_sst"].id.write_direct_chunk((0, row * size, column * size), chunk)


def global_sst(folder, base):
    """Files of MUR's shape and chunks, with values only in the chunk over Lizard Island."""
    (folder / "sst").mkdir()
    lat, lon = 0.01 * np.arange(17_999) - 89.99, 0.01 * np.arange(36_000) - 179.99
    for path in (base / "sst").iterdir():
        with h5py.File(path) as source:
            values = np.tile(source["analysed_sst"][0], 2)[:1023, :2047]
        corner = 7 * 1023, 15 * 2047
        save_day(
            folder / "sst" / path.name,
            np.datetime64(path.stem),
            lat,
            lon,
            (1023, 2047),
            values,
            corner,
        )


def repeated_seabed(folder, base, down, across):
    """A folder of copies of `base`'s seabed, laid side by side."""
    (folder / "tiles").mkdir()
    for row, column in np.ndindex(down, across):
        copy = shutil.copy(base / "seabed.tif", folder / "tiles" / f"{row}_{column}.tif")
        with rasterio.open(copy, "r+") as file:
            west, north = file.xy(row * file.height, column * file.width, offset="ul")
            file.transform = rasterio.Affine(25, 0, west - 3e5, 0, -25, north)


if __name__ == "__main__":
    globals()[sys.argv[1]](*(int(x) if x.isdigit() else Path(x) for x in sys.argv[2:]))
