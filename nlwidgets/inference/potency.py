"""Effective doses, pEC50 and relative potency, from a dose-response fit.

Every interval is found for log10 of the dose and carried back. A profile interval is the same on
either scale, and a Wald interval then stays above zero. pEC50 is -log10 of the EC50 in mol/L.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data import molar
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, as_several, listing
from nlwidgets.formula.algebra import div
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import ONE, param
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.comparison.treatments import Comparison, factors_of, group_labels
from nlwidgets.inference.evaluation import groups_of
from nlwidgets.inference.prediction.derived import parse_quantity
from nlwidgets.library.effective_doses import MODELS, Dosing, dosing_of
from nlwidgets.thresholds import OPEN_LIMIT

PERCENTS = (10.0, 50.0, 90.0)
MOST_PERCENTS = 20
P_EC50 = "pEC50"


def _dosing(problem: Problem) -> Dosing:
    if (dosing := dosing_of(problem.curve)) is None:
        raise InputError(
            "Effective doses need a curve that goes one way between two plateaus, along one "
            f"column: one of {listing(MODELS, most=len(MODELS))}. For any other, `inverse` gives "
            "the dose at a response that you choose."
        )
    return dosing


def checked_percents(given: Any) -> list[float]:
    percents = as_several(given)
    for one in percents:
        if isinstance(one, bool) or not isinstance(one, Real) or not 0 < float(one) < 100:
            raise InputError(
                f"An effect is a percentage between 0 and 100, such as 90, not {one!r:.40}."
            )
    if not 0 < len(percents) <= MOST_PERCENTS:
        raise InputError(f"Give from 1 to {MOST_PERCENTS} percentages.")
    return sorted(set(map(float, percents)))


def doses_in(dosing: Dosing, x: Array) -> Array:
    with np.errstate(over="ignore"):
        return 10.0**x if dosing.is_logged else x


def _unit(given: Any, dosing: Dosing, problem: Problem) -> str | None:
    if given is None:
        doses = doses_in(dosing, problem.variables[dosing.column])
        return problem.table.molar_unit(dosing.column, doses)
    if not isinstance(given, str):
        raise InputError(f'`unit` is the unit of the doses, such as "nM", not {given!r:.40}.')
    return molar.standard(given) or given or None


def _tested_range(problem: Problem, dosing: Dosing, groups: pd.Index) -> tuple[Any, Any]:
    """The lowest dose above zero and the highest, in each of these groups or else in all."""
    doses = pd.Series(doses_in(dosing, problem.variables[dosing.column]))
    doses = doses.where(doses > 0)
    if groups.name == "quantity":
        return doses.min(), doses.max()
    ends = doses.groupby(groups_of(problem).labels()).agg(["min", "max"]).reindex(groups)
    return ends["min"], ends["max"]


def _without_idle_limits(logs: pd.DataFrame, lowest: Any, highest: Any) -> pd.DataFrame:
    """A limit far beyond the doses is only where the arithmetic gave out, and counts as none."""
    below = logs["lower"] < np.log10(lowest / OPEN_LIMIT)
    above = logs["upper"] > np.log10(highest * OPEN_LIMIT)
    return logs.assign(
        se=logs["se"].mask(below | above),
        lower=logs["lower"].mask(below, -np.inf),
        upper=logs["upper"].mask(above, np.inf),
    )


def potency(
    analysis: Analysis, percent: Any, unit: Any, level: float, method: str | None
) -> pd.DataFrame:
    problem = analysis.solution.problem
    dosing, tables = _dosing(problem), {}
    unit = _unit(unit, dosing, problem)
    for one in checked_percents(percent):
        logs = analysis.derive(to_text(dosing.log_dose(one / 100)), level, method)
        lowest, highest = _tested_range(problem, dosing, logs.index)
        logs = _without_idle_limits(logs, lowest, highest)
        with np.errstate(over="ignore"):
            doses = 10.0**logs
        doses["se"] = logs["se"] * doses["estimate"] * math.log(10)
        outside = ~doses["estimate"].between(lowest, highest)
        tables[f"EC{one:g}"] = doses.assign(unit=unit or "", extrapolated=outside)
        if one == 50 and unit in molar.UNITS:
            turned = -molar.UNITS[unit] - logs.rename(columns={"lower": "upper", "upper": "lower"})
            tables[P_EC50] = turned.assign(se=logs["se"], unit="-log10 M", extrapolated=outside)
    table = pd.concat(tables, names=["quantity", "group"])
    if logs.index.name == "quantity":
        table = table.droplevel("group")
    else:
        groups = pd.Index(groups_of(problem).levels)
        order = np.argsort(groups.get_indexer(table.index.get_level_values("group")), kind="stable")
        table = table.iloc[order].swaplevel().rename_axis([logs.index.name, "quantity"])
    table.attrs = dict(logs.attrs)
    return table


def _potency_text(problem: Problem, percent: float) -> str:
    return to_text(div(ONE, _dosing(problem).dose(percent / 100)))


def compared_groups(problem: Problem, percent: float = 50) -> list[str]:
    """Those whose effective doses can differ. Empty if there are not two."""
    tree = parse_quantity(problem, _potency_text(problem, percent))
    labels = group_labels(problem, tree, factors_of(problem, tree))
    return labels if len(labels) > 1 else []


def unshared_shape(problem: Problem) -> list[str]:
    """The parameters that differ between groups and make their curves other than parallel."""
    dosing = _dosing(problem)
    grouped = {term.parameter for term in problem.mean.layout.terms if term.factors}
    sliding = problem.curve.definitions.get(dosing.location, param(dosing.location)).params
    return [name for name in problem.mean.names if name in grouped - sliding]


def relative_potency(
    analysis: Analysis, reference: Any, percent: Any, adjust: str | None, level: float
) -> pd.DataFrame:
    problem, (one, *more) = analysis.solution.problem, checked_percents(percent)
    if more:
        raise InputError("Potencies are compared at one `percent` at a time.")
    if not (groups := compared_groups(problem, one)):
        raise InputError(
            f"The fit has one EC{one:g}, so there is nothing to compare. Let it differ between "
            "groups with `by=`."
        )
    text, level = _potency_text(problem, one), checked_level(level)
    comparison = Comparison.of(analysis.trust, text, None, None, level)
    table = comparison.contrasts(True, groups[0] if reference is None else reference, adjust)
    return table[["estimate", "se", "lower", "upper", "p"]].rename_axis("potency")
