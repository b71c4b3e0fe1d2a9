"""A spec bound to data: everything checked, and nothing fitted yet."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.measures import has_molar_cells
from nlwidgets.data.table import Table
from nlwidgets.engine.error_models.correlations import Structure
from nlwidgets.engine.error_models.families import Family
from nlwidgets.engine.error_models.interface import ErrorModel
from nlwidgets.engine.error_models.variance_functions import VarianceStructure
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.problem.coefficients import Coefficient, Design
from nlwidgets.engine.problem.grouped_mean import GroupedMean
from nlwidgets.engine.problem.objective import Objective
from nlwidgets.engine.responses import Responses
from nlwidgets.engine.rows import Rows, read_rows, units_of
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.formula.external import ROW
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.tree import Node
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays follow `rows`, whose order is the engine's and not the user's."""

    spec: FitSpec
    table: Table
    #: With several responses, the column of `rows` that holds them all.
    response: Node
    responses: Responses
    curve: Curve
    #: Fixed parameters and constants, and coefficients that are fixed for one group.
    fixed: Mapping[str, float]
    rows: Rows
    #: A binomial response is a proportion here, and its weights are the trials. The weights of
    #: several responses have their units in them.
    y: Array
    weights: Array | None
    weight_source: Node | None
    mean: GroupedMean
    #: Per parameter of the formula, where `mean.limits` is per coefficient.
    parameter_limits: Limits
    designs: Mapping[str, Design]
    #: NaN where the user gave none.
    start: Array
    errors: ErrorModel
    #: The columns that name the units of a correlation or of random effects.
    unit_factors: tuple[str, ...]
    #: The column that orders the rows of a unit: x, unless another was named.
    time: str | None
    #: How many values each column lacked, and how many rows that cost.
    missing: Mapping[str, int]
    n_dropped: int
    doubts: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.mean.layout.names

    @cached_property
    def coefficients(self) -> tuple[Coefficient, ...]:
        """The layout's records, with their bounds."""
        limits, records = self.mean.limits, self.mean.layout.coefficients
        bounds = zip(limits.lower.tolist(), limits.upper.tolist(), strict=True)
        return tuple(c._replace(bounds=pair) for c, pair in zip(records, bounds, strict=True))

    @property
    def variables(self) -> dict[str, Array]:
        return {name: self.rows.numbers[name] for name in self.curve.variables}

    def inputs_at(self, rows: Rows) -> dict[str, Array]:
        """What the mean function is given for these rows."""
        names = [*self.curve.variables, *[WHICH] * (WHICH in self.rows.numbers)]
        inputs = {name: rows.numbers[name] for name in names}
        identities = self.mean.function.rows_for(rows)
        return inputs if identities is None else inputs | {ROW: identities}

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return self.inputs_at(self.rows)

    @property
    def family(self) -> Family | None:
        return self.errors.family

    @property
    def spread(self) -> VarianceStructure | None:
        return self.errors.spread

    @property
    def correlation(self) -> Structure | None:
        return self.errors.correlation

    @cached_property
    def units(self) -> Factor:
        return units_of(self.rows, self.unit_factors)

    @cached_property
    def objective(self) -> Objective:
        """With the user's weights and family, and no variance function or correlation yet."""
        return Objective(
            self.mean,
            self.y[None],
            {name: values[None] for name, values in self.inputs.items()},
            None if self.weights is None else np.sqrt(self.weights)[None],
            family=self.family,
            extra=self.errors.extra(np.array([[2.0]])) if self.family else np.ones((1, 1)),
            seed=self.spec.seed,
            effort=self.spec.effort,
        )

    @cached_property
    def exact_objective(self) -> Objective:
        """The search's `objective` takes limits for values, and x as exact. This one does not."""
        own = self.errors.row_misfit
        return self.objective if own is None else replace(self.objective, row_misfit=own)

    @property
    def has_one_optimum(self) -> bool:
        """Whether the model is linear, and its misfit convex: no search is then needed."""
        moves_x = self.errors.row_misfit is not None and self.errors.row_misfit.moves_x
        return self.mean.is_linear and self.family is None and not moves_x

    @property
    def measured(self) -> Array:
        """A mask of the rows whose y is no limit."""
        sides = self.errors.sides
        return np.ones(len(self.y), dtype=bool) if sides is None else sides == 0

    @property
    def which(self) -> Array:
        """Each row's response."""
        return self.responses.codes(self.rows)

    @cached_property
    def _parts(self) -> dict[str, tuple[Array, "Problem"]]:
        parts, responses = {}, self.responses
        for at, (name, tree) in enumerate(zip(responses.names, responses.trees, strict=True)):
            own = np.flatnonzero(self.which == at)
            rows = self.rows.like(own, {})
            numbers = {n: v for n, v in rows.numbers.items() if n != self.response.value}
            numbers |= {n: responses.columns[n][rows.positions] for n in tree.variables}
            parts[name] = (
                own,
                replace(
                    self,
                    response=tree,
                    responses=Responses((tree,)),
                    rows=replace(rows, numbers=numbers),
                    y=self.y[own],
                    weights=None if self.weights is None else self.weights[own],
                    mean=self.mean.on_rows(own),
                    errors=self.errors.on_rows(own, rows),
                ),
            )
        return parts

    @property
    def parts(self) -> Mapping[str, tuple[Array, "Problem"]]:
        """For each response its rows, and the problem on those alone. A lone one has no name."""
        return self._parts if self.responses.are_several else {"": (np.arange(len(self.y)), self)}

    def of_each_response(self, measure: Callable[[Array], Any], rows: Rows) -> Array:
        """For each of these rows, a measure of its response's values, such as their range."""
        found = np.array([measure(part.y) for _, part in self.parts.values()])
        return np.asarray(found[self.responses.codes(rows)])

    def new_rows(self, data: Any, numeric: Iterable[str], categorical: Iterable[str]) -> Rows:
        """Columns of other data, with this fit's origins and levels."""
        table = Table(data)
        rows = read_rows(table, numeric, categorical, self.rows.origins, known=self.rows.factors)
        for name in rows.numbers.keys() & self.rows.numbers.keys():
            if has_molar_cells(table.column(name)):
                self.table.require_molar(name, self.rows.numbers[name])
        factors = {}
        for name, factor in rows.factors.items():
            known = self.rows.factors[name].levels
            position = {level: at for at, level in enumerate(known)}
            for code in np.unique(factor.codes):
                if code < 0:
                    raise InputError(f"`{name}` is missing in {rows.named(factor.codes < 0)}.")
                if (level := factor.levels[code]) not in position:
                    advice = match_or_all(level, known)
                    raise InputError(f"The fit has no `{name}` called `{level}`.{advice}")
            codes = np.array([position.get(level, -1) for level in factor.levels], dtype=int)
            factors[name] = Factor(codes[factor.codes], known)
        return replace(rows, factors=factors)
