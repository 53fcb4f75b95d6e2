"""Every real file opens, with a value or a count that is known from elsewhere."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, points


def test_geotiffs_read_as_gdal_reads_them(data):
    for path in data.glob("*/*.tif"):
        with rasterio.open(path) as file:
            band = 7 if "climatology" in path.name else None
            theirs = file.read(band, masked=True).astype("float32").filled(np.nan)
            ours = rg.open_raster(path, band=band)
            assert_array_equal(ours.squeeze(), theirs.squeeze())
            assert_allclose(ours.rio.transform(), file.transform, rtol=1e-6)


@pytest.mark.parametrize(
    ("pattern", "name", "period", "first"),
    [
        ("sst/mur_25km*", "analysed_sst", "day", "2018-12-31"),
        ("sst/mur_1km*", "analysed_sst", "day", "2016-01-01"),
        ("sst/oisst*", "sst", "day", "2022-09-13"),
        ("sst/crw_monthly*", "sea_surface_temperature", "month", "2022-01"),
        ("sst/nemo*", "tos", "month", "2015-01"),
        ("sst/tampa*", "tampa_bay_crw_sst_2024-2025", "day", "2024-04-05"),
        ("sst/lizard_island_oisst*", "sst_degC", "day", "1981-09-15"),
        ("environment/oahu*", "chlor_a", "month", "1998-01"),
        ("environment/philippines*_thetao.nc", "thetao_mean", "day", "2000-01-01"),
    ],
)
def test_products_open_with_only_a_path(data, pattern, name, period, first):
    opened = rg.open_raster(data / pattern)
    assert (opened.name, opened.period[0]) == (name, period)
    assert str(opened.time[0].to_numpy()).startswith(first)
    assert opened.notnull().any()


def test_a_bio_oracle_decade_is_a_static_layer(data):
    for path in data.glob("environment/philippines*.nc"):
        with xr.open_dataarray(path) as theirs:
            ours = rg.select(rg.open_raster(path), time="2010")
            assert_allclose(ours, theirs[1].sortby("latitude", ascending=False), rtol=1e-7)


def test_a_choice_that_is_not_evident_is_listed(data):
    with pytest.raises(rg.InputError, match=r"Give `variable`.*CRW_DHW.*CRW_SST"):
        rg.open_raster(data / "sst/lizard_island_crw_2010-2025.nc")


def test_a_sites_csv_gives_noaas_dhw(data):
    path = data / "sst/la_parguera_crw_2003-2024.csv"
    dhw = rg.dhw(rg.open_raster(path, variable="SST"), 28.78)
    assert_allclose(dhw.to_numpy().ravel(), pd.read_csv(path).DHW[83:], atol=0.005)
    keys = rg.open_raster(data / "sst/florida_keys_mean_sst_2003-2023.csv", variable="mean")
    assert keys[0, 0, 0] == np.float32(22.696747141041904)


def test_nemo_keeps_its_values_at_its_own_cells_and_covers_the_tropics(data):
    path = data / "sst/nemo_1m_20150101-20150201_grid-T.nc"
    model = rg.select(rg.open_raster(path), time="latest")
    with xr.open_dataset(path, decode_times=False) as theirs:
        cells = theirs.isel(y=slice(60, 260, 9), x=slice(0, None, 7))
        lon, lat, tos = (cells[name].to_numpy().ravel() for name in ("nav_lon", "nav_lat", "tos"))
    assert_allclose(rg.sample(points(lon, lat), [model], max_distance=0).tos, tos, atol=1e-3)
    pacific = rg.regrid(model, like=degrees(np.zeros((16, 200)), west=160, north=4, dx=0.5))
    assert 22 < pacific.min(skipna=False) < pacific.max() < 32


def test_etopo20_wraps_and_the_aleutians_cross_180(data):
    relief = rg.open_raster(data / "seabed/etopo20.cdf")
    assert relief.shape == (540, 1080)
    table = rg.sample(
        points([87, 10, -179], [30, -30, 55]),
        {"a": relief, "b": rg.open_raster(data / "seabed/aleutians_etopo.tif")},
    )
    assert table.a[0] > 4000 and table.a[1] < -4000
    assert table.a[2] == pytest.approx(table.b[2], abs=100)


@pytest.mark.parametrize(
    ("name", "rows", "unplaced", "time"),
    [
        ("florida_frrp", 2394, 0, "Date"),
        ("bcodmo_773466_9665rows", 9665, 0, "Date"),
        ("bcodmo_773466_12col_semicolon", 15600, 0, "Date_Year"),
        ("ncrmp_pacific_presence", 1810, 2, "DATE_"),
        ("ncrmp_pacific_cover", 7115, 10, "DATE_"),
    ],
)
def test_surveys_open_with_only_a_path(data, name, rows, unplaced, time):
    table = rg.open_table(data / f"surveys/{name}.csv")
    assert (len(table), table.geometry.isna().sum(), table.attrs["time"]) == (rows, unplaced, time)
    theirs = pd.read_csv(
        data / f"surveys/{name}.csv", sep=";" if "semi" in name else ",", na_values="nd"
    )
    for column in theirs.select_dtypes("number"):
        assert_allclose(table[column], theirs[column], rtol=1e-12)


def test_month_first_dates_agree_with_the_files_own_second_column(data):
    table = rg.open_table(data / "surveys/bcodmo_773466_9665rows.csv")
    assert_array_equal(table.Date.dt.strftime("%Y%m%d").astype(int), table.Date2)


def test_a_zone_dictionary_opens_and_a_broken_one_does_not(data):
    assert rg.open_table(data / "btm/fagatelebay.csv").shape == (11, 10)
    with pytest.raises(rg.InputError, match=r"Line 4 of .* has 9 values"):
        rg.open_table(data / "btm/missing_comma_zone.csv")
