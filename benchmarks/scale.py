"""Time and peak memory as the work grows, on a cluster, and on a second run.

    python benchmarks/scale.py [heat] [terrain] [mur] [cluster] [rerun] [--keep FOLDER]

Every run but the cluster's has --memory 700MB. The inputs and outputs need about 30 GB of disk.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from run import HEAT_CATALOG, PYTHON, TERRAIN_CATALOG, helper, run_together

LINKED = '{path: "../sst/*.nc", date_pattern: "%Y-%m-%d"}'


def measure(title, folder, catalog, *options):
    out = folder / "out"
    out.mkdir(exist_ok=True)
    (out / "catalog.yaml").write_text(catalog)
    command = [PYTHON, "-m", "reefgrid", "run", "catalog.yaml", "--memory", "700MB", *options]
    seconds, memory = run_together([command], out, clears="--force" in options)
    print(f"  {title:52} {seconds:7.2f} s {memory:6.0f} MB", flush=True)
    return out


def prepared(root, name, maker, *arguments):
    folder = root / name
    if not folder.exists():
        folder.mkdir(parents=True)
        helper("inputs.py", maker, folder, *arguments)
    return folder


def heat(root):
    base = prepared(root, "heat_1024", "daily_sst", 1024)
    measure("heat stress", base, HEAT_CATALOG, "--force")
    longer = prepared(root, "heat_long", "linked_days", base, 3660)
    measure("10 times the days", longer, HEAT_CATALOG.replace('"../sst/*.nc"', LINKED), "--force")
    wider = prepared(root, "heat_wide", "repeated_sst", base, 2, 5)
    measure("10 times the area", wider, HEAT_CATALOG, "--force")


def decades(root):
    base = prepared(root, "heat_300", "daily_sst", 300)
    for years in (3, 30):
        folder = prepared(root, f"years_{years}", "linked_days", base, round(365.25 * years) + 1)
        catalog = f"""
sources: {{sst: {LINKED}}}
steps:
  mmm: {{op: mmm, sst: sst, years: [2020, {2019 + years}]}}
  alert: {{op: alert_level, sst: sst, baseline: mmm}}
  peak: {{op: aggregate, raster: alert, how: max, by: year, year_start: 7}}
outputs: {{peak: peak.tif}}
"""
        measure(
            f"{years} years at 300²: MMM, then each season's top alert", folder, catalog, "--force"
        )


def terrain(root):
    base = prepared(root, "terrain_8192", "seabed", 8192)
    measure("terrain", base, TERRAIN_CATALOG, "--force")
    tiles = TERRAIN_CATALOG.replace("../seabed.tif", "../tiles")
    wider = prepared(root, "terrain_wide", "repeated_seabed", base, 2, 5)
    shutil.rmtree(measure("10 times the area", wider, tiles, "--force"))
    widest = prepared(root, "terrain_widest", "repeated_seabed", base, 4, 4)
    slope_only = tiles.replace(", aspect: aspect.tif, tri: tri.tif", "")
    out = measure("slope alone at 16 times the area", widest, slope_only, "--force")
    helper("check_bigtiff.py", out / "slope.tif")
    shutil.rmtree(out)


def mur(root):
    folder = prepared(root, "mur", "global_sst", prepared(root, "heat_1024", "daily_sst", 1024))
    catalog = HEAT_CATALOG.replace(", mmm: ../mmm.tif", "").replace("baseline: mmm", "baseline: 28")
    measure(
        "1° x 1° of 366 days of 17999 x 36000",
        folder,
        f"{catalog}region: [145, -15, 146, -14]",
        "--force",
    )


def surveys(root):
    base = prepared(root, "heat_1024", "daily_sst", 1024)
    print("DHW at 10,000 dated surveys, from Python, that touch", flush=True)
    helper("surveys.py", base, prepared(root, "heat_wide", "repeated_sst", base, 2, 5))


def cluster(root):
    helper("cluster.py", prepared(root, "terrain_8192", "seabed", 8192) / "seabed.tif")


def rerun(root):
    base = prepared(root, "heat_1024", "daily_sst", 1024)
    shutil.rmtree(root / "nightly", ignore_errors=True)
    folder = prepared(root, "nightly", "linked_days", base, 366)
    last = max((folder / "sst").iterdir())
    last.rename(folder / last.name)
    catalog = f"""
sources: {{sst: {LINKED}, mmm: ../mmm.tif}}
steps: {{dhw: {{op: dhw, sst: sst, baseline: mmm}}}}
outputs: {{dhw: "{{time}}.tif"}}
"""
    measure("a COG of DHW for each of 282 days", folder, catalog, "--force")
    measure("the same again", folder, catalog)
    (folder / last.name).rename(last)
    measure("after one new day", folder, catalog)


PARTS = {each.__name__: each for each in (heat, decades, terrain, mur, surveys, cluster, rerun)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REEFGRID_CACHE"] = str(Path(scratch, "cache"))
        for part in options.parts:
            PARTS[part]((options.keep or Path(scratch)).absolute())
