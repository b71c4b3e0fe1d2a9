"""Several responses as one: a row of the table becomes a row for each response that it has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.data.labels import Factor
from nlwidgets.engine.rows import Rows, usable
from nlwidgets.errors import InputError
from nlwidgets.formula.lines import WHICH
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, var

#: The factor, and the column of tables, that names each value's response.
RESPONSE = "response"


def names_of(responses: Sequence[Node]) -> tuple[str, ...]:
    return tuple(one.value if one.op == "var" else to_text(one) for one in responses)


def as_one(responses: Sequence[Node]) -> Node:
    """The column of the stacked rows that holds all their values."""
    return responses[0] if len(responses) == 1 else var(", ".join(names_of(responses)))


def repeated(rows: Rows, picks: Sequence[Array], names: tuple[str, ...]) -> Rows:
    """For each of the responses in turn, the rows that it picks."""
    every, codes = np.concatenate(picks), np.repeat(np.arange(len(picks)), list(map(len, picks)))
    factors = {name: replace(one, codes=one.codes[every]) for name, one in rows.factors.items()}
    return replace(
        rows,
        positions=rows.positions[every],
        numbers={name: values[every] for name, values in rows.numbers.items()}
        | {WHICH: codes * 1.0},
        factors=factors | {RESPONSE: Factor(codes, names)},
    )


def stacked(
    every: Rows, responses: Sequence[Node], inputs: Sequence[str], excluded: Array
) -> tuple[Rows, Array, dict[str, int]]:
    """The values to fit; a mask of the rows that have any; and how many the `inputs` lack.

    A gap in one response costs no other its value, and is no cause for notice.
    """
    shared = replace(every, numbers={name: every.numbers[name] for name in inputs})
    (keep, missing), picks, values = usable(shared, excluded), [], []
    for response, name in zip(responses, names_of(responses), strict=True):
        own = replace(every, numbers={one: every.numbers[one] for one in response.variables})
        picks.append(np.flatnonzero(usable(own, ~keep)[0]))
        if keep.any() and not len(picks[-1]):
            raise InputError(f"The response `{name}` has no value in the rows used.")
        values.append(own.take(picks[-1]).computed(response, "response"))
    rows = repeated(shared, picks, names_of(responses))
    rows = replace(rows, numbers={**rows.numbers, as_one(responses).value: np.concatenate(values)})
    return rows.take(np.arange(len(rows))), keep, missing
