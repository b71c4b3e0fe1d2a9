"""Variance functions, correlations and random effects as nlme writes them."""

import numpy as np

from nlwidgets.engine.error_models.correlations import Serial
from nlwidgets.export.literals import Call, Code, call
from nlwidgets.export.r_language import RFrame, RPlan, r_string
from nlwidgets.export.translation import rounded
from nlwidgets.spec import CAR1
from nlwidgets.variance import FITTED, ConstPower, Power, VarianceFunction

_FITTED = "fitted(.)"


def _short(value: float) -> float:
    return rounded(value, 1e-7 * abs(value))


def _fixed_power(plan: RPlan, of: str, power: float) -> Call:
    # `nlme` fails on a variance that has nothing to update, so it is made to mention the fit.
    if plan.problem.errors.effect_names and of != _FITTED:
        of = f"I({of} + 0 * {_FITTED})"
    return call("varPower", fixed=power, form=Code(f"~{of}"))


def _variance_function(plan: RPlan, frame: RFrame) -> Call | None:
    spread, estimates = plan.problem.spread, plan.analysis.error_params
    if spread is None:
        return None
    function, levels = spread.function, spread.strata.levels
    is_stratified = len(levels) > 1
    strata = f" | {frame.groups(spread.factors)}" if is_stratified else ""

    def values(kind: str, levels: tuple[str, ...]) -> object:
        found = [_short(estimates[name]) for name in spread.names_of(kind)]
        named = dict(zip(map(r_string, levels), found, strict=True))
        return Call("c", (), named) if is_stratified else found[0]

    if not isinstance(function, VarianceFunction):
        return call("varIdent", values("ratio", levels[1:]), form=Code(f"~1{strata}"))
    of = _FITTED if function.of == FITTED else plan.identifier("var", function.of)
    if function.held:
        return _fixed_power(plan, of, function.held["power"])
    names = {Power: "varPower", ConstPower: "varConstPower"}
    starts = (values(kind, levels) for kind in spread.kinds)
    return call(names.get(type(function), "varExp"), *starts, form=Code(f"~{of}{strata}"))


def variance_call(plan: RPlan, frame: RFrame) -> Call | None:
    function, source = _variance_function(plan, frame), plan.problem.weight_source
    # One weight for all rows only rescales sigma.
    if source is None or not source.variables:
        return function
    form = "~I(1 / ({}))" if plan.problem.spec.sd is None else "~I(({})^2)"
    form = form if source.args else form.replace("({})", "{}")
    known = call("varFixed", Code(form.format(plan.expression(source))))
    if plan.problem.errors.effect_names:
        known = _fixed_power(plan, plan.expression(source), 1 if plan.problem.spec.sd else -0.5)
    return call("varComb", known, function) if function else known


def correlation_call(plan: RPlan, frame: RFrame) -> Call | None:
    problem, structure = plan.problem, plan.problem.correlation
    if structure is None:
        return None
    rho = _short(plan.analysis.error_params["rho"])
    units = f" | {frame.groups(problem.unit_factors)}" if problem.unit_factors else ""
    if not isinstance(structure, Serial):
        return call("corCompSymm", rho, form=Code(f"~1{units}"))
    if isinstance(problem.spec.correlation, CAR1):
        return call(
            "corCAR1", rho, form=Code(f"~{plan.identifier('var', str(problem.time))}{units}")
        )
    # A row's place in its unit's series, counted in lags, so with its gaps.
    first = np.isinf(structure.gaps)
    total = np.cumsum(np.where(first, 0, structure.gaps))
    places = 1 + total - np.maximum.accumulate(np.where(first, total, 0))
    return call("corAR1", rho, form=Code(f"~{frame.computed('place', places)}{units}"))


def random_call(plan: RPlan) -> Call:
    errors = plan.problem.errors
    form = Code(f"{' + '.join(plan.identifier('param', name) for name in errors.effect_names)} ~ 1")
    return call("pdLogChol" if errors.has_correlated_effects else "pdDiag", form)
