"""Rasters beyond one GeoTIFF or a plain NetCDF series."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import (
    UTM,
    degrees,
    lat_lon,
    points,
    raster,
    read_cog,
    sea,
    seabed,
    streamed,
    tiles_of,
)

nan = np.nan


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("AAIGrid", "a.asc"),
        ("AAIGrid", "a.txt"),
        ("VRT", "a.vrt"),
        ("BAG", "a.bag"),
        ("netCDF", "a.nc"),
    ],
)
def test_what_gdal_writes(driver, name):
    surface = raster(seabed((30, 40)))
    surface.fillna(1e6).rio.write_nodata(1e6).rio.to_raster("z.tif")
    rasterio.shutil.copy("z.tif", name, driver=driver)
    opened = rg.open_raster(name)
    assert_allclose(opened, surface, rtol=1e-7)
    assert_allclose(rg.slope(opened), rg.slope(surface), atol=1e-4)
    assert opened.rio.bounds() == surface.rio.bounds()


def test_a_vrts_source_is_not_overwritten():
    raster(seabed((3, 4))).rio.to_raster("z.tif")
    rasterio.shutil.copy("z.tif", "z.vrt", driver="VRT")
    with pytest.raises(rg.InputError, match="one of the inputs"):
        rg.write({"z.tif": rg.slope(rg.open_raster("z.vrt"))})


@pytest.mark.parametrize("scheme", ["file", "local"])
def test_a_source_is_not_overwritten_through_an_address(scheme):
    raster(seabed((3, 4))).rio.to_raster("z.tif")
    slope = rg.slope(rg.open_raster("z.tif"))
    with pytest.raises(rg.InputError, match="one of the inputs"):
        rg.write({f"{scheme}://{os.path.realpath('z.tif')}": slope})
    assert rg.write({f"{scheme}://{os.path.realpath('s.tif')}": slope})[0].path.is_file()


@pytest.mark.parametrize("by_pixel", [0, 1])
def test_gmt_grids_new_and_old(by_pixel):
    surface, edge = degrees(seabed((3, 4)), west=140, north=10, dx=1), 0.5 * by_pixel
    axes = {
        "x": ("x", surface.x.data, {"long_name": "longitude"}),
        "y": ("y", surface.y.data[::-1], {"long_name": "latitude"}),
    }
    xr.Dataset({"z": (("y", "x"), surface.data[::-1])}, axes, {"node_offset": by_pixel}).to_netcdf(
        "new.grd", engine="netcdf4"
    )
    old = {
        "x_range": ("side", [140.5 - edge, 143.5 + edge], {"units": "degrees_east"}),
        "y_range": ("side", [7.5 - edge, 9.5 + edge]),
        "spacing": ("side", [1.0, 1]),
        "dimension": ("side", [4, 3]),
        "z": ("xysize", surface.data.ravel(), {"node_offset": by_pixel}),
    }
    xr.Dataset(old).to_netcdf("old.grd", format="NETCDF3_CLASSIC")
    for name in ("new.grd", "old.grd"):
        assert_array_equal(rg.open_raster(name), surface)
        assert rg.open_raster(name).rio.bounds() == (140, 7, 144, 10)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "packing",
    [{}, {"_FillValue": -999.5}, {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -999}],
)
def test_zarr(version, packing):
    sst = degrees(sea(9, (8, 7), gaps=0.1), units="degC")
    sst[:4, :3] = nan
    lat_lon(sst[:, ::-1]).to_zarr(
        "store",
        zarr_format=version,
        consolidated=False,
        encoding={"sst": {"chunks": (4, 5, 3), **packing}},
    )
    opened = rg.open_raster("store")
    assert_allclose(streamed(opened), sst, rtol=1e-7)
    assert_array_equal(opened.time, sst.time)
    assert opened.units == "degC"


def test_zarr_in_shards_and_without_named_dimensions():
    sst = degrees(sea(9, (8, 7), gaps=0.1), units="degC")
    layout = {"sst": {"chunks": (2, 4, 3), "shards": (4, 8, 6)}}
    lat_lon(sst).to_zarr("store", zarr_format=3, consolidated=False, encoding=layout)
    assert_allclose(streamed(rg.open_raster("store")), sst, rtol=1e-7)
    pytest.importorskip("zarr").open_group("store").create_array("bare", shape=(3, 3), dtype="f4")
    with pytest.raises(rg.InputError, match="'bare' does not name its dimensions"):
        rg.open_raster("store")


@given(st.integers(1, 19), st.integers(1, 24), st.integers(0, 3), st.integers(9, 600))
def test_a_folder_of_tiles_is_one_mosaic_without_seams(row, column, overlap, cells):
    surface = raster(seabed((20, 25)))
    Path("tiles").mkdir(exist_ok=True)
    whole = surface.rio.write_transform()
    whole[: row + overlap, : column + overlap].rio.to_raster("tiles/b_20200101.tif")
    whole[:row, column:].rio.to_raster("tiles/a_20210505.tif")
    whole[row:, column:].rio.to_raster("tiles/c.tif")
    expected = surface.copy()
    expected[row + overlap :, :column] = nan
    with tiles_of(cells):
        assert_array_equal(streamed(rg.slope(rg.open_raster("tiles"))), rg.slope(expected))


def test_tiles_that_disagree_or_do_not_line_up():
    raster([[1.0, 2]] * 2).rio.to_raster("a.tif")
    raster([[5.0, 6]] * 2, west=500_010).rio.to_raster("b.tif")
    with pytest.raises(rg.InputError, match=r"a\.tif and .*b\.tif, with different values"):
        rg.open_raster("*.tif").compute()
    assert [
        rg.open_raster("*.tif", overlap=x)[0].to_numpy().tolist() for x in ("first", "last")
    ] == [[1, 2, 6], [1, 5, 6]]
    raster([[5.0, 6]] * 2, west=500_015).rio.to_raster("b.tif")
    with pytest.raises(rg.InputError, match="line up"):
        rg.open_raster("*.tif")


def test_daily_tiles_on_both_sides_of_180():
    sst = degrees(sea(2, (2, 4)), west=178, dx=1)
    for day in (0, 1):
        lat_lon(sst[day : day + 1, :, :2]).to_netcdf(f"west{day}.nc")
        east = sst[day : day + 1, :, 2:]
        lat_lon(east.assign_coords(x=east.x - 360)).to_netcdf(f"east{day}.nc")
    assert_allclose(rg.open_raster("*.nc"), sst, rtol=1e-7)


def test_a_table_of_dates_is_a_site():
    table = pd.DataFrame(
        {"Date": pd.date_range("2020-01-01", periods=90).strftime("%d/%m/%Y"), "temp": 31}
    )
    table.drop(index=5).iloc[::-1].to_csv("t.csv", sep=";", index=False)
    dhw = rg.dhw(rg.open_raster("t.csv"), 29)
    assert dhw.to_numpy().ravel().tolist() == [24] * 7
    assert rg.sample(
        points([-80, 145], [25, -14], date=["2020-03-25"] * 2), [dhw]
    ).dhw.tolist() == [24, 24]
    table.assign(lon=145.425, lat=-14.675, salt=35).to_csv("t.csv", index=False)
    with pytest.raises(rg.InputError, match="Choose from: temp, salt"):
        rg.open_raster("t.csv")
    assert_allclose(
        rg.open_raster("t.csv", variable="temp").rio.bounds(), [145.4, -14.7, 145.45, -14.65]
    )
    assert rg.open_raster("t.csv", variable="temp", site=[10, 20]).x.item() == 10


@pytest.mark.parametrize(
    "names",
    [
        [
            "analysed_sst",
            "analysis_error",
            "mask",
            "sea_ice_fraction",
            "dt_1km_data",
            "sst_anomaly",
        ],
        ["sst", "anom", "err", "ice"],
        ["elevation", "tid"],
    ],
)
def test_a_products_main_variable_is_evident(names):
    xr.merge([lat_lon(degrees(sea(1, (2, 2))), name) for name in names[::-1]]).to_netcdf("a.nc")
    assert rg.open_raster("a.nc").name == names[0]


@pytest.mark.parametrize(("calendar", "length"), [("noleap", 365), ("360_day", 360)])
def test_model_calendars_count_their_own_days(calendar, length, caplog):
    values = np.random.default_rng(0).choice([28, 31], 3 * length)
    sst = degrees(np.tile(values[:, None, None], (1, 2, 2)))
    sst["time"] = xr.date_range(
        "2019-01-01", periods=values.size, calendar=calendar, use_cftime=True
    )
    lat_lon(sst).to_netcdf("a.nc")
    expected = np.convolve(values == 31, np.ones(84), "valid") * 2 / 7
    for source in (sst, rg.open_raster("a.nc"), rg.open_raster("a.nc") + 0):
        dhw = rg.dhw(source, 29)
        assert_allclose(dhw[:, 0, 0], expected, rtol=1e-6)
        sums = rg.aggregate(source, how="sum", by="year")[:, 0, 0]
        assert_array_equal(sums, values.reshape(3, -1).sum(axis=1))
    assert not caplog.text


@pytest.mark.parametrize(
    ("units", "calendar", "step"), [("days", "360_day", 30), ("months", "standard", 1)]
)
def test_monthly_steps_stay_in_their_months(units, calendar, step):
    dataset = lat_lon(degrees(sea(5, (2, 2))))
    dataset["time"] = (
        "time",
        step * np.arange(5),
        {"units": f"{units} since 2020-01-01", "calendar": calendar},
    )
    dataset.to_netcdf("a.nc")
    opened = rg.open_raster("a.nc")
    assert (opened.time.dt.month.to_numpy().tolist(), opened.period[0]) == (
        [1, 2, 3, 4, 5],
        "month",
    )
    with pytest.raises(rg.InputError, match="sums daily values"):
        rg.dhw(opened, 29)


def test_coordinates_that_are_not_named_after_their_dimensions():
    sst = degrees(sea(2, (3, 4)))
    coords = {
        "latitude": ("j", sst.y.data),
        "longitude": ("i", sst.x.data),
        "when": ("n", sst.time.data),
    }
    array = xr.DataArray(sst.data, coords, ("n", "j", "i"), "sst")
    array.to_netcdf("a.nc")
    for source in (array, rg.open_raster("a.nc")):
        assert_array_equal(rg.hotspot(source, 29), rg.hotspot(sst, 29))


def warped_model():
    """A rotated, bent grid across 180°, of a field that is linear in longitude and latitude."""
    j, i = np.mgrid[:40, :50]
    lon, lat = 175 + 0.2 * i + 0.06 * j, -22 + 0.2 * j - 0.05 * i + 0.0005 * i**2
    coords = {"nav_lon": (("y", "x"), (lon + 180) % 360 - 180), "nav_lat": (("y", "x"), lat)}
    return xr.DataArray(25 + 0.1 * (lon - 180) + 0.2 * (lat + 20), coords, ("y", "x"), "tos")


def test_a_curvilinear_grid_goes_through_regrid_and_sample():
    warped_model().to_netcdf("model.nc")
    like = degrees(np.zeros((30, 40)), west=178, north=-17, dx=0.1)
    expected = 25 + 0.2 * (like.y + 20) + 0.1 * (like.x - 180)
    for model in (warped_model(), rg.open_raster("model.nc")):
        with tiles_of(100):
            assert_allclose(streamed(rg.regrid(model, like=like)), expected, atol=2e-4)
        coarse = rg.regrid(rg.hotspot(model, 0), like=like.coarsen(x=10, y=10).mean())
        assert_allclose(coarse, expected.coarsen(x=10, y=10).mean(), atol=0.01)
        assert_allclose(
            rg.sample(points([-179, 170], [-19, -19]), [model]).tos, [25.3, nan], atol=2e-4
        )
        for refused in (rg.slope, lambda x: rg.write({"a.tif": x})):
            with pytest.raises(rg.InputError, match="with `regrid`"):
                refused(model)


def test_stretched_latitudes_are_a_curvilinear_grid():
    lat = np.degrees(np.arctan(np.sinh(np.linspace(0, 1, 40))))
    model = xr.DataArray(np.tile(lat[:, None], 5), {"lat": lat, "lon": np.arange(5.0)})
    assert rg.sample(points([2], [30]), {"v": model}).v[0] == pytest.approx(30, abs=0.01)


def test_a_repeated_last_column_is_dropped():
    heights = seabed((18, 36), holes=0) * 1000
    repeated = degrees(np.hstack([heights, heights[:, :1]]), west=20, north=90, dx=10)
    assert_array_equal(rg.slope(repeated), rg.slope(repeated[:, :36]))


def test_depths_in_kilometres_on_axes_in_kilometres():
    surface = raster(seabed((6, 6)), dx=100)
    model = (-surface / 1000).assign_attrs(units="km", positive="down")
    model = model.assign_coords({x: (x, model[x].data / 1000, {"units": "km"}) for x in "xy"})
    model.rio.write_crs(UTM).to_dataset(name="h").to_netcdf("a.nc")
    for operation in (rg.slope, rg.aspect):
        assert_allclose(operation(rg.open_raster("a.nc")), operation(surface), atol=0.01)


def save_tiles(*tiles):
    """Each is (value, crs, attributes), and lies east of the one before."""
    for index, (value, crs, attrs) in enumerate(tiles):
        tile = raster(np.full((2, 2), float(value)), crs, west=500_000 + 20 * index, **attrs)
        tile.rio.to_raster(f"{index}.tif")
    return "*.tif"


@pytest.mark.parametrize(
    ("tiles", "options"),
    [
        ([(-10, f"{UTM}+5714", {}), (10, f"{UTM}+5715", {})], {}),
        ([(-10, UTM, {}), (10, UTM, {"positive": "down"})], {"positive": "up"}),
        (
            [(-10 / 0.3048, UTM, {"units": "ft"}), (-10, UTM, {"units": "m"}), (-10, UTM, {})],
            {"units": "m"},
        ),
    ],
)
def test_tiles_are_brought_to_one_sign_and_unit(tiles, options):
    assert_allclose(rg.open_raster(save_tiles(*tiles), **options), -10, rtol=1e-6)
    for key in options:
        with pytest.raises(rg.InputError, match=f"Give `{key}`"):
            rg.open_raster("*.tif")


def test_what_is_a_mosaic_and_what_is_a_series():
    surveyed = [(1, UTM, {"long_name": f"Depth, surveyed 2019-05-0{day}"}) for day in (1, 2)]
    assert rg.open_raster(save_tiles(*surveyed)).shape == (2, 4)
    raster(np.ones((3, 3))).rio.to_raster("sst_20160101.tiff")
    raster(np.ones((3, 4))).rio.to_raster("sst_20160102.tiff")
    assert rg.open_raster("sst_*").shape == (2, 3, 4)
    raster([[nan, 2], [2, 2]]).rio.to_raster("lidar.tif")
    assert_array_equal(rg.open_raster(["lidar.tif", "0.tif"], overlap="first"), [[1, 2], [2, 2]])
    raster(np.ones((2, 2, 2)), long_name=("20160101_sst", "20160102_sst")).rio.to_raster(
        "bands.tif"
    )
    assert rg.open_raster("bands.tif").time[1] == np.datetime64("2016-01-02")


@pytest.mark.parametrize(
    ("wests", "bounds"),
    [([90, -180, -90, 0], (-180, 180)), ([-180, 90], (90, 270)), ([210, 30, 120], (30, 300))],
)
def test_a_mosaics_longitudes_do_not_depend_on_its_order(wests, bounds):
    for index, west in enumerate(wests):
        degrees(np.ones((2, 3)), west=west, north=30, dx=30).rio.to_raster(f"{index}.tif")
    assert rg.open_raster("*.tif").rio.bounds()[::2] == bounds


def save_times(name, times, units="days since 2016-01-01", variable="sst", **attrs):
    dataset = lat_lon(degrees(sea(len(times), (2, 2))), variable)
    dataset.assign_coords(time=("time", times, {"units": units, **attrs})).to_netcdf(name)
    return name


@pytest.mark.parametrize(
    ("units", "calendar", "first"),
    [
        ("days since 2016-01-01 00:00:00 +10", "standard", "2016-01-01"),
        ("days since 2016-01-01", "gregorian_proleptic", "2016-01-01"),
        ("days since 2299-01-01", "noleap", "2299-01-01"),
        ("days since 0001-01-01", "noleap", "0001-01-01"),
    ],
)
def test_time_zones_and_far_years(units, calendar, first):
    opened = rg.open_raster(save_times("a.nc", [0, 1], units, calendar=calendar))
    assert str(rg.hotspot(opened, 29).time.to_numpy()[0])[:10] == first


def test_files_that_do_not_belong_together_are_refused():
    lat_lon(degrees(sea(1, (2, 2)))).expand_dims(depth=[0.5]).to_netcdf("surface.nc")
    monthly = xr.load_dataset(save_times("month.nc", [15], bounds="b"), decode_times=False)
    monthly.assign(b=(("time", "side"), [[0, 31]])).to_netcdf("month.nc")
    xr.merge([lat_lon(degrees(sea(1, (2, 2))), x) for x in ("sst_anomaly", "num_obs")]).to_netcdf(
        "two.nc"
    )
    for options, message in [
        ({"path": "surface.nc", "level": 30}, r"Give `level`: 0\.5"),
        (
            {"path": [save_times("a.nc", [0]), save_times("b.nc", [1], variable="hotspot")]},
            "'hotspot'",
        ),
        ({"path": ["month.nc", save_times("days.nc", [31, 32])]}, "shorter steps"),
        ({"path": save_times("cut.nc", [0, 9.97e36])}, "never written"),
        ({"path": save_times("hours.nc", [0, 0.5])}, "several times of day"),
        ({"path": "two.nc"}, "Give `variable`"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.open_raster(**options)
    assert rg.open_raster(["a.nc", save_times("noon.nc", [0.5])]).compute().shape == (1, 2, 2)


def test_differently_packed_files_are_saved_as_their_values():
    for day, (scale, offset) in enumerate([(0.0001, 28), (0.01, 0)]):
        packing = {"dtype": "int16", "scale_factor": scale, "add_offset": offset, "_FillValue": -1}
        sst = degrees(np.full((1, 2, 2), 28.0 + 5 * day), start=f"2020-01-0{day + 1}")
        lat_lon(sst).to_netcdf(f"{day}.nc", encoding={"sst": packing})
    rg.write({"sst.tif": rg.open_raster("*.nc")})
    assert read_cog("sst.tif")[:, 0, 0].tolist() == [28, 33]


def test_groups_valid_ranges_in_zarr_and_true_coordinates_over_nominal_ones():
    dataset = lat_lon(degrees([[-999.0, 28]] * 2, valid_min=-2.0))
    dataset.to_netcdf("a.nc", group="ocean")
    dataset.to_zarr("a.zarr", consolidated=False)
    for name in ("a.nc", "a.zarr"):
        assert_array_equal(rg.open_raster(name)[0], [nan, 28])
    nominal = {
        "x": ("x", np.arange(50.0), {"units": "degreeE"}),
        "y": ("y", np.arange(40.0), {"units": "degrees_N"}),
    }
    assert rg.sample(points([-179], [-19]), [warped_model().assign_coords(nominal)]).tos[
        0
    ] == pytest.approx(25.3, abs=1e-3)
