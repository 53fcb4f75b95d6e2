"""A made-up atoll in the open Coral Sea: a mild summer, then a severe one."""

import importlib.resources
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import rasterio
from scipy import ndimage

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, reproject
from reefgrid.io.publishing import published
from reefgrid_kernels.jit import Array

_LABEL = "Synthetic data, made by `reefgrid example`. Not observations."
_SEABED = Grid("EPSG:32756", 609_000, 8_338_000, 25, 25, 560, 640)
_SEA = Grid(LONGITUDE_LATITUDE, 153.98, -15.0, 0.01, 0.01, 20, 22)
# The 83 days before 2023 fill its first window.
_DAYS = np.arange("2022-10-10", "2025-01-01", dtype="M8[D]")
_N_SURVEYS = 600


def write_example(folder: Path) -> Path:
    """Write the catalog and its data, overwriting nothing that differs. Return the catalog."""
    with tempfile.TemporaryDirectory() as scratch:
        _write_all(Path(scratch))
        files = (path for path in Path(scratch).rglob("*") if path.is_file())
        contents = {folder / path.relative_to(scratch): path.read_bytes() for path in files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists already, and differs. Choose another folder.")
    for path, content in contents.items():
        with published(path) as partial:
            partial.write_bytes(content)
    return folder / "catalog.yaml"


def _write_all(folder: Path) -> None:
    rng, data = np.random.default_rng(2024), folder / "data"
    (data / "sst").mkdir(parents=True)
    catalog = importlib.resources.files(__package__) / "catalog.yaml"
    (folder / "catalog.yaml").write_bytes(catalog.read_bytes())
    (data / "README.txt").write_text(f"{_LABEL}\n")
    heights, (mmm, sst) = _seabed(rng), _sea(rng)
    _write_geotiff(data / "bathymetry.tif", _SEABED, heights, "m")
    _write_geotiff(data / "mmm.tif", _SEA, mmm, "degC")
    years = _DAYS.astype("M8[Y]")
    for year in np.unique(years):
        _write_netcdf(
            data / "sst" / f"synthetic_{year}.nc", _DAYS[years == year], sst[years == year]
        )
    _surveys(rng, heights, sst - mmm).to_csv(data / "surveys.csv", index=False)


def _noise(rng: np.random.Generator, shape: tuple[int, ...], *smoothing: float) -> Array:
    field = ndimage.gaussian_filter(
        rng.standard_normal(shape), smoothing * (len(shape) // len(smoothing))
    )
    return np.asarray(field / field.std())


def _seabed(rng: np.random.Generator) -> Array:
    """A reef crest around a lagoon with patch reefs. Cays and water below 80 m are nodata."""
    shape = _SEABED.height, _SEABED.width
    south, east = np.indices(shape) / np.reshape(shape, (2, 1, 1)) * 2 - 1
    radius = (
        np.hypot(east + 0.15 * south, south)
        + 0.04 * _noise(rng, shape, 35)
        + 0.006 * _noise(rng, shape, 6)
    )
    profile = np.interp(
        radius, [0, 0.4, 0.55, 0.62, 0.68, 0.78, 0.92], [-32, -26, -9, -1.5, -3, -28, -95]
    )
    patches = 9 * np.clip(_noise(rng, shape, 6) - 1, 0, 2) * (radius < 0.55)
    roughness = (0.15 + 0.9 * np.exp(-(((radius - 0.73) / 0.07) ** 2))) * _noise(rng, shape, 1.2)
    heights = profile + patches + roughness + 1.1 * _noise(rng, shape, 16)
    return np.where((heights > -0.2) | (heights < -80), np.nan, heights.round(2))


def _sea(rng: np.random.Generator) -> tuple[Array, Array]:
    shape = _SEA.height, _SEA.width
    mmm = (28.9 + 0.08 * _noise(rng, shape, 5)).round(2)

    def days_from(date: str) -> Array:
        return (_DAYS - np.datetime64(date)).astype(int)[:, None, None]

    season = 2.1 * (np.cos(2 * np.pi * days_from("2023-02-10") / 365.25) - 1)
    heatwaves = 1.25 * np.exp(-((days_from("2023-02-20") / 35) ** 2))
    heatwaves += 1.8 * np.exp(-((days_from("2024-02-25") / 50) ** 2))
    # Upwelling shelters the south-east.
    exposure = 1.15 - 0.2 * (np.indices(shape) / np.reshape(shape, (2, 1, 1))).sum(axis=0)
    weather = 0.2 * _noise(rng, (_DAYS.size, *shape), 3, 6, 6)
    return mmm, mmm + season + heatwaves * exposure + weather


def _surveys(rng: np.random.Generator, heights: Array, hotspot: Array) -> pd.DataFrame:
    """Bleaching rises with the heat of the last twelve weeks, and falls with depth."""
    cells = rng.choice(np.argwhere(heights > -40), _N_SURVEYS, replace=False)
    x, y = _SEABED.coordinates(*(cells + rng.uniform(0.1, 0.9, cells.shape)).T)
    longitudes, latitudes = reproject(x, y, _SEABED.wkt, LONGITUDE_LATITUDE)
    seasons = rng.choice(np.array(["2023-01-15", "2024-01-15"], "M8[D]"), _N_SURVEYS)
    dates = seasons + rng.integers(0, 100, _N_SURVEYS).astype("m8[D]")
    rows, columns = (each.astype(int) for each in _SEA.positions(longitudes, latitudes))
    heat = np.where(hotspot >= 1, hotspot, 0).cumsum(axis=0) / 7
    day = np.searchsorted(_DAYS, dates)
    dhw = heat[day, rows, columns] - heat[day - 84, rows, columns]
    logit = -3.2 + 0.33 * dhw + 0.075 * heights[*cells.T] + rng.normal(0, 0.7, _N_SURVEYS)
    table = {
        "site": [f"SYNTHETIC-{number:03}" for number in range(_N_SURVEYS)],
        "date": dates,
        "longitude": longitudes.round(6),
        "latitude": latitudes.round(6),
        "percent_bleached": (100 / (1 + np.exp(-logit))).round(1),
    }
    return pd.DataFrame(table).sort_values(["date", "site"])


def _write_geotiff(path: Path, grid: Grid, values: Array, units: str) -> None:
    with rasterio.open(
        path, "w", driver="GTiff", height=grid.height, width=grid.width, count=1, dtype="float32",
        crs=grid.wkt, transform=grid.transform, nodata=-9999, tiled=True, compress="deflate",
    ) as file:  # fmt: skip
        file.write(np.nan_to_num(values, nan=-9999).astype("float32"), 1)
        file.units = [units]
        file.update_tags(comment=_LABEL)


def _write_netcdf(path: Path, days: Array, celsius: Array) -> None:
    longitudes, latitudes = _SEA.coordinates(
        np.arange(_SEA.height) + 0.5, np.arange(_SEA.width) + 0.5
    )
    with netCDF4.Dataset(path, "w") as file:
        file.comment = _LABEL
        for name, values, units in (
            ("time", days.astype(int), "days since 1970-01-01"),
            ("lat", latitudes, "degrees_north"),
            ("lon", longitudes, "degrees_east"),
        ):
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = units
        sst = file.createVariable(
            "analysed_sst", "i2", ("time", "lat", "lon"), zlib=True, fill_value=-32768
        )
        sst.setncatts({"units": "kelvin", "scale_factor": 0.001, "add_offset": 298.15})
        sst[:] = celsius + 273.15
