"""Text to tree, by recursive descent. Nothing is ever executed."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

from nlwidgets.errors import FormulaError, InputError
from nlwidgets.formula.operations import ALIASES, COMPARISONS, FUNCTIONS, SAFE_FORM_FUNCTIONS
from nlwidgets.formula.tree import PI, ZERO, Node, apply, indicator, is_indicator, num, var, walk

MAX_LENGTH = 10_000
MAX_NESTING = 50
MAX_DEPTH = 250

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>{NAME})
      | `(?P<quoted>(?:[^`]|``)*)`
      | (?P<symbol>\*\*|<=|>=|==|!=|[-+*/^(),~<>])
      | (?P<space>\s+)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_ADVICE = {
    "=": "Put `~` between the response and the curve.",
    "`": "A backtick opens a column name here, and none closes it.",
    ".": "Write functions without a prefix (`exp`, not `np.exp`), and put a column name that has "
    "a dot between backticks.",
    "−": "Use a plain hyphen for minus.",
    "×": "Use `*` to multiply.",
}


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    position: int


class _Parser:
    def __init__(self, text: str, functions: dict[str, int]) -> None:
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula is longer than {MAX_LENGTH:,} characters.", MAX_LENGTH)
        self.text, self.functions, self.at, self.nesting = text, functions, 0, 0
        self.tokens = [
            _Token(match.lastgroup, match[match.lastgroup], match.start())
            for match in _TOKEN.finditer(text)
            if match.lastgroup and match.lastgroup != "space"
        ] + [_Token("end", "", len(text))]

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def take(self, *symbols: str) -> str | None:
        token = self.next
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self.at += 1
        return token.text

    def fail(self, problem: str, token: _Token | None = None) -> FormulaError:
        position = (token or self.next).position
        near = self.text[max(0, position - 25) : position + 25].strip()
        where = f" at character {position + 1}, in “{near}”" if near else ""
        return FormulaError(f"Cannot read the formula{where}. {problem}", position)

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        if token.kind == "end":
            return self.fail(f"It ends where {wanted} should follow.")
        if token.kind == "other":
            advice = _ADVICE.get(token.text, "Put a column name that has it between backticks.")
            return self.fail(f"“{token.text}” has no meaning in a formula. {advice}")
        if token.kind != "symbol" or token.text == "(":
            return self.fail(
                f"An operator is missing before `{token.text}`. Write `*` to multiply, and put a "
                "column name that has spaces between backticks."
            )
        return self.fail(f"`{token.text}` stands where {wanted} should.")

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self.unexpected(f"`{symbol}`")

    def finish(self) -> None:
        if self.next.kind != "end":
            raise self.unexpected("an operator")

    def join(self, op: str, *args: Node) -> Node:
        node = apply(op, *args)
        if node.depth > MAX_DEPTH:
            raise self.fail(f"It chains more than {MAX_DEPTH} operations.")
        return node

    def links(self) -> tuple[Node, list[Node]]:
        """A sum, and the comparisons of a chain such as `0 <= tm < te` that it may begin."""
        first = left = self.sum()
        links = []
        while symbol := self.take(*COMPARISONS):
            links.append(self.join(COMPARISONS[symbol], left, left := self.sum()))
        return first, links

    def expression(self) -> Node:
        first, links = self.links()
        return reduce(partial(self.join, "mul"), map(indicator, links)) if links else first

    def sum(self) -> Node:
        node = self.product()
        while symbol := self.take("+", "-"):
            node = self.join("add" if symbol == "+" else "sub", node, self.product())
        return node

    def product(self) -> Node:
        node = self.signed()
        while symbol := self.take("*", "/"):
            node = self.join("mul" if symbol == "*" else "div", node, self.signed())
        return node

    def signed(self) -> Node:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise self.fail(f"It is nested more than {MAX_NESTING} deep.")
        if symbol := self.take("-", "+"):
            node = self.signed()
            if symbol == "-":
                node = num(-node.value) if node.op == "num" else self.join("neg", node)
        else:
            node = self.atom()
            if self.take("**", "^"):
                node = self.join("pow", node, self.signed())
        self.nesting -= 1
        return node

    def atom(self) -> Node:
        token = self.next
        if self.take("("):
            node = self.expression()
            self.expect(")")
            return node
        if token.kind not in ("number", "quoted", "name"):
            raise self.unexpected("a number, a name or a bracket")
        self.at += 1
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise self.fail(f"`{token.text}` is too large a number.", token)
            return num(float(token.text))
        if token.kind == "quoted":
            return var(token.text.replace("``", "`"))
        if self.take("("):
            return self.call(token)
        return PI if token.text == "pi" else Node("name", value=token.text)

    def call(self, token: _Token) -> Node:
        name = ALIASES.get(token.text, token.text)
        args = [self.condition() if name == "where" else self.expression()]
        while self.take(","):
            args.append(self.expression())
        self.expect(")")
        if name not in self.functions:
            return Node("call", tuple(args), name)
        if len(args) != self.functions[name]:
            wanted = ("one argument", "two arguments", "three arguments")[self.functions[name] - 1]
            raise self.fail(f"`{token.text}` takes {wanted}, not {len(args)}.", token)
        return self.join(name, *args)

    def condition(self) -> Node:
        test = self.expression()
        if not any(map(is_indicator, walk(test))):
            raise self.fail("`where` needs a comparison first, as in `where(x < 0, a, b)`.")
        return test.args[0] if is_indicator(test) else self.join("ne", test, ZERO)


def _parser(text: object, functions: dict[str, int] = FUNCTIONS) -> _Parser:
    if not isinstance(text, str):
        raise InputError(f"A formula must be text, not {type(text).__name__}.")
    return _Parser(text, functions)


def parse_expression(text: str, *, safe_form: bool = False) -> Node:
    """One expression. Bare names are `name` leaves, and backticked ones are `var` leaves."""
    parser = _parser(text, FUNCTIONS | SAFE_FORM_FUNCTIONS if safe_form else FUNCTIONS)
    node = parser.expression()
    parser.finish()
    return node


@lru_cache(maxsize=512)
def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ expression`."""
    parser = _parser(text)
    response = parser.sum()
    if parser.next.kind == "end":
        raise parser.fail("Name the response too, as in `y ~ a*exp(-k*x)`.", parser.tokens[0])
    parser.expect("~")
    curve = parser.expression()
    parser.finish()
    return response, curve


def parse_comparisons(text: str) -> list[Node]:
    """A chain such as `0 <= tm < te`, as one comparison per link."""
    parser = _parser(text)
    _, links = parser.links()
    parser.finish()
    if not links:
        raise parser.fail("A range needs a comparison, as in `0 < f < 1`.")
    return links
