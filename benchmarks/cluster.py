"""Two workloads on threads, then on a LocalCluster of one and two processes. Usage: SEABED"""

import hashlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from distributed import Client
from sklearn.ensemble import RandomForestClassifier

import reefgrid as rg


def workloads():
    seabed = rg.open_raster(sys.argv[1])
    terrain = {each.__name__: each(seabed) for each in (rg.slope, rg.aspect, rg.tri)}
    corner = rg.clip(seabed, region=[146, -15.15, 146.78, -14])
    layers = {"depth": corner, "slope": rg.slope(corner), "tri": rg.tri(corner)}
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(
        {name: x[::90, ::90].to_numpy().ravel() for name, x in layers.items()}
    ).dropna()
    present = (cells - cells.mean()).div(cells.std()).sum(axis=1) > rng.logistic(size=len(cells))
    forest = RandomForestClassifier(500, random_state=0).fit(cells, present)
    return {"terrain": terrain, "forest": {"map": rg.predict(forest, layers)}}


def cell_bytes(path):
    with rasterio.open(path) as file:
        return file.read().tobytes()


def measure(title, rasters, repeats=3):
    runs = []
    for _ in range(repeats + 1):
        with tempfile.TemporaryDirectory() as folder:
            outputs = {Path(folder, f"{name}.tif"): raster for name, raster in rasters.items()}
            started = time.perf_counter()
            rg.write(outputs)
            runs.append(time.perf_counter() - started)
            digest = hashlib.sha1(b"".join(cell_bytes(path) for path in outputs)).digest()
    print(f"  {title:52} {statistics.median(runs[1:]):7.2f} s", flush=True)
    return digest


if __name__ == "__main__":
    for name, rasters in workloads().items():
        digests = {measure(f"{name} on threads", rasters)}
        for workers in (1, 2):
            with Client(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ):
                digests.add(measure(f"{name} on {workers} one-thread worker(s)", rasters))
        assert len(digests) == 1, "the cells differ"
