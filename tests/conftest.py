import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from synthetic import points, raster, seabed

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("REEFGRID_EXAMPLES", "25")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("REEFGRID_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "sst").is_dir():
        pytest.skip("the real data is absent; set REEFGRID_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def reference(data):
    if not (data.parent / "reference").is_dir():
        pytest.skip("R's reference values are not beside the real data")
    return data.parent / "reference"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("REEFGRID_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def surveys():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 300))
    present = (2 * a - b + rng.logistic(size=300) > 0).astype(int)
    columns = {
        "a": a,
        "b": b,
        "noise": noise,
        "present": present,
        "cover": 3 + 2 * a + rng.normal(size=300),
    }
    columns["zone"] = rng.choice(["crest", "flat", "slope"], 300)
    columns["severity"] = np.array(["None", "Mild", "Severe"])[
        np.digitize(columns["cover"], [2, 4])
    ]
    return points(rng.uniform(145, 146, 300), rng.uniform(-15, -14, 300), **columns)


@pytest.fixture(scope="session")
def maps():
    return {name: raster((seabed((37, 45), seed, 0.05) + 60) / 7) for seed, name in enumerate("ab")}
