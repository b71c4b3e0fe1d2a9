"""Python values as source text, laid out as `ruff format` would leave it.

What does not fit on a line gets a line per item and a trailing comma, which the formatter keeps.
"""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

INDENT = " " * 4
#: The formatter's, less room for any line to be put inside a function.
WIDTH = 88 - len(INDENT)
_LONGEST_NAME = 18


class Code(str):
    """Source text, where any other string is a value to be quoted."""


@dataclass(frozen=True)
class Call:
    function: str
    args: Sequence[Any] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)


def call(function: str, /, *args: Any, **keywords: Any) -> Call:
    return Call(function, args, keywords)


def string_text(text: str) -> str:
    mark = "'" if text.count('"') > text.count("'") else '"'
    escaped = (
        "\\" + c if c in (mark, "\\") else c if c.isprintable() else repr(c)[1:-1] for c in text
    )
    return f"{mark}{''.join(escaped)}{mark}"


def _float_text(value: float) -> str:
    if not math.isfinite(value):
        return f'float("{value}")'
    return repr(value).replace("e+", "e").removesuffix(".0")


def _scalar_text(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return value if isinstance(value, Code) else string_text(value)
    return repr(value) if value is None or isinstance(value, int) else _float_text(float(value))


def _brackets(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """The opening, each item with what precedes it, and the closing."""
    if isinstance(value, Call):
        named = [(f"{name}=", item) for name, item in value.keywords.items()]
        return f"{value.function}(", [*(("", item) for item in value.args), *named], ")"
    if isinstance(value, Mapping):
        return "{", [(f"{flat(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, list | tuple | np.ndarray):
        opening, closing = "()" if isinstance(value, tuple) and len(value) > 1 else "[]"
        return opening, [("", item) for item in value], closing
    return None


def flat(value: Any) -> str:
    if type(value) is float:  # Embedded data may be a million of these.
        return _float_text(value)
    if (parts := _brackets(value)) is None:
        return _scalar_text(value)
    opening, items, closing = parts
    return opening + ", ".join(before + flat(item) for before, item in items) + closing


def fits(line: str, width: int = WIDTH) -> bool:
    """Any character beyond ASCII may be a wide one."""
    return sum(1 if c.isascii() else 2 for c in line) <= width


def statement(before: str, value: Any, after: str = "", depth: int = 0) -> str:
    """Such as `statement("fit = ", call("nl.fit", formula, Code("df")))`."""
    margin = INDENT * depth
    line, parts = f"{margin}{before}{flat(value)}{after}", _brackets(value)
    if not fits(line) and type(value) is str and (before, after) == ("", ","):
        # A formula of several lines keeps them, as strings that Python joins.
        pieces = filter(None, re.split(r"(?<=\n)" if "\n" in value else "(?<=; )", value))
        return "\n".join(margin + string_text(piece) for piece in pieces) + after
    if fits(line) or parts is None or not parts[1]:
        return line
    opening, items, closing = parts
    inner = (statement(label, item, ",", depth + 1) for label, item in items)
    return "\n".join([f"{margin}{before}{opening}", *inner, f"{margin}{closing}{after}"])


def filled(
    opening: str, items: Iterable[str], closing: str, margin: str, step: str = INDENT
) -> str:
    """A long list with as many items on a line as there is room for."""
    lines: list[list[str]] = [[]]
    used = len(margin + step)
    for item in items:
        if lines[-1] and used + len(item) + 1 > WIDTH:
            lines.append([])
            used = len(margin + step)
        lines[-1].append(item)
        used += len(item) + 2
    if len(lines) == 1 and fits(line := f"{margin}{opening}{', '.join(lines[0])}{closing}"):
        return line
    body = ",\n".join(margin + step + ", ".join(line) for line in lines)
    return f"{margin}{opening}\n{body}\n{margin}{closing}"


def long_list(name: str, values: Sequence[Any]) -> str:
    """An assignment that a formatter will not spread over a line for each value."""
    if all(isinstance(value, int | np.integer) for value in values):
        first, count = int(values[0]), len(values)
        if count > 3 and list(values) == list(range(first, first + count)):
            return statement(f"{name} = ", call("range", *[first] * (first != 0), first + count))
    text = filled(f"{name} = [", map(flat, values), "]", "")
    return f"# fmt: off\n{text}\n# fmt: on" if "\n" in text else text


def comment(text: str) -> str:
    """Prose for Python or R. Nothing in it can end the comment, or instruct a linter."""
    plain = "".join(c if c.isprintable() else " " for c in text).replace("#", "＃")
    return textwrap.fill(plain, WIDTH, initial_indent="# ", subsequent_indent="# ")


def paragraphs(*blocks: str | Iterable[str]) -> str:
    """Blocks of lines with a blank line between them. Empty ones are left out."""
    texts = (
        block if isinstance(block, str) else "\n".join(filter(None, block)) for block in blocks
    )
    return "\n\n".join(filter(None, texts)) + "\n"


def scoped(results: Sequence[str], body: str, given: Mapping[str, str] | None = None) -> str:
    """A function that returns `results`, and its call, with the variable `given` for each argument.

    The function borrows the first result's name, so the cell binds nothing but its results.
    """
    name, names, given = results[0], ", ".join(results), given or {}
    arguments = call(name, *map(Code, given.values()))
    return "\n".join(
        [
            "\n# The function keeps these working names apart from your own variables.",
            f"def {name}({', '.join(given)}):",
            textwrap.indent(f"{body}return {names}", INDENT),
            "\n\n" + statement(f"{names} = ", arguments),
        ]
    )


def unused(name: str, taken: set[str]) -> str:
    """The name, or one like it that is not taken. It is taken from then on."""
    found, number = name, 1
    while found in taken:
        number += 1
        found = f"{name}_{number}"
    taken.add(found)
    return found


def ascii_name(name: str) -> str:
    """A short identifier that recalls a name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    found = "_".join(re.findall("[A-Za-z0-9]+", plain))[:_LONGEST_NAME]
    return found if found[:1].isalpha() else f"v{found}"
