"""Figures that follow matplotlib's settings and change none. pyplot does not know of them.

Where a setting is still matplotlib's own default, ours takes its place.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, as_several, checked_choice
from nlwidgets.report.files import Picture

#: The widget's hues, which colour-blind readers can tell apart. In grey, marks and dashes do that.
PALETTE = ("#1f6fc5", "#009e73", "#c4569a", "#c79400", "#56b4e9", "#4b2f9c", "#7d7d26", "#882255")
POINT, CURVE, GUIDE, ALERT = "#3b4652", "#1f6fc5", "#8c8c8c", "#d55e00"
MARKERS = ("o", "s", "^", "D", "P", "v", "X", "p")
_DASHES = ("-", (0, (4, 1.4)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
#: So that the marks look alike in size.
_MARKER_SCALES = {"s": 0.9, "D": 0.82, "^": 1.12, "v": 1.12, "P": 1.15, "X": 1.15, "p": 1.1}
MOST_POINTS = 20_000
#: In inches: the widths of a journal's column and of its page, 85 and 175 mm.
WIDTHS = {"column": 3.35, "page": 6.89}
#: Of a figure with one panel. Shrunk to a column, its type is still 7 points high.
ALONE = 4.8, 3.5
_SMALL_TYPE = 8.0
_LONGEST_LABEL, _LARGEST_INCHES = 60, 100
_TEX = re.compile(r"[^A-Za-z0-9 .,:;()/=+-]")
_FRAME = (
    "axes.facecolor",
    "axes.edgecolor",
    "axes.linewidth",
    "xtick.top",
    "ytick.right",
    "axes.spines.top",
    "axes.spines.right",
)


def _is_default(*keys: Any) -> bool:
    return all(rcParams[key] == rcParamsDefault[key] for key in keys)


def setting(key: Any, ours: Any) -> Any:
    return ours if _is_default(key) else rcParams[key]


def ink() -> Any:
    """The colour of points that belong to no group."""
    return POINT if _is_default("text.color", "axes.prop_cycle") else rcParams["text.color"]


def accent() -> Any:
    """For what must stand out from the points. A style with its own colours gets none of ours."""
    return ALERT if _is_default("axes.prop_cycle") else ink()


def colour_of(group: int) -> Any:
    colours = PALETTE
    if not _is_default("axes.prop_cycle"):
        colours = rcParams["axes.prop_cycle"].by_key().get("color", [ink()])
    return colours[group % len(colours)]


class Look(NamedTuple):
    """Of one series."""

    colour: Any
    marker: Any = "o"
    dashes: Any = "-"
    #: The colour of its points, if not that of its curve.
    points: Any = None

    def key(self, **style: Any) -> Line2D:
        face = self.colour if self.points is None else self.points
        marks = {"marker": self.marker, "ms": _size(self.marker, 0), "mew": 0}
        marks |= {"mfc": face, "mec": face}
        return Line2D([], [], **{"color": self.colour, "ls": self.dashes, **marks, **style})


def look_of(group: int) -> Look:
    return Look(colour_of(group), MARKERS[group % len(MARKERS)], _DASHES[group % len(_DASHES)])


def next_looks(ax: Axes, count: int) -> list[Look]:
    """The next of the axes' own cycle, which moves on as it would for `ax.plot`."""
    usual, looks = rcParamsDefault["axes.prop_cycle"].by_key()["color"], []
    first = sum(line.get_gid() == "curve" for line in ax.lines)
    # Beside the user's own lines, our hues could be mistaken for those of matplotlib's cycle.
    is_ours = _is_default("axes.prop_cycle") and (first or not ax.has_data())
    for at in range(min(count, 64)):
        (probe,) = ax.plot([], [], scalex=False, scaley=False)
        probe.remove()
        colour, marker, dashes = probe.get_color(), probe.get_marker(), probe.get_linestyle()
        if is_ours and colour in usual:
            colour = PALETTE[(usual.index(colour) if count <= len(PALETTE) else at) % len(PALETTE)]
        ours = look_of(first + at if count <= len(PALETTE) else 0)
        looks.append(
            Look(
                colour,
                ours.marker if marker == "None" else marker,
                ours.dashes if dashes == "-" else dashes,
            )
        )
    return [looks[at % len(looks)] for at in range(count)]


def inches_of(size: Any, ours: tuple[float, float]) -> tuple[float, float]:
    if size is None:
        return setting("figure.figsize", ours)
    if isinstance(size, str):
        width = WIDTHS[checked_choice("size", size, tuple(WIDTHS), ", or a width and a height")]
        return width, ours[1] * min(width / ours[0] * 1.08, 1.15)
    inches = as_several(size)
    if len(inches) != 2 or not all(
        isinstance(one, int | float | np.number) and 1 <= one <= _LARGEST_INCHES for one in inches
    ):
        raise InputError(f"`size` is a width and a height from 1 to {_LARGEST_INCHES} inches.")
    return inches


def _panels(
    count: int, across: int, each: tuple[float, float], size: Any = None, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`each` is the usual size of one panel, in inches, and `size` is the figure's, if given."""
    if isinstance(size, str) and size == "column":
        across = 1 if count < 4 else 2
    across, down = min(across, count), -(-count // across)
    inches = inches_of(size, (each[0] * across, each[1] * down))
    figure = Picture(inches, layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    is_small = isinstance(size, str) or inches[0] < 0.8 * each[0] * across
    for at, ax in enumerate(axes):
        if _is_default(*_FRAME):
            ax.spines[["top", "right"]].set_visible(False)
        if is_small and _is_default("font.size", "axes.labelsize", "xtick.labelsize"):
            set_type(ax, _SMALL_TYPE)
        if at >= count:
            ax.remove()
            axes[at - across].tick_params(labelbottom=True)
    return figure, axes[:count]


def _given_axes(ax: Any, count: int) -> tuple[Figure, list[Axes]]:
    """The user's: one Axes, or a list or an array of them."""
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if not axes or not all(isinstance(one, Axes) for one in axes):
        raise InputError(f"`ax` takes a matplotlib Axes or a list of them, not {ax!r:.40}.")
    if len(axes) < count:
        raise InputError(f"This figure has {count} panels, so `ax` must be a list of {count} Axes.")
    figure = axes[0].figure
    return figure.figure, axes


def axes_for(
    ax: Any, size: Any, count: int, across: int, each: tuple[float, float], **shared: Any
) -> tuple[Figure, list[Axes]]:
    """The user's `ax`, or else new panels as `_panels` makes them."""
    if ax is None:
        return _panels(count, across, each, size, **shared)
    if size is not None:
        raise InputError("With `ax`, the figure is yours: set its size on it.")
    return _given_axes(ax, count)


def set_type(ax: Axes, points: float) -> None:
    ax.tick_params(which="both", labelsize=points)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(points)
        axis.offsetText.set_fontsize(points)


def type_of(ax: Axes) -> float:
    return float(ax.xaxis.label.get_fontsize())


@contextmanager
def not_scaling(ax: Axes) -> Iterator[None]:
    """What is drawn meanwhile does not stretch the axes."""
    before = ax.dataLim.frozen()
    yield
    ax.dataLim.set(before)


class Own(str):
    """A label that the user wrote for this figure, which may hold mathematics."""

    __slots__ = ()


def write(text: Any, words: str, is_reused: bool = True) -> None:
    """Words from the data are never read as mathematics or as TeX.

    A text that `is_reused`, as an axis's label is by `set_xlabel`, stays able to hold mathematics.
    """
    if isinstance(words, Own):
        text.set_text(str(words))
        return
    words = " ".join(str(words).split())
    words = words if len(words) <= _LONGEST_LABEL else f"{words[: _LONGEST_LABEL - 1]}…"
    if is_reused and text.get_parse_math():
        text.set_text(as_label(words))
    else:
        text.set(text=words, parse_math=False)
    if _TEX.search(words):
        text.set_usetex(False)


def as_label(words: str) -> str:
    return str(words) if isinstance(words, Own) else words.replace("$", r"\$")


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """A label that is there already gives way only to the user's own."""
    for text, words in ((ax.xaxis.label, x), (ax.yaxis.label, y)):
        if isinstance(words, Own) or (words and not text.get_text()):
            write(text, words)
    if title:
        size = setting("axes.titlesize", type_of(ax))
        place: Any = "right" if ax.get_title("left") else "left"
        write(ax.set_title("", loc=place, fontsize=size), title)


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    step = -(-len(names) // 30)
    crowded = sum(map(len, names[::step])) > 105 * ax.bbox.width / ax.figure.dpi / type_of(ax)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    shown = [as_label(name[:_LONGEST_LABEL]) for name in names[::step]]
    ax.set_xticks(range(0, len(names), step), shown, usetex=False, **slant)


def sample_of(count: int) -> Array:
    """The rows to draw: all, or a seeded sample."""
    if count <= MOST_POINTS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))


def arrow(side: int, is_centred: bool = False) -> Path:
    """A marker with a bar at a limit, that points to where the value lies.

    In a legend it is centred, so that it stays on its own line.
    """
    points = [(-0.25, 0), (0.25, 0), (0, 0), (0, 1), (-0.25, 0.62), (0, 1), (0, 1), (0.25, 0.62)]
    placed = np.subtract(points, (0, 0.5 * is_centred))
    return Path(placed * (1, side), [Path.MOVETO, Path.LINETO] * 4)


def _size(marker: Any, crowd: int) -> float:
    share = 0.75 if crowd < 150 else 0.5 if crowd < 2_000 else 0.29
    scale = 4.2 if isinstance(marker, Path) else _MARKER_SCALES.get(marker, 1)
    return float(share * scale * rcParams["lines.markersize"])


def marks(
    ax: Axes, x: Array, y: Array, look: Look, crowd: int, hollow: bool = False, **style: Any
) -> None:
    """Smaller and fainter as the `crowd` of points in the panel grows."""
    if not len(x):
        return
    colour = look.colour if look.points is None else look.points
    usual = {
        "marker": look.marker,
        "ms": _size(look.marker, crowd) * min(type_of(ax) / 10, 1),
        "alpha": 0.85 if crowd < 150 else 0.6 if crowd < 2_000 else 0.3,
        "mew": 0.9 * (hollow or isinstance(look.marker, Path)),
        "mec": colour,
        "mfc": "none" if hollow else colour,
    }
    ax.plot(x, y, ls="", color=colour, rasterized=crowd > 2_000, **usual | style)


def dots(
    ax: Axes, x: Array, y: Array, groups: Array | None, crowd: int, hollow: bool = False
) -> None:
    """With the usual look of each group."""
    shades = np.zeros(len(x), dtype=int) if groups is None else groups % len(PALETTE)
    for shade in np.unique(shades):
        look = Look(ink()) if groups is None else look_of(shade)
        marks(ax, x[shades == shade], y[shades == shade], look, crowd, hollow)
