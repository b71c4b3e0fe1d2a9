"""The questions that the tabs put to the fit on show. None means "not asked, or not ready"."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nlwidgets.api.result import Fit
from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.tree import param
from nlwidgets.inference.comparison.treatments import group_labels
from nlwidgets.inference.evaluation import by_response
from nlwidgets.inference.resampling.bootstrap import REPLICATES
from nlwidgets.workbench import doses
from nlwidgets.workbench.bench import Workbench
from nlwidgets.workbench.numbers import Dose, in_full, typed_list
from nlwidgets.workbench.points import Points
from nlwidgets.workbench.predicting import cases_of, new_rows
from nlwidgets.workbench.results import Fitted
from nlwidgets.workbench.specs import response_names
from nlwidgets.workbench.starts import traces_of

if TYPE_CHECKING:
    from nlwidgets.api.outcomes import Bootstrap

_MOST_VALUES = 20
#: Of more groups than this, each is compared with one of them, and not with every other.
MOST_CONTRASTED = 20


def on_show(bench: Workbench) -> Fitted:
    if bench.results.shown is None:
        raise InputError(bench.why_no_fit())
    return bench.results.shown


def intervals(bench: Workbench, fitted: Fitted) -> pd.DataFrame | None:
    level = bench.state.view.level
    return bench.results.of(fitted, "Finding intervals", lambda fit: fit.conf_int(level), level)


def defined(bench: Workbench, fitted: Fitted) -> dict[str, pd.DataFrame] | None:
    """Each quantity that the formula defines, as `derive` gives it."""
    level = bench.state.view.level

    def derive(fit: Fit) -> dict[str, pd.DataFrame]:
        return {name: fit.derive(name, level) for name in fit.curve.quantities}

    return bench.results.of(fitted, "Deriving what is defined", derive, level)


def replicates(bench: Workbench) -> "Bootstrap | None":
    def work(fit: Fit) -> "Bootstrap":
        return fit.bootstrap(REPLICATES, seed=0)

    if not bench.desk.bootstrap:
        return None
    return bench.results.of(on_show(bench), "Bootstrapping", work, is_long=True)


def _asked(
    bench: Workbench, label: str, question: Callable[[Any, float], pd.DataFrame], *key: Hashable
) -> pd.DataFrame | None:
    """Put to the fit, or to its bootstrap while that is on, at the chosen level."""
    level, is_resampled = bench.state.view.level, bench.desk.bootstrap
    if (resampled := replicates(bench)) is None and is_resampled:
        return None
    return bench.results.of(
        on_show(bench),
        label,
        lambda fit: question(resampled or fit, level),
        level,
        is_resampled,
        *key,
    )


def _numbers(
    text: str, like: Array, origin: pd.Timestamp | None = None, dose: Dose | None = None
) -> list[float]:
    found = typed_list(text, origin, float(np.abs(like).mean()), dose)
    if len(found) > _MOST_VALUES:
        raise InputError(f"Give at most {_MOST_VALUES} values at a time.")
    return found


def _own_levels(bench: Workbench, points: Points, at: Mapping[str, float]) -> str:
    """Such as "inhibitor = 5": what tells a curve from the others of its group."""
    names = (name for name in points.levels.names if name not in bench.state.view.held)
    return ", ".join(f"{name} = {in_full(at[name], points.origins[name])}" for name in names)


def y_at_x(bench: Workbench) -> pd.DataFrame | None:
    """A row for each series, stratum and x, with the interval that the chart's band has."""
    fitted = on_show(bench)
    state, candidate = fitted.state, fitted.candidate
    points = bench.source.points(state, candidate)
    origin = points.origins[state.x]
    dose = doses.of_column(bench.state, bench.source, state.x, candidate)
    like = points.variables[state.x][points.counted]
    if not (xs := _numbers(bench.desk.at_x, like, origin, dose)):
        return None
    cases = cases_of(fitted, bench.state.view)
    if cases.lacking:
        raise InputError(
            f"The scatter of a new observation depends on its {listing(cases.lacking)}. Give a "
            "value, or ask for the curve."
        )
    curves = [
        (case, trace)
        for case in cases.each
        for trace in traces_of(bench.state, bench.source, case.group, state, candidate)
    ]
    held = [{**cases.settings, **trace.at} for _, trace in curves]
    several = len({case.group for case in cases.each}) > 1
    interval = "prediction" if bench.state.view.band == "prediction" else "confidence"

    def predict(fit: "Fit | Bootstrap", level: float) -> pd.DataFrame:
        rows, responses = zip(*((case.row, case.response) for case, _ in curves), strict=True)
        new = new_rows(fitted, np.array(rows), np.array(xs), held, responses)
        names = [name * points.are_several for name in points.responses]
        places = [in_full(x, origin) for x in xs]
        index = []
        for case, trace in curves:
            whose = names[case.response], points.labels[case.group] * several, case.stratum
            own = _own_levels(bench, points, trace.at)
            index += [", ".join(filter(None, [*whose, x, own])) for x in places]
        found = fit.predict(new, interval, level, per_unit=False)
        return found.set_axis(pd.Index(index, name=state.x)).rename(columns={"fit": "estimate"})

    return _asked(bench, "Predicting", predict, *xs, interval, repr(held))


def asked_response(bench: Workbench, fitted: Fitted) -> int:
    """The one whose values the Predict tab solves for."""
    names = bench.source.points(fitted.state, fitted.candidate).responses
    return names.index(bench.desk.response) if bench.desk.response in names else 0


def x_at_y(bench: Workbench) -> pd.DataFrame | None:
    fitted = on_show(bench)
    points = bench.source.points(fitted.state, fitted.candidate)
    if not (
        ys := _numbers(
            bench.desk.at_y,
            points.y[points.of_response(asked_response(bench, fitted), points.counted)],
        )
    ):
        return None
    is_grouped = bench.source.curves(fitted.state, fitted.candidate).layout.grouped
    # Each setting of the other predictors, and the groups that have a curve there.
    settings: dict[tuple[tuple[str, float], ...], list[str]] = {}
    for group, label in enumerate(points.labels if is_grouped else points.labels[:1]):
        for trace in traces_of(bench.state, bench.source, group, fitted.state, fitted.candidate):
            settings.setdefault(tuple(trace.at.items()), []).append(label)
    if len(settings) > MOST_CONTRASTED:
        raise InputError(f"Give one value of {listing(points.levels.names)} beside the chart.")
    at = asked_response(bench, fitted)
    response = response_names(fitted.state, fitted.candidate)[at]

    def solve(fit: "Fit | Bootstrap", level: float) -> pd.DataFrame:
        each = {}
        for held, groups in settings.items():
            own = fit.inverse(
                ys, level, x=fitted.state.x, at=dict(held) or None, response=points.responses[at]
            )
            if is_grouped:
                own = own[~own.index.get_level_values(0).isin(set(points.labels) - set(groups))]
            each[_own_levels(bench, points, dict(held))] = own
        found = by_response(each)
        if len(each) > 1:
            last = [*range(1, found.index.nlevels), 0]
            found = found.rename_axis([None, *found.index.names[1:]]).reorder_levels(last)
        return found.rename_axis([response if n == "y" else n for n in found.index.names])

    return _asked(bench, "Solving for x", solve, at, *ys, *settings)


def derived(bench: Workbench) -> pd.DataFrame | None:
    if not (text := bench.desk.quantity.strip()):
        return None
    return _asked(bench, "Deriving", lambda fit, level: fit.derive(text, level), text)


def bootstrapped(bench: Workbench) -> pd.DataFrame | None:
    """The parameters, while the bootstrap is on."""
    estimates = on_show(bench).fit.params

    def limits(resampled: "Bootstrap", level: float) -> pd.DataFrame:
        return resampled.conf_int(level).assign(estimate=estimates, se=resampled.se)

    return _asked(bench, "Finding percentiles", limits) if bench.desk.bootstrap else None


def grouped_parameters(fitted: Fitted) -> list[str]:
    grouped = (one for one in fitted.coefficients.values() if one.factors or one.is_base)
    return list(dict.fromkeys(one.parameter for one in grouped))


def contrasted_name(bench: Workbench) -> str:
    names = grouped_parameters(on_show(bench))
    return next((name for name in names if name == bench.desk.contrast), names[0])


def contrast_factors(bench: Workbench) -> tuple[str, ...]:
    """The columns that the contrasted parameter follows."""
    design = on_show(bench).fit.solution.problem.designs[contrasted_name(bench)]
    return tuple(dict.fromkeys(column for term in design for column in term))


def contrasted_factor(bench: Workbench) -> str | None:
    chosen = bench.desk.contrast_factor
    return chosen if chosen in contrast_factors(bench) else None


def contrasted_groups(bench: Workbench) -> list[str]:
    problem, factor = on_show(bench).fit.solution.problem, contrasted_factor(bench)
    compared = [name for name in contrast_factors(bench) if factor in (None, name)]
    return group_labels(problem, param(contrasted_name(bench)), compared)


def contrast_reference(bench: Workbench) -> str | None:
    groups, chosen = contrasted_groups(bench), bench.desk.contrast_reference
    return chosen if chosen in groups else groups[0] if len(groups) > MOST_CONTRASTED else None


def contrasted(bench: Workbench) -> pd.DataFrame | None:
    """Between all groups, or the levels of one factor: within the other, or averaged over it."""
    desk, name, factor = bench.desk, contrasted_name(bench), contrasted_factor(bench)
    others = [other for other in contrast_factors(bench) if other != factor]
    options: dict[str, Any] = {
        "factor": factor,
        "within": others[0] if factor and others and desk.contrast_within else None,
        "ratio": desk.contrast_kind == "ratio",
        "reference": contrast_reference(bench),
        "level": bench.state.view.level,
    }

    def contrasts(fit: Fit) -> pd.DataFrame:
        return fit.contrasts(name, **options)

    return bench.results.of(on_show(bench), "Comparing groups", contrasts, name, *options.values())
