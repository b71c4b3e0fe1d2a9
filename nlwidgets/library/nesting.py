"""Which library model is a special case of which, directly or by way of others."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from nlwidgets.library.catalogue.nestings import NESTINGS
from nlwidgets.library.entry import Nesting
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models

# From the most regular to the least. A chain of nestings is as irregular as its worst link.
KINDS = ("interior", "boundary", "limit", "singular", "lost")

# Most variants draw part of what their parent draws. These draw all of it, and only that.
_TWINS = (
    "dose_response",
    "dose_response_log",
    "exponential_growth",
    "gompertz_lag",
    "weibull_scale",
    "log_logistic2",
    "modified_hyperbola",
    "hyperbola_step3",
)
# These also draw curves that their parent's domain forbids.
_BEYOND_PARENT = (
    "cousens_yield",
    "rational_linear",
    "hyperbola_threshold",
    "holliday",
    "kirschbaum",
    "hyperbola_step5",
)
# These usually run the other way, so their parent's nestings are not theirs, nor its usual signs.
_MIRRORED = ("hill",)


def is_within_parent(model: Model) -> bool:
    """Whether it is a variant, and its parent can stand for it."""
    return model.variant_of is not None and model.name not in (*_BEYOND_PARENT, *_MIRRORED)


def library_name(model: Model | str | None) -> str | None:
    if isinstance(model, Model):  # A user's model may have borrowed a library name.
        return model.name if models.get(model.name) == model else None
    return model


def _says(equality: str, parameter: str, value: float | str) -> bool:
    left, right = re.split(" = | -> ", equality, maxsplit=1)
    if isinstance(value, str):
        return {left, right} == {parameter, value}
    is_number = re.fullmatch(r"[\d.]+|infinity", right) is not None
    return left == parameter and is_number and math.isclose(float(right), value)


def simpler_model(model: Model | str | None, parameter: str, value: float | str) -> str | None:
    """The library model that this one becomes when a parameter reaches `value`.

    `value` is a number, infinity, or the name of another parameter that it has met.
    """
    name = library_name(model)
    for nesting in NESTINGS:
        ways = nesting.when.split(" or ") if nesting.larger == name else []
        if any(_says(way, parameter, value) for way in ways):
            return nesting.smaller
    return None


@cache
def _links() -> list[Nesting]:
    """The nestings, and the variants as links that restrict nothing."""
    links = list(NESTINGS)
    for name, model in models.items():
        if model.variant_of is None or not is_within_parent(model):
            continue
        fixed = [f"{key} = {text}" for key, text in model.conversion.items() if text.isdigit()]
        links.append(Nesting(model.variant_of, name, " and ".join(fixed), "interior"))
        if name in _TWINS:
            links.append(Nesting(name, model.variant_of, "", "interior"))
    return links


def _joined(outer: Nesting, inner: Nesting) -> Nesting:
    when = inner.when
    if when and inner.larger != outer.larger:
        when = f"{when} in {inner.larger}"
    when = ", then ".join(filter(None, [outer.when, when]))
    kind = max(outer.kind, inner.kind, key=KINDS.index)
    parameters = inner.parameters if inner.larger == outer.larger else ""
    return replace(inner, larger=outer.larger, when=when, kind=kind, parameters=parameters)


def nesting_between(
    larger: Model | str | None, smaller: Model | str | None, freed: Collection[str] = ()
) -> Nesting | None:
    """How `larger` becomes `smaller`, by the most regular route; None if it does not.

    `freed` names the constants of `larger` that are estimated.
    """
    top, goal = library_name(larger), library_name(smaller)
    if top is None:
        return None
    waiting, seen = [Nesting(top, top, "", "interior")], set()
    while waiting:
        waiting.sort(key=lambda route: KINDS.index(route.kind))
        route = waiting.pop(0)
        if route.smaller == goal:
            return route if route.when else None
        if route.smaller not in seen:
            seen.add(route.smaller)
            usable = (link for link in _links() if set(link.frees).issubset(freed))
            waiting += [_joined(route, link) for link in usable if link.larger == route.smaller]
    return None
