"""A fit for reading: what is wrong with it first, then the estimates, then how it was made."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import counted, listing, prose
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tokens import on_one_line
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.diagnostics import goodness
from nlwidgets.inference.flag import NOTICES
from nlwidgets.inference.intervals.limits import can_profile
from nlwidgets.inference.prediction.transforms import measured_column, original_scale
from nlwidgets.inference.trust import Trust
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
from nlwidgets.report.tables import tidy

METHOD_NAMES = {
    "profile": "profile likelihood",
    "wald": "Wald",
    "bootstrap": "bootstrap percentile",
}
_MOST_LISTED = 12


def flag_blocks(analysis: Analysis) -> list[Block]:
    flags = sorted(analysis.flags, key=lambda flag: flag.code in NOTICES)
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


def _dates(analysis: Analysis, table: pd.DataFrame, every_row: bool) -> list[str]:
    problem, texts = analysis.solution.problem, [""] * len(table)
    shown = table.filter(["estimate", "lower", "upper"]).iloc[: None if every_row else MOST_ROWS]
    origins = problem.rows.origins
    for x in set(origins).intersection(problem.variables):
        places, span = analysis.curve.places(x), np.ptp(problem.variables[x])
        for at, row in enumerate(shown.itertuples(index=False, name=None)):
            if (
                own := problem.mean.layout.by_label[table.index[at]]
            ).parameter in places and not own.is_offset:
                day, *limits = (_date_after(days, origins[x], span) for days in row)
                texts[at] = f"{day} ({' to '.join(limits)})" if limits else day
    return texts


def estimates_grid(analysis: Analysis, table: pd.DataFrame, every_row: bool = False) -> Grid:
    """From any of the columns of `tidy`."""
    shown = table.rename_axis(None).astype(object)
    digits = list(map(_digits, table["estimate"], table["se"]))
    for name in {"estimate", "lower", "upper"}.intersection(table.columns):
        shown[name] = list(map(number, table[name], digits))
    if "p" in table:
        shown["p"] = list(map(p_text, table["p"]))
        shown["statistic"] = [number(value, 3) for value in table["statistic"]]
    records = analysis.solution.problem.mean.layout.by_label
    meanings = [analysis.curve.meanings.get(records[name].parameter, "") for name in table.index]
    meanings = [
        now * (now != before) for before, now in zip(["", *meanings], meanings, strict=False)
    ]
    for name, texts in {"date": _dates(analysis, table, every_row), "meaning": meanings}.items():
        if any(texts):
            shown[name] = texts
    headers = {
        "se": "SE",
        "p": "P",
        "statistic": "z" if analysis.solution.errors.scale_is_known else "t",
    }
    shown = shown.rename(columns=headers | {"vif": "VIF"})
    return Grid(shown, ("date", "meaning"), "fit.tidy()", every_row=every_row)


def _defined_grid(analysis: Analysis, level: float, method: str, every_row: bool) -> Iterator[Grid]:
    """The names that the formula defines, with limits like those of the parameters."""
    tables = {name: analysis.derive(name, level, method) for name in analysis.curve.quantities}
    if not tables:
        return
    table = pd.concat(tables)[["estimate", "se", "lower", "upper"]]
    shown, digits = table.astype(object), list(map(_digits, table["estimate"], table["se"]))
    for column in ("estimate", "lower", "upper"):
        shown[column] = list(map(number, table[column], digits))
    shown["defined as"] = [to_text(analysis.curve.definitions[name]) for name, *_ in table.index]
    shown.index = pd.Index(
        name if len(tables[name]) == 1 else f"{name}[{','.join(map(str, group))}]"
        for name, *group in table.index
    )
    shown = shown.rename(columns={"se": "SE"})
    yield Grid(shown, ("defined as",), "fit.derive(name)", every_row=every_row)


def _listed(values: dict[str, float]) -> str:
    texts = [f"{name} {number(value)}" for name, value in list(values.items())[:_MOST_LISTED]]
    more = len(values) - _MOST_LISTED
    return ", ".join(texts) + (f" and {more:,} more" if more > 0 else "")


def _size_text(analysis: Analysis) -> str:
    problem, n = analysis.solution.problem, analysis.solution.n
    if not problem.responses.are_several:
        return counted(n, "row")
    return f"{n:,} values from {counted(len(np.unique(problem.rows.positions)), 'row')}"


def chi_squared_text(solution: Solution) -> str:
    found = goodness.chi_squared(solution)
    return (
        f"chi-squared {number(found['chi2'])} on {solution.df:,} df (P {p_text(found['chi2_p'])})"
    )


def _scale_text(analysis: Analysis) -> str:
    solution, df = analysis.solution, f"on {analysis.solution.df:,} df"
    if solution.problem.family is not None:
        dispersion = number(solution.pearson_dispersion)
        return f"deviance {number(analysis.deviance)} {df}, dispersion {dispersion}"
    if solution.errors.scale_is_known:
        return chi_squared_text(solution)
    if solution.problem.responses.units is not None:
        typical = "typical " * bool(solution.errors.spread and solution.errors.spread.kinds)
        return f"{typical}SD of {_listed(analysis.sigmas.to_dict())}, {df}"
    return f"sigma {number(solution.sigma)} {df}, RSS {number(solution.rss)}"


def _statistics(analysis: Analysis, linear: dict[str, float]) -> dict[str, str]:
    solution = analysis.solution
    measures = goodness.measures(solution)
    lines = {
        "Scatter": _scale_text(analysis),
        "Error model": _listed(analysis.error_params.to_dict()),
    }
    lines["Agreement"] = _listed({"RMSE": measures["rmse"]}) + ", "
    if solution.problem.responses.are_several:
        each = {n: goodness.measures(part.solution) for n, part in analysis.residuals.parts.items()}
        lines["Agreement"] = "; ".join(
            f"{label} of {_listed({name: own[key] for name, own in each.items()})}"
            for label, key in {"RMSE": "rmse", "pseudo-R²": "pseudo_r2"}.items()
        )
    elif linear:
        shares = {"R²": "r2", "adjusted": "adjusted_r2", "multiple R": "multiple_r", "F": "f"}
        lines["Agreement"] += _listed({label: linear[key] for label, key in shares.items()})
        lines["Agreement"] += f" (P {p_text(linear['p'])})"
    else:
        shares = {"pseudo-R²": "pseudo_r2", "adjusted": "adjusted_r2", "concordance": "concordance"}
        lines["Agreement"] += _listed({label: measures[key] for label, key in shares.items()})
    if not np.isnan(solution.loglik):
        aic, aicc, bic = (analysis.criteria[name] for name in ("aic", "aicc", "bic"))
        criteria = {"log-likelihood": solution.loglik, "AIC": aic, "AICc": aicc, "BIC": bic}
        lines["Likelihood"] = ", ".join(f"{name} {value:.2f}" for name, value in criteria.items())
    if np.isfinite(aic := original_scale(solution).get("aic_original_scale", np.nan)):
        lines["Likelihood"] += (
            f"; AIC on the scale of `{measured_column(solution.problem)}` {aic:.2f}"
        )
    return lines


def _idle_text(analysis: Analysis) -> str:
    layout, lacking = analysis.solution.problem.mean.layout, dict[str, list[str]]()
    for term in layout.terms:
        for cell in () if term.idle is None else np.argwhere(term.idle):
            levels = (layout.levels[name][at] for name, at in zip(term.factors, cell, strict=True))
            lacking.setdefault(",".join(levels), []).append(term.parameter)
    alike = dict[str, list[str]]()
    for group, names in lacking.items():
        alike.setdefault(listing(names), []).append(group)
    return "; ".join(
        f"{names} cannot affect the rows of {listing(groups)}" for names, groups in alike.items()
    )


def _model(analysis: Analysis) -> dict[str, str]:
    solution, curve = analysis.solution, analysis.curve
    problem, mean = solution.problem, solution.problem.mean
    measured = [name for tree in problem.responses.trees for name in sorted(tree.variables)]
    columns = dict.fromkeys([*measured, *curve.variables])
    linear = mean.function.linear_among(mean.names)
    kinds = {"linear": linear, "nonlinear": [name for name in mean.names if name not in linear]}
    left_out = len(problem.table) - len(np.unique(problem.rows.positions))
    is_expanded = curve.parts or curve.definitions or curve.system
    return {
        "Curve": f"`{curve.text.replace('`', '')}`" if is_expanded else "",
        "Columns": listing(columns, 30),
        "Parameters": "; ".join(f"{listing(v, 30)} ({kind})" for kind, v in kinds.items() if v),
        "Fixed": fixed_text(solution),
        "Groups": settings(solution).get("groups", ""),
        "Controls": _idle_text(analysis),
        "Errors": "; ".join(error_settings(solution).values()),
        "Dates": "; ".join(
            f"`{name}` is in days since {date_text(day)}"
            for name, day in problem.rows.origins.items()
        ),
        "Method": f"{solution.errors.estimator}, on {_size_text(analysis)}"
        + (f" in {counted(len(problem.units.levels), 'unit')}" if problem.unit_factors else "")
        + (f" ({left_out:,} left out)" if left_out else ""),
    }


def _bias_note(analysis: Analysis, trust: Trust) -> Iterator[Paragraph]:
    if not (move := trust.recentring[analysis.estimated]).any():
        return
    sizes = (np.abs(move) / analysis.se).nlargest(_MOST_LISTED)
    corrected = (analysis.params + move)[sizes.index[sizes >= sizes.max() / 4]]
    values = [f"`{name}` = {number(value)}" for name, value in corrected.items()]
    text = (
        f"This method's estimates have a bias, here of up to {sizes.max():.2g} SE. P values and "
        f"limits are centred on corrected estimates, such as {prose(values)}."
    )
    yield Paragraph(text, "notice" if sizes.max() > 1 else "quiet")


def _is_weighted_by_response(solution: Solution) -> bool:
    """A binomial's trials may be a sum that holds its successes, which does no harm."""
    source, problem = solution.problem.weight_source, solution.problem
    if source is None or problem.family is not None:
        return False
    return bool(source.variables & problem.response.variables)


def _notes(analysis: Analysis, trust: Trust, table: pd.DataFrame, has_r2: bool) -> Iterator[str]:
    solution, method = analysis.solution, table.attrs["method"]
    why = ""
    if method == "wald" == analysis.interval_method:
        why = ", as there is no exact likelihood to profile"
        why = ", as profiling so many coefficients is slow" if can_profile(solution) else why
    yield (
        f"Limits are {100 * table.attrs['level']:g}% {METHOD_NAMES[method]} limits{why}. "
        "P is for a Wald test of zero."
    )
    if trust.restricted:
        yield (
            "P values and limits use REML variances and Satterthwaite's degrees of freedom. The "
            "SEs are by maximum likelihood, and are too small when the units or rows are few."
        )
    elif trust.is_corrected and solution.errors.sides is not None:
        yield (
            "Sigma and the SEs are by maximum likelihood, and are too small when few rows were "
            "measured. P values and limits allow for that. Agreement is that of the measured rows."
        )
    elif trust.is_corrected:
        yield "P values and limits allow for a robust fit's SEs being rough, so quote the limits."
    if solution.problem.spread is not None and solution.problem.spread.covariate is None:
        yield "The variance follows the fitted value, so the likelihood and AIC are approximate."
    if _is_weighted_by_response(solution):
        yield (
            "The weights come from the observed response, which biases the curve towards the "
            "values that count for more. A power variance, which follows the curve, does not."
        )
    if not has_r2:
        yield goodness.R2_CAVEAT


def summary(analysis: Analysis, level: float, method: str | None, every_row: bool) -> Document:
    table, problem = tidy(analysis, level, method), analysis.solution.problem
    linear = goodness.linear_measures(analysis.solution)
    facts, trust = (
        _statistics(analysis, linear) | _model(analysis),
        analysis.trust.for_method(method),
    )
    return Document(
        on_one_line(analysis.spec.formula),
        [
            *flag_blocks(analysis),
            *(Paragraph(doubt, "warning") for doubt in problem.doubts),
            estimates_grid(analysis, table, every_row),
            *_defined_grid(analysis, level, table.attrs["method"], every_row),
            Facts({label: text for label, text in facts.items() if text}),
            *(Paragraph(note, "notice") for note in problem.rows.notes),
            *_bias_note(analysis, trust),
            *(Paragraph(note, "quiet") for note in _notes(analysis, trust, table, bool(linear))),
        ],
    )


def brief(analysis: Analysis) -> Document:
    """What a fit shows of itself. It needs no profile, so it is always quick."""
    table = pd.DataFrame({"estimate": analysis.params, "se": analysis.se})
    solution = analysis.solution
    facts = [*settings(solution).values(), _size_text(analysis), _scale_text(analysis)]
    closing = Paragraph(f"{'; '.join(facts)}. More in `.summary()`.", "quiet")
    blocks = [*flag_blocks(analysis), estimates_grid(analysis, table), closing]
    return Document(on_one_line(analysis.spec.formula), blocks)
