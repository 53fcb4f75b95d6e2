"""Peers for terrain and other static rasters."""

import numpy as np

from peers.files import cube, place, read, tabulate, write


def gradient(z, dx=25, dy=25, wraps=False):
    def apart(a, b):
        return (a - b + 180) % 360 - 180 if wraps else a - b

    z = np.pad(z, 1, constant_values=np.nan)
    if wraps:
        ring = [
            [apart(z[i : len(z) - 2 + i, j : z.shape[1] - 2 + j], z[1:-1, 1:-1]) for j in range(3)]
            for i in range(3)
        ]
        east = sum(w * (ring[i][2] - ring[i][0]) for i, w in enumerate((1, 2, 1)))
        return east / (8 * dx), sum(
            w * (ring[0][j] - ring[2][j]) for j, w in enumerate((1, 2, 1))
        ) / (8 * dy)
    east, north = z[:, 2:] - z[:, :-2], z[:-2] - z[2:]
    return (east[:-2] + 2 * east[1:-1] + east[2:]) / (8 * dx), (
        north[:, :-2] + 2 * north[:, 1:-1] + north[:, 2:]
    ) / (8 * dy)


def steepness(p, q):
    return np.degrees(np.arctan(np.hypot(p, q)))


def numpy_slope_in_degrees():
    z = cube("lonlat")[::-1]
    latitudes = np.radians(-14 + np.arange(len(z))[::-1, None] / 2400, dtype="f4")
    write(steepness(*gradient(z, 46.39 * np.cos(latitudes), 46.1)))


def numpy_eastness(axis=0):
    both = gradient(read("strips"))
    write(-both[axis] / np.hypot(*both))


def numpy_northness():
    numpy_eastness(1)


def numpy_curvature():
    z = np.pad(read("strips"), 1, constant_values=np.nan)
    write(
        -100 * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]) / 625
    )


def numpy_rugosity():
    p, q = gradient(read("strips"))
    up, squares = 1 / np.sqrt(1 + p * p + q * q), 0
    for part in (np.pad(x, 1, constant_values=np.nan) for x in (p * up, q * up, up)):
        part = part[:-2] + part[1:-1] + part[2:]
        squares += (part[:, :-2] + part[:, 1:-1] + part[:, 2:]) ** 2
    write(1 - np.sqrt(squares) / 9)


def numpy_slope_of_slope():
    write(steepness(*gradient(steepness(*gradient(read("strips"))))))


def numpy_slope_of_aspect():
    p, q = gradient(read("strips"))
    write(steepness(*gradient(np.degrees(np.arctan2(-p, -q)), wraps=True)))


def around(z, weights_at, reach):
    """The weighted sum of the known cells around each, and the sum of their weights."""
    from scipy import fft, signal

    weights = weights_at(np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])).astype(float)
    with fft.set_workers(-1):
        return [
            signal.oaconvolve(x.astype(float), weights, "same")
            for x in (np.nan_to_num(z), ~np.isnan(z))
        ]


def scipy_bpi():
    write((z := read("strips")) - np.divide(*around(z, lambda r: (r >= 5) & (r <= 15), 15)))


def scipy_fill():
    total, weight = around(
        z := read("strips"), lambda r: np.where((r > 0) & (r <= 10.4), r**-2.0, 0), 10
    )
    write(np.where(np.isnan(z) & (weight > 1e-6), total / weight, z))


def scipy_gi():
    total, count = around(z := read("strips"), lambda r: r <= 5, 5)
    known = z[~np.isnan(z)].astype(float)
    write(
        0 * z
        + (total - known.mean() * count)
        / known.std()
        / np.sqrt((known.size - count) * count / (known.size - 1))
    )


def scipy_focal():
    from scipy import ndimage

    z = read("strips")
    write(
        0 * z
        + np.divide(
            *(
                ndimage.uniform_filter(x, 15, mode="constant")
                for x in (np.nan_to_num(z), np.float32(~np.isnan(z)))
            )
        )
    )


def scipy_distance():
    from scipy import ndimage

    write(ndimage.distance_transform_edt(read("land") == 0, 25))


def scipy_maximum():
    from scipy import ndimage

    write(ndimage.maximum_filter(read("chlorophyll"), 5))


def numpy_total():
    tabulate({"total": [read("chlorophyll").sum(dtype=float)]})


def numpy_standardised():
    write(
        100
        * ((z := read("other")) - np.nanmean(z, dtype=float).astype("f4"))
        / np.float32(np.nanstd(z, dtype=float))
    )


def numpy_zones():
    bpi, slope, z = read("position"), read("chlorophyll"), read("strips")
    tests = [
        np.isnan(bpi + z),
        bpi < -300,
        (bpi > -300) & (bpi < 0) & (slope < 0.5),
        (z > -2000) & (z < -100),
    ]
    write(np.select(tests, np.uint8([255, 1, 2, 3])))


def numpy_depth_mask():
    write(np.where(np.isnan(z := read("strips")), np.uint8(255), z >= -200))


def numpy_calc():
    write(np.where((a := read("strips")) < -200, a - read("other"), np.sqrt(-a)))


def numpy_mask():
    write(np.where(read("land") == 1, read("chlorophyll"), np.nan))


def numpy_speed():
    write(np.hypot(read("strips"), read("other")))


def numpy_euphotic():
    write(
        10
        ** np.polyval(np.float32([0.0186, -0.0145, -0.436, 1.524]), np.log10(read("chlorophyll")))
    )


def rasterio_burn():
    import pyogrio
    import rasterio.features

    shapes = pyogrio.read_dataframe("../patches.gpkg")
    with rasterio.open("../strips.tif") as file:
        place.update(crs=file.crs, transform=file.transform)
        write(
            rasterio.features.rasterize(
                zip(shapes.geometry, shapes.code, strict=True),
                file.shape,
                np.nan,
                transform=file.transform,
                dtype="f4",
            )
        )


def numpy_quantiles():
    cuts = np.quantile(
        (z := read("strips"))[~np.isnan(z)], [0.2, 0.4, 0.6, 0.8], method="inverted_cdf"
    )
    write(np.where(np.isnan(z), np.uint8(255), sum((z > cut for cut in cuts), np.uint8(1))))


def numpy_areas():
    tabulate({"cells": np.bincount(read("zones").astype(int).ravel())})


def numpy_compare():
    a, b = read("strips"), read("other")
    a, b = a[(known := ~np.isnan(a + b))].astype(float), b[known].astype(float)
    tabulate(
        {
            "r": [np.corrcoef(a, b)[0, 1]],
            "rmse": np.sqrt(((a - b) ** 2).mean()),
            "bias": (a - b).mean(),
        }
    )


def matplotlib_map():
    from matplotlib.figure import Figure

    figure = Figure()
    figure.colorbar(figure.subplots().imshow(read("strips"), interpolation_stage="data"))
    figure.savefig("out.png", dpi=130)


def exactextract_zonal():
    import exactextract
    import pyogrio

    patches = pyogrio.read_dataframe("../patches.gpkg")
    found = exactextract.exact_extract("../strips.tif", patches, ["mean"], output="pandas")
    tabulate({"code": patches.code, "z_mean": found["mean"]})
