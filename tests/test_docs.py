import re
import runpy
from pathlib import Path

import pytest

import reefgrid as rg
from reefgrid.example.synthetic import write_example

ROOT = Path(__file__).parents[1]


def examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_reference_and_schema_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize(("page", "n_maps"), [("README.md", 2), ("docs/python.md", 5)])
def test_python_examples_run(page, n_maps):
    write_example(Path())
    exec("\n".join(examples(page, "python")), {})
    assert len([path for path in Path().rglob("*.tif") if path.parts[0] != "data"]) == n_maps


def test_the_catalog_example_runs():
    write_example(Path()).write_text(examples("docs/catalogs.md", "yaml")[0])
    assert len(rg.run("catalog.yaml")) == 8
