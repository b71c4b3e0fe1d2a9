"""Figures that pyplot does not know of, so they show once and change no global setting."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path

from nlwidgets.arrays import Array

#: The widget's, which colour-blind readers can tell apart.
PALETTE = ("#1f6fc5", "#009e73", "#c4569a", "#c79400", "#56b4e9", "#4b2f9c", "#7d7d26", "#882255")
POINT, CURVE, GUIDE, ALERT = "#3b4652", "#1f6fc5", "#8a929b", "#d55e00"
MOST_POINTS = 20_000
_LONGEST_LABEL = 60


class Picture(Figure):
    """Shows in a notebook whether or not matplotlib's inline backend is loaded."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image, (width, height) = BytesIO(), self.get_size_inches()
        self.savefig(image, format="png", dpi=180)
        return image.getvalue(), {"width": round(90 * width), "height": round(90 * height)}


def panels(
    count: int, across: int, size: tuple[float, float], **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`size` is that of one panel, in inches."""
    across, down = min(across, count), -(-count // across)
    figure = Picture((size[0] * across, size[1] * down), layout="constrained", facecolor="white")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for at, ax in enumerate(axes):
        ax.spines[["top", "right"]].set_visible(False)
        if at >= count:
            ax.remove()
            axes[at - across].tick_params(labelbottom=True)
    return figure, axes[:count]


def _as_text(text: Any, words: str) -> None:
    """Users' words are never read as mathematics or as TeX."""
    words = " ".join(str(words).split())
    words = words if len(words) <= _LONGEST_LABEL else f"{words[: _LONGEST_LABEL - 1]}…"
    text.set(text=words, parse_math=False, usetex=False)


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    _as_text(ax.set_xlabel(""), x)
    _as_text(ax.set_ylabel(""), y)
    _as_text(ax.set_title("", loc="left", fontsize="medium"), title)


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    step = -(-len(names) // 30)
    crowded = sum(map(len, names[::step])) > 6 * ax.bbox.width / ax.figure.dpi
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    shown = [name[:_LONGEST_LABEL] for name in names[::step]]
    ax.set_xticks(range(0, len(names), step), shown, parse_math=False, usetex=False, **slant)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str = "") -> None:
    if not entries:
        return
    # A label that begins with an underscore would be dropped, so the words go in afterwards.
    handles = [handle for handle, _ in entries]
    box = ax.legend(
        handles, ["x"] * len(entries), title="x" * bool(title), frameon=False, fontsize="small"
    )
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        _as_text(text, words)
    _as_text(box.get_title(), title)


def colour_of(group: int) -> str:
    return PALETTE[group % len(PALETTE)]


def sample_of(count: int) -> Array:
    """The rows to draw: all, or a seeded sample."""
    if count <= MOST_POINTS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))


def arrows(ax: Axes, x: Array, y: Array, sides: Array, groups: Array | None, crowd: int) -> None:
    """From each limit, towards the side that its value lies on."""
    size = 22 if crowd < 150 else 14 if crowd < 2_000 else 7
    for side in (-1, 1):
        own, style = sides == side, {"markersize": size, "markeredgewidth": size / 20}
        dots(
            ax,
            x[own],
            y[own],
            groups if groups is None else groups[own],
            crowd,
            arrow(side),
            **style,
        )


def arrow(side: int) -> Path:
    """A marker with a bar at the limit."""
    points = [(-0.25, 0), (0.25, 0), (0, 0), (0, 1), (-0.25, 0.62), (0, 1), (0, 1), (0.25, 0.62)]
    return Path(np.multiply(points, (1, side)), [Path.MOVETO, Path.LINETO] * 4)


def dots(
    ax: Axes, x: Array, y: Array, groups: Array | None, crowd: int, marker: Any = "o", **style: Any
) -> None:
    """Smaller and fainter as the `crowd` of points in the panel grows."""
    size, alpha = (20, 0.85) if crowd < 150 else (10, 0.6) if crowd < 2_000 else (3, 0.3)
    style = {"markersize": size**0.5, "alpha": alpha, "markeredgewidth": 0} | style
    shades = np.zeros(len(x), dtype=int) if groups is None else groups % len(PALETTE)
    for shade in np.unique(shades):
        own, colour = shades == shade, POINT if groups is None else PALETTE[shade]
        ax.plot(
            x[own], y[own], marker=marker, ls="", color=colour, rasterized=crowd > 2_000, **style
        )
