"""Maps of rasters and of surveys."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reefgrid.figures.picture import MUTED, panels, short, units_text
from reefgrid.figures.thumbnails import Thumbnail
from reefgrid.grid.grid import Grid, reproject
from reefgrid.io.styles.ramps import Style, distinct, label_of, style_of
from reefgrid_kernels.jit import Array

NODATA = "#c9ccce"
_SURVEYS = "Surveys"
_MOST_POINTS = 3000
_MOST_IN_LEGEND = 24


def _colouring(style: Style) -> tuple[Any, Any]:
    from matplotlib import colors

    values, colours = np.array([x.value for x in style.stops]), [x.colour for x in style.stops]
    if style.kind == "blended":
        has_land = style.stops[-1].label == "Land"
        ramp = colors.LinearSegmentedColormap.from_list("", colours[: -1 if has_land else None])
        return ramp.with_extremes(over=colours[-1]), colors.Normalize(
            values[0], values[-1 - has_land]
        )
    if style.kind == "steps":
        ramp = colors.ListedColormap(colours[1:-1]).with_extremes(
            under=colours[0], over=colours[-1]
        )  # type: ignore[assignment]
        return ramp, colors.BoundaryNorm(np.maximum(values[:-1], 1e-6), len(colours) - 2)
    return colors.ListedColormap(colours), colors.BoundaryNorm(
        np.append(values - 0.5, values[-1] + 0.5), len(colours)
    )


def _frame(figure: Any, count: int, box: Sequence[float], crs: Any) -> list[Any]:
    """Axes in the map's own coordinates, at their true shape."""
    from matplotlib import ticker

    west, east, south, north = box
    stretch = 1 / max(math.cos(math.radians((south + north) / 2)), 0.1) if crs.is_geographic else 1
    tall = (north - south) * stretch / (east - west)
    side = (4.4 if count == 1 else 2.4) * (1.2 if tall > 2 else 1)
    size = max(side / max(tall, 1), 0.9) + 0.7 / count, max(side * min(tall, 1), 1.2) + 0.3
    axes = panels(
        figure, count, 6 if tall > 2 else 3 if tall > 0.5 else 2, size, sharex=True, sharey=True
    )
    figure.set_figwidth(max(figure.get_figwidth() + 0.5, 3))
    figure.set_layout_engine("compressed")

    def degrees(value: float, letters: str) -> str:
        value = (float(value) + 180) % 360 - 180
        return f"{abs(value):.6g}°{letters[int(value < 0)] * (0 < abs(value) < 180)}"

    for ax in axes:
        ax.set(xlim=(west, east), ylim=(south, north), aspect=stretch, facecolor=NODATA)
        ax.spines[:].set_visible(True)
        for axis, letters, inches in (
            (ax.xaxis, "EW", size[0] / 1.1),
            (ax.yaxis, "NS", size[1] / 0.8),
        ):
            axis.set_major_locator(
                ticker.MaxNLocator(max(int(inches), 1), steps=[1, 2, 5, 10], min_n_ticks=1)
            )
            axis.set_major_formatter(
                lambda x, _, letters=letters: (
                    degrees(x, letters) if crs.is_geographic else f"{x / 1000:.7g}"
                )
            )
    if not crs.is_geographic:
        unit = (
            "km" if crs.axis_info[0].unit_name == "metre" else f"1,000 {crs.axis_info[0].unit_name}"
        )
        figure.supxlabel(f"{unit}, {short(crs.name, 50)}", fontsize=8, color="#55616a")
    return axes


def legend(
    figure: Any, colours: dict[str, str], handles: Sequence[Any] = (), title: str | None = None
) -> None:
    from matplotlib.patches import Patch

    patches = [
        Patch(facecolor=x, edgecolor=MUTED, linewidth=0.4, label=short(label, 28).lstrip("_"))
        for label, x in colours.items()
    ]
    figure.legend(
        handles=[*patches[:_MOST_IN_LEGEND], *handles], loc="outside right center", title=title
    )
    figure.set_figwidth(
        figure.get_figwidth() + 0.06 * max((len(short(x, 28)) for x in colours), default=0) + 0.2
    )


def _places(table: Any, wkt: str) -> tuple[Array, Array]:
    points = table.geometry.representative_point()
    return reproject(points.x.to_numpy(), points.y.to_numpy(), table.crs.to_wkt(), wkt)


def raster_map(
    figure: Any,
    thumbnail: Thumbnail,
    surveys: Sequence[Any] = (),
    ramp: str | None = None,
    limits: Sequence[float] | None = None,
    hides_surveys: bool = False,
) -> None:
    """Hidden surveys are left for `survey_marks`, so that a page's reader can turn them off."""
    grid, meaning, statistics = thumbnail.grid, thumbnail.meaning, thumbnail.statistics
    style = style_of(meaning, statistics, ramp, limits)
    west, north = grid.west, grid.north
    box = west, west + grid.dx * grid.width, north - grid.dy * grid.height, north
    axes = _frame(figure, len(thumbnail.values), box, grid.crs)
    colours, norm = _colouring(style)
    for ax, values, label in zip(axes, thumbnail.values, thumbnail.labels, strict=True):
        look = {"extent": box, "aspect": ax.get_aspect(), "interpolation": "nearest"}
        image = ax.imshow(values, colours, norm, **look)
        ax.set_title(label)
        if not statistics:
            ax.text(0.5, 0.5, "All nodata", ha="center", transform=ax.transAxes)
    dots = _mark_surveys(axes, surveys, grid, box, is_visible=not hides_surveys)
    if style.kind == "classes":
        present = set(np.unique(thumbnail.values).tolist())
        stops = [stop for stop in style.stops if len(style.stops) <= 8 or stop.value in present]
        legend(figure, {stop.label: stop.colour for stop in stops}, dots)
        return
    bar = _colour_bar(figure, axes, image, thumbnail, is_stepped=style.kind == "steps")
    if meaning.kind == "angle" and not limits and style.kind != "steps":
        bar.set_ticks([0, 90, 180, 270, 360], labels=list("NESWN"))
    if dots:
        scale = 3 / dots[0].get_markersize()
        axes[-1].legend(frameon=True, handletextpad=0, borderpad=0.25, markerscale=scale)


def _mark_surveys(
    axes: list[Any], surveys: Sequence[Any], grid: Grid, box: Sequence[float], is_visible: bool
) -> list[Any]:
    """Returns what a legend should show of them."""
    west, east, south, north = box
    thinned = (each.iloc[:: len(each) // _MOST_POINTS + 1] for each in surveys)
    places = np.hstack([np.empty((2, 0)), *(_places(each, grid.wkt) for each in thinned)])
    x, y = np.unique(places, axis=1)
    x = (x - west) % 360 + west if grid.is_geographic else x
    if not (is_inside := (west <= x) & (x <= east) & (south <= y) & (y <= north)).any():
        return []
    size = float(np.clip(45 / is_inside.sum() ** 0.5, 0.9, 4)) / len(axes) ** 0.2
    look = {"ms": size, "mfc": "black", "mec": "white", "mew": size / 8, "visible": is_visible}
    dots = [ax.plot(x[is_inside], y[is_inside], "o", label=_SURVEYS, **look) for ax in axes]
    return dots[-1] if is_visible else []


def _colour_bar(
    figure: Any, axes: list[Any], image: Any, thumbnail: Thumbnail, is_stepped: bool
) -> Any:
    norm, meaning, statistics = image.norm, thumbnail.meaning, thumbnail.statistics
    is_under = is_stepped or statistics.get("MINIMUM", norm.vmin) < norm.vmin
    is_over = is_stepped or statistics.get("MAXIMUM", 0) > norm.vmax
    ends = ("neither", "min", "max", "both")[is_under + 2 * is_over]
    units = units_text(meaning.units)
    bar = figure.colorbar(image, ax=axes, extend=ends, shrink=0.85, aspect=25, label=units)
    bar.ax.yaxis.set_major_formatter(lambda value, _: label_of(round(value, 12), meaning))
    if is_stepped:
        bar.set_ticks(norm.boundaries[::4], labels=[str(each) for each in range(0, 21, 4)])
        bar.minorticks_off()
    return bar


def survey_marks(figure: Any, width: int) -> Array:
    """The (x, y) of each survey on a drawn figure, from its top left, if it is `width` across."""
    lines = (line for ax in figure.axes for line in ax.lines if line.get_label() == _SURVEYS)
    marks = np.vstack(
        [np.empty((0, 2)), *(x.get_transform().transform(x.get_xydata()) for x in lines)]
    )
    marks[:, 1] = figure.bbox.height - marks[:, 1]
    return np.unique(np.rint(marks * width / figure.bbox.width).astype(int), axis=0)


def point_map(figure: Any, table: Any, values: Any | None, label: str) -> None:
    """`values` is a numeric or a categorical column."""
    x, y = _places(table, table.crs.to_wkt())
    across = np.nanmax(x) - np.nanmin(x)
    if table.crs.is_geographic and np.nanmax(x % 360) - np.nanmin(x % 360) < across - 1:
        x = x % 360
    (west, south), (east, north) = np.nanmin([x, y], axis=1), np.nanmax([x, y], axis=1)
    margin = 0.05 * max(east - west, north - south) or 0.01
    box = west - margin, east + margin, south - margin, north + margin
    (ax,) = _frame(figure, 1, box, table.crs)
    look = {"s": float(np.clip(600 / x.size**0.5, 4, 30)), "linewidths": 0.2, "edgecolors": "white"}
    if values is None:
        ax.scatter(x, y, c=distinct(1), **look)
    elif values.dtype.kind == "f":
        order = np.argsort(values.to_numpy())
        figure.colorbar(
            ax.scatter(x[order], y[order], c=values.to_numpy()[order], **look),
            shrink=0.85,
            label=label,
        )
    else:
        colours = dict(
            zip(values.cat.categories, distinct(len(values.cat.categories)), strict=True)
        )
        for level in values.value_counts().index:  # The rarest on top.
            ax.scatter(x[values == level], y[values == level], c=colours[level], **look)
        legend(figure, colours, title=short(label))
