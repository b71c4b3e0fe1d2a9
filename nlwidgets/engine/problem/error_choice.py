"""From a spec's options to the one error model that they describe."""

import re
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.table import Table
from nlwidgets.engine.error_models.censored import Censored
from nlwidgets.engine.error_models.constant import Constant
from nlwidgets.engine.error_models.exponential_family import FamilyErrors, Overdispersed
from nlwidgets.engine.error_models.families import BY_NAME, NEGATIVE_BINOMIAL
from nlwidgets.engine.error_models.generalised import Generalised
from nlwidgets.engine.error_models.interface import ErrorModel
from nlwidgets.engine.error_models.losses import BY_LOSS
from nlwidgets.engine.error_models.random_effects import Mixed
from nlwidgets.engine.error_models.response_variances import ResponseVariances
from nlwidgets.engine.error_models.uncertain_x import UncertainX
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.observations import sds_of_x
from nlwidgets.engine.problem.coefficients import parse_crossing
from nlwidgets.engine.problem.combinations import check_options
from nlwidgets.engine.problem.naming import column_expression
from nlwidgets.engine.problem.units import correlation_structure
from nlwidgets.engine.responses import RESPONSE, Responses, as_one
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.tree import Node, num
from nlwidgets.spec import Binomial, FitSpec
from nlwidgets.variance import FITTED
from nlwidgets.variance import Constant as OneSD


@dataclass(frozen=True)
class ErrorColumns:
    """What those options take from the table."""

    weights: Node | None
    #: Of a variance function.
    strata: tuple[str, ...]
    covariate: str | None
    #: Of a correlation or of random effects.
    units: tuple[str, ...]
    time: str | None
    sd_x: Node | None


def strata_of(by: str | None, table: Table, several_responses: bool) -> tuple[str, ...]:
    """The factors of a variance function, among which `response` is no column."""
    if not by:
        return ()
    names = [name.strip() for name in re.split(r"[*:](?=(?:[^`]*`[^`]*`)*[^`]*$)", by)]
    if not several_responses or RESPONSE not in names:
        return parse_crossing(by, table)
    others = "*".join(name for name in names if name != RESPONSE)
    return (*(parse_crossing(others, table) if others else ()), RESPONSE)


def has_own_sds(spec: FitSpec) -> bool:
    """Whether several responses would have one each."""
    return spec.family == "normal" and not (spec.known_sd or spec.variance == OneSD())


def error_columns(spec: FitSpec, table: Table, responses: Responses) -> ErrorColumns:
    given = spec.family.trials if isinstance(spec.family, Binomial) else spec.weights or spec.sd
    weights = num(given) if isinstance(given, int | np.integer) else None
    if isinstance(given, str):
        weights = column_expression(given, table)
    covariate = getattr(spec.variance, "of", FITTED)
    return ErrorColumns(
        weights,
        strata_of(getattr(spec.variance, "by", None), table, responses.are_several),
        None if covariate == FITTED else covariate,
        () if spec.unit is None else parse_crossing(spec.unit, table),
        getattr(spec.correlation, "time", None) or getattr(spec.correlation, "order", None),
        None if spec.sd_x is None else column_expression(spec.sd_x, table),
    )


def uncertain_x(
    spec: FitSpec,
    sd_x: Node,
    variables: tuple[str, ...],
    function: MeanFunction,
    rows: Rows,
    weights: Array | None,
) -> ErrorModel:
    if len(variables) != 1:
        has = listing(variables) if variables else "none"
        raise InputError(f"SDs of x need a curve with one predictor, and this one has {has}.")
    if function.rows_for(rows) is not None:
        raise InputError(
            f"SDs of x need a curve that each row's own x decides, and `{function.name}` reads all "
            "the rows at once."
        )
    assert weights is not None
    has_waves = bool(function.shape.phases)
    return UncertainX(variables[0], sds_of_x(sd_x, rows), weights, spec.known_sd, has_waves)


def error_model(
    spec: FitSpec,
    columns: ErrorColumns,
    time: str | None,
    rows: Rows,
    every: Rows,
    responses: Responses,
    weights: Array | None,
) -> ErrorModel:
    """For the `rows` that are fitted, out of `every` row of the table."""
    sides = rows.sides_of(as_one(responses.trees)) if rows.sides else None
    if is_censored := sides is not None and bool(sides.any()):
        check_options(spec, is_censored=True)
    if family := BY_NAME.get("binomial" if isinstance(spec.family, Binomial) else spec.family):
        return (Overdispersed if family is NEGATIVE_BINOMIAL else FamilyErrors)(family, spec.quasi)
    variance, strata, own = spec.variance, columns.strata, None
    if responses.units is not None:
        own = ResponseVariances.of(variance, strata, rows, responses)
    if spec.loss in BY_LOSS:
        return BY_LOSS[spec.loss](own)
    spread = own or (VarianceStructure.on(variance, strata, rows).checked() if variance else None)
    spread = spread if spread and spread.names else None
    if is_censored and sides is not None:
        weights = responses.balanced(weights, rows)
        return Censored(spread, sides, weights, spec.known_sd, responses.codes(rows))
    if spec.random:
        return Mixed(spec.random, spread)
    if spec.correlation:
        return Generalised(
            spread, correlation_structure(spec.correlation, columns.units, time, rows, every)
        )
    return (
        Generalised(spread, None)
        if spread
        else Constant(columns.weights is not None, spec.known_sd)
    )
