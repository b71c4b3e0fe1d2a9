"""A fit as R code: `nls` for least squares, and nlme's `gnls` or `nlme` for the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nlwidgets.engine.problem.coefficients import ABSENT, Term
from nlwidgets.export.literals import Call, Code, call, comment, paragraphs, unused
from nlwidgets.export.r_errors import correlation_call, random_call, variance_call
from nlwidgets.export.r_language import RFrame, RPlan, local, r_statement, r_text, vector
from nlwidgets.export.translation import options_beyond_least_squares
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import ONE, TWO, apply
from nlwidgets.inference.analysis import Analysis

_FARTHEST_ORIGIN = 2_000
_ROWS = Code(".(here)$rows")


def _evaluated(fitting: Call) -> list[str]:
    """nlme, `update` and the like look for a call's names in the workspace."""
    return [
        "# `here` lets the fit, and later calls such as `update`, find these names.",
        "here <- environment()",
        r_statement("eval(bquote(", fitting, "))"),
    ]


def _curve(plan: RPlan) -> list[str]:
    problem = plan.problem
    arguments = [*plan.variables, *(plan.identifier("param", n) for n in problem.mean.names)]
    held = {plan.identifier("param", n): v for n, v in problem.fixed.items() if "[" not in n}
    parts, rest = plan.steps(plan.tree, plan.expression, 70)
    return [
        r_statement("curve <- ", call("function", *map(Code, arguments), **held), " {"),
        *(f"  {name} <- {text}" for name, text in parts),
        f"  {rest}",
        "}",
    ]


def _formula(plan: RPlan, parameters: Sequence[str]) -> Code:
    curve = f".(here)$curve({', '.join([*plan.variables, *parameters])})"
    curve = f"suppressWarnings({curve})" if plan.passes_through_infinity else curve
    curve = curve if plan.variables else f"rep_len({curve}, {plan.solution.n})"
    return Code(f"{plan.expression(plan.problem.response)} ~ {curve}")


def _nls_term(plan: RPlan, frame: RFrame, term: Term, start: dict[str, list[int]]) -> str:
    """A term's value in each row. Its estimated coefficients are added to `start`."""
    held = plan.problem.mean.limits.held | plan.solution.at_bound
    name, cells = plan.identifier("param", term.parameter), term.coefficients.ravel()
    if term.factors and term.parameter in plan.problem.mean.layout.additive:
        name = unused(f"{name}_{frame.groups(term.factors)}", plan.taken)
    free = [at for at in cells if at != ABSENT and not held[at]]
    start |= {name: free} if free else {}
    values = [
        f"{name}[{free.index(at) + 1}]" if at in free else r_text(np.append(plan.start, 0)[at])
        for at in cells
    ]
    if not term.factors:
        return name if free else values[0]
    if free == list(cells):
        whole = name
    else:
        whole = (
            f"c(0, {name})"
            if free and [ABSENT, *free] == list(cells)
            else f"c({', '.join(values)})"
        )
    return f"{whole}[{frame.groups(term.factors)}]"


def _check_origin(plan: RPlan) -> None:
    """`nls` differentiates with steps in proportion to each value, however narrow the curve."""
    for name, x in plan.problem.variables.items():
        has_place = plan.problem.mean.function.places(name)
        if has_place and np.abs(x).min() > _FARTHEST_ORIGIN * np.ptp(x):
            remedy = f"Subtract {x.min():.0f} from the column first."
            plan.refuse([f"a curve in `{name}`, which is so far from zero for its range"], remedy)


def _nls(plan: RPlan, frame: RFrame) -> list[list[str]]:
    _check_origin(plan)
    problem, limits = plan.problem, plan.problem.mean.limits
    start: dict[str, list[int]] = {}
    layout = problem.mean.layout
    parameters = [
        " + ".join(_nls_term(plan, frame, t, start) for t in layout.terms if t.parameter == name)
        for name in layout.parameters
    ]
    if not start:
        plan.refuse(["a fit whose every estimate is on a bound (`at_bound`)"])
    free = [at for coefficients in start.values() for at in coefficients]
    options: dict[str, Any] = {
        "start": call("list", **{n: vector(plan.start[at]) for n, at in start.items()})
    }
    if (source := problem.weight_source) is not None:
        weights = (
            source if problem.spec.sd is None else apply("div", ONE, apply("pow", source, TWO))
        )
        text = plan.expression(weights)
        options["weights"] = Code(text if source.variables else f"rep({text}, {plan.solution.n})")
    for side in ("lower", "upper"):
        if np.isfinite(ends := getattr(limits, side)[free]).any():
            options |= {"algorithm": "port", side: vector(ends)}
    control: dict[str, Any] = {"nDcentral": True}
    if plan.is_piecewise or plan.analysis.flags:
        control["warnOnly"] = True
    if plan.solution.rss <= 1e-16 * np.sum(problem.y**2):
        control["scaleOffset"] = 1
    fitting = call(
        "nls",
        _formula(plan, parameters),
        data=_ROWS,
        **options,
        control=call("list", **control),
    )
    on_bound = [problem.names[at] for at in np.flatnonzero(plan.solution.at_bound)]
    note = comment(f"Held on the bound that they reached: {', '.join(on_bound)}.") * bool(on_bound)
    table = ["estimates <- summary(fit)$coefficients"]
    if problem.spec.known_sd:
        table = [
            "# The SDs are known, so the standard errors are not rescaled by the residuals.",
            "estimates <- cbind(",
            '  Estimate = coef(fit), "Std. Error" = sqrt(diag(summary(fit)$cov.unscaled))',
            ")",
        ]
    return [[note, *_evaluated(fitting)], _showing(plan, table, free)]


def _showing(plan: RPlan, table: list[str], free: Sequence[int]) -> list[str]:
    names = [plan.problem.names[at] for at in free]
    lines = [*table, r_statement("rownames(estimates) <- ", vector(names))]
    if blank := [name for name in names if np.isnan(plan.analysis.se[name])]:
        lines.append("# These standard errors mean nothing: see the caution above.")
        lines.append(r_statement("estimates[", vector(blank), ", -1] <- NA"))
    return [*lines, "print(estimates)"]


def _factor(plan: RPlan, frame: RFrame, term: Term) -> str:
    """Empty for one level. Controls that lack the parameter join the first group that has it."""
    if term.idle is None:
        return frame.groups(term.factors) if term.coefficients.size > 1 else ""
    codes = plan.problem.mean.codes
    own = np.where(term.is_idle(codes), term.coefficients[~term.idle][0], term.at(codes))
    present, levels = np.unique(own, return_inverse=True)
    name = f"{plan.identifier('param', term.parameter)}_group"
    return f"factor({frame.computed(name, levels + 1)})" if len(present) > 1 else ""


def _designs(plan: RPlan, frame: RFrame) -> list[Code]:
    layout, designs = plan.problem.mean.layout, []
    for name in layout.parameters:
        terms = [term for term in layout.terms if term.parameter == name]
        groups = [text for t in terms if (text := _factor(plan, frame, t))]
        intercept = ["0"] if groups and len(terms) == 1 else []
        designs.append(
            Code(f"{plan.identifier('param', name)} ~ {' + '.join(intercept + groups) or 1}")
        )
    return designs


def _check_for_nlme(plan: RPlan, function: str) -> None:
    problem, things = plan.problem, []
    if any(end is not None for pair in problem.spec.bounds.values() for end in pair):
        things.append("`bounds`")
    elif plan.solution.at_bound.any():
        things.append("an estimate on a bound (`at_bound`)")
    if any(name in problem.fixed for name in problem.names):
        things.append("a value that is `fixed` for one group only")
    if things:
        plan.refuse([f"{' or '.join(things)} in a fit that needs `nlme::{function}`"])


def _with_nlme(plan: RPlan, frame: RFrame) -> list[list[str]]:
    problem = plan.problem
    function = "nlme" if problem.errors.effect_names else "gnls"
    _check_for_nlme(plan, function)
    designs = call("list", *_designs(plan, frame))
    options: dict[str, Any] = {"fixed" if function == "nlme" else "params": designs}
    if function == "nlme":
        options["random"] = random_call(plan)
        options["groups"] = Code(f"~{frame.groups(problem.unit_factors)}")
    free = plan.analysis.estimated.tolist()
    options["start"] = vector(plan.start[free])
    errors = {"weights": variance_call(plan, frame), "correlation": correlation_call(plan, frame)}
    options |= {name: given for name, given in errors.items() if given}
    control = call("nlmeControl", msMaxIter=200, returnObject=True)
    if function == "gnls":
        # Its test of convergence grows with the sum of squares, so no one tolerance suits all.
        tolerance = float(f"{1e-4 * plan.solution.rss:.0e}")
        control = call("gnlsControl", nlsTol=tolerance, returnObject=True)
    formula = _formula(plan, [plan.identifier("param", name) for name in problem.mean.names])
    fitting = call(function, formula, data=_ROWS, **options, control=control)
    showing = _showing(plan, ["estimates <- summary(fit)$tTable"], free)
    return [_evaluated(fitting), [*showing, "print(fit$modelStruct)"]]


def _model_limits(plan: RPlan) -> list[str]:
    """The model's own ranges, which only `nls` can enforce."""
    conditions = plan.problem.curve.conditions
    free = set(plan.problem.mean.names)
    return [to_text(one.comparison) for one in conditions if one.margin.params & free]


def r_cell(analysis: Analysis, rivals: Sequence[Analysis], *_: object) -> str:
    """R cannot see the notebook's dataframe, so the rows are always embedded."""
    plan = RPlan.of(analysis)
    if plan.problem.responses.are_several:
        plan.refuse(["several responses"])
    plan.require_squares()
    beyond = options_beyond_least_squares(analysis.spec)
    if refused := [beyond[option] for option in ("family", "loss") if option in beyond]:
        plan.refuse(refused)
    plan.require_clear_optimum()
    unenforced = plan.unenforced() + (_model_limits(plan) if beyond else [])
    frame = RFrame(plan)
    curve = _curve(plan)
    fitting, showing = (_with_nlme if beyond else _nls)(plan, frame)
    heading = plan.heading(rivals, list(dict.fromkeys(unenforced)))
    body = local("fit", paragraphs(frame.lines(), curve, fitting))
    return paragraphs([*heading, "library(nlme)" * bool(beyond)], body, showing)
