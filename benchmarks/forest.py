"""One fitted forest, predicted by reefgrid and by scikit-learn. Usage: SIZE REPEATS"""

import statistics
import sys
import time

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import RandomForestClassifier

import reefgrid as rg
from inputs import predictors

size, repeats = int(sys.argv[1]), int(sys.argv[2])
layers = predictors(size)
cells = pd.DataFrame({name: layer.ravel() for name, layer in layers.items()})
rng = np.random.default_rng(0)
surveys = cells.sample(1230, random_state=rng)
link = surveys.x0 - surveys.x1 * surveys.x3 + surveys.x4 + 0.5 * (surveys.x2 + surveys.x5**2 - 1)
present = link + 0.8 * rng.logistic(size=len(link)) > 0
forest = RandomForestClassifier(500, random_state=0, n_jobs=-1).fit(surveys, present)
print(f"  {np.mean([tree.tree_.node_count for tree in forest]):.0f} nodes a tree")

coords = {"lat": -0.001 * np.arange(size), "lon": 0.001 * np.arange(size)}
rasters = {name: xr.DataArray(layer, coords) for name, layer in layers.items()}
contenders = {
    "reefgrid": lambda: rg.predict(forest, rasters).to_numpy().ravel(),
    "scikit-learn": lambda: forest.predict_proba(cells)[:, 1],
}
contenders["reefgrid"]()
runs, results = {name: [] for name in contenders}, {}
for _ in range(repeats):
    for name, contender in contenders.items():
        started = time.perf_counter()
        results[name] = contender()
        runs[name].append(time.perf_counter() - started)
seconds = {name: statistics.median(each) for name, each in runs.items()}
for name, each in seconds.items():
    print(f"  {name:34} {each:7.2f} s {'':9} {seconds['scikit-learn'] / each:6.1f} x")
worst = np.abs(results["reefgrid"] - results["scikit-learn"]).max()
print(f"  probabilities differ by at most {worst:.2g}")
if not worst < 1e-6:
    sys.exit("The probabilities differ")
