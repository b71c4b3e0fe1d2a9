"""Quantities that users type, such as `log(2)/k`: reading them, and a row for each group."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, listing, match_or_all
from nlwidgets.formula.derive import is_linear
from nlwidgets.formula.evaluate import evaluate_with_slopes
from nlwidgets.formula.parse import parse_expression
from nlwidgets.formula.text import backticked, to_text
from nlwidgets.formula.tokens import NAME
from nlwidgets.formula.tree import Node, leaf_names, num, param, rewrite, walk, with_values
from nlwidgets.inference.arguments import check_exists
from nlwidgets.inference.intervals.limits import coefficient_limits
from nlwidgets.inference.intervals.profile import is_exact_line
from nlwidgets.inference.prediction.quantities import Quantities, estimates, group_rows
from nlwidgets.inference.trust import Trust


def parse_quantity(problem: Problem, text: Any) -> Node:
    """An expression of parameters, fixed values, and coefficients such as `Vm[treated]`."""
    if not isinstance(text, str):
        raise InputError(f'Give the quantity as text, such as "log(2)/k", not {text!r:.40}.')
    defined = problem.curve.definitions
    known = dict.fromkeys([*problem.mean.names, *problem.fixed, *problem.names, *defined])

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith("`") else backticked(match[0])

    def settle(node: Node) -> Node:
        if node.op == "call":
            raise InputError(f"`{node.value}` is not a function.")
        if node.op not in ("name", "var"):
            return node
        if tree := defined.get(node.value):
            if tree.variables:
                raise InputError(
                    f"`{node.value}` is `{to_text(tree)}`, which changes with "
                    f"{listing(sorted(tree.variables))}. Give that expression, with a number in "
                    "the column's place."
                )
            return with_values(tree, problem.fixed)
        if node.value in problem.table and node.value not in known:
            raise InputError(
                f"`{node.value}` is a column, and a derived quantity is made of parameters. Put a "
                "number in its place, or use `predict`."
            )
        if node.value not in known:
            advice = match_or_all(node.value, known)
            raise InputError(f"The fit has no parameter `{node.value}`.{advice}")
        check_exists(problem, node.value)
        return num(problem.fixed[node.value]) if node.value in problem.fixed else param(node.value)

    return rewrite(parse_expression(re.sub(rf"`[^`]*`|(?:{NAME})\[[^\]]*\]", quoted, text)), settle)


def expression_at(
    problem: Problem, tree: Node, codes: Mapping[str, Array], count: int
) -> Quantities:
    leaves = leaf_names(tree, "param")

    def function(values: dict[str, Array], which: Array) -> tuple[Array, Array]:
        return evaluate_with_slopes(tree, {"": np.zeros(len(which))}, values, leaves)

    return Quantities.of(problem, function, leaves, codes, count)


def _divisors(tree: Node) -> list[Node]:
    return [node.args[1] for node in walk(tree) if node.op == "div" and node.args[1].params]


def _under_logarithm(tree: Node) -> Node | None:
    """What the tree takes the logarithm of, if it then only adds and multiplies by numbers."""
    while tree.op in ("neg", "add", "sub", "mul", "div"):
        varied = [side for side, arg in enumerate(tree.args) if arg.params]
        if len(varied) != 1 or (tree.op == "div" and varied == [1]):
            return None
        tree = tree.args[varied[0]]
    return tree.args[0] if tree.op in ("log", "log10", "log2") else None


@np.errstate(all="ignore")
def _carried_over(tree: Node, inner: Node, found: dict[str, Array]) -> dict[str, Array]:
    """Profile limits pass through a function that goes one way, and so does the lack of one."""
    outer = rewrite(tree, lambda node: param("") if node is inner else node)
    places = np.array([found["estimate"], found["lower"].clip(0), found["upper"]])
    values, (slopes,) = evaluate_with_slopes(outer, {}, {"": places}, [""])
    lower, upper = np.sort(values[1:], axis=0)
    se = np.abs(slopes[0]) * found["se"]
    return {"estimate": values[0], "se": se, "lower": lower, "upper": upper}


def _beside_runaways(
    trust: Trust, tree: Node, codes: Mapping[str, Array], count: int, level: float
) -> dict[str, Array]:
    """Profile limits where an estimate has run away, and only the plainest profile is reliable.

    A logarithm takes the limits of its argument, and a lone coefficient those of `conf_int`.
    """
    inner = _under_logarithm(tree) or tree
    quantities = expression_at(trust.solution.problem, inner, codes, count)
    found = estimates(trust, quantities, level, "profile")
    if inner.op == "param" and len(quantities.index) == 1:
        limits = coefficient_limits(trust, quantities.index[0], level, "profile")
        found["lower"], found["upper"] = limits.T
    return found if inner is tree else _carried_over(tree, inner, found)


def derive(
    trust: Trust, expression: Any, level: float, method: str, replicates: Array | None = None
) -> pd.DataFrame:
    """A row per group; one row if the expression names only particular groups' coefficients."""
    problem = trust.solution.problem
    tree = parse_quantity(problem, expression)
    rows, labels = group_rows(problem, tree.params)
    varying = {term.parameter for term in problem.mean.layout.terms if term.factors}
    if not varying or (tree.params.difference(problem.mean.names) and not tree.params & varying):
        rows, labels = rows[:1], pd.Index([expression], name="quantity")
    codes = {name: values[rows] for name, values in problem.mean.codes.items()}
    # Groups that share all that the expression uses are computed once.
    index = np.vstack([rows * 0, expression_at(problem, tree, codes, len(rows)).index])
    _, distinct, copies = np.unique(index, axis=1, return_index=True, return_inverse=True)
    codes = {name: values[distinct] for name, values in codes.items()}
    quantities = expression_at(problem, tree, codes, len(distinct))
    straight = is_exact_line(trust.solution) and is_linear(tree, tree.params)
    way = "wald" if straight and method == "profile" else method
    drawn = None if replicates is None else quantities.over(replicates)
    if way == "profile" and trust.unbounded.any():
        columns = _beside_runaways(trust, tree, codes, len(distinct), level)
    else:
        columns = estimates(trust, quantities, level, way, drawn=drawn)
    half_open = np.isinf(columns["lower"]) != np.isinf(columns["upper"])
    for divisor in _divisors(tree) if way == "profile" and half_open.any() else ():
        # Past a divisor's zero the quantity returns from the other infinity (Fieller 1954).
        own = estimates(trust, expression_at(problem, divisor, codes, len(distinct)), level, way)
        crosses = half_open & (own["lower"] < 0) & (own["upper"] > 0)
        columns["lower"][crosses], columns["upper"][crosses] = -np.inf, np.inf
    found = pd.DataFrame({name: values[copies.ravel()] for name, values in columns.items()}, labels)
    found.attrs = {"method": method, "level": level}
    return found
