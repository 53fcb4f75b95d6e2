import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from synthetic import (
    counting_reads,
    degrees,
    lat_lon,
    points,
    raster,
    read_cog,
    save_daily,
    seasonal_sea,
    series,
    streamed,
    tiles_of,
)

YEARS = np.arange(1985, 2013)


@pytest.fixture(scope="module")
def sst():
    return seasonal_sea(1984, 2014)


@pytest.fixture(scope="module")
def months(sst):
    """(year, month, cell) means of NOAA's years."""
    return (
        sst.sel(time=slice("1985", "2012")).resample(time="MS").mean().to_numpy().reshape(28, 12, 6)
    )


def flat(array):
    return streamed(array).reshape(*array.shape[:-2], -1)


def recentred(months, year):
    slope, intercept = np.polyfit(YEARS, months.reshape(28, -1), 1)
    return (intercept + slope * year).reshape(12, -1)


def test_the_climatology_and_mmm_are_recentred_on_noaas_years(sst, months):
    assert_allclose(flat(rg.climatology(sst)), recentred(months, 1988.2857), atol=1e-5)
    assert_allclose(flat(rg.mmm(sst)), recentred(months, 1988.2857).max(axis=0), atol=1e-5)
    assert_allclose(
        flat(rg.mmm(sst, recenter=2000)), recentred(months, 2000).max(axis=0), atol=1e-5
    )
    assert_allclose(flat(rg.mmm(sst, recenter=False)), months.mean(axis=0).max(axis=0), atol=1e-5)
    assert "recentred to 1988.2857" in rg.climatology(sst).long_name


def test_other_years_take_the_plain_mean(sst, months):
    assert_allclose(
        flat(rg.mmm(sst, years=(1990, 2012))), months[5:].mean(axis=0).max(axis=0), atol=1e-5
    )


def test_warming_of_two_hundredths_a_year_is_taken_out():
    dates = pd.date_range("1985", "2012-12-31")
    warming = series(29.25 + 0.02 * (dates.year - 1998.5), start="1985")
    assert_allclose(rg.mmm(warming, recenter=False), 29.25, atol=1e-5)
    assert_allclose(rg.mmm(warming), 29.0457, atol=1e-4)


def test_months_kelvin_chunks_and_a_ready_climatology_give_the_same_mmm(sst):
    expected = streamed(rg.mmm(sst))
    for other in (
        sst.resample(time="MS").mean(),
        (sst + 273.15).assign_attrs(units="K"),
        rg.climatology(sst),
    ):
        assert_allclose(streamed(rg.mmm(other)), expected, atol=2e-5)
    with tiles_of(2, steps=50):
        assert_array_equal(streamed(rg.mmm(sst.chunk(time=999, x=2))), expected)
    assert_array_equal(rg.mmm(sst), expected)


def test_mmm_max_and_sigma(sst, months):
    warmest = months.max(axis=1)
    about_line = warmest - np.polyval(np.polyfit(YEARS, warmest, 1), YEARS[:, None])
    assert_allclose(flat(rg.mmm_max(sst)), warmest.mean(axis=0), atol=1e-5)
    assert_allclose(flat(rg.mmm_sigma(sst, detrend=False)), warmest.std(axis=0, ddof=1), atol=1e-5)
    assert_allclose(flat(rg.mmm_sigma(sst)), about_line.std(axis=0, ddof=2), atol=1e-5)
    southern = months.reshape(-1, 6)[6:-6].reshape(27, 12, 6).max(axis=1)
    assert_allclose(flat(rg.mmm_max(sst, year_start=7)), southern.mean(axis=0), atol=1e-5)


def test_the_daily_climatology_joins_the_fifteenths(sst):
    monthly, daily = flat(rg.climatology(sst)), rg.climatology(sst, by="day")
    fifteenths = pd.date_range("1999-12", periods=14, freq="MS") + pd.Timedelta(days=14)
    expected = np.interp(
        daily.time.astype("M8[s]").astype(int),
        fifteenths.astype("M8[s]").astype(int),
        monthly[np.arange(-1, 13) % 12, 0],
    )
    assert_allclose(flat(daily)[:, 0], expected, atol=1e-5)
    assert len(daily) == 366
    assert_array_equal(
        rg.select(daily, time="March-15"), rg.select(rg.climatology(sst), time="March")
    )


def test_a_climatology_recurs_in_every_year(sst):
    usual = rg.climatology(sst)
    expected = (sst.groupby("time.month") - usual.groupby("time.month").first()).to_numpy()
    assert_allclose(
        streamed(rg.calc("sst - usual", inputs={"usual": usual, "sst": sst})), expected, atol=1e-5
    )
    surveys = points([145.005] * 2, [-14.005] * 2, date=["1950-03-02", "2031-12-31"])
    assert_array_equal(rg.sample(surveys, {"usual": usual}).usual, usual[[2, 11], 0, 0])


def test_short_gaps_are_bridged_and_long_ones_refused(sst, months):
    assert_allclose(rg.mmm(sst.drop_isel(time=[366, 367, 5000])), rg.mmm(sst), atol=0.005)
    holed = sst.drop_sel(time=pd.date_range("1990-02-01", "1990-02-28"))
    with pytest.raises(rg.InputError, match=r"1990-02 \(0 of 28 days\).*min_coverage"):
        rg.mmm(holed)
    february = flat(rg.climatology(holed, recenter=False, min_coverage=0.9))[1]
    assert_allclose(february, np.delete(months[:, 1], 5, axis=0).mean(axis=0), atol=1e-5)


def test_a_cell_that_lacks_a_day_has_no_mmm_unless_allowed(sst):
    holed = sst.copy()
    holed[4000, 0, 0] = np.nan
    assert np.isnan(flat(rg.mmm(holed))).tolist() == [True] + [False] * 5
    assert_allclose(rg.mmm(holed, min_coverage=0.9), rg.mmm(sst), atol=0.005)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rg.mmm(x.sel(time=slice("2010", None))), "do not cover 1985 to 2012.*splice"),
        (lambda x: rg.mmm(x.sel(time=slice("2010", None)), min_coverage=0), "do not cover"),
        (lambda x: rg.mmm(x.sel(time=slice("1985-06", None))), "only part of 1985-01"),
        (lambda x: rg.mmm(x, years=(2012, 1985)), "the first and the last"),
        (lambda x: rg.mmm(x, years=1985), "the first and the last"),
        (lambda x: rg.mmm(x, recenter=88), "a year near them"),
        (lambda x: rg.mmm(x[0]), "has no dates"),
        (lambda x: rg.mmm(rg.aggregate(x, how="mean", by="year")), "daily or monthly"),
        (lambda x: rg.mmm_sigma(x, years=(1990, 1991)), "at least 3"),
        (lambda x: rg.mmm_max(rg.climatology(x)), "is a climatology"),
        (lambda x: rg.mmm(rg.climatology(x), years=(1990, 2000)), "already a climatology"),
        (lambda x: rg.dhw(x, rg.climatology(x)), "must be static.*mmm"),
        (lambda x: rg.mmm(x.where(x.time != x.time[900], -99)).compute(), "holds -99"),
    ],
)
def test_refusals(sst, call, message):
    with pytest.raises(rg.InputError, match=message):
        call(sst)


def test_noaas_twelve_variables_are_one_climatology():
    names = pd.date_range("2001", periods=12, freq="MS").month_name().str.lower()
    fields = [
        lat_lon(degrees(np.full((2, 3), 20.0 + k)), f"sst_clim_{x}") for k, x in enumerate(names)
    ]
    xr.merge(fields).to_netcdf("noaa.nc")
    usual = rg.open_raster("noaa.nc", variable="sst_clim_{month}")
    assert_array_equal(usual[:, 0, 0], 20 + np.arange(12))
    assert (rg.mmm(usual) == 31).all()


@pytest.fixture(scope="module")
def daily_files(tmp_path_factory):
    return save_daily(seasonal_sea(2019, 2020, (4, 6))[:500], tmp_path_factory.mktemp("daily"))


def test_all_baselines_share_one_pass_and_dhw_takes_another(daily_files):
    sst = rg.open_raster(daily_files)
    first = {"years": (2019, 2019)}
    mmm = rg.mmm(sst, **first)
    outputs = {
        "mmm.tif": mmm,
        "max.tif": rg.mmm_max(sst, **first),
        "usual.tif": rg.climatology(sst, **first),
    }
    with counting_reads() as reads:
        rg.write(outputs)
    assert list(reads.values()) == [24] * 365
    with counting_reads() as reads:
        rg.write({"mmm.tif": mmm, "dhw.tif": rg.dhw(sst, mmm)})
    assert [reads[name] for name in sorted(reads)] == [48] * 365 + [24] * 135
    assert_array_equal(read_cog("dhw.tif"), rg.dhw(sst.compute(), mmm.compute()))


def test_a_catalog_keeps_its_climatology_for_any_later_window(daily_files):
    def run(time, *more, **options):
        Path("c.yaml").write_text(
            f"sources: {{sst: '{daily_files}'}}\noutputs: {{day: day.tif}}\n"
            + "".join(more)
            + "steps:\n"
            "  mmm: {op: mmm, sst: sst, years: [2019, 2019], recenter: false}\n"
            "  hot: {op: hotspot, sst: sst, baseline: mmm}\n"
            f"  day: {{op: select, raster: hot, time: {time}}}"
        )
        with counting_reads() as reads:
            rg.run("c.yaml", **options)
        return len(reads), read_cog("day.tif")

    with tiles_of(6):
        assert run("2020-03-01")[0] == 366
    reused, fresh = run("2020-03-02"), run("2020-03-02", force=True)
    assert (reused[0], fresh[0]) == (1, 366)
    assert_array_equal(reused[1], fresh[1])
    corner = run("2020-03-02", "region: [145.01, -14.03, 145.04, -14.01]\n")
    assert corner[0] == 1
    assert_array_equal(corner[1], fresh[1][:, 1:3, 1:4])
    for path in Path(os.environ["REEFGRID_CACHE"]).rglob("*.f4"):
        path.write_bytes(b"")
    assert_array_equal(run("2020-03-02")[1], fresh[1])


def by_inverse_distance(coarse, fine):
    """Over the coarse centres within two cells, on a projected grid."""
    east, north = (fine[x].to_numpy()[:, None] - coarse[x].to_numpy() for x in "xy")
    squared = north[:, None, :, None] ** 2 + east[None, :, None, :] ** 2
    weights = np.where(squared <= (2 * float(coarse.x[1] - coarse.x[0])) ** 2, 1 / squared, 0)
    values = coarse.to_numpy()
    with np.errstate(invalid="ignore"):
        return np.einsum("abij,tij->tab", weights, np.nan_to_num(values)) / np.einsum(
            "abij,tij->tab", weights, ~np.isnan(values)
        )


def test_splice_downscales_and_corrects_each_month():
    coarse = raster(seasonal_sea(2000, 2003, (3, 4)).to_numpy(), dx=800, start="2000", units="degC")
    coarse[:, 1, 1] = np.nan
    fine = raster(
        seasonal_sea(2002, 2004, (24, 32), seed=1).to_numpy(), dx=100, start="2002", units="degC"
    )
    fine[:, 0, 0] = np.nan
    downscaled = xr.DataArray(
        by_inverse_distance(coarse, fine), {"time": coarse.time, "y": fine.y, "x": fine.x}
    )
    bias = (fine - downscaled).groupby("time.month").mean()
    early = downscaled.sel(time=slice("2000", "2001")).groupby("time.month") + bias
    spliced = rg.splice(coarse, (fine + 273.15).assign_attrs(units="K"))
    whole = streamed(spliced)
    assert_allclose(whole, np.concatenate([early, fine]), atol=1e-4)
    with tiles_of(200, steps=100):
        assert_array_equal(streamed(spliced), whole)
    with pytest.raises(rg.InputError, match="share no date in July"):
        rg.splice(coarse.sel(time=slice(None, "2002-06")), fine)
    with pytest.raises(rg.InputError, match="both daily or both monthly"):
        rg.splice(rg.aggregate(coarse, how="mean", by="month"), fine)


def test_compare_equals_numpy_for_any_tiles():
    ours, theirs = seasonal_sea(2001, 2001, (5, 7)), seasonal_sea(2001, 2001, (5, 7), seed=1)
    ours[:, :2, :3] = np.nan
    x, y = (each.to_numpy()[10:][~np.isnan(ours.to_numpy()[10:])] for each in (ours, theirs))
    expected = [
        x.size,
        np.corrcoef(x, y)[0, 1],
        np.sqrt(((x - y) ** 2).mean()),
        (x - y).mean(),
        ((x - y) / y).mean(),
    ]
    with tiles_of(6, steps=30):
        found = rg.compare(ours, (theirs[10:] + 273.15).assign_attrs(units="kelvin"))
    assert list(found) == ["n", "r", "rmse", "bias", "mean_normalised_bias"]
    assert_allclose(found.iloc[0], expected, atol=2e-5)


def test_compare_is_not_misled_by_a_kelvin_label(sst):
    kelvin = (sst + 273.15).assign_attrs(units="K")
    for make in (lambda x: rg.aggregate(x, how="std"), rg.trend, lambda x: x - x.mean()):
        assert rg.compare(make(kelvin), make(sst)).rmse.item() < 1e-4


def test_compare_needs_one_grid_and_one_unit():
    fine = degrees(np.arange(16.0).reshape(4, 4), units="m")
    coarse = degrees([[2.5, 4.5], [10.5, 12.5]], dx=0.02)
    with pytest.raises(rg.InputError, match="Give `like`"):
        rg.compare(fine, coarse)
    assert_allclose(rg.compare(fine, coarse, like=coarse).iloc[0], [4, 1, 0, 0, 0], atol=1e-6)
    with pytest.raises(rg.InputError, match="Convert one"):
        rg.compare(fine, fine.assign_attrs(units="ft"))


def test_oisst_carries_lizard_islands_mmm_back_to_1985(data):
    fine = rg.open_raster(data / "sst/lizard_island_crw_2010-2025.nc", variable="CRW_SST")
    with pytest.raises(rg.InputError, match="do not cover 1985 to 2012"):
        rg.mmm(fine)
    ours = rg.mmm(rg.splice(rg.open_raster(data / "sst/lizard_island_oisst_1981-2024.csv"), fine))
    # Two products, so they agree only roughly: NOAA's own comes from 28 years of its own SST.
    assert rg.compare(ours, rg.open_raster(data / "sst/lizard_island_mmm.tif")).rmse.item() < 0.25
