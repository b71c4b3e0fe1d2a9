"""The entry format: a model is data, and everything else is derived from its formula."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, did_you_mean, listing
from nlwidgets.formula.algebra import sub
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.mathml import to_mathml
from nlwidgets.formula.parse import parse_comparisons, parse_curve, parse_expression
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, apply, leaf_names, param, rewrite, var, walk
from nlwidgets.library.checking import (
    check_expression,
    check_formula,
    check_parameters,
    plain_fields,
)
from nlwidgets.library.handles import Handle

X = var("x")


@dataclass(frozen=True)
class Condition:
    """A limit on the parameters: `margin` must not be negative, nor zero if `strict`."""

    margin: Node
    strict: bool
    #: The comparison as it is shown to users.
    comparison: Node


def in_x(tree: Node, predictors: Sequence[str] = ("x",)) -> Node:
    """Settle the names of a model's expression: `x` is the variable, the rest are parameters."""

    def settle(node: Node) -> Node:
        if node.op != "name":
            return node
        return var(node.value) if node.value in predictors else param(node.value)

    return rewrite(tree, settle)


def position(text: object) -> Node:
    """An expression in a model's parameters, such as one coordinate of a handle."""
    return in_x(parse_expression(str(text)))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A curve in `x` with named parameters.

    The formula may call library models, whose meanings, domains and handles are then inherited.
    Models add and multiply, and `model(x, **values)` computes the curve.
    """

    name: str
    formula: str
    _: KW_ONLY
    #: What each parameter and constant means. Its order is the order of the parameters.
    meanings: Mapping[str, str] = field(default_factory=dict)
    #: Enforced ranges and orderings, such as "0 <= tm < te".
    domain: Sequence[str] = ()
    #: +1 or -1 for amplitudes and rates whose sign is a convention, not a limit.
    usual_signs: Mapping[str, int] = field(default_factory=dict)
    #: Held unless freed. None where the user must give the value.
    constants: Mapping[str, float | None] = field(default_factory=dict)
    #: Rough values, such as a function's defaults. The search tries them, and is not held to them.
    guesses: Mapping[str, float] = field(default_factory=dict)
    #: The formula's names for its arguments, if it has others than `x`.
    predictors: Sequence[str] = ("x",)
    #: An equal formula that is safer to compute.
    computed_as: str | None = None
    #: A parameter that no handle moves gets a point on the curve.
    handles: Sequence[Handle] = ()
    title: str = ""
    family: str = ""
    #: Words for the curve's shape, to search by.
    shapes: str = ""
    #: Comparisons in x and y that data must meet for the model to be suggested.
    suits: Sequence[str] = ()
    #: Values that draw a typical curve over `x_range`. They are never used as a start.
    example: Mapping[str, float] = field(default_factory=dict)
    x_range: Sequence[float] = (0.0, 10.0)
    x_scale: str = "linear"
    #: The model that draws the same curves, and its parameters in terms of this one's.
    variant_of: str | None = None
    conversion: Mapping[str, str] = field(default_factory=dict)
    reference: str = ""
    #: Its number in Archontoulis and Miguez (2015). If `reconstructed`, the formula is inferred
    #: from their description, and its parameters may differ from theirs.
    equation: str | None = None
    reconstructed: bool = False
    #: Functions of other packages that draw the same curves, often under other parameters.
    elsewhere: str = ""
    note: str = ""

    def __post_init__(self) -> None:
        vars(self).update(plain_fields(self._fields()))
        if any(node.op in ("call", "lines") for node in walk(parse_curve(self.formula))):
            from nlwidgets.library.composing import expanded_fields

            vars(self).update(plain_fields(expanded_fields(self._fields())))
        self._check()

    def _check(self) -> None:
        """Every name must be one that the formula has."""
        shown = in_x(parse_expression(self.formula), self.predictors)
        check_formula(shown, self.tree, self.predictors)
        for label in ("meanings", "usual_signs", "constants", "guesses", "example"):
            check_parameters(getattr(self, label), shown, f"`{label}`")
        for condition in self.conditions:
            check_expression(condition.comparison, shown, "`domain`")
        for handle in self.handles:
            check_parameters(handle.moves, shown, "A handle")
            for text in filter(None, (handle.x, handle.y)):
                check_expression(position(text), shown, "A handle")

    def _fields(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @cached_property
    def tree(self) -> Node:
        shown = in_x(parse_expression(self.formula), self.predictors)
        if self.computed_as is None:
            return shown
        computed = parse_expression(self.computed_as, safe_form=True)
        return apply("same", shown, in_x(computed, self.predictors))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters and the constants."""
        return tuple(dict.fromkeys([*self.meanings, *leaf_names(self.tree, "param")]))

    @property
    def is_in_formula_order(self) -> bool:
        """Whether the formula alone gives the names, and in this order."""
        return self.names == leaf_names(self.tree, "param")

    def typeset(self) -> str:
        return to_mathml(self.tree, var("y"))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names that are estimated by default."""
        return tuple(name for name in self.names if name not in self.constants)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(dict.fromkeys(one for text in self.domain for one in conditions_in(text)))

    @property
    def example_values(self) -> dict[str, float]:
        """The example, with the constants that have values."""
        known = {name: value for name, value in self.constants.items() if value is not None}
        return known | dict(self.example)

    def __call__(self, x: ArrayLike, /, *values: ArrayLike, **named: ArrayLike) -> Array:
        """The curve at `x`, which has a row for each predictor if there are several.

        Values go by name, or in the order of `names`.
        """
        if len(values) > len(self.names):
            raise InputError(f"`{self.name}` takes values for {listing(self.names)}, and no more.")
        given = dict(zip(self.names, values, strict=False))
        for name in named:
            if name in given:
                raise InputError(f"`{name}` was given twice.")
            if name not in self.names:
                advice = did_you_mean(name, self.names)
                raise InputError(f"`{self.name}` has no parameter `{name}`.{advice}")
        known = {**self.constants, **given, **named}
        if missing := [name for name in self.names if known.get(name) is None]:
            raise InputError(f"`{self.name}` needs a value for {listing(missing)}.")
        try:
            columns: Any = x if len(self.predictors) > 1 else [x]
            if len(columns) != len(self.predictors):
                wanted = listing(self.predictors)
                raise InputError(f"`{self.name}` takes a list with an array for each of {wanted}.")
            return evaluate(self.tree, dict(zip(self.predictors, columns, strict=True)), known)[()]
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"`{self.name}` takes numbers of matching shapes: {error}") from error

    def _combined(self, other: object, symbol: str, word: str) -> Model:
        from nlwidgets.library.composing import combine

        return combine(self, other, symbol, word) if isinstance(other, Model) else NotImplemented

    def __add__(self, other: Model) -> Model:
        return self._combined(other, "+", "plus")

    def __mul__(self, other: Model) -> Model:
        return self._combined(other, "*", "times")

    @cached_property
    def _json_text(self) -> str:
        blank = {
            one.name: one.default_factory() if callable(one.default_factory) else one.default
            for one in fields(self)
        }
        given = {name: value for name, value in self._fields().items() if value != blank[name]}
        if self.meanings:  # Their order counts, and a notebook sorts the keys of what it saves.
            given["meanings"] = list(self.meanings.items())
        return json.dumps(given, default=asdict)

    def to_json(self) -> dict[str, Any]:
        """A plain value for `from_json`. Fields left at their defaults are left out."""
        return json.loads(self._json_text)

    @classmethod
    def from_json(cls, value: object) -> Model:
        """The model that `to_json` described."""
        if not isinstance(value, Mapping):
            raise InputError("A saved model must be a mapping with a name and a formula.")
        try:
            handles = [Handle(**handle) for handle in value.get("handles", ())]
            meanings = dict(value.get("meanings", ()))
            return cls(**{**value, "handles": handles, "meanings": meanings})
        except (TypeError, ValueError) as error:
            raise InputError(f"This saved model cannot be used: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_json, (self.to_json(),)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return self is other or (self.names, self._fields()) == (other.names, other._fields())

    def __hash__(self) -> int:
        return hash((self.name, self.formula))

    def __repr__(self) -> str:
        from nlwidgets.library.display import model_text

        return model_text(self)

    def _repr_html_(self) -> str:
        from nlwidgets.library.display import model_html

        return model_html(self)


def conditions_in(text: str) -> list[Condition]:
    """A condition for each link of a chain of comparisons."""
    links = [in_x(link) for link in parse_comparisons(text)]
    return as_conditions(links)


def as_conditions(links: Sequence[Node]) -> list[Condition]:
    for link in links:
        if link.op in ("eq", "ne"):
            raise InputError(f"“{to_text(link)}” is not a range: use <, <=, > or >=.")
    return [
        Condition(
            sub(*link.args) if link.op in ("gt", "ge") else sub(*reversed(link.args)),
            link.op in ("gt", "lt"),
            link,
        )
        for link in links
    ]
