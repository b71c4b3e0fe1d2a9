"""The Summary tab: the fit's own summary."""

from nlwidgets.widget.markup import Html, note, tag
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench


def summary_tab(bench: Workbench) -> Html:
    page = bench.results.of(on_show(bench), "Summarising", lambda fit: fit.summary()._repr_html_())
    return note("Summarising…") if page is None else tag("div.result.document", Html(page))
