"""Text to tree, by recursive descent. Nothing is ever executed."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

from nlwidgets.errors import FormulaError, InputError
from nlwidgets.formula.lines import LINE_KINDS, NAMED, joined
from nlwidgets.formula.operations import ALIASES, COMPARISONS, FUNCTIONS, SAFE_FORM_FUNCTIONS
from nlwidgets.formula.tokens import Token, lines_of
from nlwidgets.formula.tree import PI, ZERO, Node, apply, indicator, is_indicator, num, var, walk

MAX_LENGTH = 10_000
MAX_NESTING = 50
MAX_DEPTH = 250

_ADVICE = {
    "=": "Put `~` between the response and the curve. A definition is one name, `=` and an "
    "expression, on a line of its own.",
    "`": "A backtick opens a column name here, and none closes it.",
    ".": "Write functions without a prefix (`exp`, not `np.exp`), and put a column name that has "
    "a dot between backticks.",
    "−": "Use a plain hyphen for minus.",
    "×": "Use `*` to multiply.",
}


class _Parser:
    """Reads one line at a time."""

    def __init__(self, text: object, functions: dict[str, int] = FUNCTIONS) -> None:
        if not isinstance(text, str):
            raise InputError(f"A formula must be text, not {type(text).__name__}.")
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula is longer than {MAX_LENGTH:,} characters.", MAX_LENGTH)
        self.text, self.functions, self.nesting = text, functions, 0
        self.lines = lines_of(text) or [[]]
        self.begin(self.lines[0])

    def begin(self, line: list[Token]) -> None:
        end = line[-1].end if line else len(self.text)
        self.tokens, self.at = [*line, Token("end", "", end, end)], 0

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def take(self, *symbols: str) -> str | None:
        token = self.next
        if not token.is_one_of(*symbols):
            return None
        self.at += 1
        return token.text

    def fail(self, problem: str, token: Token | None = None) -> FormulaError:
        position = (token or self.next).position
        before, after = self.text[:position].split("\n"), self.text[position:].partition("\n")[0]
        near = (before[-1][-25:] + after[:25]).strip()
        row = f"line {len(before)}, " * ("\n" in self.text.strip())
        where = f" at {row}character {len(before[-1]) + 1}, in “{near}”" if near else ""
        return FormulaError(f"Cannot read the formula{where}. {problem}", position)

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        if token.kind == "end":
            return self.fail(f"It ends where {wanted} should follow.")
        if token.kind == "other" or token.is_one_of("=", "'"):
            advice = _ADVICE.get(token.text, "Put a column name that has it between backticks.")
            return self.fail(f"“{token.text}” has no meaning there. {advice}")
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

    def _named(self) -> tuple[str, str, tuple[Node, ...]] | None:
        """The kind, name and x of a line that begins `k =`, `S' =` or `S(0) =`."""
        ends = [at for at, token in enumerate(self.tokens) if token.is_one_of("=")]
        left, name = [token.text for token in self.tokens[: min(ends, default=0)]], self.next.text
        if self.next.kind != "name" or not ends:
            return None
        if len(left) == 3 and left[1] == "/" and name.startswith("d") and left[2].startswith("d"):
            raise self.fail(f"Write a rate of change with a prime, as in `{name[1:]}' = ...`.")
        if left[1:3] in (["'", "'"], ["'", "("]):
            raise self.fail(
                f"Write a second derivative as two states: `{name}' = v` and `v' = ...`, with "
                f"`{name}(0)` and `v(0)`."
            )
        if name == "pi" or left[1:2] not in ([], ["'"], ["("]):
            return None
        self.at += 1
        if not self.take("("):
            return "rate" if self.take("'") else "define", name, ()
        at = self.expression()
        self.expect(")")
        return "initial", name, (at,)

    def line(self) -> "Line":
        start = right = self.next.position
        if named := self._named():
            self.expect("=")
            right = self.next.position
            node = Node(named[0], (self.expression(), *named[2]), named[1])
        else:
            first, links = self.links()
            node = self._truth(first, links)
            if links and self.next.kind == "end" and len(self.lines) > 1:
                comment = re.match(r"[ \t]*#(.*)", self.text[self.next.position :])
                node = Node("limit", tuple(links), comment[1].strip() if comment else "")
            elif self.take("~"):
                right = self.next.position
                node = apply("response", node, self.expression())
        self.finish()
        return Line(node, start, right, self.next.position)

    def links(self) -> tuple[Node, list[Node]]:
        """A sum, and the comparisons of a chain such as `0 <= tm < te` that it may begin."""
        first = left = self.sum()
        links = []
        while symbol := self.take(*COMPARISONS):
            links.append(self.join(COMPARISONS[symbol], left, left := self.sum()))
        return first, links

    def _truth(self, first: Node, links: list[Node]) -> Node:
        return reduce(partial(self.join, "mul"), map(indicator, links)) if links else first

    def expression(self) -> Node:
        return self._truth(*self.links())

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

    def call(self, token: Token) -> Node:
        name = ALIASES.get(token.text, token.text)
        args = [self.condition() if name == "where" else self.expression()]
        while self.take(","):
            args.append(self.expression())
        self.expect(")")
        # With one argument, that is a model of the user's own.
        if name not in self.functions or (name == "voigt_profile" and len(args) == 1):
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


def parse_expression(text: str, *, safe_form: bool = False) -> Node:
    """One expression. Bare names are `name` leaves, and backticked ones are `var` leaves."""
    parser = _Parser(text, FUNCTIONS | SAFE_FORM_FUNCTIONS if safe_form else FUNCTIONS)
    node = parser.expression()
    parser.finish()
    if len(parser.lines) > 1:
        raise parser.fail("Only one expression belongs here.", parser.lines[1][0])
    return node


@dataclass(frozen=True)
class Line:
    """A node as in `formula/lines.py`, or a bare expression, and where it stands in the text."""

    node: Node
    start: int
    #: Where what follows its `=` or `~` begins.
    right: int
    end: int


@lru_cache(maxsize=512)
def _lines(text: str) -> tuple[Line, ...]:
    parser, lines, seen = _Parser(text), [], set()
    for tokens in parser.lines:
        parser.begin(tokens)
        lines.append(line := parser.line())
        if line.node.op in NAMED and (key := (line.node.op, line.node.value)) in seen:
            raise parser.fail(f"{NAMED[key[0]].format(key[1])} is given twice.", tokens[0])
        seen.add((line.node.op, line.node.value))
    return tuple(lines)


def parse_lines(text: str) -> tuple[Line, ...]:
    return _lines(text if isinstance(text, str) else _Parser(text).text)


def _refusal(text: str, position: int, problem: str) -> FormulaError:
    return _Parser(text).fail(problem, Token("end", "", position, position))


def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ expression`. Any other lines are joined to the right one."""
    lines = parse_lines(text)
    first = next((line.node for line in lines if line.node.op == "response"), None)
    if bare := [line for line in lines if line.node.op not in LINE_KINDS]:
        problem = "Name the response too, as in `y ~ a*exp(-k*x)`."
        lone = "This line needs a `~`, as in `y ~ a*x`, or an `=`, as in `k = 1/tau`."
        raise _refusal(text, bare[0].start, lone if first else problem)
    if first is None and any(line.node.op == "rate" for line in lines):
        state = next(line.node.value for line in lines if line.node.op == "rate")
        problem = f"Say what was measured, with a line such as `y ~ {state}`."
        raise _refusal(text, lines[-1].end, problem)
    if first is None:
        equals = text.rindex("=", 0, lines[0].right)
        raise _refusal(text, equals, "Put `~` between the response and the curve.")
    others = [line.node for line in lines]
    others.remove(first)
    return first.args[0], joined(first.args[1], others)


def parse_curve(text: str) -> Node:
    """As the right side of `parse_formula`, from lines of which one is a bare expression."""
    lines = parse_lines(text)
    bare = [line for line in lines if line.node.op not in LINE_KINDS]
    if not bare:
        example = next((one.node.value for one in lines if one.node.op == "rate"), "a*exp(-k*x)")
        problem = f"One line must be the curve itself, with no `=`, such as `{example}`."
        raise _refusal(text, lines[0].start, problem)
    if len(bare) > 1:
        problem = "This is a second curve. Join it to the first with `+`, or name it with `=`."
        raise _refusal(text, bare[1].start, problem)
    return joined(bare[0].node, [line.node for line in lines if line is not bare[0]])


def parse_comparisons(text: str) -> list[Node]:
    """A chain such as `0 <= tm < te`, as one comparison per link."""
    parser = _Parser(text)
    _, links = parser.links()
    parser.finish()
    if not links:
        raise parser.fail("A range needs a comparison, as in `0 < f < 1`.")
    return links
