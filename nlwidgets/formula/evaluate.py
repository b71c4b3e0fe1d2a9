"""Trees as straight-line programs: run on NumPy arrays here, or sent to the browser as JSON."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.derive import gradient, limit_slopes
from nlwidgets.formula.operations import IMPLEMENTATIONS
from nlwidgets.formula.stable import stabilise
from nlwidgets.formula.tree import TWO, Node, param, walk

Values = Mapping[str, Any]
#: A function, the register for its result, and those of its arguments.
_Step = tuple[Callable[..., Any], int, int, int | None, int | None]


def _spread(value: Array, rows: int) -> Array:
    return value.repeat(rows, 1) if rows else value


class Program:
    """Computes several trees at once, and each shared subexpression once.

    The outputs come in stages. A stage computes only what the earlier ones have not, so a caller
    can look at one stage's results before it supplies the parameters that the next needs. What
    needs no parameter is computed as the variables are loaded.
    """

    def __init__(self, *stages: Sequence[Node]) -> None:
        self._stages = stages
        nodes = walk(*(tree for stage in stages for tree in stage))
        slot = {node: index for index, node in enumerate(nodes)}
        # NumPy takes an array of no dimensions more quickly than a number.
        self._blank = [np.array(node.value) if node.op == "num" else None for node in nodes]
        self._param_slots = {node.value: slot[node] for node in nodes if node.op == "param"}
        self._var_slots = {node.value: slot[node] for node in nodes if node.op == "var"}
        self._outputs = [[slot[tree] for tree in stage] for stage in stages]
        self._loading: list[_Step] = []
        self._steps: list[list[_Step]] = [[] for _ in stages]
        done: set[Node] = set()
        spread: dict[Node, int] = {}
        for stage, steps in zip(stages, self._steps, strict=True):
            for node in (node for node in walk(*stage) if node.args and node not in done):
                done.add(node)
                for arg in node.args if node.variables else ():
                    if arg.params and not arg.variables and arg not in spread:
                        spread[arg] = len(nodes) + len(spread)
                        steps.append((_spread, spread[arg], slot[arg], -1, None))
                args = [spread.get(a, slot[a]) if node.variables else slot[a] for a in node.args]
                (steps if node.params else self._loading).append(_step(node, slot[node], args))
        self._blank += [None] * len(spread)
        self._steps = _with_reused_registers(self._steps, self._outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._stages

    def load(self, variables: Values, rows: int = 0) -> list[Any]:
        """Fresh registers that hold the numbers and the variables.

        With `rows`, parameters of shape (batch, 1) are spread over that many before they meet a
        variable, which on short rows is quicker than broadcasting.
        """
        registers: list[Any] = [*self._blank, rows]
        for name, index in self._var_slots.items():
            registers[index] = variables[name]
        _execute(self._loading, registers)
        return registers

    def run(self, registers: list[Any], params: Values, stage: int = 0) -> list[Any]:
        """One stage's outputs. The caller silences NumPy's warnings."""
        slots = self._param_slots
        for name, value in params.items():
            if name in slots:
                registers[slots[name]] = value
        _execute(self._steps[stage], registers)
        return [registers[index] for index in self._outputs[stage]]

    def __call__(self, variables: Values, params: Values, rows: int = 0) -> list[Any]:
        return self.run(self.load(variables, rows), params)


def _step(node: Node, out: int, args: list[int]) -> _Step:
    if node.op == "pow" and node.args[1] is TWO:
        return np.square, out, args[0], None, None
    second, third, *_ = *args[1:], None, None
    return IMPLEMENTATIONS[node.op], out, args[0], second, third


def _with_reused_registers(
    stages: list[list[_Step]], outputs: list[list[int]]
) -> list[list[_Step]]:
    """Overwrite each result once it is spent, so that the memory in use stays in the cache."""
    steps = [step for stage in stages for step in stage]
    last_use = {arg: at for at, step in enumerate(steps) for arg in step[2:]}
    kept, home, spare, renamed = {i for stage in outputs for i in stage}, {}, [], []
    for at, (function, out, *args) in enumerate(steps):
        sources = [home.get(arg, arg) for arg in args]
        spare += [home[arg] for arg in set(args) if arg in home and last_use[arg] == at]
        if out not in kept:
            home[out] = spare.pop() if spare else out
        renamed.append((function, home.get(out, out), *sources))
    remaining = iter(renamed)
    return [list(islice(remaining, len(stage))) for stage in stages]


def _execute(steps: list[_Step], registers: list[Any]) -> None:
    for function, out, first, second, third in steps:
        if second is None:
            registers[out] = function(registers[first])
        elif third is None:
            registers[out] = function(registers[first], registers[second])
        else:
            registers[out] = function(registers[first], registers[second], registers[third])


@lru_cache(maxsize=2048)
def program(*trees: Node) -> Program:
    return Program([stabilise(tree) for tree in trees])


@lru_cache(maxsize=1024)
def slope_program(tree: Node, leaves: tuple[Node, ...]) -> Program:
    """Outputs the derivative for each leaf, then the value."""
    return Program([*gradient(tree, leaves), stabilise(tree)])


def _shape(tree: Node, variables: Values, params: Values) -> tuple[int, ...]:
    given = [*variables.values(), *(params[name] for name in tree.params)]
    return np.broadcast_shapes(*map(np.shape, given))


def _as_floats(values: Values) -> dict[str, Array]:
    return {name: np.asarray(value, dtype=float) for name, value in values.items()}


def evaluate(tree: Node, variables: Values, params: Values) -> Array:
    """The tree's value, broadcast over all the variables given. Undefined values are NaN."""
    result = np.empty(_shape(tree, variables, params))
    with np.errstate(all="ignore"):
        (result[...],) = program(tree)(_as_floats(variables), _as_floats(params))
    return result


def evaluate_with_slopes(
    tree: Node, variables: Values, params: Values, leaves: Sequence[Node | str]
) -> tuple[Array, Array]:
    """The value, and the derivatives stacked on a new first axis. Text names a parameter."""
    nodes = tuple(param(leaf) if isinstance(leaf, str) else leaf for leaf in leaves)
    stack = np.empty((len(nodes) + 1, *_shape(tree, variables, params)))
    with np.errstate(all="ignore"):
        outputs = slope_program(tree, nodes)(_as_floats(variables), _as_floats(params))
    for index, output in enumerate(outputs):
        stack[index] = output
    return stack[-1], limit_slopes(stack[:-1])


def to_json(trees: Sequence[Node]) -> dict[str, Any]:
    """`steps` are `[leaf kind, value]` or `[operation, *earlier steps]`; `outputs` index them."""
    roots = [stabilise(tree) for tree in trees]
    slot = {node: index for index, node in enumerate(walk(*roots))}
    steps = [[node.op, *([slot[arg] for arg in node.args] or [node.value])] for node in slot]
    return {"steps": steps, "outputs": [slot[root] for root in roots]}


def from_json(written: Mapping[str, Any]) -> list[Node]:
    """The trees that `to_json` wrote."""
    nodes: list[Node] = []
    for op, *rest in written["steps"]:
        leaf = op in ("num", "var", "param")
        nodes.append(Node(op, value=rest[0]) if leaf else Node(op, tuple(nodes[at] for at in rest)))
    return [nodes[at] for at in written["outputs"]]
