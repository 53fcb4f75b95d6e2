"""`--memory` holds for the whole process, as the system measures it."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import reefgrid as rg
from reefgrid.io.rasters.gdal import StoredBands
from reefgrid.tiling import resources
from synthetic import degrees, lat_lon, points, raster, seabed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURED = """
import re, sys
from reefgrid.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
STEPS = {
    "heat": "d: {op: dhw, sst: sst, baseline: 29}, out: {op: aggregate, raster: d, how: mean}",
    "terrain": "r: {op: rugosity, elevation: z, size: 9}, "
    "out: {op: calc, expression: r * z + 1, inputs: [r, z]}",
    "refine": "p: {op: select, raster: sst, time: latest}, out: {op: regrid, raster: p, like: z}",
    "coarsen": "out: {op: regrid, raster: z, like: sst}",
    "predict": "out: {op: predict, model: m, inputs: {a: z, b: z, c: z}}",
    "strips": "out: {op: slope, elevation: wide}",
    "curvilinear": "out: {op: regrid, raster: mesh, like: square}",
    "median": "out: {op: aggregate, raster: sst, how: median}",
    "rolling": "r: {op: rolling, raster: sst, how: mean, window: 60}, "
    "out: {op: aggregate, raster: r, how: std}",
    "two passes": "b: {op: aggregate, raster: sst, how: mean}, "
    "a: {op: alert_level, sst: sst, baseline: b}, out: {op: aggregate, raster: a, how: peak_date}",
    "bpi": "b: {op: bpi, elevation: z, inner: 9, outer: 40}, out: {op: standardised_bpi, bpi: b}",
    "quadratic": "c: {op: curvature, elevation: z, size: 9}, "
    "r: {op: roughness, elevation: z, size: 9}, out: {op: calc, expression: c + r, inputs: [c, r]}",
    "distance": "l: {op: depth_mask, elevation: z, deepest: 42}, out: {op: distance, to: l}",
    "classes": "c: {op: classify, raster: z}, out: {op: getis_ord, data: c, output: classes}",
    "zonal": "out: {op: zonal, zones: t, rasters: [sst, z], how: [mean, median], buffer: 200}",
    "sample": "d: {op: dhw, sst: sst, baseline: 29}, out: {op: sample, points: t, rasters: [d, z]}",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Held whole, the days would take 640 MB and the seabed 144 MB."""
    folder = tmp_path_factory.mktemp("large")
    sst = degrees(np.broadcast_to(np.int16(31), (160, 1000, 1000)), west=146.5, north=-14)
    lat_lon(sst).to_netcdf(
        folder / "sst.nc",
        encoding={"sst": {"zlib": True, "complevel": 1, "chunksizes": (1, 1000, 1000)}},
    )
    place = raster(np.zeros((2, 2))).rio.transform()
    with rasterio.open(
        folder / "z.tif", "w", "GTiff", 6000, 6000, 1, "EPSG:32755", place, "float32", tiled=True
    ) as file:
        file.write(np.tile(seabed((500, 500), holes=0), (12, 12)), 1)
    with rasterio.open(
        folder / "wide.tif",
        "w",
        "GTiff",
        60_000,
        1100,
        1,
        "EPSG:32755",
        place,
        "float32",
        compress="zstd",
    ) as file:
        file.write(np.broadcast_to(np.arange(60_000, dtype="f4") % 9, (1100, 60_000)), 1)
    degrees(np.zeros((1100, 1100), "f4"), dx=0.005).rio.to_raster(folder / "square.tif")
    row, column = np.indices((700, 700)) / 100
    places = {"lon": (("j", "i"), 144 + column + row / 9), "lat": (("j", "i"), -13 - row)}
    xr.Dataset({"v": (("j", "i"), row)}, places).to_netcdf(folder / "mesh.nc")
    rng = np.random.default_rng(0)
    rows = [
        f"{147 + x / 2},{-14.5 - y / 2},2020-05-{1 + n % 28:02},{x},{y},{x * y},{n}\n"
        for n, (x, y) in enumerate(rng.random((200, 2)))
    ]
    (folder / "t.csv").write_text(
        "lon,lat,date,a,b,c,n\n" + "".join(rows) + "156,-23,2020-05-01,0,0,1,0\n"
    )
    rg.write(
        {
            folder / "m.rgm": rg.fit(
                rg.open_table(folder / "t.csv"), method="glm", response="n", predictors=list("abc")
            )
        }
    )
    return folder


@pytest.mark.parametrize("work", STEPS)
def test_the_process_stays_within_its_memory(inputs, work):
    is_table = work in ("sample", "zonal")
    names = {"sst": "sst.nc", "z": "z.tif", "m": "m.rgm"} | ({"t": "t.csv"} if is_table else {})
    names |= {"wide": "wide.tif", "mesh": "mesh.nc", "square": "square.tif"}
    sources = ", ".join(f"{name}: {inputs / file}" for name, file in names.items())
    output = "out.csv" if is_table else "out.tif"
    Path("c.yaml").write_text(
        f"sources: {{{sources}}}\nsteps: {{{STEPS[work]}}}\noutputs: {{out: {output}}}"
    )
    result = subprocess.run(
        [sys.executable, "-c", MEASURED, "run", "c.yaml", "--memory", "480MB", "--workers", "24"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.split()[-1]) * 1024 < 480e6


def test_long_strips_are_decoded_once_under_a_tight_limit(inputs):
    seabed = rg.open_raster(inputs / "wide.tif", positive="up")
    spy = mock.patch.object(StoredBands, "decode", autospec=True, side_effect=StoredBands.decode)
    with spy as decode, rg.resources(memory="480MB"):
        rg.write({"slope.tif": rg.slope(seabed)})
    assert sum(call.args[2].shape[0] for call in decode.call_args_list) == 1100


@pytest.mark.parametrize(
    "file",
    ["slurm/job_7/memory.max", "slurm/memory.max", "memory/slurm/job_7/memory.limit_in_bytes"],
)
def test_the_default_is_half_of_a_containers_limit(file, monkeypatch, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("2000000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    Path("own").write_text("0::/slurm/job_7\n")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", Path("own"))
    assert resources.current_resources().memory == 10**9


@pytest.mark.parametrize("name", ["t.csv", "t.gpkg", "t.parquet"])
def test_a_table_too_large_to_hold_is_refused(name):
    rg.write({name: points(*np.random.default_rng(0).random((2, 40_000)))})
    with rg.resources(memory="320MB"), pytest.raises(rg.InputError, match="rows, does not fit"):
        rg.open_table(name)
    with rg.resources(memory="400MB"):
        assert len(rg.open_table(name)) == 40_000


def test_a_workbook_too_large_to_build_is_refused():
    table = pd.DataFrame(np.zeros((40_000, 3)))
    with rg.resources(memory="320MB"), pytest.raises(rg.InputError, match="workbook does not fit"):
        rg.write({"t.xlsx": table})
