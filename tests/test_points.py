"""A table's points behave as geopandas' own do, whether or not their shapes have been made."""

import io
import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import reefgrid as rg
from reefgrid.io.cache import remembering


@pytest.fixture
def tables(tmp_path):
    """Synthetic surveys as a catalog opens them, and as geopandas would."""
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"site": rng.integers(0, 4, 4000), "lon": rng.uniform(140, 150, 4000)})
    plain["lat"] = rng.uniform(-20, -10, 4000)
    plain.loc[[3, 2500], "lat"] = np.nan
    plain.to_csv(tmp_path / "surveys.csv", index=False)
    points = gpd.points_from_xy(plain.lon, plain.lat, crs=4326)
    points[plain.lat.isna().to_numpy()] = None
    with remembering(False):
        yield rg.open_table(tmp_path / "surveys.csv"), gpd.GeoDataFrame(plain, geometry=points)


def edited(table):
    table = table.copy()
    table.loc[5, ["geometry", "lon"]] = shapely.Point(1, 2), 7.0
    return table


def through_parquet(table):
    table.to_parquet(content := io.BytesIO())
    return gpd.read_parquet(content)


USES = {
    "slice": lambda x: x[10:1:-2],
    "test": lambda x: x[x.lon > 145],
    "list": lambda x: x.iloc[[3, -1, 0]],
    "sort": lambda x: x.sort_values("lon"),
    "gaps": lambda x: x.dropna(subset="geometry"),
    "reindex": lambda x: x.reindex([7, 9999, 3]),
    "stack": lambda x: pd.concat([x[:5], x[9:], edited(x)]),
    "merge": lambda x: x.merge(pd.DataFrame({"site": [1, 9]}), how="right"),
    "project": lambda x: x.to_crs(32755),
    "relabel": lambda x: x.set_crs(4283, allow_override=True),
    "box": lambda x: x.cx[141:143, -15:],
    "dissolve": lambda x: x.dissolve("site"),
    "edit": edited,
    "edit, then slice": lambda x: edited(x)[4:7].copy(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "parquet": through_parquet,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_points_are_as_geopandas_makes_them(tables, use):
    ours, theirs = tables
    assert_geodataframe_equal(use(ours), use(theirs))
    assert_geodataframe_equal(ours, theirs)


def test_an_edit_in_place_is_what_operations_see(tables):
    table, _ = tables
    table.loc[table.site == 2, "geometry"] = shapely.Point(1, 2)
    table.loc[0, "lon"] = 0.5
    centres = rg.summarise(table, by=["site"], columns={"n": "count()"})
    assert centres.geometry[2] == shapely.Point(1, 2)
    assert table.lon[0] == 0.5


def test_python_gets_geopandas_own_points(tmp_path):
    (tmp_path / "one.csv").write_text("lon,lat\n145.5,-14.5")
    theirs = gpd.GeoSeries([shapely.Point(145.5, -14.5)], crs=4326)
    assert pd.Series.equals(theirs, rg.open_table(tmp_path / "one.csv").geometry)


def test_table_operations_make_no_shapes(tables, tmp_path, monkeypatch):
    monkeypatch.setattr(shapely, "points", lambda *_: pytest.fail("Shapes were made."))
    table = rg.derive(rg.subset(tables[0], where="site > 0"), columns={"twice": "2 * site"})
    sites = rg.summarise(rg.concat([table, table]), by=["site"], columns={"n": "count()"})
    rg.write({tmp_path / "out.csv": rg.join(table, sites, by=["site"])})
    assert len(pd.read_csv(tmp_path / "out.csv")) == (tables[1].site > 0).sum()
