"""A model's equation in lines that fit beside the chart. Browsers break no line inside MathML."""

from functools import lru_cache
from itertools import chain, count

from nlwidgets.formula.mathml import to_mathml
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.text import number_text
from nlwidgets.formula.tree import Node, fold, rewrite, var, walk
from nlwidgets.widget.markup import Html, join, tag

#: Characters on a line. The page shrinks the type a little where they are wider than most.
_ROOM = 38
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


def _replaced(tree: Node, part: Node, by: Node) -> Node:
    return rewrite(tree, lambda node: by if node is part else node)


def _with_named_parts(tree: Node) -> tuple[Node, dict[Node, Node]]:
    """Parts of any term that is too wide get names of their own, until every term fits."""
    taken = {node.value for node in walk(tree) if not node.args}
    letters = chain("uvwzUVWZ", (f"u{number}" for number in count(1)))
    names, parts = (var(letter) for letter in letters if letter not in taken), {}
    while wide := [term for term in _terms(tree) if _width(term) > _ROOM]:
        term, name = wide[0], next(names)
        inner = [n for n in walk(term) if n.args and n is not term and not _excess(n)]
        if not inner:
            break
        # The narrowest result; of those that fit, the one that hides least.
        part = min(
            inner,
            key=lambda n: (
                _excess(_replaced(term, n, name)),
                n.op not in ("add", "sub"),
                -_width(n),
            ),
        )
        tree, parts[name] = _replaced(tree, part, name), part
    return tree, parts


def _line(left: Node, tree: Node) -> Html:
    first, *rest = _terms(tree)
    pieces = [to_mathml(Node("eq", (left, var("")))), *map(to_mathml, (first, *rest))]
    return tag("div.equation-line", Html("".join(pieces)))


@lru_cache(maxsize=32)
def equation(tree: Node, response: str) -> Html:
    main, parts = _with_named_parts(as_shown(tree))
    named = [_line(name, part) for name, part in reversed(parts.items())]
    return tag(
        "div.equation",
        _line(var(response), main),
        bool(named) and join(tag("span.soft", "where"), named),
    )
