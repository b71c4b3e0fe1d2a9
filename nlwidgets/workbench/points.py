"""The rows as the chart shows them: every one that has an x and a y, excluded or not.

With several responses a row gives a point for each that it has, and those are adjacent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.engine.responses import RESPONSE, names_of
from nlwidgets.errors import InputError, listing
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.tree import Node, var
from nlwidgets.workbench.heights import read_heights
from nlwidgets.workbench.state import Errors, State
from nlwidgets.workbench.traces import Levels, levels_of

#: More points than this are slow to paint, so they are shown as a density.
MOST_POINTS = 3000
SAMPLE_SIZE = 1000
MOST_GROUPS = 5000
MOST_RESPONSES = 12
_FEW_IN_A_GROUP = 20


@dataclass(frozen=True, eq=False)
class Points:
    #: Where each point is in the table.
    positions: Array
    #: A proportion, for a binomial response.
    y: Array
    #: -1 where y is a limit that the value lies below, 1 where it lies above, and otherwise 0.
    sides: Array
    #: Whether any cell is a word such as `ND`; and the rows that are no points for want of a limit.
    has_undetected: bool
    unlimited: Array
    #: x and the other predictors.
    variables: Mapping[str, Array]
    origins: Mapping[str, pd.Timestamp | None]
    #: Indexes `labels`, which is one empty label where there are no groups. It is -1 in a
    #: group that is wholly excluded.
    group: Array
    labels: tuple[str, ...]
    #: An included point of each group.
    firsts: Array
    excluded: Array
    #: Points that stand for all of them in the chart.
    sample: Array
    #: Included points, with every group among them, that are few enough to guess from.
    spanning: Array
    #: Each point's place among the `responses`, of which y is the first.
    which: Array
    responses: tuple[str, ...]

    @property
    def are_several(self) -> bool:
        return len(self.responses) > 1

    @cached_property
    def levels(self) -> Levels:
        dates = [name for name, origin in self.origins.items() if origin is not None]
        return levels_of(self.variables, dates, self.group, self.labels, ~self.excluded)

    @property
    def keys(self) -> tuple[str, ...]:
        """What has a colour each: a second predictor's levels, the groups, or the responses."""
        if self.levels.keys:
            return self.levels.keys
        return self.responses if self.are_several and len(self.labels) == 1 else self.labels

    @property
    def shade(self) -> Array:
        """Each point's place among the `keys`."""
        if self.levels.of_points is not None:
            return self.levels.of_points
        return self.group if self.keys is self.labels else self.which

    def on(self, response: Array | int) -> dict[str, Any]:
        """What a curve is given beside its variables, to be that of a response."""
        return {WHICH: np.multiply(response, 1.0)} if self.are_several else {}

    def of_response(self, at: int, points: Array) -> Array:
        return points[self.which[points] == at] if self.are_several else points

    @cached_property
    def spans(self) -> Array:
        """The range of each response."""
        values = (self.y[self.of_response(k, self.spanning)] for k in range(len(self.responses)))
        return np.array([np.ptp(y) if len(y) else 0.0 for y in values])

    def places_of(self, table: pd.DataFrame) -> Array:
        """The point that each of a fit's values is, or -1. The table has their `position`."""
        names = table[RESPONSE] if self.are_several and RESPONSE in table else self.responses[:1]
        which, count = pd.Index(self.responses).get_indexer(pd.Index(names)), len(self.responses)
        wanted = np.where(which < 0, -1, table["position"].to_numpy() * count + which)
        return np.asarray(
            pd.Index(self.positions * count + self.which).get_indexer(pd.Index(wanted))
        )

    @property
    def is_sampled(self) -> bool:
        return len(self.sample) < len(self.y)

    @cached_property
    def counted(self) -> Array:
        """The points of the sample that are not excluded."""
        return self.sample[~self.excluded[self.sample]]

    @cached_property
    def extents(self) -> dict[str, tuple[Array, Array]]:
        """For each variable, its least and greatest value in each group."""
        by_group = pd.DataFrame(dict(self.variables)).groupby(self.group)
        lows, highs = by_group.min().loc[0:], by_group.max().loc[0:]
        return {name: (lows[name].to_numpy(), highs[name].to_numpy()) for name in self.variables}

    def variables_at(self, points: Array) -> dict[str, Array]:
        found = {name: values[points] for name, values in self.variables.items()}
        return found | self.on(self.which[points])


def _groups(factors: Sequence[Factor], used: Array) -> tuple[Array, tuple[str, ...], Array]:
    """Each point's group, the groups' labels, and a point of each. Only `used` points make one."""
    if not factors or not used.any():
        return np.zeros(len(used), dtype=int), ("",), np.flatnonzero(used)[:1]
    sizes = [len(factor.levels) for factor in factors]
    cells = np.ravel_multi_index([factor.codes for factor in factors], sizes)
    present, firsts = np.unique(cells[used], return_index=True)
    firsts = np.flatnonzero(used)[firsts]
    group = np.searchsorted(present, cells).clip(max=len(present) - 1)
    labels = tuple(",".join(f.levels[f.codes[first]] for f in factors) for first in firsts)
    return np.where(present[group] == cells, group, -1), labels, firsts


def _samples(excluded: Array, group: Array, groups: int) -> tuple[Array, Array]:
    """Points to show, and included points to guess from, with some of every group."""
    if len(group) <= MOST_POINTS:
        return np.arange(len(group)), np.flatnonzero(~excluded)
    random = np.random.default_rng(0)
    drawn = random.choice(len(group), SAMPLE_SIZE, replace=False)
    spanning = drawn[~excluded[drawn]]
    is_scarce = np.bincount(group[spanning], minlength=groups) < _FEW_IN_A_GROUP / 2
    if is_scarce.any():
        rows = random.permutation(np.flatnonzero(is_scarce[group] & ~excluded))
        turns = pd.Series(rows).groupby(group[rows]).cumcount().to_numpy()
        spanning = np.append(spanning, rows[turns < _FEW_IN_A_GROUP])
    spanning = np.unique(spanning)
    return np.union1d(
        drawn, spanning[:0] if len(spanning) > 2 * SAMPLE_SIZE else spanning
    ), spanning


def read_points(
    table: Table,
    state: State,
    predictors: Sequence[str],
    groups: Sequence[str],
    errors: Errors,
    others: Sequence[Node],
) -> Points:
    excluded = np.zeros(len(table), dtype=bool)
    excluded[list(state.excluded)] = True
    if len(trees := (var(state.y), *others)) > MOST_RESPONSES:
        raise InputError(f"The chart takes at most {MOST_RESPONSES} responses.")
    each = (read_heights(table, tree, errors, state.detection_limit, excluded) for tree in trees)
    y, sides, is_undetected = map(np.column_stack, zip(*each, strict=True))
    names = dict.fromkeys([state.x, *predictors])
    read = {name: table.numbers(name, state.origin, excluded) for name in names}
    factors = [table.factor(column) for column in groups]
    shown = np.ones(len(table), dtype=bool)
    for numbers in read.values():
        shown &= np.isfinite(numbers.values)
    for factor in factors:
        shown &= factor.codes >= 0
    positions, which = np.nonzero(np.isfinite(y) & shown[:, None])
    kept = slice(None) if len(positions) == len(table) and not others else positions
    factors = [Factor(factor.codes[kept], factor.levels) for factor in factors]
    group, labels, firsts = _groups(factors, ~excluded[kept])
    if len(labels) > MOST_GROUPS:
        raise InputError(
            f"Grouping by {listing(groups)} gives {len(labels):,} groups, and the chart takes "
            f"{MOST_GROUPS:,}. Use `nl.fit_each` or `nl.fit` for so many."
        )
    series = group * len(trees) + which
    sample, spanning = _samples(excluded[kept], series, len(labels) * len(trees))
    return Points(
        positions=positions,
        y=y[positions, which],
        sides=sides[positions, which],
        has_undetected=bool(is_undetected.any()),
        unlimited=np.flatnonzero((is_undetected & np.isnan(y)).any(axis=1) & shown & ~excluded),
        variables={name: numbers.values[kept] for name, numbers in read.items()},
        origins={name: numbers.origin for name, numbers in read.items()},
        group=group,
        labels=labels,
        firsts=firsts,
        excluded=excluded[kept],
        sample=sample,
        spanning=spanning,
        which=which,
        responses=names_of(trees),
    )
