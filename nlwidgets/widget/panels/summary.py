"""The Summary tab: the fit's own summary."""

from dataclasses import replace

import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.report.document import Paragraph
from nlwidgets.widget.markup import Html, note, tag, with_sheet
from nlwidgets.widget.panels.plate_table import plate_table
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.wording import for_the_page


def _estimates(fit: Fit, level: float) -> pd.DataFrame:
    """The parameters, and then what the formula defines."""
    tables = [fit.tidy(level)]
    for name in fit.curve.quantities:
        table = fit.derive(name, level)
        labels = [name] if len(table) == 1 else [f"{name}[{group}]" for group in table.index]
        tables.append(table.set_axis(labels))
    return pd.concat(tables).rename_axis("parameter")


def summary_tab(bench: Workbench) -> Html:
    if bench.state.is_overview:
        return plate_table(bench)
    level = bench.state.view.level

    def written(fit: Fit) -> tuple[str, pd.DataFrame, pd.DataFrame]:
        summary = fit.summary(level, every_row=True)
        blocks = [
            replace(block, text=for_the_page(block.text)) if isinstance(block, Paragraph) else block
            for block in summary.blocks
        ]
        return replace(summary, blocks=blocks)._repr_html_(), _estimates(fit, level), fit.glance()

    if (found := bench.results.of(on_show(bench), "Summarising", written, level)) is None:
        return note("Summarising…")
    page, estimates, statistics = found
    estimated = with_sheet(tag("div.result.document", Html(page)), estimates, "estimates")
    return with_sheet(estimated, statistics, "statistics")
