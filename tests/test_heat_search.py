"""Searching for the HotSpot threshold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import reefgrid as rg
from synthetic import counting_reads, degrees, points, save_daily


def heated_surveys(count, seed=0):
    rng = np.random.default_rng(seed)
    spells = np.repeat(rng.uniform(-0.5, 1.6, (12, 14, 14)), 20, axis=0)
    is_land = rng.random((14, 14)) < 0.2
    values = np.where(is_land, np.nan, (29 + spells + rng.normal(0, 0.1, spells.shape)).round(2))
    dates = pd.Timestamp("2020-04-01") + pd.to_timedelta(rng.integers(0, 120, count), "D")
    places = rng.uniform(145, 145.14, count), rng.uniform(-14.14, -14, count)
    uv, noise = rng.normal(size=(2, count))
    table = points(*places, date=dates, uv=uv, noise=noise, luck=rng.logistic(size=count))
    return degrees(values, units="degC"), table


@pytest.mark.parametrize(
    "options", [{}, {"search": "coarse_to_fine"}, {"sigma": True}, {"months": 3}]
)
def test_a_planted_threshold_is_recovered_and_serves_later_steps(options):
    sst, table = heated_surveys(3000)
    sigma, planted = None, 0.68
    if "sigma" in options:
        spreads = np.random.default_rng(1).uniform(0.4, 0.7, (14, 14))
        sigma, planted = sst[0].drop_vars("time").copy(data=spreads), 1.3
    options = options | {"sigma": sigma}

    def sampled(level):
        threshold = level if sigma is None else rg.calc("b * s", inputs={"b": level, "s": sigma})
        if "months" in options:
            return rg.sample(table, {"heat": rg.dhm(sst, 29, months=3, threshold=threshold)})
        return rg.sample(table, {"heat": rg.dhw(sst, 29, threshold=threshold)})

    heat = sampled(planted).heat
    table["bleached"] = 5 * stats.zscore(heat, nan_policy="omit") + table.uv + table.luck > 0
    model = rg.search_threshold(
        table, sst, 29, response="bleached", predictors=["uv", "noise"], name="heat", **options
    )
    found = model.alpha if sigma is None else model.beta
    assert found == pytest.approx(planted, abs=0.04) and model.names[:2] == ["heat", "uv"]
    assert_allclose(
        rg.predict(model, sampled(found)).prediction.dropna(), model.residuals.fitted, atol=1e-6
    )
    otherwise = sampled(1) if sigma is None else rg.sample(table, {"heat": rg.dhw(sst, 29)})
    with pytest.raises(rg.InputError, match="Make it in the same way"):
        rg.predict(model, otherwise)
    usual = pd.DataFrame({x.name: [x.usual] for x in model.predictors})
    usual["heat"] = model.alert_level
    assert rg.predict(model, usual).prediction[0] == pytest.approx(model.threshold)


def test_a_forest_search_reads_each_day_once():
    sst, table = heated_surveys(400)
    table["bleached"] = rg.sample(table, {"dhw": rg.dhw(sst, 29, threshold=0.9)}).dhw > 4
    stored = rg.open_raster(save_daily(sst, Path("sst")))
    with counting_reads() as counts:
        model = rg.search_threshold(
            table, stored, 29, response="bleached", method="random_forest", trees=20, folds=3
        )
    assert max(counts.values()) == 14 * 14
    assert model.alpha == pytest.approx(0.9, abs=0.04) and len(model.search) < 40
