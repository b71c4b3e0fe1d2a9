"""What is wrong with an estimate, in words that say what to do next."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import compress

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.covariance import ONE_SET
from nlwidgets.engine.degeneracy import ALIAS, POLE, SPIKE
from nlwidgets.engine.families import BINOMIAL
from nlwidgets.engine.naming import bare
from nlwidgets.engine.solution import Solution
from nlwidgets.errors import counted, listing
from nlwidgets.formula.evaluate import evaluate_with_slopes
from nlwidgets.formula.features import location_parameters
from nlwidgets.formula.text import to_text
from nlwidgets.inference.screening import (
    LEVEL,
    chance_of_no_response,
    constant_misfit,
    places_searched,
    unbounded_coefficients,
)
from nlwidgets.inference.simpler import simpler_at

#: Flags that cast no doubt on the optimum itself.
NOTICES = frozenset({"start_overruled", "better_fit_exists", "rows_dropped"})
_NO_LIMITS = frozenset({"not_converged", "not_identifiable", "no_response", "degenerate"})
_TRICKS = {
    SPIKE: "The curve has a spike that only one or two values of x can see, so its height and width "
    "are guesses. Look for an outlier there, or sample more closely around it.",
    POLE: "The curve is infinite somewhere between your points. Unless that is expected, set bounds "
    "that keep the divisor from zero, or choose another model.",
    ALIAS: "The wave is too fast for the spacing of x, and a slower one passes through the same "
    "points. Fix or bound the period, or sample more often.",
}


@dataclass(frozen=True)
class Flag:
    code: str
    params: tuple[str, ...]
    message: str
    #: A library model to try instead.
    simpler: str | None = None


def _under(codes: Set[str], flags: tuple[Flag, ...], solution: Solution) -> Array:
    if not flags:
        return np.zeros(len(solution.theta), dtype=bool)
    flagged = {name for flag in flags if flag.code in codes for name in flag.params}
    return np.array([name in flagged for name in solution.problem.names])


def without_limits(flags: tuple[Flag, ...], solution: Solution) -> Array:
    """A mask of the coefficients for which no kind of interval means anything."""
    return _under(_NO_LIMITS, flags, solution)


def without_se(flags: tuple[Flag, ...], solution: Solution) -> Array:
    """A mask of the coefficients whose standard errors are meaningless."""
    mask = _under(_NO_LIMITS | {"at_bound"}, flags, solution) | solution.covariance.lost
    unbounded = _under({"unbounded"}, flags, solution)
    if not unbounded.any():
        return mask
    # A rate can be sharply defined near its estimate, and a far steeper curve still be just
    # possible. Its standard error describes the first fact, and its interval the second.
    problem = solution.problem
    places = {n for x in problem.variables for n in location_parameters(problem.mean.tree, x)}
    sharp = np.abs(solution.theta) > 2 * solution.critical(LEVEL) * solution.covariance.se
    sharp &= ~problem.mean.linear & [bare(name) not in places for name in problem.names]
    return mask | (unbounded & ~(sharp & (unbounded.sum() == 1)))


def _named(solution: Solution, mask: Array) -> tuple[str, ...]:
    return tuple(compress(solution.problem.names, mask.tolist()))


def _shaping(solution: Solution) -> tuple[str, ...]:
    mean = solution.problem.mean
    return _named(solution, ~mean.linear & ~mean.limits.held)


def _not_converged(solution: Solution) -> str:
    advice = "Try another start, fix a parameter, or choose a simpler model."
    if extreme := _named(
        solution, np.abs(np.log10(np.abs(solution.theta) + (solution.theta == 0))) > 250
    ):
        advice = (
            f"{listing(extreme)} would have to be beyond the range of numbers, because x is far "
            "from zero. Subtract a reference from x, as in `exponential_growth(year - 2000)`."
        )
    return f"The solver stopped short of an optimum, so these are not the best estimates. {advice}"


def _no_response(solution: Solution) -> Iterator[Flag]:
    problem, mean = solution.problem, solution.problem.mean
    if mean.is_linear or not problem.variables:
        return
    objective, value = solution.objective, solution.value
    if solution.random:
        objective, value = problem.objective, float(np.sum(solution.weighted_residuals**2))
    cell = mean.cells[1] if mean.layout.grouped else None
    levels = 1 if cell is None else int(cell.max()) + 1
    if levels >= solution.n_coefficients:
        cell, levels = None, 1
    dispersion = (
        solution.dispersion if problem.family or solution.scale_is_known else value / solution.df
    )
    gain = (constant_misfit(objective, ONE_SET, cell) - value) / dispersion
    extra, df = solution.n_coefficients - levels, solution.test_df
    chance = chance_of_no_response(gain, extra, df, places_searched(objective, solution.n))[0]
    if chance > 1 - LEVEL:
        distinct = max(len(np.unique(values)) for values in problem.variables.values())
        chance = chance_of_no_response(gain, extra, df, places_searched(objective, distinct))[0]
    if chance > 1 - LEVEL:
        names = _shaping(solution)
        yield Flag(
            "no_response",
            names,
            f"The curve fits no better than a flat line (P = {chance:.2f}), so {listing(names)} "
            "cannot be interpreted. Look for outliers, try a model of another shape, or report "
            "that no response was detected.",
        )


def _not_identifiable(solution: Solution, mask: Array, always: bool) -> Iterator[Flag]:
    if names := _named(solution, mask):
        if len(names) == 1:
            problem = f"Changing {listing(names)} does not change the curve at these values of x"
            remedy = "Fix it at a known value, or take it out of the model"
        else:
            problem = f"Only a combination of {listing(names)} affects the curve"
            remedy = "Fix one of them, or choose a model with fewer parameters"
        where = "" if always else " at this optimum"
        yield Flag(
            "not_identifiable",
            names,
            f"{problem}{where}, so the values shown are arbitrary. {remedy}.",
        )


def _advice(simpler: str | None, otherwise: str) -> str:
    return (
        f"That limit is the {simpler.capitalize()} model: fit `{simpler}` instead."
        if simpler
        else otherwise
    )


def _separated(solution: Solution) -> bool:
    y, fitted = solution.problem.y, solution.fitted
    extreme = (y == 0) | (y == 1)
    return solution.problem.family is BINOMIAL and bool(
        np.abs(y - fitted)[extreme].max(initial=0) < 1e-3 and extreme.sum() > len(y) / 2
    )


def _unbounded(solution: Solution, sides: Array) -> Iterator[Flag]:
    names = _named(solution, sides.any(axis=1))
    if not names:
        return
    kinds = {"no limit on either side": sides.all(axis=1)}
    kinds |= {
        "no upper limit": sides[:, 1] & ~sides[:, 0],
        "no lower limit": sides[:, 0] & ~sides[:, 1],
    }
    lacks = " and ".join(
        f"{k} for {listing(_named(solution, m))}" for k, m in kinds.items() if m.any()
    )
    remedy = (
        "The points do not cover the part of the curve that would settle it, such as a plateau or a "
        "steep rise. Add data there, fix a parameter at a known value, or choose a simpler model."
    )
    if _separated(solution):
        remedy = (
            "This is complete separation: the successes and the failures do not overlap, so any "
            "steep enough curve fits. Add doses between them, or fix the steepness."
        )
    simpler = None
    for at in np.flatnonzero(sides[:, 1])[:10]:
        name = solution.problem.names[at]
        if simpler := simpler_at(solution.problem.curve, bare(name), np.inf):
            remedy = f"With `{name}` infinite this is the model `{simpler}`, which fits about as well: try it."
            if (
                not solution.covariance.se[at] < 30 * abs(solution.theta[at])
                or solution.covariance.lost[at]
            ):
                yield Flag(
                    "at_bound",
                    (name,),
                    f"`{name}` runs to infinity. {_advice(simpler, '')}",
                    simpler,
                )
            break
    yield Flag("unbounded", names, f"The data set {lacks}. {remedy}", simpler)


def _at_bounds(solution: Solution) -> Iterator[Flag]:
    problem, limits = solution.problem, solution.problem.mean.limits
    low = solution.theta - limits.lower <= limits.upper - solution.theta
    edges = np.where(low, limits.lower, limits.upper)
    reached: dict[tuple[str, float], list[str]] = {}
    for at in np.flatnonzero(solution.at_bound):
        reached.setdefault((bare(problem.names[at]), edges[at]), []).append(problem.names[at])
    for (parameter, edge), names in reached.items():
        simpler = simpler_at(problem.curve, parameter, edge)
        advice = _advice(
            simpler,
            "If the bound is right, fix it there; if not, widen the bound or try another model.",
        )
        message = (
            f"{listing(names)} ran into the bound of {edge:g}, so there is no standard error for "
            f"{'it' if len(names) == 1 else 'them'}, and the others treat it as fixed. {advice}"
        )
        yield Flag("at_bound", tuple(names), message, simpler)


def _at_orderings(solution: Solution) -> Iterator[Flag]:
    mean = solution.problem.mean
    for condition in mean.limits.conditions:
        margin, slopes, index = mean.with_slopes(
            condition.margin, solution.theta[None], {}, mean.cells[0]
        )
        size = np.sum(np.abs(slopes[:, 0] * np.append(solution.theta, 0)[index]), axis=0)
        tight = margin[0] <= np.minimum(
            1e-3 * solution.covariance.se_of(slopes[:, 0], index), 1e-2 * size
        )
        involved = index[:, tight][(slopes[:, 0, tight] != 0) & (index[:, tight] >= 0)]
        if names := _named(solution, np.isin(np.arange(mean.size), involved)):
            first, *rest = map(bare, names)
            simpler = simpler_at(solution.problem.curve, first, rest[-1]) if rest else None
            advice = _advice(
                simpler, "The data want a shape that this model cannot take: try another."
            )
            message = f"{listing(names)} ran into the model's limit {to_text(condition.comparison)}. {advice}"
            yield Flag("at_bound", names, message, simpler)


def _at_range_of_response(solution: Solution) -> Iterator[Flag]:
    """Coefficients that are held only by the curve touching a probability or a mean of zero."""
    problem = solution.problem
    if (
        problem.family is None
        or not (edge := problem.family.at_edge(problem.y, solution.fitted)).any()
    ):
        return
    if problem.mean.blocks:
        return
    information = solution.objective.stack(solution.point[None], ONE_SET)[:-1, 0] ** 2
    held = information[:, edge].sum(axis=1) > 0.999 * information.sum(axis=1)
    held &= problem.mean.linear if (held & problem.mean.linear).any() else True
    if names := _named(solution, held & ~solution.at_bound):
        yield Flag(
            "at_bound",
            names,
            f"The curve touches the end of the response's range in {problem.rows.named(edge)}, "
            f"which holds {listing(names)} at a limit. Fix that limit, or choose a model that "
            "has it built in.",
        )


def _scatter_at_limits(solution: Solution) -> Iterator[Flag]:
    problem, random = solution.problem, solution.random
    reported = dict(zip(problem.scatter.names, problem.scatter.reported(solution.eta), strict=True))
    if reported.get("size") == np.inf:
        advice = 'The counts scatter no more than Poisson counts do: use family="poisson".'
        yield Flag(
            "at_bound", ("size",), f"The negative binomial's `size` runs to infinity. {advice}"
        )
    if problem.correlation is not None and abs(solution.eta[-1]) > 5:
        advice = "Leave the correlation out if it is 0; otherwise check the model's shape."
        yield Flag(
            "at_bound", ("rho",), f"`rho` runs to its limit, {reported['rho']:.2f}. {advice}"
        )
    if random is None:
        return
    values = problem.mean.values(solution.theta[None])
    slopes = evaluate_with_slopes(problem.mean.tree, problem.variables, values, random.names)[1][
        :, 0
    ]
    sd = solution.relative_sd(solution.fitted, problem.weights)
    felt = np.linalg.norm(slopes / sd, axis=1) / np.sqrt(len(random.effects))
    total, alone = (
        np.linalg.norm(random.factor, axis=1) * felt,
        np.abs(np.diag(random.factor)) * felt,
    )
    if vanished := [name for name, size in zip(random.names, total, strict=True) if size < 1e-2]:
        message = (
            f"The units do not differ detectably in {listing(vanished)}: the variance between them is "
            "estimated as zero. The fit is valid, and would be the same without that random effect."
        )
        yield Flag("at_bound", tuple(f"sd[{name}]" for name in vanished), message)
    elif (alone < 1e-2).any():
        message = "The random effects are perfectly correlated. Drop one, or set correlated=False."
        yield Flag("at_bound", tuple(f"sd[{name}]" for name in random.names), message)


def doubts(solution: Solution) -> Iterator[Flag]:
    """The flags on the optimum itself, the gravest first."""
    estimated = ~solution.problem.mean.limits.held
    # The part of the response that this optimum leaves unexplained is not noise, if another fits it.
    explained = solution.better is not None and not list(_no_response(solution.better))
    flat = [] if explained else list(_no_response(solution))
    sides = np.zeros((len(solution.theta), 2), bool) if flat else unbounded_coefficients(solution)
    if not solution.converged:
        yield Flag("not_converged", _named(solution, estimated), _not_converged(solution))
    yield from flat
    if solution.trick:
        yield Flag("degenerate", _named(solution, estimated), _TRICKS[solution.trick])
    yield from _not_identifiable(solution, solution.redundant, always=True)
    yield from _at_bounds(solution)
    yield from (orderings := list(_at_orderings(solution)))
    yield from _unbounded(solution, sides)
    if not (flat or orderings):
        lost = solution.covariance.lost & ~solution.redundant & ~sides.any(axis=1)
        yield from _not_identifiable(
            solution, lost & (not sides.any() or solution.covariance.se == 0), always=False
        )
    if not sides.any():
        yield from _at_range_of_response(solution)
    yield from _scatter_at_limits(solution)


def is_sound(solution: Solution) -> bool:
    """Whether an optimum is a real one, worth keeping when a better one is known.

    One peak of two leaves the other in its residuals, so its 95% limits would be too hard a test.
    """
    if not solution.converged or solution.trick or solution.covariance.lost.any():
        return False
    with np.errstate(all="ignore"):
        return not unbounded_coefficients(solution, level=0.2).any()


def _notices(solution: Solution) -> Iterator[Flag]:
    problem = solution.problem
    given = _named(solution, ~np.isnan(problem.start))
    if solution.better is not None:
        message = (
            f"This is the optimum that your start leads to (RSS {solution.rss:.4g}). Another fits "
            f"better (RSS {solution.better.rss:.4g}): look at it before you settle on this one."
        )
        yield Flag("better_fit_exists", given, message)
    if solution.overruled is not None:
        message = (
            f"Your start led to a poorer or unsound optimum (RSS {solution.overruled:.4g}) than the "
            f"search found (RSS {solution.rss:.4g}), which is the one shown. To keep to your start, "
            "use search=False."
        )
        yield Flag("start_overruled", given, message)
    if problem.n_dropped:
        where = ", ".join(f"{count:,} in `{name}`" for name, count in problem.missing.items())
        message = (
            f"{counted(problem.n_dropped, 'row')} with missing values "
            f"{'was' if problem.n_dropped == 1 else 'were'} left out ({where}). Check that this is "
            "what you expect."
        )
        yield Flag("rows_dropped", (), message)


def flags_of(solution: Solution) -> tuple[Flag, ...]:
    with np.errstate(all="ignore"):
        return (*doubts(solution), *_notices(solution))
