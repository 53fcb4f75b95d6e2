import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, points, sea, seasonal_sea, series, streamed, tiles_of, windows


@given(
    how=st.sampled_from(["max", "min", "mean", "sum"]),
    by=st.sampled_from([("week", "W"), ("month", "MS"), ("year", "YS")]),
    cells=st.integers(1, 12),
    steps=st.integers(1, 100),
)
def test_aggregates_equal_xarrays_for_any_chunking(how, by, cells, steps):
    sst = degrees(sea(400, (2, 3), gaps=0.02), start="2019-12-20")
    whole = rg.aggregate(sst, how=how, by=by[0], min_coverage=0).to_numpy()
    groups = sst.resample(time=by[1])
    assert_allclose(whole, getattr(groups, how)().where(groups.count() > 0), rtol=1e-6)
    with tiles_of(cells, steps):
        assert_array_equal(streamed(rg.aggregate(sst, how=how, by=by[0], min_coverage=0)), whole)


def test_a_partly_covered_period_is_left_out_and_named(caplog):
    dhw = rg.dhw(series([31] * 731), 29)
    assert rg.aggregate(dhw, how="max", by="year").time.dt.year.to_numpy().tolist() == [2021]
    assert "2020 (283 of 366 days)" in caplog.text
    assert rg.aggregate(dhw, how="max", by="year", min_coverage=0.75).sizes["time"] == 2
    with pytest.raises(rg.InputError, match="lower `min_coverage`"):
        rg.aggregate(dhw[:200], how="max", by="year")


def test_a_long_gap_leaves_its_year_out():
    dhw = rg.dhw(series([31] * 1096).drop_isel(time=range(500, 520)), 29)
    assert rg.aggregate(dhw, how="max", by="year").time.dt.year.to_numpy().tolist() == [2022]


def test_a_cell_that_lacks_steps_is_nodata_unless_allowed(caplog):
    sst = series([1.0, 5, 3, 2])
    sst[1, 0, 0] = np.nan
    assert_array_equal(rg.aggregate(sst, how="max"), [[np.nan, 5], [5, 5]])
    assert "lack some steps" in caplog.text
    assert_array_equal(rg.aggregate(sst, how="max", min_coverage=0.75), [[3, 5], [5, 5]])


def test_months_make_years_but_not_weeks():
    monthly = rg.aggregate(series(np.arange(400.0)), how="max", by="month")
    assert rg.aggregate(monthly, how="max", by="year")[:, 0, 0].to_numpy().tolist() == [365]
    with pytest.raises(rg.InputError, match="do not fit into weeks"):
        rg.aggregate(monthly, how="max", by="week")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2020-01-03", 2),
        (datetime.date(2020, 1, 3), 2),
        ("latest", 99),
        ("2020-W02", list(range(5, 12))),
        ("2020-02", list(range(31, 60))),
        (["2020-03-30", "2020-04"], list(range(89, 100))),
        ("2019/2020-01-02", [0, 1]),
    ],
)
def test_select(time, expected):
    sst = series(np.arange(100.0))
    sst["time"] = sst.time + np.timedelta64(12, "h")
    assert rg.select(sst, time=time)[..., 0, 0].to_numpy().tolist() == expected


def test_selected_years_can_be_compared_and_name_their_files():
    yearly = rg.aggregate(series(np.arange(731.0)), how="max", by="year")
    years = {"a": rg.select(yearly, time=2020), "b": rg.select(yearly, time="2021")}
    assert (rg.calc("b - a", inputs=years) == 365).all()
    assert str(rg.write({"{time}.tif": years["b"]})[0].path) == "2021.tif"


@pytest.mark.parametrize(
    ("time", "message"), [("2031", "no step in 2031"), ("03/04/2020", "Write 2016")]
)
def test_select_refuses(time, message):
    with pytest.raises(rg.InputError, match=message):
        rg.select(series([1, 2]), time=time)


def test_a_period_without_any_step_is_named_too(caplog):
    rg.aggregate(series(np.arange(91.0)).drop_isel(time=range(31, 60)), how="max", by="month")
    assert "2020-02 (0 of 29 days)" in caplog.text


STATISTICS = {
    "max": ({}, np.nanmax),
    "min": ({}, np.nanmin),
    "mean": ({}, np.nanmean),
    "sum": ({}, np.nansum),
    "std": ({}, lambda x, axis: np.nanstd(x, axis, ddof=1)),
    "median": ({}, np.nanmedian),
    "percentile": ({"percentile": 90}, lambda x, axis: np.nanpercentile(x, 90, axis)),
    "count_above": ({"level": 29.3}, lambda x, axis: (x > 29.3).sum(axis)),
}


@pytest.mark.parametrize("how", STATISTICS)
@pytest.mark.parametrize(
    ("period", "key"),
    [
        ({"by": "quarter"}, lambda x: x.year * 4 + x.quarter),
        ({"by": "quarter", "year_start": 12}, lambda x: (x.year * 12 + x.month) // 3),
        ({"by": "year", "year_start": 7}, lambda x: x.year + (x.month >= 7)),
        ({"by": "month_of_year"}, lambda x: x.month),
        (
            {"by": "year", "months": [12, 1, 2]},
            lambda x: (x.year + (x.month == 12)) * x.month.isin([12, 1, 2]),
        ),
        ({"months": [7, 8, 9]}, lambda x: 1 * x.month.isin([7, 8, 9])),
    ],
)
def test_every_statistic_by_every_period(how, period, key):
    sst, (options, function) = degrees(sea(800, (2, 3), gaps=0.02)), STATISTICS[how]
    keys = np.asarray(key(sst.indexes["time"]))
    expected = [
        function(sst.to_numpy()[keys == each], axis=0) for each in np.unique(keys[keys > 0])
    ]
    with tiles_of(4, steps=25):
        found = streamed(rg.aggregate(sst, how=how, min_coverage=0, **period, **options))
    assert_allclose(found.reshape(-1, 2, 3), expected, rtol=1e-5)


def test_a_southern_summer_is_one_event():
    dates = pd.date_range("2015-01-01", "2017-12-31")
    dhw = rg.dhw(
        series(np.where((dates >= "2015-12-01") & (dates < "2016-02-09"), 31, 27), "2015"), 29
    )
    assert_allclose(
        rg.aggregate(dhw, how="max", by="year", min_coverage=0)[:2, 0, 0], [8.857, 20], atol=1e-3
    )
    seasons = rg.aggregate(dhw, how="max", by="year", year_start=7)
    assert seasons[:, 0, 0].to_numpy().tolist() == [20, 0]
    assert [str(x.path) for x in rg.write({"{time}.tif": seasons})] == [
        "2015-07--2016-06.tif",
        "2016-07--2017-06.tif",
    ]
    assert rg.select(rg.open_raster("*.tif"), time="2016-03")[0, 0] == 20
    when = {x: rg.aggregate(dhw, how=x, by="year", year_start=7) for x in ("peak_date", "peak_day")}
    surveys = rg.sample(points([145.01] * 2, [-14.01] * 2, date=["2016-05-01", "2017-05-01"]), when)
    assert surveys.peak_date[0] == pd.Timestamp("2016-02-08")
    assert surveys.peak_day[0] == 184 + 39
    assert surveys[["peak_date", "peak_day"]].iloc[1].isna().all()


def test_the_peaks_date_equals_xarrays():
    sst = degrees(sea(300, (4, 5), gaps=0.02))
    with tiles_of(6, steps=7):
        days = streamed(rg.aggregate(sst, how="peak_date", min_coverage=0.5))
    assert_array_equal(days.astype(int).astype("M8[D]"), sst.idxmax("time"))


@given(
    how=st.sampled_from(list(STATISTICS)),
    window=st.integers(3, 40),
    cells=st.integers(1, 12),
    steps=st.integers(1, 60),
    coverage=st.sampled_from([1, 0.6]),
)
def test_rolling_equals_numpy_for_any_chunking(how, window, cells, steps, coverage):
    values, (options, function) = sea(90, (2, 3), gaps=0.02), STATISTICS[how]
    rolled = rg.rolling(degrees(values), how=how, window=window, min_coverage=coverage, **options)
    each = windows(values, window)
    expected = np.where(
        (~np.isnan(each)).mean(axis=-1) >= coverage, function(each, axis=-1), np.nan
    )
    assert_allclose(whole := rolled.to_numpy(), expected, rtol=1e-6, atol=1e-5)
    with tiles_of(cells, steps):
        assert_array_equal(streamed(rolled), whole)
        assert_array_equal(
            streamed(rg.select(rolled, time="2020-03-02")), rolled.sel(time="2020-03-02")
        )


def test_a_rolling_window_counts_the_calendar():
    ramp = series(np.arange(60.0))
    assert_array_equal(rg.rolling(ramp.drop_isel(time=[9, 10]), how="mean", window=7), ramp[3:-3])
    holed = rg.rolling(ramp.drop_isel(time=range(20, 30)), how="mean", window=7)
    assert np.flatnonzero(np.isnan(holed[:, 0, 0])).tolist() == list(range(14, 30))
    monthly = rg.aggregate(series(np.ones(182)), how="sum", by="month").drop_isel(time=2)
    assert_array_equal(
        rg.rolling(monthly, how="sum", window=2)[:, 0, 0], [60, np.nan, np.nan, 61, 61]
    )


def test_each_cells_warmest_month():
    sst, light = seasonal_sea(2001, 2003), seasonal_sea(2001, 2003, seed=1)
    warmth, values = (
        x.resample(time="MS").mean().to_numpy().reshape(3, 12, 2, 3) for x in (sst, light)
    )
    own = warmth.argmax(axis=1)
    usual = np.broadcast_to(warmth.mean(axis=0).argmax(axis=0), (3, 2, 3))
    assert np.unique(usual).size > 2
    assert (own != usual).any()
    for decider, month in ((sst, own), (rg.climatology(sst, years=(2001, 2003)), usual)):
        found = streamed(rg.select(light, time="warmest_month", sst=decider))
        assert_allclose(found, np.take_along_axis(values, month[:, None], 1)[:, 0], rtol=1e-6)
    assert_allclose(rg.select(sst, time="warmest_month"), warmth.max(axis=1), rtol=1e-6)


def test_sample_with_a_lag_or_a_window():
    ramp, static = series(np.arange(100.0)), degrees(np.ones((2, 2)))
    surveys = points([145.01] * 3, [-14.01] * 3, date=["2020-01-03", "2020-02-10", "2020-04-12"])

    def read(raster=ramp, **options):
        found = rg.sample(surveys, {"v": raster, "static": static}, **options)
        assert (found.static == 1).all()
        return found.v

    assert_array_equal(read(lag=3), [np.nan, 37, 99])
    assert_array_equal(read(window=7), [np.nan, 37, np.nan])
    assert_array_equal(read(window=10, lag=5, how="min"), [np.nan, 26, 88])
    assert_array_equal(read(window=30, how="count_above", level=35), [np.nan, 5, np.nan])
    assert_array_equal(read(rg.aggregate(ramp, how="max", by="month"), lag=1), [np.nan, 30, 90])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rg.aggregate(x, how="percentile"), "needs `percentile`"),
        (lambda x: rg.aggregate(x, how="percentile", percentile=900), "from 0 to 100"),
        (lambda x: rg.aggregate(x, how="count_above"), "needs `level`"),
        (lambda x: rg.aggregate(x, how="max", level=4), "does not apply to max"),
        (lambda x: rg.aggregate(x, how="max", months=[0, 1]), "from 1 to 12"),
        (lambda x: rg.aggregate(x, how="max", months=7), "none in those `months`"),
        (lambda x: rg.aggregate(x, how="max", year_start=7), "needs `by`"),
        (lambda x: rg.aggregate(x.assign_attrs(units="K"), how="count_above", level=30), "303.15"),
        (lambda x: rg.aggregate(x.drop_isel(time=range(9, 30)), how="max"), "79 of 100 days"),
        (lambda x: rg.rolling(x, how="max", window=0), "from 1 to 3660"),
        (lambda x: rg.rolling(x, how="max", window=200), "199 before it"),
        (lambda x: rg.rolling(x[::3], how="max", window=2), "3 days apart"),
        (lambda x: rg.select(x, time="2020", sst=x), "only to `time: warmest_month`"),
        (lambda x: rg.select(x, time="warmest_month"), "covers no whole period"),
        (lambda x: rg.sample(points([145], [-14]), {"v": x[0]}, lag=1), "all have one period"),
        (lambda x: rg.sample(points([145], [-14]), {"v": x}, how="max"), "need `window`"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(rg.InputError, match=message):
        call(series(np.arange(100.0)))


def test_a_week_belongs_to_the_year_of_its_thursday():
    weekly = rg.aggregate(series(np.ones(1000), "2019-12-25"), how="max", by="week")
    assert rg.aggregate(weekly, how="sum", by="year")[:, 0, 0].to_numpy().tolist() == [53, 52]
