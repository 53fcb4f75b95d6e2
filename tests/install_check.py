"""Install from a built wheel and from a git URL, each in a new environment, and run the example.

This fetches every dependency, so it is not a quick test. The git URL gives the last commit.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]


def run_example(requirement):
    with tempfile.TemporaryDirectory() as folder:
        for command in (
            [sys.executable, "-m", "venv", "env"],
            ["env/bin/python", "-m", "pip", "install", "--quiet", requirement],
            ["env/bin/reefgrid", "example", "reef"],
            ["env/bin/reefgrid", "run", "reef/catalog.yaml"],
        ):
            subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as dist:
        subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True)
        run_example(str(next(Path(dist).glob("*.whl"))))
    run_example(f"git+{ROOT.as_uri()}")
