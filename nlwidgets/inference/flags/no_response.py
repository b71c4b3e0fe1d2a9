"""The flag for a nonlinear curve that explains no more than chance would.

The extra sum of squares over a constant has an F test, with P raised to 1 - (1 - P)**m for the m
places that the search could choose among (Šidák 1967).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import ONE_SET, Batch, Objective
from nlwidgets.engine.starts.starting import by_cell, cell_parameters, pooled_sample
from nlwidgets.errors import listing
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.flags.direction import wrong_direction
from nlwidgets.thresholds import FLAT_SE_RATIO, LEVEL

_ADVICE = "Look for outliers, try a model of another shape, or report that none was detected."


def places_searched(objective: Objective, distinct: int) -> float:
    """About how many independent curves the search chose among, beyond what the F test counts."""
    mean, shape = objective.mean, objective.mean.shape
    per_value = 1.0 if shape.phases else 0.5 if shape.centres or len(shape.corners) > 1 else 0.0
    least = 1.0 + (mean.size - np.count_nonzero(mean.linear) > 1 or bool(shape.corners))
    return max(per_value * distinct, least)


def misfit_to_levels(objective: Objective, cell: Array) -> Array:
    """Each row's misfit to a constant for each cell, for a single data set."""
    (y,), roots = objective.y, objective.root_weights
    cell = np.unique(cell, return_inverse=True)[1]
    weights = np.ones(len(y)) if roots is None else roots[0] ** 2
    if objective.row_misfit is not None:
        return objective.misfit(objective.row_misfit.levels(y[None], weights, cell), ONE_SET)[0]
    levels = np.bincount(cell, y * weights) / np.bincount(cell, weights)
    return objective.misfit(levels[None, cell], ONE_SET)[0]


def _misfit(solution: Solution, objective: Objective) -> Array:
    return objective.misfit(solution.fitted[None], ONE_SET, solution.point[None])[0]


def chance_of_gain(gain: Array | float, extra: int, df: Array | float, places: float) -> Array:
    """The chance that noise gains this much (in dispersions) over a constant, at the best place."""
    from scipy.special import chdtrc, fdtrc

    gain, extra = np.maximum(gain, 0), max(extra, 1)
    single = chdtrc(extra, gain) if np.isinf(df).all() else fdtrc(extra, df, gain / extra)
    return -np.expm1(places * np.log1p(-single))


def beats_chance(gain: Array | float, extra: int, df: Array | float, places: float) -> Array:
    """Whether a gain is significant. Chernoff's bound on F settles clear cases without SciPy."""
    k, m = max(extra, 1), np.minimum(df, 1e9)
    log_bound = k * np.log(gain / k) - (k + m) * np.log1p((gain - k) / (k + m))
    clear = (gain > k) & (log_bound < 2 * math.log((1 - LEVEL) / places))
    if np.count_nonzero(clear) == clear.size:
        return np.asarray(clear)
    return np.asarray(chance_of_gain(gain, extra, df, places) <= 1 - LEVEL)


def _trend_misfit(solution: Solution) -> tuple[float, int] | None:
    """The misfit and size of the formula's purely linear terms, if a peak or a wave joins them."""
    objective, mean = solution.objective, solution.problem.mean
    shape = mean.shape
    if not (shape.centres or shape.phases) or objective.form.is_blocked or not objective.is_squares:
        return None
    if solution.problem.responses.are_several:
        return None
    slopes = mean.function.known_slopes()
    if not any(slope.variables for slope in slopes.values()):
        return None
    plain = np.array([name in slopes for name in mean.names])[mean.layout.owners]
    columns = objective.stack(solution.point[None], ONE_SET)[:-1][plain, 0]
    ones, y = objective.whiten(np.stack([np.ones(objective.y.shape), objective.y]), ONE_SET)[:, 0]
    design = np.vstack([ones, columns / np.linalg.norm(columns, axis=1, keepdims=True)]).T
    coefficients, _, rank, _ = np.linalg.lstsq(design, y)
    return float(np.sum((y - design @ coefficients) ** 2)), int(rank)


def _null_cells(solution: Solution) -> Array | None:
    """Each row's group or unit, if these may each have a constant of their own."""
    problem = solution.problem
    if (codes := solution.effects.units) is not None:
        within = any(
            (np.diff(x)[np.diff(codes) == 0] != 0).any() for x in problem.variables.values()
        )
        return codes if within else None
    cell = problem.mean.cells[1]
    grouped = problem.mean.layout.grouped
    return cell if grouped and 0 < cell.max() < solution.n_coefficients - 1 else None


def _flat_groups(solution: Solution, gains: Array, distinct: int) -> Array:
    """The nonlinear coefficients that serve only groups with no response of their own."""
    mean = solution.problem.mean
    extra = max(round(solution.n_coefficients / len(gains)) - 1, 1)
    places = places_searched(solution.objective, distinct)
    responds = beats_chance(gains, extra, solution.test_df, places)
    served = np.zeros(mean.size + 1, dtype=bool)
    if responds.all():
        return served[:-1]
    for index in mean.layout.index(mean.cells[0]):
        served[np.broadcast_to(index, responds.shape)[responds]] = True
    # Controls that have no curve were never expected to respond.
    lacking = mean.layout.lacks(mean.names, mean.cells[0], len(gains))
    for term in (term for term in mean.layout.terms if term.factors):
        served[term.at(mean.cells[0])[lacking]] = True
    return ~served[:-1] & ~mean.linear & ~mean.limits.held & responds.any()


def survive_flattening(cells: Objective, theta: Array, free: Array) -> Array:
    """Per data set: whether its standard errors survive a fit of the curve to its own level."""
    sets = np.arange(len(theta))
    level = replace(cells, y=Batch(cells, sets).level() + np.zeros(cells.y.shape))
    flat = descend(level, theta, sets, free=free, project=True, steps=30)
    here, there = (
        level.form.moves(gram, level.form.scale(gram) * free).diagonal(0, 1, 2)
        for gram in (level.gram(at, sets) for at in (theta, flat.theta))
    )
    survives = (np.abs(np.log(there / here)) < np.log(FLAT_SE_RATIO)) | ~free
    size = level.whiten(level.y.copy(), sets) + (level.family is not None)
    return np.asarray(survives.all(axis=1) & (flat.value <= 1e-12 * np.vecdot(size, size)))


def flat_message(finding: str, names: Sequence[str], advice: str | None = None) -> str:
    if advice:
        return f"{finding}. {advice}"
    if names:
        return f"{finding}, so {listing(names)} may describe noise and not a response. {_ADVICE}"
    return (
        f"{finding}. A flat line is one of this model's own curves. So if the points show no "
        "other pattern, that is a result, and the intervals say how much change they allow."
    )


def no_better_than(rival: str, chance: float) -> str:
    return f"The curve fits no better than {rival} (P = {chance:.2f})"


def _undefined_when_flat(solution: Solution, idle: Array) -> Array:
    """Those of the `idle` coefficients that a flat curve leaves without a value (Davies 1977).

    A rate of zero is as well defined as any other, but a step of no height has no place. So each
    group's curve is fitted to its own level, to see whether the standard errors survive there.
    """
    problem, mean = solution.problem, solution.problem.mean
    if mean.layout.additive or solution.degeneracy:
        return idle
    cells = by_cell(problem, problem.objective) if mean.layout.grouped else pooled_sample(problem)
    theta = cell_parameters(mean, solution.theta)
    index = np.stack(np.broadcast_arrays(*mean.layout.index(mean.cells[0])), axis=1)
    (sets,) = idle[index].any(axis=1).nonzero()
    cells, theta, index = cells.take_sets(sets), theta[sets], index[sets]
    free = (idle | mean.linear & ~mean.limits.held)[index]
    is_defined = survive_flattening(cells, theta, free)
    return idle & np.isin(np.arange(mean.size), index[~is_defined])


def _flat_responses(solution: Solution, objective: Objective, cell: Array | None) -> Iterator[Flag]:
    """A response with no curve of its own, which a clear one beside it would hide."""
    problem, mean, which = solution.problem, solution.problem.mean, solution.problem.which
    trees = problem.curve.responses
    if cell is None:
        flat = objective.misfit(Batch(objective, ONE_SET).level(), ONE_SET)[0]
    else:
        flat = misfit_to_levels(objective, cell * len(trees) + which)
    left = np.bincount(which, _misfit(solution, objective))
    uses = np.array([np.isin(mean.names, list(tree.params)) for tree in trees])
    uses = uses[:, mean.layout.owners] & ~mean.limits.held
    own, sizes = np.sum(uses & (uses.sum(axis=0) == 1), axis=1), np.bincount(which)
    levels, responds = 1 if cell is None else int(cell.max()) + 1, np.ones(len(trees), dtype=bool)
    for at, gain in enumerate(np.bincount(which, flat) - left):
        df, dispersion = solution.test_df, solution.dispersion
        if problem.responses.units is not None:
            df = max(sizes[at] - own[at], 1)
            dispersion = left[at] / df
        extra = own[at] - levels * (solution.effects.units is None)
        places = places_searched(objective, sizes[at] // levels)
        responds[at] = beats_chance(gain / dispersion, extra, df, places)
    idle = uses[~responds].any(axis=0) & ~uses[responds].any(axis=0) & ~mean.linear
    if names := named(solution, idle):
        flats = compress(problem.responses.names, (uses & idle).any(axis=1))
        yield Flag(
            "no_response",
            names,
            f"For {listing(flats)} the curve fits no better than a flat line, so {listing(names)} "
            f"may describe noise and not a response. {_ADVICE}",
        )


def no_response(solution: Solution) -> Iterator[Flag]:
    problem, mean, objective = solution.problem, solution.problem.mean, solution.objective
    if mean.is_linear or not problem.variables:
        return
    if by_unit := solution.effects.units is not None:
        roots = 1 / solution.relative_sd(solution.fitted, problem.weights)
        objective = replace(problem.objective, root_weights=roots[None])
    cell = _null_cells(solution)
    count = len(problem.responses.trees)
    flat = objective.flat_value
    if cell is not None:
        flat = misfit_to_levels(objective, cell * count + problem.which)
    value, rival = solution.value, "a flat line"
    null, size = flat.sum(), count * (1 if cell is None or by_unit else int(cell.max()) + 1)
    if (trend := _trend_misfit(solution)) and trend[0] < null:
        (null, size), rival = trend, "its linear terms alone"
    known = problem.family or solution.errors.scale_is_known
    dispersion = solution.dispersion if known else value / solution.df
    if problem.errors.sides is not None:
        dispersion = problem.errors.new_sigma(solution) ** 2
    test = np.float64(null - value) / dispersion, solution.n_coefficients - size, solution.test_df
    chance = 0.0
    if not beats_chance(*test, places_searched(objective, solution.n)):
        distinct = max(len(np.unique(values)) for values in problem.variables.values())
        chance = float(chance_of_gain(*test, places_searched(objective, distinct)))
    if (
        count > 1
        and chance <= 1 - LEVEL
        and (alone := list(_flat_responses(solution, objective, cell)))
    ):
        yield from alone
        return
    if chance > 1 - LEVEL:
        idle, finding = (
            ~mean.linear & ~mean.limits.held,
            no_better_than(rival, chance),
        )
    elif cell is not None and not by_unit:
        gains = np.bincount(cell, flat - _misfit(solution, objective))
        idle = _flat_groups(solution, gains / dispersion, max(solution.n // len(gains), 1))
        finding = "In some groups the curve fits no better than a flat line"
    else:
        return
    if not idle.any():
        return
    names = named(solution, idle if trend else _undefined_when_flat(solution, idle))
    yield Flag("no_response", names, flat_message(finding, names, wrong_direction(problem)))
