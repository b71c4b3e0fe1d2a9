"""Starts for several responses, found one response at a time.

A search of them all at once sees one jumble of values, in which it can tell neither sizes nor
periods. So one response is searched alone, and each further one with what is already known held.
Which goes first decides what a shared parameter is learnt from, so each has a turn.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.composite import Composite
from nlwidgets.engine.mean.formula import Formula
from nlwidgets.engine.problem.coefficients import build_layout
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.problem.subsets import pooled
from nlwidgets.engine.starts.optima import refine
from nlwidgets.engine.starts.search import search
from nlwidgets.engine.starts.starting import parameter_start
from nlwidgets.engine.starts.symmetry import conventional
from nlwidgets.formula.external import ROW, externals
from nlwidgets.formula.tree import Node, with_values

_MOST_TURNS = 6


def _alone(part: Problem, tree: Node, known: Mapping[str, float]) -> dict[str, float] | None:
    """The rest of this curve's parameters, from the rows of its own response."""
    tree = with_values(tree, known)
    free = np.isin(part.mean.names, list(tree.params))
    if not (names := tuple(name for name in part.mean.names if name in tree.params)):
        return {}
    flat = pooled(part.objective, part.parameter_limits)
    conditions = [replace(c, margin=with_values(c.margin, known)) for c in flat.limits.conditions]
    own = tuple(c for c in conditions if c.margin.params and c.margin.params <= tree.params)
    mean = replace(
        flat.mean,
        function=(Composite if externals(tree) else Formula)(tree, names),
        layout=build_layout(names, {}, {}),
        limits=replace(flat.limits.select(free), conditions=own),
    )
    used = {
        name: values for name, values in flat.variables.items() if name in {*tree.variables, ROW}
    }
    flat, hint = replace(flat, mean=mean, variables=used), parameter_start(part)[:, free]
    found = search(flat, 1, None if np.isnan(hint).all() else hint)
    if not np.isfinite(found.value[0, 0]):
        return None
    (theta,) = conventional(flat, found.theta[:, 0], found.ties, hint).tolist()
    return dict(zip(names, theta, strict=True))


def starts_by_response(problem: Problem) -> list[Array]:
    """Distinct optima (1, coefficients) under the problem's own weights, the best first."""
    mean, function = problem.mean, problem.mean.function
    if (
        not problem.responses.are_several
        or problem.curve.system
        or not isinstance(function, Formula)
    ):
        return []
    trees, parts = function.responses, [part for _, part in problem.parts.values()]
    solved: dict[tuple[object, ...], dict[str, float] | None] = {}
    starts = []
    for first in range(min(len(trees), _MOST_TURNS)):
        known: dict[str, float] = {}
        left, at = set(range(len(trees))), first
        while left:
            key = at, *((name, known.get(name)) for name in sorted(trees[at].params))
            if key not in solved:
                solved[key] = _alone(parts[at], trees[at], known)
            known |= solved[key] or {}
            left.remove(at)
            at = min(sorted(left), key=lambda k: len(trees[k].params - known.keys()), default=0)
        if known.keys() >= set(mean.names):
            starts.append([known[name] for name in mean.names])
    if not starts:
        return []
    theta = mean.limits.inside(mean.layout.spread(np.unique(starts, axis=0)))
    ended = refine(problem.objective, theta[None], ONE_SET, 60, 1e-9)
    distinct = np.unique(np.round(np.log(ended.value[0] + 1e-300), 5), return_index=True)[1]
    return [ended.theta[0, at, None] for at in distinct if np.isfinite(ended.value[0, at])]
