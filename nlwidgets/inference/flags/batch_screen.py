"""Fitting many separate data sets in one batch, and screening them for any that may need a flag."""

from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.error_models.interface import normal_loglik
from nlwidgets.engine.estimators.solution import information_criteria
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent, descend
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.starts.degeneracy import REGULAR, degeneracy_of
from nlwidgets.engine.starts.methods.corners import may_stop_at_corners, past_corners
from nlwidgets.engine.starts.optima import Optima
from nlwidgets.engine.starts.search import search
from nlwidgets.engine.starts.starting import complete
from nlwidgets.engine.starts.symmetry import conventional
from nlwidgets.inference.flags.no_response import beats_chance, places_searched
from nlwidgets.inference.flags.profile_screen import unbounded_in_sets
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.thresholds import DISTANT_RIVAL

#: Of a variance, by the other coefficients. Past this the normal equations lose too many digits.
_MOST_INFLATION = 1e7
#: In standard errors: a coefficient this near to a limit is looked at more closely.
_NEAR_LIMIT = 1e-2


@dataclass(frozen=True)
class DataSets:
    """Least-squares data sets that are sorted by x, as `subsets.split` makes them."""

    objective: Objective
    #: (1, p), with NaN where the user gave none.
    start: Array
    search: bool
    known_sd: bool


@dataclass(frozen=True)
class Screened:
    """A row per data set. Only those that are `clear` need no closer look."""

    theta: Array
    se: Array
    statistics: dict[str, Array]
    clear: Array
    #: Whether a fit of the set alone might end elsewhere: its start did, or this one is in doubt.
    disputed: Array


def _has_rival(objective: Objective, found: Optima, best: Descent) -> Array:
    """Whether another optimum may be near in value and far in place; see `rival_optimum`."""
    form, df = objective.form, np.maximum(objective.counts - objective.mean.size, 1)
    # At least as wide as the test, which takes 1 + t**2/df.
    close = found.value[:, 1:] < (best.value * (1 + 4 / df) ** (2 + 2 * (df < 2)))[:, None]
    if not close.any():
        return np.zeros(len(close), dtype=bool)
    se = form.moves(best.gram, form.scale(best.gram)).diagonal(0, 1, 2)
    gaps = np.abs(np.abs(found.theta[:, 1:]) - np.abs(best.theta[:, None]))
    far = gaps > DISTANT_RIVAL * (se * np.sqrt(best.value / df)[:, None])[:, None]
    return np.asarray((close & (far & ~objective.mean.linear).any(axis=2)).any(axis=1))


def _optima(batch: DataSets, sets: Array) -> tuple[Descent, Array]:
    objective, given = batch.objective, ~np.isnan(batch.start)
    start = np.repeat(batch.start, len(sets), axis=0)
    searching = batch.search and not objective.mean.is_linear
    tolerance = 1e-9 / objective.rows
    own = None
    if given.any() or not searching:
        own = descend(objective, complete(objective, start, sets), sets, tolerance=tolerance)
        if not searching:
            return own, np.zeros(len(sets), dtype=bool)
    found = search(objective, len(sets), start if given.any() else None)
    theta = found.theta[:, 0]
    theta = past_corners(objective, theta) if may_stop_at_corners(objective) else theta
    theta = conventional(objective, theta, found.ties, start)
    best = descend(objective, theta, sets, damping=1e-7, tolerance=tolerance)
    same = True if own is None else np.abs(own.value - best.value) <= 1e-6 * best.value
    return best, ~np.broadcast_to(same, len(sets)) | found.unsettled | _has_rival(
        objective, found, best
    )


def _clear_of_limits(objective: Objective, theta: Array, se: Array) -> Array:
    limits, margin = objective.limits, _NEAR_LIMIT * se
    clear = ((theta - limits.lower > margin) & (limits.upper - theta > margin)).all(axis=1)
    if limits.conditions:
        for nudge in np.vstack([np.eye(theta.shape[1]), -np.eye(theta.shape[1])]):
            clear &= objective.mean.obeys_conditions(theta + nudge * margin)
    return np.asarray(clear)


def _could_be_flat(objective: Objective, gain: Array, df: Array, sets: Array) -> Array:
    if objective.mean.is_linear or not objective.variables:
        return np.zeros(len(sets), dtype=bool)
    places = places_searched(objective, objective.rows)
    return ~beats_chance(gain, objective.mean.size - 1, df, places)


def screen_batch(batch: DataSets) -> Screened:
    objective, size = batch.objective, batch.objective.mean.size
    sets = np.arange(len(objective.y))
    roots = (
        np.ones((1, objective.rows)) if objective.root_weights is None else objective.root_weights
    )
    n = pick(objective.counts, sets) + 0 * sets
    with np.errstate(all="ignore"):
        ended, disputed = _optima(batch, sets)
        disputed = disputed | (degeneracy_of(objective, ended.theta, sets) != REGULAR)
        theta, rss, df = ended.theta, ended.value, n - size
        dispersion = np.ones(len(sets)) if batch.known_sd else rss / df
        test_df = np.where(batch.known_sd, np.inf, df)
        scale = objective.form.scale(ended.gram)
        moves = objective.form.moves(ended.gram, scale)
        inflation = np.square(moves.diagonal(0, 1, 2) / scale)
        moves *= np.sqrt(dispersion)[:, None, None]
        se, total = moves.diagonal(0, 1, 2), objective.flat_value

        clear = (ended.status == CONVERGED) & ~disputed & (df > 0) & (rss > 1e-20 * total)
        clear &= ((inflation > 0) & (inflation < _MOST_INFLATION) & (se > 0)).all(axis=1)
        clear &= (total > 1e-24 * objective.magnitude) & _clear_of_limits(objective, theta, se)
        clear &= ~_could_be_flat(objective, (total - rss) / dispersion, test_df, sets)
        if not objective.mean.is_linear:
            ask = np.repeat(clear[:, None], size, axis=1)
            surface = Surface(objective, rss, dispersion, roams=batch.search)
            clear &= ~unbounded_in_sets(surface, theta, moves, ask, test_df).any(axis=(1, 2))

        log_weights = 2 * np.log(np.where(roots > 0, roots, 1.0)).sum(axis=1)
        loglik = normal_loglik(rss, n, log_weights, batch.known_sd)
        statistics = {"n": n, "df_resid": df, "rss": rss, "sigma": np.sqrt(dispersion)}
        statistics |= {
            "loglik": loglik,
            **information_criteria(loglik, size + (not batch.known_sd), n),
        }
        statistics["pseudo_r2"] = 1 - rss / total
    return Screened(theta, se, statistics, clear, disputed)
