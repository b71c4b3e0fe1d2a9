"""A small curve for every group, in one figure. All share one Axes, which keeps 1,536 quick."""

from dataclasses import replace
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError
from nlwidgets.report import canvas
from nlwidgets.report.files import Picture
from nlwidgets.report.small_curves import EXCLUDED, SmallCurves

MOST_PANELS, _MOST_ROWS = 1_536, 96
_MARKS = {0: ("o", 2.4), -1: ("v", 4), 1: ("^", 4), EXCLUDED: ("x", 4)}
#: In inches: a panel, a line of the figure's heading, and the widest figure.
_WIDTH, _HEIGHT, _LINE, _WIDEST = 1.3, 1.15, 0.16, 21
#: The heading's letters in an inch, and the least width that gives it room.
_LETTERS_AN_INCH, _NARROWEST = 14, 3.35
#: As shares of a panel: the gap around it, and the part of its height that the curve has.
_GAP, _CHART = 0.03, 0.66
_LETTERS = 19


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LETTERS else f"{text[: _LETTERS - 1]}…"


def _colours() -> dict[str, Any]:
    """By tone."""
    accent = canvas.accent()
    alarm = "#b42318" if accent == canvas.ALERT else accent
    return {"good": canvas.colour_of(0), "flat": canvas.GUIDE, "warning": accent, "error": alarm}


def _across(count: int, columns: int | None, room: float | None) -> int:
    """By default as many as there is `room` for, or as on a plate: 12 for 96 wells, 24 for 384."""
    if columns is None:
        as_plate = max(6, int(np.ceil(np.sqrt(1.5 * count))))
        fewest = -(-count // _MOST_ROWS)
        return min(count, as_plate if room is None else max(round(room / _WIDTH), fewest))
    if isinstance(columns, bool) or not isinstance(columns, int | np.integer) or columns < 1:
        raise InputError(f"`columns` is a whole number from 1 up, not {columns!r:.40}.")
    return min(count, int(columns))


def _inches(ax: Axes) -> Array:
    return np.divide(ax.bbox.size, ax.figure.dpi)


def _sheet(count: int, columns: int | None, heading: str, ax: Any, size: Any) -> tuple[Axes, int]:
    """The Axes, under its heading, and the number of panels in a row."""
    if ax is not None:
        axes = canvas.axes_for(ax, size, 1, 1, canvas.ALONE)[1][0]
        width, height = _inches(axes)
        across = _across(count, columns, _WIDTH * np.sqrt(count * width / height))
        lines = wrap(heading, int(width * _LETTERS_AN_INCH))
    else:
        asked = None if size is None else canvas.inches_of(size, canvas.ALONE)
        across = _across(count, columns, asked and asked[0])
        down = -(-count // across)
        shrink = min(1.0, _WIDEST / (across * _WIDTH), 3 * _WIDEST / (down * _HEIGHT))
        shrink = asked[0] / (across * _WIDTH) if asked else shrink
        width = asked[0] if asked else max(across * _WIDTH * shrink, _NARROWEST)
        lines = wrap(heading, int(width * _LETTERS_AN_INCH))
        top = _LINE * (len(lines) + 0.8)
        height = asked[1] if asked and not isinstance(size, str) else down * _HEIGHT * shrink + top
        place = 0, 0, across * _WIDTH * shrink / width, max(1 - top / height, 0.1)
        axes = Picture((width, height)).add_axes(place)
    words: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 9, "pad": 4}
    axes.set_title("\n".join(lines), loc="left", x=_GAP / across, y=1, **words)
    return axes, across


def plot_plate(
    curves: SmallCurves,
    columns: int | None = None,
    most: int = MOST_PANELS,
    ax: Any = None,
    size: Any = None,
) -> Figure:
    if not curves.panels:
        raise InputError("`groups` names no group to draw.")
    total, curves = len(curves.panels), replace(curves, panels=curves.panels[:most])
    rest = f" These are the first {most:,} of {total:,}." * (total > most)
    axes, across = _sheet(len(curves.panels), columns, curves.described() + rest, ax, size)
    down = -(-len(curves.panels) // across)
    axes.set(xlim=(0, across), ylim=(-down, 0))
    axes.set_axis_off()
    room = _inches(axes) / (across * _WIDTH, down * _HEIGHT)
    _draw(axes, curves, across, min(*room, 1.25))
    return axes.figure.figure


def _draw(ax: Axes, curves: SmallCurves, across: int, shrink: float) -> None:
    hues = _colours()
    words: dict[str, Any] = {"parse_math": False, "usetex": False, "va": "top"}
    boxes, lines, colours, points, tones = [], [], [], [], []
    size, square = (
        np.array([1 - 2 * _GAP, _CHART - 0.07]),
        np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
    )
    for at, one in enumerate(curves.placed()):
        corner = np.array([at % across + _GAP, -(at // across) - 1 + _GAP])
        boxes.append(corner + square * (1 - 2 * _GAP))
        tones.append(one.tone)
        lines += [corner + size * np.column_stack(line) for line in one.lines]
        colours += [hues[one.tone]] * len(one.lines)
        places = corner + size * np.column_stack([one.x, one.y])
        points.append(np.column_stack([places, one.marks]))
        text = f"{_short(one.label)}\n{_short(one.reading)}"
        ax.text(corner[0] + _GAP, corner[1] + 1 - 3 * _GAP, text, size=8 * shrink, **words)
        if one.status != "ok":
            style: dict[str, Any] = words | {
                "size": 7 * shrink,
                "color": hues[one.tone],
                "style": "italic",
            }
            ax.text(corner[0] + _GAP, corner[1] + _CHART, _short(one.status_in_words), **style)
    fills = [to_rgba(hues[tone], 0.08 * (tone != "good")) for tone in tones]
    edge = to_rgba(canvas.GUIDE, 0.5)
    ax.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors=edge, lw=0.5))
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1.3 * shrink, zorder=3))
    x, y, marks = np.vstack(points).T
    for mark, (shape, wide) in _MARKS.items():
        own, is_out = marks == mark, mark == EXCLUDED
        colour = hues["warning"] if is_out else canvas.ink()
        ax.plot(x[own], y[own], marker=shape, ls="", color=colour, ms=wide * shrink, mew=is_out)
