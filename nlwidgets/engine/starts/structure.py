"""A curve's terms: as its mean function gives them, or else found by trying it on the data."""

from weakref import WeakKeyDictionary

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.terms import Term, find_terms
from nlwidgets.engine.problem.objective import ONE_SET, Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.draws import StartSampler

_probed: WeakKeyDictionary[Objective, tuple[Term, ...]] = WeakKeyDictionary()


def _probe(objective: Objective) -> tuple[Term, ...]:
    mean, few = objective.mean, subsample(objective.take_sets(ONE_SET), 50)
    draws = StartSampler(few).draw(ONE_SET, 64)[0]
    draws[:, mean.linear] = np.linspace(1, 2, len(mean.linear_names))

    def slopes(theta: Array) -> Array:
        return np.abs(mean.function.with_slopes(few.variables, mean.values(theta))[1]).max(axis=2)

    # The draws at which the most parameters matter.
    felt = slopes(draws) > 0
    draws = draws[np.argsort(-felt.sum(axis=0), kind="stable")[:6]]
    live = slopes(draws).any(axis=1)

    def silenced(heights: tuple[str, ...]) -> set[str]:
        theta = np.where(np.isin(mean.names, heights), 0.0, draws)
        if not np.isfinite(mean.fitted(theta, few.variables)).all(axis=1).any():
            return set()
        return {mean.names[at] for at in np.flatnonzero(live & ~slopes(theta).any(axis=1))}

    def are_alike(one: Term, other: Term, _: list[Term]) -> bool:
        mine, theirs = ([mean.names.index(name) for name in t.names] for t in (one, other))
        swapped = draws.copy()
        swapped[:, mine + theirs] = draws[:, theirs + mine]
        before, after = (mean.fitted(theta, few.variables) for theta in (draws, swapped))
        return bool(np.allclose(before, after, 1e-7, 0, equal_nan=True))

    return find_terms(mean.names, mean.linear_names, silenced, are_alike)


def terms_of(objective: Objective) -> tuple[Term, ...]:
    """For an ungrouped objective. A curve with under three nonlinear parameters needs none."""
    mean = objective.mean
    if mean.size - len(mean.linear_names) < 3:
        return ()
    if (given := mean.function.terms()) is not None:
        return given
    if objective not in _probed:
        _probed[objective] = _probe(objective)
    return _probed[objective]
