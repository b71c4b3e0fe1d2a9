"""Saying why a model cannot be evaluated on these rows."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.problem.objective import ONE_SET
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.starts.draws import StartSampler
from nlwidgets.engine.starts.starting import pooled_sample
from nlwidgets.errors import InputError
from nlwidgets.formula.text import to_text
from nlwidgets.variance import Power


def undefined_error(problem: Problem, start: Array | None) -> InputError:
    """For a curve that has no value at the user's start, or at any that the search tried."""
    objective, mean = problem.objective, problem.mean
    if start is None or np.isnan(problem.start).all():
        flat = pooled_sample(problem)
        draws = StartSampler(flat).draw(ONE_SET, 32)[0] + flat.mean.linear
        tried = mean.limits.inside(mean.layout.spread(draws))
        where, remedy = "", "Exclude those rows, or choose a model that is defined there."
    else:
        tried, where = start, " at the start"
        remedy = "Give another start, or leave the search on."
    misfits = [objective.misfit(objective.fitted(t[None], ONE_SET), ONE_SET)[0] for t in tried]
    bad = [~np.isfinite(misfit) for misfit in misfits]
    fewest = min(range(len(bad)), key=lambda at: (bad[at].sum(), misfits[at][~bad[at]].sum()))
    theta, rows = tried[fewest][None], bad[fewest]
    if not rows.any():
        needs = " and ".join(to_text(c.comparison) for c in mean.limits.conditions)
        if not needs:
            return InputError(f"The sum of squares overflows{where}. Rescale the columns.")
        return InputError(f"This model needs {needs}, which does not hold{where}. {remedy}")
    row = int(np.argmax(rows))
    fitted = objective.fitted(theta, ONE_SET)[0, row]
    if np.isfinite(fitted) and problem.family is not None:
        return InputError(
            f"The curve{where} is impossible for a {problem.family.name} response in "
            f"{problem.rows.named(rows)}: it is {fitted:g} where the response is "
            f"{problem.y[row]:g}. {remedy}"
        )
    there = {
        name: np.broadcast_to(v, (1, len(rows)))[0, row] for name, v in mean.values(theta).items()
    }
    cause = mean.function.why_undefined({n: x[row] for n, x in problem.variables.items()}, there)
    return InputError(
        f"The model is undefined{where} in {problem.rows.named(rows)}: {cause}. {remedy}"
    )


def check_variance_is_positive(problem: Problem, theta: Array) -> None:
    """A power of zero is no variance at all, and the likelihood is then infinite."""
    spread = problem.spread
    if spread is None or not isinstance(spread.function, Power):
        return
    size = spread.covariate
    if size is None:
        size = problem.objective.fitted(theta, ONE_SET)[0]
    if (zero := size == 0).any():
        what = "The fitted value" if spread.covariate is None else f"`{spread.function.of}`"
        there = ""
        if problem.time and not np.ptp(x := problem.rows.numbers[problem.time][zero]):
            there = f", all at `{problem.time}` = {x[0]:g}"
        raise InputError(
            f"{what} is exactly zero in {problem.rows.named(zero)}{there}, so a power of it gives "
            "them no variance. Exclude those rows, or use `nl.ConstPower`, which keeps a floor."
        )
