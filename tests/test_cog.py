import struct
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from reefgrid.io.cog import directories, encoding
from synthetic import contents, degrees, raster, read_cog, sea, seabed, tiles_of


def overview(path, level=0):
    with rasterio.open(path, overview_level=level) as file:
        return file.read(1, masked=True).astype("float32").filled(np.nan)


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (3, 2), (512, 512), (513, 100), (2000, 512), (2100, 1024), (5, 4100), (1300, 1111)],
)
def test_any_shape_is_a_valid_cog_that_reads_back_exactly(shape):
    values = seabed(shape, holes=0.1 * (shape[0] > 1))
    surface = raster(values, units="m").rio.write_transform(
        rasterio.Affine(10, 0, 5e5, 0, -10, 84e5)
    )
    rg.write({"z.tif": surface})
    assert_array_equal(read_cog("z.tif")[0], values)
    with rasterio.open("z.tif") as file:
        assert (file.crs, file.units, file.descriptions) == ("EPSG:32755", ("m",), ("z",))
        assert file.transform == rasterio.Affine(10, 0, 500_000, 0, -10, 8_400_000)
        assert np.isnan(file.nodata)
        structure = file.tags(ns="IMAGE_STRUCTURE")
        assert (structure["LAYOUT"], structure["COMPRESSION"]) == ("COG", "DEFLATE")
        statistics = {key[11:]: float(value) for key, value in file.tags(1).items()}
    valid = values[~np.isnan(values)].astype(float)
    expected = {
        "MINIMUM": valid.min(),
        "MAXIMUM": valid.max(),
        "MEAN": valid.mean(),
        "STDDEV": valid.std(),
    }
    assert statistics == pytest.approx(
        expected | {"VALID_PERCENT": 100 * valid.size / values.size}, rel=1e-10
    )


@given(st.integers(3_000, 600_000), st.integers(1, 3), st.integers(90, 700))
def test_the_file_is_the_same_for_any_tiles_and_workers(cells, workers, chunk):
    values = np.stack([seabed((1100, 600), seed) for seed in (1, 2)])
    values[:, :530, :520] = np.nan
    rg.write({"a/z.tif": raster(values)})
    with tiles_of(cells), rg.resources(workers=workers):
        rg.write({"b/z.tif": raster(values).chunk(time=1, y=chunk, x=chunk)})
    assert contents("a/z.tif") == contents("b/z.tif")


def test_blocks_have_the_leaders_and_trailers_that_the_header_promises():
    rg.write({"z.tif": raster(seabed((600, 600)))})
    content = Path("z.tif").read_bytes()
    with rasterio.open("z.tif") as file:
        start, size = (
            int(file.get_tag_item(f"BLOCK_{x}_1_0", "TIFF", 1)) for x in ("OFFSET", "SIZE")
        )
    assert struct.unpack_from("<I", content, start - 4) == (size,)
    assert content[start + size - 4 : start + size] == content[start + size : start + size + 4]


def test_bigtiff_is_used_only_past_the_classic_limit():
    values = seabed((600, 600))
    rg.write({"small.tif": raster(values)})
    with mock.patch.object(directories, "_CLASSIC_LIMIT", 100_000):
        rg.write({"big.tif": raster(values)})
    assert [Path(x).read_bytes()[:3] for x in ("small.tif", "big.tif")] == [b"II*", b"II+"]
    assert_array_equal(read_cog("big.tif")[0], values)
    assert_array_equal(overview("big.tif"), overview("small.tif"))


def test_overviews_average_and_keep_isolated_reefs():
    values = seabed((1400, 1200), holes=0.5)
    values[:700], values[3:700:16, 5::16] = np.nan, -4
    rg.write({"z.tif": raster(values)})
    quads = np.ma.masked_invalid(values).reshape(700, 2, 600, 2)
    assert_allclose(overview("z.tif"), quads.mean(axis=(1, 3)).filled(np.nan), rtol=1e-6)
    assert (overview("z.tif", 1)[:175] == -4).sum() == 44 * 75


def test_aspect_overviews_are_never_averaged():
    bearings = np.where(np.indices((600, 600)).sum(axis=0) % 2, 359, 1.0)
    rg.write(
        {"a.tif": raster(bearings, kind="angle"), "b.tif": rg.aspect(raster(seabed((600, 600))))}
    )
    assert set(np.unique(overview("a.tif"))) <= {1, 359}
    assert np.isin(np.nan_to_num(overview("b.tif")), np.nan_to_num(read_cog("b.tif"))).all()


def test_classes_take_the_mode_and_an_integer_nodata():
    classes = np.tile(np.array([[1, 5], [5, 5]], "uint8"), (300, 300))
    classes[:100] = 0
    rg.write({"c.tif": raster(classes, _FillValue=0)})
    assert_array_equal(
        overview("c.tif"), np.where(np.arange(300)[:, None] < 50, np.nan, np.full(300, 5))
    )
    rg.write({"mask.tif": rg.calc("c > 2", inputs={"c": rg.open_raster("c.tif")})})
    with rasterio.open("mask.tif") as file:
        assert (file.dtypes[0], file.nodata) == ("uint8", 255)
    assert_array_equal(read_cog("mask.tif")[0], np.where(classes, classes > 2, np.nan))


def test_scaled_integers_and_other_nodata():
    values = seabed((40, 50))
    options = {"a.tif": {"dtype": "int16", "scale": 0.01}, "b.tif": {"nodata": -9999}}
    rg.write({name: (raster(values), each) for name, each in options.items()})
    assert_array_equal(read_cog("a.tif")[0], np.rint(values.astype(float) / 0.01))
    assert_allclose(rg.open_raster("a.tif"), values, atol=0.00501)
    with rasterio.open("b.tif") as file:
        assert_array_equal(file.read(1), np.nan_to_num(values, nan=-9999))


@pytest.mark.parametrize(
    "options", [{"dtype": "uint8"}, {"dtype": "int16", "scale": 1e-4}, {"nodata": -5}]
)
def test_a_value_that_the_file_cannot_hold_is_refused(options):
    with pytest.raises(rg.InputError, match="cannot hold"):
        rg.write({"z.tif": (raster([[-5.0, 1], [2, 3]]), options)})
    assert not list(Path().iterdir())


def test_time_steps_become_dated_bands_or_files():
    sst = degrees(sea(800, (3, 4)), units="degC")
    yearly = rg.aggregate(sst, how="max", by="year")
    written = rg.write({"daily.tif": sst, "yearly.tif": yearly, "{time}/peak_{time}.tif": yearly})
    assert [str(x.path) for x in written][2:] == ["2020/peak_2020.tif", "2021/peak_2021.tif"]
    with rasterio.open("daily.tif") as daily, rasterio.open("yearly.tif") as peaks:
        assert (daily.descriptions[59], peaks.descriptions) == ("2020-02-29", ("2020", "2021"))
        assert float(daily.tags(800)["STATISTICS_MAXIMUM"]) == np.float32(sst[-1].max())
    assert_array_equal(read_cog("daily.tif"), sst.astype("float32"))
    assert rg.open_raster("yearly.tif").equals(yearly)
    assert rg.open_raster("20*/peak_*.tif").equals(yearly)


def test_provenance_names_every_step_but_no_folder(tmp_path):
    rg.write({"in/<b>&.tif": raster(seabed((9, 9)))})
    rg.write({"s.tif": rg.slope(rg.open_raster(tmp_path / "in/<b>&.tif"), size=5)})
    with rasterio.open("s.tif") as file:
        assert file.tags()["history"].splitlines() == [
            "<b>& = open_raster(path='<b>&.tif')",
            "slope = slope(elevation=<b>&, size=5, edges='plane')",
        ]
        assert file.tags()["software"].startswith("reefgrid ")


def test_empty_tiles_cost_no_kernel_and_no_compression():
    values = np.full((2048, 2048), np.nan, "float32")
    values[100:120, 100:120] = seabed((20, 20))
    compress = mock.patch.object(encoding.isal_zlib, "compress", wraps=encoding.isal_zlib.compress)
    from reefgrid_kernels import rings

    with (
        compress as compressed,
        mock.patch.object(rings, "riley", wraps=rings.riley) as kernel,
    ):
        rg.write({"tri.tif": rg.tri(raster(values))})
    assert (kernel.call_count, compressed.call_count) == (1, 3)
    assert np.isnan(read_cog("tri.tif")[0, 120:]).all()


def test_a_failure_leaves_the_earlier_file_and_no_litter():
    surface = raster(seabed((64, 64)))
    rg.write({"z.tif": surface})
    before, seen = Path("z.tif").read_bytes(), []

    def fail_later(tile):
        seen.append(sorted(path.name for path in Path().iterdir()))
        if len(seen) > 5:
            raise ZeroDivisionError
        return tile

    with tiles_of(256), pytest.raises(ZeroDivisionError):
        rg.write({"z.tif": rg.map_tiles(fail_later, surface), "new.tif": surface})
    assert all(names == ["z.qml", "z.tif"] for names in seen)
    assert sorted(path.name for path in Path().iterdir()) == ["z.qml", "z.tif"]
    assert Path("z.tif").read_bytes() == before


def test_stale_sidecars_go_with_the_file_they_described():
    for name in ("z.tif", "z.tif.aux.xml", "z.tif.ovr"):
        Path(name).write_text("old")
    rg.write({"z.tif": raster(seabed((4, 4)))})
    assert sorted(path.name for path in Path().iterdir()) == ["z.qml", "z.tif"]


def test_bad_destinations_are_refused():
    rg.write({"z.tif": raster(seabed((4, 4)))})
    slope = rg.slope(rg.open_raster("z.tif"))
    for outputs, message in [
        ({"z.tif": slope}, "is one of the inputs"),
        ({"z.tif": rg.open_raster("z.tif") * 2}, "is one of the inputs"),
        ({"s.tif": slope, "./S.tif": slope}, "also written"),
        ({"s.jpg": slope}, "End the name with .png, .tif"),
        ({"s_{time}.tif": slope}, "has no dates"),
        ({"s.tif": (slope, {"dtpe": "int16"})}, "Did you mean 'dtype'"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            rg.write(outputs)
    with pytest.raises(rg.OutputError, match=r"Cannot write z\.tif.s\.tif"):
        rg.write({"z.tif/s.tif": slope})


def test_a_crs_that_geotiff_has_no_code_for_stays_in_the_file():
    rg.write({"z.tif": raster(seabed((4, 4)), "+proj=eqearth +lon_0=170 +datum=WGS84", north=0)})
    with rasterio.open("z.tif") as file:
        assert {"proj": "eqearth", "lon_0": 170}.items() <= file.crs.to_dict().items()
