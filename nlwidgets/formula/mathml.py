"""Trees as MathML, which browsers typeset themselves. Every name is escaped, so it stays text."""

from html import escape

from nlwidgets.formula.operations import COMPARISONS
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.text import ATOM, COMPARISON, POWER, PRODUCT, SUM, number_text
from nlwidgets.formula.tree import Node, fold, is_indicator

#: HTML classes that keep MathJax from reading a pair of dollar signs as mathematics.
NOT_TEX = "tex2jax_ignore mathjax_ignore"
_Part = tuple[str, int]
_SYMBOLS = {op: escape(symbol) for symbol, op in COMPARISONS.items()}
_SYMBOLS |= {"le": "≤", "ge": "≥", "eq": "=", "ne": "≠"}
_TIMES = '<mo lspace="0.1em" rspace="0.1em">·</mo>'
_BESIDE = '<mspace width="0.17em"></mspace>'


def _row(*parts: str) -> str:
    return f"<mrow>{''.join(parts)}</mrow>"


def _fenced(inner: str, left: str = "(", right: str = ")") -> str:
    """Only brackets round a fraction stretch. In some fonts each stretched pair doubles in size."""
    mark = "<mo>" if "<mfrac>" in inner else '<mo stretchy="false">'
    return _row(f"{mark}{left}</mo>", inner, f"{mark}{right}</mo>")


def _bracket(part: _Part, least: int) -> str:
    return part[0] if part[1] >= least else _fenced(part[0])


def _combine(node: Node, parts: list[_Part]) -> _Part:
    match node.op:
        case "num":
            text = number_text(node.value).replace("-", "−")
            return f"<mn>{text}</mn>", SUM if node.value < 0 else ATOM
        case "pi":
            return "<mi>π</mi>", ATOM
        case "var" | "param" | "name" | "state":
            return f"<mi>{escape(node.value)}</mi>", ATOM
        case "neg":
            return _row("<mo>−</mo>", _bracket(parts[0], PRODUCT)), SUM
        case "add" | "sub":
            sign = "<mo>+</mo>" if node.op == "add" else "<mo>−</mo>"
            return _row(parts[0][0], sign, _bracket(parts[1], PRODUCT)), SUM
        case "mul":
            left, right = node.args
            signed = left.op in ("neg", "num") and parts[0][1] == SUM
            first = parts[0][0] if signed else _bracket(parts[0], PRODUCT)
            between = _BESIDE if right.op in ("add", "sub") else _TIMES
            return _row(first, between, _bracket(parts[1], PRODUCT)), PRODUCT
        case "div":
            return f"<mfrac>{parts[0][0]}{parts[1][0]}</mfrac>", POWER
        case "pow":
            return f"<msup>{_bracket(parts[0], ATOM)}{parts[1][0]}</msup>", POWER
        case "sqrt":
            return f"<msqrt>{parts[0][0]}</msqrt>", POWER
        case "abs":
            return _fenced(parts[0][0], "|", "|"), ATOM
        case "where" if is_indicator(node):
            return _fenced(parts[0][0]), ATOM
        case op if op in _SYMBOLS:
            return _row(parts[0][0], f"<mo>{_SYMBOLS[op]}</mo>", parts[1][0]), COMPARISON
    arguments = _row("<mo>,</mo>".join(text for text, _ in parts))
    return _row(f"<mi>{escape(node.value or node.op)}</mi>", _fenced(arguments)), ATOM


def to_mathml(curve: Node, response: Node | None = None) -> str:
    """The curve as a `<math>` element; with a response, as an equation."""
    sides = [fold(as_shown(side), _combine)[0] for side in (response, curve) if side is not None]
    return f'<math displaystyle="true">{_row("<mo>=</mo>".join(sides))}</math>'
