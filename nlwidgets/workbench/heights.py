"""A response as the chart reads it, where a cell may hold a limit such as `<0.05` or `ND`."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.rows import read_rows, with_detection_limit
from nlwidgets.errors import InputError
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.tree import Node
from nlwidgets.workbench.state import Errors


class Heights(NamedTuple):
    """For every row of the table."""

    #: NaN where the value is missing, or is an `ND` that has no limit yet.
    y: Array
    #: As in `Numbers`.
    sides: Array
    #: Whether the cell is a word such as `ND`, which does not say what its limit is.
    is_undetected: Array


@np.errstate(all="ignore")
def read_heights(
    table: Table, tree: Node, errors: Errors, limit: str | None, excluded: Array
) -> Heights:
    """What cannot be fitted is still drawn as far as it can be, and the verdict tells the rest."""
    if not tree.variables:
        raise InputError("The response, to the left of `~`, uses no column of the data.")
    rows = read_rows(table, tree.variables, (), None, excluded, censored=tree.variables)
    sides, is_undetected = np.zeros(len(table), np.int8), np.zeros(len(table), dtype=bool)
    for name, own in rows.sides.items():
        is_undetected |= (own != 0) & np.isnan(rows.numbers[name])
    # An excluded `ND` needs no limit, but it is drawn if it has one.
    for unused in (excluded, np.zeros_like(excluded)) if rows.sides else ():
        with suppress(InputError):
            rows = with_detection_limit(rows, table, limit, unused)
            sides = rows.sides_of(tree)
    for own in rows.sides.values() if not sides.any() else ():
        sides = np.where(own, own, sides)
    y = rows.numbers[tree.value] if tree.op == "var" else evaluate(tree, rows.numbers, {})
    if errors.family == "binomial":
        trials = errors.trials and table.numbers(errors.trials, None, excluded)
        y = y / (trials.values if trials else errors.trial_count)
    return Heights(y, sides, is_undetected)
