"""A formula as a mean function. Its exact derivatives and all its hints are read off its tree."""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import permutations

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import DrawingOrder, drawing_order
from nlwidgets.engine.mean.dimensions import size_exponents
from nlwidgets.engine.mean.interface import Evaluator, MeanFunction
from nlwidgets.engine.mean.terms import Term, terms_in
from nlwidgets.formula.algebra import simplify
from nlwidgets.formula.derive import gradient, is_linear, linear_parameters
from nlwidgets.formula.evaluate import evaluate, evaluate_with_slopes, program, slope_program
from nlwidgets.formula.features import CONTESTS, WAVES, features, location_parameters
from nlwidgets.formula.lines import each_response
from nlwidgets.formula.program import Program, Values
from nlwidgets.formula.stable import as_shown, stabilise
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import ZERO, Node, apply, num, param, rewrite, var, walk, with_values
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Condition

_ACTS = {"log": "takes its logarithm", "div": "divides by it", "sqrt": "takes its square root"}
_ACTS |= {"log10": _ACTS["log"], "log2": _ACTS["log"], "pow": "raises it to a power"}
#: No column can have these names.
_JITTERS = ("\n`0", "\n`1", "\n`2")


@lru_cache(maxsize=1024)
def _staged_program(tree: Node, names: tuple[str, ...], linear: tuple[str, ...]) -> Program:
    """Three stages: the linear parameters' columns and the offset; the value; all the slopes."""
    slopes = gradient(tree, tuple(map(param, names)))
    offset = simplify(with_values(stabilise(tree), dict.fromkeys(linear, 0.0)))
    columns = [slopes[names.index(name)] for name in linear]
    return Program([*columns, offset], [stabilise(tree)], slopes)


@lru_cache(maxsize=512)
def _must_be_positive(tree: Node) -> list[tuple[Node, bool]]:
    """Arguments of roots, logarithms and powers that are one parameter's shift of the data."""
    nodes, found = walk(as_shown(tree)), []
    for node in [] if any(node.op == "where" for node in nodes) else nodes:
        whole = node.op == "pow" and node.args[1].op == "num" and node.args[1].value % 1 == 0
        if node.op in ("sqrt", "pow", "log", "log10", "log2") and not whole:
            base = node.args[0]
            sides = permutations(base.args) if base.op in ("add", "sub") else ()
            if any(
                one.op == "param" and other.variables and not other.params for one, other in sides
            ):
                found.append((base, node.op != "sqrt"))
    return found


def _without_wave(tree: Node, phase: Node) -> Node:
    return rewrite(as_shown(tree), lambda n: ZERO if n.op in WAVES and n.args[0] is phase else n)


def _subtracts_curves(node: Node) -> bool:
    """Whether a term or a factor is the difference of two parts that both bend with x."""
    if node.op == "sub" and all(arg.params and arg.variables for arg in node.args):
        return not is_linear(node, node.params)
    outer = node.args[:1] if node.op == "div" else node.args
    return node.op in ("add", "sub", "neg", "mul", "div") and any(map(_subtracts_curves, outer))


class _ProgramEvaluator(Evaluator):
    """Computes whatever needs no parameter once, and each shared subexpression once a call."""

    def __init__(self, formula: "Formula", variables: Values, linear: tuple[str, ...]) -> None:
        super().__init__(formula, variables, linear)
        self._formula = formula
        self._registers: dict[Program, list[Array]] = {}

    def _run(self, compiled: Program, parameters: Values, stage: int = 0) -> list[Array]:
        if compiled not in self._registers:
            self._registers[compiled] = compiled.load(self.variables)
        return compiled.run(self._registers[compiled], parameters, stage)

    @cached_property
    def _staged(self) -> Program:
        return _staged_program(self._formula.tree, self._formula.parameters, self.linear)

    def derivatives(self, parameters: Values) -> list[Array]:
        return self._run(self._formula.slope_program, parameters)

    def linear_terms(self, parameters: Values) -> list[Array]:
        return self._run(self._staged, parameters)

    def completed(self, parameters: Values, with_slopes: bool) -> list[Array]:
        value = self._run(self._staged, parameters, 1)
        return [*self._run(self._staged, {}, 2), *value] if with_slopes else value


class Formula(MeanFunction):
    def __init__(self, tree: Node, parameters: tuple[str, ...]) -> None:
        self.tree, self.parameters, self.shape = tree, parameters, features(tree)
        self.variables = tuple(sorted(tree.variables))

    @cached_property
    def slope_program(self) -> Program:
        return slope_program(self.tree, tuple(map(param, self.parameters)))

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        return program(self.tree)(variables, parameters)[0]

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        return self.slope_program(variables, parameters)

    def slope(self, variables: Values, parameters: Values, name: str) -> Array:
        slopes = gradient(self.tree, tuple(map(param, self.parameters)))
        return program(slopes[self.parameters.index(name)])(variables, parameters)[0]

    def steepness(self, variables: Values, parameters: Values, x: str) -> Array:
        return evaluate_with_slopes(self.tree, variables, parameters, [var(x)])[1][0]

    @cached_property
    def _jittered(self) -> Program:
        def jitter(node: Node) -> Node:
            is_rounded = node.params and node.args and node.op not in CONTESTS
            return apply("mul", node, var(_JITTERS[node.depth // 2 % 3])) if is_rounded else node

        return Program([rewrite(stabilise(self.tree), jitter)])

    def jittered(self, variables: Values, parameters: Values, factors: Array) -> Array:
        """Each operation is jittered, as in stochastic arithmetic (Vignes 1993)."""
        return self._jittered(
            {**variables, **dict(zip(_JITTERS, factors, strict=True))}, parameters
        )[0]

    def evaluator(self, variables: Values, linear: tuple[str, ...]) -> Evaluator:
        return _ProgramEvaluator(self, variables, linear)

    def holding(self, values: Mapping[str, float]) -> MeanFunction:
        free = tuple(name for name in self.parameters if name not in values)
        return Formula(with_values(self.tree, values), free)

    @property
    def responses(self) -> list[Node]:
        return each_response(self.tree)

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        return linear_parameters(self.tree, tuple(names))

    def size_exponents(self, variables: tuple[str, ...]) -> Array:
        return size_exponents(as_shown(self.tree), self.parameters, variables)

    def drawing_order(self, variables: tuple[str, ...], linear: tuple[str, ...]) -> DrawingOrder:
        return drawing_order(as_shown(self.tree), self.parameters, variables, linear)

    def terms(self) -> tuple[Term, ...]:
        return self._terms

    @cached_property
    def _terms(self) -> tuple[Term, ...]:
        return terms_in(as_shown(self.tree), self.parameters, self.linear_among(self.parameters))

    def may_cancel(self) -> bool:
        return self._may_cancel

    @cached_property
    def _may_cancel(self) -> bool:
        heights = dict.fromkeys(self.linear_among(self.parameters), 0.0)
        rest = simplify(with_values(as_shown(self.tree), heights))
        return len(rest.params) > 1 and not self.shape.corners and _subtracts_curves(rest)

    def places(self, x: str) -> frozenset[str]:
        return location_parameters(self.tree, x)

    def moves_with_places(self, x: str) -> bool:
        trial = np.random.default_rng(0).uniform(1, 2, (len(self.parameters) + 1, 64))
        variables = dict.fromkeys(self.variables, trial[-1])
        values = dict(zip(self.parameters, trial, strict=False))
        moved = {name: values[name] + 0.5 for name in self.places(x)}
        before = self.values(variables, values)
        after = self.values({**variables, x: trial[-1] + 0.5}, values | moved)
        return bool(moved) and np.allclose(before, after, equal_nan=True)

    def known_slopes(self) -> Mapping[str, Node]:
        slopes = gradient(self.tree, tuple(map(param, self.parameters)))
        return {
            n: slope for n, slope in zip(self.parameters, slopes, strict=True) if not slope.params
        }

    def phase_shifts(self) -> list[tuple[str, Node, str]]:
        shifts = []
        for phase in self.shape.phases:
            names = sorted(phase.params - _without_wave(self.tree, phase).params)
            for name, slope in zip(names, gradient(phase, tuple(map(param, names))), strict=True):
                if not slope.variables and name not in slope.params:
                    shifts.append((name, slope, min(phase.variables)))
        return shifts

    def domain(
        self, columns: Mapping[str, Array], grouped: Container[str]
    ) -> tuple[Condition, ...]:
        """Such as c <= min(x) in sqrt(x - c)."""
        conditions = []
        for base, strict in _must_be_positive(self.tree):
            (name,) = base.params
            least = float(
                evaluate(base, {v: columns[v] for v in base.variables}, {name: 0.0}).min()
            )
            if name not in grouped and np.isfinite(least):
                falls = base.op == "sub" and base.args[1].op == "param"
                margin = apply("sub" if falls else "add", num(least), param(name))
                conditions.append(
                    Condition(margin, strict, apply("gt" if strict else "ge", base, ZERO))
                )
        return tuple(conditions)

    def why_undefined(self, variables: Values, parameters: Values) -> str:
        """What the first operation to fail does to which value."""
        for node in walk(as_shown(self.tree)):
            if node.args and not np.isfinite(evaluate(node, variables, parameters)):
                culprit = node.args[node.op == "div"]
                act = _ACTS.get(node.op, "overflows" if node.op == "exp" else "cannot use it")
                value = float(evaluate(culprit, variables, parameters))
                return f"`{to_text(culprit)}` is {value:g} there, and the model {act}"
        return "the curve overflows there"


@lru_cache(maxsize=512)
def _formula(tree: Node, parameters: tuple[str, ...]) -> Formula:
    return Formula(tree, parameters)


def as_mean_function(curve: Curve) -> Formula:
    """Fits of one formula share it, and so all that has been worked out from it."""
    return _formula(curve.tree, curve.parameters)
