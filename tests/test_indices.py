import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import points, seasonal_sea, series, streamed, tiles_of, windows


@pytest.fixture(scope="module")
def sst():
    return seasonal_sea(2001, 2006, warming=0.3)


def alerts(hotspots, dhw):
    codes = 2 + np.digitize(dhw.round(2), [4, 8, 12, 16, 20])
    return np.select([hotspots <= 0, hotspots < 1], [0, 1], codes)


def test_alerts_follow_the_definition_through_level_5(sst):
    hotspots = (sst.to_numpy() - 28).round(2)
    daily = alerts(hotspots[83:], windows(hotspots * (hotspots >= 1), 84).sum(axis=-1) / 7)
    assert set(daily.ravel()) == set(range(8))
    with tiles_of(4, steps=30):
        assert_array_equal(streamed(rg.alert_level(sst, 28, days=1)), daily)
        assert_array_equal(streamed(rg.alert_level(sst, 28)), windows(daily, 7).max(axis=-1))


def test_an_alert_is_judged_on_the_dhw_in_hundredths():
    for first, code in ((30.97, 3), (30.96, 2)):  # 3.9957 and 3.9943
        assert rg.alert_level(series([28] * 70 + [first] + [31] * 13), 29, days=1)[0, 0, 0] == code


def test_alerts_equal_noaas_at_lizard_island(data):
    path = data / "sst/lizard_island_crw_2010-2025.nc"
    sst = rg.open_raster(path, variable="CRW_SST")
    mmm = rg.open_raster(data / "sst/lizard_island_mmm.tif")
    for days, name, count in ((1, "CRW_BAA", 5430), (7, "CRW_BAA_7D_MAX", 5424)):
        ours, noaa = rg.alert_level(sst, mmm, days=days), rg.open_raster(path, variable=name)
        shared = np.intersect1d(ours.time, noaa.time)
        assert shared.size == count
        assert_array_equal(
            ours.compute().sel(time=shared).clip(max=4), noaa.compute().sel(time=shared)
        )


def test_alerts_and_anomalies_equal_noaas_at_la_parguera(data):
    path = data / "sst/la_parguera_crw_2003-2024.csv"
    sst, noaa = rg.open_raster(path, variable="SST"), pd.read_csv(path, parse_dates=["date"])
    daily = streamed(rg.alert_level(sst, 28.78, days=1)).ravel()
    assert daily.max() > 4
    assert_array_equal(daily.clip(max=4), noaa.BAA[83:])
    assert_array_equal(
        streamed(rg.alert_level(sst, 28.78)).ravel().clip(max=4), noaa.BAA_7Day_Max[89:]
    )
    # On a 15th, NOAA's daily climatology is that month's mean.
    fifteenths = noaa[(noaa.date.dt.day == 15) & (noaa.date.dt.year == 2003)]
    usual = sst.sel(time=fifteenths.date.to_numpy()).drop_vars("period")
    usual = usual.copy(data=(fifteenths.SST - fifteenths.SSTA).to_numpy().reshape(12, 1, 1))
    assert_allclose(streamed(rg.anomaly(sst, usual)).ravel(), noaa.SSTA, atol=2e-4)


def test_the_anomaly_equals_noaas_at_lizard_island(data):
    path = data / "sst/lizard_island_crw_2010-2025.nc"
    sst, noaa = (
        rg.open_raster(path, variable=x)[:, 1:2, :1] for x in ("CRW_SST", "CRW_SSTANOMALY")
    )
    usual = rg.regrid(
        rg.open_raster(data / "sst/lizard_island_crw_monthly_climatology.tif"), like=sst
    )
    assert_allclose(streamed(rg.anomaly(sst, usual)), noaa, atol=0.0051, rtol=0)


def test_the_anomaly_runs_between_fifteenths_on_real_days(sst):
    usual = sst.groupby("time.month").mean()
    fifteenths = pd.date_range("2000-12", "2007-01", freq="MS") + pd.Timedelta(days=14)
    daily = (
        usual.sel(month=fifteenths.month)
        .rename(month="time")
        .assign_coords(time=fifteenths)
        .interp(time=sst.time)
    )
    with tiles_of(4, steps=20):
        assert_allclose(streamed(rg.anomaly(sst, usual)), sst - daily, atol=1e-4)
    monthly = sst.resample(time="MS").mean()
    assert_allclose(rg.anomaly(monthly, usual), monthly.groupby("time.month") - usual, atol=1e-4)
    assert_allclose(rg.anomaly(sst, 27), sst - 27, atol=1e-4)
    by_day = rg.climatology(usual, by="day")
    assert_allclose(
        rg.anomaly(sst.sel(time="2004"), by_day), (sst - daily).sel(time="2004"), atol=1e-4
    )
    with pytest.raises(rg.InputError, match="one step for each month"):
        rg.anomaly(sst, monthly)


def test_degree_heating_months(sst):
    hotspots = sst.resample(time="MS").mean().to_numpy() - 28
    expected = windows(hotspots * (hotspots >= 1), 3).sum(axis=-1)
    found = rg.dhm(sst, 28, months=3)
    assert_allclose(found, expected, atol=2e-4)
    assert (str(found.time[0].to_numpy())[:7], found.units) == ("2001-03", "degC month")
    assert_allclose(rg.dhm(sst.resample(time="MS").mean(), 28, months=3), expected, atol=2e-4)
    assert_allclose(rg.dhm(sst[10:-10], 28, months=3), expected[1:-1], atol=2e-4)
    holed = rg.dhm(sst.drop_isel(time=range(400, 420)), 28, months=3)
    assert np.flatnonzero(np.isnan(holed[:, 0, 0])).tolist() == [11, 12, 13]


@pytest.mark.parametrize("kind", ["ssta", "tsa"])
def test_cortad(sst, kind):
    weekly = sst.to_numpy()[:2191].reshape(-1, 7, 2, 3).mean(axis=1)  # 2001 starts on a Monday.
    numbers = sst.indexes["time"][:2191:7].isocalendar().week.clip(upper=52).to_numpy(int) - 1
    usual = np.array([weekly[numbers == week].mean(axis=0) for week in range(52)])
    anomalies = weekly - (usual[numbers] if kind == "ssta" else usual.max(axis=0))
    expected = {
        kind: anomalies,
        f"{kind}_dhw": windows(anomalies * (anomalies >= 1), 12).sum(axis=-1),
        f"{kind}_frequency": windows(anomalies >= 1, 52).sum(axis=-1),
    }
    stamped_midweek = sst[3:2191:7].copy(data=weekly)
    for index, values in expected.items():
        assert values.max() > 1
        with tiles_of(4, steps=30):
            assert_allclose(streamed(rg.cortad(sst, index=index)), values, atol=5e-4)
        assert_allclose(rg.cortad(stamped_midweek, index=index), values, atol=5e-4)


def test_cortad_needs_its_years(sst):
    early = rg.cortad(sst, index="ssta", years=(2001, 2002)).sel(time=slice("2001", "2002-12-25"))
    assert abs(early.mean()) < 1e-3
    with pytest.raises(rg.InputError, match="do not cover 1985 to 2002"):
        rg.cortad(sst, index="tsa", years=(1985, 2002))
    with pytest.raises(rg.InputError, match="each week of the year twice"):
        rg.cortad(sst[:500], index="tsa")


def test_the_trend_is_of_whole_years_per_decade(sst):
    def slope(values):
        return 10 * np.polyfit(np.arange(len(values)), values.to_numpy().reshape(-1, 6), 1)[
            0
        ].reshape(2, 3)

    assert_allclose(rg.trend(sst[100:]), slope(sst.resample(time="YS").mean()[1:]), atol=1e-4)
    summers = sst.where(sst.time.dt.month.isin([12, 1, 2])).resample(time="YS-DEC").mean()[1:-1]
    assert_allclose(rg.trend(sst, months=[12, 1, 2]), slope(summers), atol=1e-4)
    assert rg.trend(sst).units == "degC/decade"
    with pytest.raises(rg.InputError, match="a trend needs 3"):
        rg.trend(sst[:900])


@pytest.mark.parametrize(
    "index",
    [
        lambda x: rg.alert_level(x, rg.mmm(x, years=(2001, 2003))),
        lambda x: rg.anomaly(x, rg.climatology(x, years=(2001, 2003))),
        lambda x: rg.dhm(x, 28, months=4),
        lambda x: rg.cortad(x, index="ssta_dhw"),
        lambda x: rg.rolling(x, how="median", window=5),
    ],
)
def test_an_index_at_points_equals_its_grid(sst, index):
    dates = pd.to_datetime(["2003-02-11", "2005-08-30", "2006-12-01"])
    grid = index(sst)
    found = rg.sample(
        points([145.005, 145.025, 145.015], [-14.005, -14.015, -14.015], date=dates), {"v": grid}
    )
    steps = grid.indexes["time"].get_indexer(dates, "pad")
    assert_array_equal(found.v, streamed(grid)[steps, [0, 1, 1], [0, 2, 1]])
