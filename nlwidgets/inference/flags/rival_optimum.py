"""The flag for another optimum that the data accept too, far outside the standard errors."""

from collections.abc import Iterator

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.digits import readable
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.starts.starting import pooled_sample
from nlwidgets.engine.starts.symmetry import canonical
from nlwidgets.errors import prose
from nlwidgets.inference.flag import Flag, named
from nlwidgets.thresholds import DISTANT_RIVAL, LEVEL, OTHER_CURVE


def _far(solution: Solution, rivals: Array) -> Array:
    far = np.abs(rivals - solution.theta) > DISTANT_RIVAL * solution.covariance.se
    return np.asarray(far & ~solution.problem.mean.linear)


def distant_rival(solution: Solution) -> Array | None:
    """The best of the search's other optima that is inside the confidence region, and far off."""
    objective, rivals = solution.objective, solution.rivals
    if rivals is None or not len(rivals := rivals[_far(solution, rivals).any(axis=1)]):
        return None
    sets, dispersion = np.zeros(len(rivals), dtype=int), solution.dispersion
    rise = (objective.value(rivals, sets) - solution.value) / dispersion
    # Most are far worse, which needs no quantile of t, and so no import of SciPy.
    if not (rise < 200).any() or not (accepted := rise < solution.critical(LEVEL) ** 2).any():
        return None
    own = objective.stack(solution.point[None], ONE_SET)[-1]
    gaps = np.square(objective.stack(rivals, sets)[-1] - own).sum(axis=1) / dispersion
    if not len(rivals := rivals[accepted & (gaps > OTHER_CURVE)]):
        return None
    flat = pooled_sample(solution.problem)
    rivals = canonical(flat, rivals, sets[: len(rivals)], solution.theta)
    # One that turns a rate or a power negative is a branch of the formula that nobody meant.
    mean, far = solution.problem.mean, _far(solution, rivals)
    places = [name for x in solution.problem.variables for name in mean.function.places(x)]
    turned = far & (rivals < 0) & (solution.theta > 0) & ~np.isin(mean.names, places)
    return next(iter(rivals[far.any(axis=1) & ~turned.any(axis=1)]), None)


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
