"""Trees as text: in our own formula language, or in another that shares its precedence."""

import re
from collections.abc import Callable

from nlwidgets.formula.operations import COMPARISONS
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tokens import NAME
from nlwidgets.formula.tree import Node, fold, is_indicator

COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)

_INFIX = {"add": (" + ", SUM), "sub": (" - ", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT)}
_INFIX |= {op: (f" {symbol} ", COMPARISON) for symbol, op in COMPARISONS.items()}


def backticked(name: str) -> str:
    """A name that can only be read as a column."""
    return f"`{name.replace('`', '``')}`"


def quote(name: str) -> str:
    """A column name as a formula must write it."""
    return name if re.fullmatch(NAME, name) and name != "pi" else backticked(name)


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(value)).removesuffix(".0")


def _own_spelling(node: Node, args: list[str]) -> str:
    match node.op:
        case "lines":
            return ("\n" if any(line.op == "limit" for line in node.args) else "; ").join(args)
        case "limit":
            rest = (
                to_text(Node(one.op, (Node("name", value=" "), one.args[1])))
                for one in node.args[1:]
            )
            chain = " ".join([args[0], *map(str.lstrip, rest)])
            return f"{chain}  # {node.value}" if node.value else chain
        case "define":
            return f"{node.value} = {args[0]}"
        case "rate":
            return f"{node.value}' = {args[0]}"
        case "initial":
            return f"{node.value}({args[1]}) = {args[0]}"
        case "state":
            return str(node.value)
        case "response":
            return " ~ ".join(args)
    if is_indicator(node):
        return f"({args[0]})"
    if node.args:
        return f"{node.value or node.op}({', '.join(args)})"
    return quote(node.value) if node.op == "var" else node.value or node.op


def to_text(
    root: Node, spell: Callable[[Node, list[str]], str] = _own_spelling, power: str = "**"
) -> str:
    """Print with no more brackets than needed. `spell` writes the names and the calls."""

    def bracket(part: tuple[str, int], least: int) -> str:
        return part[0] if part[1] >= least else f"({part[0]})"

    def combine(node: Node, parts: list[tuple[str, int]]) -> tuple[str, int]:
        if node.op == "num":
            return number_text(node.value), SIGN if node.value < 0 else ATOM
        if node.op == "neg":
            return f"-{bracket(parts[0], POWER)}", SIGN
        if node.op == "pow":
            return f"{bracket(parts[0], ATOM)}{power}{bracket(parts[1], POWER)}", POWER
        if node.op in _INFIX:
            symbol, level = _INFIX[node.op]
            right = bracket(parts[1], POWER if parts[1][1] == SIGN else level + 1)
            return f"{bracket(parts[0], level)}{symbol}{right}", level
        return spell(node, [text for text, _ in parts]), ATOM

    return fold(as_shown(root), combine)[0]
