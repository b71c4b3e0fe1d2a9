"""Building trees with the obvious simplifications, so that derivatives stay small."""

from nlwidgets.formula.tree import ONE, ZERO, Node, apply, num, rewrite


def neg(a: Node) -> Node:
    if a.op == "num":
        return num(-a.value)
    return a.args[0] if a.op == "neg" else apply("neg", a)


def add(a: Node, b: Node) -> Node:
    if a.op == b.op == "num":
        return num(a.value + b.value)
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    return apply("add", a, b)


def sub(a: Node, b: Node) -> Node:
    if a.op == b.op == "num":
        return num(a.value - b.value)
    if a is ZERO or b is ZERO:
        return neg(b) if a is ZERO else a
    return apply("sub", a, b)


def mul(a: Node, b: Node) -> Node:
    if a is ZERO or b is ZERO:
        return ZERO
    if a is ONE or b is ONE:
        return b if a is ONE else a
    if a.op == b.op == "num":
        return num(a.value * b.value)
    if a.op == "num" and a.value == -1:
        return neg(b)
    # A sign is cheapest on the factor that does not vary from row to row.
    if a.op == "neg" and a.variables and (b.op == "neg" or not b.variables):
        return mul(a.args[0], neg(b))
    return apply("mul", a, b)


def div(a: Node, b: Node) -> Node:
    return a if a is ZERO or b is ONE else apply("div", a, b)


def power(a: Node, b: Node) -> Node:
    if b is ZERO or b is ONE:
        return ONE if b is ZERO else a
    return apply("pow", a, b)


_BUILDERS = {"add": add, "sub": sub, "mul": mul, "div": div, "pow": power}


def simplify(root: Node) -> Node:
    """Remove zeros and ones, as left behind by a substitution."""

    def rule(node: Node) -> Node:
        if node.op == "neg":
            return neg(*node.args)
        return _BUILDERS[node.op](*node.args) if node.op in _BUILDERS else node

    return rewrite(root, rule)
