"""Several trees as one straight-line program of NumPy calls."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nlwidgets.formula.external import LOWERED, ROW, lowered
from nlwidgets.formula.operations import IMPLEMENTATIONS
from nlwidgets.formula.tree import TWO, Node, rewrite, walk

Values = Mapping[str, Any]
#: A function, the register for its result, and those of its arguments.
_Step = tuple[Callable[..., Any], int, int, int | None, int | None]


class Program:
    """Computes several trees at once, and each shared subexpression once.

    The outputs come in stages. A stage computes only what the earlier ones have not, so a caller
    can look at one stage's results before it supplies the parameters that the next needs. What
    needs no parameter is computed as the variables are loaded.
    """

    def __init__(self, *stages: Sequence[Node]) -> None:
        self._stages = stages
        nodes = walk(*(tree for stage in stages for tree in stage))
        if any(node.op.startswith("external") for node in nodes):
            stages = tuple([rewrite(tree, lowered) for tree in stage] for stage in stages)
            nodes = walk(*(tree for stage in stages for tree in stage))
        slot = {node: index for index, node in enumerate(nodes)}
        self._blank = [np.array(node.value) if node.op == "num" else None for node in nodes]
        self._param_slots = {node.value: slot[node] for node in nodes if node.op == "param"}
        self._var_slots = {node.value: slot[node] for node in nodes if node.op == "var"}
        self._outputs = [[slot[tree] for tree in stage] for stage in stages]
        self._loading: list[_Step] = []
        self._steps: list[list[_Step]] = [[] for _ in stages]
        done: set[Node] = set()
        for stage, steps in zip(stages, self._steps, strict=True):
            for node in (node for node in walk(*stage) if node.args and node not in done):
                done.add(node)
                args = [slot[arg] for arg in node.args]
                (steps if node.params else self._loading).append(_step(node, slot[node], args))
        self._steps = _with_reused_registers(self._steps, self._outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._stages

    def load(self, variables: Values) -> list[Any]:
        """Fresh registers that hold the numbers and the variables."""
        registers: list[Any] = list(self._blank)
        for name, index in self._var_slots.items():
            registers[index] = variables.get(name) if name == ROW else variables[name]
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

    def __call__(self, variables: Values, params: Values) -> list[Any]:
        return self.run(self.load(variables), params)


def _step(node: Node, out: int, args: list[int]) -> _Step:
    if node.op == "pow" and node.args[1] is TWO:
        return np.square, out, args[0], None, None
    second, third, *_ = *args[1:], None, None
    function = LOWERED[node.op](node.value) if node.op in LOWERED else IMPLEMENTATIONS[node.op]
    return function, out, args[0], second, third


def _with_reused_registers(
    stages: list[list[_Step]], outputs: list[list[int]]
) -> list[list[_Step]]:
    """Overwrite each result once it is spent, so that the memory in use stays in the cache."""
    steps = [step for stage in stages for step in stage]
    last_use = {arg: at for at, step in enumerate(steps) for arg in step[2:]}
    kept = {register for stage in outputs for register in stage}
    home: dict[Any, Any] = {}
    spare: list[int] = []
    renamed: list[Any] = []
    for at, (function, out, *args) in enumerate(steps):
        first, second, third = (home.get(arg, arg) for arg in args)
        spare += [home[arg] for arg in dict.fromkeys(args) if arg in home and last_use[arg] == at]
        if out not in kept:
            home[out] = spare.pop() if spare else out
        renamed.append((function, home.get(out, out), first, second, third))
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
