"""Where the predictors other than x stand for each curve, so that it meets its own points.

One that is constant within each group takes that group's value. One that has a few levels gives a
curve at each. Any other is held at a single value.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.levels import stepped, varying
from nlwidgets.workbench.numbers import in_full

_MOST_COLOURS = 8


@dataclass(frozen=True)
class Trace:
    """One curve of a group."""

    group: int
    at: Mapping[str, float]
    #: Its place among the keys of the levels, or None if it has its group's colour.
    shade: int | None = None


@dataclass(frozen=True, eq=False)
class Levels:
    #: The predictors that are constant in each group, with each group's value.
    constant: Mapping[str, Array]
    #: The predictor that has a few levels, and the rest is empty if none has.
    name: str | None = None
    #: For each group, the shade of each level that it has.
    shades: Sequence[Mapping[float, int]] = ()
    #: What each shade stands for, and each point's shade.
    keys: tuple[str, ...] = ()
    of_points: Array | None = None

    @property
    def names(self) -> list[str]:
        """Of the predictors that differ from curve to curve."""
        return [*self.constant, *filter(None, [self.name])]

    def traces(self, group: int, held: Container[str] = ()) -> list[Trace]:
        """Those of a group, without the predictors that the user has `held`."""
        own = {n: float(each[group]) for n, each in self.constant.items() if n not in held}
        if self.name is None or self.name in held:
            return [Trace(group, own)]
        each = self.shades[group].items()
        return [Trace(group, {**own, self.name: level}, shade) for level, shade in each]


def levels_of(
    variables: Mapping[str, Array],
    dates: Container[str],
    group: Array,
    labels: Sequence[str],
    used: Array,
) -> Levels:
    """The first of the `variables` is x. Only the `used` points count."""
    x, *names = variables
    if not names or not used.any():
        return Levels({})
    others = {name: variables[name][used] for name in names}
    free, firsts = varying(others, group[used]), np.unique(group[used], return_index=True)[1]
    constant = {n: own[firsts] for n, own in others.items() if n not in free and np.ptp(own)}
    if (name := stepped(free, variables[x][used], dates)) is None:
        return Levels(constant)
    levels = np.unique(others[name])
    level = np.searchsorted(levels, variables[name]).clip(max=len(levels) - 1)
    cell = group * len(levels) + level
    cells, keys = np.unique(cell[used]), [f"{name} = {in_full(at)}" for at in levels]
    groups, places = np.divmod(cells, len(levels))
    shade, of_points = places, level
    if len(labels) > 1 and len(cells) <= _MOST_COLOURS:
        keys = [f"{labels[g]}, {keys[at]}" for g, at in zip(groups, places, strict=True)]
        shade, of_points = np.arange(len(cells)), np.searchsorted(cells[:-1], cell)
    shades: list[dict[float, int]] = [{} for _ in labels]
    for own, at, colour in zip(groups, levels[places].tolist(), shade.tolist(), strict=True):
        shades[own][at] = colour
    return Levels(constant, name, shades, tuple(keys), of_points)
