import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal

import reefgrid as rg
from reefgrid.cli import main
from synthetic import counting_reads, degrees, read_cog, sea, seabed

CATALOG = """\
vars: {data: ../data, trees: 5}
for: {species: [acropora, porites]}
region: [145.02, -14.08, 145.09, -14.01]
sources:
  sst: {path: "${data}/sst.nc"}
  seabed: {path: "${data}/seabed.tif", positive: up}
  surveys: {path: "${data}/surveys.csv", x: Longitude, y: Latitude, time: Date}
steps:
  train: {op: sample, points: surveys, rasters: [dhw, slope]}
  dhw: {op: dhw, sst: sst, baseline: 28.78}
  peak: {op: aggregate, raster: dhw, how: max, by: year}
  slope: {op: slope, elevation: seabed}
  forest_${species}:
    {op: fit, data: train, method: random_forest, response: "${species}", predictors: [dhw, slope],
     trees: "${trees}"}
  risk_${species}:
    {op: predict, model: "forest_${species}", inputs: {dhw: peak, slope: slope}, like: seabed}
  likely: {op: calc, expression: p >= t, inputs: {p: risk_porites, t: forest_porites.threshold}}
  either: {op: calc, expression: "max(risk_acropora, risk_porites)", inputs: ["risk_${species}"]}
outputs:
  peak: [out/peak.tif, {path: out/packed.tif, dtype: int16, scale: 1e-2}]
  risk_${species}: "out/${species}_{time}.tif"
  likely: out/likely.tif
  either: out/either.tif
  train: out/train.gpkg
  forest_${species}: "out/${species}.rgm"
  forest_${species}.metrics: "out/${species}_metrics.csv"
  forest_porites.threshold: out/threshold.csv
"""


@pytest.fixture
def catalog():
    for folder in ("data", "study"):
        Path(folder).mkdir()
    degrees(sea(450, (10, 10)), start="2019-10-10").to_dataset(name="sst").to_netcdf("data/sst.nc")
    degrees(seabed((50, 50)), dx=0.002).rio.to_raster("data/seabed.tif")
    rng = np.random.default_rng(0)
    rows = [
        f"{145 + x / 10},{-14 - y / 10},2020-06-{1 + n % 30:02},{n % 2},{int(x > 0.5)}"
        for n, (x, y) in enumerate(rng.random((80, 2)))
    ]
    Path("data/surveys.csv").write_text(
        "\n".join(["Longitude,Latitude,Date,acropora,porites", *rows])
    )
    path = Path("study/catalog.yaml")
    path.write_text(CATALOG)
    return path


def test_a_catalog_gives_what_the_same_calls_give_in_python(catalog, capsys):
    # The limit covers this whole process, with whatever earlier tests left in it.
    assert main(["run", str(catalog), "--set", "trees=7", "--workers", "2", "--memory", "4GB"]) == 0
    assert "Wrote 12 files" in capsys.readouterr().out
    bed = rg.open_raster("data/seabed.tif")
    dhw, slope = rg.dhw(rg.open_raster("data/sst.nc"), 28.78), rg.slope(bed)
    train = rg.sample(rg.open_table("data/surveys.csv"), [dhw, slope])
    forest = rg.fit(
        train, method="random_forest", response="porites", predictors=["dhw", "slope"], trees=7
    )
    risk = rg.predict(
        forest, {"dhw": rg.aggregate(dhw, how="max", by="year"), "slope": slope}, like=bed
    )
    risk = risk[:, 5:40, 10:45].to_numpy()
    assert_array_equal(read_cog("study/out/porites_2020.tif"), risk)
    assert_array_equal(
        read_cog("study/out/likely.tif"), np.where(np.isnan(risk), np.nan, risk >= forest.threshold)
    )
    assert_array_equal(
        read_cog("study/out/either.tif"), np.maximum(risk, read_cog("study/out/acropora_2020.tif"))
    )
    assert_array_equal(rg.open_table("study/out/train.gpkg").dhw, train.dhw)
    assert rg.load_model("study/out/porites.rgm").fingerprint == forest.fingerprint
    assert rg.open_table("study/out/threshold.csv").value[0] == forest.threshold


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("steps:", "step:", 8, "Did you mean 'steps'?"),
        ("op: slope", "op: slop", 12, "Did you mean 'slope'?"),
        ("op: slope,", "", 12, "needs `op`"),
        ("baseline:", "basline:", 10, "Did you mean 'baseline'?"),
        (", baseline: 28.78", "", 10, "needs `baseline`"),
        ("28.78", "28.78, days: many", 10, "must be a whole number, not 'many'"),
        ("elevation: seabed", "elevation: sea_bed", 12, "Did you mean 'seabed'?"),
        ("elevation: seabed", "elevation: surveys", 12, "'surveys' is a table. Name a raster"),
        ("elevation: seabed", "elevation: slope", 12, "slope needs slope"),
        ("how: max", "how: maximum", 11, "Did you mean 'max'?"),
        ("  peak: {op", "  dhw: {op", 11, "already defined on line 10"),
        ("  peak: {op", "  sst: {op", 11, "already defined on line 5"),
        ("sst.nc", "sts.nc", 5, "Did you mean 'sst.nc'?"),
        ('"${data}/sst.nc"', '"${dta}/sst.nc"', 5, "Did you mean 'data'?"),
        ('"${data}/sst.nc"', "${data}/sst.nc", 5, "in quotes"),
        ('"${data}/sst.nc"', "*.nc", 5, "starts with * in quotes"),
        ('"${data}/sst.nc"', r'"C:\temp\new.nc"', 5, "Backslashes"),
        ('"${data}/sst.nc"', r'"C:\Users\me.nc"', 5, "Backslashes"),
        ("x: Longitude", "x: Long", 7, "no column 'Long'"),
        ("predictors: [dhw, slope]", "predictors: [dhw, slop]", 14, "Did you mean 'slope'?"),
        ("{dhw: peak, slope: slope}", "[peak, slope]", 17, "lacks the predictor 'dhw'"),
        (", like: seabed", "", 16, "Give `like`"),
        ("porites.threshold}", "porites.treshold}", 18, "Did you mean 'threshold'?"),
        ("p >= t", "__import__('os')", 18, "no function '__import__'"),
        (
            '"max(risk_acropora, risk_porites)"',
            "max(risk_acropora, risk_porites)",
            19,
            "comma needs quotes",
        ),
        ("out/likely.tif", "out/likely.csv", 23, "End the name with .tif"),
        ("out/likely.tif", "../data/seabed.tif", 23, "is one of the inputs"),
        ("out/likely.tif", '"out/${species}.tif"', 23, "in this entry's name too"),
        ("out/${species}.rgm", "out/model.rgm", 26, "also written by another output"),
        ("out/likely.tif", "[]", 23, "has no path"),
        ("out/likely.tif", "out/{year}.tif", 23, "only {time}"),
        ("[145.02, -14.08, 145.09, -14.01]", "145, -15, 146, -14", 3, "inside [ ]"),
        ("[145.02, -14.08, 145.09, -14.01]", "survey", 3, "Did you mean 'surveys'?"),
        ("${data}/sst.nc", "~lock/**.nc", 5, "No file matches"),
        ("op: fit,", "op: fit, seed: -1,", 14, "`seed` must be from 0"),
        ("porites]", "../up]", 2, "without /"),
        ("145.02, -14.08, 145.09", "10, -14.08, 11", 3, "lies outside"),
        ("trees: 5}", "trees: '${trees}'}", 1, "refers to itself"),
        ("  likely: out", "\tlikely: out", 23, "instead of tabs"),
    ],
)
def test_faults_give_the_line_and_remedy_before_anything_is_computed(
    catalog, capsys, right, wrong, line, message
):
    assert right in CATALOG
    catalog.write_text(CATALOG.replace(right, wrong, 1))
    with counting_reads() as reads:
        assert main(["run", str(catalog)]) == 2
    faults = capsys.readouterr().err.splitlines()
    assert any(x.startswith(f"{catalog}:{line}: ") and message in x for x in faults), faults
    assert not reads
    assert not Path("study/out").exists()


def test_all_faults_are_shown_at_once(catalog):
    catalog.write_text(CATALOG.replace("op: dhw", "op: dwh").replace("seabed.tif", "sea.tif"))
    with pytest.raises(rg.CatalogError, match=r":6: .*\n.*:10: "):
        rg.run(catalog)


def test_arguments_decide_types_not_yaml(catalog):
    Path("study/t.csv").write_text("NO,010,1.10\n1,2,3\n")
    catalog.write_text(
        "for: {name: [NO, 010, 1.10]}\n"
        "sources:\n"
        "  base: &base {path: t.csv}\n"
        "  t${name}: {<<: *base, where: '`${name}` > 1e-3'}\n"
        "outputs:\n"
        "  t${name}: out/${name}.csv\n"
    )
    assert [each.path.name for each in rg.run(catalog)] == ["NO.csv", "010.csv", "1.10.csv"]


def test_a_catalog_that_multiplies_itself_is_refused(catalog):
    aliases = "".join(f"  v{n}: &v{n} [{', '.join([f'*v{n - 1}'] * 9)}]\n" for n in range(1, 12))
    loops = "".join(f"  v{n}: [a, b, c, d, e, f, g, h]\n" for n in range(12))
    name = "".join(f"${{v{n}}}" for n in range(12))
    for text in (
        f"vars:\n  v0: &v0 x\n{aliases}",
        f"for:\n{loops}outputs:\n  {name}: x",
        "a: " + "[" * 5000,
    ):
        catalog.write_text(text)
        with pytest.raises(rg.CatalogError, match=r"more than \d+"):
            rg.run(catalog)


def test_check_describes_without_computing(catalog, capsys):
    with counting_reads() as reads:
        assert main(["check", str(catalog)]) == 0
    assert "450 days from 2019-10-10 to 2021-01-01" in capsys.readouterr().out
    assert not reads
    assert main(["check", str(catalog), "--set", "tree=3"]) == 2
    assert "Did you mean 'trees'?" in capsys.readouterr().err


def modules_after(*arguments):
    script = (
        "import sys, reefgrid.cli as c\ntry: c.main(sys.argv[1:])\nfinally: print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(result.stdout.split())


def test_commands_import_only_what_they_use(catalog):
    assert not modules_after("--help") & {"numpy", "numba", "yaml"}
    catalog.write_text(
        "sources: {z: ../data/seabed.tif}\n"
        "steps: {s: {op: slope, elevation: z}}\noutputs: {s: s.tif}"
    )
    assert not modules_after("run", str(catalog)) & {"xarray", "dask", "pandas", "sklearn"}
    catalog.write_text("sources: {t: ../data/surveys.csv}\noutputs: {t: t.csv}")
    assert not modules_after("run", str(catalog)) & {"numba", "rasterio", "xarray"}
    assert (catalog.parent / "t.csv").exists()


def test_a_fault_found_while_computing_names_its_source(catalog):
    catalog.write_text(
        CATALOG.replace('sst.nc"', 'sst.nc", units: K').split('  risk_${species}: "')[0]
    )
    with pytest.raises(rg.CatalogError, match=r"catalog.yaml:5: 'sst' is labelled K"):
        rg.run(catalog)


def test_check_shows_sources_stages_outputs_and_needs(catalog, capsys):
    sst = degrees(sea(450, (10, 10)), start="2019-10-10", units="degC").drop_isel(time=[3, 4])
    sst.to_dataset(name="sst").to_netcdf("data/sst.nc")
    assert main(["check", str(catalog), "--memory", "2GB"]) == 0
    shown = capsys.readouterr().out
    for expected in (
        "10 x 10 cells of 0.01 x 0.01 from (145.0, -14.0) in WGS 84",
        "units: degC",
        "gaps: 2 days, 2019-10-13 to 2019-10-14",
        "numbers: Longitude, Latitude, acropora",
        "places: x 'Longitude' and y 'Latitude'",
        "1  sample train",
        "4  write, with one pass for the 6 raster output(s)",
        "35 x 35 cells, 1 year from 2020 to 2020; 1 file(s), 4.9 kB uncompressed",
        "of 2.0 GB allowed",
    ):
        assert expected in shown
    assert main(["check", str(catalog), "--memory", "200MB"]) == 2


def test_a_table_used_as_a_raster_is_a_sites_series(catalog):
    days = np.arange("2020-01-01", "2021-01-01", dtype="M8[D]")
    Path("study/site.csv").write_text("date,sst\n" + "".join(f"{day},31\n" for day in days))
    catalog.write_text(
        """
sources: {site: site.csv, surveys: ../data/surveys.csv}
steps:
  dhw: {op: dhw, sst: site, baseline: 29}
  sampled: {op: sample, points: surveys, rasters: [dhw]}
  hot: {op: subset, table: sampled, where: dhw > 4}
  again: {op: sample, points: hot, rasters: {sst: site}}
  means: {op: summarise, table: again, by: acropora, columns: {dhw: mean(dhw), n: count()}}
outputs: {means: means.csv}
"""
    )
    rg.run(catalog)
    assert rg.open_table("study/means.csv")[["dhw", "n"]].to_numpy().tolist() == [[24, 40]] * 2


def test_the_schema_accepts_good_catalogs_and_finds_faults(capsys):
    assert main(["schema"]) == 0
    validator = jsonschema.Draft7Validator(json.loads(capsys.readouterr().out))
    validator.check_schema(validator.schema)
    root = Path(__file__).parents[1]
    for path in [*root.glob("catalogs/*.yaml"), root / "reefgrid/example/catalog.yaml"]:
        validator.validate(yaml.safe_load(path.read_text()))
    validator.validate(yaml.safe_load(CATALOG))
    for right, wrong in [
        ("op: slope", "op: slop"),
        ("how: max", "how: top"),
        ("x: Lon", "z: Lon"),
        ("baseline:", "days:"),
    ]:
        assert not validator.is_valid(yaml.safe_load(CATALOG.replace(right, wrong)))
