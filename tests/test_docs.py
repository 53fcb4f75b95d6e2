import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import reefgrid as rg
from reefgrid.example.synthetic import write_example
from synthetic import seasonal_sea, windows

ROOT = Path(__file__).parents[1]


def examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_reference_and_schema_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize(
    ("page", "n_maps"),
    [
        ("README.md", 2),
        ("docs/python.md", 5),
        ("docs/models.md", 2),
        ("docs/guides.md", 2),
        ("docs/report.md", 3),
    ],
)
def test_python_examples_run(page, n_maps):
    write_example(Path())
    exec("\n".join(examples(page, "python")), {})
    made = [x for x in Path().rglob("*") if x.parts[0] != "data" and x.suffix in (".tif", ".png")]
    assert len(made) == n_maps


def test_the_catalog_example_runs():
    write_example(Path()).write_text(examples("docs/catalogs.md", "yaml")[0])
    assert len(rg.run("catalog.yaml")) == 8


def test_the_tutorial_runs_step_by_step():
    write_example(Path())
    catalog = {}
    for step, count in zip(examples("docs/tutorial.md", "yaml"), (2, 3, 4, 7), strict=True):
        for section, entries in yaml.safe_load(step).items():
            catalog[section] = (
                entries if section == "report" else catalog.get(section, {}) | entries
            )
        Path("mine.yaml").write_text(yaml.safe_dump(catalog))
        assert len(rg.run("mine.yaml")) == count


@pytest.mark.parametrize("index", [0, 1])
def test_the_guides_catalogs_run(index):
    write_example(Path()).write_text(examples("docs/guides.md", "yaml")[index])
    assert len(rg.run("catalog.yaml")) == 4


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = (
                re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
            )
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles
            ]


def test_the_japanese_indices_equal_plain_numpy():
    long = seasonal_sea(1985, 2015, (2, 2), warming=0.04)
    rg.write(
        {
            "oisst.nc": long - 0.5,
            "mur.nc": long.sel(time=slice("2013", None)),
            "noaa_mmm.tif": long.max("time"),
        }
    )
    Path("c.yaml").write_text(examples("docs/heat.md", "yaml")[0])
    rg.run("c.yaml")
    # The two records differ by a constant, so splicing gives the long one back.
    months = long.resample(time="MS").mean().to_numpy()
    sst = long.sel(time=slice("2013", None)).to_numpy()
    slope, intercept = np.polyfit(np.arange(1985, 2016), months.reshape(31, -1), 1)
    mmm = (intercept + 1988.2857 * slope).reshape(12, 2, 2).max(axis=0)
    warmest = months.reshape(31, 12, 2, 2).max(axis=1)
    sigma = warmest.std(axis=0, ddof=1)

    def summed(excess, threshold, length):
        return windows(excess * (excess.round(4) >= threshold - 1.5e-4), length).sum(axis=-1)

    expected = {
        "mmm.tif": mmm,
        "mmm_max.tif": warmest.mean(axis=0),
        "sigma.tif": sigma,
        "weekly_sst.nc": windows(long, 7).mean(axis=-1),
        "monthly_sst.nc": months,
        "dhm.nc": summed(months[-36:] - mmm, 0.68, 3),
        "dhw_alpha.nc": summed(sst - mmm, 0.68, 84) / 7,
        "dhw_mmm_max.nc": summed(sst - warmest.mean(axis=0), 0.68, 84) / 7,
        "dhw_sigma.nc": summed(sst - mmm, 0.9 * sigma, 84) / 7,
        "sigma_alert.nc": summed(sst - mmm, 1, 84) / 7 > 2.45 * sigma,
    }
    for name, values in expected.items():
        assert np.ptp(values.astype(float)) > 0
        # 84 days, each rounded to 0.0001.
        assert_allclose(rg.open_raster(Path("out", name)), values, atol=84 * 5e-5 / 7, err_msg=name)
