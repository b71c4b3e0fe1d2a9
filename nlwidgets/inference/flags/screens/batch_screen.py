"""Fitting many separate data sets in one batch, and flagging them or screening them for flags."""

from dataclasses import dataclass
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array, pick
from nlwidgets.engine.error_models.interface import normal_loglik
from nlwidgets.engine.estimators.solution import information_criteria
from nlwidgets.engine.lsq.levenberg_marquardt import CONVERGED, Descent, descend
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.problem.subsets import subsample
from nlwidgets.engine.starts.borrowing import FEWEST_SETS, borrowed, can_borrow
from nlwidgets.engine.starts.degeneracy import REGULAR, degeneracy_of
from nlwidgets.engine.starts.methods.corners import may_stop_at_corners, past_corners
from nlwidgets.engine.starts.optima import Optima
from nlwidgets.engine.starts.search import search
from nlwidgets.engine.starts.starting import complete
from nlwidgets.engine.starts.symmetry import canonical, conventional
from nlwidgets.inference.flags.no_response import (
    beats_chance,
    chance_of_gain,
    flat_message,
    no_better_than,
    places_searched,
    survive_flattening,
)
from nlwidgets.inference.flags.screens.profile_screen import unbounded_in_sets
from nlwidgets.inference.flags.unbounded import lacking, usual_remedy
from nlwidgets.inference.intervals.surface import Surface
from nlwidgets.library.curve import Curve
from nlwidgets.library.simpler import simpler_at
from nlwidgets.thresholds import CLEAR_TREND, DISTANT_RIVAL, LEVEL, SURELY_FLAT

#: Of a variance, by the other coefficients. Past this the normal equations lose too many digits.
_MOST_INFLATION = 1e7
#: In standard errors: a coefficient this near to a limit is looked at more closely.
_NEAR_LIMIT = 1e-2
#: The same, as a share of the usual estimate, for a set whose standard errors may be no guide.
_NEXT_TO_BOUND = 1e-6
_ROWS_FOR_TIES = 24
#: Past this a standard error is rounding, and no guide to a profile.
_LOST_INFLATION = 1e12

#: By data set, the code and the message of a flag that the batch can raise itself.
Flags = dict[int, tuple[str, str]]


@dataclass(frozen=True)
class DataSets:
    """Least-squares data sets that are sorted by x, as `subsets.split` makes them."""

    objective: Objective
    #: (1, p), with NaN where the user gave none.
    start: Array
    search: bool
    known_sd: bool
    curve: Curve


@dataclass(frozen=True)
class Screened:
    """A row per data set. Those that are neither `clear` nor flagged need a closer look."""

    theta: Array
    se: Array
    statistics: dict[str, Array]
    clear: Array
    #: Whether a fit of the set alone might end elsewhere: its start did, or this one is in doubt.
    disputed: Array
    flags: Flags
    #: (sets, p, 2): the sides on which the data set no limit.
    endless: Array


class _Ends(NamedTuple):
    best: Descent
    #: As in `Screened`.
    disputed: Array
    #: Whether it was found with no search.
    is_borrowed: Array


def _standard_errors(objective: Objective, best: Descent) -> Array:
    form, df = objective.form, np.maximum(objective.counts - objective.mean.size, 1)
    se = form.moves(best.gram, form.scale(best.gram)).diagonal(0, 1, 2)
    return np.where(se > 0, se, np.inf) * np.sqrt(best.value / df)[:, None]


def _has_rival(objective: Objective, found: Optima, best: Descent) -> Array:
    """Whether another optimum may be near in value and far in place; see `rival_optimum`."""
    df = np.maximum(objective.counts - objective.mean.size, 1)
    # At least as wide as the test, which takes 1 + t**2/df.
    close = found.value[:, 1:] < (best.value * (1 + 4 / df) ** (2 + 2 * (df < 2)))[:, None]
    if not close.any():
        return np.zeros(len(close), dtype=bool)
    gaps = np.abs(np.abs(found.theta[:, 1:]) - np.abs(best.theta[:, None]))
    far = gaps > DISTANT_RIVAL * _standard_errors(objective, best)[:, None]
    return np.asarray((close & (far & ~objective.mean.linear).any(axis=2)).any(axis=1))


def _chance(batch: DataSets, value: Array) -> Array:
    """The P value of `no_response`, for each data set."""
    objective, size = batch.objective, batch.objective.mean.size
    df = objective.counts - size + np.zeros(len(value))
    gain = (objective.flat_value - value) / (1.0 if batch.known_sd else value / df)
    chance, df = np.zeros(len(value)), np.where(batch.known_sd, np.inf, df)
    if objective.mean.is_linear or not objective.variables:
        return chance
    if beats_chance(gain, size - 1, df, places_searched(objective, objective.rows)).all():
        return chance
    changes = (np.diff(np.sort(x, axis=1)) != 0 for x in objective.variables.values())
    distinct = reduce(np.maximum, (1 + one.sum(axis=1) for one in changes)) + 0 * df.astype(bool)
    for count in np.unique(distinct).tolist():
        own, places = distinct == count, places_searched(objective, count)
        chance[own] = chance_of_gain(gain[own], size - 1, df[own], places)
    return chance


def _conventional_borrowed(objective: Objective, theta: Array, value: Array, start: Array) -> Array:
    """A few rows show which values draw the same curve, and all of them confirm it."""
    sets = np.arange(len(theta))
    usual = canonical(subsample(objective, _ROWS_FOR_TIES), theta, sets, start)
    (moved,) = (usual != theta).any(axis=1).nonzero()
    if moved.size:
        now = objective.value(usual[moved], moved)
        if (wrong := moved[~np.isclose(now, value[moved], 1e-3, 0)]).size:
            usual[wrong] = canonical(objective, theta[wrong], wrong, start[wrong])
    return usual


def _searched(objective: Objective, start: Array, tolerance: float) -> tuple[Descent, Array]:
    found = search(objective, len(start), None if np.isnan(start).all() else start)
    theta = found.theta[:, 0]
    theta = past_corners(objective, theta) if may_stop_at_corners(objective) else theta
    theta = conventional(objective, theta, found.ties, start)
    best = descend(objective, theta, np.arange(len(start)), damping=1e-7, tolerance=tolerance)
    return best, found.unsettled | _has_rival(objective, found, best)


def _best_optima(batch: DataSets, start: Array, tolerance: float) -> _Ends:
    objective, sets = batch.objective, np.arange(len(start))
    if not can_borrow(objective):
        return _Ends(*_searched(objective, start, tolerance), sets < 0)
    found = borrowed(objective)
    is_flat = found.is_thorough & (_chance(batch, found.value) > SURELY_FLAT)
    theta, in_doubt = found.theta, np.zeros(len(sets), dtype=bool)
    theta = _conventional_borrowed(objective, theta, found.value, start)
    best = descend(objective, theta, sets, damping=1e-7, tolerance=tolerance, steps=3)
    if (slow := np.flatnonzero(found.is_plain & (best.status != CONVERGED))).size:
        best.put(
            slow, descend(objective, best.theta[slow], slow, damping=1e-7, tolerance=tolerance)
        )
    # An estimate that is lost in its error may have stopped on a shelf, short of a better optimum.
    mean, places = objective.mean, objective.mean.function.places(*objective.variables)
    is_known = _standard_errors(objective, best) < np.abs(best.theta)
    is_known |= mean.linear | np.isin(mean.names, list(places))
    is_done = (found.is_plain & (best.status == CONVERGED) & is_known.all(axis=1)) | is_flat
    if (rest := np.flatnonzero(~is_done)).size:
        ended, in_doubt[rest] = _searched(objective.take_sets(rest), start[rest], tolerance)
        best.put(rest, ended)
    return _Ends(best, in_doubt, is_done)


def _optima(batch: DataSets, sets: Array) -> _Ends:
    objective, start = batch.objective, np.repeat(batch.start, len(sets), axis=0)
    searching = batch.search and not objective.mean.is_linear
    tolerance, own = 1e-9 / objective.rows, None
    if not (searching and np.isnan(batch.start).all()):
        own = descend(objective, complete(objective, start, sets), sets, tolerance=tolerance)
        if not searching:
            return _Ends(own, sets < 0, sets < 0)
    best, in_doubt, is_borrowed = _best_optima(batch, start, tolerance)
    same = True if own is None else np.abs(own.value - best.value) <= 1e-6 * best.value
    return _Ends(best, in_doubt | ~np.broadcast_to(same, len(sets)), is_borrowed)


def _on_a_bound(objective: Objective, ended: Descent) -> Array:
    """Or so near a strict one that it has run into it. An EC50 far below the doses has not, since
    the curve still depends on how far."""
    limits, theta = objective.limits, ended.theta
    gaps = np.minimum(theta - limits.lower, limits.upper - theta)
    sizes = np.abs(np.median(theta, axis=0))
    is_felt = gaps * objective.form.norms(ended.gram) > _NEAR_LIMIT * np.sqrt(ended.value)[:, None]
    return np.asarray(((gaps <= _NEXT_TO_BOUND * sizes) & ~is_felt).any(axis=1))


def _clear_of_limits(objective: Objective, theta: Array, se: Array) -> Array:
    limits, margin = objective.limits, _NEAR_LIMIT * se
    clear = ((theta - limits.lower > margin) & (limits.upper - theta > margin)).all(axis=1)
    if limits.conditions:
        for nudge in np.vstack([np.eye(theta.shape[1]), -np.eye(theta.shape[1])]):
            clear &= objective.mean.obeys_conditions(theta + nudge * margin)
    return np.asarray(clear)


def _runs_against(batch: DataSets) -> Array:
    """Whether each set may run the way that a library model cannot, which gets other advice."""
    objective, model = batch.objective, batch.curve.model
    way = ("rising" in model.shapes) - ("falling" in model.shapes) if model else 0
    if not way:
        return np.zeros(len(objective.y), dtype=bool)
    ranks = np.argsort(np.argsort(objective.y, axis=1), axis=1) - (objective.rows - 1) / 2
    trend = ranks @ np.arange(objective.rows) / np.vecdot(ranks, ranks) * np.sqrt(objective.rows)
    return np.asarray(way * trend < 1 - CLEAR_TREND)


def _flat_flags(objective: Objective, theta: Array, chance: Array, sets: Array) -> Flags:
    """`no_response` in its plain form: a flat line leaves the curve's shape without a value."""
    mean = objective.mean
    has_trend = any(slope.variables for slope in mean.function.known_slopes().values())
    if not sets.size or (has_trend and (mean.shape.centres or mean.shape.phases)):
        return {}
    free = np.ones((len(sets), mean.size), dtype=bool)
    sets = sets[~survive_flattening(objective.take_sets(sets), theta[sets], free)]
    names = list(compress(mean.names, ~mean.linear))
    return {
        at: ("no_response", flat_message(no_better_than("a flat line", chance[at]), names))
        for at in sets.tolist()
    }


def _unbounded_flags(batch: DataSets, endless: Array, is_plain: Array) -> Flags:
    """Not where the limit of a parameter that runs off is a simpler model, which is then named."""
    if not endless.any():
        return {}
    mean = batch.objective.mean
    has_limit = [bool(simpler_at(batch.curve, name, np.inf)) for name in mean.names]
    is_plain = is_plain & endless.any(axis=(1, 2)) & ~(endless[..., 1] & has_limit).any(axis=1)
    return {
        at: ("unbounded", f"{lacking(mean.names, endless[at])} {usual_remedy(mean)}")
        for at in np.flatnonzero(is_plain).tolist()
    }


def screen_batch(batch: DataSets) -> Screened:
    objective, mean, size = batch.objective, batch.objective.mean, batch.objective.mean.size
    sets = np.arange(len(objective.y))
    roots = (
        np.ones((1, objective.rows)) if objective.root_weights is None else objective.root_weights
    )
    n = pick(objective.counts, sets) + 0 * sets
    with np.errstate(all="ignore"):
        ended, disputed, is_borrowed = _optima(batch, sets)
        is_regular = degeneracy_of(objective, ended.theta, sets) == REGULAR
        theta, rss, df = ended.theta, ended.value, n - size
        dispersion = np.ones(len(sets)) if batch.known_sd else rss / df
        test_df = np.where(batch.known_sd, np.inf, df)
        scale = objective.form.scale(ended.gram)
        moves = objective.form.moves(ended.gram, scale)
        inflation = np.square(moves.diagonal(0, 1, 2) / scale)
        moves *= np.sqrt(dispersion)[:, None, None]
        se, total = moves.diagonal(0, 1, 2).copy(), objective.flat_value
        is_sharp = (inflation > 0) & (inflation < _MOST_INFLATION) & (se > 0)

        chance, has_converged = _chance(batch, rss), ended.status == CONVERGED
        is_flat, is_usual = ~(chance <= 1 - LEVEL), is_regular & (df > 0) & (rss > 1e-20 * total)
        is_usual &= np.isfinite(rss) & (total > 1e-24 * objective.magnitude)
        clear = is_usual & has_converged & ~disputed & ~is_flat & is_sharp.all(axis=1)
        clear &= _clear_of_limits(objective, theta, se)
        # The flags of a few sets are left to their own fits, which can say more.
        may_flag = is_usual & (len(sets) >= FEWEST_SETS) & mean.function.bears_any_trial
        may_flag &= (batch.search | has_converged) & ~_runs_against(batch)
        may_run_off = may_flag & ~is_flat & ~_on_a_bound(objective, ended)
        may_run_off &= not mean.shape.corners
        endless = np.zeros((*theta.shape, 2), dtype=bool)
        if not mean.is_linear:
            ask = np.repeat((clear | may_run_off)[:, None], size, axis=1)
            surface = Surface(objective, rss, dispersion, roams=batch.search)
            moves[~(inflation < _LOST_INFLATION)] = 0
            endless = unbounded_in_sets(surface, theta, moves, ask, test_df)
        clear &= ~endless.any(axis=(1, 2))
        if (loose := np.flatnonzero(is_borrowed & ~is_flat & ~clear)).size:
            # It was not so plain after all. Where a search does better, it is fitted alone.
            again = search(objective.take_sets(loose), len(loose))
            beaten = loose[again.value[:, 0] < rss[loose] * (1 - 1e-4)]
            disputed[beaten], may_run_off[beaten] = True, False
        flags = _flat_flags(objective, theta, chance, np.flatnonzero(may_flag & is_flat))
        se[np.isin(sets, list(flags))[:, None] & ~mean.linear] = np.nan
        se[~is_sharp | endless.any(axis=2)] = np.nan
        flags |= _unbounded_flags(batch, endless, may_run_off)

        log_weights = 2 * np.log(np.where(roots > 0, roots, 1.0)).sum(axis=1)
        loglik = normal_loglik(rss, n, log_weights, batch.known_sd)
        statistics = {"n": n, "df_resid": df, "rss": rss, "sigma": np.sqrt(dispersion)}
        statistics |= {
            "loglik": loglik,
            **information_criteria(loglik, size + (not batch.known_sd), n),
        }
        statistics["pseudo_r2"] = 1 - rss / total
    return Screened(theta, se, statistics, clear, disputed | ~is_regular, flags, endless)
