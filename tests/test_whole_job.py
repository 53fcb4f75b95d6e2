"""The example and the catalogs in catalogs/, from their inputs to their maps."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from reefgrid.cli import main
from synthetic import read_cog

CATALOGS = Path(__file__).parents[1] / "catalogs"


def dated_bands(path):
    with rasterio.open(path) as file:
        return xr.DataArray(
            read_cog(path),
            dims=("time", "y", "x"),
            coords={"time": pd.to_datetime(file.descriptions)},
        )


def test_the_example(capsys):
    assert (
        main(["example", "reef"])
        == main(["example", "reef"])
        == main(["run", "reef/catalog.yaml"])
        == 0
    )
    maps = {path.stem: read_cog(path) for path in Path("reef/out").glob("*.tif")}
    assert {"peak_dhw", "peak_dcw", "slope", "aspect", "rugosity"} < maps.keys()
    assert maps["peak_dhw"][0].mean() < 6 < 10 < maps["peak_dhw"][1].mean()
    assert (
        np.nanmean(maps["bleaching_risk_2023"])
        < 0.3
        < 0.6
        < np.nanmean(maps["bleaching_risk_2024"])
    )
    assert_array_equal(np.isnan(maps["bleaching_risk_2024"]), np.isnan(maps["slope"]))
    assert pd.read_csv("reef/out/forest_metrics.csv").auc[0] > 0.85
    Path("reef/catalog.yaml").write_text("mine")
    assert main(["example", "reef"]) == 2
    assert Path("reef/catalog.yaml").read_text() == "mine"


def test_lizard_island_equals_noaa(data, tmp_path):
    rg.run(CATALOGS / "lizard_island.yaml", vars={"data": data, "out": tmp_path})
    with xr.open_dataset(data / "sst/lizard_island_crw_2010-2025.nc") as dataset:
        noaa = dataset.CRW_DHW[83:].load()
    assert_allclose(dated_bands("dhw.tif").sel(time=noaa.time.dt.floor("D")), noaa, atol=0.005)
    peaks = dated_bands("peak_dhw.tif")
    assert_allclose(peaks, noaa.groupby("time.year").max().sel(year=slice(2011, 2024)), atol=0.005)


def test_la_parguera_as_int16_kelvin_equals_noaa(data, tmp_path):
    series = data / "sst/la_parguera_crw_2003-2024.csv"
    subprocess.run(
        [sys.executable, CATALOGS / "repack_la_parguera.py", series, "packed.nc"], check=True
    )
    rg.run(CATALOGS / "la_parguera.yaml", vars={"out": tmp_path})
    assert_allclose(read_cog("dhw.tif").ravel(), pd.read_csv(series).DHW[83:], atol=0.005)


def test_florida_from_terrain_to_a_probability_map(data, tmp_path):
    rg.run(CATALOGS / "florida_terrain.yaml", vars={"data": data, "out": tmp_path})
    training, probability = rg.open_table("training.gpkg"), read_cog("probability.tif")
    assert (len(training), (training.seabed_distance_m == 0).sum()) == (2394, 604)
    assert_array_equal(np.isnan(probability), np.isnan(read_cog("slope.tif")))
    assert np.nanmean(probability) == pytest.approx(0.5, abs=0.15)
    mapped = rg.sample(training, {"mapped": rg.open_raster("probability.tif")}).mapped
    assert mapped.corr(rg.predict(rg.load_model("forest.rgm"), training).prediction) > 0.5
