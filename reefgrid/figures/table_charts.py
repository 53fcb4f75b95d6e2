"""Charts of tables. Each takes a figure, a table, the columns to draw, and columns to group by."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.figures import maps
from reefgrid.figures.picture import ACCENT, INK, MUTED, panels, short, with_units
from reefgrid.io.styles.ramps import ALERT_COLOURS, distinct
from reefgrid.io.tables.columns import numeric_column
from reefgrid.models.predictors import as_labels, as_number, with_class_names
from reefgrid.models.training import is_words
from reefgrid.statistics.spherical import spherical_fit

Names = Sequence[str]

_MOST_GROUPS = 30
_MOST_DOTS = 3000
_COMPARED = {
    "auc": "AUC", "tss": "TSS", "sensitivity": "Sensitivity", "specificity": "Specificity",
    "accuracy": "Accuracy", "kappa": "Kappa", "r2": "R²",
}  # fmt: skip


def _label(table: Any, name: str) -> str:
    units = table.attrs.get("sampled", {}).get(name, {}).get("units")
    return with_units(short(name, 26), units or table.attrs.get("units", {}).get(name))


def _numbers(table: Any, name: str) -> Any:
    values = numeric_column(table, name, "columns")
    return np.where(np.isfinite(values), values, np.nan)


def _groups(table: Any, name: str | None) -> pd.Series:
    """Numbers in order, and words as they first come. Only the commonest, of very many."""
    labels = (
        pd.Series([""] * len(table)) if name is None else as_labels(with_class_names(table, name))
    )
    common = set(labels.value_counts().index[:_MOST_GROUPS])
    levels = [each for each in labels.dropna().unique() if each in common]
    levels.sort(key=lambda level: np.nan_to_num(as_number(level), nan=np.inf))
    return pd.Series(pd.Categorical(labels.where(labels.isin(common)), levels))


def _key(figure: Any, groups: pd.Series, by: Names) -> None:
    if by:
        levels = groups.cat.categories
        maps.legend(
            figure, dict(zip(levels, distinct(len(levels)), strict=True)), title=short(by[-1])
        )


def histogram(figure: Any, table: Any, columns: Names, by: Names) -> None:
    groups = _groups(table, by[0] if by else None)
    size = (4.2, 2.9) if len(columns) == 1 else (2.4, 2)
    for ax, name in zip(panels(figure, len(columns), 4, size), columns, strict=True):
        values, levels = _numbers(table, name), groups.cat.categories
        parts = [values[(groups == level) & ~np.isnan(values)] for level in levels]
        ax.hist(parts, 40, stacked=True, color=distinct(len(levels)) if by else INK)
        ax.set(xlabel=_label(table, name), ylabel="Rows")
    _key(figure, groups, by[:1])


def box(figure: Any, table: Any, columns: Names, by: Names) -> None:
    """Along the first of `by`, and coloured by the second."""
    along, shades = (_groups(table, name) for name in [*by, None, None][:2])
    levels, count = along.cat.categories, len(shades.cat.categories)
    width = float(np.clip(0.14 * len(levels) * count + 0.8, 2.6, 8.4))
    for ax, name in zip(
        panels(figure, len(columns), max(int(9 / width), 1), (width, 2.8)), columns, strict=True
    ):
        values = _numbers(table, name)
        for at, (shade, colour) in enumerate(
            zip(shades.cat.categories, distinct(count), strict=True)
        ):
            parts = [
                values[(along == level) & (shades == shade) & ~np.isnan(values)] for level in levels
            ]
            ax.boxplot(
                parts,
                positions=np.arange(len(levels)) + (at + 0.5 - count / 2) * 0.8 / count,
                widths=0.7 / count,
                patch_artist=True,
                boxprops={"facecolor": colour, "lw": 0.4},
                whiskerprops={"lw": 0.5},
                showcaps=False,
                medianprops={"color": "black", "lw": 0.8},
                flierprops={"ms": 1.5, "mec": colour},
                manage_ticks=False,
            )
        is_crowded = sum(map(len, levels)) > 10 * width
        ax.set_xticks(range(len(levels)), [short(x, 14) for x in levels], rotation=40 * is_crowded)
        ax.set(xlabel=short(by[0]) if by else "", ylabel=_label(table, name))
    _key(figure, shades, by[1:])


def scatter(figure: Any, table: Any, columns: Names, by: Names) -> None:
    """Every pair of the columns, with its r."""
    values = pd.DataFrame({name: _numbers(table, name) for name in columns})
    groups, r, count = _groups(table, by[0] if by else None), values.corr(), len(columns) - 1
    some = slice(None, None, len(table) // _MOST_DOTS + 1)
    colours = np.array([*distinct(len(groups.cat.categories)), MUTED])[groups.cat.codes[some]]
    side = 3.4 if count == 1 else float(np.clip(8 / count, 1, 1.7))
    axes = panels(figure, count**2, count, (side, side), sharex="col", sharey="row")
    for ax, (y, x) in zip(axes, itertools.product(columns[1:], columns[:-1]), strict=True):
        if columns.index(x) >= columns.index(y):
            ax.remove()
            continue
        ax.scatter(values[x][some], values[y][some], 3, colours, alpha=0.6, lw=0)
        ax.text(
            0.03,
            0.9,
            f"r = {r[x][y]:.2f}",
            transform=ax.transAxes,
            fontsize=8,
            color=ACCENT if abs(r[x][y]) > 0.7 else "black",
        )
        ax.set_xlabel(_label(table, x) if count < 4 else short(x, 16), fontsize=8)
        ax.set_ylabel(_label(table, y) if count < 4 else short(y, 16), fontsize=8)
        ax.locator_params(nbins=2 + (count == 1) * 3)
        ax.label_outer()
    _key(figure, groups, by[:1])


def points(figure: Any, table: Any, columns: Names, by: Names) -> None:
    name, values = next(iter([*columns, *by]), None), None
    if name is not None:
        is_class = not columns or is_words(table[name]) or table[name].nunique() <= 8
        values = _groups(table, name) if is_class else pd.Series(_numbers(table, name))
    maps.point_map(figure, table, values, _label(table, name or ""))


def series(figure: Any, table: Any, columns: Names, by: Names) -> None:
    """Against the table's dates. DHW gets NOAA's alert levels."""
    dates, groups = table[date_column(table)].to_numpy(), _groups(table, by[0] if by else None)
    for ax, name in zip(
        panels(figure, len(columns), 1, (8.4, 2.4), sharex=True), columns, strict=True
    ):
        values, levels = _numbers(table, name), groups.cat.categories
        for level, colour in zip(levels, distinct(len(levels)) if by else ["#1b2a33"], strict=True):
            rows = np.flatnonzero(groups == level)
            rows = rows[np.argsort(dates[rows], kind="stable")]
            ax.plot(
                dates[rows], values[rows], "-" if rows.size > 40 else "o-", color=colour, lw=1, ms=3
            )
        ax.set_ylabel(label := _label(table, name))
        ax.margins(x=0.01)
        if "°C-weeks" in label or name.lower() == "dhw":
            _alert_bands(ax, max(1.08 * np.nanmax(values, initial=0), 9))
    _key(figure, groups, by[:1])


def _alert_bands(ax: Any, top: float) -> None:
    ax.set_ylim(0, top)
    highest, beside = min(int(top // 4), 5), ax.get_yaxis_transform()
    for level in range(1, highest + 1):
        start, colour = 4 * level, ALERT_COLOURS[2 + level]
        ax.axhspan(start, top if level == highest else start + 4, color=colour, alpha=0.12, lw=0)
        ax.axhline(start, color=colour, lw=0.7)
        ax.text(1.005, start, f"Alert Level {level}", va="center", fontsize=8, transform=beside)


def date_column(table: Any) -> str | None:
    dated = [name for name in table if table[name].dtype.kind == "M"]
    return table.attrs["time"] if table.attrs.get("time") in dated else next(iter(dated), None)


def variogram(figure: Any, table: Any, columns: Names, by: Names) -> None:
    ax = figure.subplots()
    ax.scatter(
        table.distance_m / 1000,
        table.semivariance,
        8 + 50 * table.pairs / table.pairs.max(),
        INK,
        label="Pairs of places",
    )
    if len(table) >= 3:
        fit, metres = spherical_fit(table).iloc[0], np.linspace(0, table.distance_m.max(), 200)
        share = np.minimum(metres / (fit.range_m or 1e-9), 1)
        label = f"Spherical fit, range {fit.range_m / 1000:.3g} km"
        ax.plot(
            metres / 1000,
            fit.nugget + fit.partial_sill * (1.5 * share - 0.5 * share**3),
            color=ACCENT,
            label=label,
        )
    ax.set(
        xlabel="Distance (km)",
        ylabel="Semivariance",
        xlim=0,
        ylim=(0, 1.1 * table.semivariance.max() or 1),
    )
    ax.legend(loc="lower right")


def class_areas(figure: Any, table: Any, columns: Names, by: Names) -> None:
    """Through time, if it has dates."""
    if "date" in table:
        areas = table.pivot(index="date", columns="class", values="km2").fillna(0)
        names = table.groupby("class").label.first()
        colours = dict(
            zip((str(x or y) for y, x in names.items()), distinct(len(names)), strict=False)
        )
        (ax,) = panels(figure, 1, 1, (6, 2.6))
        ax.stackplot(areas.index, areas.T, colors=colours.values(), step="mid")
        ax.set_ylabel("Area (km²)")
        if areas.index.dtype.kind != "M":
            ax.set_xticks(areas.index[:: len(areas) // 5 + 1])
        return maps.legend(figure, colours)
    table = table[::-1].head(40)
    (ax,) = panels(figure, 1, 1, (4.2, 0.26 * len(table) + 0.8))
    bars = ax.barh(range(len(table)), table.km2, color=INK)
    ax.set_yticks(
        range(len(table)),
        [short(x or y) for x, y in zip(table.label.fillna(""), table["class"], strict=True)],
    )
    ax.bar_label(bars, [f"{x:.3g}%" for x in table.percent.fillna(0)], padding=2, fontsize=8)
    ax.set(xlabel="Area (km²)", xlim=(0, 1.18 * table.km2.max() or 1))
    ax.locator_params("x", nbins=4)


def comparison(figure: Any, table: Any, columns: Names, by: Names) -> None:
    keys = {"elpd_diff": "elpd less the best's, ± 2 SE"} if "elpd_diff" in table else _COMPARED
    keys, table = {key: x for key, x in keys.items() if key in table}, table[::-1]
    axes = panels(
        figure, len(keys), 7, (max(4.4 / len(keys), 1.4), 0.24 * len(table) + 0.7), sharey=True
    )
    for ax, (key, label) in zip(axes, keys.items(), strict=True):
        errors = 2 * table.se_diff if key == "elpd_diff" else None
        ax.barh(range(len(table)), table[key].astype(float), xerr=errors, color=INK)
        ax.set_yticks(range(len(table)), map(short, table.model))
        ax.set(xlabel=label, xlim=None if key == "elpd_diff" else (min(table[key].min(), 0), 1))
        ax.locator_params("x", nbins=2 if len(keys) > 2 else 5)


def correlations(figure: Any, table: Any, columns: Names, by: Names) -> None:
    names = [short(each, 20) for each in table.columns[1:]]
    matrix = table.iloc[:, 1:].to_numpy(float)
    (ax,) = panels(figure, 1, 1, (min(0.36 * len(names) + 1.8, 9), min(0.36 * len(names) + 1, 8)))
    figure.colorbar(ax.imshow(matrix, "RdBu_r", vmin=-1, vmax=1), shrink=0.8, label="r")
    for (row, column), r in np.ndenumerate(matrix):
        if row != column and abs(r) > 0.7:
            ax.text(column, row, f"{r:.2f}", ha="center", va="center", color="white", fontsize=6.5)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
    ax.set_yticks(range(len(names)), names)


# Those that a table's own columns call for, and what each shows.
OF_RESULTS: dict[frozenset[str], tuple[Any, str]] = {
    frozenset(("distance_m", "semivariance", "pairs")): (variogram, "Semivariogram"),
    frozenset(("class", "label", "km2", "percent")): (class_areas, "Area of each class"),
    frozenset(("model", "scored_on")): (comparison, "The models compared"),
}
ASKED_FOR = {each.__name__: each for each in (histogram, box, scatter, points, series)}
