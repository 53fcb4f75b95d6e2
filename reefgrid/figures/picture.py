"""A figure that is drawn only when it is wanted, and the look that all figures share."""

import functools
import io
import math
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, ACCENT, MUTED = "#1d5c80", "#c8323c", "#8a97a0"
_DOTS_PER_INCH = 130
_LOOK: Any = {
    "text.parse_math": False,  # A user's $ is a $.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "figure.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "date.converter": "concise",
}
_UNITS = {
    "degC week": "°C-weeks", "degC month": "°C-months", "degC": "°C", "degree_C": "°C",
    "degree": "degrees", "1": "", "m s**-1": "m/s", "days since 1970-01-01": "",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Picture:
    """What `plot` gives. `figure` is its matplotlib Figure, and a notebook shows it."""

    draw: Callable[[Figure], None]
    title: str | None = None
    # What it was made from, which no output may overwrite; and a digest of that, if known.
    files: tuple[str, ...] = ()
    fingerprint: str | None = None

    @functools.cached_property
    def figure(self) -> Figure:
        import matplotlib
        from matplotlib.figure import Figure

        with matplotlib.rc_context(_LOOK):
            self.draw(figure := Figure(figsize=(5, 3.4), dpi=_DOTS_PER_INCH))
            if self.title:
                figure.suptitle(textwrap.fill(self.title, int(12 * figure.get_figwidth())))
        return figure

    def _repr_png_(self) -> bytes:
        return self.png()

    def png(self) -> bytes:
        import matplotlib
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        figure, content = self.figure, io.BytesIO()
        with matplotlib.rc_context(_LOOK), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
            # savefig would lay it out twice.
            FigureCanvasAgg(figure).print_png(content, metadata={"Software": None})
        return content.getvalue()

    def save(self, path: Path | str) -> None:
        Path(path).write_bytes(self.png())


def panels(
    figure: Figure, count: int, across: int, size: tuple[float, float], **shared: Any
) -> list[Any]:
    """Axes of about `size` inches each."""
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    figure.set_size_inches(max(size[0] * across + 0.6, 2.5), size[1] * down + 0.5)
    every = figure.subplots(down, across, squeeze=False, **shared).ravel()
    for spare in every[count:]:
        spare.remove()
    return list(every[:count])


def with_units(name: object, units: str | None) -> str:
    shown = _UNITS.get(units or "1", units)
    return f"{name} ({shown})" if shown else str(name)


def units_text(units: str | None) -> str:
    return _UNITS.get(units or "1", units) or ""


def short(label: object, most: int = 32) -> str:
    return str(label) if len(str(label)) <= most else f"{str(label)[: most - 1]}…"
