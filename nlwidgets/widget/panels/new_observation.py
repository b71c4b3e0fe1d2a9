"""The fields for what a prediction interval needs to know of a new observation."""

from nlwidgets.inference.prediction.bands import scatter_settings
from nlwidgets.widget.markup import Html, edit, join, tag
from nlwidgets.widget.panels.fields import complaints, setting_field
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import in_full


def new_observation(bench: Workbench, place: str) -> Html:
    """`place` tells the fields beside the chart from the same ones in a tab."""
    fitted, view = bench.results.shown, bench.state.view
    if fitted is None or view.band != "prediction":
        return join()
    problem, fields = fitted.fit.solution.problem, []
    for name in scatter_settings(problem):
        sends, at = edit("hold", name=name), view.held.get(name)
        text = "" if at is None else in_full(at, problem.rows.origins.get(name))
        box = setting_field(bench, f"New {name}, {place}", text, sends, "field.short")
        fields += [tag("label.check", f"new observation's {name} =", box), complaints(bench, sends)]
    return join(fields)
