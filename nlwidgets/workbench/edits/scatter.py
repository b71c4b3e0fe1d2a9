"""How the observations scatter: family, loss, weights, variance, correlation, random effects."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nlwidgets.data.numerals import readings
from nlwidgets.engine.problem.combinations import conflict
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.formula.text import quote
from nlwidgets.spec import FitSpec
from nlwidgets.workbench.checked import with_field
from nlwidgets.workbench.edits.registry import edit
from nlwidgets.workbench.formulas import curve_of, measured_columns
from nlwidgets.workbench.numbers import in_full, typed
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.specs import (
    NAMED_POWERS,
    VARIANCE_FUNCTIONS,
    error_options,
    free_parameters,
)
from nlwidgets.workbench.state import Errors, State


def label_columns(state: State, source: Source) -> list[str]:
    """The columns that can name groups, strata or units."""
    taken = (state.x, state.y, *state.each, *measured_columns(state.draft))
    return [name for name in source.group_names if name not in taken]


def needed_label(state: State, source: Source, what: str, units: bool) -> str:
    """A first choice of column: for units the one with most levels, for strata the groups."""
    columns = label_columns(state, source)
    if not columns:
        raise InputError(f"No column of the data names {what}.")
    if not units:
        return (*state.draft.groups, *columns)[0]
    labels = [name for name in columns if name not in source.number_names] or columns
    return max(labels, key=lambda name: len(source.table.factor(name).levels))


def _trials_column(state: State, source: Source) -> str | None:
    """The first column of whole numbers that is never below the response."""
    y = source.table.numbers(state.y, censored=True).values
    for name in source.number_names:
        if name not in (state.x, state.y) and source.table.kind(name) == "number":
            with suppress(InputError):
                trials = source.table.numbers(name).values
                if not ((trials < y) | (trials < 1) | (trials % 1 > 0)).any():
                    return name
    return None


def _completed(errors: Errors, state: State, source: Source) -> Errors:
    """With the columns that its choices need, and without those that they do not."""
    changes: dict[str, Any] = {}
    if errors.family != "binomial":
        changes |= {"trials": None, "trial_count": 1}
    elif state.draft.errors.family != "binomial":
        changes["trials"] = _trials_column(state, source)
    if errors.family not in ("binomial", "poisson") and errors.family != state.draft.errors.family:
        changes["quasi"] = False
    if errors.weights is None and state.draft.errors.weights is not None:
        changes["sd_x"] = None
    if errors.variance not in VARIANCE_FUNCTIONS:
        changes["variance_of"] = None
    if errors.variance != "power":
        changes["power"] = None
    if errors.variance in ("constant", "pooled"):
        changes["variance_by"] = None
    elif errors.variance == "per_group" and errors.variance_by is None:
        changes["variance_by"] = needed_label(state, source, "groups", units=False)
    if errors.correlation == "independent":
        changes |= {"within": None, "time": None}
    elif errors.within is None and (
        errors.correlation == "compound"
        or (state.draft.errors.correlation == "independent" and label_columns(state, source))
    ):
        changes["within"] = needed_label(state, source, "units", units=True)
    if errors.random and errors.unit is None:
        changes["unit"] = needed_label(state, source, "units", units=True)
    if len(errors.random) < 2:
        changes["correlated"] = False
    return replace(errors, **changes)


def _conflict(errors: Errors, state: State, source: Source) -> str | None:
    spec, points = FitSpec("", **error_options(errors)), source.points(state)
    is_censored = bool(len(points.unlimited) or points.sides[~points.excluded].any())
    return conflict(spec, points.are_several, is_censored)


def proposed(state: State, source: Source, field: str, value: Any) -> Errors:
    """The draft's errors with one field changed, or an `InputError` that says why not."""
    errors = state.draft.errors
    if field == "variance" and isinstance(value, str):
        errors = replace(errors, power=NAMED_POWERS.get(value))
        if value in NAMED_POWERS:
            errors, value = replace(errors, variance_of=None, variance_by=None), "power"
    errors = _completed(with_field(errors, field, value), state, source)
    reason = _conflict(errors, state, source)
    # Restoring a row with a limit can make a conflict, which may take several edits to undo.
    if reason and reason != _conflict(state.draft.errors, state, source):
        raise InputError(reason)
    return errors


def refusal(state: State, source: Source, field: str, value: Any) -> str | None:
    """Why a control is disabled."""
    try:
        proposed(state, source, field, value)
    except InputError as error:
        return str(error)
    return None


def _weights(text: str, source: Source) -> str:
    """An expression of columns. A name such as `conc (M)` may be typed without its backticks."""
    if text not in source.table and readings(text).is_number:
        return in_full(typed(text))
    try:
        column_expression(text, source.table)
    except InputError:
        odd = sorted((n for n in source.table.names if n and quote(n) != n), key=len, reverse=True)
        names = "|".join([r"`[^`]*`", *map(re.escape, odd)])
        text = re.sub(names, lambda found: quote(found[0]) if found[0] in odd else found[0], text)
    for name in column_expression(text, source.table).variables:
        if source.table.kind(name) == "text":
            source.table.numbers(name)  # It says what is wrong with the cells.
    return text


@edit("groups")
def set_errors(state: State, source: Source, /, field: str, value: Any) -> State:
    if field in ("weights", "sd_x") and isinstance(value, str):
        value = _weights(value.strip(), source) if value.strip() else None
    if field == "power" and isinstance(value, str):
        value = typed(value, near=1.0) if value.strip() else None
    if field == "trial_count" and isinstance(value, str):
        count = typed(value, near=math.inf)  # A count has no decimals.
        if not count.is_integer():
            raise InputError("The number of trials must be a whole number.")
        value = int(count)
    errors = proposed(state, source, field, value)
    changed = state.with_draft(errors=errors)
    before = state.draft.errors
    # A binomial curve is a probability, so its y is in other units.
    if (errors.family == "binomial") != (before.family == "binomial"):
        return changed.with_draft(start={}).with_view(y_range=None)
    return changed


@edit("columns")
def set_detection_limit(state: State, source: Source, /, value: str) -> State:
    """One number, or the name of a column."""
    table, text, y = source.table, value.strip(), source.points(state).y
    if text in table or (name := text.strip("`")) in table:
        table.numbers(text := table.name_of(text if text in table else name))
    elif text:
        try:
            text = in_full(typed(text.lstrip("<≤ "), near=y.min() if len(y) else None))
        except InputError as error:
            raise InputError(f"{error}{did_you_mean(text, source.number_names)}") from None
    return replace(state, detection_limit=text or None)


@edit("groups")
def set_random(state: State, source: Source, /, name: str, value: bool) -> State:
    free = free_parameters(state.draft, curve_of(state.draft, state.x))
    if name not in free:
        raise InputError(f"`{name}` is not estimated, so it cannot have a random effect.")
    chosen = [n for n in free if (value if n == name else n in state.draft.errors.random)]
    return set_errors(state, source, "random", chosen)
