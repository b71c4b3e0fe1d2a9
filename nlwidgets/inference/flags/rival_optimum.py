"""The flag for another optimum that the data accept too, far outside the standard errors."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.digits import readable
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.errors import prose
from nlwidgets.inference.flag import Flag, named
from nlwidgets.inference.flags.screens.stand_in import smooth_stand_in
from nlwidgets.inference.intervals.rivals import accepted_optima, rises
from nlwidgets.thresholds import CLOSE_RIVAL, DISTANT_RIVAL, LEVEL, OTHER_CURVE


def _far(solution: Solution, rivals: Array) -> Array:
    far = np.abs(rivals - solution.theta) > DISTANT_RIVAL * solution.covariance.se
    return np.asarray(far & ~solution.problem.mean.linear)


@np.errstate(all="ignore")
def distant_rival(solution: Solution) -> Array | None:
    """The best of the search's other optima that is inside the confidence region, and far off."""
    starts = solution.rivals
    if starts is None or not len(starts := starts[_far(solution, starts).any(axis=1)]):
        return None
    solution = smooth_stand_in(solution)
    objective = solution.objective
    # Most are far worse, which needs no quantile of t, and so no import of SciPy.
    if not ((rise := rises(solution, starts)) < CLOSE_RIVAL).any():
        return None
    critical = solution.critical(LEVEL)
    rivals, tau = accepted_optima(solution, starts[rise < 4 * critical**2], critical)
    if not len(rivals := rivals[np.argsort(tau)]):
        return None
    own = objective.stack(solution.point[None], ONE_SET)[-1]
    others = objective.stack(rivals, np.zeros(len(rivals), dtype=int))[-1]
    is_other = np.square(others - own).sum(axis=1) > OTHER_CURVE * solution.dispersion
    # One that turns a rate or a power negative is a branch of the formula that nobody meant.
    mean, far = solution.problem.mean, _far(solution, rivals)
    places = [name for x in solution.problem.variables for name in mean.function.places(x)]
    signed = [not (one.is_offset or one.parameter in places) for one in mean.layout.coefficients]
    turned = far & (rivals < 0) & (solution.theta > 0) & signed
    return next(iter(rivals[is_other & far.any(axis=1) & ~turned.any(axis=1)]), None)


def rival_optimum(solution: Solution) -> Iterator[Flag]:
    if (rival := distant_rival(solution)) is not None:
        names = named(solution, far := _far(solution, rival))
        values = [f"`{n}` = {readable(v)}" for n, v in zip(names, rival[far], strict=True)]
        yield Flag(
            "rival_optimum",
            names,
            f"Another curve fits about as well, with {prose(values[:3])}, far beyond the standard "
            "errors. Add data where the two differ, or set bounds if you can rule one out.",
        )
