"""Solving an expression for something in it, by undoing one operation at a time."""

from nlwidgets.formula.algebra import add, div, mul, neg, power, sub
from nlwidgets.formula.tree import ONE, TWO, ZERO, Node, apply, num, var


def undo(node: Node, side: int, value: Node) -> Node | None:
    """What the node's argument `side` must be for the node to equal `value`, if that is known."""
    other = node.args[-1 - side]
    match node.op:
        case "add":
            return sub(value, other)
        case "sub":
            return sub(other, value) if side else add(value, other)
        case "mul":
            return div(value, other)
        case "div":
            return div(other, value) if side else mul(value, other)
        case "pow":
            return (
                div(apply("log", value), apply("log", other))
                if side
                else power(value, div(ONE, other))
            )
    size = apply("abs", value)
    inverses = {
        "neg": neg(value),
        "sqrt": power(apply("max", value, ZERO), TWO),
        "exp": apply("log", value),
        "log": apply("exp", value),
        "log1p": apply("expm1", value),
        "log2": power(TWO, value),
        "log10": power(num(10), value),
        "sinh": mul(
            apply("sign", value), apply("log", add(size, apply("sqrt", add(mul(size, size), ONE))))
        ),
    }
    return inverses.get(node.op)


def solved_for(variable: str, tree: Node, value: Node) -> Node | None:
    """Where `tree` equals `value`, if the variable appears in it once and can be isolated."""
    while tree is not var(variable):
        sides = [side for side, arg in enumerate(tree.args) if variable in arg.variables]
        if len(sides) != 1 or (undone := undo(tree, sides[0], value)) is None:
            return None
        tree, value = tree.args[sides[0]], undone
    return value
