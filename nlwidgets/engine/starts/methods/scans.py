"""Starts from rough profiles: each nonlinear parameter is held at many values, and the rest fitted.

Where large terms nearly cancel, the optimum lies in a valley too narrow for a draw to hit and too
bent for the solver to follow far. A held parameter cuts across it. It is also held at 0 and at 1,
which usually leave a simpler curve that is nested in this one.
"""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.levenberg_marquardt import descend
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.optima import afforded

_FITS, _DRAWS_EACH, _KEPT = 72, 16, 6


def scanned(objective: Objective, full: Objective, rng: np.random.Generator) -> Array:
    """Starts (k, p) for one data set."""
    size, sampler = objective.mean.size, StartSampler(objective, full, rng)
    (nonlinear,) = (~objective.mean.linear).nonzero()
    count = max(4, afforded(objective, _FITS) // len(nonlinear))
    drawn = np.sort(sampler.draw(ONE_SET, 8 * count)[0], axis=0)[rng.integers(8) :: 8]
    values = objective.limits.inside(np.vstack([drawn, np.zeros(size), np.ones(size)]))
    held = np.eye(size, dtype=bool)[nonlinear].repeat(len(values), 0)
    base = np.where(held, np.tile(values, (len(nonlinear), 1)), np.nan)
    sets = np.zeros(len(base), dtype=int)
    draws = sampler.draw(sets, _DRAWS_EACH, base).reshape(-1, size)
    scores = objective.value(draws, sets.repeat(_DRAWS_EACH), ~held.repeat(_DRAWS_EACH, 0))
    best = scores.reshape(len(base), -1).argmin(axis=1) + _DRAWS_EACH * np.arange(len(base))
    ended = descend(objective, draws[best], free=~held, project=True, steps=20, tolerance=1e-4)
    # The bottom of each dip in a profile, and the simpler curves.
    profiles = ended.value.reshape(len(nonlinear), -1).copy()
    beside = np.pad(profiles[:, :count], ((0, 0), (1, 1)), constant_values=np.inf)
    profiles[:, :count][profiles[:, :count] > np.minimum(beside[:, :-2], beside[:, 2:])] = np.inf
    starts = ended.theta[
        np.argsort(profiles.ravel(), kind="stable")[: afforded(objective, 2 * _KEPT)]
    ]
    ended = descend(objective, starts, project=True, steps=60, damping=1e-5, tolerance=1e-6)
    return ended.theta[np.unique(np.log(ended.value).round(3), return_index=True)[1][:_KEPT]]
