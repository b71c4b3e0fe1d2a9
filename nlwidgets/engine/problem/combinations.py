"""Which options make sense, alone and together. Errors and disabled controls both read this."""

from collections.abc import Callable, Iterable, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any

from nlwidgets.errors import InputError, checked_choice
from nlwidgets.spec import EFFORTS, FAMILIES, LOSSES, Binomial, Correlation, FitSpec, Random
from nlwidgets.variance import Constant, PerGroup, Variance

#: The fields of a variance function, a correlation or random effects that name columns.
COLUMN_FIELDS = ("of", "by", "within", "order", "time")
_CHOSEN: dict[str, Callable[[FitSpec], bool]] = {
    "weights": lambda spec: spec.weights is not None,
    "sd": lambda spec: spec.sd is not None,
    "known_sd": lambda spec: spec.known_sd,
    "sd_x": lambda spec: spec.sd_x is not None,
    "variance": lambda spec: spec.variance not in (None, Constant()),
    "correlation": lambda spec: spec.correlation is not None,
    "family": lambda spec: spec.family != "normal",
    "loss": lambda spec: spec.loss != "squares",
    "random": lambda spec: spec.random is not None,
}
_FAMILY_SETS_VARIANCE = "a family has its own rule for how the variance follows the mean"
_SCATTER_IS_ESTIMATED = "known SDs leave no scatter to estimate"
_NO_LIKELIHOOD = "it is estimated by likelihood, and a robust fit has none"
_BOTH_SDS = "with errors in x, the SDs alone say how each point may stray"
_CONFLICTS = {
    ("weights", "sd_x"): "the errors in x must be set against SDs of y, and not weights",
    ("weights", "sd"): "they say the same thing twice (a weight is 1/sd**2)",
    ("weights", "family"): _FAMILY_SETS_VARIANCE,
    ("sd", "family"): _FAMILY_SETS_VARIANCE,
    ("known_sd", "variance"): _SCATTER_IS_ESTIMATED,
    ("known_sd", "correlation"): _SCATTER_IS_ESTIMATED,
    ("known_sd", "loss"): "a robust fit estimates its own scale from the residuals",
    ("known_sd", "random"): _SCATTER_IS_ESTIMATED,
    ("sd_x", "variance"): _BOTH_SDS,
    ("sd_x", "correlation"): "errors in x are supported for independent rows only",
    ("sd_x", "family"): "errors in x are supported for normal responses only",
    ("sd_x", "loss"): "errors in x are supported for least squares only",
    ("sd_x", "random"): "errors in x are supported for independent rows only",
    ("variance", "family"): _FAMILY_SETS_VARIANCE,
    ("variance", "loss"): _NO_LIKELIHOOD.replace("it", "a variance function", 1),
    ("correlation", "family"): "correlated errors are supported for normal responses only",
    ("correlation", "loss"): _NO_LIKELIHOOD.replace("it", "a correlation", 1),
    ("correlation", "random"): "both describe how a unit's rows resemble each other; choose one",
    ("family", "loss"): "a family is fitted by its own likelihood, not by a loss",
    ("family", "random"): "random effects are supported for normal responses only",
    ("loss", "random"): _NO_LIKELIHOOD.replace("it", "a variance component", 1),
}
#: What cannot have a scatter for each of several responses, and so must be told to pool them.
_SHARED: dict[str, tuple[Callable[[FitSpec], bool], str]] = {
    'family="gamma"': (lambda spec: spec.family == "gamma", "dispersion"),
    'family="negative_binomial"': (lambda spec: spec.family == "negative_binomial", "size"),
    "quasi": (lambda spec: spec.quasi, "dispersion"),
    'loss="absolute"': (lambda spec: spec.loss == "absolute", "scale"),
}
_POOL = "it has one {} for all of them; accept that with `variance=nl.Constant()`"


_NOT_WITH_LIMITS = {
    "sd_x": "a limit such as `<0.05` has no distance from the curve",
    "correlation": "a limit such as `<0.05` is supported for independent rows only",
    "family": "a limit such as `<0.05` is supported for normal responses only",
    "loss": "a limit such as `<0.05` enters the likelihood, and a robust fit has none",
    "random": "a limit such as `<0.05` is supported for independent rows only",
}
_ONE_X = "they would share one error in x, which is not supported"


def exclusions() -> list[tuple[str, str, str]]:
    """Each pair of options that cannot be used together, with the reason."""
    shared = [(name, "several responses", _POOL.format(one)) for name, (_, one) in _SHARED.items()]
    shared.append(("sd_x", "several responses", _ONE_X))
    limits = [(name, "censored values", reason) for name, reason in _NOT_WITH_LIMITS.items()]
    return [*((*pair, reason) for pair, reason in _CONFLICTS.items()), *shared, *limits]


def conflict(
    spec: FitSpec, several_responses: bool = False, is_censored: bool = False
) -> str | None:
    """Why the spec's options cannot be used together, or None if they can."""
    chosen = [name for name, is_chosen in _CHOSEN.items() if is_chosen(spec)]
    for first, second in combinations(chosen, 2):
        if reason := _CONFLICTS.get((first, second)):
            return f"`{first}` cannot be combined with `{second}`: {reason}."
    for name, (is_chosen, one) in _SHARED.items() if several_responses else ():
        if is_chosen(spec) and spec.variance != Constant():
            return f"`{name}` cannot be combined with several responses: {_POOL.format(one)}."
    for name in chosen if is_censored else ():
        if reason := _NOT_WITH_LIMITS.get(name):
            return f"`{name}` cannot be combined with censored values: {reason}."
    if spec.sd_x is not None and several_responses:
        return f"`sd_x` cannot be combined with several responses: {_ONE_X}."
    if spec.sd_x is not None and spec.sd is None:
        return (
            "`sd_x` needs `sd`, the SDs of y to set it against. If you know only their ratio, give "
            "any two numbers in that ratio."
        )
    if spec.known_sd and spec.sd is None:
        return "`known_sd` needs `sd`, the column that holds the SDs, or one number."
    if spec.quasi and not (spec.family == "poisson" or isinstance(spec.family, Binomial)):
        return "`quasi` is for the Poisson and binomial families; the rest estimate their scatter."
    return None


def _check_whole(name: str, value: Any, least: int, most: int | None = None) -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value <= (most or value)):
        span = f"from {least} to {most}" if most else f"from {least} up"
        raise InputError(f"`{name}` must be a whole number {span}, not {value!r:.40}.")


def _check_type(option: str, value: object, kind: type | tuple[type, ...], example: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise InputError(f"`{option}` cannot be a {type(value).__name__}. Write it as {example}.")


def _check_parts(spec: FitSpec) -> None:
    """What the objects among the options hold."""
    for option in (spec.variance, spec.correlation, spec.random):
        for name in COLUMN_FIELDS:
            _check_type(name, getattr(option, name, None), str, "the name of a column")
    if getattr(spec.variance, "of", "") is None:
        raise InputError('`of` cannot be None. Write it as the name of a column, or "fitted".')
    if spec.random and spec.random.by is None:
        raise InputError("Random effects need the column that names the units.")
    if isinstance(spec.family, Binomial):
        trials = spec.family.trials
        is_count = isinstance(trials, Integral) and not isinstance(trials, bool)
        if not (isinstance(trials, str) or (is_count and abs(trials) <= 2**53)):
            raise InputError(
                f"`trials` is the name of a column or one whole number, not {trials!r:.40}."
            )


def check_types(spec: FitSpec) -> None:
    """Raise an `InputError` for an option of the wrong kind."""
    _check_type("formula", spec.formula, str, '"y ~ logistic(x)"')
    _check_type("start", spec.start, Mapping, '{"k": 0.1}')
    _check_type("fixed", spec.fixed, Mapping, '{"k": 0.1}')
    _check_type("bounds", spec.bounds, Mapping, '{"k": (0, None)}')
    _check_type("exclude", spec.exclude, Iterable, "a list of index labels")
    _check_type("weights", spec.weights, str, 'the name of a column, such as "w"')
    _check_type("sd", spec.sd, str, 'the name of a column, such as "sd", or one number')
    _check_type("sd_x", spec.sd_x, str, 'the name of a column, such as "sx", or one number')
    _check_type("detection_limit", spec.detection_limit, str, "one number, or the name of a column")
    _check_type("name", spec.name, str, 'text, such as "pooled"')
    _check_type("order", spec.order, str, 'the name of a column, such as "day"')
    _check_type("by", spec.by, (str, Mapping), '"state", "crop*input" or {"Vm": "state"}')
    _check_type("variance", spec.variance, Variance, "nl.Power()")
    _check_type("correlation", spec.correlation, Correlation.__args__, 'nl.AR1(within="plot")')
    _check_type("random", spec.random, Random, 'nl.Random(["ymax"], by="plot")')
    if spec.random and not spec.random.params:
        raise InputError('`nl.Random` takes parameters, such as ["ymax"], and was given none.')
    _check_whole("seed", spec.seed, 0)
    _check_whole("effort", spec.effort, 1, EFFORTS[-1])
    if isinstance(spec.variance, PerGroup) and spec.variance.by is None:
        raise InputError("`nl.PerGroup` needs the column that holds the groups.")
    if not isinstance(spec.family, Binomial):
        checked_choice("family", spec.family, FAMILIES, ', or `nl.Binomial(trials="n")`')
    checked_choice("loss", spec.loss, LOSSES)
    _check_parts(spec)


def check_options(
    spec: FitSpec, several_responses: bool = False, is_censored: bool = False
) -> None:
    """As `check_types`, and for a conflict too."""
    check_types(spec)
    if reason := conflict(spec, several_responses, is_censored):
        raise InputError(reason)
