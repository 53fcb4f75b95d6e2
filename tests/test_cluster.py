"""The same work on a LocalCluster of two processes on loopback."""

import os
import signal
from pathlib import Path

import dask
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reefgrid as rg
from reefgrid.cli import main
from reefgrid.tiling.resources import using
from synthetic import (
    contents,
    degrees,
    raster,
    read_cog,
    sea,
    seabed,
    seasonal_sea,
    streamed,
    tiles_of,
)

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "memory_limit": "2GB",
    }
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def test_a_worker_with_too_little_memory_is_named():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "4GB"}
    with (
        distributed.Client(n_workers=1, threads_per_worker=20_000, **options),
        pytest.raises(rg.InputError, match=r"A dask worker with 4\.0 GB and 20000 thread"),
    ):
        rg.write({"z.tif": rg.slope(raster(seabed((64, 64))))})


def test_a_catalog_gives_the_same_files_as_on_threads(cluster):
    main(["example", "."])
    Path("catalog.yaml").write_text(
        Path("catalog.yaml").read_text().replace("trees: 200", "trees: 9")
    )
    assert main(["run", "catalog.yaml"]) == 0
    with (
        tiles_of(40_000),
        distributed.Client(cluster, set_as_default=False) as watcher,
        distributed.get_task_stream(watcher) as stream,
    ):
        assert (
            main(
                [
                    "run",
                    "catalog.yaml",
                    "--scheduler",
                    cluster.scheduler_address,
                    "--set",
                    "out=far",
                    "--force",
                ]
            )
            == 0
        )
    assert len({task["worker"] for task in stream.data if "tiles" in task["key"]}) == 2
    for path in [*Path("out").glob("*.tif"), *Path("out").glob("*.csv")]:
        assert contents(path) == contents(Path("far", path.name)), path.name


def test_a_long_series_comes_back_in_parts(client, monkeypatch):
    from reefgrid.tiling import cluster

    monkeypatch.setattr(cluster, "_MOST_RESULT_BYTES", 1e6)
    dhw = rg.dhw(degrees(sea(200, (70, 70))), 29)
    with distributed.get_task_stream(client) as stream:
        rg.write({"dhw.tif": dhw, "peak.tif": rg.aggregate(dhw, how="max")})
    assert sum("tiles" in task["key"] for task in stream.data) == 3
    expected = dhw.compute(scheduler="threads")
    assert_array_equal(read_cog("dhw.tif"), expected)
    assert_array_equal(read_cog("peak.tif")[0], expected.max("time"))


def test_a_function_and_what_it_holds_reach_each_worker_once(client, tmp_path):
    def arrive():
        with (tmp_path / "arrivals").open("a") as file:
            print(os.getpid(), file=file)
        return np.negative

    class Traveller:
        def __reduce__(self):
            return arrive, ()

        def __call__(self, tile):
            raise AssertionError("ran outside the cluster")

    values = seabed((80, 80))
    with tiles_of(100):
        assert_array_equal(streamed(rg.map_tiles(Traveller(), raster(values))), -values)
    arrivals = Path("arrivals").read_text().split()
    assert len(arrivals) == len(set(arrivals)) == 2


def test_a_run_survives_a_killed_worker(client, tmp_path):
    def die_once(tile):
        if (tile == 1000).any() and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return tile

    values = np.arange(1600.0).reshape(40, 40)
    with tiles_of(100):
        rg.write({"a.tif": rg.map_tiles(die_once, raster(values))})
    assert Path("died").exists()
    assert_array_equal(read_cog("a.tif")[0], values)


def test_faults_on_a_worker_come_back_as_they_are(client):
    with pytest.raises(rg.InputError, match="Give `positive`"):
        rg.write({"a.tif": rg.aspect(raster(-seabed((9, 9))))})


def test_the_dask_graph_itself_runs_there_too(client):
    results = rg.aspect(raster(seabed((20, 20)))), rg.dhw(degrees(sea(90, (3, 3))), 29)
    for far, near in zip(
        dask.compute(*results), dask.compute(*results, scheduler="threads"), strict=True
    ):
        assert_array_equal(far, near)


def test_a_scheduler_that_is_not_there():
    with (
        pytest.raises(rg.InputError, match="Cannot reach a dask scheduler"),
        rg.resources(scheduler="nonsense://127.0.0.1:1"),
    ):
        pass


def test_baselines_zones_and_cubes_equal_those_on_threads(cluster):
    coarse = seasonal_sea(2001, 2003, (3, 3))
    rg.write(
        {"coarse.nc": coarse, "fine.nc": degrees(sea(400, (12, 12)), dx=0.0025, start="2002-12")}
    )
    Path("reefs.csv").write_text("lon,lat\n145.01,-14.01\n145.02,-14.02\n")
    Path("c.yaml").write_text(
        """
vars: {out: near}
sources: {coarse: coarse.nc, fine: fine.nc, reefs: reefs.csv}
steps:
  sst: {op: splice, coarse: coarse, fine: fine}
  mmm: {op: mmm, sst: sst, years: [2001, 2003]}
  alert: {op: alert_level, sst: fine, baseline: mmm}
  seasons: {op: reef_seasons, reefs: reefs, sst: sst, baseline: mmm, buffer: 600}
  station: {op: regional_station, regions: reefs, sst: fine, baseline: mmm, buffer: 600}
outputs: {alert: "${out}/alert.nc", seasons: "${out}/a.csv", station: "${out}/b.csv"}
"""
    )
    rg.run("c.yaml")
    with tiles_of(40, steps=200):
        rg.run("c.yaml", vars={"out": "far"}, scheduler=cluster.scheduler_address, force=True)
    assert_array_equal(rg.open_raster("far/alert.nc"), rg.open_raster("near/alert.nc"))
    for name in ("a.csv", "b.csv"):
        assert Path("far", name).read_text() == Path("near", name).read_text()


def test_the_seascape_equals_that_on_threads(client):
    surface = raster(seabed((200, 200)))

    def write(folder):
        land = rg.depth_mask(surface, deepest=45)
        layers = [
            rg.standardised_bpi(rg.bpi(surface, inner=2, outer=6)),
            rg.slope_of_aspect(surface),
            rg.curvature(surface),
            rg.distance(land),
            rg.classify(rg.fill_gaps(surface, max_distance=20)),
            rg.getis_ord(surface, output="classes"),
        ]
        return [
            contents(x.path)
            for x in rg.write({f"{folder}/{n}.tif": x for n, x in enumerate(layers)})
        ]

    with tiles_of(9000):
        far = write("far")
    with using(client=False):
        assert write("near") == far
