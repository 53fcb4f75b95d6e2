import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import degrees, sea, series, streamed, tiles_of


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
