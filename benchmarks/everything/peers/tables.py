"""Peers for tables and their statistics."""

import numpy as np

from peers.files import PREDICTORS, cells_of, read, rows, tabulate


def pandas_thin():
    table = rows("surveys")
    table["row"], table["column"] = cells_of(table)
    tabulate(
        table.sort_values("present", ascending=False, kind="stable")
        .drop_duplicates(["row", "column"])
        .sort_index()[["site", "x0"]]
    )


def numpy_background():
    z, table = read("background"), rows("few")
    cells = np.random.default_rng(0).choice(np.flatnonzero(~np.isnan(z)), 10_000, replace=False)
    tabulate({"z": np.append(z.ravel()[cells], z[cells_of(table)])})


def pandas_copy():
    tabulate(rows("surveys"))


def pandas_subset():
    tabulate(
        (table := rows("surveys"))[
            (table.x0 > 1) & (table.date.to_numpy("M8[D]").astype("M8[Y]") == np.datetime64("2020"))
        ]
    )


def pandas_derive():
    tabulate((table := rows("surveys")).assign(y=table.x0 * np.exp(table.x1)))


def pandas_join():
    tabulate(rows("surveys").merge(rows("sites"), "left", "site"))


def pandas_concat():
    import pandas as pd

    tabulate(pd.concat([rows("surveys"), rows("some")]))


def pandas_summarise():
    tabulate(rows("surveys").groupby("site").x0.agg(mean="mean", n="count"))


def pandas_correlations():
    tabulate(rows("surveys")[PREDICTORS].corr())


def in_metres(table):
    return np.column_stack([table.longitude * 107_800, table.latitude * 110_640])


def esda_moran():
    import esda
    from libpysal.weights import KNN

    table = rows("some")
    weights = KNN(in_metres(table), 8)
    tabulate(
        {
            "estimate": [
                esda.Moran(table.x1, weights, permutations=0).I,
                esda.Geary(table.x1, weights, permutations=0).C,
            ]
        }
    )


def semivariances():
    from scipy.spatial.distance import pdist

    table = rows("few")
    bins = (pdist(in_metres(table)) // 2000).astype(int)
    return (np.bincount(bins, pdist(table[["x1"]], "sqeuclidean")) / np.bincount(bins) / 2)[:15]


def scipy_variogram():
    tabulate({"semivariance": semivariances()})


def scipy_spherical():
    from scipy import optimize

    def spherical(metres, nugget, sill, reach):
        return nugget + sill * (1.5 * (share := np.minimum(metres / reach, 1)) - 0.5 * share**3)

    tabulate(
        [
            optimize.curve_fit(
                spherical, 1000 + 2000 * np.arange(15), semivariances(), [1, 1, 2e4], maxfev=10**5
            )[0]
        ]
    )
