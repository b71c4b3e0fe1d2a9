"""The residual sum of squares over two coefficients, with the others at their optimum."""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.covariance import ONE_SET
from nlwidgets.engine.naming import bare
from nlwidgets.engine.objective import Objective
from nlwidgets.engine.problem import build_problem
from nlwidgets.engine.solver import path_from
from nlwidgets.errors import InputError
from nlwidgets.formula.features import location_parameters
from nlwidgets.progress import track
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

CELLS = (96, 60)


@dataclass(frozen=True, eq=False)
class RssMap:
    x: Axis
    y: Axis
    #: (rows of y, columns of x); infinite where the model is undefined or out of bounds.
    rss: Array
    optimum: dict[str, float]
    #: (steps, 2): from the start, downhill.
    path: Array
    #: At the start, at the end of the path, and at the optimum.
    scores: tuple[float, float, float]


def _axis(name: str, best: float, start: float, span: float | None) -> Axis:
    """Around the optimum, in steps that leave it still when a click moves the start within it.

    A place along x has the `span` of x as its scale, and any other coefficient its own size.
    """
    reach = (abs(best) * 0.9 if span is None else span / 2) or 1.0
    while reach < abs(start - best):
        reach *= 2
    return Axis(name, best - reach, best + reach)


def _over_grid(
    objective: Objective, best: Array, pair: list[int], across: Array, up: Array
) -> Array:
    """Only the rows that the pair reaches are evaluated again, which may be one group's."""
    reached = np.zeros(objective.rows, dtype=bool)
    for index in objective.mean.index:
        reached |= np.isin(index, pair)
    rest = objective.misfit(objective.fitted(best[None], ONE_SET), ONE_SET)[0, ~reached].sum()
    part, box = (
        objective.take_rows(np.flatnonzero(reached)),
        objective.limits.select(np.array(pair)),
    )
    line, rss = np.tile(best, (len(across), 1)), []
    line[:, pair[0]] = across
    for height in track(up.tolist(), "Mapping"):
        line[:, pair[1]] = height
        allowed = (box.inside(line[:, pair]) == line[:, pair]).all(axis=1)
        found = rest + part.value(line, np.zeros(len(line), dtype=int))
        rss.append(np.where(allowed, found, np.inf))
    return np.array(rss)


def rss_map(state: State, source: Source, names: tuple[str, str]) -> RssMap:
    draft = state.draft
    plain = replace(draft.settings, errors=replace(draft.errors, random=()))
    problem = build_problem(*source.few_rows(state, plain))
    objective = problem.objective
    optimum, start = source.start(state, draft.settings), source.start(state)
    best, first = (np.array([values[n] for n in problem.names]) for values in (optimum, start))
    pair = [problem.names.index(name) for name in names]
    places = location_parameters(source.curves(state).curve.tree, state.x)
    spans = dict.fromkeys(places, float(np.ptp(source.points(state).variables[state.x])))
    with np.errstate(all="ignore"):
        lowest = float(objective.value(best[None], ONE_SET)[0])
        steps, values = path_from(objective, first)
        if not np.isfinite(lowest) or not len(steps):
            raise InputError("The curve is undefined here, so there is no map. Press Guess.")
        x, y = (_axis(name, optimum[name], start[name], spans.get(bare(name))) for name in names)
        across, up = (
            a.low + (np.arange(n) + 0.5) / n * (a.high - a.low)
            for a, n in zip((x, y), CELLS, strict=True)
        )
        rss = _over_grid(objective, best, pair, across, up)
    return RssMap(x, y, rss, optimum, steps[:, pair], (values[0], values[-1], lowest))
