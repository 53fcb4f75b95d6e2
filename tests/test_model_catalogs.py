"""Models as steps of a catalog."""

from pathlib import Path
from typing import get_args

import pandas as pd
import pytest

import reefgrid as rg
from model_cases import GLM
from reefgrid.cli import main
from reefgrid.models.methods import Learner
from synthetic import degrees, seabed


@pytest.mark.parametrize(
    "options",
    [
        *({"method": method, "trees": 5} for method in get_args(Learner)),
        {"response": "severity"},
        {"response": "cover", "validation": "none", "transform": "yeo_johnson"},
        {"predictors": ["a"], "select": "aicc", "screen": True, "most_important": 1},
        {"method": "decision_tree", "tune": 2},
        {"method": "ensemble", "members": ["glm", "naive_bayes"]},
        {"method": "kmeans", "response": None, "clusters": 3},
    ],
)
def test_a_catalog_knows_a_models_parts_beforehand(surveys, options):
    arguments = {"data": surveys, **GLM, **options}
    rehearsed = rg.fit.operation.call(arguments, rehearse=True)
    assert set(rehearsed.parts) == set(rg.fit(**arguments).parts)


CATALOG = """
for: {species: [present, rare]}
sources: {surveys: surveys.gpkg, a: a.tif}
steps:
  glm_${species}: {op: fit, data: surveys, method: glm, formula: "${species} ~ a + zone"}
  both_${species}:
    {op: fit, data: surveys, method: ensemble, members: ["glm_${species}", svm], formula: a + zone}
  map_${species}:
    {op: predict, model: "both_${species}", inputs: {a: a, zone: flat}, output: spread}
  slopes_${species}: {op: subset, table: "glm_${species}.coefficients", where: term == 'a'}
  comparison: {op: compare_models, models: ["glm_${species}", "both_${species}"]}
outputs:
  map_${species}: ${species}.tif
  slopes_${species}: ${species}.csv
  glm_${species}.equation: ${species}.txt
  glm_${species}.residuals: ${species}.geojson
  comparison: comparison.csv
"""


def test_one_rare_species_does_not_stop_the_others(surveys, maps, caplog):
    rg.write({"surveys.gpkg": surveys.assign(rare=0), "a.tif": maps["a"]})
    Path("c.yaml").write_text(CATALOG)
    assert main(["check", "c.yaml"]) == 0
    written = {each.path.name for each in rg.run("c.yaml")}
    assert written == {
        "present.tif",
        "present.csv",
        "present.txt",
        "present.geojson",
        "comparison.csv",
    }
    assert "Skipping 'glm_rare'" in caplog.text and "rare.tif" in caplog.text
    assert set(pd.read_csv("comparison.csv").model) == {"glm_present", "both_present"}
    assert Path("present.txt").read_text().startswith("logistic(")
    assert not any(each.is_new for each in rg.run("c.yaml"))
    with pytest.raises(rg.CatalogError, match="response that varies"):
        rg.run("c.yaml", vars={"species": "rare"})
    Path("c.yaml").write_text(CATALOG.replace("{a: a,", "{a: aa,"))
    with pytest.raises(rg.CatalogError, match=r"no source or step 'aa'. Did you mean 'a'"):
        rg.run("c.yaml")


def test_steps_after_a_subset_of_samples_are_checked_fairly_and_not_left_stale(surveys):
    rg.write({"surveys.gpkg": surveys, "u.tif": degrees(seabed((50, 50), holes=0), dx=0.02)})
    Path("c.yaml").write_text("""
vars: {cut: 0.5001}
sources: {surveys: surveys.gpkg, u: u.tif}
steps:
  sampled: {op: sample, points: surveys, rasters: [u]}
  wet: {op: subset, table: sampled, where: u < 0}
  model: {op: fit, data: wet, method: glm, formula: cover ~ u + zone}
  scores: {op: score, data: sampled, model: model}
  good: {op: subset, table: scores, where: rmse > 0}
  map: {op: predict, model: model, inputs: {u: u, zone: flat}}
  rule: {op: fit, method: equation, coefficients: {intercept: 0.06, u: 0.001}, threshold: "${cut}"}
  presence: {op: predict, model: rule, inputs: [u], output: presence}
outputs: {good: good.csv, map: map.tif, presence: presence.tif}
""")
    assert len(rg.run("c.yaml")) == 3
    again = rg.run("c.yaml", vars={"cut": 0.5004})
    assert [each.path.name for each in again if each.is_new] == ["presence.tif"]
