"""The checks of a fit's assumptions, for reading."""

import pandas as pd

from nlwidgets.engine.responses import RESPONSE
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.diagnostics.diagnosis import Diagnosis, to_check
from nlwidgets.report.document import Document, Grid, Paragraph, Printable, number, p_text


class Diagnostics(Printable, Diagnosis):
    """The checks of a fit's assumptions: see `table`, `verdict`, `passed` and `failed`."""

    def document(self) -> Document:
        table = self.table
        shown = pd.DataFrame(
            {
                **table.filter([RESPONSE]),
                "status": table["status"],
                "test": table["test"],
                "statistic": [number(v, 3) if v == v else "" for v in table["statistic"]],
                "P": [p_text(p) if p == p else "" for p in table["p"]],
                "Holm P": [p_text(p) if p == p else "" for p in table["p_holm"]],
            }
        ).rename(lambda name: name.replace("_", " "))
        tone = "warning" if self.failed else "notice" if self.trust.doubts else "good"
        rule = (
            f"A check fails when its P after Holm's adjustment is below {self.alpha:g}, so a "
            "correct model seldom fails any. Look at `plot_diagnostics()` too."
        )
        tones = table["status"].map({"failed": "warning", "caution": "notice"}).fillna("")
        remarks = list(map(Paragraph, table["verdict"], tones))
        grid = Grid(shown.rename_axis(None), (RESPONSE, "status", "test"), remarks=remarks)
        return Document(
            "Diagnostics", [Paragraph(self.verdict, tone), grid, Paragraph(rule, "quiet")]
        )


def diagnostics(analysis: Analysis, alpha: float = 0.05) -> Diagnostics:
    alpha = checked_level(alpha, "alpha", 0.05)
    return analysis.cached(
        ("diagnostics", alpha),
        lambda: Diagnostics(analysis.trust, to_check(analysis.trust, analysis.residuals), alpha),
    )
