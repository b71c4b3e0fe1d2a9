"""The notice that rows with missing values were left out."""

from collections.abc import Iterator

from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import counted
from nlwidgets.inference.flag import Flag

_OF_UNKNOWNS = ", as it is for the unknown samples of a standard curve"


def opening(count: int) -> str:
    return f"{counted(count, 'row')} with missing values"


def rows_dropped(solution: Solution) -> Iterator[Flag]:
    if (problem := solution.problem).n_dropped:
        where = ", ".join(f"{count:,} in `{name}`" for name, count in problem.missing.items())
        lack_only_x = list(problem.missing) == list(problem.variables) and not problem.rows.origins
        message = (
            f"{opening(problem.n_dropped)} "
            f"{'was' if problem.n_dropped == 1 else 'were'} left out ({where}). Check that this is "
            f"what you expect{_OF_UNKNOWNS * lack_only_x}."
        )
        yield Flag("rows_dropped", (), message)
