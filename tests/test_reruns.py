"""A second run of a catalog does only what changed, and never serves what is stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import geopandas as gpd
import h5py
import numpy as np
import pytest
import rasterio.shutil
import shapely

import reefgrid as rg
from reefgrid.cli import main
from reefgrid.models import building
from reefgrid.tiling import fingerprints
from synthetic import contents, counting_reads, degrees, lat_lon, save_daily, sea, seabed

CATALOG = """
vars: {out: out}
region: park.gpkg
sources: {sst: "sst/*.nc", seabed: seabed.vrt, surveys: surveys.csv}
steps:
  dhw: {op: dhw, sst: sst, baseline: 28, days: 5}
  slope: {op: slope, elevation: seabed}
  train: {op: sample, points: surveys, rasters: [dhw, slope]}
  model: {op: fit, data: train, method: glm, response: cover, predictors: [dhw, slope]}
  latest: {op: select, raster: dhw, time: latest}
  risk: {op: predict, model: model, inputs: [dhw, slope], like: seabed}
  weekly: {op: aggregate, raster: dhw, how: max, by: week}
outputs:
  dhw: ${out}/dhw_{time}.tif
  risk: ${out}/risk_{time}.tif
  weekly: ${out}/weekly_{time}.tif
  latest: ${out}/latest.tif
  slope: ${out}/slope.tif
  train: ${out}/train.csv
  model: ${out}/model.rgm
"""
SST = degrees(sea(21, (6, 6)))


def save_seabed(seed):
    degrees(seabed((12, 12), seed, holes=0), dx=0.005).rio.to_raster("seabed.tif")


def save_park(east):
    corners = [(145, -14), (east, -14), (145.06, -14.06), (145, -14.06)]
    gpd.GeoDataFrame(geometry=[shapely.Polygon(corners)], crs=4326).to_file("park.gpkg")


@pytest.fixture(autouse=True)
def _first_run(_in_scratch_folder):
    save_daily(SST[:20], Path("sst"))
    save_seabed(0)
    save_park(145.06)
    rasterio.shutil.copy("seabed.tif", "seabed.vrt", driver="VRT")
    rows = enumerate(np.random.default_rng(0).random((30, 3)))
    lines = [f"{145 + x / 17},{-14 - y / 17},2020-01-{10 + n % 3},{z}\n" for n, (x, y, z) in rows]
    Path("surveys.csv").write_text("lon,lat,date,cover\n" + "".join(lines))
    Path("c.yaml").write_text(CATALOG)
    rg.run("c.yaml")


def rerun(**options):
    """The files written, the input files read, and the number of fits."""
    with (
        counting_reads() as reads,
        mock.patch.object(building, "_validated", wraps=building._validated) as fit,
    ):
        written = rg.run("c.yaml", **options)
    return sorted(each.path.name for each in written if each.is_new), sorted(reads), fit.call_count


def test_an_unchanged_catalog_reads_fits_and_writes_nothing():
    assert rerun() == ([], [], 0)
    # In another process too, where nothing has the same address or hash.
    command = [sys.executable, "-m", "reefgrid", "run", "c.yaml"]
    assert "; 38 up to date." in subprocess.check_output(command, text=True)


def test_force_and_a_new_version_redo_everything(capsys):
    with mock.patch.object(fingerprints, "_code", lambda: b"another"):
        written, reads, fits = rerun()
        assert (len(written), len(reads), fits) == (38, 21, 1)
        assert rerun(force=True) == (written, reads, fits)
        assert main(["run", "c.yaml", "--force"]) == 0
    assert "Wrote 38 files" in capsys.readouterr().out


def test_a_new_day_computes_only_itself():
    save_daily(SST[20:], Path("sst"))
    window = [f"2020-01-{day}.nc" for day in range(17, 22)]
    assert rerun() == (
        ["dhw_2020-01-21.tif", "latest.tif", "risk_2020-01-21.tif"],
        [*window, "seabed.vrt"],
        0,
    )


def test_a_revised_day_redoes_only_the_windows_that_hold_it():
    save_daily(SST[:1] + 1, Path("sst"))
    assert rerun()[0] == ["dhw_2020-01-05.tif", "risk_2020-01-05.tif"]


def test_a_missing_or_late_day_redoes_only_the_windows_that_hold_it():
    for move in ("sst/2020-01-02.nc", "late.nc"), ("late.nc", "sst/2020-01-02.nc"):
        shutil.move(*move)
        assert [x for x in rerun()[0] if "dhw" in x] == ["dhw_2020-01-05.tif", "dhw_2020-01-06.tif"]


def test_another_path_to_the_catalog_changes_nothing():
    assert not any(each.is_new for each in rg.run("sst/../c.yaml"))


def copied(source):
    Path("copy.yaml").write_text(f"sources: {{s: {source}}}\noutputs: {{s: copy.tif}}")
    with rasterio.open(rg.run("copy.yaml")[0]) as file:
        return file.read(1).max()


def test_a_change_behind_a_link_in_a_store_is_seen():
    pytest.importorskip("zarr")
    for name, value in ("a.zarr", 20.0), ("b.zarr", 25.0):
        lat_lon(degrees(np.full((3, 3), value))).to_zarr(name, consolidated=False)
    Path("a.zarr/sst").rename("values")
    Path("a.zarr/sst").symlink_to("../values")
    assert copied("a.zarr") == 20
    shutil.copyfile("b.zarr/sst/c/0/0", "values/c/0/0")
    assert copied("a.zarr") == 25


@pytest.mark.parametrize("path", ["virtual.nc", "[plain.nc, virtual.nc], overlap: last"])
def test_a_change_behind_a_virtual_dataset_is_seen(path):
    lat_lon(degrees(np.zeros((3, 3))), "v").to_netcdf("plain.nc")
    lat_lon(degrees(np.zeros((3, 3)))).to_netcdf("virtual.nc")
    layout = h5py.VirtualLayout((3, 3), "f4")
    layout[:] = h5py.VirtualSource("values.h5", "v", (3, 3))
    with h5py.File("virtual.nc", "a") as file:
        for axis, name in enumerate(("lat", "lon")):
            dataset = file.get("v") or file.create_virtual_dataset("v", layout)
            dataset.dims[axis].attach_scale(file[name])
    for value in (20, 25):
        with h5py.File("values.h5", "w") as file:
            file["v"] = np.full((3, 3), value, "f4")
        assert copied(f"{{path: {path}, variable: v}}") == value


def replace_a_day_keeping_its_size_and_time():
    path = Path("sst/2020-01-09.nc")
    save_daily(SST[8:9], Path("sst"), zlib=False)
    rg.run("c.yaml")
    before = path.stat()
    save_daily(SST[8:9] + 1, Path("sst"), zlib=False)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def edit(name, old, new):
    def change():
        assert old in Path(name).read_text()
        Path(name).write_text(Path(name).read_text().replace(old, new, 1))

    return change


@pytest.mark.parametrize(
    "change",
    [
        replace_a_day_keeping_its_size_and_time,
        lambda: Path("sst/2020-01-09.nc").unlink(),
        lambda: save_seabed(1),
        lambda: save_park(145.02),
        lambda: Path("out/slope.tif").write_text("damaged"),
        lambda: Path("out/dhw_2020-01-07.tif").unlink(),
        edit("surveys.csv", "2020-01-10,0.", "2020-01-10,9."),
        edit("surveys.csv", "2020-01-10", "2020-01-15"),
        edit("c.yaml", "baseline: 28", "baseline: 28.5"),
        edit("c.yaml", "how: max", "how: mean"),
        edit("c.yaml", "seabed: seabed.vrt", "seabed: {path: seabed.vrt, units: ft}"),
        edit("c.yaml", "rasters: [dhw, slope]", "rasters: [dhw, slope], method: nearest"),
        edit("c.yaml", "method: glm", "method: glm, folds: 3"),
        edit("c.yaml", "${out}/slope.tif", '{path: "${out}/slope.tif", dtype: int16}'),
    ],
)
def test_after_any_change_the_files_equal_those_of_a_fresh_run(change):
    change()
    assert rerun()[0]
    for fresh in rg.run("c.yaml", vars={"out": "fresh"}, force=True):
        assert contents(fresh.path) == contents(Path("out", fresh.path.name)), fresh.path.name


def test_a_lost_or_damaged_cache_only_costs_time():
    cache = Path(os.environ["REEFGRID_CACHE"])
    for path in filter(Path.is_file, cache.rglob("*")):
        path.write_bytes(path.read_bytes()[:20])
    assert len(rerun()[0]) == 38
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert len(rerun()[0]) == 38
