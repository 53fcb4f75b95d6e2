"""Rasters as CF NetCDF-4 files and Zarr stores, whose chunks the workers compress as for a COG."""

import functools
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import DAYS_SINCE_1970
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Window
from reefgrid.io.cog.encoding import Encoding
from reefgrid.io.cog.spool import Spool
from reefgrid.io.publishing import drafting
from reefgrid.locations import Location
from reefgrid_kernels import cells as kernels
from reefgrid_kernels.jit import Array

# netCDF-C is unsafe across threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class ChunkEncoding(Encoding):
    """No overviews and no predictor."""

    @functools.cached_property
    def levels(self) -> list[Window]:
        return [Window(0, self.height, 0, self.width)]

    @functools.cached_property
    def side(self) -> int:
        return 512

    @property
    def chunk_shape(self) -> tuple[int, int]:
        return min(self.side, self.height), min(self.side, self.width)

    def filtered(self, values: Array, box: Window) -> Array:
        cells, held = np.full(self.chunk_shape, self.nodata, self.dtype), values[box.slices]
        np.copyto(cells[box.within(box).slices], held, "unsafe", where=~np.isnan(held))
        if self.name.lower().endswith(".zarr"):  # Many GIS programs' GDAL cannot unshuffle Zarr.
            return cells
        planes = np.empty((cells.itemsize, cells.size), np.uint8)
        kernels.shuffle(cells.ravel().view(f"u{cells.itemsize}"), planes)
        return planes


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: Array
    attrs: dict[str, Any]


class _Cube(NamedTuple):
    coordinates: dict[str, Variable]
    name: str
    # Its values take no memory, and give only the shape and the type.
    raster: Variable
    nodata: Any
    chunk_shape: tuple[int, ...]
    chunks: Iterator[tuple[tuple[int, ...], bytes]]
    about: dict[str, str]


def write_cube(
    spool: Spool,
    path: Location,
    steps: Array,
    grid: Grid,
    times: TimeAxis | None,
    name: str,
    attrs: Mapping[str, str],
    about: Mapping[str, str],
) -> object:
    """Returns the new file's version. Chunks that are all nodata are left out."""
    encoding: Any = spool.encoding
    coordinates, cut = _coordinates(grid, times), slice(0 if times else 1, None)
    dimensions: Any = ("time", *_axis_names(grid))[cut]
    name = re.sub(r"^(?=\d|$)|\W", "_", name)
    name += "_values" * (name in (*coordinates, "bounds"))
    packing = {} if encoding.scale == 1 else {"scale_factor": encoding.scale}
    values = np.broadcast_to(np.zeros((), encoding.dtype), (steps.size, *grid.window.shape)[cut])
    across = encoding.blocks_across(0)[1]
    cube = _Cube(
        coordinates=coordinates,
        name=name,
        raster=Variable(dimensions, values, {**attrs, **packing, "grid_mapping": "spatial_ref"}),
        nodata=values.dtype.type(encoding.nodata),
        chunk_shape=(1, *encoding.chunk_shape)[cut],
        chunks=(((step, *divmod(n, across))[cut], data) for step, n, data in spool.blocks(steps)),
        about={"Conventions": "CF-1.8", **about},
    )
    with _ONE_AT_A_TIME, drafting(path) as draft:
        (_write_zarr if path.suffix.lower() == ".zarr" else _write_netcdf)(draft.path, cube)
    return draft.version


def _axis_names(grid: Grid) -> tuple[str, str]:
    return ("lat", "lon") if grid.is_geographic else ("y", "x")


def _coordinates(grid: Grid, times: TimeAxis | None) -> dict[str, Variable]:
    found = {
        name: Variable((name,), centres, attrs)
        for name, (centres, attrs) in zip(_axis_names(grid), grid.cf_axes, strict=True)
    }
    found["spatial_ref"] = Variable(
        (), np.zeros((), np.int32), grid.crs.to_cf() | grid.georeference
    )
    if times is not None:
        attrs = {
            "standard_name": "time",
            "units": DAYS_SINCE_1970,
            "calendar": "proleptic_gregorian",
        }
        attrs |= {"axis": "T", "bounds": "time_bounds", "period": times.period}
        found["time"] = Variable(("time",), times.stamps.astype(np.int64) / 86400, attrs)
        bounds = np.column_stack([times.starts, times.ends]).astype(np.int64).astype(float)
        found["time_bounds"] = Variable(("time", "bounds"), bounds, {})
    return found


def _write_netcdf(path: Path, cube: _Cube) -> None:
    import h5py
    import netCDF4

    try:
        with netCDF4.Dataset(path, "w") as file:
            file.setncatts(cube.about)
            for name, (dimensions, values, attrs) in cube.coordinates.items():
                for dimension, size in zip(dimensions, values.shape, strict=True):
                    if dimension not in file.dimensions:
                        file.createDimension(dimension, size)
                file.createVariable(name, values.dtype, dimensions)[...] = values
                file[name].setncatts(attrs)
            file.createVariable(
                cube.name, cube.raster.values.dtype, cube.raster.dimensions, zlib=True, complevel=1,
                shuffle=True, chunksizes=cube.chunk_shape, fill_value=cube.nodata,
            ).setncatts(cube.raster.attrs)  # fmt: skip
        # netCDF-C cannot take a chunk that is already compressed.
        with path.open("r+b") as raw, h5py.File(raw, "r+") as file:
            dataset = file[cube.name].id
            for index, data in cube.chunks:
                dataset.write_direct_chunk(tuple(np.multiply(index, cube.chunk_shape)), data)
    except RuntimeError as error:  # As both libraries report a full disk.
        raise OSError(str(error)) from error


def _write_zarr(path: Path, cube: _Cube) -> None:
    """Format 2, which more programs read than format 3."""
    import numcodecs
    import zarr

    group = zarr.create_group(path, zarr_format=2, attributes=cube.about)

    def create(name: str, variable: Variable, **options: Any) -> Any:
        dimensions, values, attrs = variable
        attrs = attrs | {"_ARRAY_DIMENSIONS": list(dimensions)}
        return group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            attributes=attrs,
            compressors=numcodecs.Zlib(1),
            **options,
        )

    for name, variable in cube.coordinates.items():
        create(name, variable, chunks=variable.values.shape, fill_value=None)[...] = variable.values
    # GDAL looks for the CRS here, and not in the grid mapping.
    attrs = cube.raster.attrs | {"_CRS": {"wkt": cube.coordinates["spatial_ref"].attrs["crs_wkt"]}}
    create(
        cube.name,
        cube.raster._replace(attrs=attrs),
        chunks=cube.chunk_shape,
        fill_value=cube.nodata,
    )
    for index, data in cube.chunks:
        (path / cube.name / ".".join(map(str, index))).write_bytes(data)
    zarr.consolidate_metadata(path)
