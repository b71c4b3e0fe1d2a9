"""A methods paragraph. Every sentence is written from the fit, so it says only what was done."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.engine.error_models.losses import Bisquare, Huber
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import excluded_by
from nlwidgets.errors import counted, listing, prose
from nlwidgets.formula.text import to_text
from nlwidgets.inference.analysis import Analysis
from nlwidgets.report.diagnostics import diagnostics
from nlwidgets.report.document import number
from nlwidgets.report.settings import censored_text, fixed_text, settings
from nlwidgets.report.summary import METHOD_NAMES
from nlwidgets.spec import AR1, CAR1, Binomial
from nlwidgets.variance import FITTED, Constant, PerGroup, VarianceFunction
from nlwidgets.version import __version__

_CRITERIA = {"aicc": "the small-sample Akaike criterion (AICc)", "aic": "Akaike's criterion (AIC)"}


def _code(text: str) -> str:
    return f"`{text.replace('`', '')}`"


def _model(analysis: Analysis) -> Iterator[str]:
    solution, problem, model = analysis.solution, analysis.solution.problem, analysis.curve.model
    curve, lefts = analysis.curve, problem.responses.trees
    lines = [f"{to_text(y)} = {to_text(f)}" for y, f in zip(lefts, curve.responses, strict=True)]
    rates = curve.system.equations.sides if curve.system else ()
    equation = _code("; ".join([*lines, *(f"{to_text(y)} = {to_text(f)}" for y, f in rates)]))
    title = f" ({model.title})" if model and model.title else ""
    yield (
        f"The model {equation}{title} was fitted to {counted(solution.n, 'observation')} by "
        f"{solution.errors.estimator}, using nlwidgets {__version__}."
    )
    if excluded := int(excluded_by(analysis.spec, problem.rows.index).sum()):
        yield f"The analyst excluded {counted(excluded, 'other row')}."
    if problem.n_dropped:
        yield (
            f"Missing values in {listing(problem.missing)} left out "
            f"{counted(problem.n_dropped, 'row')}."
        )
    for name, day in problem.rows.origins.items():
        yield f"`{name}` was counted in days since {date_text(day)}."
    if groups := settings(analysis.solution).get("groups"):
        shared = [name for name in problem.mean.names if name not in problem.designs]
        rest = f", and all groups shared {listing(shared, 30)}" if shared else ""
        yield f"Parameters were estimated by group ({groups}){rest}."
    if problem.fixed:
        yield f"These values were held fixed: {fixed_text(analysis.solution)}."
    bounds = [
        f"`{name}` to " + " and ".join(ends)
        for name, pair in analysis.spec.bounds.items()
        if (
            ends := [
                f"{words} {end}"
                for words, end in zip(("at least", "at most"), pair, strict=True)
                if end not in (None, np.inf, -np.inf)
            ]
        )
    ]
    if bounds:
        yield f"Bounds limited {prose(bounds)}."


def _responses(analysis: Analysis) -> Iterator[str]:
    spec, problem = analysis.spec, analysis.solution.problem
    if not problem.responses.are_several:
        return
    counts = [f"{len(own):,} of {_code(name)}" for name, (own, _) in problem.parts.items()]
    yield f"The observations were {prose(counts)}."
    scatter = ""
    if problem.responses.units is not None:
        scatter = ", each with its own residual standard deviation"
    elif spec.variance and not spec.known_sd:
        scatter = f", with one {'dispersion' if problem.family else 'residual standard deviation'}"
    yield f"The errors of different responses were taken as independent{scatter}."


def _scatter(analysis: Analysis) -> Iterator[str]:
    spec, problem = analysis.spec, analysis.solution.problem
    if isinstance(spec.family, Binomial):
        yield f"The response was taken as binomial, out of `{spec.family.trials}` trials."
    elif problem.family:
        family = spec.family.replace("_", " ").replace("poisson", "Poisson")
        yield f"The response was taken to have a {family} distribution."
    if spec.quasi:
        yield "Standard errors were scaled by the Pearson dispersion."
    if isinstance(problem.errors, Huber | Bisquare):
        yield f"The tuning constant of the loss was {problem.errors.tuning}."
    if spec.weights:
        yield f"Observations were weighted by {_code(spec.weights)}."
    if spec.sd:
        scale = "known" if spec.known_sd else "known up to a common factor"
        yield f"The standard deviations {_code(spec.sd)} were taken as {scale}."
    if spec.sd_x:
        yield (
            f"`{problem.curve.variables[0]}` was taken to have normal errors too, with the "
            f"standard deviations {_code(spec.sd_x)}, and its true values were estimated."
        )
    if problem.errors.sides is not None:
        yield f"The likelihood allowed for censoring, with {censored_text(problem.errors.sides)}."
    variance, several = spec.variance, problem.responses.are_several
    if variance == Constant() or (several and variance == PerGroup(RESPONSE)):
        variance = None
    if isinstance(variance, PerGroup):
        yield f"Each level of {_code(variance.by)} had its own residual variance."
    elif isinstance(variance, VarianceFunction):
        of = "the fitted value" if variance.of == FITTED else _code(variance.of)
        strata = f", separately for each level of {_code(variance.by)}" if variance.by else ""
        phrase = variance.phrase
        if variance.held:
            phrase = f"taken as proportional to the power {variance.held['power']:g} of"
        yield f"The residual standard deviation was {phrase} {of}{strata}."
    if correlation := spec.correlation:
        kind = {AR1: "first-order autoregressive", CAR1: "continuous-time autoregressive"}
        within = f" within each {_code(correlation.within)}" if correlation.within else ""
        along = f" along `{problem.time}`" if type(correlation) in kind else ""
        yield f"Errors{within} were {kind.get(type(correlation), 'equally correlated')}{along}."
    if random := spec.random:
        kind_of_effects = "Correlated normal" if random.correlated else "Independent normal"
        yield (
            f"{kind_of_effects} random effects on {listing(random.params, 30)} were drawn for each "
            f"of the {len(problem.units.levels):,} levels of {_code(random.by)}."
        )
    if not (spec.weights or spec.sd or variance or correlation or problem.family or random):
        shape = "" if spec.loss != "squares" else " and normal"
        within = " within a response" * several
        yield f"Errors{within} were taken as independent{shape}, with a constant variance."


def _starting(analysis: Analysis) -> Iterator[str]:
    spec, solution = analysis.spec, analysis.solution
    if solution.problem.has_one_optimum:
        return
    if not spec.search:
        origin = "the analyst's starting values" if spec.start else "default starting values"
        yield f"The solver descended from {origin}, with no search for other optima."
    elif solution.better is not None:
        yield "The optimum from the analyst's starting values was kept, though a better one exists."
    elif solution.overruled is not None:
        yield "A multi-start search found a better optimum than the analyst's starting values did."
    elif spec.start:
        yield "A multi-start search found no better optimum than the analyst's starting values did."
    else:
        yield "Starting values came from a multi-start search."


def _comparing(table: pd.DataFrame) -> Iterator[str]:
    """The fit is the first row."""
    criterion, names = table.attrs["criterion"], list(table.index)
    rivals = listing(names[1:], 30)
    if pd.isna(rank := table["rank"].iloc[0]):
        why = "has no likelihood to be ranked by"
        if pd.notna(table["loglik"].iloc[0]):
            why = "was not ranked, as it reached no sound optimum"
        yield f"The model was set beside {rivals}, but {why}."
        return
    ranked, behind = int(table["rank"].notna().sum()), table[f"delta_{criterion}"].iloc[0]
    gap = f", {number(behind, 3)} behind the best" if rank > 1 else ""
    yield (
        f"The model was compared with {rivals} by {_CRITERIA[criterion]}, and ranked "
        f"{rank:.0f} of {ranked}{gap}."
    )


def _checking(analysis: Analysis) -> Iterator[str]:
    checks = diagnostics(analysis)
    table = checks.table.rename(lambda name: name.replace("_", " "))
    tested = list(dict.fromkeys(table.index[table["p"].notna()]))
    failed = [
        f"{name}" + (f" of {_code(row[RESPONSE])}" if row.get(RESPONSE) else "")
        for name, row in table[table["status"] == "failed"].iterrows()
    ]
    if not tested:
        yield "The residuals were too few or too small for the assumptions to be tested."
    else:
        outcome = f"these failed: {prose(failed)}" if failed else "none failed"
        yield (
            f"The residuals were tested ({prose(tested)}) at the {100 * checks.alpha:g}% level "
            f"with Holm's adjustment, and {outcome}."
        )
    if doubts := analysis.trust.doubts:
        named = [
            f.code.replace("_", " ") + f" ({listing(f.params)})" * bool(f.params) for f in doubts
        ]
        yield f"The estimates are in doubt: the fit was flagged as {prose(named)}."


def methods(analysis: Analysis, comparison: pd.DataFrame | None, level: float) -> str:
    method = METHOD_NAMES[analysis.interval_method]
    intervals = f"Intervals are {100 * level:g}% {method} intervals."
    if analysis.trust.restricted:
        intervals += " Tests and limits use REML variances and Satterthwaite's degrees of freedom."
    if analysis.trust.recentring.any():
        is_mixed = analysis.solution.effects.names
        way = "one scoring step on the exact likelihood" if is_mixed else "Box's formula"
        intervals += f" They are corrected for the bias of the estimates by {way}."
    compared = [] if comparison is None else list(_comparing(comparison))
    sentences = [*_model(analysis), *_responses(analysis), *_scatter(analysis)]
    sentences += [*_starting(analysis), intervals, *compared]
    return " ".join([*sentences, *_checking(analysis)])
