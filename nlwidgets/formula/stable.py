"""Equal forms of an expression that neither overflow nor cancel."""

import math
from functools import lru_cache

from nlwidgets.formula.algebra import div, mul, neg
from nlwidgets.formula.tree import ONE, ZERO, Node, apply, num, param, rewrite


def _other_term(node: Node, term: Node) -> Node | None:
    """u, if the node is term + u."""
    if node.op == "add" and term in node.args:
        return node.args[1] if node.args[0] is term else node.args[0]
    return None


def _log_of_one_plus(u: Node) -> Node:
    return apply("softplus", *u.args) if u.op == "exp" else apply("log1p", u)


def _share(top: Node, bottom: Node) -> Node | None:
    """u/(v + u) as 1/(1 + v/u), for a u that can overflow, and with any factor before it."""
    factor, u = top.args if top.op == "mul" else (ONE, top)
    v = _other_term(bottom, u)
    if v is None:
        return None
    if u.op == "exp" and v is ONE:
        return div(factor, apply("add", ONE, apply("exp", neg(*u.args))))
    if u.op == v.op == "pow" and u.args[1] is v.args[1] and u.args[1].params:
        ratio = apply("pow", div(v.args[0], u.args[0]), u.args[1])
        return div(factor, apply("add", ONE, ratio))
    return None


def _is_switched(node: Node) -> bool:
    return node.op == "where" and node.args[2] is ZERO


def _rule(node: Node) -> Node:
    match node.op, node.args:
        case "pi", _:
            return num(math.pi)
        case "same", (_, computed):
            return computed
        case "neg", (u,):
            return neg(u)
        case "sub", (one, u) if one is ONE and u.op == "exp":
            return neg(apply("expm1", *u.args))
        case "sub", (u, one) if one is ONE and u.op == "exp":
            return apply("expm1", *u.args)
        case "sub", (one, u) if one is ONE and u.op == "erf":
            return apply("erfc", *u.args)
        case "log1p", (u,):
            return _log_of_one_plus(u)
        case "log", (total,) if rest := _other_term(total, ONE):
            return _log_of_one_plus(rest)
        case "pow", (base, exponent) if exponent.params and (rest := _other_term(base, ONE)):
            return apply("exp", mul(exponent, _log_of_one_plus(rest)))
        # A term that is switched off is 0 even where it has no value, as in (x > c)*sqrt(x - c).
        case "mul" | "div", (switch, u) if _is_switched(switch):
            term = (mul if node.op == "mul" else div)(switch.args[1], u)
            return apply("where", switch.args[0], _rule(term), ZERO)
        case "mul", (u, switch) if _is_switched(switch):
            return apply("where", switch.args[0], _rule(mul(u, switch.args[1])), ZERO)
        case "div", (top, bottom):
            return _share(top, bottom) or node
    return node


@lru_cache(maxsize=1024)
def stabilise(root: Node) -> Node:
    """The form that is computed, in NumPy and in the browser alike."""
    return rewrite(root, _rule)


def _shown(node: Node) -> Node:
    if node.op == "external":
        own = getattr(node.value, "shown", None)
        return own(node.args) if own else Node("call", node.args, node.value.name)
    return node.args[0] if node.op == "same" else node


def as_shown(root: Node) -> Node:
    """The form that is printed."""
    return rewrite(root, _shown)


def with_states_shown(root: Node) -> Node:
    """The form that is printed, with each state as a parameter of its name."""
    return rewrite(as_shown(root), lambda node: param(node.value) if node.op == "state" else node)
