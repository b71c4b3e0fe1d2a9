"""The Summary tab: the fit's own summary."""

from dataclasses import replace

from nlwidgets.api.result import Fit
from nlwidgets.report.document import Paragraph
from nlwidgets.widget.markup import Html, note, tag
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.wording import for_the_page


def summary_tab(bench: Workbench) -> Html:
    level = bench.state.view.level

    def written(fit: Fit) -> str:
        summary = fit.summary(level, every_row=True)
        blocks = [
            replace(block, text=for_the_page(block.text)) if isinstance(block, Paragraph) else block
            for block in summary.blocks
        ]
        return replace(summary, blocks=blocks)._repr_html_()

    page = bench.results.of(on_show(bench), "Summarising", written, level)
    return note("Summarising…") if page is None else tag("div.result.document", Html(page))
