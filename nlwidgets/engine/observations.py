"""The response and its weights, checked against what the fit assumes about them."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models import families
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.rows import Rows, RowsError
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node
from nlwidgets.spec import Binomial, FitSpec


def _refuse(rows: Rows, bad: Array, name: str, values: Array, problem: str, remedy: str) -> None:
    if bad.any():
        raise RowsError(
            f"`{name}` {problem} in {rows.named(bad)}, where it is for example "
            f"{values[bad][0]:g}. {remedy}",
            rows.positions[bad],
        )


def prior_weights(spec: FitSpec, source: Node | None, rows: Rows) -> Array | None:
    """Inverse variances: from `weights`, from `sd`, or a binomial's trials."""
    if source is None:
        return None
    values, name = rows.computed(source, "weight"), to_text(source).strip("`")
    if isinstance(spec.family, Binomial):
        bad = (values < 1) | (values != np.rint(values))
        _refuse(rows, bad, name, values, "is not a positive whole number", "Trials must be.")
        return values
    what = "A weight" if spec.sd is None else "An SD"
    remedy = f"{what} must be above zero; leave rows out with `exclude=`."
    _refuse(rows, values <= 0, name, values, "is zero or negative", remedy)
    return values if spec.sd is None else values**-2.0


def sds_of_x(source: Node, rows: Rows) -> Array:
    values, name = rows.computed(source, "SD of x") + np.zeros(len(rows)), to_text(source)
    _refuse(rows, values < 0, name.strip("`"), values, "is negative", "An SD cannot be.")
    return values


def response_values(
    response: Node, rows: Rows, family: Family | None, trials: Array | None
) -> Array:
    """The response as the engine holds it: a binomial one as a proportion."""
    y = rows.computed(response, "response")
    if family is None:
        return y
    name = to_text(response).strip("`")
    if not family.discrete:
        _refuse(rows, y <= 0, name, y, "is not positive", "A gamma response must be above zero.")
        return y
    _refuse(rows, y < 0, name, y, "is negative", "A count cannot be.")
    binomial = family is families.BINOMIAL
    remedy = "Give the number of successes, not a proportion." if binomial else "A count must be."
    _refuse(rows, np.abs(y - np.rint(y)) > 1e-7, name, y, "is not a whole number", remedy)
    if trials is None:
        return np.rint(y)
    remedy = "There cannot be more successes than trials; check `nl.Binomial(trials=...)`."
    _refuse(rows, np.rint(y) > trials, name, y, "exceeds the number of trials", remedy)
    return np.rint(y) / trials
