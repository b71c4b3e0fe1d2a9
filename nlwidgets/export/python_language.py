"""Trees as NumPy source."""

import builtins
import keyword
import re

from nlwidgets.export.literals import (
    INDENT,
    WIDTH,
    ascii_name,
)
from nlwidgets.export.translation import Translation
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, rewrite, walk

_SPELLINGS = {
    "min": "np.minimum({}, {})",
    "max": "np.maximum({}, {})",
    **{name: f"special.{name}({{}})" for name in ("erf", "erfc", "erfcx", "gammaln", "expit")},
    "besselj0": "special.j0({})",
    "besselj1": "special.j1({})",
    "lambertw": "special.lambertw({}).real",
    "sinc": "np.sinc(({})/np.pi)",
    "voigt_profile": "special.voigt_profile({}, {}, {})",
    "normcdf": "special.ndtr({})",
    "exprel": "special.exprel({})",
    "softplus": "np.logaddexp(0, {})",
    "logerfc": "(np.log(2) + special.log_ndtr(-np.sqrt(2)*({})))",
    "pi": "np.pi",
    "brackets": "({})",
}
_SIMPLE_POWER = re.compile(r"(?<=[\w.])\^(?=[\w.]+(?![\w.(^]))")


def legal_name(name: str) -> str:
    found = ascii_name(name)
    is_taken = keyword.iskeyword(found) or hasattr(builtins, found)
    # Linters take these letters for digits.
    return f"{found}_" if is_taken or found in ("I", "l", "O") else found


def _bracket_signed_power(node: Node) -> Node:
    is_signed_power = node.op == "neg" and node.args[0].op == "pow"
    return Node("neg", (Node("brackets", node.args),)) if is_signed_power else node


def expression(plan: Translation, tree: Node) -> str:
    def spell(node: Node, args: list[str]) -> str:
        if node.op in ("var", "param", "name"):
            return node.value if node.op == "name" else plan.identifier(node.op, node.value)
        return _SPELLINGS.get(node.op, f"np.{node.op}({', '.join(['{}'] * len(args))})").format(
            *args
        )

    text = to_text(rewrite(tree, _bracket_signed_power), spell, power="^")
    spaced = re.sub("[*/]", r" \g<0> ", text.replace("e+", "e"))
    return _SIMPLE_POWER.sub("**", spaced).replace("^", " ** ")


def lines_for(plan: Translation, before: str, tree: Node) -> list[str]:
    room = WIDTH - len(INDENT) - max(len(before), len("part10 = "))
    parts, rest = plan.steps(tree, lambda node: expression(plan, node), room)
    return [*(f"{INDENT}{name} = {text}" for name, text in parts), f"{INDENT}{before}{rest}"]


def needs_special(*trees: Node) -> bool:
    return any("special." in _SPELLINGS.get(node.op, "") for node in walk(*trees))
