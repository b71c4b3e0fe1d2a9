"""Legends, which also carry a figure's remarks. They go below it where they would hide data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from nlwidgets.report.canvas import Own, as_label, setting, type_of, write
from nlwidgets.report.files import measuring

Keys = list[tuple[Any, str]]
_MOST_COLUMNS = 6


def remark(words: str) -> tuple[Line2D, str]:
    """An entry that has no mark."""
    return Line2D([], [], ls="", gid="remark"), words


def keys_in(ax: Axes) -> Keys:
    """Those of its legend, and of whatever else has a label."""
    box, labelled = ax.get_legend(), zip(*ax.get_legend_handles_labels(), strict=True)
    found: Keys = [(handle, Own(words)) for handle, words in labelled]
    for handle, text in zip(box.legend_handles, box.get_texts(), strict=True) if box else ():
        found.append((handle, (Own if text.get_parse_math() else str)(text.get_text())))
    return [key for key in found if key[0] is not None]


def _is_remark(entry: tuple[Any, str]) -> bool:
    return isinstance(entry[0], Line2D) and entry[0].get_gid() == "remark"


def _in_order(entries: Keys) -> Keys:
    """Of equal entries the last is kept, so that a band that two fits share follows them both."""
    last = {as_label(words): at for at, (_, words) in enumerate(entries)}
    return sorted((entries[at] for at in sorted(last.values())), key=_is_remark)


def _box(owner: Axes | Figure, entries: Keys, title: str, points: float, **place: Any) -> Legend:
    size = setting("legend.fontsize", 0.88 * points)
    style = {
        "title": "x" * bool(title),
        "frameon": setting("legend.frameon", False),
        "fontsize": size,
        "title_fontsize": setting("legend.title_fontsize", size),
        "labelspacing": setting("legend.labelspacing", 0.3),
        "handlelength": setting("legend.handlelength", 2.6),
        "columnspacing": setting("legend.columnspacing", 1.2),
        "alignment": "left",
    }
    # A label that begins with an underscore would be dropped, so the words go in afterwards.
    box = owner.legend([key for key, _ in entries], ["x"] * len(entries), **style, **place)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        write(text, words, False)
    write(box.get_title(), title, False)
    return box


def legend_inside(ax: Axes, entries: Keys, title: str = "") -> None:
    """Where it covers least."""
    if entries:
        _box(ax, _in_order(entries), title, type_of(ax))


def _arrangements(series: Keys, others: Keys) -> list[tuple[Keys, int]]:
    """Entries and their number of columns, the lowest first.

    The series fill columns of their own, and the remarks stay together in one.
    """
    remarks = list(filter(_is_remark, others))
    marks, found = others[: len(others) - len(remarks)], []
    for rows in range(max(len(remarks), 1), len(series) + len(others)):
        if rows < len(series) < _MOST_COLUMNS and len(series) % rows:
            continue
        for blocks in ([series, others], [series, marks, remarks]):
            entries = [one for own in blocks for one in own + [remark("")] * (-len(own) % rows)]
            is_together = len(blocks[-1]) <= rows or not remarks
            if is_together and 1 < (columns := len(entries) // rows) <= _MOST_COLUMNS:
                found.append((entries, columns))
    return [*found, (series + others, 1)]


def legend_below(
    figure: Figure, ax: Axes | None, series: Keys, others: Keys, title: str, may_grow: bool
) -> None:
    """Below one Axes, or below all. It has as many columns as there is room for."""
    if not (series or others):
        return
    owner, points = ax or figure, type_of(ax or figure.axes[0])
    place: dict[str, Any] = {"loc": "outside lower center"}
    with measuring():
        if ax is not None:
            taken = ax.xaxis.get_tightbbox() or ax.bbox
            drop = (taken.y0 - ax.bbox.y0) / figure.dpi
            lowered = ax.transAxes + ScaledTranslation(0, drop, figure.dpi_scale_trans)
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": lowered}
        for entries, columns in _arrangements(series, _in_order(others)):
            box = _box(owner, entries, title, points, ncols=columns, **place)
            width, height = box.get_window_extent().size
            if width < owner.bbox.width or columns == 1:
                figure.set_figheight(figure.get_figheight() + may_grow * height / figure.dpi)
                return
            box.remove()


def is_covered(ax: Axes) -> bool:
    """Whether the legend, in the best place that there is, hides any of the points or curves."""
    if (legend := ax.get_legend()) is None:
        return False
    with measuring():
        box = legend.get_window_extent()
    places = (line.get_transform().transform(np.asarray(line.get_xydata())) for line in ax.lines)
    return bool(box.width > ax.bbox.width or any(map(box.count_contains, places)))
