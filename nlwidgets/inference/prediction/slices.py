"""Each group's curve for one response along one predictor, with any others held."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nlwidgets.arrays import Array, dimensions
from nlwidgets.engine.problem.problem import Problem
from nlwidgets.engine.responses import of_responses
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.external import ROW
from nlwidgets.formula.lines import WHICH
from nlwidgets.inference.evaluation import axis_of, read_number


@dataclass(frozen=True, eq=False)
class Slice:
    """`values` has each parameter as (k,), and `x` is (k,) or (k, points)."""

    problem: Problem
    x: str
    held: Mapping[str, float]

    @classmethod
    def of(cls, problem: Problem, x: Any, at: Any) -> "Slice":
        if not isinstance(at, Mapping | None):
            raise InputError('`at` gives the other predictors, as in at={"temperature": 20}.')
        given = {problem.table.name_of(name): value for name, value in (at or {}).items()}
        free = [name for name in problem.curve.variables if name not in given]
        x = axis_of(problem, free[0] if x is None and len(free) == 1 else x)
        if lacking := [name for name in free if name != x]:
            raise InputError(
                f"To go along `{x}`, the other predictors need values. Give {listing(lacking)} in "
                f'`at`, as in at={{"{lacking[0]}": {np.median(problem.variables[lacking[0]]):g}}}.'
            )
        if unused := [n for n in given if n == x or n not in problem.rows.numbers]:
            raise InputError(f"`at` cannot hold {listing(unused)}: it is for the other predictors.")
        return cls(problem, x, {name: read_number(problem, name, v) for name, v in given.items()})

    @classmethod
    def each(cls, problem: Problem, x: Any, at: Any, response: Any = None) -> dict[str, "Slice"]:
        """One for every response, or for the one that is named."""
        curve, names = cls.of(problem, x, at), list(problem.parts)
        chosen = range(len(names)) if response is None else [problem.responses.number_of(response)]
        if len(names) == 1:
            return {"": curve}
        return {names[k]: replace(curve, held={**curve.held, WHICH: float(k)}) for k in chosen}

    @property
    def own_rows(self) -> Array:
        """A mask of the rows of its response."""
        return np.asarray(self.problem.which == self.held.get(WHICH, 0))

    @property
    def data(self) -> Array:
        return np.asarray(self.problem.variables[self.x][self.own_rows])

    def rows_at(self, picks: Array, x: Array) -> Rows:
        """Rows on the curves of the groups that these rows of the fit are in."""
        problem, held = self.problem, {n: np.full(len(x), value) for n, value in self.held.items()}
        rows = problem.rows.like(picks, held | {self.x: x})
        if WHICH not in held:
            return rows
        return of_responses(rows, held[WHICH].astype(int), problem.responses.names)

    def ends(self, between: Any) -> tuple[float, float]:
        if between is None:
            return float(self.data.min()), float(self.data.max())
        if dimensions(between) == 1 and len(between) == 2:
            low, high = (read_number(self.problem, self.x, end) for end in between)
            if low < high:
                return low, high
        raise InputError(f"`between` must be a low and a high value of `{self.x}`.")

    def series_of(self, rows: Array) -> dict[str, Array]:
        """To go among the `values`, for a curve that must know whose these rows of the fit are."""
        return {name: own[rows] for name, own in self.problem.inputs.items() if name == ROW}

    def _inputs(
        self, values: Mapping[str, Array], x: Array
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        shaped = {name: v[:, None] if x.ndim == 2 else v for name, v in values.items()}
        series = {ROW: shaped.pop(ROW)} if ROW in shaped else {}
        return {**self.held, self.x: x, **series}, shaped

    def height(self, values: Mapping[str, Array], x: Array) -> Array:
        return self.problem.mean.function.values(*self._inputs(values, x))

    def steepness(self, values: Mapping[str, Array], x: Array) -> Array:
        return self.problem.mean.function.steepness(*self._inputs(values, x), self.x)

    def with_slopes(self, values: Mapping[str, Array], x: Array) -> tuple[Array, Array]:
        """The height, and its slope for each parameter."""
        mean = self.problem.mean
        return mean.function.with_slopes(*self._inputs(values, x))
