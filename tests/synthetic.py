"""Synthetic inputs, and ways of reading results back."""

import contextlib
import hashlib
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rioxarray  # noqa: F401
import tifffile
import xarray as xr
from rio_cogeo.cogeo import cog_validate
from scipy import ndimage

import reefgrid as rg
from reefgrid.io.rasters import stored
from reefgrid.tiling import plan

UTM = "EPSG:32755"


def raster(values, crs=UTM, west=500_000, north=8_400_000, dx=10, dy=None, start=None, **attrs):
    """A north-up DataArray. With three dimensions it is daily, from `start`."""
    values = np.asarray(values)
    coords = {
        "y": north - (dy or dx) * (np.arange(values.shape[-2]) + 0.5),
        "x": west + dx * (np.arange(values.shape[-1]) + 0.5),
    }
    if values.ndim == 3:
        coords = {"time": pd.date_range(start or "2020-01-01", periods=len(values)), **coords}
    return xr.DataArray(values, coords, attrs=attrs).rio.write_crs(crs, inplace=True)


def degrees(values, west=145, north=-14, dx=0.01, **options):
    return raster(values, "EPSG:4326", west, north, dx, **options)


def series(values, start=None, units="degC"):
    """The same daily values in each of 2 x 2 cells."""
    return degrees(np.tile(np.reshape(values, (-1, 1, 1)), (1, 2, 2)), start=start, units=units)


def seabed(shape, seed=0, holes=0.1):
    rng = np.random.default_rng(seed)
    heights = 40 * ndimage.gaussian_filter(rng.standard_normal(shape), 1.5) - 60
    return np.where(rng.random(shape) < holes, np.nan, heights).astype("float32")


def sea(days, shape, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    season = 1.5 * np.sin(np.arange(days) / 20)[:, None, None]
    values = (29 + season + rng.normal(0, 0.6, (days, *shape))).round(2)
    return np.where(rng.random(values.shape) < gaps, np.nan, values)


def seasonal_sea(first_year, last_year, shape=(2, 3), seed=0, warming=0.02):
    """Daily SST with a summer that peaks in a different month in each cell."""
    rng, dates = np.random.default_rng(seed), pd.date_range(f"{first_year}", f"{last_year}-12-31")
    years = (dates.year + (dates.day_of_year - 1) / 365.25).to_numpy()[:, None, None]
    spells = ndimage.gaussian_filter1d(rng.normal(0, 6, (len(dates), *shape)), 15, axis=0)
    season = 2 * np.cos(2 * np.pi * (years - rng.random(shape)))
    values = 27 + season + warming * (years - first_year) + spells
    return degrees(values.round(2), start=dates[0], units="degC").rename("sst")


def windows(values, length):
    return np.lib.stride_tricks.sliding_window_view(np.asarray(values), length, axis=0)


def points(x, y, crs="EPSG:4326", **columns):
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(x, y), crs=crs)


def lat_lon(array, name="sst"):
    return array.drop_vars("spatial_ref").rename(y="lat", x="lon").to_dataset(name=name)


def save_daily(array, folder, **encoding):
    """A NetCDF file a day, packed like MUR."""
    folder.mkdir(exist_ok=True)
    kelvin = (array + 273.15).drop_vars("spatial_ref").rename(y="lat", x="lon")[:, ::-1]
    packing = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 298.15, "_FillValue": -32768}
    for step in range(len(array)):
        day = kelvin[step : step + 1].assign_attrs(units="kelvin").to_dataset(name="sst")
        name = f"{day.time.to_numpy()[0].astype('M8[D]')}.nc"
        day.to_netcdf(folder / name, encoding={"sst": packing | {"zlib": True} | encoding})
    return folder / "*.nc"


def read_cog(path):
    """The (band, row, column) values of a file, which must be a valid COG."""
    valid, errors, warnings = cog_validate(path, strict=True, quiet=True)
    assert valid, errors + warnings
    with rasterio.open(path) as file:
        return file.read(masked=True).astype("float32").filled(np.nan)


def contents(path):
    """A digest of all that a file holds. A COG's blocks count as inflated, wherever they lie.

    ISA-L mixes a memory address into its hash table, so equal cells now and then deflate to
    different bytes. A model's run time is no part of its results.
    """
    content = Path(path).read_bytes()
    if Path(path).name.endswith("metrics.csv"):
        content = pd.read_csv(path, dtype=str).drop(columns="seconds").to_csv().encode()
    if Path(path).suffix == ".rgm":
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        content = re.sub(rb'"seconds": \[.*?\]', b"", content)
    if Path(path).suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            parts = []
            for page in file.pages:
                tags = [x for x in page.tags if x.name not in ("TileOffsets", "TileByteCounts")]
                parts.append(repr([(tag.name, tag.value) for tag in tags]).encode())
                spans = zip(page.dataoffsets, page.databytecounts, strict=True)
                parts += [zlib.decompress(content[at : at + size]) for at, size in spans]
        content = b"".join(parts)
    return hashlib.sha256(content).hexdigest()


def streamed(array):
    """The values as the scheduler computes them, where `.values` would go through dask."""
    out = np.full(array.shape, -1e9, "float32")
    for tile in rg.iter_tiles(array):
        step = () if tile.time is None else (array.indexes["time"].get_loc(tile.time),)
        out[*step, *tile.window.toslices()] = tile.data
    return out


@contextlib.contextmanager
def tiles_of(cells, steps=4):
    with mock.patch.multiple(plan, TILE_CELLS=cells, BLOCK_CELLS=cells * steps):
        yield


@contextlib.contextmanager
def counting_reads():
    """Counts the cells decoded from each file, by name."""
    counts, read = Counter(), stored.Stored.read
    reads = []

    def counted(self, first, window, out):
        reads.append((self.path.name, out.size))
        read(self, first, window, out)

    with mock.patch.object(stored.Stored, "read", counted):
        yield counts
    for name, cells in reads:
        counts[name] += cells
