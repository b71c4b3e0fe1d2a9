"""The notice that rows with missing values were left out."""

from collections.abc import Iterator

from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import counted
from nlwidgets.inference.flag import Flag


def rows_dropped(solution: Solution) -> Iterator[Flag]:
    if (problem := solution.problem).n_dropped:
        where = ", ".join(f"{count:,} in `{name}`" for name, count in problem.missing.items())
        message = (
            f"{counted(problem.n_dropped, 'row')} with missing values "
            f"{'was' if problem.n_dropped == 1 else 'were'} left out ({where}). Check that this is "
            "what you expect."
        )
        yield Flag("rows_dropped", (), message)
