"""The curve as a function of the coefficients, for a batch of them at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import pairwise, starmap

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.linalg.compensated import compensated_dot
from nlwidgets.engine.linalg.equilibration import Equilibrated
from nlwidgets.engine.linalg.normal_equations import DENSE, Blocked, Dense, Form
from nlwidgets.engine.linalg.small_systems import reciprocal
from nlwidgets.engine.linalg.triangular import Triangular
from nlwidgets.engine.lsq.bounds import Limits
from nlwidgets.engine.mean.interface import MeanFunction
from nlwidgets.engine.problem.coefficients import ABSENT, Layout, Term
from nlwidgets.formula.evaluate import evaluate_with_slopes, program
from nlwidgets.formula.features import Features
from nlwidgets.formula.program import Program
from nlwidgets.formula.tree import ZERO, Node, apply


@dataclass(frozen=True, eq=False)
class GroupedMean:
    """A mean function, with its fixed values put in, and how coefficients reach its parameters."""

    function: MeanFunction
    layout: Layout
    limits: Limits
    #: Each row's level of each factor.
    codes: Mapping[str, Array] = field(default_factory=dict)
    #: The factors whose cells are blocks of adjacent rows, if the equations are to be blocked.
    blocks: tuple[str, ...] = ()
    usual_signs: Mapping[str, int] = field(default_factory=dict)
    #: Of two parameters that are linear only one at a time, as in a*b*x, take the later one.
    solve_last_first: bool = False
    #: Whether the squares of its slopes may overflow, as those of a*exp(r*year) do, or lose the
    #: digits that tell them apart, as those of a + b*min(year, c) do.
    has_extreme_slopes: bool = False

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.layout.parameters

    @property
    def shape(self) -> Features:
        return self.function.shape

    @cached_property
    def size(self) -> int:
        return len(self.layout.coefficients)

    @cached_property
    def linear_names(self) -> tuple[str, ...]:
        """Solved exactly at each step of the search. Tied parameters are left to the solver."""
        tied = {name for c in self.limits.conditions for name in c.margin.params}
        chosen = self.function.linear_among(self.names[:: -1 if self.solve_last_first else 1])
        return tuple(name for name in self.names if name in chosen and name not in tied)

    @cached_property
    def linear(self) -> Array:
        """A mask of the linear coefficients."""
        return np.array([name in self.linear_names for name in self.names])[self.layout.owners]

    @cached_property
    def is_linear(self) -> bool:
        return len(self.function.linear_among(self.names)) == len(self.names)

    @cached_property
    def jumps(self) -> Array:
        """The coefficients that only place a jump, as c does in where(x < c, a, b): no slope."""
        slopes = self.function.known_slopes() if self.shape.corners else {}
        is_jump = np.array([slopes.get(name) is ZERO for name in self.names])
        return is_jump[self.layout.owners] & ~self.limits.held

    @cached_property
    def linear_system(self) -> tuple[Array, Limits, Array]:
        """The unknowns of the linear coefficients' equations, their box, and a point in it."""
        columns = np.flatnonzero(self.linear | self.layout.grouped)
        boxed = self.limits.select(self.linear).boxed
        limits = self.limits.select(columns) if boxed else Limits.none(len(columns))
        origin = limits.inside(np.zeros(len(columns)))
        # A solution can come only so much nearer to a strict bound, and y may be in tiny units.
        return (
            columns,
            limits,
            np.where((limits.lower == 0) | (limits.upper == 0), 1e-50 * origin, origin),
        )

    @cached_property
    def index(self) -> list[Array]:
        return self.layout.index(self.codes)

    @cached_property
    def cells(self) -> tuple[dict[str, Array], Array]:
        """The codes of each combination of levels that occurs, and each row's combination."""
        names = list(self.layout.levels)
        if not names:
            return {}, np.zeros(1, dtype=int)
        shape = [len(self.layout.levels[name]) for name in names]
        flat = np.ravel_multi_index([self.codes[name] for name in names], shape)
        cells, of_row = np.arange(shape[0]), flat
        if len(names) > 1:
            cells, of_row = np.unique(flat, return_inverse=True)
        return dict(zip(names, np.unravel_index(cells, shape), strict=True)), of_row

    @cached_property
    def _own_terms(self) -> list[Term]:
        return [t for t in self.layout.terms if t.factors and set(t.factors) == set(self.blocks)]

    @cached_property
    def form(self) -> Form:
        if self.has_extreme_slopes and not self.blocks and self.size > 2:
            return Triangular(self.linear)
        return Equilibrated(self.blocking) if self.has_extreme_slopes else self.blocking

    @cached_property
    def blocking(self) -> Dense | Blocked:
        if not self.blocks:
            return DENSE
        changes = np.any([np.diff(self.codes[name]) != 0 for name in self.blocks], axis=0)
        starts = np.append(0, np.flatnonzero(changes) + 1)
        own = np.stack([term.at(self.codes)[starts] for term in self._own_terms], axis=1)
        shared = np.flatnonzero(np.bincount(own.ravel() + 1, minlength=self.size + 1)[1:] == 0)
        return Blocked(starts, own, shared, self.size)

    @cached_property
    def _columns(self) -> list[tuple[int, Array | None]]:
        """For each column of the Jacobian: its parameter, and the rows where it is not zero."""
        if not self.layout.grouped:
            return [(at, None) for at in range(self.size)]
        columns: list[tuple[int, Array | None]] = [
            (self.names.index(term.parameter), None) for term in self._own_terms
        ]
        for term, at in zip(self.layout.terms, self.index, strict=True):
            if term not in self._own_terms:
                owner = self.names.index(term.parameter)
                present = term.coefficients[term.coefficients != ABSENT]
                columns += [(owner, at == c if term.factors else None) for c in present]
        return columns

    @cached_property
    def width(self) -> int:
        return len(self._columns)

    def on_rows(self, rows: slice | Array) -> "GroupedMean":
        if not self.layout.grouped:
            return self
        return replace(self, codes={name: codes[rows] for name, codes in self.codes.items()})

    def runs(self, rows: int) -> list[tuple[slice, "GroupedMean"]]:
        """A long table's rows in runs, each with the mean on its rows."""
        return self._grouped_runs if self.layout.grouped else self._runs(rows)

    def _runs(self, rows: int) -> list[tuple[slice, "GroupedMean"]]:
        edges = pairwise([*self.blocking.cuts(rows).tolist(), rows])
        return [(run, self.on_rows(run)) for run in starmap(slice, edges)]

    @cached_property
    def _grouped_runs(self) -> list[tuple[slice, "GroupedMean"]]:
        return self._runs(len(next(iter(self.codes.values()))))

    def values(self, theta: Array) -> dict[str, Array]:
        """Each parameter, broadcastable to (batch, rows)."""
        if self.layout.grouped:
            return self.layout.values(theta, self.index)
        columns = theta.T.copy()[:, :, None]
        return {name: columns[at] for at, name in enumerate(self.names)}

    def cell_values(self, theta: Array) -> dict[str, Array]:
        """Each parameter, broadcastable to (batch, cells)."""
        if self.layout.grouped:
            return self.layout.values(theta, self.layout.index(self.cells[0]))
        return self.values(theta)

    def fitted(self, theta: Array, variables: Mapping[str, Array]) -> Array:
        return self.function.evaluate(variables, self.values(theta))

    def linear_terms(self, theta: Array, variables: Mapping[str, Array]) -> list[Array]:
        return self.function.evaluator(variables, self.linear_names).linear_terms(
            self.values(theta)
        )

    def precisely_fitted(self, theta: Array, variables: Mapping[str, Array]) -> Array:
        """With the digits that large terms lose as they cancel, as in a polynomial in years."""
        *columns, offset = self.linear_terms(theta, variables)
        values = self.values(theta)
        return compensated_dot([values[name] for name in self.linear_names], columns, offset)

    def fill(self, stack: Array, slopes: Sequence[Array]) -> None:
        """Write the Jacobian's columns, given the derivative for each parameter."""
        for column, (owner, rows) in enumerate(self._columns):
            stack[column] = slopes[owner] if rows is None else np.where(rows, slopes[owner], 0.0)

    @cached_property
    def _conditions(self) -> Program:
        """Its one output says whether they all hold."""
        tests = [apply("gt" if c.strict else "ge", c.margin, ZERO) for c in self.limits.conditions]
        return program(reduce(partial(apply, "mul"), tests))

    def obeys_conditions(self, theta: Array) -> Array:
        (obeys,) = self._conditions({}, self.cell_values(theta))
        return obeys.all(axis=1) if self.layout.grouped else obeys[:, 0]

    def feasible(self, theta: Array, free: Array) -> Array:
        """Move the `free` coefficients to just within the conditions, by Agmon's relaxation."""
        each = np.arange(len(theta))
        for condition in self.limits.conditions * 20:
            if self.obeys_conditions(theta).all():
                break
            margin, gradient = self.with_gradient(condition.margin, theta, {}, self.cells[0])
            worst = np.argmin(margin, axis=1)
            way, short = gradient[each, worst] * free, np.maximum(-margin[each, worst], 0)
            move = 1.2 * (short * reciprocal(np.vecdot(way, way)))[:, None] * way
            theta = np.where(free, self.limits.inside(theta + np.nan_to_num(move)), theta)
        return theta

    def with_slopes(
        self, tree: Node, theta: Array, variables: Mapping[str, Array], codes: Mapping[str, Array]
    ) -> tuple[Array, Array, Array]:
        """Any expression of the parameters and variables at some points, with a sparse gradient.

        Returns the values (batch, points), the slope for each term (terms, batch, points), and
        the coefficient that each slope belongs to (terms, points), which may be `ABSENT`.
        """
        index = self.layout.index(codes)
        values = self.layout.values(theta, index)
        given = {
            **variables,
            "": np.zeros(np.broadcast_shapes(*(v.shape for v in values.values()))),
        }
        value, slopes = evaluate_with_slopes(tree, given, values, self.names)
        owners = [self.names.index(term.parameter) for term in self.layout.terms]
        return value, slopes[owners], np.array([np.broadcast_to(i, value.shape[1:]) for i in index])

    def with_gradient(
        self, tree: Node, theta: Array, variables: Mapping[str, Array], codes: Mapping[str, Array]
    ) -> tuple[Array, Array]:
        """As `with_slopes`, with the gradient in full: (batch, points, coefficients)."""
        value, slopes, index = self.with_slopes(tree, theta, variables, codes)
        full = np.zeros((*value.shape, self.size + 1))
        for slope, at in zip(slopes, index, strict=True):
            full[:, np.arange(value.shape[1]), at] = slope
        return value, full[..., :-1]
