"""The Start tab: where the start came from, what Fit does with it, and the map."""

import json
from base64 import b64encode

import numpy as np

from nlwidgets.digits import readable
from nlwidgets.spec import EFFORTS
from nlwidgets.widget.chart import png_of
from nlwidgets.widget.markup import (
    Html,
    button,
    checkbox,
    edit,
    join,
    menu,
    note,
    options,
    section,
    tag,
)
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.bench import GUESSED, Workbench
from nlwidgets.workbench.drawing import coefficients_of
from nlwidgets.workbench.rss_map import RssMap, criterion_name, mapped, mapped_names

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 8, 432, 270
_SHADES = 9
_MAGNIFIED = 5


def _shading(found: RssMap) -> str:
    """Bands of the logarithm of the criterion, darkest at the optimum."""
    from scipy.ndimage import zoom

    defined = np.isfinite(found.rss)
    logs = np.log(np.maximum(found.rss, 1e-300))
    low, high = np.quantile(logs[defined], [0, 0.9]) if defined.any() else (0, 1)
    depth = 1 - (np.where(defined, logs, high).clip(low, high) - low) / (high - low or 1)
    depth = zoom(depth, _MAGNIFIED, order=1, grid_mode=True, mode="nearest")
    pixels = np.empty((*depth.shape, 4))
    pixels[...] = 45, 125, 210, 0
    pixels[..., 3] = 20 + 215 * np.minimum(np.floor(depth * _SHADES) / (_SHADES - 1), 1)
    pixels[~defined.repeat(_MAGNIFIED, 0).repeat(_MAGNIFIED, 1)] = 128, 128, 128, 70
    return f"data:image/png;base64,{b64encode(png_of(pixels)).decode()}"


def _picture(found: RssMap, criterion: str) -> Html:
    x, y = found.x, found.y

    def across(value: float) -> float:
        return round(_LEFT + _WIDTH * (value - x.low) / (x.high - x.low), 1)

    def down(value: float) -> float:
        return round(_TOP + _HEIGHT * (y.high - value) / (y.high - y.low), 1)

    box = {"x": _LEFT, "y": _TOP, "width": _WIDTH, "height": _HEIGHT}
    steps = [(across(a), down(b)) for a, b in found.path.clip(-1e100, 1e100).tolist()]
    best = {"x": across(found.optimum[x.name]), "y": down(found.optimum[y.name]) + 6}
    spans = {axis.name: (axis.low, axis.high) for axis in (x, y)}
    picks = edit("pick_start", ranges=spans)
    bottom = _TOP + _HEIGHT
    return tag(
        "svg.map",
        tag(
            "image",
            href=_shading(found),
            preserveAspectRatio="none",
            data_pick=True,
            data_send=json.dumps(picks),
            **box,
        ),
        tag(
            "svg.route",
            tag("polyline", points=" ".join(f"{a},{b}" for a, b in steps)),
            (tag("circle", cx=a, cy=b, r=2.5) for a, b in steps[1:]),
            tag("circle.knob", cx=steps[0][0], cy=steps[0][1], r=7),
            tag("text", "★", text_anchor="middle", **best),
            viewBox=" ".join(map(str, box.values())),
            **box,
        ),
        (
            tag("text", t, x=across(at), y=bottom + 16, text_anchor="middle")
            for at, t in x.ticks().items()
        ),
        (
            tag("text", t, x=_LEFT - 6, y=down(at) + 4, text_anchor="end")
            for at, t in y.ticks().items()
        ),
        tag("text", x.name, x=_LEFT + _WIDTH / 2, y=bottom + 34, text_anchor="middle"),
        tag(
            "text",
            y.name,
            transform=f"translate(14,{_TOP + _HEIGHT / 2})rotate(-90)",
            text_anchor="middle",
        ),
        viewBox=f"0 0 {_LEFT + _WIDTH + 18} {bottom + 40}",
        role="img",
        aria_label=f"Map of the {criterion} over {x.name} and {y.name}",
    )


def _map(bench: Workbench) -> Html:
    names, x, y = mapped_names(bench)
    others = [name for name in names if name != x]
    pickers = tag(
        "div.line",
        menu("Map's y", options({n: n for n in others}, y), edit("desk", field="map_y")),
        "against",
        menu("Map's x", options({n: n for n in names}, x), edit("desk", field="map_x")),
    )
    if (found := mapped(bench, (x, y))) is None:
        return join(pickers, tag("div.map.note", "Mapping…"))
    points, criterion = bench.source.points(bench.state), criterion_name(bench.state.draft.errors)
    start, end, lowest = map(readable, found.scores)
    return join(
        pickers,
        _picture(found, criterion),
        note(
            f"The {criterion}{' of this group' * found.is_one_group} is {start} at your start, ○, "
            f"and the solver takes it to {end}. The best known, ★, is {lowest}. Stronger blue fits "
            "better, with all else held at its estimate. A click moves the start of these two.",
            points.is_sampled and f" The map is of {len(points.spanning):,} sampled rows.",
        ),
    )


def _effort(chosen: int) -> Html:
    texts = {n: f"up to {n} times as long" for n in sorted({*EFFORTS, chosen})} | {1: "as usual"}
    chooser = menu("Effort of the search", options(texts, chosen), edit("set_effort"))
    return tag("label.check", "Search", chooser)


def start_tab(bench: Workbench) -> Html:
    draft, current = bench.state.draft, bench.results.current
    ways = [bench.shows("guess") and button("Guess again", edit("guess"), disabled=not draft.start)]
    if current and not bench.results.is_stale:
        every, fixed = coefficients_of(current.fit), set(current.fit.fixed.index)
        values = {name: value for name, value in every.items() if name not in fixed}
        ways.append(button("Start from the estimates", edit("set_start", values=values)))
    origin = section(
        "Your start",
        tag("p", "You set these values." if draft.start else GUESSED),
        tag("div.line", ways),
        checkbox("Search for the best optimum too", draft.search, edit("set_search")),
        note(
            "Fit keeps the optimum that a start of your own leads to, if it is sound, and offers "
            "you any better one."
            if draft.search
            else "Fit goes downhill from the start, and nowhere else."
        ),
        draft.search and _effort(draft.effort),
    )
    chart = section(f"Map of the {criterion_name(draft.errors)}", guarded(_map, bench))
    return tag("div.columns", chart, origin)
