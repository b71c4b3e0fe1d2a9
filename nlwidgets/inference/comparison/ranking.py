"""Ranking fits by information criteria, and testing each against the nearest that it contains.

AIC = 2k - 2 log L, and AICc adds 2k(k + 1)/(n - k - 1) (Burnham and Anderson 2002). Nested fits get
the extra sum of squares F test, or the likelihood ratio test where their errors have parameters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution, information_criteria
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.text import to_text
from nlwidgets.inference.comparison.nested_tests import nested_tests
from nlwidgets.inference.comparison.nesting import matching_rows, nesting, paired_responses
from nlwidgets.inference.flag import codes_of
from nlwidgets.inference.prediction.transforms import (
    log_jacobian,
    measured_column,
    original_residuals,
)
from nlwidgets.inference.trust import Trust
from nlwidgets.progress import track

#: What the `note` column says, and what that means.
NOTES = {
    "no likelihood": "Robust and quasi-likelihood fits have no likelihood, so they are not ranked.",
    "not ranked": "A fit that did not reach a sound optimum is not ranked.",
    "rescaled": "The likelihood of a transformed response was put on the scale of its column.",
    "pseudo-likelihood": "Where the variance follows the fitted value the likelihood is not at its "
    "maximum, so the criteria and the likelihood-ratio test are approximate.",
    "boundary": "The simpler model lies on a boundary of the larger, so P is too large, often by "
    "about twice.",
    "limit": "The simpler model is only a limit of the larger, so P is approximate, and tends to "
    "be too large.",
    "irregular": "In the simpler model some of the larger one's parameters have no separate "
    "effect, so P is only a rough guide, and may be too small.",
    "small sample": "P allows for the errors' parameters resting on few units or rows, so it is "
    "not that of chi-squared.",
    "too many coefficients": "With so many coefficients and so few rows for each, chi-squared "
    "would mislead. Test whether the groups differ with `anova`.",
    "two changes": "Both the curve and the errors differ, and there are too few units or rows to "
    "test that. Add a fit that differs in only one of them.",
    "worse than its special case": "A model fits worse than one that it contains, so it is at a "
    "poor optimum or held by its bounds. No test is given.",
    "too few rows": "AICc is infinite unless there are two more rows than parameters.",
}
_KIND_NOTES = {
    "boundary": "boundary",
    "limit": "limit",
    "singular": "irregular",
    "lost": "irregular",
}
_TESTS = ("against", "f", "df1", "df2", "p_f", "lrt", "p_lrt")


def _is_discrete(solution: Solution) -> bool:
    return solution.problem.family is not None and solution.problem.family.discrete


def _ratios_of_sds(solution: Solution) -> Array:
    own = solution.errors.row_misfit
    return own.marks[0] if own is not None and own.moves_x else np.zeros(solution.n)


def _check_comparable(solutions: Sequence[Solution], names: Sequence[str]) -> None:
    first = solutions[0]
    for other, name in zip(solutions[1:], names[1:], strict=True):
        pair = f"`{names[0]}` and `{name}`"
        if _is_discrete(first) != _is_discrete(other):
            raise InputError(
                f"Of {pair}, one gives probabilities of counts and the other a density, so their "
                "likelihoods cannot be compared. Use `cross_validate` on each."
            )
        if paired_responses(first.problem, other.problem) is None:
            mine, theirs = (listing(each.problem.responses.names) for each in (first, other))
            raise InputError(
                f"{pair} have different responses: the first has {mine}, and the second {theirs}. "
                "Fit both to the same ones."
            )
        if first.n != other.n:
            raise InputError(
                f"{pair} were fitted to different rows ({first.n:,} and {other.n:,}), so they "
                "cannot be compared. Look for exclusions and missing values, and fit both to the "
                "same rows."
            )
        if (match := matching_rows(first.problem, other.problem)) is None:
            responses = [to_text(each.problem.response) for each in (first, other)]
            is_alike = first.problem.response.variables & other.problem.response.variables
            if not (is_alike or first.problem.responses.are_several):
                raise InputError(
                    f"{pair} have different responses, `{responses[0]}` and `{responses[1]}`. If "
                    "one is a transform of the other, write it in the formula, as in `log(y)`."
                )
            raise InputError(
                f"{pair} were fitted to different rows: they are as many, but their values differ. "
                "Fit both to the same rows."
            )
        if (first.problem.measured != other.problem.measured[match]).any():
            raise InputError(
                f"Of {pair}, one has limits where the other has measurements, so their likelihoods "
                "cannot be compared. Fit both to the same cells."
            )
        if not np.allclose(_ratios_of_sds(first), _ratios_of_sds(other)[match], 1e-9, 0):
            raise InputError(
                f"{pair} have different SDs of x, and the larger always fit better. Give both the "
                "same SDs."
            )


def _jacobians(solutions: Sequence[Solution], names: Sequence[str]) -> Array:
    """What puts every likelihood on one scale."""
    first = solutions[0].problem
    parts = [
        [one.problem.parts[name][1] for name in paired_responses(first, one.problem) or ()]
        for one in solutions
    ]
    return np.sum([_of_one_response(each, names) for each in zip(*parts, strict=True)], axis=0)


def _of_one_response(problems: Sequence[Problem], names: Sequence[str]) -> Array:
    shared = frozenset.intersection(*(problem.response.variables for problem in problems))
    column = next(
        (c for c in [*map(measured_column, problems), *sorted(shared)] if c in shared), None
    )
    found = np.array([np.nan if column is None else log_jacobian(p, column) for p in problems])
    if not np.isnan(found).any():
        return found
    if all(np.allclose(np.sort(p.y), np.sort(problems[0].y), 1e-10, 0) for p in problems):
        return np.zeros(len(problems))
    at = int(np.argmax(np.isnan(found)))
    raise InputError(
        f"The response of `{names[at]}`, `{to_text(problems[at].response)}`, cannot be put on the "
        "others' scale: that needs a transform of their column with a finite slope of one sign in "
        "every row."
    )


def _against_nearest(
    trusts: Sequence[Trust], names: Sequence[str], at: int, notes: list[str]
) -> dict[str, Any]:
    large = trusts[at].solution
    if trusts[at].is_void or large.problem.spec.loss != "squares":
        return {}
    rivals = [(name, t.solution) for name, t in zip(names, trusts, strict=True) if not t.is_void]
    rivals.sort(key=lambda rival: (-rival[1].n_parameters, -np.nan_to_num(rival[1].loglik)))
    for name, small in rivals:
        if (nested := nesting(large, small)) is None:
            continue
        exact = large.errors.maximises_likelihood and small.errors.maximises_likelihood
        if exact and large.loglik < small.loglik - 1e-3:
            notes.append("worse than its special case")
            return {"against": name}
        notes += [_KIND_NOTES[nested.kind]] if nested.kind in _KIND_NOTES else []
        tests, note = nested_tests(large, small, nested)
        notes += [note] if note else []
        return {"against": name, **tests}
    return {}


def _own_notes(trust: Trust, jacobian: float) -> list[str]:
    solution, spread = trust.solution, trust.solution.problem.spread
    applies = {
        "no likelihood": np.isnan(solution.loglik),
        "not ranked": trust.is_void,
        "rescaled": jacobian != 0,
        "pseudo-likelihood": spread is not None and spread.covariate is None,
        "too few rows": solution.n <= solution.n_parameters + 1,
    }
    return [note for note, is_so in applies.items() if is_so]


def _above_least(values: Array) -> Array:
    least = np.fmin.reduce(values)
    with np.errstate(invalid="ignore"):
        return np.where((values == least) & (least < np.inf), 0.0, values - least)


def _rmse(solution: Solution, jacobian: float) -> float:
    if solution.problem.responses.units is not None:
        return np.nan
    residuals = original_residuals(solution) if jacobian else solution.residuals
    return (
        np.nan
        if residuals is None
        else float(np.sqrt(np.mean(residuals[solution.problem.measured] ** 2)))
    )


def ranking(trusts: Sequence[Trust], names: Sequence[str]) -> pd.DataFrame:
    solutions = [trust.solution for trust in trusts]
    _check_comparable(solutions, names)
    jacobians, k = _jacobians(solutions, names), np.array([s.n_parameters for s in solutions])
    loglik = np.array([solution.loglik for solution in solutions]) + jacobians
    criteria, void = information_criteria(loglik, k, solutions[0].n), [t.is_void for t in trusts]
    deltas = {f"delta_{n}": _above_least(np.where(void, np.nan, v)) for n, v in criteria.items()}
    criterion = "aic" if np.isnan(deltas["delta_aicc"]).all() else "aicc"
    support = np.exp(-deltas[f"delta_{criterion}"] / 2)
    notes = [_own_notes(*each) for each in zip(trusts, jacobians, strict=True)]
    tests = [
        _against_nearest(trusts, names, at, notes[at])
        for at in track(range(len(trusts)), "Comparing")
    ]
    columns: dict[str, Any] = {
        "rank": pd.Series(deltas[f"delta_{criterion}"]).round(7).rank(method="min").to_numpy(),
        "k": k,
        "loglik": loglik,
        **criteria,
        **deltas,
        "weight": support / (np.nansum(support) or np.nan),
        "rmse": [_rmse(*each) for each in zip(solutions, jacobians, strict=True)],
        **{n: [test.get(n, "" if n == "against" else np.nan) for test in tests] for n in _TESTS},
        "flags": [", ".join(codes_of(t.flags)) for t in trusts],
        "note": [", ".join(own) for own in notes],
    }
    table = pd.DataFrame(columns, pd.Index(names, name="model"))
    used = dict.fromkeys(note for own in notes for note in own)
    table.attrs = {"criterion": criterion, "notes": [NOTES[note] for note in used]}
    return table


def averaged(
    estimates: pd.DataFrame, weights: Array, trusts: Sequence[Trust], level: float
) -> dict[str, float]:
    """The weighted mean, with a variance that includes the models' disagreement."""
    counted, critical = weights > 1e-6, max(trust.solution.critical(level) for trust in trusts)
    value, se, lower, upper = estimates[["estimate", "se", "lower", "upper"]].to_numpy(float).T
    # With few units a standard error is too small, and only the limits allow for that.
    is_corrected = np.array([trust.restricted is not None for trust in trusts])
    implied = np.where(is_corrected, (upper - lower) / (2 * critical), se)
    weights = weights[counted] / (weights[counted].sum() or np.nan)
    mean = float(weights @ value[counted]) if counted.any() else np.nan
    spread, wider = (
        float(np.sqrt(weights @ (own**2 + (value - mean) ** 2)[counted])) + 0 * mean
        for own in (se, implied)
    )
    reach = critical * wider
    return {"estimate": mean, "se": spread, "lower": mean - reach, "upper": mean + reach}
