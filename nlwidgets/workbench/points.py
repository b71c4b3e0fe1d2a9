"""The rows as the chart shows them: every one that has an x and a y, excluded or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.data.table import Table
from nlwidgets.errors import InputError, listing
from nlwidgets.workbench.state import Errors, State

#: More points than this are slow to paint, so they are shown as a density.
MOST_POINTS = 3000
SAMPLE_SIZE = 1000
MOST_GROUPS = 5000
_FEW_IN_A_GROUP = 20


@dataclass(frozen=True, eq=False)
class Points:
    #: Where each point is in the table.
    positions: Array
    #: A proportion, for a binomial response.
    y: Array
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
        return {name: values[points] for name, values in self.variables.items()}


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


def _response(table: Table, y: str, errors: Errors, excluded: Array) -> Array:
    values = table.numbers(y, None, excluded).values
    if errors.family != "binomial":
        return values
    with np.errstate(all="ignore"):
        return values / (
            table.numbers(errors.trials, None, excluded).values
            if errors.trials
            else errors.trial_count
        )


def read_points(
    table: Table, state: State, predictors: Sequence[str], groups: Sequence[str], errors: Errors
) -> Points:
    excluded = np.zeros(len(table), dtype=bool)
    excluded[list(state.excluded)] = True
    y = _response(table, state.y, errors, excluded)
    names = dict.fromkeys([state.x, *predictors])
    read = {name: table.numbers(name, state.origin, excluded) for name in names}
    factors = [table.factor(column) for column in groups]
    shown = np.isfinite(y)
    for numbers in read.values():
        shown &= np.isfinite(numbers.values)
    for factor in factors:
        shown &= factor.codes >= 0
    kept = slice(None) if shown.all() else shown
    factors = [Factor(factor.codes[kept], factor.levels) for factor in factors]
    group, labels, firsts = _groups(factors, ~excluded[kept])
    if len(labels) > MOST_GROUPS:
        raise InputError(
            f"Grouping by {listing(groups)} gives {len(labels):,} groups, and the chart takes "
            f"{MOST_GROUPS:,}. Use `nl.fit_each` or `nl.fit` for so many."
        )
    sample, spanning = _samples(excluded[kept], group, len(labels))
    return Points(
        positions=np.flatnonzero(shown),
        y=y[kept],
        variables={name: numbers.values[kept] for name, numbers in read.items()},
        origins={name: numbers.origin for name, numbers in read.items()},
        group=group,
        labels=labels,
        firsts=firsts,
        excluded=excluded[kept],
        sample=sample,
        spanning=spanning,
    )
