"""Differences and ratios of a parameter between groups."""

from nlwidgets.widget.markup import Html, edit, join, menu, note, options, section, tag
from nlwidgets.widget.panels.tables import estimates_table
from nlwidgets.widget.panels.verdict import guarded
from nlwidgets.workbench.answers import contrasted, contrasted_name, grouped_parameters
from nlwidgets.workbench.bench import Workbench


def _table(bench: Workbench) -> Html:
    found = contrasted(bench)
    adjusted = found is not None and len(found) > 1
    return join(
        estimates_table(found),
        adjusted and note("P values and intervals are adjusted for the number of comparisons."),
    )


def contrasts(bench: Workbench) -> Html:
    fitted = bench.results.shown
    if fitted is None or not (names := grouped_parameters(fitted.fit)):
        return join()
    kinds = options({"difference": "differences", "ratio": "ratios"}, bench.desk.contrast_kind)
    parameters = options({name: name for name in names}, contrasted_name(bench))
    choosers = tag(
        "div.line",
        menu("Kind of contrast", kinds, edit("desk", field="contrast_kind")),
        "of",
        menu("Parameter to contrast", parameters, edit("desk", field="contrast")),
        "between groups",
    )
    return section("Contrasts", choosers, guarded(_table, bench))
