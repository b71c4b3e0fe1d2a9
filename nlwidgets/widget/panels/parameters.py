"""A row for each parameter: its meaning, start, fix and bounds, and its estimate with interval."""

import math
import re
from collections.abc import Container

import pandas as pd

from nlwidgets.errors import InputError
from nlwidgets.widget.chart import color
from nlwidgets.widget.markup import Edit, Html, button, checkbox, edit, join, menu, options, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.tables import method_name, with_interval
from nlwidgets.widget.panels.ties import (
    defined_estimates,
    is_being_tied,
    tie_field,
    tie_link,
    untie_link,
)
from nlwidgets.workbench.answers import intervals
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import FieldValues
from nlwidgets.workbench.formulas import curve_of
from nlwidgets.workbench.jobs import Stopped
from nlwidgets.workbench.numbers import in_full, percent, shown
from nlwidgets.workbench.starts import lead_group

_MOST_LISTED = 4
_MOST_IN_A_MENU = 200
_LEVELS = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99)
_LOOSE = "The data do not bound this parameter, so do not quote its estimate."


def _bound_edits(name: str) -> list[Edit]:
    return [edit("bound", name=name, side=side) for side in ("lower", "upper")]


class ParameterRows:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.state = bench, bench.state
        self.curve = curve_of(self.state.draft, self.state.x)
        self.fields = FieldValues(self.state, bench.source)
        points = bench.source.points(self.state)
        self.labels, self.are_groups_coloured = points.labels, not points.levels.keys
        self.lead = lead_group(self.state, bench.source)
        fitted = bench.results.shown
        same_model = fitted and fitted.candidate.model == self.state.draft.model
        self.fitted = fitted if same_model else None
        self.fit = self.fitted.fit if self.fitted else None
        self.coefficients = fitted.coefficients if fitted and same_model else {}
        self.limits: pd.DataFrame | None = None
        #: What stands in the place of an interval while there are no limits.
        self.lack = "…"
        try:
            self.limits = intervals(bench, fitted) if fitted and self.fit else None
        except InputError as error:
            self.lack = "cancelled" if isinstance(error, Stopped) else "not found"

    def _estimate(self, name: str, value: float, style: str | None = None) -> list[Html]:
        """The estimate and its interval, to as many digits as the interval calls for."""
        origin = self.fields.origin(self.coefficients[name])
        within = self.fields.resolutions.get(self.coefficients[name].parameter, math.inf)
        if origin is None and self.fit:
            # The resolution is that of the start, from which a loose estimate can be very far.
            spread = 4 * self.fit.se[name]
            within = max(100 * within, spread) if math.isfinite(spread) else math.inf
        estimate, interval = shown(value, origin, within), self.lack
        if self.limits is not None:
            lower, upper = self.limits.loc[name, ["lower", "upper"]]
            estimate, interval = with_interval(value, lower, upper, origin, within)
            if math.isinf(lower) or math.isinf(upper):
                return [tag("b.loose", estimate, title=_LOOSE), tag("span.soft", interval)]
        return [tag("b", estimate, style=style), tag("span.soft", interval)]

    def estimates(self, parameter: str) -> Html | None:
        if self.fit is None:
            return None
        estimates = self.fit.params.items()
        own = {n: value for n, value in estimates if self.coefficients[n].parameter == parameter}
        if list(own) == [parameter]:
            return tag("div.estimate", self._estimate(parameter, own[parameter]))
        chosen = f"{parameter}[{self.labels[self.lead or 0]}]"
        listed = [chosen] if chosen in own and len(own) > _MOST_LISTED else list(own)[:_MOST_LISTED]
        lines = []
        for name in listed:
            label = name[len(parameter) + 1 : -1]
            key = (
                f"--key:{color('group', self.labels.index(label))}"
                if label in self.labels and self.are_groups_coloured
                else None
            )
            lines += [tag("span.soft", label, title=label), *self._estimate(name, own[name], key)]
        where = " The Summary tab has all." * self.bench.shows("summary")
        rest = len(listed) < len(own) and tag(
            "span.soft.rest", f"{len(listed)} of {len(own):,}.{where}"
        )
        return tag("div.estimate.by-group", lines, rest) if lines else None

    def _bounds(self, name: str) -> Html:
        ends = self.state.draft.bounds.get(name, (None, None))
        lower, upper = (
            setting_field(
                self.bench,
                f"{sends['side'].capitalize()} bound of {name}",
                "" if end is None else in_full(end, self.fields.origin(name)),
                sends,
                "field.short",
                placeholder="no limit",
            )
            for sends, end in zip(_bound_edits(name), ends, strict=True)
        )
        return tag("div.line.limits", lower, f"≤ {name} ≤", upper)

    def _interval_heading(self) -> Html:
        if not self.state.candidates:
            return tag("span.confidence", "estimate")
        level = self.state.view.level
        levels = options({one: percent(one) for one in sorted({*_LEVELS, level})}, level)
        chooser = menu("Level", levels, edit("set_view", field="level"), "menu.small")
        method = self.fit and f"{method_name(self.fit.interval_method)} "
        return tag("label.check.confidence", "estimate,", chooser, f"{method or ''}interval")

    def heading(self) -> Html:
        chosen = None if self.lead is None else self.labels[self.lead]
        sends = edit("set_view", field="group")
        if len(self.labels) > _MOST_IN_A_MENU:
            chooser = setting_field(
                self.bench,
                "Handles move",
                chosen or "",
                sends,
                "field.small",
                placeholder="all groups",
            )
        else:
            groups = options(
                {None: "all groups", **{label: label for label in self.labels}}, chosen
            )
            chooser = menu("Handles move", groups, sends, "menu.small")
        start = tag("label.check", "start of", chooser) if len(self.labels) > 1 else "start"
        heading = tag("div.spread.soft.heading", tag("span", start), self._interval_heading())
        return join(heading, complaints(self.bench, sends))

    def _named(self, name: str) -> Html:
        meaning = re.sub(r"\bx\b", lambda _: self.state.x, self.curve.meanings.get(name, ""))
        return tag("span", tag("b", name), " ", tag("span.soft", meaning))

    def start(self, name: str) -> Html | None:
        is_held = name in self.fields.held
        is_missing = is_held and self.fields.held[name] is None
        return setting_field(
            self.bench,
            f"{'Value' if is_held else 'Start'} of {name}",
            self.fields.text(name),
            edit("type_value", name=name),
            "field.short" if is_held else "field.short.start",
            aria_invalid="true" if is_missing else None,
            placeholder="needed" if is_missing else None,
            disabled=not self.bench.shows("handles"),
        )

    def fix(self, name: str) -> Html:
        is_held = name in self.fields.held
        return checkbox("fix", is_held, edit("fix", name=name), aria_label=f"Fix {name}")

    def row(self, name: str) -> Html:
        bench, is_held = self.bench, name in self.fields.held
        is_open = bench.desk.bounds == name or any(map(bench.refusals.of, _bound_edits(name)))
        can_fix = bench.shows("fix")
        bounds = button(
            "bounded" if name in self.state.draft.bounds else "bounds",
            edit("desk", field="bounds", value=None if is_open else name),
            "link.small" if is_open or name in self.state.draft.bounds else "link.quiet.shy",
            aria_label=f"Bounds of {name}",
            aria_expanded=str(is_open).lower(),
        )
        return tag(
            "div.parameter",
            tag(
                "div.meaning.spread",
                self._named(name),
                tag("span.links", tie_link(bench, name), can_fix and not is_held and bounds),
            ),
            tag("div.line", self.start(name), can_fix and tag("span.soft", self.fix(name))),
            self.estimates(name),
            is_open and can_fix and not is_held and self._bounds(name),
            is_being_tied(bench, name) and tie_field(bench, name),
            complaints(bench, edit("type_value", name=name), *_bound_edits(name)),
            data_parameter=name,
        )

    def defined_row(self, name: str) -> Html:
        heading = tag("div.meaning.spread", self._named(name), untie_link(self.bench, name))
        estimates = self.fitted and defined_estimates(self.bench, self.fitted, name)
        return tag(
            "div.parameter", heading, tie_field(self.bench, name), estimates, data_defined=name
        )

    def every(self, only: Container[str] | None = None) -> Html:
        kinds = (self.row, self.curve.parameters), (self.defined_row, self.curve.definitions)
        return join(row(n) for row, names in kinds for n in names if only is None or n in only)


def parameters(bench: Workbench, only: Container[str] | None = None) -> Html:
    rows = ParameterRows(bench)
    stale = ".stale" if bench.results.is_stale else ""
    return join(rows.heading(), tag(f"div.parameters{stale}", rows.every(only)))
