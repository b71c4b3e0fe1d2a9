"""What the fit minimises, over two coefficients, with all else held at its estimate."""

from dataclasses import dataclass, replace

import numpy as np

from nlwidgets.api.fitting import fit_spec
from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.losses import Absolute, Robust
from nlwidgets.engine.estimators.pipeline import solve_from
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import path_from
from nlwidgets.engine.problem.naming import bare
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.errors import InputError
from nlwidgets.progress import track
from nlwidgets.workbench.axes import Axis
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.field_values import origin_of
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.starts import lead_group
from nlwidgets.workbench.state import Errors, State

CELLS = (96, 60)
_MOST_OFFERED = 60
_LOSSES = {
    "huber": "Huber loss",
    "bisquare": "bisquare loss",
    "absolute": "sum of absolute residuals",
}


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
    #: Whether the scores are of only the group that the two coefficients belong to.
    is_one_group: bool


def criterion_name(errors: Errors) -> str:
    if errors.family != "normal":
        return "deviance"
    if errors.random:
        return "penalised sum of squares"
    if errors.correlation != "independent":
        return "generalised sum of squares"
    is_weighted = errors.weights or errors.variance != "constant"
    squares = "weighted sum of squares" if is_weighted else "residual sum of squares"
    return _LOSSES.get(errors.loss, squares)


class _Criterion:
    """With a solution's variance, correlation, robust scale and random effects held."""

    def __init__(self, solution: Solution, rows: Array | None = None) -> None:
        self._solution, scatter = solution, solution.errors
        self._robust = scatter if isinstance(scatter, Robust) else None
        whole = solution.problem.objective if self._robust else solution.objective
        self._objective: Objective = whole if rows is None else whole.take_rows(rows)

    def __call__(self, theta: Array) -> Array:
        objective, sets = self._objective, np.zeros(len(theta), dtype=int)
        effects = self._solution.point[theta.shape[1] :]
        points = np.hstack([theta, np.broadcast_to(effects, (len(theta), len(effects)))])
        value = objective.value(points, sets)
        if self._robust is None:
            return value
        scale = 1.0 if isinstance(self._robust, Absolute) else self._solution.sigma
        sizes = np.sqrt(objective.misfit(objective.fitted(points, sets), sets)) / scale
        return np.where(np.isfinite(value), self._robust.penalty(sizes).sum(axis=1), np.inf)


def _reached(solution: Solution, pair: list[int]) -> tuple[Array | None, bool]:
    """The rows that the pair reaches, if the criterion is a sum over rows and they are not all.

    Also whether they are a fit of their own, sharing nothing with the other rows.
    """
    problem = solution.problem
    if not problem.errors.has_independent_rows:
        return None, False
    index = np.array([np.broadcast_to(at, solution.n) for at in problem.mean.index])
    reached = np.isin(index, pair).any(axis=0)
    if reached.all():
        return None, False
    own = np.unique(index[:, reached])
    is_apart = not np.isin(index[:, ~reached], own).any() and len(own) == len(index)
    return np.flatnonzero(reached), is_apart


def _axis(state: State, source: Source, name: str, best: float, start: float) -> Axis:
    """Around the optimum, in steps that leave it still when a click moves the start within it.

    A place along x has the span of x as its scale, and any other coefficient its own size.
    """
    reach, points = abs(best) * 0.9, source.points(state)
    curves = source.curves(state)
    if curves.layout.by_label[name].parameter in curves.curve.places(state.x):
        reach = float(np.ptp(points.variables[state.x][points.spanning])) / 2
    reach = reach or 1.0
    while reach < abs(start - best):
        reach *= 2
    return Axis(name, best - reach, best + reach, origin=origin_of(state, source, name))


def _over_grid(part: _Criterion, best: Solution, pair: list[int], x: Axis, y: Axis) -> Array:
    across, up = (
        axis.low + (np.arange(n) + 0.5) / n * (axis.high - axis.low)
        for axis, n in zip((x, y), CELLS, strict=True)
    )
    box = best.problem.mean.limits.select(np.array(pair))
    line, rss = np.tile(best.theta, (len(across), 1)), []
    line[:, pair[0]] = across
    for height in track(up.tolist(), "Mapping"):
        line[:, pair[1]] = height
        allowed = (box.inside(line[:, pair]) == line[:, pair]).all(axis=1)
        rss.append(np.where(allowed, part(line), np.inf))
    return np.array(rss)


@np.errstate(all="ignore")
def rss_map(state: State, source: Source, names: tuple[str, str], best: Solution) -> RssMap:
    """`best` is the optimum that the search finds. The start may lead to a better one."""
    problem, start = best.problem, source.start(state)
    first = np.array([start[name] for name in problem.names])
    steps, ended = path_from(problem.objective, first)[0], solve_from(problem, first[None])
    if ended is None or not len(steps):
        raise InputError("The curve is undefined here, so there is no map. Press Guess.")
    # The solver goes down under the given weights, and then estimates the scatter too.
    steps = np.vstack([steps, ended.theta])
    reached, lowest = _Criterion(best)(np.array([ended.theta, best.theta]))
    best = ended if reached < lowest * (1 - 1e-6) else best
    pair = [problem.names.index(name) for name in names]
    optimum = dict(zip(problem.names, best.theta.tolist(), strict=True))
    x, y = (_axis(state, source, name, optimum[name], start[name]) for name in names)
    rows, is_apart = _reached(best, pair)
    part = _Criterion(best, rows)
    scored = part if is_apart else _Criterion(best)
    at_start, at_end, at_best = scored(np.array([first, ended.theta, best.theta])).tolist()
    rss = _over_grid(part, best, pair, x, y) + (at_best - part(best.theta[None])[0])
    return RssMap(x, y, rss, optimum, steps[:, pair], (at_start, at_end, at_best), is_apart)


def mapped_names(bench: Workbench) -> tuple[list[str], str, str]:
    """The coefficients on offer, and the two that are mapped. They follow the handles' group."""
    curves, lead = bench.source.curves(bench.state), lead_group(bench.state, bench.source)
    names = [name for name, held in zip(curves.names, curves.limits.held, strict=True) if not held]
    own = {
        curves.names[at]
        for terms in curves.index.values()
        for at in terms[:, curves.lead(lead)]
        if at >= 0
    }
    if lead is not None or len(names) > _MOST_OFFERED:
        names = [name for name in names if name in own]
    if len(names) < 2:
        raise InputError("The map needs two free parameters.")

    owners = {name: curves.layout.by_label[name].parameter for name in names}

    def likeliest(wanted: str | None, beside: str) -> str:
        return min(
            (name for name in names if name != beside),
            key=lambda n: (
                n != wanted,
                owners[n] != bare(wanted or ""),
                owners[n] == owners.get(beside),
                n not in own,
            ),
        )

    x = likeliest(bench.desk.map_x, "")
    return names, x, likeliest(bench.desk.map_y, x)


def mapped(bench: Workbench, names: tuple[str, str]) -> RssMap | None:
    """None until it is ready."""
    state, source = bench.state, bench.source
    searched = replace(state.draft.settings, search=True)

    def optimum() -> Solution:
        return fit_spec(*source.few_rows(state, searched)).solution

    label = "Drawing the map"
    if (best := bench.jobs.later(("optimum", source, state.key(searched)), optimum, label)) is None:
        return None
    key = "map", source, state.key(state.draft), names
    return bench.jobs.later(key, lambda: rss_map(state, source, names, best), label)
