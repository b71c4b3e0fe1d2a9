"""A candidate as the `FitSpec` that is fitted and exported, and the name that describes it."""

from collections.abc import Callable, Mapping
from typing import Any

from nlwidgets import spec as options
from nlwidgets.data.table import Table
from nlwidgets.engine.problem.naming import bare
from nlwidgets.engine.responses import names_of
from nlwidgets.errors import closest
from nlwidgets.formula.text import quote
from nlwidgets.formula.tokens import heading_of, on_one_line
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec
from nlwidgets.variance import FITTED, Constant, ConstPower, Exponential, PerGroup, Power, Variance
from nlwidgets.workbench.formulas import (
    curve_of,
    formula_of,
    other_responses,
    own_models,
    typed_parameters,
    with_two_columns,
)
from nlwidgets.workbench.state import Candidate, Errors, Sharing, State

VARIANCE_FUNCTIONS = {
    "power": Power,
    "exponential": Exponential,
    "const_power": ConstPower,
}
#: The powers of the SD that go by the name of their weights, with y the fitted value.
NAMED_POWERS = {"1/y": 0.5, "1/y²": 1.0}
_CORRELATION_NAMES = {"ar1": "AR(1)", "car1": "CAR(1)", "compound": "compound symmetry"}


def held_values(candidate: Candidate, curve: Curve) -> dict[str, float | None]:
    """What is not estimated. None is a constant that the user has yet to give."""
    held = {**curve.constants, **candidate.fixed}
    return {n: value for n, value in held.items() if value is not None or n not in candidate.fixed}


def free_parameters(candidate: Candidate, curve: Curve) -> list[str]:
    held = held_values(candidate, curve)
    return [name for name in curve.parameters if name not in held]


def designs(groups: tuple[str, ...]) -> dict[Sharing, str | None]:
    """Each way for a parameter to follow these columns, as `by=` writes it."""
    if len(groups) < 2:
        return {"crossed": groups[0] if groups else None, "shared": None}
    first, second = map(quote, groups)
    return {
        "crossed": f"{first}*{second}",
        "additive": f"{first} + {second}",
        "first": groups[0],
        "second": groups[1],
        "shared": None,
    }


def _by(candidate: Candidate, curve: Curve) -> str | Mapping[str, str] | None:
    ways = designs(candidate.groups)
    free = free_parameters(candidate, curve)
    each = {name: ways.get(candidate.sharing.get(name, "crossed")) for name in free}
    if len(set(each.values())) > 1:
        return {name: design for name, design in each.items() if design}
    return next(iter(each.values()), None)


def _variance(errors: Errors) -> Variance | None:
    if errors.variance == "pooled":
        return Constant()
    if errors.variance == "per_group":
        return PerGroup(errors.variance_by or "")
    if errors.variance == "power":
        return Power(errors.variance_of or FITTED, errors.variance_by, power=errors.power)
    kind = VARIANCE_FUNCTIONS.get(errors.variance)
    return kind(errors.variance_of or FITTED, errors.variance_by) if kind else None


def variance_name(errors: Errors) -> str:
    """One of `NAMED_POWERS`, or else the kind of variance."""
    if errors.variance != "power" or errors.variance_of is not None:
        return errors.variance
    return next((name for name, power in NAMED_POWERS.items() if power == errors.power), "power")


def _correlation(errors: Errors) -> options.Correlation | None:
    if errors.correlation == "ar1":
        return options.AR1(errors.within, errors.time)
    if errors.correlation == "car1":
        return options.CAR1(errors.time, errors.within)
    return (
        options.CompoundSymmetry(errors.within or "") if errors.correlation == "compound" else None
    )


def error_options(errors: Errors) -> dict[str, Any]:
    """The keywords of `nl.fit` that say how the observations scatter."""
    binomial = options.Binomial(errors.trials or errors.trial_count)
    random = options.Random(errors.random, errors.unit or "", errors.correlated)
    return {
        "family": binomial if errors.family == "binomial" else errors.family,
        "quasi": errors.quasi,
        "loss": errors.loss,
        "weights" if errors.weighting == "weights" else "sd": errors.weights,
        "known_sd": errors.weighting == "known_sd" and errors.weights is not None,
        "sd_x": errors.sd_x,
        "variance": _variance(errors),
        "correlation": _correlation(errors),
        "random": random if errors.random else None,
    }


def _exclusions(state: State, table: Table) -> dict[str, Any]:
    """By label where labels are simple and tell rows apart, which survives sorting the data."""
    index = table.index
    if state.excluded and index.inferred_type in ("integer", "string") and index.is_unique:
        return {"exclude": index[list(state.excluded)].tolist()}
    return {"exclude_rows": state.excluded}


def spec_of(state: State, candidate: Candidate, table: Table) -> FitSpec:
    curve = curve_of(candidate, state.x)
    # Open bounds declare a parameter that would otherwise be read as, or mistaken for, a column.
    declared = {bare(name) for name in (*candidate.start, *candidate.fixed, *candidate.bounds)}
    like_columns = [
        name
        for name in typed_parameters(candidate, state.x)
        if name not in declared
        and (name in table.names or (not curve.variables and closest(name, table.names)))
    ]
    return FitSpec(
        formula_of(candidate, state.x, state.y),
        x=state.x if curve.system else None,
        start=dict(candidate.start),
        keep_start=bool(candidate.start) and candidate.search and not state.each,
        fixed=dict(candidate.fixed),
        bounds={**candidate.bounds, **dict.fromkeys(like_columns, (None, None))},
        by=_by(candidate, curve),
        search=candidate.search,
        seed=candidate.seed,
        effort=candidate.effort,
        origin=state.origin,
        order=state.order,
        detection_limit=state.detection_limit,
        models=own_models(candidate),
        name=candidate.name or None,
        **_exclusions(state, table),
        **error_options(candidate.errors),
    )


def _error_phrases(errors: Errors) -> list[str]:
    def after(word: str, column: str | None) -> str:
        return f" {word} {column}" if column else ""

    phrases = []
    if errors.family != "normal":
        phrases.append("quasi-" * errors.quasi + errors.family.replace("_", " "))
    if errors.loss != "squares":
        phrases.append(f"{errors.loss} loss")
    if errors.weights:
        kind = {"weights": "weights", "sd": "SD", "known_sd": "known SD"}[errors.weighting]
        phrases.append(f"{kind} {errors.weights}")
    if errors.sd_x:
        phrases.append(f"SD of x {errors.sd_x}")
    if (name := variance_name(errors)) in NAMED_POWERS:
        phrases.append(f"weights {name} (fitted)")
    elif errors.variance != "constant":
        kind = "" if errors.variance == "per_group" else errors.variance.replace("_", "+") + " "
        kind += "" if errors.power is None else f"{errors.power:g} "
        columns = after("of", errors.variance_of) + after("by", errors.variance_by)
        phrases.append(f"{kind}variance{columns}")
    if errors.correlation != "independent":
        phrases.append(_CORRELATION_NAMES[errors.correlation] + after("within", errors.within))
    if errors.random:
        kind = "correlated random" if errors.correlated else "random"
        phrases.append(f"{kind} {'+'.join(errors.random)}{after('by', errors.unit)}")
    return phrases


def response_name(state: State, candidate: Candidate) -> str:
    """What the curve gives. For successes of trials that is a proportion, not the count."""
    errors = candidate.errors
    trials = errors.trials or errors.trial_count
    return f"{state.y} / {trials}" if errors.family == "binomial" and trials != 1 else state.y


def response_names(state: State, candidate: Candidate) -> tuple[str, ...]:
    """As `response_name`, for y and then each other response."""
    suffix = response_name(state, candidate).removeprefix(state.y)
    return tuple(name + suffix for name in (state.y, *names_of(other_responses(candidate))))


def title(
    candidate: Candidate, x: str, written: Callable[[str, float], str], with_bounds: bool
) -> str:
    """Such as "logistic by crop, k shared". `written` gives the text of a parameter's value."""
    curve = curve_of(candidate, x)
    ways = designs(candidate.groups)
    text, _ = with_two_columns(candidate.model) or (candidate.model, None)
    model = heading_of(text) or on_one_line(text)
    phrases = [model + (f" by {'*'.join(candidate.groups)}" if candidate.groups else "")]
    for name in free_parameters(candidate, curve) if candidate.groups else ():
        if (way := candidate.sharing.get(name, "crossed")) != "crossed":
            phrases.append(f"{name} by {ways[way]}" if ways.get(way) else f"{name} shared")
    for name, value in candidate.fixed.items():
        if value is None:
            phrases.append(f"{name} free")
        elif value != curve.constants.get(name):
            phrases.append(f"{name} = {written(name, value)}")
    for name, ends in candidate.bounds.items() if with_bounds else ():
        phrases += [
            f"{name} {sign} {written(name, end)}"
            for sign, end in zip("≥≤", ends, strict=True)
            if end is not None
        ]
    return ", ".join([*phrases, *_error_phrases(candidate.errors)])
