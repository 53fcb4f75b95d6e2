import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import counting_reads, degrees, save_daily, sea, series, streamed, tiles_of


def by_definition(excess, threshold, days):
    counted = np.where(excess < threshold - 1e-9, 0, excess)
    return np.lib.stride_tricks.sliding_window_view(counted, days, axis=0).sum(axis=-1) / 7


@given(
    days=st.integers(1, 40),
    cells=st.integers(1, 30),
    steps=st.integers(1, 50),
    chunks=st.tuples(st.integers(1, 60), st.integers(1, 5), st.integers(1, 5)),
    seed=st.integers(0, 99),
)
def test_degree_weeks_follow_the_definition_for_any_chunking(days, cells, steps, chunks, seed):
    values, mmm = sea(60, (4, 5), seed, gaps=0.004), sea(1, (4, 5), seed + 1, gaps=0.1)[0]
    sst = degrees(values, units="degC")
    for operation, excess, threshold in ((rg.dhw, values - mmm, 1), (rg.dcw, mmm - values, 0)):
        whole = operation(sst, degrees(mmm), days=days).to_numpy()
        assert_allclose(whole, by_definition(excess, threshold, days), atol=1e-5)
        with tiles_of(cells, steps):
            assert_array_equal(operation(sst, degrees(mmm), days=days), whole)
            chunked = sst.chunk(dict(zip(sst.dims, chunks, strict=True)))
            assert_array_equal(streamed(operation(chunked, degrees(mmm), days=days)), whole)


def test_the_first_value_is_on_the_first_full_window():
    result = rg.dhw(series([31] * 14 + [28] * 86), 29)
    assert result.time[0] == np.datetime64("2020-03-24")
    assert result[:15, 0, 0].to_numpy().tolist() == pytest.approx(np.arange(14, -1, -1) * 2 / 7)
    assert result.dims == ("time", "y", "x")
    assert result.chunks is not None


def test_windows_count_calendar_days(caplog):
    sst = series([31] * 84 + [28] * 37)
    result = rg.dhw(sst.drop_isel(time=range(100, 107)), 29)
    assert result[-1, 0, 0] == pytest.approx(47 * 2 / 7)
    assert "2020-04-10 to 2020-04-16: interpolated" in caplog.text


def test_absent_days_are_interpolated_linearly():
    sst = series(30 + 0.01 * np.arange(120))
    with tiles_of(4, 3):
        gappy = streamed(rg.dhw(sst.drop_isel(time=[1, 5, 6, 7, 8, 9, 90]), 29))
    assert_array_equal(gappy, rg.dhw(sst, 29))


def test_a_long_gap_is_nodata_for_the_windows_that_hold_it(caplog):
    result = rg.dhw(series([31] * 300).drop_isel(time=range(100, 108)), 29)
    missing = result.time[result[:, 0, 0].isnull().compute()].to_numpy().astype("M8[D]")
    assert (str(missing[0]), str(missing[-1]), missing.size) == ("2020-04-10", "2020-07-09", 91)
    assert result.max() == result.min() == 24
    assert "more than max_gap" in caplog.text


def test_land_and_missing_cells_are_nodata_not_zero():
    sst = series([31.0] * 200)
    sst[:, 0, 0] = sst[90, 1, 1] = np.nan
    missing = rg.dhw(sst, 29).isnull().sum("time").to_numpy()
    assert missing.tolist() == [[117, 0], [0, 84]]


@pytest.mark.parametrize("zero", [0, 273.15])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_hotspot_of_exactly_one_counts(zero, dtype):
    mmm = np.arange(2400, 3200).reshape(20, 40) / 100
    sst = degrees(np.tile(mmm + 1 + zero, (84, 1, 1)).astype(dtype))
    assert (rg.dhw(sst, degrees(mmm.astype(dtype))) == 12).all()
    assert (rg.dhw(sst - 0.001, degrees(mmm.astype(dtype))) == 0).all()


def test_forty_years_do_not_drift():
    values = np.append(28 + 3 * np.random.default_rng(0).random(14_600), [20] * 84)
    assert streamed(rg.dhw(series(values), 29))[-1, 0, 0] == 0


@pytest.mark.parametrize("units", ["K", "kelvin", "degrees_Kelvin", None])
def test_kelvin_and_celsius_mix(units):
    kelvin = series([304.15] * 84, units=units)
    assert rg.dhw(kelvin, 29).to_numpy().flat[0] == 24
    assert rg.dhw(series([31] * 84), 302.15).to_numpy().flat[0] == 24
    assert (rg.hotspot(kelvin, 31.25) == -0.25).all()


@pytest.mark.parametrize(
    "units", ["°C", "℃", "deg C", "degrees_Celsius", "degrees Celcius", "Celsius degree"]
)
def test_celsius_in_any_spelling(units):
    assert (rg.hotspot(series([31], units=units), 29) == 2).all()


def test_the_threshold_may_be_a_raster():
    result = rg.dhw(series([30.5] * 84), 29, threshold=degrees([[1, 2], [1.5, np.nan]]))
    assert_array_equal(result[0], [[18, 0], [18, np.nan]])


def test_a_larger_baseline_in_another_longitude_convention_is_cut_to_fit():
    mmm = degrees(np.arange(360.0)[None].repeat(180, 0) / 100 + 25, west=0, north=90, dx=1)
    sst = degrees(np.full((2, 2, 2), 30.0), west=-1, north=10, dx=1)
    assert_allclose(rg.hotspot(sst, mmm)[0, 0], [1.41, 5], atol=1e-6)


def test_float32_coordinates_match_float64_ones():
    mmm = degrees(np.full((40, 40), 29.0))
    sst = degrees(np.full((1, 40, 40), 30.0))
    sst = sst.assign_coords(x=sst.x.astype("float32"), y=sst.y.astype("float32"))
    assert rg.hotspot(sst, mmm).sum() == 1600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rg.dhw(series([31] * 30), 29), "the 83 before it"),
        (lambda: rg.dhw(series([31] * 200)[::7], 29), "7 days apart"),
        (lambda: rg.dhw(series([31] * 90)[0], 29), "no dates"),
        (lambda: rg.dhw(series([31] * 90, units="m"), 29), "must be a temperature"),
        (lambda: rg.dhw(series([31] * 90), 84), "outside the -5 to 50"),
        (lambda: rg.dhw(series([31] * 90), series([29] * 5)), "must be static"),
        (lambda: rg.dhw(series([31] * 90), degrees([[29, 29]] * 2, dx=0.05)), "different grids"),
        (lambda: rg.dhw(series([31] * 90), 29, days=0), "`days` must be from 1"),
        (lambda: rg.dhw(series([31] * 90)[[0, 0, *range(1, 90)]], 29), "2020-01-01 more than once"),
        (lambda: rg.dhw(series([31] * 90, units="K"), 29).compute(), "give `units: degC`"),
        (lambda: rg.dcw(series([304] * 90), 29).compute(), "give `units: K`"),
        (lambda: rg.hotspot(series([-999] * 2), 29).compute(), "give it as `nodata`"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rg.InputError, match=message):
        call()


@pytest.fixture(scope="module")
def daily_files(tmp_path_factory):
    return save_daily(degrees(sea(130, (6, 8))), tmp_path_factory.mktemp("daily"))


def test_each_file_is_decoded_once_however_many_outputs_use_it(daily_files):
    sst = rg.open_raster(daily_files)
    dhw = rg.dhw(sst, 29)
    peak = rg.aggregate(dhw, how="max")
    fine = degrees(np.zeros((60, 80)), dx=0.001)
    outputs = {
        "dhw.tif": dhw,
        "peak.tif": peak,
        "april.tif": rg.aggregate(rg.dcw(sst, 29, days=30), how="max", by="month"),
        "day.tif": rg.select(rg.hotspot(sst, 29), time="2020-02-02"),
        "fine.tif": rg.regrid(peak, like=fine),
    }
    with tiles_of(200), counting_reads() as reads:
        rg.write(outputs)
    assert list(reads.values()) == [48] * 130


def test_one_day_reads_84_days(daily_files):
    with counting_reads() as reads:
        rg.write({"day.tif": rg.select(rg.dhw(rg.open_raster(daily_files), 29), time="2020-04-01")})
    assert sorted(reads) == [f"{x.date()}.nc" for x in pd.date_range(end="2020-04-01", periods=84)]


def test_building_operations_reads_nothing(daily_files):
    with counting_reads() as reads:
        rg.aggregate(rg.dhw(rg.open_raster(daily_files), 29), how="max")
    assert not reads
