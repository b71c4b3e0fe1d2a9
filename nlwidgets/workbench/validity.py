"""What must hold of every state, whether an edit made it or a file did.

A valid state can always be drawn. It may still be one that cannot be fitted, such as a model with
too few rows: the verdict says so, and the user's work stays.
"""

from collections import Counter

from nlwidgets.data.dates import read_origin
from nlwidgets.data.molar import UNITS
from nlwidgets.data.numerals import readings
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.combinations import check_options
from nlwidgets.engine.problem.error_choice import strata_of
from nlwidgets.engine.problem.naming import bare, column_expression
from nlwidgets.engine.responses import RESPONSE, names_of
from nlwidgets.errors import InputError, checked_choice, match_or_all
from nlwidgets.formula.tree import var
from nlwidgets.inference.potency import checked_percents
from nlwidgets.spec import FitSpec
from nlwidgets.workbench.formulas import curve_of, measured_columns, other_responses
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import designs, error_options
from nlwidgets.workbench.state import Candidate, State, View

MOST_CANDIDATES = 30
_FARTHEST = 1e300


def columns_of(candidate: Candidate, x: str, source: Source) -> list[str]:
    """The columns that a candidate reads, besides y."""
    errors = candidate.errors
    given = filter(None, (errors.weights, errors.sd_x))
    weights = {name for text in given for name in column_expression(text, source.table).variables}
    crossings = filter(None, (errors.within, errors.unit))
    strata = strata_of(errors.variance_by, source.table, bool(other_responses(candidate)))
    return [
        *curve_of(candidate, x).variables,
        *measured_columns(candidate),
        *candidate.groups,
        *(name for name in strata if name != RESPONSE or not other_responses(candidate)),
        *sorted(weights),
        *(name for name in (errors.trials, errors.variance_of, errors.time) if name is not None),
        *(name for text in crossings for name in parse_crossing(text, source.table)),
    ]


def has_usable_limit(state: State, source: Source) -> bool:
    """Whether the detection limit, if there is one, is a number or a column of this table."""
    limit = state.detection_limit
    return limit is None or limit in source.table or readings(limit).point is not None


def _check_candidate(candidate: Candidate, state: State, source: Source) -> None:
    curve = curve_of(candidate, state.x)
    for column in columns_of(candidate, state.x, source):
        source.table.column(column)
    lefts = [var(state.y), *other_responses(candidate)]
    for at, (left, name) in enumerate(zip(lefts, names_of(lefts), strict=True)):
        if left.op == "var" and name in (state.x, *curve.variables, *candidate.groups):
            raise InputError(f"`{name}` is the response, so it cannot explain itself too.")
        if left in lefts[:at]:
            raise InputError(f"The response `{name}` has two lines. Keep one.")
    for name in map(bare, candidate.named):
        if name not in curve.parameters:
            advice = match_or_all(name, curve.parameters)
            raise InputError(f"The model has no parameter `{name}`.{advice}")
    if len(candidate.groups) > 2 or len(set(candidate.groups)) < len(candidate.groups):
        raise InputError("The widget groups by one or two columns. `nl.fit` takes more.")
    if not designs(candidate.groups).keys() >= set(candidate.sharing.values()):
        raise InputError("That way of sharing a parameter needs two grouping columns.")
    if candidate.errors.trial_count < 1:
        raise InputError("The number of trials must be at least 1.")
    errors = error_options(candidate.errors)
    check_options(FitSpec("", seed=candidate.seed, effort=candidate.effort, **errors))


def _check_view(view: View) -> None:
    if not 0.05 <= view.span <= 2:
        raise InputError("The smoother's span must lie between 0.05 and 2.")
    if not 0 < view.level < 1:
        raise InputError("The level of the intervals must lie between 0 and 1, such as 0.95.")
    for low, high in filter(None, (view.x_range, view.y_range)):
        size = max(abs(low), abs(high), 1 / _FARTHEST)
        if not (size < _FARTHEST and high - low > 1e-9 * size):
            raise InputError("The chart cannot zoom to that range.")


def validate(state: State, source: Source) -> None:
    source = source.stacked_for(state)
    table = source.table
    for column in (state.x, state.y, *filter(None, [state.order])):
        table.column(column)
    if not has_usable_limit(state, source):
        table.column(state.detection_limit or "")
    if state.x == state.y:
        raise InputError(f"`{state.x}` cannot be both x and y.")
    for name in state.each:
        if name in (state.x, state.y, *state.draft.groups):
            raise InputError(f"`{name}` names the curves that are fitted apart. Use it only once.")
    if state.each:
        _ = source.whole.groups(state.each).factor
    if state.origin is not None:
        read_origin(state.origin)
    if state.excluded and not 0 <= min(state.excluded) <= max(state.excluded) < len(table):
        raise InputError(f"An excluded row is not among the {len(table):,} rows of the data.")
    if len(state.candidates) > MOST_CANDIDATES:
        raise InputError(f"At most {MOST_CANDIDATES} models can be compared. Remove one first.")
    names = Counter(candidate.name for candidate in state.candidates)
    for name, count in names.items():
        if count > 1 or not name:
            raise InputError(f"Each candidate needs a name of its own, and `{name}` is taken.")
    if state.selected is not None and state.selected not in names:
        raise InputError(f"No candidate is named `{state.selected}`.")
    for candidate in (state.draft, *state.candidates):
        _check_candidate(candidate, state, source)
    _check_view(state.view)
    checked_percents(state.potency.percents)
    for unit in filter(None, state.potency.units.values()):
        checked_choice("unit", unit, tuple(UNITS))
    source.points(state)
