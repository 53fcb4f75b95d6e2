from pathlib import Path

import fsspec
import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, raster, sea, seabed, seasonal_sea, tiles_of

each_format = pytest.mark.parametrize("name", ["x.nc", "x.zarr"])


def by_xarray(name):
    return xr.load_dataset(
        name, engine="zarr" if name.endswith("zarr") else "netcdf4", decode_coords="all"
    )


@each_format
@pytest.mark.parametrize("place", [degrees, raster])
def test_xarray_gdal_and_reefgrid_read_what_was_written(name, place):
    values = np.stack([seabed((600, 1100), seed) for seed in range(3)])
    values[:, :512, :512] = np.nan
    original = place(values, units="m").rename("sea bed")
    with tiles_of(90_000):
        rg.write({name: original.chunk(y=333, x=333)})
    found = by_xarray(name)
    assert found.Conventions == "CF-1.8"
    assert found.sea_bed.units == "m"
    assert_array_equal(found.sea_bed, values)
    assert_array_equal(found.time, original.time)
    with rasterio.open(f'ZARR:"{name}":/sea_bed:1' if name.endswith("zarr") else name) as file:
        assert file.crs == original.rio.crs
        assert file.transform.almost_equals(original.rio.transform())
        assert_array_equal(file.read(1 if file.count == 1 else 2), values[1])
    xr.testing.assert_allclose(
        rg.open_raster(name).reset_coords(drop=True), original.reset_coords(drop=True)
    )


@pytest.mark.parametrize("name", ["x.nc", "x.zarr", "x.tif"])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: rg.aggregate(x, how="max", by="week"),
        lambda x: rg.aggregate(x, how="max", by="quarter"),
        lambda x: rg.aggregate(x, how="max", by="quarter", year_start=12),
        lambda x: rg.aggregate(x, how="peak_date", by="year", year_start=7),
        lambda x: rg.climatology(x, years=(2001, 2002)),
        lambda x: rg.climatology(x, years=(2001, 2002), by="day"),
        lambda x: rg.alert_level(x, 27),
        lambda x: rg.mmm(x, years=(2001, 2002)),
    ],
)
def test_every_kind_of_time_axis_comes_back(name, make):
    original = make(seasonal_sea(2001, 2002))
    rg.write({name: original})
    found = rg.open_raster(name)
    assert_array_equal(found, original)
    assert [found.attrs.get(x) for x in ("units", "kind")] == [
        original.attrs.get(x) for x in ("units", "kind")
    ]
    for coordinate in {"time", "period"} & set(original.coords):
        assert_array_equal(found[coordinate], original[coordinate])


@each_format
def test_packed_integers_and_a_file_for_each_step(name):
    sst = degrees(sea(3, (4, 5), gaps=0.2)).rename("sst")
    rg.write({"{time}" + name: (sst, {"dtype": "int16", "scale": 0.01})})
    found = by_xarray(f"2020-01-02{name}").sst
    assert found.encoding["dtype"] == "int16"
    assert_allclose(found, sst[1:2], atol=1e-5)
    assert_allclose(rg.open_raster(f"*{name}"), sst, atol=1e-5)


def test_a_store_is_replaced_whole_and_no_other_folder_is():
    rg.write({"x.zarr": degrees(sea(5, (4, 5))).rename("a")})
    rg.write({"x.zarr": degrees(sea(2, (4, 5))).rename("b")})
    assert list(by_xarray("x.zarr")) == ["b"]
    assert [path.name for path in Path().iterdir()] == ["x.zarr"]
    with pytest.raises(rg.InputError, match="is one of the inputs"):
        rg.write({"x.zarr": rg.hotspot(rg.open_raster("x.zarr"), 29)})
    for chunks in ({}, None):
        with pytest.raises(rg.InputError, match="is one of the inputs"):
            rg.write({"x.zarr": rg.hotspot(xr.open_zarr("x.zarr", chunks=chunks).b, 29)})
    xr.Dataset({"counts": ("site", [1, 2])}).to_zarr("notes.zarr", zarr_format=2)
    with pytest.raises(rg.InputError, match="not a Zarr store that reefgrid wrote"):
        rg.write({"notes.zarr": degrees(sea(2, (4, 5)))})


def test_a_store_goes_to_object_storage():
    for days in (5, 2):
        rg.write({"memory://cubes/x.zarr": degrees(sea(days, (4, 5))).rename("sst")})
    assert_allclose(xr.open_zarr("memory://cubes/x.zarr").sst, sea(2, (4, 5)), rtol=1e-6)
    assert not fsspec.filesystem("memory").exists("/cubes/x.zarr/sst/4.0.0")
    fsspec.filesystem("memory").pipe("/cubes/notes.zarr/thesis.txt", b"mine")
    with pytest.raises(rg.OutputError, match="not a Zarr store"):
        rg.write({"memory://cubes/notes.zarr": degrees(sea(2, (4, 5)))})


@each_format
def test_a_catalog_leaves_an_unchanged_cube_and_mends_a_damaged_one(name):
    rg.write({"sst.tif": degrees(sea(3, (4, 5)))})
    Path("c.yaml").write_text(f"sources: {{sst: sst.tif}}\noutputs: {{sst: {name}}}")
    assert [rg.run("c.yaml")[0].is_new for _ in range(2)] == [True, False]
    Path(name, "sst/1.0.0" * name.endswith("zarr")).write_bytes(b"")
    assert rg.run("c.yaml")[0].is_new
