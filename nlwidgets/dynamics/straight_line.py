"""Trees as one Python function, for an integrator that calls it thousands of times.

A `Program` spends a microsecond on each operation, and this a fiftieth of that. Its source holds
only operators and names that are made up here, so no text of the user's is ever executed.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nlwidgets.formula.operations import COMPARISONS, IMPLEMENTATIONS
from nlwidgets.formula.tree import TWO, Node, walk

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_INFIX |= {op: symbol for symbol, op in COMPARISONS.items()}
_DEEPEST = 30
_IN_MATH = "exp log log10 log2 log1p expm1 sqrt sin cos tan sinh cosh tanh erf erfc pow"

#: With NumPy's rules, on arrays or numbers. `limit` takes a slope of 0 * inf as 0.
ON_ARRAYS = IMPLEMENTATIONS | {"limit": lambda slope: np.where(np.isfinite(slope), slope, 0.0)}
#: On plain floats, which raise where NumPy gives NaN.
ON_FLOATS = (
    ON_ARRAYS
    | {name: getattr(math, name) for name in _IN_MATH.split()}
    | {"abs": abs, "min": min, "max": max, "limit": float, "add_slopes": float.__add__}
    | {"where": lambda test, chosen, other: chosen if test else other}
)

#: From the constants to a function of the moving leaves and the time.
Maker = Callable[[Iterable[Any]], Callable[[Iterable[Any], Any], list[Any]]]


def compiled(
    outputs: Sequence[Node], constants: Sequence[Node], moving: Sequence[Node], time: Node
) -> Callable[[dict[str, Any]], Maker]:
    """To be given `ON_FLOATS` or `ON_ARRAYS`. What does not move is computed once."""
    nodes = walk(*outputs)
    uses = Counter([*outputs, *(arg for node in nodes for arg in node.args)])
    texts = {leaf: f"c{at}" for at, leaf in enumerate(constants)} | {time: "t"}
    texts |= {leaf: f"y{at}" for at, leaf in enumerate(moving)}
    moves, once, each_call = {time, *moving}, list[str](), list[str]()
    for at, node in enumerate(nodes):
        if node.op == "num":
            texts[node] = f"({float(node.value)!r})"
        if not node.args:
            continue
        args = [texts[arg] for arg in node.args]
        if node.op in _INFIX or node.op == "neg":
            text = f"(-{args[0]})" if node.op == "neg" else f"({_INFIX[node.op].join(args)})"
        elif node.op == "pow" and node.args[1] is TWO:
            text = f"({args[0]}**2)"
        else:
            text = f"f_{node.op}({', '.join(args)})"
        if is_moving := not moves.isdisjoint(node.args):
            moves.add(node)
        texts[node] = text
        if not is_moving or uses[node] > 1 or not node.depth % _DEEPEST or len(text) > 400:
            texts[node] = f"v{at}"
            (each_call if is_moving else once).append(f"v{at} = {text}")
    source = "\n".join(
        [
            "def make(constants):",
            f" [{', '.join(texts[leaf] for leaf in constants)}] = constants",
            *(f" {line}" for line in once),
            " def function(y, t):",
            f"  [{', '.join(texts[leaf] for leaf in moving)}] = y",
            *(f"  {line}" for line in each_call),
            f"  return [{', '.join(texts[node] for node in outputs)}]",
            " return function",
        ]
    )
    code, used = compile(source, "<rate equations>", "exec"), {node.op for node in nodes}

    def with_functions(functions: dict[str, Any]) -> Maker:
        names = {f"f_{op}": functions[op] for op in used.intersection(functions)}
        exec(code, names := names | {"__builtins__": {}, "inf": math.inf})
        maker: Maker = names["make"]
        return maker

    return with_functions
