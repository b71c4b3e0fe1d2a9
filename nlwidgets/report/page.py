"""The report: one HTML file that loads nothing and runs nothing."""

import re
from base64 import b64encode
from collections.abc import Mapping
from html import escape

import pandas as pd
from matplotlib.figure import Figure

from nlwidgets.inference.analysis import Analysis
from nlwidgets.report.check_plots import plot_diagnostics
from nlwidgets.report.diagnostics import diagnostics
from nlwidgets.report.document import Block, Document, Grid, Paragraph, number, p_text
from nlwidgets.report.files import as_file
from nlwidgets.report.methods import methods
from nlwidgets.report.summary import flag_blocks, summary

_STYLE = """
body { max-width: 58em; margin: 2em auto; padding: 0 1em; color: #1f2328; background: #fff;
  font: 15px/1.5 system-ui, sans-serif; }
h1 { font-size: 1.5em; overflow-wrap: anywhere; }
h2 { margin: 1.8em 0 .4em; font-size: 1.15em; border-bottom: 1px solid #d0d7de;
  break-after: avoid; }
table { font-size: 82% !important; }
code { overflow-wrap: anywhere; }
img { display: block; max-width: 100%; margin: 1em 0; }
.equation { padding: .6em 0; overflow-x: auto; font-size: 1.25em; }
pre { padding: 1em; background: #f5f6f8; font-size: 85%; white-space: pre-wrap; }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
#: The note on how an ambiguous number was read, which quotes that number.
_QUOTES_A_VALUE = re.compile(r"` was read as -?\d")


def _image(figure: Figure, description: str) -> str:
    """Its text is left to the browser, which has fonts for every script."""
    source = f"data:image/svg+xml;base64,{b64encode(as_file(figure, 'svg', 150)).decode()}"
    return f'<img alt="{description}" src="{source}">'


def _html(*blocks: Block) -> str:
    return Document("", blocks)._repr_html_()


def _estimates(analysis: Analysis, level: float, embed_data: bool) -> str:
    """The summary without its flags, which lead the page, and with every coefficient."""
    rows = analysis.solution.problem.rows
    notes = () if embed_data else filter(_QUOTES_A_VALUE.search, rows.notes)
    left_out = [*flag_blocks(analysis), *(Paragraph(note, "notice") for note in notes)]
    return _html(*(b for b in summary(analysis, level, None, True).blocks if b not in left_out))


def _comparison(table: pd.DataFrame) -> str:
    criterion = table.attrs["criterion"]
    label = {"aic": "AIC", "aicc": "AICc"}[criterion]
    chance = table["p_f"].fillna(table["p_lrt"])
    columns = {
        "parameters": table["parameters"],
        "RMSE": table["rmse"],
        label: [number(value, 5) for value in table[criterion]],
        f"Δ{label}": [number(round(value, 1)) for value in table[f"delta_{criterion}"]],
        "weight": [number(round(value, 2)) for value in table["weight"]],
        "tested against": table["against"].fillna(""),
        "P": ["" if pd.isna(p) else p_text(p) for p in chance],
        "flags": table["flags"],
        "note": table["note"],
    }
    shown = pd.DataFrame(columns, table.index)
    shown = shown.loc[:, [any(cell not in ("", ()) for cell in shown[name]) for name in shown]]
    notes = (Paragraph(note, "quiet") for note in table.attrs["notes"])
    return _html(Grid(shown, ("tested against", "flags", "note"), every_row=True), *notes)


def _table(table: pd.DataFrame, embed_data: bool) -> str:
    """The readings of samples or standards are data."""
    shown = table if embed_data else table.drop(columns="reading", errors="ignore")
    return _html(Grid(shown, ("status", "note", "unit"), every_row=True))


def report(
    analysis: Analysis,
    comparison: pd.DataFrame | None,
    code: str,
    figure: Figure,
    tables: Mapping[str, pd.DataFrame],
    *,
    title: str,
    embed_data: bool,
    level: float,
    notice: str,
) -> str:
    equation = analysis.curve.typeset(*analysis.solution.problem.responses.trees)
    checks = diagnostics(analysis)
    sections = {
        "Estimates": _estimates(analysis, level, embed_data),
        **{heading: _table(table, embed_data) for heading, table in tables.items()},
        "Comparison": "" if comparison is None else _comparison(comparison),
        "Diagnostics": _html(*checks.document().blocks)
        + _image(plot_diagnostics(checks), "Plots of the residuals"),
        "Methods": _html(Paragraph(methods(analysis, comparison, level))),
        "Code": f"<details><summary>Show the cell</summary><pre>{escape(code)}</pre></details>",
    }
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f"<h1>{escape(title)}</h1>",
        _html(*[Paragraph(notice, "warning")] * bool(notice), *flag_blocks(analysis)),
        f'<div class="equation">{equation}</div>',
        _image(figure, "The data and the fitted curve"),
        *(f"<h2>{heading}</h2>\n{body}" for heading, body in sections.items() if body),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)
