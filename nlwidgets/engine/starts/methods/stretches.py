"""Fitting a short stretch of x first, and then ever longer ones.

A wave whose frequency changes, or the path of a differential equation, fits the whole of x only
from very near its optimum. Over a few cycles almost any start will do, and each fit is a good start
for a stretch that is a little longer: a continuation in the length of the record.
"""

from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.optima import afforded, best_draws, refine

_STRETCHES = 6
_GROWTH = 1.4
_MOST_ROWS = 500


def _stretches(full: Objective, middles: Array, length: int, rng: np.random.Generator) -> Objective:
    """A data set for the rows about each middle. A long one is thinned, at random."""
    edges = np.linspace(0, length, min(length, _MOST_ROWS) + 1).astype(int)
    firsts = np.clip(middles - length // 2, 0, full.rows - length)
    rows, roots = firsts[:, None] + rng.integers(edges[:-1], edges[1:]), full.root_weights
    return replace(
        full,
        y=full.y[0, rows],
        variables={name: values[0, rows] for name, values in full.variables.items()},
        root_weights=None if roots is None else roots[0, rows],
    )


def stretched(full: Objective, share: float, rng: np.random.Generator) -> Array:
    """Starts (k, p) for one data set that is sorted by x, from stretches of this share of it."""
    length = min(max(int(share * full.rows), 5 * full.mean.size), full.rows)
    # One begins at each end, and the others mostly where the response is liveliest.
    lively = np.cumsum(np.square(full.y[0] - np.median(full.y)))
    places = (np.arange(_STRETCHES - 2) + rng.random()) / (_STRETCHES - 2)
    middles = np.append([0, full.rows], np.searchsorted(lively, places * lively[-1]))
    sets, part = np.arange(_STRETCHES), _stretches(full, middles, length, rng)
    draws = StartSampler(part, rng=rng).draw(sets, afforded(full, 256))
    found = refine(
        part, best_draws(part, draws, sets, afforded(full, 12), ~full.limits.held), sets, 10, 1e-4
    )
    while length < full.rows:
        length = min(int(_GROWTH * length) + 1, full.rows)
        kept = found.best(max(2, found.value.shape[1] * 2 // 3), np.zeros(_STRETCHES)).theta
        found = refine(_stretches(full, middles, length, rng), kept, sets, 5, 1e-4)
    return found.theta.reshape(-1, full.mean.size)
