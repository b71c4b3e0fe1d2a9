"""A model's equation in lines that fit beside the chart. Browsers break no line inside MathML."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, count

from nlwidgets.dynamics.equations import Equations
from nlwidgets.formula.mathml import to_mathml
from nlwidgets.formula.stable import as_shown, with_states_shown
from nlwidgets.formula.text import number_text
from nlwidgets.formula.tree import (
    Node,
    fold,
    leaf_names,
    param,
    replaced,
    substitute,
    var,
    walk,
)
from nlwidgets.widget.markup import Html, join, note, tag

#: Characters on a line. The page shrinks the type a little where they are wider than most.
_ROOM = 33
_LONGEST_NAME = 14
_OPERATORS = {"add": 2.0, "sub": 2.0, "mul": 0.7, "neg": 1.2, "sqrt": 1.5, "abs": 1.0}


def _width(tree: Node) -> float:
    def combine(node: Node, parts: list[float]) -> float:
        if not node.args:
            return len(number_text(node.value) if node.op == "num" else node.value or "π")
        if node.op == "div":
            return max(parts) + 0.5
        if node.op == "pow":
            return parts[0] + 1.5 * bool(node.args[0].args) + 0.75 * parts[1]
        brackets = sum(1.5 for arg in node.args if arg.op in ("add", "sub") and node.op != "add")
        return (
            sum(parts) + _OPERATORS.get(node.op, len(node.value or node.op) + len(parts)) + brackets
        )

    return fold(tree, combine)


def _terms(tree: Node) -> list[Node]:
    """Of a sum. Each but the first keeps its sign."""
    rest: list[Node] = []
    while tree.op in ("add", "sub"):
        rest.insert(0, Node(tree.op, (var(""), tree.args[1])))
        tree = tree.args[0]
    return [tree, *rest]


def _excess(tree: Node) -> float:
    return sum(max(_width(term) - _ROOM, 0) for term in _terms(tree))


def _free_names(tree: Node, letters: str) -> Iterator[Node]:
    taken = {node.value for node in walk(tree) if not node.args}
    every = chain(letters, (f"{letters[0]}{number}" for number in count(1)))
    return (var(name) for name in every if name not in taken)


def _best_part(term: Node, name: Node) -> Node | None:
    """The part to name: one that makes the term fit, and of those a sum, and a wide one."""
    inner = [n for n in walk(term) if n.args and n is not term and not _excess(n)]

    def cost(part: Node) -> tuple[float, bool, float]:
        return _excess(replaced(term, part, name)), part.op not in ("add", "sub"), -_width(part)

    return min(inner, key=cost, default=None)


def _with_named_parts(tree: Node) -> tuple[Node, dict[Node, Node]]:
    """Parts of any term that is too wide get names of their own, until every term fits."""
    names, parts = _free_names(tree, "uvwzUVWZ"), {}
    while wide := [term for term in _terms(tree) if _width(term) > _ROOM]:
        if (part := _best_part(wide[0], name := next(names))) is None:
            break
        tree, parts[name] = replaced(tree, part, name), part
    return tree, parts


def _line(left: Node, tree: Node) -> Html:
    pieces = [to_mathml(Node("eq", (left, var("")))), *map(to_mathml, _terms(tree))]
    return tag("div.equation-line", Html("".join(pieces)))


def _rates(equations: Equations) -> Html:
    """A line for each rate, and the initial values after them."""
    count, sides = len(equations.states), equations.sides
    rates = (_line(left, as_shown(tree)) for left, tree in sides[:count])
    initials = Html("".join(to_mathml(tree, left) for left, tree in sides[count:]))
    return tag("div.system", tag("div.equation-parts", rates), tag("div.equation-line", initials))


def _of_response(tree: Node, response: str) -> Html:
    left = var(response)
    long = [var(name) for name in leaf_names(tree, "var") if len(name) > _LONGEST_NAME]
    letters = dict(zip(long, _free_names(tree, "xX"), strict=False))
    if len(response) > _LONGEST_NAME:
        letters[left] = next(_free_names(tree, "yY"))
    main, parts = _with_named_parts(substitute(tree, letters))
    named = [_line(name, part) for name, part in reversed(parts.items())]
    named += [note(tag("i", short.value), f" = {name.value}") for name, short in letters.items()]
    below = bool(named) and tag("div.equation-parts", note("with"), named)
    return join(_line(letters.get(left, left), main), below)


@lru_cache(maxsize=32)
def equation(*responses: tuple[str, Node], equations: Equations | None = None) -> Html:
    """A response that is simply the state of its own name goes without saying."""
    each = ((with_states_shown(tree), name) for name, tree in responses)
    lines = [
        _of_response(one, name) for one, name in each if not (equations and one is param(name))
    ]
    return tag("div.equation", lines, equations and _rates(equations))
