"""A formula's words and symbols, and where its lines end."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>{NAME})
      | `(?P<quoted>(?:[^`]|``)*)`
      | (?P<symbol>\*\*|<=|>=|==|!=|[-+*/^(),~<>=;'])
      | (?P<newline>\n)
      | (?P<space>[^\S\n]+|\#[^\n]*)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    position: int
    end: int

    def is_one_of(self, *symbols: str) -> bool:
        return self.kind == "symbol" and self.text in symbols


def _rows(text: str) -> list[list[Token]]:
    rows: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "newline":
            rows.append([])
        elif match.lastgroup and match.lastgroup != "space":
            rows[-1].append(Token(match.lastgroup, match[match.lastgroup], *match.span()))
    return [row for row in rows if row]


def _continues(line: list[Token], row: list[Token]) -> bool:
    """A long line may be broken inside brackets, or on either side of an operator."""
    ends = [at for at, token in enumerate(row) if token.is_one_of(";")]
    if any(token.is_one_of("=", "~") for token in row[1 : min(ends, default=len(row))]):
        return False
    is_open = sum(token.is_one_of("(") - token.is_one_of(")") for token in line) > 0
    is_unfinished = line[-1].kind == "symbol" and line[-1].text not in ")'"
    return is_open or is_unfinished or (row[0].kind == "symbol" and row[0].text != "(")


def lines_of(text: str) -> list[list[Token]]:
    """The tokens of each line that has any. A line ends at a newline or at `;`."""
    lines: list[list[Token]] = [[]]
    for row in _rows(text):
        if lines[-1] and not _continues(lines[-1], row):
            lines.append([])
        for token in row:
            if token.is_one_of(";"):
                lines.append([])
            else:
                lines[-1].append(token)
    return [line for line in lines if line]


def heading_of(text: str) -> str:
    """A comment on the first line, alone, is the formula's name."""
    first, _, rest = text.strip().partition("\n")
    return first.lstrip("#").strip() if first.startswith("#") and rest else ""


def _is_limit(line: list[Token]) -> bool:
    depths = accumulate(token.is_one_of("(") - token.is_one_of(")") for token in line)
    outside = [token for token, depth in zip(line, depths, strict=True) if not depth]
    compares = any(token.is_one_of("<", "<=", ">", ">=") for token in outside)
    return compares and not any(token.is_one_of("=", "~") for token in outside)


def on_one_line(text: str) -> str:
    """For a title: without comments and limits, and with `;` between the lines."""
    if "\n" not in text and "#" not in text:
        return text
    lines = lines_of(text)
    pieces = (
        "".join(
            " " * (one.position > before.end) + text[one.position : one.end]
            for before, one in zip([line[0], *line], line, strict=False)
        )
        for line in lines
        if len(lines) == 1 or not _is_limit(line)
    )
    return "; ".join(pieces)


def respelled(text: str, names: Mapping[str, str], columns: Mapping[str, str] = {}) -> str:
    """With other text for some bare names and backticked columns. Layout and comments stay."""
    tokens = [token for row in _rows(text) for token in row]
    for token, after in reversed(list(zip(tokens, [*tokens[1:], None], strict=False))):
        is_bare = token.kind == "name" and not (after and after.is_one_of("("))
        spellings = names if is_bare else columns if token.kind == "quoted" else {}
        if (new := spellings.get(token.text.replace("``", "`"))) is not None:
            text = text[: token.position] + new + text[token.end :]
    return text
