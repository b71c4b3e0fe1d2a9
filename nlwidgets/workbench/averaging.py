"""One quantity under each candidate, group by group, and its average over the models."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from nlwidgets.api.comparing import AVERAGE
from nlwidgets.api.result import Fit
from nlwidgets.errors import InputError, listing
from nlwidgets.inference.comparison.ranking import averaged
from nlwidgets.workbench.bench import Workbench


@dataclass(frozen=True, eq=False)
class AcrossCandidates:
    #: Columns estimate, se, lower, upper and method.
    table: pd.DataFrame
    notes: list[str]
    #: The one that applied, by the name of the candidate.
    expressions: Mapping[str, str]


def _first_that_applies(fit: Fit, expressions: list[str], level: float) -> tuple[str, pd.DataFrame]:
    """The expression, and its value by group; under the label "" if all groups share it."""
    for expression in expressions:
        try:
            found = fit.derive(expression, level)
        except InputError:
            if expression is expressions[-1]:
                raise
        else:
            break
    found = found.assign(method=found.attrs["method"])
    is_shared = found.index.name == "quantity"
    return expression, found.set_axis([""]) if is_shared else found


def _averages(
    values: Mapping[str, pd.DataFrame], weights: pd.Series, fits: Mapping[str, Fit], level: float
) -> dict[tuple[str, str], pd.Series]:
    """For each group that all the models have, or that they do not tell from the rest."""
    groups = dict.fromkeys(group for one in values.values() for group in one.index if group)
    averages, trusts = {}, [fits[name].trust for name in values]
    for group in groups or [""]:
        labels = [group if group in one.index else "" for one in values.values()]
        pairs = list(zip(values.values(), labels, strict=True))
        if all(label in one.index for one, label in pairs):
            each = pd.DataFrame([one.loc[label] for one, label in pairs])
            found = averaged(each, weights[list(values)].to_numpy(), trusts, level)
            averages[AVERAGE, group] = pd.Series({**found, "method": "wald"})
    return averages


def _across(
    fits: Mapping[str, Fit], weights: pd.Series, text: str, level: float
) -> AcrossCandidates:
    expressions = [piece.strip() for piece in text.split(";") if piece.strip()] or [text]
    values, used, notes = {}, {}, []
    for name, fit in fits.items():
        try:
            used[name], values[name] = _first_that_applies(fit, expressions, level)
        except InputError as error:
            notes.append(f"In `{name}`: {error}")
    if notes:
        notes.append("Where the models use different names, list them all, as in `ymax; vmax`.")
    rows = {
        (f"{name}: {used[name]}" if len(expressions) > 1 else name, group): row
        for name, one in values.items()
        for group, row in one.iterrows()
    }
    ranked = {name: one for name, one in values.items() if weights.get(name, 0) > 0}
    if len(ranked) > 1:
        rows |= (averages := _averages(ranked, weights, fits, level))
        if not averages:
            notes.append("The models have different groups, so there is no average.")
        elif len(ranked) < len(fits):
            notes.append(f"The average is of {listing(ranked)} only.")
    table = pd.DataFrame(list(rows.values()), [", ".join(filter(None, key)) for key in rows])
    table.attrs = {"level": level}
    return AcrossCandidates(table.rename_axis("model"), notes, used)


def across_candidates(bench: Workbench) -> AcrossCandidates | None:
    """None means "not asked, or not ready". Only models that are ranked together are averaged."""
    text, fitted = bench.desk.rival_quantity.strip(), bench.results.in_order
    if not text or not fitted:
        return None
    fits, level = {one.candidate.name: one.fit for one in fitted}, bench.state.view.level
    weights = bench.results.standings().sets[0].table["weight"]
    return bench.jobs.later(
        (fitted, text, level), lambda: _across(fits, weights, text, level), "Deriving"
    )
