"""Time reefgrid beside the fastest peer, both on all cores, and compare their results.

    python benchmarks/run.py [WORKLOAD...] [--size CELLS] [--repeats N] [--keep FOLDER]

The terrain peer is `gdaldem`, which must be on the PATH. Times are medians of runs that alternate
between the contenders, after one run of reefgrid that warms its compile cache and the file cache.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = sys.executable

# pip has done this for the peers. Under PYTHONDONTWRITEBYTECODE a checkout would never catch up.
for package in ("reefgrid", "kernels", "benchmarks"):
    compileall.compile_dir(HERE.parent / package, quiet=1)

HEAT_CATALOG = """
sources: {sst: "../sst/*.nc", mmm: ../mmm.tif}
steps:
  daily_dhw: {op: dhw, sst: sst, baseline: mmm}
  daily_dcw: {op: dcw, sst: sst, baseline: mmm}
  dhw: {op: aggregate, raster: daily_dhw, how: max}
  dcw: {op: aggregate, raster: daily_dcw, how: max}
outputs: {dhw: dhw.tif, dcw: dcw.tif}
"""
HEAT_SCRIPT = """
import reefgrid as rg
sst, mmm = rg.open_raster("../sst/*.nc"), rg.open_raster("../mmm.tif")
rg.write({f"{f.__name__}.tif": rg.aggregate(f(sst, mmm), how="max") for f in (rg.dhw, rg.dcw)})
"""
CLIMATOLOGY_CATALOG = """
sources: {sst: "../sst/*.nc"}
steps:
  mmm: {op: mmm, sst: sst, years: [2020, 2023], recenter: 2021}
  mmm_max: {op: mmm_max, sst: sst, years: [2020, 2023]}
  mmm_sigma: {op: mmm_sigma, sst: sst, years: [2020, 2023], detrend: false}
outputs: {mmm: mmm.tif, mmm_max: mmm_max.tif, mmm_sigma: mmm_sigma.tif}
"""
CLIMATOLOGY_SCRIPT = """
import reefgrid as rg
sst, years = rg.open_raster("../sst/*.nc"), (2020, 2023)
rg.write({
    "mmm.tif": rg.mmm(sst, years=years, recenter=2021),
    "mmm_max.tif": rg.mmm_max(sst, years=years),
    "mmm_sigma.tif": rg.mmm_sigma(sst, years=years, detrend=False),
})
"""
ZONAL_CATALOG = """
sources: {sst: "../sst/*.nc", reefs: ../reefs.gpkg}
steps: {series: {op: zonal, zones: reefs, rasters: [sst], how: [mean, max]}}
outputs: {series: series.csv}
"""
ZONAL_SCRIPT = """
import reefgrid as rg
sst, reefs = rg.open_raster("../sst/*.nc"), rg.open_table("../reefs.gpkg")
rg.write({"series.csv": rg.zonal(reefs, {"sst": sst}, how=["mean", "max"])})
"""
TERRAIN_CATALOG = """
sources: {seabed: ../seabed.tif}
steps:
  slope: {op: slope, elevation: seabed}
  aspect: {op: aspect, elevation: seabed}
  tri: {op: tri, elevation: seabed}
outputs: {slope: slope.tif, aspect: aspect.tif, tri: tri.tif}
"""
TERRAIN_SCRIPT = """
import reefgrid as rg
seabed = rg.open_raster("../seabed.tif")
rg.write({f"{f.__name__}.tif": f(seabed) for f in (rg.slope, rg.aspect, rg.tri)})
"""


def run_together(commands, folder, clears=True, stderr=None):
    """Seconds until all have ended, and the sum of their peak memory in MB."""
    for stale in folder.glob("*.tif") if clears else ():
        stale.unlink()
    os.sync()
    started = time.perf_counter()
    processes = [
        subprocess.Popen(x, cwd=folder, stdout=subprocess.DEVNULL, stderr=stderr) for x in commands
    ]
    endings = [os.wait4(process.pid, 0) for process in processes]
    seconds = time.perf_counter() - started
    if any(status for _, status, _ in endings):
        sys.exit(f"One of these failed: {commands}")
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, sum(usage.ru_maxrss for *_, usage in endings) * unit / 1e6


def race(folder, catalog, script, peers, repeats):
    """Print each contender's time and memory. Return the folder of the fastest peer's outputs."""
    contenders = {
        "reefgrid run": [[PYTHON, "-m", "reefgrid", "run", "catalog.yaml", "--force"]],
        "reefgrid from Python": [[PYTHON, "-c", script]],
        **peers,
    }
    folders = {name: folder / f"out{index}" for index, name in enumerate(contenders)}
    for each in folders.values():
        each.mkdir(exist_ok=True)
    (folders["reefgrid run"] / "catalog.yaml").write_text(catalog)
    run_together(contenders["reefgrid run"], folders["reefgrid run"])
    runs = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, commands in contenders.items():
            runs[name].append(run_together(commands, folders[name]))
    seconds = {name: statistics.median(each[0] for each in runs[name]) for name in runs}
    fastest = min(peers, key=seconds.get)
    for name in contenders:
        memory, ratio = max(each[1] for each in runs[name]), seconds[fastest] / seconds[name]
        print(f"  {name:34} {seconds[name]:7.2f} s {memory:6.0f} MB {ratio:6.1f} x", flush=True)
    return folders[fastest]


def helper(*arguments):
    """Heavy work runs apart, because a child's peak memory starts from its parent's."""
    subprocess.run([PYTHON, *map(str, arguments)], cwd=HERE, check=True)


def heat(folder, size, repeats):
    print(f"366 daily files of {size} x {size} to peak DHW and DCW", flush=True)
    if not (folder / "mmm.tif").exists():
        helper("inputs.py", "daily_sst", folder, size)
    script = [PYTHON, HERE / "xarray_heat.py", "..", "."]
    peers = {
        "xarray + dask, all days a chunk": [[*script, "-1", "128"]],
        "xarray + dask, 92 days a chunk": [[*script, "92", "512"]],
    }
    theirs = race(folder, HEAT_CATALOG, HEAT_SCRIPT, peers, repeats)
    helper("compare.py", folder / "out0", theirs, "dhw=0.002", "dcw=0.002")


def climatology(folder, size, repeats):
    print(f"Four years of daily files of {size} x {size} to MMM, MMMmax and sigma", flush=True)
    if not (folder / "mmm.tif").exists():
        helper("inputs.py", "daily_sst", folder, size, 1461)
    script = [PYTHON, HERE / "xarray_climatology.py", "..", "."]
    peers = {f"xarray + flox, {days} day(s) a chunk": [[*script, days]] for days in ("1", "16")}
    theirs = race(folder, CLIMATOLOGY_CATALOG, CLIMATOLOGY_SCRIPT, peers, repeats)
    helper("compare.py", folder / "out0", theirs, "mmm=0.001", "mmm_max=0.001", "mmm_sigma=0.001")


def zonal(folder, size, repeats):
    print(f"366 daily files of {size} x {size} to a series for each of 1,000 reefs", flush=True)
    if not (folder / "reefs.gpkg").exists():
        helper("inputs.py", "daily_sst", folder, size)
        helper("inputs.py", "reefs", folder, size)
    script = [PYTHON, HERE / "exactextract_series.py", ".."]
    peers = {
        f"exactextract, {x}-sequential": [[*script, f"{x}-sequential"]]
        for x in ("feature", "raster")
    }
    theirs = race(folder, ZONAL_CATALOG, ZONAL_SCRIPT, peers, repeats)
    helper("compare_series.py", folder / "out0", theirs, 0.001)


def terrain(folder, size, repeats):
    print(f"{size} x {size} to slope, aspect and TRI", flush=True)
    if shutil.which("gdaldem") is None:
        sys.exit("gdaldem is not on the PATH. Install GDAL's command-line tools.")
    if not (folder / "seabed.tif").exists():
        helper("inputs.py", "seabed", folder, size)
    commands = []
    for mode, overviews in (("slope", "AVERAGE"), ("aspect", "NEAREST"), ("TRI", "AVERAGE")):
        options = ["COMPRESS=DEFLATE", "LEVEL=1", "PREDICTOR=YES", f"RESAMPLING={overviews}"]
        command = ["gdaldem", mode, "../seabed.tif", f"{mode.lower()}.tif", "-q", "-of", "COG"]
        commands.append(command + [word for option in options for word in ("-co", option)])
    peers = {"gdaldem, three at once": commands}
    theirs = race(folder, TERRAIN_CATALOG, TERRAIN_SCRIPT, peers, repeats)
    helper("compare.py", folder / "out0", theirs, "slope=0.002", "aspect=0.1", "tri=0.001")


def forest(folder, size, repeats):
    print(f"A 500-tree forest over {size} x {size} cells of 8 predictors", flush=True)
    helper("forest.py", size, repeats)


WORKLOADS = {
    "heat": (heat, 1024),
    "climatology": (climatology, 1024),
    "zonal": (zonal, 1024),
    "terrain": (terrain, 8192),
    "forest": (forest, 1024),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--size", type=int, help="cells along a side, instead of the standard")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.workloads:
            workload, size = WORKLOADS[name][0], options.size or WORKLOADS[name][1]
            folder = (options.keep or Path(scratch)).absolute() / f"{name}_{size}"
            folder.mkdir(parents=True, exist_ok=True)
            workload(folder, size, options.repeats)


if __name__ == "__main__":
    main()
