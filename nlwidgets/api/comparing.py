"""`nl.compare`: rival fits of the same rows, side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, listing
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.comparison.ranking import averaged, ranking
from nlwidgets.report.settings import settings

MOST_FITS = 200
AVERAGE = "model average"
_ESTIMATE = ["estimate", "se", "lower", "upper"]
#: An expression of the parameters, or a function that returns what `Fit.derive` does.
Quantity = str | Callable[[Fit], pd.DataFrame | pd.Series]


def _names(fits: Sequence[Fit]) -> list[str]:
    """Fits of one name are told apart by the settings that differ, or else by a number."""
    names = []
    for fit in fits:
        twins = [settings(other.solution) for other in fits if other.name == fit.name]
        own = settings(fit.solution).items()
        differences = [text for key, text in own if any(t.get(key) != text for t in twins)]
        names.append(", ".join([fit.name, *([] if fit.spec.name else differences)]))
    seen, taken = Counter([AVERAGE]), set(names)
    for at, name in enumerate(names.copy()):
        seen[name] += 1
        while seen[name] > 1 and names[at] in taken:
            names[at] = f"{name} ({seen[name]})"
            seen[name] += names[at] in taken
        taken.add(names[at])
    return names


def _derived(fit: Fit, name: str, quantity: Any, group: Any, level: float) -> pd.Series:
    try:
        found = quantity(fit) if callable(quantity) else fit.derive(quantity, level)
    except InputError as error:
        raise InputError(f"In `{name}`: {error}") from None
    if not isinstance(found, pd.DataFrame | pd.Series) or not set(_ESTIMATE) <= set(found.keys()):
        raise InputError(
            "A function in `derive` must return what `fit.derive` or `fit.inverse` do."
        )
    if isinstance(found, pd.Series):
        return found[_ESTIMATE]
    if len(found) > 1 and group is not None and str(group) in found.index:
        found = found.loc[[str(group)]]
    if len(found) > 1:
        raise InputError(f"`{name}` has a value for {listing(found.index)}. Choose with `group=`.")
    return found[_ESTIMATE].iloc[0]


def _one_for_each(derive: Any, names: list[str]) -> list[Any]:
    if isinstance(derive, Mapping):
        if lacking := [name for name in names if name not in derive]:
            raise InputError(f"`derive` has no entry for {listing(lacking)}.")
        return [derive[name] for name in names]
    if not isinstance(derive, list | tuple):
        return [derive] * len(names)
    if len(derive) != len(names):
        raise InputError(f"`derive` needs one entry for each of the {len(names)} fits.")
    return list(derive)


def compare(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    derive: Quantity | Sequence[Quantity] | Mapping[str, Quantity] | None = None,
    group: Hashable | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """A row per fit, in the order given; a list of `fits`, or a dict by name, will do too.

    `rank` and `weight` follow AICc. A fit that contains another as a special case is tested against
    the largest such, named in `against`. `attrs["notes"]` explains the `note` column.

    `derive` adds one quantity from each fit, and a last row with its model average. It is an
    expression or a function of a fit, or a list with one for each. `group` picks a group's value,
    and `level` is that of the limits.
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple | Mapping) else fits
    rivals: tuple[Any, ...] = tuple(given.values() if isinstance(given, Mapping) else given)
    if strange := [type(fit).__name__ for fit in rivals if not isinstance(fit, Fit)]:
        raise InputError(f"`nl.compare` takes the results of `nl.fit`, not a {strange[0]}.")
    if not 0 < len(rivals) <= MOST_FITS:
        raise InputError(f"Give `nl.compare` from 1 to {MOST_FITS} fits.")
    names = list(map(str, given)) if isinstance(given, Mapping) else _names(rivals)
    table = ranking(trusts := [fit.trust for fit in rivals], names)
    counts = [fit.analysis.parameter_count for fit in rivals]
    table.insert(table.columns.get_loc("k"), "parameters", counts)
    if derive is None:
        return table
    level = checked_level(level)
    each = zip(rivals, names, _one_for_each(derive, names), strict=True)
    found = pd.DataFrame([_derived(*one, group, level) for one in each], table.index, dtype=float)
    found.loc[AVERAGE] = averaged(found, table["weight"].to_numpy(), trusts, level)
    joined = pd.concat([table, found], axis=1).fillna(
        dict.fromkeys(["against", "flags", "note"], "")
    )
    joined.attrs = table.attrs
    return joined
