"""Finding the column for a library model's second predictor, such as an inhibitor."""

from collections.abc import Sequence
from dataclasses import replace

from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError
from nlwidgets.library.registry import models as library
from nlwidgets.workbench.formulas import called, with_two_columns
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import Candidate


def spare_columns(source: Source, x: str, y: str) -> list[str]:
    """Those that could be the second predictor. The likeliest recur, and have a level of zero."""

    def unlikeliness(name: str) -> tuple[bool, bool]:
        return name not in source.group_names, not source.table.column(name).eq(0).any()

    return sorted((name for name in source.number_names if name not in (x, y)), key=unlikeliness)


def with_one_fit_to_levels(draft: Candidate) -> Candidate:
    """No longer grouped by its second column: no level alone can show what an inhibitor does."""
    call = with_two_columns(draft.model)
    if call is None or call[1] not in draft.groups:
        return draft
    fixed, bounds = (
        {name: value for name, value in given.items() if name == bare(name)}
        for given in (draft.fixed, draft.bounds)
    )
    groups = tuple(name for name in draft.groups if name != call[1])
    return replace(draft, groups=groups, sharing={}, fixed=fixed, bounds=bounds)  # type: ignore[arg-type]


def with_second_column(text: str, source: Source, x: str, y: str, in_use: Sequence[str]) -> str:
    """A library name as a call, if that model takes two columns. One `in_use` is kept."""
    if text not in library or len(library[text].predictors) == 1:
        return text
    columns = [name for name in in_use if name not in (x, y)] or spare_columns(source, x, y)
    if not columns:
        raise InputError(
            f"“{library[text].title}” needs a third column of numbers, for the inhibitor."
        )
    return called(library[text], columns[:1])
