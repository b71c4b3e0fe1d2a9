"""A formula with its library models expanded and every name settled: what the engine fits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from nlwidgets.arrays import Array
from nlwidgets.dynamics.system import System
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes
from nlwidgets.formula.external import externals
from nlwidgets.formula.features import location_parameters
from nlwidgets.formula.lines import columns_in, each_response
from nlwidgets.formula.mathml import to_mathml
from nlwidgets.formula.program import Values
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, replaced, rewrite, walk
from nlwidgets.library.model import Condition, Model


@dataclass(frozen=True)
class Part:
    """One use of a model inside a formula."""

    model: Model
    argument: Node
    #: The model's own names of parameters and constants, to their names in the formula.
    names: Mapping[str, str]
    #: The subtree that the call became.
    tree: Node


@dataclass(frozen=True, eq=False)
class Curve:
    """The right-hand side of a formula. Its leaves are `var`, `param` and numbers."""

    tree: Node
    #: In order of first appearance, with each model's own order kept. Constants are included.
    parameters: tuple[str, ...]
    variables: tuple[str, ...]
    #: Held unless freed. None where the user must give the value.
    constants: Mapping[str, float | None] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    #: +1 or -1 for amplitudes and rates whose sign is a convention, not a limit.
    usual_signs: Mapping[str, int] = field(default_factory=dict)
    parts: tuple[Part, ...] = ()
    #: The names that the formula defines, as expressions of parameters and columns.
    definitions: Mapping[str, Node] = field(default_factory=dict)
    #: Conditions that involve columns, as when a model's rate depends on a covariate.
    row_conditions: tuple[Condition, ...] = ()

    @property
    def text(self) -> str:
        sides = self.system.equations.sides if self.system else ()
        lines = (f"{to_text(left)} = {to_text(tree)}" for left, tree in sides)
        return "; ".join([*map(to_text, self.responses), *lines])

    @property
    def responses(self) -> list[Node]:
        """The curve of each response."""
        return each_response(self.tree)

    def of_response(self, at: int) -> "Curve":
        """With the tree and the models of one response alone."""
        if (tree := self.responses[at]) is self.tree:
            return self
        nodes = set(walk(tree))
        return replace(self, tree=tree, parts=tuple(p for p in self.parts if p.tree in nodes))

    @property
    def unobserved(self) -> tuple[str, ...]:
        """The states that are no response as they stand."""
        system = self.system
        states = system.equations.states if system else ()
        return tuple(name for name in states if system and system.state(name) not in self.responses)

    @property
    def system(self) -> System | None:
        return next((node.value for node in self.externals if isinstance(node.value, System)), None)

    @cached_property
    def externals(self) -> list[Node]:
        """The nodes that only Python can compute, and so neither the browser nor R."""
        return externals(self.tree)

    @property
    def guesses(self) -> dict[str, float]:
        given = ((p.names[n], value) for p in self.parts for n, value in p.model.guesses.items())
        return {name: value for name, value in given if name in self.parameters}

    def rewritten(self, rule: Callable[[Node], Node]) -> "Curve":
        new = cache(partial(rewrite, rule=rule))
        parts = tuple(replace(p, argument=new(p.argument), tree=new(p.tree)) for p in self.parts)
        definitions = {name: new(tree) for name, tree in self.definitions.items()}
        return replace(self, tree=new(self.tree), parts=parts, definitions=definitions)

    @property
    def columns(self) -> tuple[str, ...]:
        """The variables that it reads now, which a rewriting may have changed."""
        return columns_in(self.tree)

    def with_part(self, part: Part, by: Node | None) -> Node:
        """The whole curve, with an expression, if there is one, in place of one of its models."""
        return self.tree if by is None else replaced(self.tree, part.tree, by)

    @property
    def quantities(self) -> tuple[str, ...]:
        """The defined names that have one estimate for a whole curve."""
        defined = self.definitions.items()
        return tuple(name for name, tree in defined if tree.params and not tree.variables)

    def typeset(self, *responses: Node) -> str:
        """The equation of each response as MathML, and then any rates."""
        lines = list(map(to_mathml, self.responses, responses))
        for left, tree in self.system.equations.sides if self.system else ():
            lines.append(to_mathml(tree, left))
        return "<br>".join(lines)

    def evaluate(self, variables: Values, values: Values) -> Array:
        return evaluate(self.tree, variables, values)

    def with_slopes(
        self, variables: Values, values: Values, names: Sequence[str]
    ) -> tuple[Array, Array]:
        return evaluate_with_slopes(self.tree, variables, values, names)

    def places(self, x: str) -> frozenset[str]:
        """The parameters that are places on this variable's axis, such as the day of a peak."""
        return location_parameters(self.tree, x)

    @property
    def model(self) -> Model | None:
        """The model, if the whole curve is one."""
        whole = len(self.parts) == 1 and self.parts[0].tree is self.tree
        is_tied = whole and not self.definitions.keys().isdisjoint(self.parts[0].names.values())
        return self.parts[0].model if whole and not is_tied else None

    @property
    def name(self) -> str | None:
        """The model's name, if the whole curve is that model of a plain column."""
        return self.model.name if self.model and self.parts[0].argument.op == "var" else None
