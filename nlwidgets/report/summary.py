"""A fit for reading: what is wrong with it first, then the estimates, then how it was made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import counted, listing
from nlwidgets.formula.derive import linear_parameters
from nlwidgets.formula.features import location_parameters
from nlwidgets.formula.text import to_text
from nlwidgets.inference.diagnostics import goodness
from nlwidgets.inference.flag import NOTICES
from nlwidgets.inference.intervals.limits import can_profile
from nlwidgets.inference.prediction.transforms import measured_column, original_scale
from nlwidgets.report.document import (
    MOST_ROWS,
    Block,
    Document,
    Facts,
    Grid,
    Paragraph,
    number,
    p_text,
)
from nlwidgets.report.settings import error_settings, fixed_text, settings

if TYPE_CHECKING:
    from nlwidgets.api.assessment import Assessment

METHOD_NAMES = {
    "profile": "profile likelihood",
    "wald": "Wald",
    "bootstrap": "bootstrap percentile",
}
_MOST_LISTED = 12


def flag_blocks(fit: "Assessment") -> list[Block]:
    flags = sorted(fit.flags, key=lambda flag: flag.code in NOTICES)
    return [
        Paragraph(f"{flag.code}: {flag.message}", "notice" if flag.code in NOTICES else "warning")
        for flag in flags
    ]


def _date_after(days: float, origin: pd.Timestamp, span: float) -> str:
    """To the minute where the data span only a few days."""
    if not abs(days) < 1e5:
        return "–"
    date = origin.tz_localize(None).as_unit("s") + pd.Timedelta(seconds=round(days * 86_400))
    return f"{date.round('min'):%Y-%m-%d %H:%M}" if span < 10 else f"{date.round('D'):%Y-%m-%d}"


def _digits(estimate: float, se: float) -> int:
    """Enough to show the first two digits of the standard error."""
    sharpness = abs(estimate) / se if se > 0 else 1.0
    return int(np.clip(np.ceil(np.log10(sharpness + 1)) + 2, 4, 8))


def _dates(fit: "Assessment", table: pd.DataFrame, every_row: bool) -> list[str]:
    problem, texts = fit.solution.problem, [""] * len(table)
    shown = table.filter(["estimate", "lower", "upper"]).iloc[: None if every_row else MOST_ROWS]
    for x in set(fit.origins).intersection(problem.variables):
        places, span = location_parameters(fit.curve.tree, x), np.ptp(problem.variables[x])
        for at, (name, *row) in enumerate(shown.itertuples(name=None)):
            if bare(name) in places and "[+" not in name:
                day, *limits = (_date_after(days, fit.origins[x], span) for days in row)
                texts[at] = f"{day} ({' to '.join(limits)})" if limits else day
    return texts


def estimates_grid(fit: "Assessment", table: pd.DataFrame, every_row: bool = False) -> Grid:
    """From any of the columns of `tidy`."""
    shown = table.rename_axis(None).astype(object)
    digits = list(map(_digits, table["estimate"], table["se"]))
    for name in {"estimate", "lower", "upper"}.intersection(table.columns):
        shown[name] = list(map(number, table[name], digits))
    if "p" in table:
        shown["p"] = list(map(p_text, table["p"]))
        shown["statistic"] = [number(value, 3) for value in table["statistic"]]
    meanings = [fit.curve.meanings.get(bare(name), "") for name in table.index]
    meanings = [
        now * (now != before) for before, now in zip(["", *meanings], meanings, strict=False)
    ]
    for name, texts in {"date": _dates(fit, table, every_row), "meaning": meanings}.items():
        if any(texts):
            shown[name] = texts
    headers = {"se": "SE", "p": "P", "statistic": "z" if fit.solution.scale_is_known else "t"}
    shown = shown.rename(columns=headers | {"vif": "VIF"})
    return Grid(shown, ("date", "meaning"), "fit.tidy()", every_row=every_row)


def _listed(values: dict[str, float]) -> str:
    texts = [f"{name} {number(value)}" for name, value in list(values.items())[:_MOST_LISTED]]
    more = len(values) - _MOST_LISTED
    return ", ".join(texts) + (f" and {more:,} more" if more > 0 else "")


def _scale_text(fit: "Assessment") -> str:
    if fit.solution.problem.family is not None:
        dispersion = number(fit.solution.pearson_dispersion)
        return f"deviance {number(fit.deviance)} on {fit.df_resid:,} df, dispersion {dispersion}"
    if fit.solution.scale_is_known:
        return f"chi-squared {number(fit.rss)} on {fit.df_resid:,} df"
    return f"sigma {number(fit.sigma)} on {fit.df_resid:,} df, RSS {number(fit.rss)}"


def _statistics(fit: "Assessment", linear: dict[str, float]) -> dict[str, str]:
    solution = fit.solution
    measures = goodness.measures(solution, fit.pseudo_r2)
    lines = {"Scatter": _scale_text(fit), "Error model": _listed(fit.error_params.to_dict())}
    lines["Agreement"] = _listed({"RMSE": measures["rmse"]}) + ", "
    if linear:
        shares = {"R²": "r2", "adjusted": "adjusted_r2", "multiple R": "multiple_r", "F": "f"}
        lines["Agreement"] += _listed({label: linear[key] for label, key in shares.items()})
        lines["Agreement"] += f" (P {p_text(linear['p'])})"
    else:
        shares = {"pseudo-R²": "pseudo_r2", "adjusted": "adjusted_r2", "concordance": "concordance"}
        lines["Agreement"] += _listed({label: measures[key] for label, key in shares.items()})
    if not np.isnan(fit.loglik):
        criteria = {"log-likelihood": fit.loglik, "AIC": fit.aic, "AICc": fit.aicc, "BIC": fit.bic}
        lines["Likelihood"] = ", ".join(f"{name} {value:.2f}" for name, value in criteria.items())
    if np.isfinite(aic := original_scale(solution).get("aic_original_scale", np.nan)):
        lines["Likelihood"] += (
            f"; AIC on the scale of `{measured_column(solution.problem)}` {aic:.2f}"
        )
    return lines


def _model(fit: "Assessment") -> dict[str, str]:
    problem, mean = fit.solution.problem, fit.solution.problem.mean
    columns = dict.fromkeys([*sorted(problem.response.variables), *fit.curve.variables])
    linear = linear_parameters(mean.tree, mean.names)
    kinds = {"linear": linear, "nonlinear": [name for name in mean.names if name not in linear]}
    left_out = len(problem.table) - fit.n
    return {
        "Curve": f"`{to_text(fit.curve.tree).replace('`', '')}`" if fit.curve.parts else "",
        "Columns": listing(columns, 30),
        "Parameters": "; ".join(f"{listing(v, 30)} ({kind})" for kind, v in kinds.items() if v),
        "Fixed": fixed_text(fit.solution),
        "Groups": settings(fit.solution).get("groups", ""),
        "Errors": "; ".join(error_settings(fit.solution).values()),
        "Dates": "; ".join(
            f"`{name}` is in days since {date_text(day)}" for name, day in fit.origins.items()
        ),
        "Method": f"{fit.estimator}, on {counted(fit.n, 'row')}"
        + (f" in {counted(len(problem.units.levels), 'unit')}" if problem.unit_factors else "")
        + (f" ({left_out:,} left out)" if left_out else ""),
    }


def _notes(fit: "Assessment", table: pd.DataFrame, has_r2: bool) -> Iterator[str]:
    solution, method = fit.solution, table.attrs["method"]
    why = ""
    if method == "wald" == fit.interval_method:
        why = ", as there is no exact likelihood to profile"
        why = ", as profiling so many coefficients is slow" if can_profile(solution) else why
    yield (
        f"Limits are {100 * table.attrs['level']:g}% {METHOD_NAMES[method]} limits{why}. "
        "P is for a Wald test of zero."
    )
    if solution.problem.spread is not None and solution.problem.spread.covariate is None:
        yield "The variance follows the fitted value, so the likelihood and AIC are approximate."
    if not has_r2:
        yield goodness.R2_CAVEAT


def summary(fit: "Assessment", level: float, method: str | None, every_row: bool) -> Document:
    table, problem = fit.tidy(level, method), fit.solution.problem
    linear = goodness.linear_measures(fit.solution)
    facts = _statistics(fit, linear) | _model(fit)
    return Document(
        fit.formula,
        [
            *flag_blocks(fit),
            *(Paragraph(doubt, "warning") for doubt in problem.doubts),
            estimates_grid(fit, table, every_row),
            Facts({label: text for label, text in facts.items() if text}),
            *(Paragraph(note, "notice") for note in problem.rows.notes),
            *(Paragraph(note, "quiet") for note in _notes(fit, table, bool(linear))),
        ],
    )


def brief(fit: "Assessment") -> Document:
    """What a fit shows of itself. It needs no profile, so it is always quick."""
    table = pd.DataFrame({"estimate": fit.params, "se": fit.se})
    facts = [*settings(fit.solution).values(), counted(fit.n, "row"), _scale_text(fit)]
    closing = Paragraph(f"{'; '.join(facts)}. More in `.summary()`.", "quiet")
    return Document(fit.formula, [*flag_blocks(fit), estimates_grid(fit, table), closing])
