"""Suggested models, each previewed on the user's own data."""

import numpy as np

from nlwidgets.api.suggesting import ADVICE
from nlwidgets.arrays import Array, broken_at_poles
from nlwidgets.errors import counted
from nlwidgets.library.registry import FAMILIES
from nlwidgets.library.registry import models as library
from nlwidgets.widget.chart import color
from nlwidgets.widget.markup import Html, button, edit, join, menu, note, options, tag
from nlwidgets.workbench.axes import Axis, axis_for
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.suggesting import Suggestion, second_columns, suggested

_WIDTH, _HEIGHT = 132, 72
_CURVE_POINTS, _MOST_DOTS = 67, 150


def _pixels(axis: Axis, values: Array, size: int) -> Array:
    return (size * (axis.place(values) - axis.low) / (axis.high - axis.low)).clip(-size, 2 * size)


def _trace(across: Array, up: Array) -> str:
    """A path that is broken wherever the curve is undefined."""
    stretches = np.ma.clump_unmasked(np.ma.masked_invalid(up))
    return "".join("M" + " ".join(_pairs(across[one], up[one])) for one in stretches)


def _pairs(across: Array, up: Array) -> list[str]:
    seen = np.isfinite(across + up)
    return [f"{x:.1f},{_HEIGHT - y:.1f}" for x, y in zip(across[seen], up[seen], strict=True)]


def _card(one: Suggestion, bench: Workbench, x: Axis, y: Axis, dots: Html, is_final: bool) -> Html:
    across = np.linspace(0, _WIDTH, _CURVE_POINTS)
    curves = [
        tag(
            "path.trace",
            d=_trace(across, _pixels(y, broken_at_poles(heights), _HEIGHT)),
            style=f"stroke:{color('group', group)}",
        )
        for group, heights in enumerate(one.heights(bench.state, bench.source, x, _CURVE_POINTS))
    ]
    best = "best, or tied with it" if is_final else "best so far"
    rank = best if one.tied else f"ΔAICc {one.delta_aicc:.1f}"
    model = one.candidate.model
    return button(
        [
            tag("svg.preview", dots, curves, width=_WIDTH, height=_HEIGHT, aria_hidden="true"),
            tag("span", library[one.model].title),
            tag("span.soft", f"{counted(one.parameters, 'parameter')}"),
            tag("span.problem", "⚠ ", one.flags.replace("_", " "))
            if one.flags
            else tag("span.soft", rank),
        ],
        edit("set_model", value=model, refit=bench.shows("fit") and not bench.fit_lock(bench)),
        "card.suggested",
        title=library[one.model].formula,
        aria_pressed=str(model == bench.state.draft.model).lower(),
    )


def suggestions(bench: Workbench) -> Html:
    closing = button("Close", edit("desk", field="suggest", value=False), "link")
    families = options({"": "the whole library", **FAMILIES}, bench.desk.family)
    among = menu("Suggest from", families, edit("desk", field="family"))
    if second_columns(bench.state):
        among = tag("span", "the models that take a second column")
    title = tag("div.line", tag("h4", "Suggested for your data"), "from", among)
    heading = tag("div.spread", title, closing)
    found, is_complete = suggested(bench)
    if not found:
        return join(heading, note("Fitting the library's models…"))
    state, points = bench.state, bench.source.points(bench.state)
    rows = points.of_response(0, points.counted)
    rows = rows[:: len(rows) // _MOST_DOTS + 1]
    across, up = points.variables[state.x][rows], points.y[rows]
    x = axis_for(state.x, across, log=state.view.log_x)
    y = axis_for(state.y, up, log=state.view.log_y, features=())
    spots = _pairs(_pixels(x, across, _WIDTH), _pixels(y, up, _HEIGHT))
    dots = tag("path.spots", d="".join(f"M{spot}h0" for spot in spots))
    sampled = f" They were ranked on {len(points.spanning):,} sampled rows." * points.is_sampled
    return join(
        heading,
        tag("div.gallery", (_card(one, bench, x, y, dots, is_complete) for one in found)),
        note(ADVICE, sampled) if is_complete else note("More models are being fitted…"),
    )
