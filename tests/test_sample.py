import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import (
    UTM,
    counting_reads,
    degrees,
    points,
    raster,
    save_daily,
    sea,
    seabed,
    series,
    tiles_of,
)

nan = np.nan


@given(
    st.integers(0, 99),
    st.integers(1, 50),
    st.integers(1, 30),
    st.sampled_from(["bilinear", "nearest"]),
)
def test_values_equal_xarrays_interpolation_for_any_tiles(seed, cells, steps, method):
    rng = np.random.default_rng(seed)
    dhw = rg.dhw(degrees(sea(100, (7, 9), seed)), 29, days=20)
    x, y = rng.uniform(145.006, 145.084, 12), rng.uniform(-14.064, -14.006, 12)
    dates = rng.choice(dhw.time.to_numpy(), 12)
    whole = dhw.compute()
    expected = [
        whole.sel(time=t).interp(x=a, y=b, method=method.replace("bi", ""))
        for a, b, t in zip(x, y, dates, strict=True)
    ]
    with tiles_of(cells, steps):
        assert_allclose(
            rg.sample(points(x, y, date=dates), [dhw], method=method).dhw, expected, atol=1e-5
        )


def test_dates_match_by_calendar_day_or_period(caplog):
    daily = series(np.arange(400.0))
    daily["time"] = daily.time + np.timedelta64(12, "h")
    dates = ["2020-01-03 01:00", "2020-12-31", "2023-01-03", None]
    table = pd.DataFrame({"lon": 145.01, "lat": -14.01, "date": dates})
    result = rg.sample(table, {"day": daily, "peak": rg.aggregate(daily, how="max", by="year")})
    assert_array_equal(result[["day", "peak"]].T, [[2, 365, nan, nan], [365, 365, nan, nan]])
    assert "1 without a date, 1 on a date that it lacks" in caplog.text


def test_a_point_on_land_reaches_the_nearest_water_within_a_limit(caplog):
    coast = raster([[5, nan, nan, nan, nan, nan]] * 3)
    table = points(500_000 + np.array([9, 12, 24, 26, 99]), [8_399_985] * 5, UTM)
    result = rg.sample(table, {"z": coast})
    assert_array_equal(result.z, [5, 5, 5, nan, nan])
    assert_array_equal(result.z_distance_m, [0, 7, 19, nan, nan])
    assert "1 outside the raster, 1 with only nodata within 20 m" in caplog.text
    assert rg.sample(table, {"z": coast}, max_distance=0).z.count() == 1
    assert rg.sample(table, {"z": coast}, max_distance="1 km").z.count() == 4


def test_longitudes_in_either_convention():
    values = np.tile(np.arange(360.0), (180, 1))
    table = points([-157.5, 202.5, 0, -0.25], [21] * 4)
    assert rg.sample(table, {"v": degrees(values, west=0, north=90, dx=1)}).v.tolist() == [
        202,
        202,
        179.5,
        269.25,
    ]


def test_a_model_sees_the_same_value_in_training_and_on_the_map():
    sst = degrees(seabed((12, 12), holes=0.4), west=146.99, north=-14.46, dx=0.004)
    like = raster(np.zeros((30, 30)), dx=100)
    x, y = (each.ravel() for each in np.meshgrid(like.x, like.y))
    table = rg.sample(points(x, y, UTM), {"sst": sst}, max_distance=350)
    model = rg.fit(table.assign(same=table.sst), method="glm", response="same", predictors=["sst"])
    assert 0 < table.sst.isna().sum() < 200
    assert_allclose(
        rg.predict(model, {"sst": sst}, like=like).to_numpy().ravel(), table.sst, atol=1e-3
    )


def test_only_the_surveys_dates_are_read(tmp_path):
    dhw = rg.dhw(rg.open_raster(save_daily(degrees(sea(40, (4, 4))), tmp_path)), 29, days=5)
    with counting_reads() as reads:
        rg.sample(points([145.02] * 2, [-14.02] * 2, date=["2020-01-10", "2020-02-01"]), [dhw])
    assert len(reads) == 10


def test_only_the_surveys_tiles_are_read():
    raster(np.zeros((2048, 2048), "float32")).rio.to_raster("z.tif", tiled=True)
    with counting_reads() as reads:
        rg.sample(points([500_100], [8_399_900], UTM), [rg.slope(rg.open_raster("z.tif"))])
    assert reads == {"z.tif": 512 * 512}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (points([25], [-80]), "look swapped"),
        (points([0], [0]), "No point lies on 'z'"),
        (points([-80], [25], z=[1]), "already has a column 'z'"),
        (pd.DataFrame({"a": [1]}), "no coordinates"),
    ],
)
def test_bad_points_are_refused(table, message):
    with pytest.raises(rg.InputError, match=message):
        rg.sample(table, {"z": degrees(np.ones((4, 4)), west=-82, north=27, dx=1)})


def test_every_florida_survey_finds_water_on_oisst(data):
    surveys = rg.open_table(data / "surveys/florida_frrp.csv")
    sst = rg.open_raster(data / "sst/oisst-avhrr-v02r01.20220913.nc", variable="sst")
    assert rg.sample(surveys, [rg.select(sst, time="latest")]).sst.between(29, 32).all()


def test_spacing_alone_does_not_make_steps_into_calendar_years():
    daily, table = series(np.arange(1100.0)), points([145.01], [-14.01], date=["2021-08-10"])
    monthly = rg.aggregate(daily, how="max", by="month")
    rasters = {
        "seasons": daily.resample(time="YS-JUL").max(),
        "januaries": monthly[::12],
        "two_days": rg.hotspot(daily / 100, 0)[[366, 731]],
        "years": monthly.resample(time="YS").max(),
        "months": daily.resample(time="ME").max(),
    }
    assert_array_equal(rg.sample(table, rasters)[list(rasters)].iloc[0], [nan, nan, nan, 730, 608])
