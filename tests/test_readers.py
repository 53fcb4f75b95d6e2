from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from reefgrid.grid.fitting import fit_grid
from synthetic import (
    counting_reads,
    degrees,
    lat_lon,
    raster,
    save_daily,
    sea,
    seabed,
    streamed,
    tiles_of,
)


@given(
    order=st.permutations(["time", "lat", "lon"]),
    flips=st.tuples(st.sampled_from([1, -1]), st.sampled_from([1, -1]), st.sampled_from([1, -1])),
    dtype=st.sampled_from(["int16", "int32", "float32", "float64"]),
    filters=st.sampled_from(
        [{}, {"zlib": True}, {"zlib": True, "shuffle": False}, {"fletcher32": True}]
    ),
    chunks=st.tuples(
        st.integers(1, 5), st.sampled_from([7, 66, 90]), st.sampled_from([9, 70, 100])
    ),
    cells=st.integers(400, 9000),
)
def test_any_netcdf_layout_gives_the_same_raster(order, flips, dtype, filters, chunks, cells):
    sst = degrees(sea(5, (90, 100), gaps=0.1))
    saved = lat_lon(sst[:: flips[0], :: flips[1], :: flips[2]]).transpose(*order)
    sizes = dict(zip(("time", "lat", "lon"), chunks, strict=True))
    encoding = {
        "dtype": dtype,
        "_FillValue": -999,
        "chunksizes": [sizes[x] for x in order],
        **filters,
    }
    saved.to_netcdf(
        "sst.nc", encoding={"sst": encoding | ({"scale_factor": 0.01} if "int" in dtype else {})}
    )
    with tiles_of(cells):
        opened = rg.open_raster("sst.nc")
        assert_array_equal(streamed(opened), sst.astype("float32"))
        part = rg.clip(opened, region=[145.13, -14.77, 145.85, -14.05])
        assert_array_equal(part, sst[:, 5:77, 13:85].astype("float32"))
    assert_allclose(opened.y, sst.y)
    assert_array_equal(opened.time, sst.time)


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4_CLASSIC"])
def test_formats_levels_and_calendars(file_format):
    sst = degrees(sea(70, (3, 4)), start="2021-01-01")
    deep = xr.concat([sst, sst - 5], xr.DataArray([0.5, 30], dims="depth")).transpose("time", ...)
    lat_lon(deep).to_netcdf("a.nc", format=file_format, encoding={"time": {"calendar": "noleap"}})
    opened = rg.open_raster("a.nc", level=30)
    assert_allclose(opened, sst - 5, rtol=1e-7)
    assert_array_equal(opened.time, sst.time)
    with pytest.raises(rg.InputError, match=r"Give `level`: 0\.5, 30"):
        rg.open_raster("a.nc")


def test_a_projected_netcdf_keeps_its_crs():
    raster(seabed((5, 6))).to_dataset(name="z").to_netcdf("z.nc")
    opened = rg.open_raster("z.nc")
    assert opened.rio.crs == "EPSG:32755"
    assert opened.rio.transform() == rasterio.Affine(10, 0, 500_000, 0, -10, 8_400_000)


def test_chunks_never_written_are_nodata_and_old_epochs_are_right():
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, values in (
            ("time", [17_707_392]),
            ("lat", np.arange(80) / 9),
            ("lon", np.arange(160) / 9),
        ):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["time"].units = "hours since 1-1-1 00:00:0.0"
        file.createVariable("a", "f4", ("time", "lat", "lon"), zlib=True, chunksizes=(1, 80, 80))[
            0, :, :80
        ] = 3
        expected = str(netCDF4.num2date(17_707_392, file["time"].units))[:10]
    opened = rg.open_raster("a.nc")
    assert (opened[0, :, :80] == 3).all() and opened[0, :, 80:].isnull().all()
    assert opened.time[0] == np.datetime64(expected)


def test_a_series_is_in_date_order_whatever_each_files_packing_and_units(tmp_path):
    sst = degrees(sea(4, (4, 4)), units="degC")
    save_daily(sst[:1], tmp_path)
    lat_lon(sst[3:]).to_netcdf(
        "0.nc", encoding={"sst": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}}
    )
    lat_lon(sst[1:3]).transpose("time", "lon", "lat").to_netcdf("1.nc")
    lat_lon(sst[2:3]).to_netcdf("repeat.nc", format="NETCDF3_CLASSIC")
    assert_allclose(rg.open_raster("*.nc"), sst, atol=1e-5)
    lat_lon(sst[2:3] + 1).to_netcdf("repeat.nc")
    with pytest.raises(rg.InputError, match=r"2020-01-03 is in both .*1\.nc and .*repeat\.nc"):
        rg.open_raster("*.nc").compute()


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("sst_%Y%m%d_v2", None),
        ("%Y-%m-%d", None),
        ("%Y%m%d090000-JPL-v04.1", None),
        ("A%Y%j", "A%Y%j"),
    ],
)
def test_geotiffs_are_dated_by_their_names(form, pattern):
    sst = degrees(sea(3, (2, 2)))
    Path("a [1]").mkdir()
    for day in sst:
        day.rio.to_raster(f"a [1]/{day.time.dt.strftime(form).item()}.tif")
    opened = rg.open_raster("a [1]/*.tif", date_pattern=pattern)
    assert_array_equal(opened.time, sst.time)
    assert_allclose(opened, sst, rtol=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "lzw"}]
)
def test_geotiff_scale_nodata_and_upside_down_rows(options):
    packed = np.arange(40 * 50, dtype="int16").reshape(40, 50)
    transform = rasterio.Affine(10, 0, 5e5, 0, 10, 84e5)
    with rasterio.open(
        "a.tif", "w", "GTiff", 50, 40, 1, "EPSG:32755", transform, "int16", 7, **options
    ) as file:
        file.write(packed, 1)
        file.scales, file.offsets = [0.01], [20]
    expected = np.where(packed == 7, np.nan, packed * 0.01 + 20)[::-1]
    assert_allclose(rg.open_raster("a.tif"), expected, rtol=1e-7)
    assert_allclose(streamed(rioxarray.open_rasterio("a.tif")[0]), expected, rtol=1e-7)
    with pytest.raises(rg.InputError, match="mask_and_scale=True"):
        rg.slope(rioxarray.open_rasterio("a.tif", masked=True))


def test_undeclared_fill_values_are_nodata():
    raster([[-9999, -3.4e38], [-5, 99]]).rio.to_raster("a.tif")
    assert_array_equal(rg.open_raster("a.tif", nodata=99), [[np.nan, np.nan], [-5, np.nan]])
    assert_array_equal(rg.open_raster("a.tif"), [[np.nan, np.nan], [-5, 99]])


def test_a_geotiff_is_decoded_once_for_all_its_derivatives_and_halos():
    raster(seabed((1100, 1300))).rio.to_raster("z.tif", tiled=True)
    z = rg.open_raster("z.tif")
    with tiles_of(100_000), counting_reads() as reads:
        rg.write({f"{f.__name__}.tif": f(z) for f in (rg.slope, rg.aspect, rg.rugosity, rg.tri)})
    assert reads == {"z.tif": 1100 * 1300}


@given(
    st.sampled_from([1e-4, 0.01, 0.05, 1 / 240, 1 / 24, 0.25]),
    st.integers(-170, 350),
    st.integers(40, 900),
)
def test_float32_coordinates_give_the_round_grid_they_came_from(step, west, size):
    centres = (west + step * (np.arange(size) + 0.5)).astype("float32")
    grid = fit_grid(centres, np.array([1.0, 0]), "EPSG:4326", "x").grid
    assert (grid.dx, grid.west) == pytest.approx((step, west), rel=1e-12, abs=1e-11)


@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_a_series_of_bands_that_was_cut_short_is_refused(compress):
    sst = degrees(sea(9, (80, 80)))
    days = tuple(sst.time.dt.strftime("%Y-%m-%d").values)
    sst.assign_attrs(long_name=days).rio.to_raster("whole.tif", compress=compress)
    np.testing.assert_array_equal(rg.open_raster("whole.tif"), sst.astype("f4"))
    Path("cut.tif").write_bytes(Path("whole.tif").read_bytes()[:-5000])
    with pytest.raises(rg.InputError, match=r"Cannot read .*cut\.tif"):
        rg.open_raster("cut.tif").compute()


def test_bad_files_are_named():
    sst = degrees(sea(2, (80, 80)))
    xr.merge([lat_lon(sst), lat_lon(sst, "dhw")]).to_netcdf("two.nc")
    lat_lon(sst).to_netcdf("whole.nc", format="NETCDF3_CLASSIC")
    Path("cut.nc").write_bytes(Path("whole.nc").read_bytes()[:-5000])
    lat_lon(sst[:, :, [0, 1, 2, 9]]).to_netcdf("uneven.nc")
    sst.rio.to_raster("bands.tif")
    Path("cut.tif").write_bytes(Path("bands.tif").read_bytes()[:-5000])
    for options, message in [
        ({"path": "tow.nc"}, "Did you mean 'two.nc'"),
        ({"path": "*.cdf"}, "No file matches"),
        ({"path": "two.nc"}, "Give `variable`. Choose from: dhw, sst"),
        ({"path": "two.nc", "variable": "SST"}, "Did you mean 'sst'"),
        ({"path": "cut.nc"}, "Cannot read .*cut.nc"),
        ({"path": "cut.tif", "band": 2}, "Cannot read .*cut.tif"),
        ({"path": "uneven.nc"}, "not evenly spaced"),
        ({"path": "bands.tif"}, "Give `band`"),
        ({"path": "*.tif", "band": 1}, "`date_pattern`"),
        ({"path": "bands.tif", "band": 1, "crs": "EPSG:0"}, "not a known CRS"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.open_raster(**options).compute()


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("sst/mur_25km_20181231.nc", "analysed_sst"),
        ("sst/mur_1km_51x51_20160101.nc4", "analysed_sst"),
        ("sst/oisst-avhrr-v02r01.20220913.nc", "sst"),
        ("sst/crw_monthly_erddap_2022_us_east_coast.nc", "sea_surface_temperature"),
        ("seabed/marianas_gebco2020_15s.nc", "elevation"),
        ("environment/oahu_chl_occci_monthly.nc", "chlor_a"),
    ],
)
def test_real_files_read_as_xarray_reads_them(data, name, variable):
    with xr.open_dataset(data / name) as dataset:
        theirs = dataset[variable].squeeze()
        theirs = theirs.sortby(theirs.dims[-2], ascending=False)
        ours = rg.open_raster(data / name, variable=variable).squeeze()
        assert_allclose(ours, theirs, rtol=2e-7)
        assert_allclose(ours.x, theirs[theirs.dims[-1]], atol=1e-4)
        assert_allclose(ours.y, theirs[theirs.dims[-2]], atol=1e-4)


def test_an_alpha_band_masks_floats():
    place = rasterio.Affine(10, 0, 5e5, 0, -10, 84e5)
    with rasterio.open(
        "a.tif", "w", "GTiff", 2, 1, 2, "EPSG:32755", place, "float32", alpha="yes"
    ) as file:
        file.write(np.array([[[-5, 0]], [[255, 0]]], "float32"))
    assert_array_equal(rg.open_raster("a.tif"), [[-5, np.nan]])


def test_a_vertical_crs_says_that_values_are_depths():
    raster([[-1.0, 9, 19]] * 3, "EPSG:32755+5715").rio.to_raster("z.tif")
    assert (rg.aspect(rg.open_raster("z.tif")) == 90).all()


def test_a_band_is_chosen_by_its_year():
    rg.write({"a.tif": rg.aggregate(degrees(sea(731, (2, 2))), how="max", by="year")})
    assert_array_equal(rg.open_raster("a.tif", band=2021), rg.open_raster("a.tif", band=2))


def test_bounds_date_means_that_are_stamped_at_their_end():
    dataset = lat_lon(degrees(sea(3, (2, 2)))).assign(
        bounds=(("time", "side"), [[0, 31], [31, 60], [60, 91]])
    )
    dataset["time"] = ("time", [31, 60, 91], {"units": "days since 2016-01-01", "bounds": "bounds"})
    dataset.to_netcdf("a.nc")
    assert_allclose(rg.select(rg.open_raster("a.nc"), time="2016-01"), dataset.sst[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("dtype", "fill", "attrs"),
    [("f4", -999, {"valid_range": [-5.0, 50]}), ("u2", 65535, {}), ("i4", -2147483647, {})],
)
def test_valid_ranges_and_netcdfs_default_fills(dtype, fill, attrs):
    dataset = lat_lon(degrees(np.array([[fill, 3]] * 2, dtype), **attrs))
    dataset.to_netcdf("a.nc", encoding={"sst": {"_FillValue": None}})
    assert_array_equal(rg.open_raster("a.nc")[0], [np.nan, 3])
