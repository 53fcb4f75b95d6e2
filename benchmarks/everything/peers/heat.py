"""Peers for time series."""

import numpy as np

from peers.files import DATES, cells_of, cube, read, rows, tabulate, write


def moving_sums(values, length):
    import bottleneck

    return bottleneck.move_sum(values, length, axis=0)[length - 1 :]


def weeks(hotspots):
    return moving_sums(hotspots * (hotspots >= 0.9999), 84) / 7


def by_period(values, unit):
    _, starts, counts = np.unique(
        DATES[-len(values) :].astype(f"M8[{unit}]"), True, return_counts=True
    )
    return np.array(
        [
            values[start : start + count].mean(axis=0)
            for start, count in zip(starts, counts, strict=True)
        ]
    )


def months(name):
    return (monthly := by_period(cube(name), "M")).reshape(3, 12, *monthly.shape[1:])


def numpy_hotspot():
    write((cube("classic") - 28.5).max(axis=0))


def numpy_dhw(name):
    write(weeks(cube(name) - 28.5).max(axis=0))


def numpy_dcw():
    write(moving_sums(np.maximum(28.5 - cube("cube"), 0), 84).max(axis=0) / 7)


def numpy_dhm():
    hotspots = by_period(cube("along_time"), "M") - 28.5
    write(moving_sums(hotspots * (hotspots >= 0.99985), 3).max(axis=0))


def alerts(hotspots):
    levels = 2 + np.minimum(weeks(hotspots).round(2) // 4, 5)
    return np.where(hotspots[83:] < 0.9999, hotspots[83:] > 0, levels)


def numpy_alert():
    write(alerts(cube("along_time") - 28.5).max(axis=0))


def numpy_anomaly():
    middles = (np.arange("2018-12", "2022-02", dtype="M8[M]").astype("M8[D]") + 14).astype(float)
    at, monthly = np.interp(DATES.astype(float), middles, np.arange(-1, 37)), read("monthly")
    before, share = np.floor(at).astype(int), np.float32(at % 1)[:, None, None]
    write(
        (
            cube("classic")
            - monthly[before % 12] * (1 - share)
            - monthly[(before + 1) % 12] * share
        ).max(axis=0)
    )


def numpy_cortad():
    weekly = (sst := cube("cube"))[:1092].reshape(156, 7, *sst.shape[1:]).mean(axis=1)
    excess = weekly - weekly.reshape(3, 52, *sst.shape[1:]).mean(axis=0).max(axis=0)
    write(moving_sums(excess * (excess >= 1), 12).max(axis=0))


def bottleneck_rolling():
    write(moving_sums(cube("along_time"), 30).max(axis=0) / 30)


def scipy_splice():
    from scipy import sparse, spatial

    coarse, fine = cube("coarse"), cube("fine")
    trees = (
        spatial.KDTree(np.argwhere(np.ones(fine.shape[1:]))),
        spatial.KDTree(5 * np.argwhere(np.isfinite(coarse[0])) + 2.01),
    )
    weights = sparse.csr_array(
        trees[0].sparse_distance_matrix(trees[1], 10, output_type="coo_matrix"), dtype="f4"
    ).power(-2)
    smooth = (
        weights @ coarse[:, np.isfinite(coarse[0])].T / weights.sum(axis=1)[:, None]
    ).T.reshape(-1, *fine.shape[1:])
    bias = by_period(fine - smooth[365:], "M").reshape(2, 12, *fine.shape[1:]).mean(axis=0)
    write(
        np.maximum(
            (smooth[:365] + bias[DATES[:365].astype("M8[M]").astype(int) % 12]).max(axis=0),
            fine.max(axis=0),
        )
    )


def numpy_climatology():
    write(months("along_time").mean(axis=0))


def numpy_mmm():
    write(months("bands").mean(axis=0).max(axis=0))


def numpy_mmm_max():
    write(months("classic").max(axis=1).mean(axis=0))


def numpy_sigma():
    write(months("cube").max(axis=1).std(axis=0, ddof=1))


def numpy_trend():
    write(5 * np.subtract(*by_period(cube("along_time").astype(float), "Y")[[2, 0]]))


def numpy_yearly_max():
    write(np.array([year.max(axis=0) for year in np.split(cube("bands"), [365, 731])]))


def numpy_median():
    write(np.median(cube("along_time"), axis=0))


def numpy_sample():
    table, sst = rows("surveys"), np.pad(cube("along_time"), [(0, 0), (0, 1), (0, 1)])
    tabulate(
        table.assign(
            sst=sst[(table.date.to_numpy("M8[D]") - DATES[0]).astype(int), *cells_of(table)]
        )
    )


def numpy_series():
    table = rows("few").query("x0 > 2")
    values = cube("cube")[:, *cells_of(table)].T.ravel()
    tabulate(
        {
            "site": np.repeat(table.site.to_numpy(), DATES.size),
            "date": np.tile(DATES, len(table)),
            "sst": values,
        }
    )


def reef_cells(name):
    import pyogrio
    import rasterio.features

    hotspots, transform = cube(name) - 28.5, rasterio.Affine(0.01, 0, 145, 0, -0.01, -14)
    for shape in pyogrio.read_dataframe("../reefs.gpkg").geometry:
        yield hotspots[
            :, rasterio.features.geometry_mask([shape], hotspots.shape[1:], transform, True, True)
        ]


def numpy_seasons():
    found = []
    for cells in reef_cells("along_time"):
        for season, levels in zip(
            *(
                np.split(x, [160, 526, 891])
                for x in (np.nanmean(weeks(cells), axis=1), alerts(np.nanmean(cells, axis=1)))
            ),
            strict=True,
        ):
            found.append(
                [
                    season.max(),
                    season.argmax(),
                    levels.max(),
                    *((levels >= x).argmax() for x in range(1, 8)),
                ]
            )
    tabulate(found)


def numpy_station():
    tops = np.array(
        [np.percentile(np.nan_to_num(cells, nan=-9), 90, axis=1) for cells in reef_cells("classic")]
    ).T
    dates = np.tile(DATES[83:], tops.shape[1])
    tabulate(
        {
            "date": dates,
            "hotspot": tops[83:].T.ravel(),
            "dhw": weeks(tops).T.ravel(),
            "alert": alerts(tops).T.ravel(),
        }
    )
