"""Cross-validation: the error in predicting rows that the fit has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.refitting import batches, refit
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.rows import read_rows, units_of
from nlwidgets.errors import InputError
from nlwidgets.inference.arguments import checked_count, generator
from nlwidgets.inference.evaluation import first_rows, groups_of, table_rows
from nlwidgets.inference.residuals import Residuals
from nlwidgets.progress import track

MOST_FOLDS = 20_000
#: By default, more rows or groups than this are dealt into ten folds.
MOST_LEFT_OUT_SINGLY = 1_000
_MOST_UNITS_LEFT_OUT_SINGLY = 100


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each row's fold, and its prediction from the other folds; NaN where there is none."""

    fold: Array
    predicted: Array
    scheme: str


def _blocks(solution: Solution, by: Any) -> tuple[Array, str]:
    """What is held out whole, and its name."""
    problem = solution.problem
    if problem.correlation is not None and not problem.unit_factors:
        raise InputError(
            "The rows form one correlated series, so no part can be held out independently. "
            "Cross-validate the fit without its correlation."
        )
    if by is None and not problem.unit_factors:
        return table_rows(problem), "row"
    factors = problem.unit_factors if by is None else parse_crossing(by, problem.table)
    rows, name = (
        read_rows(problem.table, (), factors).take(problem.rows.positions),
        "*".join(factors),
    )
    if (missing := np.any([codes < 0 for codes in rows.codes.values()], axis=0)).any():
        raise InputError(f"`{name}` is missing in {rows.named(missing)}.")
    block, units = units_of(rows, factors).codes, problem.units.codes
    if problem.unit_factors and (block != block[first_rows(units)][units]).any():
        raise InputError(
            f"`{name}` splits the rows of a `{'*'.join(problem.unit_factors)}`, which are not "
            "independent. Hold out whole units."
        )
    if not block.any():
        raise InputError(f"`{name}` has one level, so nothing would be left to fit.")
    return block, f"`{name}`"


def _unpredictable(solution: Solution, fold: Array) -> Array:
    """Rows whose fold takes so much of their group that its own coefficients cannot be fitted."""
    problem, lost = solution.problem, np.zeros(solution.n, dtype=bool)
    terms = problem.mean.layout.terms
    for factors in {term.factors for term in terms}:
        group = groups_of(problem, factors).codes
        _, part, sizes = np.unique(
            group * (fold.max() + 1) + fold, return_inverse=True, return_counts=True
        )
        own = sum(~t.is_idle(problem.mean.codes) for t in terms if t.factors == factors)
        lost |= np.bincount(group)[group] - sizes[part] < own
    return lost


def held_out(solution: Solution, folds: Any, by: Any, seed: Any) -> HeldOut:
    problem, (block, noun), rng = solution.problem, _blocks(solution, by), generator(seed)
    count = int(block.max()) + 1
    if folds is None:
        most = (
            MOST_LEFT_OUT_SINGLY if solution.errors.is_reweighted else _MOST_UNITS_LEFT_OUT_SINGLY
        )
        folds = count if count <= most and count * solution.n <= 2e7 else min(count, 10)
    folds = count if isinstance(folds, str) and folds == "loo" else folds
    folds, fold = checked_count("folds", folds, 2, min(count, MOST_FOLDS)), block
    if folds < count:
        # Dealt group by group, so that each fold has its share of each.
        order = np.lexsort((rng.random(count), groups_of(problem).codes[first_rows(block)]))
        fold = (np.argsort(order) % folds)[block]
    if (lost := _unpredictable(solution, fold)).all():
        raise InputError(
            f"Holding out a {noun} leaves too few rows to estimate the coefficients that would "
            "predict it. Hold out smaller parts, or fit fewer coefficients."
        )
    predicted, residuals = np.full(solution.n, np.nan), Residuals(solution)
    for lot in track(batches(solution, folds), "Cross-validating"):
        out = fold == np.array(lot)[:, None]
        found = refit(solution, counts=1.0 - out, precise=solution.n <= MOST_LEFT_OUT_SINGLY)
        with np.errstate(all="ignore"):
            fitted = problem.objective.fitted(found.theta, np.zeros(len(lot), dtype=int))
        sound = found.converged[:, None] & np.isfinite(fitted) & ~residuals.undetermined(~out)
        member, row = np.nonzero(out & sound)
        predicted[row] = fitted[member, row]
    scheme = f"leaving out one {noun} at a time" if folds == count else f"{folds} folds, by {noun}"
    return HeldOut(fold, np.where(lost, np.nan, predicted), scheme)
