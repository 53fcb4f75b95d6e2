import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
