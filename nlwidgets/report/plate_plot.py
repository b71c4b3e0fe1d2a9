"""A small curve for every group, in one figure. All share one Axes, which keeps 1,536 quick."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from nlwidgets.errors import InputError
from nlwidgets.report import canvas
from nlwidgets.report.files import Picture
from nlwidgets.report.small_curves import EXCLUDED, SmallCurves

MOST_PANELS = 1_536
_COLOURS = {"good": canvas.CURVE, "flat": canvas.GUIDE, "warning": canvas.ALERT, "error": "#b42318"}
_FILLS = {"good": "white", "flat": "#f5f6f8", "warning": "#fff7e2", "error": "#fdeeee"}
_MARKS = {
    0: ("o", 2.4, canvas.POINT),
    -1: ("v", 4, canvas.POINT),
    1: ("^", 4, canvas.POINT),
    EXCLUDED: ("x", 4, canvas.ALERT),
}
#: In inches: a panel, the heading of the figure, and the widest figure.
_WIDTH, _HEIGHT, _HEADING, _WIDEST = 1.3, 1.15, 0.3, 21
#: As shares of a panel: the gap around it, and the part of its height that the curve has.
_GAP, _CHART = 0.03, 0.66
_LETTERS = 19


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LETTERS else f"{text[: _LETTERS - 1]}…"


def _across(count: int, columns: int | None) -> int:
    """By default as on a plate: 12 for 96 wells, 24 for 384."""
    if columns is None:
        return min(count, max(6, int(np.ceil(np.sqrt(1.5 * count)))))
    if isinstance(columns, bool) or not isinstance(columns, int | np.integer) or columns < 1:
        raise InputError(f"`columns` is a whole number from 1 up, not {columns!r:.40}.")
    return min(count, int(columns))


def plot_plate(curves: SmallCurves, columns: int | None = None, most: int = MOST_PANELS) -> Figure:
    if not curves.panels:
        raise InputError("`groups` names no group to draw.")
    total, curves = len(curves.panels), replace(curves, panels=curves.panels[:most])
    across = _across(len(curves.panels), columns)
    down = -(-len(curves.panels) // across)
    shrink = min(1.0, _WIDEST / (across * _WIDTH), 3 * _WIDEST / (down * _HEIGHT))
    width, height = max(across * _WIDTH * shrink, 6.5), down * _HEIGHT * shrink + _HEADING
    figure = Picture((width, height), facecolor="white")
    ax = figure.add_axes((0, 0, across * _WIDTH * shrink / width, 1 - _HEADING / height))
    ax.set(xlim=(0, across), ylim=(-down, 0))
    ax.set_axis_off()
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
        colours += [_COLOURS[one.tone]] * len(one.lines)
        places = corner + size * np.column_stack([one.x, one.y])
        points.append(np.column_stack([places, one.marks]))
        text = f"{_short(one.label)}\n{_short(one.reading)}"
        ax.text(corner[0] + _GAP, corner[1] + 1 - 3 * _GAP, text, size=8 * shrink, **words)
        if one.status != "ok":
            style: dict[str, Any] = words | {
                "size": 7 * shrink,
                "color": _COLOURS[one.tone],
                "style": "italic",
            }
            ax.text(corner[0] + _GAP, corner[1] + _CHART, _short(one.status_in_words), **style)
    fills = [_FILLS[tone] for tone in tones]
    ax.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="#c8cdd3", lw=0.5))
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1.3 * shrink, zorder=3))
    x, y, marks = np.vstack(points).T
    for mark, (shape, wide, colour) in _MARKS.items():
        own, edge = marks == mark, float(mark == EXCLUDED)
        ax.plot(x[own], y[own], shape, color=colour, markersize=wide * shrink, markeredgewidth=edge)
    rest = f" These are the first {most:,} of {total:,}." * (total > most)
    figure.text(0.05 / width, 1 - 0.08 / height, curves.described() + rest, size=9, **words)
    return figure
