"""What the engine asks of a curve, f(x; parameters).

A new kind of curve gives its `parameters` and `evaluate`. All else has a default that works by
evaluating, and may be overridden to be exact, to be quick, or to guide the search.

Variables and parameters are arrays that broadcast together, usually to (batch, rows). A value that
is undefined is NaN. Callers silence NumPy's warnings.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import DrawingOrder
from nlwidgets.engine.mean.terms import Term
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.derive import limit_slopes
from nlwidgets.formula.features import Features
from nlwidgets.formula.program import Values
from nlwidgets.formula.tree import Node
from nlwidgets.library.model import Condition

ROUNDING = 8 * float(np.finfo(float).eps)
#: The cube root of the machine's precision, which balances a central difference's two errors.
_STEP = 6e-6


def central_difference(function: Callable[[Array], Array], at: Array, step: Array) -> Array:
    above, below = at + step, at - step
    return (function(above) - function(below)) / (above - below)


def relative_step(at: Array) -> Array:
    return _STEP * np.where(at == 0, 1.0, np.abs(at))


class MeanFunction:
    #: What a formula calls it, and its own names for its predictors.
    name: str = "f"
    variables: tuple[str, ...] = ("x",)
    parameters: tuple[str, ...]
    #: Parameters in which it is linear, taken together. They are solved for, and need no start.
    linear: tuple[str, ...] = ()
    #: Its corners, peaks, waves and poles, where these are known.
    shape: Features = Features((), (), (), ())
    #: Whether each member of a batch costs a call of its own, so that few should be tried.
    is_costly: bool = False

    #: Whether it may have poles that its `shape` does not tell of.
    hides_poles: bool = False
    #: Whether it is quick at any values. If not, only its own search tries wild ones.
    bears_any_trial: bool = True
    #: Of parameters that can be swapped, whether the first is reported as the larger.
    has_largest_first: bool = False
    #: The relative error of its values.
    precision: float = ROUNDING

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        raise NotImplementedError

    def slope(self, variables: Values, parameters: Values, name: str) -> Array:
        """For one parameter."""
        at = np.asarray(parameters[name])
        step = np.abs(at) + 1 if name in self.linear else relative_step(at)
        return central_difference(
            lambda v: self.evaluate(variables, {**parameters, name: v}), at, step
        )

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        """The slope for each of its parameters, and then the value."""
        slopes = [self.slope(variables, parameters, name) for name in self.parameters]
        return [*slopes, self.evaluate(variables, parameters)]

    def steepness(self, variables: Values, parameters: Values, x: str) -> Array:
        """The slope along one variable."""
        at = np.asarray(variables[x])
        return central_difference(
            lambda v: self.values({**variables, x: v}, parameters), at, relative_step(at)
        )

    def jittered(self, variables: Values, parameters: Values, factors: Array) -> Array:
        """The value under other rounding errors. `factors` (3, rows) are within a bit of 1."""
        return self.evaluate(
            variables, {n: parameters[n] * factors[k % 3] for k, n in enumerate(self.parameters)}
        )

    def evaluator(self, variables: Values, linear: tuple[str, ...]) -> "Evaluator":
        return Evaluator(self, variables, linear)

    def holding(self, values: Mapping[str, float]) -> "MeanFunction":
        """The same curve with some parameters fixed."""
        return Adapted(self, self.variables, values)

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        """Where there is a choice, as in a*b*x, earlier names go first."""
        return tuple(name for name in names if name in self.linear)

    def to_precision(self, relative: float) -> "MeanFunction":
        """The same curve, which may err by this much if that makes it quicker."""
        return self

    def rough(self) -> "MeanFunction":
        """The same curve, with slopes that need only be good enough for a search."""
        return self

    def rows_for(self, rows: Rows) -> Array | None:
        """The variable `ROW` for these rows, if x alone does not decide the curve."""
        return None

    # Hints. None is needed for a correct fit.

    def size_exponents(self, variables: tuple[str, ...]) -> Array | None:
        """As `dimensions.size_exponents`; None if the parameters' units are unknown."""
        return None

    def drawing_order(self, variables: tuple[str, ...], linear: tuple[str, ...]) -> DrawingOrder:
        return tuple((name, ()) for name in self.parameters if name not in linear)

    def likely_values(self) -> Mapping[str, float]:
        """Values of the nonlinear parameters that are worth one of the search's first starts."""
        return {}

    def draws(
        self, variables: Values, y: Array, rng: np.random.Generator, count: int
    ) -> Array | None:
        """Starts (count, parameters) for one data set, if it has its own way to draw them."""
        return None

    def terms(self) -> tuple[Term, ...] | None:
        """Its peaks, waves or the like, if it has several. None leaves the search to find out."""
        return None

    def may_cancel(self) -> bool:
        """Whether it subtracts two parts whose sizes must be tuned, with no height to solve for."""
        return False

    def places(self, x: str) -> frozenset[str]:
        """The parameters that are places on this variable's axis."""
        return frozenset()

    def moves_with_places(self, x: str) -> bool:
        """Whether x acts only by its distance from its `places`, so that its origin is nothing."""
        return bool(self.places(x))

    def known_slopes(self) -> Mapping[str, Node]:
        """The slopes that depend on no parameter, as expressions."""
        return {}

    def phase_shifts(self) -> list[tuple[str, Node, str]]:
        """The parameters that only shift one wave: the rate at which they do, and the wave's x."""
        return []

    def domain(
        self, columns: Mapping[str, Array], grouped: Container[str]
    ) -> tuple[Condition, ...]:
        """Conditions on ungrouped parameters, without which the curve has no value on the data."""
        return ()

    def why_undefined(self, variables: Values, parameters: Values) -> str:
        return f"`{self.name}` gives no finite value there"

    # For callers that want whole arrays.

    def _whole(self, variables: Values, parameters: Values, with_slopes: bool) -> Array:
        xs = {name: np.asarray(x, dtype=float) for name, x in variables.items()}
        own = {name: np.asarray(parameters[name], dtype=float) for name in self.parameters}
        with np.errstate(all="ignore"):
            parts = self.derivatives(xs, own) if with_slopes else [self.evaluate(xs, own)]
        stack = np.empty(
            (len(parts), *np.broadcast_shapes(*(v.shape for v in (*xs.values(), *own.values()))))
        )
        for at, part in enumerate(parts):
            stack[at] = part
        return stack

    def values(self, variables: Values, parameters: Values) -> Array:
        """Broadcast over all the variables given."""
        return self._whole(variables, parameters, False)[0]

    def with_slopes(self, variables: Values, parameters: Values) -> tuple[Array, Array]:
        """As `values`, with the slopes stacked on a new first axis. An undefined one is 0."""
        stack = self._whole(variables, parameters, True)
        return stack[-1], limit_slopes(stack[:-1])


@dataclass
class Evaluator:
    """A mean function on one batch's variables. A subclass can keep what the calls share."""

    function: MeanFunction
    variables: Values
    linear: tuple[str, ...]

    def value(self, parameters: Values) -> Array:
        return self.function.evaluate(self.variables, parameters)

    def derivatives(self, parameters: Values) -> list[Array]:
        return self.function.derivatives(self.variables, parameters)

    def linear_terms(self, parameters: Values) -> list[Array]:
        """The column that each linear parameter multiplies, and then the rest of the curve."""
        *slopes, offset = self.derivatives(
            {**parameters, **dict.fromkeys(self.linear, np.zeros(1))}
        )
        return [*(slopes[self.function.parameters.index(name)] for name in self.linear), offset]

    def completed(self, parameters: Values, with_slopes: bool) -> list[Array]:
        """As `derivatives`, or the value alone, after `linear_terms` and their solution."""
        return self.derivatives(parameters) if with_slopes else [self.value(parameters)]


class Adapted(MeanFunction):
    """A function of the table's own columns, with some of its parameters fixed."""

    def __init__(
        self, base: MeanFunction, columns: tuple[str, ...], fixed: Mapping[str, float]
    ) -> None:
        self._base, self._fixed, self.name, self.variables = base, fixed, base.name, columns
        self.parameters = tuple(name for name in base.parameters if name not in fixed)
        self.linear = base.linear_among(self.parameters)

    def _given(self, variables: Values, parameters: Values) -> tuple[Values, Values]:
        own = zip(self._base.variables, self.variables, strict=True)
        return {name: variables[column] for name, column in own}, {**parameters, **self._fixed}

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        return self._base.evaluate(*self._given(variables, parameters))

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        *slopes, value = self._base.derivatives(*self._given(variables, parameters))
        return [*(slopes[self._base.parameters.index(name)] for name in self.parameters), value]
