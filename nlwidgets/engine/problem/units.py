"""Putting rows in the order that a fit needs, and finding each unit's correlation structure."""

from collections.abc import Mapping, Sequence

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.error_models.correlations import Exchangeable, Serial, Structure
from nlwidgets.engine.problem.coefficients import Design
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.engine.rows import Rows, crossed, units_of
from nlwidgets.errors import InputError
from nlwidgets.formula.lines import WHICH
from nlwidgets.spec import AR1, CAR1, Correlation

#: With more coefficients of one kind than this, eliminating them block by block is quicker.
_MANY_COEFFICIENTS = 24
#: With more rows than this, sorting costs more than the fit, and only rounding depends on it.
SORTED_ROWS = 20_000
#: With a smaller share of rows one lag apart, the times are no schedule with readings missing.
#: The likelihood is then all but flat at rho = 0, so rho is sought as for continuous time.
_NEIGHBOURS = 0.2
#: Fractions are more often a series of doses, so they must look more like a schedule. They may be
#: off it by this share of a lag, as rounded times are.
_FRACTIONAL_NEIGHBOURS, _OFF_SCHEDULE = 0.5, 0.05


def choose_blocks(
    designs: Mapping[str, Design], rows: Rows, unit: Factor | None
) -> tuple[str, ...]:
    """The factors with the most coefficients, if no correlated unit straddles their cells."""
    counts: dict[tuple[str, ...], int] = {}
    for crossing in (tuple(sorted(term)) for design in designs.values() for term in design):
        cells = int(np.prod([len(rows.factors[name].levels) for name in crossing]))
        counts[crossing] = counts.get(crossing, 0) + cells
    for crossing in sorted(counts, key=counts.__getitem__, reverse=True):
        if counts[crossing] > _MANY_COEFFICIENTS and (
            unit is None
            or len(crossed([unit, *(rows.factors[n] for n in crossing)]).levels) == len(unit.levels)
        ):
            return crossing
    return ()


def _strictly_rising(keys: list[Array]) -> bool:
    rising = keys[-1][1:] > keys[-1][:-1]
    for key in reversed(keys[:-1]):
        rising = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rising)
    return np.count_nonzero(rising) == len(rising)


def canonical_order(rows: Rows, factors: Sequence[str], numbers: Sequence[str]) -> Array | None:
    """By these factors, then these numbers, then all else: the user's order then cannot matter."""
    if len(rows) > SORTED_ROWS and not factors:
        return None
    keys = [*(rows.factors[n].codes for n in factors), *(rows.numbers[n] for n in numbers)]
    if keys and _strictly_rising(keys):
        return None
    if len(rows) <= SORTED_ROWS:
        keys += [*rows.numbers.values(), *rows.codes.values()]
    return np.lexsort(keys[::-1])


def _ranks(every: Rows, within: Sequence[str], time: str) -> Array:
    """Each row's place in its unit, counting the rows that were left out, so they leave gaps."""
    keys = [*(every.factors[name].codes for name in within), every.numbers[time]]
    order = np.lexsort(keys[::-1])
    moved = np.any([np.diff(key[order], prepend=np.nan) != 0 for key in keys], axis=0)
    ranks = np.empty(len(every))
    ranks[order] = np.cumsum(moved)
    return ranks


def _time_steps(every: Rows, within: Sequence[str], time: str) -> Array:
    """The distances between a unit's successive times."""
    known = np.isfinite(every.numbers[time])
    keys = [*(every.factors[name].codes[known] for name in within), every.numbers[time][known]]
    order = np.lexsort(keys[::-1])
    *moves, steps = (np.diff(key[order]) for key in keys)
    return np.asarray(steps[(steps > 0) & ~np.any(moves, axis=0)])


def _fractional_lag(steps: Array) -> float | None:
    """Of a schedule such as hourly readings, in days, of which some are missing."""
    is_shortest = steps < (1 + 2 * _OFF_SCHEDULE) * steps.min()
    lags = steps / (lag := float(steps[is_shortest].mean()))
    is_kept = (np.abs(lags - np.rint(lags)) < _OFF_SCHEDULE).all()
    return lag if is_kept and is_shortest.mean() >= _FRACTIONAL_NEIGHBOURS else None


def _lags(
    correlation: AR1 | CAR1, within: Sequence[str], time: str, rows: Rows, every: Rows
) -> tuple[Array, bool]:
    """Each row's distance from the one before, and whether the correlation can only be positive."""
    times = every.numbers[time][np.isfinite(every.numbers[time])]
    gaps = np.diff(rows.numbers[time], prepend=0.0)
    if isinstance(correlation, CAR1):
        return gaps, True
    steps = _time_steps(every, within, time)
    if steps.size and not (times % 1).any() and np.abs(times).max() <= 2**53:
        lag = np.gcd.reduce(steps.astype(np.int64))
        is_regular = np.mean(steps == lag) >= _NEIGHBOURS
        if is_regular or correlation.order is not None:
            return gaps / lag, not is_regular
    elif steps.size and (fraction := _fractional_lag(steps)):
        return np.rint(gaps / fraction), False
    return np.diff(_ranks(every, within, time)[rows.positions], prepend=0.0), False


def correlation_structure(
    correlation: Correlation, within: Sequence[str], time: str | None, rows: Rows, every: Rows
) -> Structure:
    """For `rows` in order of unit, response and time; `every` is the whole table as given."""
    codes = units_of(rows, [*within, *[RESPONSE] * (WHICH in rows.numbers)]).codes
    first = np.diff(codes, prepend=-1) != 0
    if first.all():
        raise InputError(f"Every `{'*'.join(within)}` has one row, so nothing can be correlated.")
    if not isinstance(correlation, AR1 | CAR1):
        if not units_of(rows, within).codes.any():
            raise InputError("Compound symmetry needs more than one unit.")
        sizes = np.diff(np.flatnonzero(first), append=len(codes))
        return Exchangeable(sizes, int(sizes.max()))
    option = "order" if isinstance(correlation, AR1) else "time"
    if time is None:
        raise InputError(f"Name the column that orders the rows of a unit with `{option}=`.")
    gaps, continuous = _lags(correlation, within, time, rows, every)
    gaps = np.where(first, np.inf, gaps)
    if (gaps == 0).any():
        raise InputError(
            f"`{time}` repeats within a unit in {rows.named(gaps == 0)}, so their order is "
            f"unknown. Name the unit with `within=`, or a column that orders them with `{option}=`."
        )
    return Serial(gaps, continuous, float(np.median(gaps[~first])) if continuous else 1.0)
