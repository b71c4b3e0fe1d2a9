"""Several responses as one: a row of the table becomes a row for each response that it has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.rows import Rows, usable
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, var

#: The factor, and the column of tables, that names each value's response.
RESPONSE = "response"
#: Of an axis, for a response's shape to be seen on it.
_LEAST_SHARE = 0.15


def names_of(responses: Sequence[Node]) -> tuple[str, ...]:
    return tuple(one.value if one.op == "var" else to_text(one) for one in responses)


@dataclass(frozen=True, eq=False)
class Responses:
    """What stands to the left of each `~`."""

    trees: tuple[Node, ...]
    #: Where there are several: their columns, with every row of the table.
    columns: Mapping[str, Array] = field(default_factory=dict)
    #: Where each has an SD of its own: its spread over the first one's. A fit weights each by the
    #: inverse square of this, so that nothing it does depends on a response's unit.
    units: Array | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return names_of(self.trees)

    @property
    def are_several(self) -> bool:
        return len(self.trees) > 1

    def number_of(self, name: object) -> int:
        """A transformed response may be named by its column."""
        if not isinstance(name, str | int | np.integer):
            raise InputError(f"A response is given by its name, such as `{self.names[0]}`.")
        if str(name) in self.names:
            return self.names.index(str(name))
        using = [at for at, tree in enumerate(self.trees) if str(name) in tree.variables]
        if len(using) != 1:
            advice = match_or_all(str(name), self.names)
            raise InputError(f"The fit has no response `{name}`.{advice}")
        return using[0]

    def codes(self, rows: Rows) -> Array:
        """Each row's response."""
        return rows.factors[RESPONSE].codes if self.are_several else np.zeros(len(rows), dtype=int)

    def balanced(self, weights: Array | None, rows: Rows) -> Array | None:
        """The user's weights with the responses' units in them."""
        if self.units is None:
            return weights
        return self.units[self.codes(rows)] ** -2.0 * (1.0 if weights is None else weights)

    def in_own_units(self, rows: Rows, weights: Array | None) -> "Responses":
        y, codes = rows.numbers[as_one(self.trees).value], self.codes(rows)
        weights = np.ones(len(y)) if weights is None else weights
        spreads = np.empty(len(self.trees))
        for at in range(len(spreads)):
            own, w = y[codes == at], weights[codes == at]
            away = (own - np.average(own, weights=w)) * np.sqrt(w) if np.ptp(own) else own
            spreads[at] = np.hypot.reduce(np.abs(away)) / np.sqrt(len(own)) or 1.0
        if not 1e-140 < (units := spreads / spreads[0]).min() <= units.max() < 1e140:
            raise InputError("The responses differ in size by over 1e140. Change their units.")
        return replace(self, units=units)


def as_one(responses: Sequence[Node]) -> Node:
    """The column of the stacked rows that holds all their values."""
    return responses[0] if len(responses) == 1 else var(", ".join(names_of(responses)))


def share_a_scale(responses: Sequence[Array]) -> bool:
    """Whether one axis can show all these sets of values, and flatten none of them."""
    ends = np.array([(np.min(y), np.max(y)) for y in responses if len(y)]).reshape(-1, 2)
    return not len(ends) or bool(np.ptp(ends) * _LEAST_SHARE <= np.ptp(ends, axis=1).min())


def of_responses(rows: Rows, codes: Array, names: tuple[str, ...]) -> Rows:
    """These rows, each for one of the responses."""
    numbers, factors = {WHICH: codes * 1.0}, {RESPONSE: Factor(codes, names)}
    return replace(rows, numbers={**rows.numbers, **numbers}, factors={**rows.factors, **factors})


def repeated(rows: Rows, picks: Sequence[Array], names: tuple[str, ...]) -> Rows:
    """For each of the responses in turn, the rows that it picks."""
    codes = np.repeat(np.arange(len(picks)), list(map(len, picks)))
    return of_responses(rows.like(np.concatenate(picks), {}), codes, names)


def stacked(
    every: Rows, responses: Sequence[Node], inputs: Sequence[str], excluded: Array
) -> tuple[Rows, Array, dict[str, int]]:
    """The values to fit; a mask of the rows that have any; and how many the `inputs` lack.

    A gap in one response costs no other its value, and is no cause for notice.
    """
    if RESPONSE in every.factors:
        raise InputError(
            f"With several responses, `{RESPONSE}` says which one a value is of. Give the column "
            "of that name another."
        )
    shared = replace(every, numbers={name: every.numbers[name] for name in inputs})
    (keep, missing), picks, values, sides = usable(shared, excluded), [], [], []
    for response, name in zip(responses, names_of(responses), strict=True):
        own = replace(every, numbers={one: every.numbers[one] for one in response.variables})
        picks.append(np.flatnonzero(usable(own, ~keep)[0]))
        if keep.any() and not len(picks[-1]):
            raise InputError(f"The response `{name}` has no value in the rows used.")
        own = own.take(picks[-1])
        values.append(own.computed(response, "response"))
        sides.append(own.sides_of(response))
    rows = repeated(shared, picks, names_of(responses))
    name = as_one(responses).value
    rows = replace(rows, numbers={**rows.numbers, name: np.concatenate(values)})
    rows = replace(rows, sides={name: np.concatenate(sides)}) if rows.sides else rows
    return rows.take(np.arange(len(rows))), keep, missing
