"""Differences and ratios of a parameter between groups."""

from nlwidgets.widget.markup import Html, edit, join, menu, note, options, section, tag
from nlwidgets.widget.panels.tables import days_note, estimates_table
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.answers import (
    MOST_CONTRASTED,
    contrast_factors,
    contrast_reference,
    contrasted,
    contrasted_groups,
    contrasted_name,
    grouped_parameters,
    on_show,
)
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import origin_of


def _table(bench: Workbench) -> Html:
    found = contrasted(bench)
    origin = origin_of(bench.state, bench.source, contrasted_name(bench), on_show(bench).candidate)
    adjusted = found is not None and len(found) > 1
    return join(
        estimates_table(found),
        origin is not None and days_note(origin),
        adjusted and note("P values and intervals are adjusted for the number of comparisons."),
    )


def _between(bench: Workbench) -> Html:
    desk, factors = bench.desk, contrast_factors(bench)
    if len(factors) < 2:
        return tag("span", "groups")
    chosen = desk.contrast_factor if desk.contrast_factor in factors else None
    levels = options({None: "all groups", **{f: f"levels of {f}" for f in factors}}, chosen)
    other = next(factor for factor in factors if factor != chosen)
    ways = options(
        {False: f"averaged over {other}", True: f"within each {other}"}, desk.contrast_within
    )
    return join(
        menu("Groups to contrast", levels, edit("desk", field="contrast_factor")),
        chosen and menu("The other factor", ways, edit("desk", field="contrast_within")),
    )


def _against(bench: Workbench) -> Html | None:
    if len(groups := contrasted_groups(bench)) < 3:
        return None
    pairs = {None: "in all pairs"} if len(groups) <= MOST_CONTRASTED else {}
    choices = options(
        pairs | {one: f"each against {one}" for one in groups}, contrast_reference(bench)
    )
    return menu("Group to compare with", choices, edit("desk", field="contrast_reference"))


def contrasts(bench: Workbench) -> Html:
    fitted = bench.results.shown
    if fitted is None or not (names := grouped_parameters(fitted)):
        return join()
    kinds = options({"difference": "differences", "ratio": "ratios"}, bench.desk.contrast_kind)
    parameters = options({name: name for name in names}, contrasted_name(bench))
    choosers = tag(
        "div.line",
        menu("Kind of contrast", kinds, edit("desk", field="contrast_kind")),
        "of",
        menu("Parameter to contrast", parameters, edit("desk", field="contrast")),
        "between",
        _between(bench),
        _against(bench),
    )
    return section("Contrasts", choosers, guarded(_table, bench))
