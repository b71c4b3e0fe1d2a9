"""The Residuals tab: each check with its verdict. Its figures are widgets of their own."""

from typing import Any

from nlwidgets.engine.responses import RESPONSE
from nlwidgets.widget.markup import Html, advice, button, note, table, tag
from nlwidgets.widget.panels.tables import p_value
from nlwidgets.widget.panels.verdict import sign
from nlwidgets.workbench.answers import on_show
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.verdict import remedies
from nlwidgets.workbench.wording import for_the_page

_TONES = {"ok": "good", "caution": "warning", "failed": "error"}


def _row(bench: Workbench, fitted: Fitted, check: Any) -> list[Any]:
    is_bad = check.status in ("caution", "failed")
    steps = remedies(check.Index, fitted, bench) if is_bad and not bench.results.is_stale else ()
    links = [[" ", button(s.label, s.message, "link")] for s in steps if bench.allows(s.message)]
    text, of = advice(check.verdict), getattr(check, RESPONSE, "")
    name = check.Index.replace("_", " ") + f", {of}" * bool(of)
    return [
        tag("span.check", sign(_TONES.get(check.status, "")), name),
        tag("span.soft" if check.status == "untested" else "span", text, links),
        tag("span.check", p_value(check.p_holm)),
    ]


def residuals_tab(bench: Workbench) -> Html:
    fitted = on_show(bench)
    if not bench.shows("verdict"):
        return note("Sound residuals form an even band about zero, and follow the normal line.")
    if (checks := bench.results.diagnostics(fitted)) is None:
        return note("Checking the residuals…")
    rows = [_row(bench, fitted, check) for check in checks.table.itertuples()]
    header = ["check", "verdict", tag("span.check", "adjusted P")]
    data = checks.table.assign(verdict=checks.table["verdict"].map(for_the_page))
    return table(header, rows, "wordy.result", data, "checks")
