"""Charts of a model's parts. Each takes a figure and that part's table."""

from typing import Any

import numpy as np

from reefgrid.figures.picture import ACCENT, INK, MUTED, panels, short, with_units
from reefgrid.io.styles.ramps import distinct

_MOST_PANELS = 24
_SCORES = {"tss": "TSS", "auc": "AUC", "aicc": "AICc", "mse": "Mean squared error"}
_STATISTICS = {"mean": "Mean", "sd": "SD", "q2.5": "2.5%", "median": "Median", "q97.5": "97.5%"}


def roc(figure: Any, table: Any) -> None:
    (ax,) = panels(figure, 1, 1, (3.4, 3.1))
    ax.plot([0, 1], [0, 1], color=MUTED, lw=0.8, ls=":")
    for name, curve in table.groupby("scored_on", sort=False):
        is_training = name == "training"
        look = (
            {"color": MUTED, "label": "Training"}
            if is_training
            else {"color": INK, "lw": 2, "label": "Held out"}
        )
        ax.plot(np.append(0, 1 - curve.specificity), np.append(0, curve.sensitivity), **look)
    first = table[table.scored_on == table.scored_on.iloc[0]]
    best = first.loc[(first.sensitivity + first.specificity).idxmax()]
    ax.plot(
        1 - best.specificity,
        best.sensitivity,
        "o",
        color=ACCENT,
        label=f"Threshold {best.threshold:.3g}",
    )
    ax.set(
        xlabel="1 - specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01), aspect=1
    )
    ax.legend(loc="lower right")


def importance(figure: Any, table: Any) -> None:
    table = table.sort_values("importance").tail(40)
    keys = {"importance": "Rise in squared error when shuffled", "akaike_weight": "Akaike weight"}
    keys = {key: label for key, label in keys.items() if key in table}
    axes = panels(
        figure, len(keys), 2, (3.6 if len(keys) == 1 else 2.8, 0.24 * len(table) + 0.8), sharey=True
    )
    colours = [INK if kept else MUTED for kept in table.get("kept", [True] * len(table))]
    for ax, (key, label) in zip(axes, keys.items(), strict=True):
        bars = ax.barh(range(len(table)), table[key], color=colours)
        ax.set_yticks(range(len(table)), map(short, table.predictor))
        ax.set(xlabel=label)
        ax.locator_params("x", nbins=4)
        if key == "importance" and "percent" in table:
            ax.bar_label(
                bars, [f"{x:.0f}%" * (x >= 0.5) for x in table.percent], padding=2, fontsize=8
            )
            ax.margins(x=0.15)


def curves(figure: Any, table: Any) -> None:
    groups = list(table.groupby("predictor", sort=False))[:_MOST_PANELS]
    axes = panels(
        figure, len(groups), 4, (2.1, 1.9) if len(groups) > 1 else (3.6, 2.7), sharey=True
    )
    for ax, (name, rows) in zip(axes, groups, strict=True):
        lines = list(rows.groupby("class", sort=False)) if "class" in rows else [(None, rows)]
        for (label, line), colour in zip(
            lines, distinct(len(lines)) if "class" in rows else [INK], strict=True
        ):
            if line.value.isna().all():
                ax.vlines(range(len(line)), line.lower, line.upper, color=colour, alpha=0.5)
                ax.plot(range(len(line)), line.prediction, "o", color=colour, label=label)
                ax.set_xticks(
                    range(len(line)),
                    [short(x, 14) for x in line.level],
                    rotation=30 * (len(line) > 2),
                )
                ax.margins(x=0.3)
            else:
                ax.fill_between(line.value, line.lower, line.upper, color=colour, alpha=0.15, lw=0)
                ax.plot(line.value, line.prediction, color=colour, label=label)
                ax.locator_params("x", nbins=4)
        if threshold := table.attrs.get("threshold"):
            ax.axhline(threshold, color=ACCENT, lw=0.8, ls="--", label="Threshold")
        ax.set_xlabel(with_units(short(name, 24), table.attrs.get("units", {}).get(name)))
    figure.supylabel("Prediction", fontsize=9)
    if (legend := axes[0].get_legend_handles_labels())[0]:
        figure.legend(*legend, loc="outside lower center", ncols=6)


def search(figure: Any, table: Any) -> None:
    (parameter, _, criterion), ax = table.columns[:3], figure.subplots()
    best = table[table.chosen]
    own = table[table.terms.isin(best.terms)].sort_values(parameter)
    ax.plot(
        table[parameter],
        table[criterion],
        ".",
        ms=2,
        color=MUTED,
        alpha=0.5,
        label="Other subsets" * (len(own) < len(table)),
    )
    ax.plot(own[parameter], own[criterion], color=INK, label="Best subset")
    ax.plot(
        best[parameter],
        best[criterion],
        "o",
        color=ACCENT,
        label=f"{parameter} = {best[parameter].iloc[0]:g}",
    )
    xlabel = "Least HotSpot that counts" + (
        ", alpha (°C)" if parameter == "alpha" else ", as a multiple (beta) of sigma"
    )
    ax.set(xlabel=xlabel, ylabel=_SCORES[criterion])
    ax.legend()


def tuning(figure: Any, table: Any) -> None:
    criterion, ax = table.columns[1], figure.subplots()
    ax.plot(table.trial, table[criterion], "o", color=MUTED, ms=4)
    ax.plot(
        table.trial[table.chosen], table[criterion][table.chosen], "o", color=ACCENT, label="Chosen"
    )
    ax.set(xlabel="Trial (the first has the defaults)", ylabel=_SCORES[criterion])
    ax.locator_params("x", integer=True)
    ax.legend()


def elbow(figure: Any, table: Any) -> None:
    ax, chosen = figure.subplots(), table[table.chosen]
    ax.plot(table.clusters, table.within_sum_of_squares, "o-", color=INK, ms=4)
    ax.plot(chosen.clusters, chosen.within_sum_of_squares, "o", color=ACCENT, ms=8, label="Used")
    ax.set(
        xlabel="Clusters",
        ylabel="Within-cluster sum of squares",
        xticks=table.clusters[:: len(table) // 20 + 1],
        ylim=0,
    )
    ax.legend()


def coefficients(figure: Any, table: Any) -> None:
    table = table[table.term != "intercept"].head(60)[::-1]
    (ax,) = panels(figure, 1, 1, (4.2, 0.24 * len(table) + 0.8))
    ax.axvline(0, color=MUTED, lw=0.8)
    if "lower" in table:
        ax.hlines(range(len(table)), table.lower, table.upper, color=INK)
    ax.plot(table.estimate, range(len(table)), "o", color=INK, ms=4)
    labels = table["class"] + ": " + table.term if "class" in table else table.term
    ax.set_yticks(range(len(table)), map(short, labels))
    ax.set_xlabel("Estimate" + " and 95% interval" * ("lower" in table))


def confusion(figure: Any, table: Any) -> None:
    table = table[table.scored_on == table.scored_on.iloc[0]]
    labels = [short(each, 14) for each in table.observed.unique()]
    counts = table["count"].to_numpy().reshape(len(labels), -1)
    (ax,) = panels(figure, 1, 1, (3.5, 3.2))
    ax.imshow(
        shares := counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), "Blues", vmin=0, vmax=1
    )
    for (row, column), count in np.ndenumerate(counts if len(labels) <= 12 else []):
        ax.text(
            column,
            row,
            count,
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.6 else "black",
        )
    ax.set_xticks(range(len(labels)), labels, rotation=30)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="Predicted", ylabel="Observed")


def replicates(figure: Any, table: Any) -> None:
    observed, made_up = table[table.is_observed].iloc[0], table[~table.is_observed]
    for ax, (key, label) in zip(
        panels(figure, 5, 5, (1.75, 1.7)), _STATISTICS.items(), strict=True
    ):
        if np.ptp(made_up[key]):
            ax.hist(made_up[key], 25, color=INK, alpha=0.6)
        ax.axvline(observed[key], color=ACCENT, label="Observed")
        chance = (np.sign(made_up[key] - observed[key]).mean() + 1) / 2
        ax.set(title=f"{label}: p = {chance:.2f}", yticks=[])
        ax.locator_params("x", nbins=2)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center")


def densities(figure: Any, table: Any) -> None:
    ax = figure.subplots()
    ax.plot(table.value, table.iloc[:, 2:], color=INK, lw=0.6, alpha=0.25)[0].set_label(
        "Replicated by the model"
    )
    ax.plot(table.value, table.observed, color="black", lw=1.6, label="Observed")
    ax.set(xlabel=short(table.attrs.get("response", "Response"), 60), ylabel="Density", ylim=0)
    ax.legend()


def trends(figure: Any, table: Any) -> None:
    """A panel for each group, and then all of them together."""
    groups = list(table.groupby(["term", "group"], sort=False))[: _MOST_PANELS - 1]
    axes = panels(figure, len(groups) + (len(groups) > 1), 3, (2.8, 2), sharey=True)
    for ax, ((term, group), rows), colour in zip(axes, groups, distinct(len(groups)), strict=False):
        ax.fill_between(rows.value, rows.lower, rows.upper, color=colour, alpha=0.2, lw=0)
        ax.plot(rows.value, rows["median"], color=colour)
        ax.set_title(short(group or term))
        if len(groups) > 1:
            axes[-1].plot(rows.value, rows["median"], color=colour)
            axes[-1].set_title("Together")
    for ax in axes:
        ax.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
    figure.supylabel(short(table.attrs.get("response", "Response")), fontsize=9)


# Each part's chart, and what it shows.
CHARTS: dict[str, tuple[Any, str]] = {
    "roc": (roc, "ROC curve"),
    "confusion": (confusion, "Confusion counts"),
    "pretest": (importance, "Importance before the weakest were dropped"),
    "importance": (importance, "Importance of the predictors"),
    "search": (search, "Search for the heat threshold"),
    "tuning": (tuning, "Tuning trials"),
    "elbow": (elbow, "Elbow curve"),
    "coefficients": (coefficients, "Coefficients"),
    "densities": (densities, "Observed and replicated responses"),
    "curves": (
        curves,
        "Response curves and 95% intervals, with the other predictors at their usual values",
    ),
    "replicates": (replicates, "Posterior predictive checks. A p near 0 or 1 is a misfit"),
    "trends": (trends, "Trends and 95% intervals, each at its group's own means"),
    "common_trends": (trends, "Trends and 95% intervals, all at the table's means"),
}
