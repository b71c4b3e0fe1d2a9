"""Where the coefficients may go: a box, and conditions that tie several together."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.bounds import Limits, Range
from nlwidgets.errors import InputError
from nlwidgets.formula.algebra import simplify, sub
from nlwidgets.formula.derive import is_linear
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import apply, num, param, substitute, var, with_values
from nlwidgets.library.model import Condition


def _as_bound(condition: Condition) -> tuple[str, bool, float] | None:
    """The parameter, whether it is limited from below, and the limit, if it is that simple."""
    margin = condition.margin
    if len(margin.params) != 1 or not is_linear(margin, margin.params):
        return None
    (name,) = margin.params
    offset, (slope,) = evaluate_with_slopes(margin, {}, {name: 0.0}, [name])
    return (name, bool(slope > 0), float(-offset / slope) + 0.0) if slope else None


def _with_fixed(conditions: tuple[Condition, ...], fixed: Mapping[str, float]) -> list[Condition]:
    left = []
    for condition in conditions:
        margin = with_values(condition.margin, fixed)
        if margin.params:
            left.append(Condition(margin, condition.strict, condition.comparison))
        elif evaluate(margin, {}, {}) < 0:
            given = ", ".join(f"{n} = {fixed[n]:g}" for n in sorted(condition.margin.params))
            reason = f"but {given}" if given else "which does not hold"
            raise InputError(f"This model needs {to_text(condition.comparison)}, {reason}.")
    return left


def parameter_limits(
    names: tuple[str, ...],
    conditions: tuple[Condition, ...],
    fixed: Mapping[str, float],
    bounds: Mapping[str, Range],
) -> Limits:
    """The model's own ranges and the user's bounds together, one entry per parameter."""
    box, joint = Limits.none(len(names)), []
    for name, (lower, upper) in bounds.items():
        box.lower[names.index(name)], box.upper[names.index(name)] = lower, upper
    for condition in _with_fixed(conditions, fixed):
        if (simple := _as_bound(condition)) is None:
            joint.append(condition)
            continue
        name, from_below, value = simple
        at = names.index(name)
        if from_below and value >= box.lower[at]:
            box.lower[at], box.strict_lower[at] = value, condition.strict
        elif not from_below and value <= box.upper[at]:
            box.upper[at], box.strict_upper[at] = value, condition.strict
        if box.lower[at] >= box.upper[at]:
            raise InputError(
                f"No value of `{name}` is left: this model needs "
                f"{to_text(condition.comparison)}, which the bounds or fixed values rule out."
            )
    return Limits(box.lower, box.upper, box.strict_lower, box.strict_upper, tuple(joint))


def on_rows(conditions: tuple[Condition, ...], columns: Mapping[str, Array]) -> list[Condition]:
    """Conditions that involve columns, at the rows where each column is least and greatest."""
    found = []
    for condition in conditions:
        names = sorted(condition.margin.variables)
        for row in {end(columns[name]) for name in names for end in (np.argmin, np.argmax)}:
            leaves = {var(name): num(columns[name][row]) for name in names}
            margin = simplify(substitute(condition.margin, leaves))
            found.append(replace(condition, margin=margin))
    return found


def as_conditions(limits: Limits, at: int, name: str) -> list[Condition]:
    """One parameter's bounds as conditions, for a parameter that is a sum of coefficients."""
    sides = [
        (num(limits.lower[at]), param(name), limits.strict_lower[at]),
        (param(name), num(limits.upper[at]), limits.strict_upper[at]),
    ]
    return [
        Condition(sub(high, low), bool(strict), apply("lt" if strict else "le", low, high))
        for low, high, strict in sides
        if np.isfinite((low if low.op == "num" else high).value)
    ]
