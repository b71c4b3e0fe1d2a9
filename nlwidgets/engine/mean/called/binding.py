"""Giving each Python function in a curve the table that it is to be called on."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.called.probing import Clues, Probe
from nlwidgets.engine.mean.called.python import PythonMean
from nlwidgets.engine.mean.called.series import Grouping
from nlwidgets.engine.mean.composite import is_whole
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node
from nlwidgets.library.calling import PythonFunction
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec


def _number(value: Any, otherwise: float = np.nan) -> float:
    """What is no number is refused, or read as a date, when the settings are."""
    return float(value) if isinstance(value, Real) and not np.isnan(float(value)) else otherwise


def _clues(function: PythonFunction, given: Sequence[Node], spec: FitSpec) -> list[dict[str, Any]]:
    """The start, the fixed values and the bounds, under the function's own names."""
    start, fixed, bounds = clues = [dict[str, Any](), dict[str, Any](), dict[str, Any]()]
    starts = {str(label).partition("[")[0]: value for label, value in spec.start.items()}
    for name, node in zip(function.parameters, given, strict=True):
        if node.op not in ("param", "num"):
            continue
        held = node.value if node.op == "num" else spec.fixed.get(node.value)
        for found, value in ((start, starts.get(node.value)), (fixed, held)):
            if np.isfinite(number := _number(value)):
                found[name] = number
        pair = spec.bounds.get(node.value)
        if isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 and name not in fixed:
            lower, upper = _number(pair[0], -np.inf), _number(pair[1], np.inf)
            bounds |= {name: (lower, upper)} if lower < upper else {}
    return clues


def _bound(
    node: Node, curve: Curve, spec: FitSpec, rows: Rows, y: Array, excluded: Array, to_fit: bool
) -> PythonMean:
    function: PythonFunction = node.value
    given, values = node.args[: len(function.variables)], node.args[len(function.variables) :]
    xs = [
        rows.numbers[one.value]
        if one.op == "var"
        else evaluate(one, rows.numbers, dict.fromkeys(one.params, 1.0))
        for one in given
    ]
    if not all(one.variables for one in given):
        raise InputError(f"`{function.name}` needs a column for each of its predictors.")
    covariates = sorted({name for one in values for name in one.variables})
    whole = is_whole(curve, node)
    start, fixed, bounds = _clues(function, values, spec)
    clues = Clues(start, fixed, bounds, y, not whole, spec.seed)
    grouping = Grouping.of(rows, xs, list(rows.factors), covariates)
    kept = grouping
    if excluded.any():
        kept = Grouping.of(rows, xs, list(rows.factors), covariates, excluded)
    if (kept.codes < 0).all():
        raise InputError(f"No rows are left to fit, of the {len(rows):,} in the data.")
    try:
        probe = Probe(function, grouping, clues)
    except InputError:  # A row may have been excluded because the function refuses it.
        if kept is grouping:
            raise
        probe = Probe(function, kept, clues)
    probe.settle()
    if covariates and probe.caller.is_pointwise:
        probe = Probe(function, Grouping.of(rows, xs, list(rows.factors), (), excluded), clues)
        probe.settle()
    if (moved := [one for one in given if one.params]) and not probe.caller.is_pointwise:
        raise InputError(
            f"`{function.name}` looks across rows, so its x cannot be `{to_text(moved[0])}`, which "
            "has a parameter in it. Make that a parameter of the function itself."
        )
    is_surveyed = to_fit and (spec.search or not probe.is_started)
    return PythonMean(probe, curve.variables if whole else function.variables, is_surveyed)


def needs_data(curve: Curve) -> bool:
    return any(isinstance(node.value, PythonFunction) for node in curve.externals)


@np.errstate(all="ignore")
def with_data(
    curve: Curve, spec: FitSpec, rows: Rows, y: Array, excluded: Array, to_fit: bool
) -> Curve:
    """`rows` are all the table's, with the factors that tell its series apart."""
    y, made = np.where(excluded | np.isinf(y), np.nan, y), dict[Node, Node]()

    def bind(node: Node) -> Node:
        if not isinstance(node.value, PythonFunction):
            return node
        if node not in made:
            made[node] = Node(
                node.op, node.args, _bound(node, curve, spec, rows, y, excluded, to_fit)
            )
        return made[node]

    return curve.rewritten(bind)
