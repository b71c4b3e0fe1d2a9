"""From coefficients to each row's parameter values.

A parameter is a sum of terms. A term has one coefficient per cell of its factors: none for a
shared parameter, several for `a*b`. An additive `a + b` is a base and a term for each factor,
whose first level has no coefficient.
"""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError

MAX_COEFFICIENTS = 100_000
#: Stands for "no coefficient"; it indexes a zero appended to the coefficients.
ABSENT = -1

#: Sums of products of columns: "a*b + c" is (("a", "b"), ("c",)).
Design = tuple[tuple[str, ...], ...]


def parse_design(text: object, table: Table) -> Design:
    if not isinstance(text, str):
        raise InputError(f'Groups are named as text, such as "crop" or "crop*input", not {text!r}.')
    if text in table:
        return ((table.name_of(text),),)
    terms: list[list[str]] = [[]]
    for quoted, plain, sign in re.findall(r"\s*(?:`((?:[^`]|``)*)`|([^*:+]*))\s*([*:+]|$)", text):
        terms[-1].append(table.name_of(quoted.replace("``", "`") or plain.strip()))
        if not sign:
            break
        terms += [[]] if sign == "+" else []
    return tuple(dict.fromkeys(tuple(dict.fromkeys(term)) for term in terms))


def parse_crossing(text: object, table: Table) -> tuple[str, ...]:
    """The columns whose combinations are units or strata."""
    design = parse_design(text, table)
    if len(design) > 1:
        raise InputError(f"`{text}` must be one column, or several joined by `*`.")
    return design[0]


class Coefficient(NamedTuple):
    """One number that is estimated. Its label is for printing; read the fields instead."""

    parameter: str
    #: The columns that set its group apart, and the group's level of each.
    factors: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    #: In an additive design: the value for the first levels, or a difference from that.
    is_base: bool = False
    is_offset: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def nearest_bound(self, value: float) -> float:
        return min(self.bounds, key=lambda end: abs(end - value))

    @property
    def label(self) -> str:
        group = "base" if self.is_base else ",".join(self.levels)
        if self.is_offset:
            group = f"+{'*'.join(self.factors)}={group}"
        return f"{self.parameter}[{group}]" if self.is_base or self.levels else self.parameter


@dataclass(frozen=True, eq=False)
class Term:
    parameter: str
    factors: tuple[str, ...]
    #: Each cell's coefficient, with an axis per factor.
    coefficients: Array
    #: The cells whose rows cannot depend on the parameter, if there are any: see `idle.py`.
    idle: Array | None = None

    def is_idle(self, codes: Mapping[str, Array]) -> Array:
        if self.idle is None:
            return np.zeros(1, dtype=bool)
        return np.asarray(self.idle[tuple(codes[name] for name in self.factors)])

    def at(self, codes: Mapping[str, Array]) -> Array:
        """The coefficient of each row; a single one if the term is shared."""
        return np.atleast_1d(self.coefficients[tuple(codes[name] for name in self.factors)])


@dataclass(frozen=True, eq=False)
class Layout:
    """The coefficients, and the terms that they belong to."""

    parameters: tuple[str, ...]
    coefficients: tuple[Coefficient, ...]
    terms: tuple[Term, ...]
    levels: Mapping[str, tuple[str, ...]]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(coefficient.label for coefficient in self.coefficients)

    @cached_property
    def by_label(self) -> dict[str, Coefficient]:
        return dict(zip(self.names, self.coefficients, strict=True))

    @cached_property
    def grouped(self) -> bool:
        return bool(self.levels)

    @cached_property
    def additive(self) -> frozenset[str]:
        owners = [term.parameter for term in self.terms]
        return frozenset(name for name in self.parameters if owners.count(name) > 1)

    @cached_property
    def owners(self) -> Array:
        """For each coefficient, the position of its parameter."""
        owners = np.empty(len(self.coefficients) + 1, dtype=int)
        for term in self.terms:
            owners[term.coefficients] = self.parameters.index(term.parameter)
        return owners[:-1]

    def values(self, theta: Array, index: Sequence[Array]) -> dict[str, Array]:
        """Each parameter, (batch, rows), given each term's coefficient in each row."""
        if self.additive:
            theta = np.concatenate([theta, np.zeros((len(theta), 1))], axis=1)
        values: dict[str, Array] = {}
        for term, coefficients in zip(self.terms, index, strict=True):
            part, name = theta.take(coefficients, axis=1), term.parameter
            values[name] = values[name] + part if name in values else part
        return values

    def index(self, codes: Mapping[str, Array]) -> list[Array]:
        return [term.at(codes) for term in self.terms]

    def lacks(self, parameters: Container[str], codes: Mapping[str, Array], count: int) -> Array:
        """Whether each of `count` groups is without any of these parameters."""
        each = (term.is_idle(codes) for term in self.terms if term.parameter in parameters)
        return np.asarray(reduce(np.logical_or, each, np.zeros(count, dtype=bool)))

    def fitted_to(self, values: Array, codes: Mapping[str, Array]) -> Array:
        """The coefficients nearest to parameter values (cells, parameters) given cell by cell."""
        theta = np.zeros(len(self.coefficients) + 1)
        for column, name in enumerate(self.parameters):
            left = values[:, column].copy()
            for term in (term for term in self.terms if term.parameter == name):
                at = np.broadcast_to(term.at(codes), left.shape)
                theta[np.unique(at)] = _medians(left, at)
                theta[ABSENT] = 0
                left -= theta[at]
        return theta[:-1]

    def spread(self, values: Array) -> Array:
        """Coefficients that give every group these parameter values (batch, parameters)."""
        theta = values[:, self.owners]
        for term in self.terms:
            if term.factors and term.parameter in self.additive:
                theta[:, term.coefficients[term.coefficients != ABSENT]] = 0
        return theta


def _medians(values: Array, groups: Array) -> Array:
    order = np.lexsort((values, groups))
    _, first, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return (values[order[first + (sizes - 1) // 2]] + values[order[first + sizes // 2]]) / 2


def _cells(names: tuple[str, ...], factors: Mapping[str, Factor]) -> list[tuple[str, ...]]:
    shape = [len(factors[name].levels) for name in names]
    if math.prod(shape) > MAX_COEFFICIENTS:
        raise InputError(f"`{'*'.join(names)}` has more than {MAX_COEFFICIENTS:,} cells.")
    cells = list(product(*(factors[name].levels for name in names)))
    used = np.ravel_multi_index([factors[name].codes for name in names], shape)
    empty = np.flatnonzero(np.bincount(used, minlength=len(cells)) == 0)
    if empty.size:
        cell = " and ".join(f"`{n}` = {v}" for n, v in zip(names, cells[empty[0]], strict=True))
        raise InputError(
            f"No row has {cell}, so `{'*'.join(names)}` has a cell with nothing to fit "
            f'({empty.size} of {len(cells)} are empty). Use "{" + ".join(names)}" for additive '
            "effects, or make one column that labels the combinations you have."
        )
    return cells


def build_layout(
    parameters: tuple[str, ...], designs: Mapping[str, Design], factors: Mapping[str, Factor]
) -> Layout:
    records: list[Coefficient] = []
    terms: list[Term] = []
    for parameter in parameters:
        design = designs.get(parameter, ())
        additive = len(design) > 1
        if len(design) != 1:
            terms.append(Term(parameter, (), np.array(len(records))))
            records.append(Coefficient(parameter, is_base=additive))
        for crossing in design:
            cells = _cells(crossing, factors)
            positions = len(records) + np.arange(len(cells))
            if additive:
                cells, positions = cells[1:], np.append(ABSENT, positions[:-1])
            shape = [len(factors[name].levels) for name in crossing]
            terms.append(Term(parameter, crossing, positions.reshape(shape)))
            records += [Coefficient(parameter, crossing, c, is_offset=additive) for c in cells]
    if len(records) > MAX_COEFFICIENTS:
        raise InputError(f"The model has more than {MAX_COEFFICIENTS:,} coefficients.")
    levels = {name: factors[name].levels for term in terms for name in term.factors}
    return Layout(parameters, tuple(records), tuple(terms), levels)


def full_gradient(slopes: Array, index: Array, size: int) -> Array:
    """(k, size), from each term's slopes and coefficients (terms, k), which may be `ABSENT`."""
    full = np.zeros((slopes.shape[1], size + 1))
    np.add.at(full, (np.arange(slopes.shape[1]), index), slopes)
    return full[:, :-1]
