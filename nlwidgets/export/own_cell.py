"""The cell that repeats a fit, its rivals and its checks with nlwidgets."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.data.dates import date_text
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.rows import excluded_by, shared_labels
from nlwidgets.export.embedding import Column, columns_text, used_columns
from nlwidgets.export.fingerprint import fingerprint
from nlwidgets.export.functions import References
from nlwidgets.export.literals import (
    Call,
    Code,
    call,
    comment,
    fits,
    flat,
    long_list,
    paragraphs,
    scoped,
    statement,
    unused,
)
from nlwidgets.export.notebook import name_of_data, names_to_spare
from nlwidgets.export.presentation import Presentation
from nlwidgets.export.unknowns import expected_gaps, expecting
from nlwidgets.export.wide import written_wide
from nlwidgets.inference.analysis import Analysis
from nlwidgets.library.function_model import FunctionModel
from nlwidgets.library.model import Model
from nlwidgets.library.peak_sums import is_spectrum
from nlwidgets.version import __version__

#: The fields of a model that bear on a fit or its summary. The rest serve the widget.
_MODEL_FIELDS = ("meanings", "domain", "usual_signs", "constants", "guesses", "computed_as")
_SHORT_LIST = 30
_PLACEHOLDER = (
    "`{}` is a placeholder: the data are not included, and no variable is known to hold them. "
    "Put your table's name in its place."
)


def _model_call(model: Model) -> Call:
    given = {name: getattr(model, name) for name in _MODEL_FIELDS if getattr(model, name)}
    if not any(model.meanings.values()) and model.is_in_formula_order:
        given.pop("meanings", None)
    given |= {} if model.predictors == ("x",) else {"predictors": list(model.predictors)}
    return call("nl.Model", model.name, model.formula, **given)


def _changed_fields(options: Any) -> dict[str, Any]:
    changed = {}
    for one in fields(options):
        value = getattr(options, one.name)
        is_empty = isinstance(value, Mapping | list | tuple) and not value
        if not is_empty and value is not None and value != one.default:
            changed[one.name] = value
    return changed


def written(value: Any) -> Any:
    if isinstance(value, Model):
        return _model_call(value)
    if is_dataclass(value):
        given = {name: written(one) for name, one in _changed_fields(value).items()}
        first = [list(given.pop("params"))] if "params" in given else []
        return Call(f"nl.{type(value).__name__}", first, given)
    if isinstance(value, Mapping):
        return {name: written(one) for name, one in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return (tuple if isinstance(value, tuple) else list)(map(written, value))
    if isinstance(value, datetime.date | np.datetime64):
        date = pd.Timestamp(value)
        zone = getattr(date.tzinfo, "key", None) or getattr(date.tzinfo, "zone", None)
        # An offset alone would lose the zone's summer time.
        is_local = zone not in (None, "UTC")
        return call("pd.Timestamp", date_text(date), tz=zone) if is_local else date_text(date)
    return value


def _is_plain_label(label: Any) -> bool:
    if isinstance(label, tuple):
        return len(label) > 1 and all(map(_is_plain_label, label))
    return isinstance(label, str | int | np.integer)


def _counting_start(problem: Problem) -> dict[str, Any]:
    """The start, with every parameter in order for a function that takes `*params`."""
    start: dict[str, Any] = {}
    usual = {**problem.mean.function.likely_values(), **problem.fixed, **problem.spec.start}
    for part in problem.curve.parts:
        if getattr(getattr(part.model, "computed_by", None), "needs_count", False):
            start |= {name: usual.get(name, 1.0) for name in part.names.values()}
    return start | dict(problem.spec.start)


def fit_call(problem: Problem, data: str, is_embedded: bool, functions: References) -> Call:
    spec, origins = problem.spec, set(problem.rows.origins.values())
    is_ambiguous = shared_labels(problem.rows.index, spec.exclude)
    if is_embedded or is_ambiguous or not all(map(_is_plain_label, spec.exclude)):
        positions = np.flatnonzero(excluded_by(spec, problem.rows.index)).tolist()
        spec = replace(spec, exclude=(), exclude_rows=positions)
    called = [part.model for part in problem.curve.parts]
    spec = replace(
        spec,
        exclude=list(spec.exclude),
        exclude_rows=list(spec.exclude_rows),
        start=_counting_start(problem),
        models=[
            functions[model] if isinstance(model, FunctionModel) else model  # type: ignore[misc]
            for model in spec.models
            if model in called
        ],
        origin=origins.pop() if len(origins) == 1 else spec.origin and max(origins, default=None),
        keep_start=spec.keep_start and bool(spec.start),
        name=None if spec.name == problem.curve.name else spec.name,
    )
    options = {name: written(value) for name, value in _changed_fields(spec).items()}
    for name in options.keys() & {"sd", "sd_x", "detection_limit"}:
        with suppress(ValueError):
            options[name] = (
                options[name] if options[name] in problem.table else float(options[name])
            )
    if problem.table.stacking and not is_embedded:
        options = written_wide(options, problem.spec, problem.table.stacking)
    return call("nl.fit", options.pop("formula"), Code(data), **options)


def name_long_exclusions(calls: dict[Any, Call], taken: set[str]) -> list[str]:
    """Rivals leave out the same rows, so a long list is written once and the calls refer to it."""
    names: dict[str, Code] = {}
    lines = []
    for one, fitting in calls.items():
        keywords = dict(fitting.keywords)
        for option in [option for option in ("exclude", "exclude_rows") if option in keywords]:
            if not fits(text := flat(keywords[option]), _SHORT_LIST):
                if text not in names:
                    names[text] = Code(unused("excluded", taken))
                    lines.append(long_list(names[text], keywords[option]))
                keywords[option] = names[text]
        calls[one] = replace(fitting, keywords=keywords)
    return lines


def _by_table(every: Sequence[Analysis]) -> list[list[Analysis]]:
    """Rivals nearly always share one table, but need not."""
    groups: list[list[Analysis]] = []
    for analysis in every:
        frame = analysis.solution.problem.table.frame
        for group in groups:
            other = group[0].solution.problem.table.frame
            if other is frame or other.equals(frame):
                group.append(analysis)
                break
        else:
            groups.append([analysis])
    return groups


def _under_every_name(columns: dict[str, Column], problems: list[Problem]) -> dict[str, Column]:
    """A header with several levels has several names, and a call may use any of them."""
    calls = " ".join(repr(problem.spec) for problem in problems)
    return columns | {
        other: column
        for name, column in columns.items()
        for other in problems[0].table.other_names(name)
        if repr(other)[1:-1] in calls
    }


def mentions_pandas(value: Any) -> bool:
    if isinstance(value, Call):
        inner = [*value.args, *value.keywords.values()]
        return value.function.startswith("pd.") or mentions_pandas(inner)
    inner = list(value.values()) if isinstance(value, Mapping) else value
    return isinstance(inner, list | tuple) and any(map(mentions_pandas, inner))


def own_cell(
    analysis: Analysis,
    rivals: Sequence[Analysis],
    embed_data: bool,
    data_name: str | None,
    shown: Presentation,
    *,
    may_embed: bool = True,
    must_run: bool = True,
) -> str:
    """Unless it `may_embed` them, data that have no name get a placeholder.

    So does a function that has none, unless the cell `must_run`.
    """
    groups = _by_table([analysis, *rivals])
    problems = [[one.solution.problem for one in group] for group in groups]
    given = [data_name, *[None] * len(groups)]
    names = [None if embed_data else given[at] or name_of_data(p) for at, p in enumerate(problems)]
    parts = (part for shared in problems for one in shared for part in one.curve.parts)
    functions = References((part.model for part in parts), must_run)
    taken = names_to_spare((shared[0].table for shared in problems), *names, *functions.names)
    notes = [*functions.lines, *functions.checks]
    for at in [at for at, name in enumerate(names) if name is None and not may_embed]:
        names[at] = unused("your_data", taken)
        notes.append(comment(_PLACEHOLDER.format(names[at])))
    calls: dict[Analysis, Call] = {}
    tables, needs_pandas = [], False
    for group, shared, name in zip(groups, problems, names, strict=True):
        variable = name or unused("fit_data", taken)
        if name is None:
            columns = _under_every_name(used_columns(shared), shared)
            if analysis in group:
                shown, columns = shown.embedded(shared[0], columns)
            needs_pandas |= any(column.categories for column in columns.values())
            tables.append(columns_text(f"{variable} = ", columns))
        for one, problem in zip(group, shared, strict=True):
            calls[one] = fit_call(problem, variable, name is None, functions)

    exclusions = name_long_exclusions(calls, taken)
    results, fitting = ["fit"], [statement("fit = ", calls[analysis])]
    everyone, comparing = [Code("fit")], []
    printed: list[Any] = [
        call("fit.summary", **shown.at_level),
        *[call("fit.peaks")] * is_spectrum(analysis.curve),
        *(call(method, **written(given)) for method, given in shown.calibration().items()),
        *(call(f"fit.{name}", **written(given)) for name, given in shown.potencies().items()),
        call("fit.diagnostics"),
    ]
    others = None
    if rivals:
        others, comparison = unused("rivals", taken), unused("comparison", taken)
        results.append(others)
        fitting.append(statement(f"{others} = ", [calls[rival] for rival in rivals]))
        everyone.append(Code(f"*{others}"))
        comparing.append(statement(f"{comparison} = ", call("nl.compare", *everyone)))
        printed.append(Code(comparison))
    fitting = expecting(gaps := expected_gaps(analysis, shown), fitting)
    if tables or exclusions:
        fitting = [scoped(results, paragraphs(*tables, [*exclusions, *fitting]))]
    if any(names):
        digest = fingerprint(one.solution.problem.rows for one in calls)
        fitting.append(statement("", call("nl.check_data", digest, *everyone)))
    figure = call("fit.plot", **written(shown.plot_keywords(others and Code(others))))
    needs_pandas |= mentions_pandas([*calls.values(), figure])
    return paragraphs(
        [
            f"# Exported by nlwidgets {__version__}.",
            "import warnings\n" * bool(gaps),
            "import nlwidgets as nl",
            "import pandas as pd" * needs_pandas,
        ],
        notes,
        [*fitting, *comparing],
        [
            statement("", call("nl.show", *printed)),
            statement("", call("nl.show", figure, call("fit.plot_diagnostics"))),
        ],
    )
