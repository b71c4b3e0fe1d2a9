"""A row for each parameter: its meaning, start, fix and bounds, and its estimate with interval."""

import math
import re
from contextlib import suppress

import pandas as pd

from nlwidgets.engine.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.widget.chart import color
from nlwidgets.widget.markup import Html, button, checkbox, edit, field, join, menu, options, tag
from nlwidgets.widget.panels.tables import with_interval
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.parameters import origin_of
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.numbers import shown
from nlwidgets.workbench.specs import held_values
from nlwidgets.workbench.starts import lead_group

_MOST_LISTED = 4
_MOST_IN_A_MENU = 200


class _Rows:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.state, self.source = bench, bench.state, bench.source
        self.curve = curve_of(self.state.draft, self.state.x)
        self.held = held_values(self.state.draft, self.curve)
        points = self.source.points(self.state)
        xs = points.variables[self.state.x][points.sample]
        self.labels, self.span = points.labels, float(xs.max() - xs.min()) if len(xs) else 0.0
        self.lead = lead_group(self.state, self.source)
        self.values = dict(self.held)
        with suppress(InputError):
            start = self.source.start(self.state)
            self.values |= self.source.curves(self.state).values_in(self.lead or 0, start)
        fitted = bench.results.shown
        same_model = fitted and fitted.candidate.model == self.state.draft.model
        self.fit = fitted.fit if fitted and same_model else None
        self.limits: pd.DataFrame | None = None
        if fitted and self.fit:
            try:
                self.limits = bench.results.of(fitted, "Finding intervals", lambda f: f.conf_int())
            except InputError:
                self.limits = pd.DataFrame(math.nan, self.fit.params.index, ["lower", "upper"])

    def _text(self, name: str, value: float | None) -> str:
        """For a field. A date has its time of day only where the data span less than a month."""
        origin = origin_of(self.state, self.source, name)
        within = self.span / 30 if origin is not None else math.inf
        return "" if value is None else shown(value, origin, within)

    def _estimate(self, name: str, value: float, style: str | None = None) -> list[Html]:
        """The estimate and its interval, to as many digits as the interval calls for."""
        origin = origin_of(self.state, self.source, name)
        if self.limits is None:
            return [tag("b", shown(value, origin), style=style), tag("span.soft", "…")]
        lower, upper = self.limits.loc[name, ["lower", "upper"]]
        estimate, interval = with_interval(value, lower, upper, origin)
        return [tag("b", estimate, style=style), tag("span.soft", interval)]

    def _estimates(self, parameter: str) -> Html | None:
        if self.fit is None:
            return None
        own = {n: value for n, value in self.fit.params.items() if bare(n) == parameter}
        if list(own) == [parameter]:
            return tag("div.estimate", self._estimate(parameter, own[parameter]))
        chosen = f"{parameter}[{self.labels[self.lead or 0]}]"
        listed = [chosen] if chosen in own and len(own) > _MOST_LISTED else list(own)[:_MOST_LISTED]
        lines = []
        for name in listed:
            label = name[len(parameter) + 1 : -1]
            key = (
                f"--key:{color('group', self.labels.index(label))}"
                if label in self.labels
                else None
            )
            lines += [tag("span.soft", label, title=label), *self._estimate(name, own[name], key)]
        hint = (
            f"{len(listed)} of {len(own)}. The Summary tab has all."
            if len(listed) < len(own)
            else None
        )
        return tag("div.estimate.by-group", lines, title=hint) if lines else None

    def _bounds(self, name: str) -> Html:
        ends = self.state.draft.bounds.get(name, (None, None))
        lower, upper = (
            field(
                f"{side.capitalize()} bound of {name}",
                self._text(name, end),
                edit("bound", name=name, side=side),
                "field.short",
                placeholder="no limit",
            )
            for side, end in zip(("lower", "upper"), ends, strict=True)
        )
        return tag("div.line.limits", lower, f"≤ {name} ≤", upper)

    def heading(self) -> Html:
        chosen = None if self.lead is None else self.labels[self.lead]
        sends = edit("set_view", field="group")
        if len(self.labels) > _MOST_IN_A_MENU:
            chooser = field(
                "Handles move", chosen or "", sends, "field.small", placeholder="all groups"
            )
        else:
            groups = options(
                {None: "all groups", **{label: label for label in self.labels}}, chosen
            )
            chooser = menu("Handles move", groups, sends, "menu.small")
        start = tag("label.check", "start of", chooser) if len(self.labels) > 1 else "start"
        return tag("div.spread.soft", tag("span", start), tag("span", "estimate, 95% interval"))

    def row(self, name: str) -> Html:
        bench, is_held = self.bench, name in self.held
        meaning = re.sub(r"\bx\b", lambda _: self.state.x, self.curve.meanings.get(name, ""))
        is_missing = is_held and self.held[name] is None
        is_open = bench.desk.bounds == name
        can_fix = bench.shows("fix")
        bounds = button(
            "bounded" if name in self.state.draft.bounds else "bounds",
            edit("desk", field="bounds", value=None if is_open else name),
            "link.small" if is_open or name in self.state.draft.bounds else "link.quiet.shy",
            aria_label=f"Bounds of {name}",
            aria_expanded=str(is_open).lower(),
        )
        start = field(
            f"{'Value' if is_held else 'Start'} of {name}",
            self._text(name, self.values.get(name)),
            edit("type_value", name=name),
            "field.short" if is_held else "field.short.start",
            aria_invalid="true" if is_missing else None,
            placeholder="needed" if is_missing else None,
            disabled=not bench.shows("handles"),
        )
        fix = checkbox("fix", is_held, edit("fix", name=name), aria_label=f"Fix {name}")
        return tag(
            "div.parameter",
            tag(
                "div.meaning.spread",
                tag("span", tag("b", name), " ", tag("span.soft", meaning)),
                can_fix and not is_held and bounds,
            ),
            tag("div.line", start, can_fix and tag("span.soft", fix)),
            self._estimates(name),
            is_open and can_fix and not is_held and self._bounds(name),
            data_parameter=name,
        )


def parameters(bench: Workbench) -> Html:
    rows = _Rows(bench)
    stale = ".stale" if bench.results.is_stale else ""
    return join(rows.heading(), tag(f"div.parameters{stale}", map(rows.row, rows.curve.parameters)))
