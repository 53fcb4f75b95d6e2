import pickle
import threading
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import rioxarray
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import reefgrid as rg
from reefgrid.grid.window import Chunking, Window
from synthetic import degrees, raster, read_cog, sea, seabed, series, streamed, tiles_of


@given(
    st.tuples(*[st.integers(1, 30)] * 2, *[st.integers(-40, 40)] * 2),
    st.integers(1, 2000),
    st.integers(0, 20),
)
def test_tiles_cover_a_window_exactly_once(chunks, cells, start):
    window, counts = Window(start, 45, start // 2, 50), np.zeros((60, 60), int)
    for tile in Chunking(1, *chunks).tiles(window, cells):
        counts[tile.slices] += 1
    assert (counts[window.slices] == 1).all() and counts.sum() == window.size


@given(st.integers(1, 80), st.integers(1, 4))
def test_map_tiles_adds_and_trims_the_halo(cells, halo):
    values = seabed((12, 14), holes=0)

    def highest_nearby(tile):
        tile[np.isnan(tile)] = -np.inf
        return ndimage.maximum_filter(tile, 2 * halo + 1)

    with tiles_of(cells):
        result = streamed(rg.map_tiles(highest_nearby, raster(values), halo=halo))
    assert_array_equal(result, ndimage.maximum_filter(values, 2 * halo + 1, mode="nearest"))


def test_map_tiles_is_lazy_and_takes_several_rasters_step_by_step():
    sst, shapes = degrees(sea(3, (4, 5))), []

    def difference(day, first):
        shapes.append(day.shape)
        return day - first

    result = rg.map_tiles(difference, sst, sst[0], units="degC")
    assert (shapes, result.name, result.units) == ([], "difference", "degC")
    assert_allclose(result, sst - sst[0], atol=1e-5)
    assert shapes == [(4, 5)] * 3
    with pytest.raises(rg.InputError, match="Return the whole tile"):
        rg.map_tiles(lambda tile: tile[1:-1, 1:-1], sst, halo=1).compute()


def test_iter_tiles_streams_and_stops_its_threads():
    calls, before = [], threading.active_count()
    big = raster(np.broadcast_to(np.float32(1), (40_000, 40_000)))
    with rg.resources(workers=2):
        tiles = rg.iter_tiles(rg.map_tiles(lambda tile: calls.append(1) or tile, big))
        _, second = next(tiles), next(tiles)
        tiles.close()
    assert (second.window.col_off, second.transform.c, second.data.shape) == (
        1024,
        510_240,
        (1024, 1024),
    )
    assert len(calls) < 50
    assert threading.active_count() <= before


def test_a_users_dask_chunk_is_computed_once():
    loads = []
    surface = raster(seabed((40, 40))).chunk(10)
    counted = surface.copy(
        data=surface.data.map_blocks(lambda x: loads.append(1) or x, meta=surface.data._meta)
    )
    loads.clear()
    with tiles_of(64):
        rg.write(
            {
                "a.tif": rg.slope(counted),
                "b.tif": rg.tri(counted),
                "c.tif": counted - counted.mean(),
            }
        )
    assert len(loads) == 16
    assert_allclose(rg.open_raster("c.tif"), surface - surface.mean(), atol=1e-4)


def test_results_mix_freely_with_xarray():
    sst = degrees(sea(100, (6, 6)), units="degC")
    dhw = rg.dhw(sst, 29)
    expected = dhw.compute()
    assert_array_equal(streamed(dhw * 2), expected * 2)
    assert_array_equal(
        rg.aggregate(dhw[::-1, ::-1].transpose("x", "time", "y"), how="max"), expected.max("time")
    )
    assert_array_equal(pickle.loads(pickle.dumps(dhw)), expected)
    moved = rg.aggregate(dhw.assign_coords(x=dhw.x + 1), how="max")
    assert_allclose(moved.x, dhw.x + 1)
    dhw.to_netcdf("dhw.nc")
    with xr.open_dataarray("dhw.nc", decode_coords="all") as saved:
        assert_array_equal(rg.open_raster("dhw.nc"), expected)
        assert_array_equal(streamed(saved), expected)


def peak_megabytes(days, side, memory):
    sst = degrees(np.broadcast_to(np.float32(31), (days, side, side)))
    peaks = {f"{f.__name__}.tif": rg.aggregate(f(sst, 29), how="max") for f in (rg.dhw, rg.dcw)}
    with rg.resources(workers=2, memory=memory):
        tracemalloc.start()
        rg.write(peaks)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (rg.open_raster("dhw.tif") == 24).all()
    return peak / 1e6


def test_memory_stays_within_the_budget_however_large_the_job():
    peak_megabytes(84, 8, "1GB")  # Compiles the kernels.
    # 300 MB of each budget is for the libraries. One window of 700 x 700 cells would be 165 MB.
    assert peak_megabytes(100, 700, "360MB") < 60
    assert peak_megabytes(1000, 400, "360MB") < 60


def test_too_little_memory_is_refused_before_any_work():
    with rg.resources(memory="100MB"), pytest.raises(rg.InputError, match="Allow at least"):
        rg.write({"z.tif": raster(seabed((50, 50)))})


def test_a_masks_label_does_not_outlive_xarray_arithmetic():
    sst = series([1.0, 2.5, 3.25, 0])
    hot = rg.calc("t > 2", inputs={"t": sst})
    rg.write({"share.tif": hot.mean("time"), "peak.tif": (hot * sst).max("time")})
    assert (read_cog("share.tif") == 0.5).all() and (read_cog("peak.tif") == 3.25).all()
    with pytest.raises(rg.InputError, match="cannot hold"):
        rg.write({"classes.tif": raster([[1.5, 2]], kind="classes")})


def test_a_stated_sign_or_unit_does_not_outlive_xarray_arithmetic():
    raster([[-9.0, 1, 11]] * 3).rio.to_raster("z.tif")
    depths = rg.open_raster("z.tif", positive="down", units="ft")
    assert (rg.aspect(depths.where(depths < 99)) == 90).all()
    assert (rg.aspect(-depths, positive="up") == 90).all()
    with pytest.raises(rg.InputError, match="negated or scaled"):
        rg.aspect(-depths)
    with pytest.raises(rg.InputError, match="before it was scaled"):
        rg.slope(depths * 0.3048)


def test_fill_values_apply_to_numbers_but_not_to_tests():
    classes = raster(np.array([[0, 3], [1, 1]], "uint8"), _FillValue=0)
    assert_array_equal(streamed((classes == 3).assign_attrs(classes.attrs)), [[0, 1], [0, 0]])
    doubled = rg.calc("2 * c", inputs={"c": classes}).rio.write_nodata(6)
    assert_array_equal(streamed(doubled), [[np.nan, np.nan], [2, 2]])


def test_a_lazy_array_is_not_loaded_by_declaring_an_operation():
    raster(seabed((30, 30))).rio.to_raster("z.tif")
    lazy = rioxarray.open_rasterio("z.tif")
    with mock.patch.object(rioxarray._io.RasterioArrayWrapper, "_getitem") as read:
        slope = rg.slope(lazy)
    assert not read.called
    assert_array_equal(slope, rg.slope(rg.open_raster("z.tif")))


def test_a_tile_of_very_many_tasks_frees_each_result(monkeypatch):
    from reefgrid.tiling import pool

    monkeypatch.setattr(pool, "_PLANNED_AHEAD", 20)
    days = rg.hotspot(degrees(np.full((400, 100, 100), 30, "float32")), 29)
    rg.write({"warm.tif": rg.aggregate(days[:2], how="max")})
    tracemalloc.start()
    with tiles_of(10_000, steps=1):
        rg.write({"peak.tif": rg.aggregate(days, how="max")})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < days.nbytes / 2
