"""Interrupted, starved and competing runs, as separate processes where that matters."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import reefgrid as rg
import reefgrid_kernels
from reefgrid.cli import main
from synthetic import degrees, raster, read_cog, save_daily, sea, seabed

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

CATALOG = """
vars: {size: 3}
sources: {z: z.tif}
steps: {slope: {op: slope, elevation: z, size: "${size}"}}
outputs: {slope: out/slope.tif}
"""
# Runs the command, but stops for good inside the named method and says so.
STALLING = """
import importlib, pathlib, signal, sys, time
from reefgrid.cli import command
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
module, owner, name = sys.argv.pop(1).rsplit(".", 2)
owner = getattr(importlib.import_module(module), owner)
original = getattr(owner, name)
def stall(*args):
    setattr(owner, name, original)
    pathlib.Path("stalled").touch()
    while pathlib.Path("stalled").exists():
        time.sleep(0.01)
    return original(*args)
setattr(owner, name, stall)
command()
"""
COMPUTING = "reefgrid.io.cog.spool.Spool.add"
LAYING_OUT = "reefgrid.io.cog.spool.Spool.read"
RENAMING = "pathlib.Path.replace"


@pytest.fixture
def earlier():
    """The output of a run that finished."""
    raster(seabed((500, 500))).rio.to_raster("z.tif")
    Path("c.yaml").write_text(CATALOG)
    rg.run("c.yaml", vars={"size": 5})
    rg.write({"expected.tif": rg.slope(rg.open_raster("z.tif"))})
    return Path("out/slope.tif").read_bytes()


def stalled_in(method):
    process = subprocess.Popen(
        [sys.executable, "-c", STALLING, method, "run", "c.yaml"], stderr=subprocess.PIPE, text=True
    )
    while not Path("stalled").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def assert_finished():
    assert sorted(os.listdir("out")) == ["slope.qml", "slope.tif"]  # noqa: PTH208
    assert_allclose(read_cog("out/slope.tif"), read_cog("expected.tif"), rtol=0)


@pytest.mark.parametrize("moment", [COMPUTING, LAYING_OUT, RENAMING])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_a_stopped_run_loses_nothing_and_the_next_finishes(earlier, how, moment):
    process = stalled_in(moment)
    process.send_signal(how)
    time.sleep(0.05)
    Path("stalled").unlink()
    errors = process.communicate()[1]
    assert "Traceback" not in errors
    if how == signal.SIGKILL:
        assert Path("out/slope.tif").read_bytes() == earlier
        assert len(list(Path("out").iterdir())) == (2 if moment == COMPUTING else 3)
    else:  # A file that is already being laid out may be finished.
        assert process.returncode == 130
        assert sorted(path.name for path in Path("out").iterdir()) == ["slope.qml", "slope.tif"]
        read_cog("out/slope.tif")
    rg.run("c.yaml")
    assert_finished()


def test_two_runs_at_once_leave_each_other_alone(earlier):
    process = stalled_in(LAYING_OUT)
    rg.run("c.yaml", vars={"size": 7})
    Path("stalled").unlink()
    assert process.wait() == 0
    assert_finished()
    # The file is now the other run's, and this one must not take it for its own.
    assert rg.run("c.yaml", vars={"size": 7})[0].is_new


@pytest.mark.parametrize("name", ["slope.tif", "z.nc", "t.csv", "t.gpkg", "t.geojson", "t.xlsx"])
def test_a_full_disk_names_the_file_and_spares_the_earlier_one(earlier, name):
    import resource

    Path("t.csv").write_text("lon,lat\n" + "1.23456789,2\n" * 20_000)
    Path("t.yaml").write_text(f"sources: {{t: t.csv}}\noutputs: {{t: out/{name}}}")
    if name == "z.nc":
        Path("t.yaml").write_text("sources: {z: z.tif}\noutputs: {z: out/z.nc}")
    # A table runs out of room only as its file is closed.
    room = 200_000 if name == "slope.tif" else rg.run("t.yaml")[0].size - 100
    Path("out/slope.qml").unlink()
    Path("out/slope.tif").replace(f"out/{name}")
    result = subprocess.run(
        [sys.executable, "-m", "reefgrid", "run", "c.yaml" if name == "slope.tif" else "t.yaml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert (
        "Cannot write" in result.stderr
        and name in result.stderr
        and "Traceback" not in result.stderr
    )
    assert [path.read_bytes() for path in Path("out").iterdir()] == [earlier]


def test_an_unwritable_folder_is_found_before_the_work(earlier, capsys, monkeypatch):
    # Permissions do not bind root, so ask as another user would be answered.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "out")
    assert main(["check", "c.yaml"]) == main(["run", "c.yaml"]) == 1
    assert "slope.tif: " in capsys.readouterr().err
    assert Path("out/slope.tif").read_bytes() == earlier


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x[:-3000] + bytes(3000), lambda x: b""]
)
def test_a_damaged_day_is_named_and_the_next_run_finishes(damage, capsys):
    save_daily(degrees(sea(9, (80, 80))), Path("sst"))
    Path("c.yaml").write_text(
        "sources: {s: sst}\noutputs: {m: out/m.tif}\n"
        "steps: {m: {op: aggregate, raster: s, how: max}}"
    )
    rg.run("c.yaml")
    Path("out/m.qml").unlink()
    day, earlier = Path("sst/2020-01-05.nc"), Path("out/m.tif").read_bytes()
    whole = day.read_bytes()
    day.write_bytes(damage(whole))
    assert main(["run", "c.yaml"]) == 2
    assert "2020-01-05.nc" in capsys.readouterr().err
    assert [path.read_bytes() for path in Path("out").iterdir()] == [earlier]
    day.write_bytes(whole)
    assert main(["run", "c.yaml"]) == 0


def test_an_install_with_no_writable_cache_still_runs(earlier):
    kernels = Path("site/reefgrid_kernels")
    shutil.copytree(
        Path(reefgrid_kernels.__file__).parent,
        kernels,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Even root cannot make a folder where a file is.
    (kernels / "__pycache__").touch()
    nowhere = str(Path("c.yaml/cache").absolute())
    settings = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "REEFGRID_CACHE"], nowhere
    )
    script = "import reefgrid, reefgrid_kernels as k; assert '/site/' in k.__file__"
    script += "; reefgrid.run('c.yaml')"
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | settings | {"PYTHONPATH": "site"},
        check=True,
    )
    assert_finished()
