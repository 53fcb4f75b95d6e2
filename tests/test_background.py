"""Thinning surveys, and adding background points."""

import numpy as np
import pytest
from scipy import stats

import reefgrid as rg
from synthetic import degrees, points, seabed, tiles_of


def test_thinning_keeps_a_presence_over_absences(caplog):
    table = points(
        [145.001, 145.002, 145.003, 145.015, 146],
        [-14.001] * 5,
        seen=[0, 1, 1, 0, 1],
        year=[1, 1, 2, 1, 1],
    )
    grid = degrees(np.ones((2, 2)))
    thinned = rg.thin(table, like=grid, response="seen")
    assert thinned[["seen", "year", "records"]].to_numpy().tolist() == [[1, 1, 3], [0, 1, 1]]
    assert rg.thin(table, like=grid, by=["year"]).records.tolist() == [2, 1, 1]
    assert "1 are off" in caplog.text


def test_random_background_is_by_area_whatever_the_tiles():
    values = np.where(np.arange(360) % 2, np.nan, np.ones((80, 1)))
    layers, presence = {"v": degrees(values, west=0, north=80, dx=1)}, points([0.5], [0.5])
    table = rg.pseudo_absences(presence, layers, count=2000)
    with tiles_of(999):
        assert table.equals(rg.pseudo_absences(presence, layers, count=2000))
    assert table.presence.tolist() == [1] + [0] * 2000
    assert table.geometry.is_unique
    assert (table.v_distance_m == 0).all()
    assert (table.geometry.y < 30).mean() == pytest.approx(0.5 / np.sin(np.radians(80)), abs=0.04)
    assert not table.equals(rg.pseudo_absences(presence, layers, count=2000, seed=1))


def test_the_other_backgrounds(surveys, caplog):
    layers = {name: degrees(seabed((50, 50), seed, 0), dx=0.02) for seed, name in enumerate("uvw")}
    present = surveys[["geometry"]][:30]
    grouped = rg.pseudo_absences(present, layers, method="target_group", group=surveys, count=1000)
    assert set(grouped.geometry[30:]) < set(surveys.geometry[30:])
    assert "room for only" in caplog.text
    everything = rg.pseudo_absences(present, layers, count=500)
    farthest = rg.pseudo_absences(present, layers, method="pca_distance", count=100)
    scaled = stats.zscore(everything[list(layers)].to_numpy(float))
    apart = stats.gmean(np.linalg.norm(scaled[30:, None] - scaled[:30], axis=2), axis=1)
    assert set(farthest.geometry[30:]) == set(everything.geometry.iloc[30 + apart.argsort()[-100:]])
    assert rg.fit(farthest, method="glm", formula="presence ~ u").outcome == "suitability"
