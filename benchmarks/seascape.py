"""Time each terrain derivative from file to COG, beside gdaldem and xarray-spatial.

    python benchmarks/seascape.py [NAME...] [--size CELLS] [--repeats N] [--keep FOLDER]

It needs `gdaldem` on the PATH, and the `benchmark` extra. With no names, it also times the costs
that have no peer: wider windows, and ten derivatives together.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import yaml

from run import HERE, PYTHON, helper, race, run_together

# Our step, gdaldem's mode, and how far from the faster peer's cells ours may be.
DERIVATIVES = {
    "slope": ({"op": "slope"}, "slope", 0.002),
    "aspect": ({"op": "aspect"}, "aspect", None),
    "tri": ({"op": "tri"}, "TRI", 0.001),
    "tpi": ({"op": "tpi"}, "TPI", 0.001),
    "roughness": ({"op": "roughness"}, "roughness", 0.001),
    "hillshade": ({"op": "hillshade"}, "hillshade", 1),
    "curvature": ({"op": "curvature"}, None, 0.001),
    "eastness": ({"op": "eastness"}, None, None),
    "northness": ({"op": "northness"}, None, None),
    **{
        f"focal_{x}": ({"op": "focal", "how": x, "size": 9}, None, 0.01)
        for x in ("mean", "std", "min", "max")
    },
    "bpi": ({"op": "bpi", "inner": 10, "outer": 30}, None, 0.05),
}
TEN = [
    "slope",
    "aspect",
    "eastness",
    "northness",
    "curvature",
    "tri",
    "tpi",
    "roughness",
    "rugosity",
    "slope_of_slope",
]


def catalog(steps):
    steps = {
        name: {"raster" if x["op"] == "focal" else "elevation": "z", **x}
        for name, x in steps.items()
    }
    outputs = {name: f"{name}.tif" for name in steps}
    return yaml.safe_dump({"sources": {"z": "../seabed.tif"}, "steps": steps, "outputs": outputs})


def beside_peers(folder, name, repeats):
    print(name, flush=True)
    step, mode, tolerance = DERIVATIVES[name]
    options = {key: value for key, value in step.items() if key != "op"}
    call = f"rg.{step['op']}(rg.open_raster('../seabed.tif'), **{options})"
    script = f"import reefgrid as rg; rg.write({{'{name}.tif': {call}}})"
    peers = {"xarray-spatial": [[PYTHON, HERE / "xrspatial_terrain.py", "../seabed.tif", name]]}
    if mode:
        words = ["COMPRESS=DEFLATE", "LEVEL=1", "PREDICTOR=YES", "NUM_THREADS=ALL_CPUS"]
        words.append(f"RESAMPLING={'NEAREST' if name == 'aspect' else 'AVERAGE'}")
        command = ["gdaldem", mode, "../seabed.tif", f"{name}.tif", "-q", "-of", "COG"]
        peers["gdaldem"] = [command + [x for word in words for x in ("-co", word)]]
    theirs = race(folder, catalog({name: step}), script, peers, repeats)
    if tolerance:
        helper("compare.py", folder / "out0", theirs, f"{name}={tolerance}")


def alone(folder, title, steps, repeats):
    (out := folder / "out0").mkdir(exist_ok=True)
    (out / "catalog.yaml").write_text(catalog(steps))
    command = [PYTHON, "-m", "reefgrid", "run", "catalog.yaml", "--force"]
    seconds = statistics.median([run_together([command], out)[0] for _ in range(repeats + 1)][1:])
    print(f"  {title:34} {seconds:7.2f} s", flush=True)
    return seconds


def growth(folder, repeats):
    print("Without a peer")
    for outer in (15, 30, 60, 120):
        step = {"op": "bpi", "inner": outer // 3, "outer": outer}
        alone(folder, f"BPI {outer // 3}-{outer}", {"bpi": step}, repeats)
    for size in (3, 9):
        alone(folder, f"VRM {size} x {size}", {"vrm": {"op": "rugosity", "size": size}}, repeats)
    apart = sum(alone(folder, name, {name: {"op": name}}, repeats) for name in TEN)
    together = alone(folder, "those ten together", {name: {"op": name} for name in TEN}, repeats)
    print(f"  {'which is, of ten runs':34} {together / apart:7.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*DERIVATIVES, "growth"], metavar="NAME")
    parser.add_argument("--size", type=int, default=8192)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the input")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / f"terrain_{options.size}"
        if not (folder / "seabed.tif").exists():
            folder.mkdir(parents=True, exist_ok=True)
            helper("inputs.py", "seabed", folder, options.size)
        for name in options.names:
            if name == "growth":
                growth(folder, options.repeats)
            else:
                beside_peers(folder, name, options.repeats)


if __name__ == "__main__":
    main()
