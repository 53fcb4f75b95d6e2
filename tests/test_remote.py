import base64
import logging
import traceback
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reefgrid as rg
from loopback import Server
from reefgrid.cli import main
from reefgrid.io.remote import transport
from synthetic import (
    contents,
    degrees,
    lat_lon,
    raster,
    read_cog,
    save_daily,
    sea,
    seabed,
    streamed,
)


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "site/reefs").mkdir(parents=True)
    server = Server(tmp_path / "site")
    settings = {
        "REEFGRID_CACHE": tmp_path / "cache",
        "AWS_ENDPOINT_URL": server.address,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "none",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "NETRC": tmp_path / "netrc",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(transport, "RETRY_SECONDS", (0.001, 0.002, 0.004))
    transport._s3.cache_clear()
    yield server
    server.shutdown()
    server.server_close()


def address(server, scheme, name):
    return f"s3://reefs/{name}" if scheme == "s3" else f"{server.address}/reefs/{name}"


@pytest.mark.parametrize("scheme", ["http", "s3"])
@pytest.mark.parametrize("name", ["z.tif", "z.nc", "z2.zarr", "z3.zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_only_a_regions_part_is_fetched_and_only_once(server, scheme, name):
    surface, path = degrees(seabed((2048, 2048)), dx=0.001), Path("site/reefs", name)
    surface[:512, 512:1024] = np.nan
    if name.endswith("tif"):
        rg.write({path: surface})
    elif name.endswith("nc"):
        lat_lon(surface).to_netcdf(
            path, encoding={"sst": {"zlib": True, "complevel": 1, "chunksizes": (512, 512)}}
        )
    else:
        sharding = {"chunks": (512, 512)} | ({"shards": (1024, 1024)} if name[1] == "3" else {})
        lat_lon(surface).to_zarr(path, zarr_format=int(name[1]), encoding={"sst": sharding})
    for most_bytes in (2_500_000, 1_000):
        server.bytes_sent = 0
        part = rg.clip(
            rg.open_raster(address(server, scheme, name)), region=[145.4, -14.2, 145.6, -14.1]
        )
        assert_array_equal(streamed(part), surface[100:200, 400:600])
        assert server.bytes_sent < most_bytes


@pytest.mark.parametrize(
    ("ranges", "versions"), [(True, True), (False, True), (True, False), (False, False)]
)
def test_a_changed_file_is_never_served_stale(server, ranges, versions):
    server.serves_ranges, server.gives_versions = ranges, versions
    for value in (1, 2):
        lat_lon(degrees(np.full((2, 2), value))).to_netcdf("site/a.nc", format="NETCDF3_CLASSIC")
        rg.write({"site/a.tif": degrees(np.full((2, 2), value))})
        Path("site/a.csv").write_text(f"a\n{value}\n")
        assert rg.open_table(f"{server.address}/a.csv").a[0] == value
        for name in ("a.nc", "a.tif"):
            assert (rg.open_raster(f"{server.address}/{name}") == value).all()


@pytest.mark.parametrize("name", ["z.tif", "z.nc"])
def test_a_file_that_changes_while_it_is_read_is_refused(server, name):
    def save(seed):
        surface = degrees(seabed((900, 900), seed))
        rg.write({"site/z.tif": surface})
        lat_lon(surface).to_netcdf("site/z.nc")

    save(1)
    opened = rg.open_raster(f"{server.address}/{name}")
    save(2)
    with pytest.raises(rg.InputError, match="changed while it was being read"):
        opened.compute()


def test_patterns_and_folders_on_s3(server):
    sst = degrees(sea(3, (4, 4)))
    save_daily(sst, Path("site/reefs/sst"))
    save_daily(sst + 1, Path("site/reefs/sst/old"))
    for path in ("s3://reefs/sst/*-0?.nc", "s3://reefs/sst/", "/vsis3/reefs/sst/*"):
        assert_allclose(rg.open_raster(path) - 273.15, sst, atol=1e-4)


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_passing_faults_are_retried_with_back_off(server, scheme, caplog):
    surface = raster(seabed((40, 40)))
    rg.write({"site/reefs/z.tif": surface})
    server.faults = [503, 429, None, "cut", 500]
    assert_array_equal(rg.open_raster(address(server, scheme, "z.tif")), surface)
    assert [x.split(" again in ")[1] for x in caplog.messages] == ["0.001 s.", "0.002 s."] * 2
    server.faults, server.requests = [503] * 9, []
    with pytest.raises(rg.InputError, match="the server answered 503"):
        rg.open_raster(address(server, scheme, "z.tif"))
    server.faults = []
    with pytest.raises(rg.InputError, match=r"answered 404\. Check the address"):
        rg.open_raster(address(server, scheme, "absent.tif"))
    assert len(server.requests) == 4 + 1


def test_a_login_comes_from_netrc(server):
    rg.write({"site/z.tif": raster(seabed((4, 4)))})
    server.authorisation = "Basic " + base64.b64encode(b"diver:hunter2").decode()
    with pytest.raises(rg.InputError, match=r"\.netrc"):
        rg.open_raster(f"{server.address}/z.tif")
    Path("netrc").write_text("machine 127.0.0.1 login diver password hunter2")
    assert rg.open_raster(f"{server.address}/z.tif").notnull().any()


def test_no_credential_reaches_a_log_an_error_an_output_or_the_cache(server, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    rg.write({"site/z.tif": raster(seabed((4, 4)))})
    Path("site/t.csv").write_text("lon,lat\n147.0002,-14.4729\n")
    server.authorisation = "Basic " + base64.b64encode(b"diver:hunter2").decode()
    host, token = server.address.replace("//", "//diver:hunter2@"), "?token=hunter2"
    catalog = f"""
sources: {{z: "{host}/z.tif{token}", t: "{host}/t.csv{token}"}}
steps: {{s: {{op: slope, elevation: z}}, at: {{op: sample, points: t, rasters: [s]}}}}
outputs: {{s: out/s.tif, at: [out/at.parquet, out/at.gpkg]}}
"""
    Path("c.yaml").write_text(catalog)
    server.faults = [503]
    assert main(["run", "c.yaml"]) == main(["check", "c.yaml"]) == 0
    assert all(request.endswith(token) for request in server.requests)
    for right, wrong in [
        ("z.tif", "y.tif"),
        ("z: ", "z: {path: x, band: "),
        ("elevation: z", f'elevation: "{host}/z{token}"'),
    ]:
        Path("c.yaml").write_text(catalog.replace(right, wrong, 1))
        assert main(["run", "c.yaml"]) == 2
    server.faults = [None, *["cut"] * 9]
    with pytest.raises(rg.InputError) as caught:
        rg.open_raster(f"{host}/z.tif{token}2")
    files = [
        path for folder in ("out", "cache") for path in Path(folder).rglob("*") if path.is_file()
    ]
    seen = [
        caplog.text,
        *capsys.readouterr(),
        *traceback.format_exception(caught.value),
        *map(str, files),
    ]
    assert not any("hunter2" in text for text in seen)
    assert not any(b"hunter2" in path.read_bytes() for path in files)


def serve_griddap(server, sst):
    dataset = lat_lon(sst.astype("float32").fillna(-7), "analysed_sst").rename(
        lat="latitude", lon="longitude"
    )
    dataset.analysed_sst.attrs = {"units": "degree_C", "_FillValue": np.float32(-7)}
    seconds = dataset.time.to_numpy().astype("M8[s]").astype(float)
    dataset["time"] = ("time", seconds, {"units": "seconds since 1970-01-01T00:00:00Z"})
    server.dataset = dataset.expand_dims(altitude=[0.0], axis=1)
    return f"{server.address}/erddap/griddap/crw"


def subsets_asked(server):
    return [
        x.replace("%5B", "[").replace("%5D", "]").split("?")[1]
        for x in server.requests
        if "%5B" in x
    ]


def test_erddap_is_cut_to_the_runs_region_and_dates(server):
    sst = degrees(sea(400, (60, 70), gaps=0.002))
    Path("c.yaml").write_text(f"""
region: [145.1, -14.3, 145.2, -14.25]
sources: {{sst: "{serve_griddap(server, sst)}.html"}}
steps:
  dhw: {{op: dhw, sst: sst, baseline: 29}}
  day: {{op: select, raster: dhw, time: 2020-06-01}}
outputs: {{day: day.tif}}
""")
    for _ in range(2):
        rg.run("c.yaml")
        assert_array_equal(
            read_cog("day.tif")[0], rg.dhw(sst, 29).sel(time="2020-06-01")[25:30, 10:20]
        )
        assert subsets_asked(server) == ["analysed_sst[69:1:152][0:1:0][25:1:29][10:1:19]"]


def test_erddaps_recent_days_are_fetched_again_and_a_moved_axis_is_refused(server):
    start = pd.Timestamp.now().normalize() - pd.Timedelta(days=3)
    for value in (28, 29):
        opened = rg.open_raster(
            serve_griddap(server, degrees(np.full((2, 2, 2), value), start=start))
        )
        assert (opened == value).all()
    serve_griddap(server, degrees(np.full((2, 2, 2), 30), start=start + pd.Timedelta(days=1)))
    with pytest.raises(rg.InputError, match="changed while it was being read"):
        opened.compute()


@pytest.mark.parametrize(
    "path",
    [
        "ftp://me:hunter2@host/z.tif",
        "https://me:hun/ter2@host/z.tif",
        " http:/me:hunter2@host/z.tif",
    ],
)
def test_an_address_that_cannot_be_read_is_refused_unseen(path):
    with pytest.raises(rg.InputError, match="cannot be read as given") as caught:
        rg.open_raster(path)
    assert "ter2" not in str(caught.value)


def test_a_remote_geotiff_keeps_its_sidecar_and_a_refused_range_is_no_obstacle(server):
    raster(np.array([[2800, -999]] * 2, "int16")).rio.to_raster("site/z.tif")
    band = "<NoDataValue>-999</NoDataValue><Offset>0</Offset><Scale>0.01</Scale>"
    Path("site/z.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    )
    for server.faults in ([], [416]):
        assert_array_equal(rg.open_raster(f"/vsicurl/{server.address}/z.tif")[0], [28, np.nan])


def test_outputs_go_to_s3_and_are_left_there_while_they_hold(server, monkeypatch):
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(key, "synthetic")
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    sst = degrees(sea(2, (4, 4)))
    lat_lon(sst).to_netcdf("sst.nc")
    Path("t.csv").write_text("a\n1\n")
    Path("site/reefs/2020-01-01.tif.aux.xml").write_text("stale")
    catalog = "sources: {sst: sst.nc, t: t.csv}\noutputs: {sst: 's3://reefs/{time}.tif', t: s3://reefs/t.csv}"
    Path("c.yaml").write_text(catalog)
    assert [each.is_new for each in rg.run("c.yaml")] == [True] * 3
    assert sorted(x.name for x in Path("site/reefs").iterdir()) == [
        "2020-01-01.qml",
        "2020-01-01.tif",
        "2020-01-02.qml",
        "2020-01-02.tif",
        "t.csv",
    ]
    assert_allclose(rg.open_raster("s3://reefs/*.tif"), sst, rtol=1e-7)
    Path("site/reefs/2020-01-02.tif").write_text("overwritten")
    assert [each.is_new for each in rg.run("c.yaml")] == [False, False, True]
    with pytest.raises(rg.InputError, match="one of the inputs"):
        rg.write({"s3://reefs/2020-01-01.tif": rg.open_raster("s3://reefs/2020-01-01.tif")})
    with pytest.raises(rg.OutputError, match=r"Cannot write s3://closed/a\.tif"):
        rg.write({"s3://closed/a.tif": sst})


def test_outputs_go_wherever_fsspec_can_write():
    surface = raster(seabed((5, 5)))
    rg.write({"z.tif": surface})
    rg.write({"memory://maps/z.tif": surface})
    uploaded = fsspec.filesystem("memory").cat("/maps/*")
    assert list(uploaded) == ["/maps/z.qml", "/maps/z.tif"]
    Path("fetched.tif").write_bytes(uploaded["/maps/z.tif"])
    assert contents("fetched.tif") == contents("z.tif")
    with pytest.raises(rg.InputError, match="Cannot write to nowhere://"):
        rg.write({"nowhere://maps/z.tif": surface})
