"""The Groups and errors tab: what differs between groups, and how the observations scatter."""

import re
from collections.abc import Mapping
from typing import Any

from nlwidgets.engine.responses import RESPONSE
from nlwidgets.widget.markup import (
    Html,
    advice,
    checkbox,
    edit,
    join,
    menu,
    note,
    options,
    section,
    tag,
)
from nlwidgets.widget.panels.contrasts import contrasts
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.widget.panels.toolbar import column_options
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.edits.scatter import label_columns, refusal
from nlwidgets.workbench.formulas import curve_of, measured_columns
from nlwidgets.workbench.specs import VARIANCE_FUNCTIONS, designs, free_parameters, variance_name
from nlwidgets.workbench.wording import for_the_page

_FAMILIES = {
    "normal": "measurements (normal)",
    "binomial": "successes of trials (binomial)",
    "poisson": "counts (Poisson)",
    "negative_binomial": "clumped counts (negative binomial)",
    "gamma": "positive and skewed (gamma)",
}
_LOSSES = {
    "squares": "count in full (least squares)",
    "huber": "count for less (Huber)",
    "bisquare": "are ignored (bisquare)",
    "absolute": "least absolute deviations",
}
_WEIGHTINGS = {"weights": "as weights", "sd": "as relative SDs", "known_sd": "as known SDs"}
_VARIANCES = {
    "constant": "constant",
    "1/y": "weights 1/y, of the fitted y",
    "1/y²": "weights 1/y², of the fitted y",
    "power": "power",
    "exponential": "exponential",
    "const_power": "constant plus power",
    "per_group": "separate",
}
_OF_SEVERAL = {"constant": "its own for each response", "pooled": "pooled: one for all responses"}
_CORRELATIONS = {
    "independent": "none",
    "ar1": "AR(1), in order",
    "car1": "AR(1), in continuous time",
    "compound": "equal (compound symmetry)",
}
#: What `conflict` calls each option, as the object of "Not with".
_IN_THE_WAY = {
    "weights": "weights",
    "sd": "SDs",
    "known_sd": "known SDs",
    "sd_x": "SDs of x",
    "variance": "this variance",
    "correlation": "a correlation",
    "family": "this kind of data",
    "loss": "a robust fit",
    "random": "random effects",
}


def _free(bench: Workbench) -> list[str]:
    return free_parameters(bench.state.draft, curve_of(bench.state.draft, bench.state.x))


def _form(*rows: Any) -> Html:
    lines = (
        [tag("span", label), tag("div.line", controls)] for label, *controls in filter(None, rows)
    )
    return tag("div.form", lines)


def _sharing(bench: Workbench) -> Html:
    draft, columns = bench.state.draft, label_columns(bench.state, bench.source)
    if not columns and not draft.groups:
        return note("No column of the data names groups.")
    first, second = (*draft.groups, None, None)[:2]
    others = column_options((name for name in columns if name != first), second, "nothing else")
    choosers = [
        menu("Group by", column_options(columns, first, "no groups"), edit("set_group")),
        first and ["and", menu("Second group column", others, edit("set_group", second=True))],
    ]
    texts = {
        "crossed": f"separate for each {' × '.join(draft.groups)}",
        "additive": f"{first} + {second}, additive",
        "first": f"separate for each {first}",
        "second": f"separate for each {second}",
        "shared": "shared by all",
    }
    ways = {way: texts[way] for way in designs(draft.groups)}
    rows = [
        (
            tag("b", name),
            menu(
                f"Sharing of {name}",
                options(ways, draft.sharing.get(name, "crossed")),
                edit("share", name=name),
            ),
        )
        for name in (_free(bench) if first else ())
    ]
    hint = None if first else note("Choose a column to give each treatment a curve of its own.")
    return join(_form(("Group by", choosers), *rows), hint)


class _Errors:
    """Controls for the fields of `Errors`. A choice that would be illegal says why."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.errors = bench, bench.state.draft.errors
        self.labels = label_columns(bench.state, bench.source)
        self.others = measured_columns(bench.state.draft)
        measured = (bench.state.y, *self.others)
        self.numbers = [name for name in bench.source.number_names if name not in measured]

    def _why_not(self, name: str, value: Any) -> str | None:
        return refusal(self.bench.state, self.bench.source, name, value)

    def _reason(self, reason: str | None, name: str) -> Html | None:
        """Beside the control for `name`: which other choice is in its way, and why."""
        if not reason:
            return None
        pair = re.match(r"`(\w+)` cannot be combined with `(\w+)`: (.*)", reason)
        if pair and name in pair.group(1, 2) and pair.group(1, 2) != ("weights", "sd_x"):
            other, cause = _IN_THE_WAY[pair[2] if pair[1] == name else pair[1]], pair[3]
            reason = cause if cause.startswith(other) else f"Not with {other}: {cause}"
        cause = re.sub(r".* cannot be combined with .*?: ", "", for_the_page(reason))
        return tag("span.soft", advice(cause[0].upper() + cause[1:]))

    def choice(self, label: str, name: str, texts: Mapping[str, str]) -> Html:
        chosen = variance_name(self.errors) if name == "variance" else getattr(self.errors, name)
        reasons = {value: self._why_not(name, value) for value in texts if value != chosen}
        common = next(iter(reasons.values())) if all(reasons.values()) else None
        causes = {value: why and why.split(": ")[-1].rstrip(".") for value, why in reasons.items()}
        items = options(texts, chosen, causes)
        chooser = menu(label, items, edit("set_errors", field=name), disabled=bool(common))
        return join(chooser, self._reason(common, name))

    def column(self, word: str, label: str, name: str, names: list[str], none: str | None) -> Html:
        items = column_options(names, getattr(self.errors, name), none)
        return tag("label.check", word, menu(label, items, edit("set_errors", field=name)))

    def switch(self, label: str, name: str) -> Html:
        return checkbox(label, getattr(self.errors, name), edit("set_errors", field=name))

    def family(self) -> list[Any]:
        errors, sends = self.errors, edit("set_errors", field="trial_count")
        text = str(errors.trial_count)
        count = setting_field(self.bench, "Number of trials", text, sends, "field.short")
        trials = self.column("out of", "Trials", "trials", self.numbers, "the same number")
        return [
            self.choice("Family", "family", _FAMILIES),
            errors.family == "binomial" and [trials, errors.trials is None and count],
            errors.family in ("binomial", "poisson")
            and self.switch("overdispersed (quasi)", "quasi"),
            complaints(self.bench, sends),
        ]

    def weights(self) -> list[Any]:
        given, x = self.errors.weights, self.bench.state.x
        reason = None if given else self._why_not("weights", x)
        sends = edit("set_errors", field="weights")
        points = self.bench.source.points(self.bench.state)
        is_positive = points.origins[x] is None and (points.variables[x][points.counted] > 0).all()
        hint = f"a column, or 1/{x}" if is_positive else "a column, or a formula of columns"
        return [
            setting_field(
                self.bench, "Weights", given or "", sends, placeholder=hint, disabled=bool(reason)
            ),
            self._reason(reason, "weights")
            or self.choice("Weights are read", "weighting", _WEIGHTINGS),
            complaints(self.bench, sends),
        ]

    def sd_x(self) -> list[Any]:
        given, sends = self.errors.sd_x, edit("set_errors", field="sd_x")
        reason = None if given else self._why_not("sd_x", "1")
        hint = "a column, or one number"
        box = setting_field(
            self.bench, "SDs of x", given or "", sends, placeholder=hint, disabled=bool(reason)
        )
        return [box, self._reason(reason, "sd_x"), complaints(self.bench, sends)]

    def variance(self) -> list[Any]:
        kind = self.errors.variance
        of = self.column("of", "Variance follows", "variance_of", self.numbers, "the fitted value")
        none = None if kind == "per_group" else "all rows"
        strata = [*self.labels, *[RESPONSE] * bool(self.others and kind != "per_group")]
        by = self.column("for", "Variance strata", "variance_by", strata, none)
        kinds = {**_VARIANCES, **_OF_SEVERAL} if self.others or kind == "pooled" else _VARIANCES
        kinds = {name: kinds[name] for name in (*_OF_SEVERAL, *kinds) if name in kinds}
        power, sends = self.errors.power, edit("set_errors", field="power")
        text = "" if power is None else f"{power:.15g}"
        fixing = setting_field(
            self.bench, "Power of the SD", text, sends, "field.short", placeholder="free"
        )
        has_strata = power is None and bool(strata or self.errors.variance_by)
        return [
            self.choice("Variance", "variance", kinds),
            kind in VARIANCE_FUNCTIONS and of,
            kind == "power" and tag("label.check", "power", fixing),
            kind not in _OF_SEVERAL and has_strata and by,
            complaints(self.bench, sends),
        ]

    def correlation(self) -> list[Any]:
        kind, x = self.errors.correlation, self.bench.state.x
        none = None if kind == "compound" else "one series"
        times = [name for name in self.numbers if name != x]
        return [
            self.choice("Correlation", "correlation", _CORRELATIONS),
            kind != "independent"
            and self.column("within", "Correlated within", "within", self.labels, none),
            kind in ("ar1", "car1") and self.column("along", "Correlated along", "time", times, x),
        ]

    def random(self) -> list[Any]:
        chosen, free = self.errors.random, _free(self.bench)
        reason = None if chosen else self._why_not("random", free[:1])
        boxes = (
            checkbox(
                name,
                name in chosen,
                edit("set_random", name=name),
                aria_label=f"Random {name}",
                disabled=bool(reason),
            )
            for name in free
        )
        return [
            boxes,
            self._reason(reason, "random"),
            bool(chosen) and self.column("for each", "Unit", "unit", self.labels, None),
            len(chosen) > 1 and self.switch("correlated", "correlated"),
        ]


def groups_tab(bench: Workbench) -> Html:
    errors = _Errors(bench)
    scatter = _form(
        ("The data are", errors.family()),
        ("Outliers", errors.choice("Loss", "loss", _LOSSES)),
        ("Weights", errors.weights()),
        ("SDs of x", errors.sd_x()),
        ("Variance", errors.variance()),
        ("Correlation", errors.correlation()),
        ("Random effects", errors.random()),
    )
    return join(
        tag("div.columns", section("Groups", _sharing(bench)), section("Errors", scatter)),
        not bench.state.is_overview and guarded(contrasts, bench),
    )
