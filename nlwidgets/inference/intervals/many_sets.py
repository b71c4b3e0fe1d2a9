"""Profile limits of many separate least-squares fits, followed in one batch."""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.estimators.solution import critical_value
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.inference.distributions import SIDES
from nlwidgets.inference.intervals.profile import TOLERANCE, follow, half_profiles
from nlwidgets.inference.intervals.refits import Held
from nlwidgets.inference.intervals.surface import Surface


@np.errstate(all="ignore")
def limits_in_sets(
    objective: Objective,
    theta: Array,
    asked: Array,
    endless: Array,
    level: float,
    known_sd: bool,
    roams: bool,
) -> Array:
    """(sets, p, 2) for optima (sets, p), where `asked` (sets, p) says so, and NaN elsewhere.

    The sides that are known to be `endless` (sets, p, 2) are not followed.
    """
    every, form = np.arange(len(theta)), objective.form
    gram, df = objective.gram(theta, every), pick(objective.counts, every) - theta.shape[1]
    least, df = form.value(gram), df + 0 * every
    dispersion = np.ones(len(theta)) if known_sd else least / df
    moves = form.moves(gram, form.scale(gram)) * np.sqrt(dispersion)[:, None, None]
    critical = critical_value(level, np.where(known_sd, np.inf, df))
    surface = Surface(objective, least, dispersion, roams=roams)
    limits = np.where(endless & asked[..., None], SIDES * np.inf, np.nan)
    is_tame = ~(surface.is_faint | endless.any(axis=(1, 2)))
    for tame in (True, False):
        wanted = asked[..., None] & ~endless & (is_tame == tame)[:, None, None]
        sets, which, side = np.nonzero(wanted)
        if sets.size:
            held = Held(theta[sets], sets, which, moves[sets, which])
            halves = half_profiles(surface, held, SIDES[side], critical[sets])
            limits[wanted] = follow(surface, held, replace(halves, expect_linear=tame), TOLERANCE)
    return limits
