"""From what is typed for a model to the text that a candidate holds, with its layout kept."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from nlwidgets.errors import FormulaError, InputError, LineError
from nlwidgets.formula.lines import (
    LINE_KINDS,
    NAMED,
    claimed_names,
    definitions_in,
    lines_of_kind,
    names_reached,
    parted,
    states_in,
)
from nlwidgets.formula.parse import Line, parse_curve, parse_expression, parse_lines
from nlwidgets.formula.text import backticked, number_text
from nlwidgets.formula.tokens import lines_of, respelled
from nlwidgets.formula.tree import Node, leaf_names, walk
from nlwidgets.library.named_systems import opened, systems
from nlwidgets.library.registry import models as library


def _without_heading(text: str, y: str, label: str) -> str:
    """Without a leading `y =` or `f(x) =`, where y is the response by any of its names."""
    left = re.match(r"((?:`[^`]*`|[^`=<>!~;#\n])+)=(?!=)", text)
    named = next((n for n in (label, y) if n and re.match(rf"{re.escape(n)}\s*=(?!=)", text)), "")
    if named:
        return text[len(named) :].partition("=")[2].lstrip()
    if left is None or "'" in text or left[1].count("(") != left[1].count(")"):
        return text
    name, is_alone = re.sub(r"\s*\([^\W\d]\w*\)$", "", left[1].strip()), len(lines_of(text)) < 2
    if name in (y, backticked(y), "y") or (name in ("Y", "f") and is_alone):
        return text[left.end() :].lstrip()
    if is_alone:
        raise InputError(
            f"The response is the column chosen for y, `{y}`. Type only what follows the `=`."
        )
    return text


def _left_of(line: Line, kinds: Collection[str] = ("define", "response")) -> str | None:
    node = line.node
    if node.op in ("response", "limit"):
        names = [*leaf_names(node.args[0], "name"), *leaf_names(node.args[0], "var")]
        is_plain = node.op in kinds and (node.op == "limit" or not node.args[0].args)
        return next(iter(names), None) if is_plain else None
    return node.value if node.op in kinds else None


def _with_bare_curve(text: str, y: str, label: str) -> str:
    """The line for the chosen y loses its `y ~` or `y =`."""
    typed, text = text, _without_heading(text.strip(), y, label)
    try:
        lines = parse_lines(text)
    except FormulaError as error:
        raise FormulaError(str(error), error.position + len(typed.rstrip()) - len(text)) from None
    if any(line.node.op not in LINE_KINDS for line in lines):
        return text
    for name in (y, "y"):
        if line := next((line for line in lines if _left_of(line) == name), None):
            return text[: line.start] + text[line.right :]
    if any(line.node.op == "response" for line in lines):
        raise InputError(
            f"The response is the column chosen for y, `{y}`. Type only what follows the `~`."
        )
    return text


def _as_columns(text: str, parsed: Node, columns: Collection[str]) -> str:
    """As in `nl.fit`, a column's name is that column, unless a line or a model claims it."""
    models = (library.get(name) for name in leaf_names(parsed, "call"))
    claimed = {"x", *claimed_names(parsed), *(n for one in models if one for n in one.names)}
    return respelled(text, {name: backticked(name) for name in columns if name not in claimed})


def tidied(text: str, x: str, y: str, label: str = "", columns: Collection[str] = ()) -> str:
    """With the chosen column written as `x`. Several lines may name other `columns` freely."""
    text = _with_bare_curve(text, y, label)
    parsed = parse_curve(text)
    if "x" not in (*leaf_names(parsed, "name"), *claimed_names(parsed)) and text not in library:
        text = respelled(text, {} if x in claimed_names(parsed) else {x: "x"}, {x: "x"})
    if parsed.op == "lines":
        return _as_columns(text, parsed, [name for name in columns if name != y])
    parsed = parse_curve(text)
    is_plain_call = parsed.op == "call" and parsed.args == (Node("name", value="x"),)
    return parsed.value if is_plain_call else text


def columns_named(text: str, columns: Collection[str]) -> tuple[list[str], str | None]:
    """What may be x in a formula such as "mass ~ logistic(day)", and the y that it names."""
    if len(lines_of(text)) < 2:
        text = re.sub(r"^([^`=<>!~(]+)=(?!=)", r"\1~", text)
    lines = parse_lines(text)
    is_headed = all(line.node.op in LINE_KINDS for line in lines)
    responses = [_left_of(line) for line in lines if line.node.op == "response"]
    defined = [_left_of(line) for line in lines if line.node.op != "response"]
    y = next(iter(responses or [name for name in defined if name in columns]), None)
    nodes = [line.node for line in lines]
    if any(node.op == "rate" for node in nodes):
        return [name for name in columns if name not in responses], y if is_headed else None
    arguments = [node.args[0] for node in walk(*nodes) if node.op == "call"] * (len(lines) > 1)
    for part in (arguments, nodes):
        names = [*leaf_names(part, "name"), *leaf_names(part, "var")]
        named = [n for n in names if n in columns and n not in (*responses, *defined)]
        if named or "x" in names:
            break
    if "x" in names or text.strip() in library:
        named = []
    return named if len(lines) > 1 else named[:1], y if is_headed else None


def with_other_y(text: str, old: str, new: str) -> str:
    """If the `new` y has a line, that becomes the bare one, and the `old` y keeps its curve."""
    lines = parse_lines(text)
    if not any(_left_of(line, ("response",)) == new for line in lines):
        return text
    for line in reversed(lines):
        if line.node.op not in LINE_KINDS:
            text = f"{text[: line.start]}{backticked(old)} ~ {text[line.start :]}"
        elif _left_of(line, ("response",)) == new:
            text = text[: line.start] + text[line.right :]
    return text


def with_columns(text: str, names: Sequence[str]) -> str:
    """With these columns to the left of each `~` in turn."""
    lines = [line for line in parse_lines(text) if line.node.op == "response"]
    for line, name in reversed(list(zip(lines, names, strict=True))):
        text = f"{text[: line.start]}{backticked(name)} ~ {text[line.right :]}"
    return text


def with_system_open(text: str, first: Callable[[], float], spared: Collection[str]) -> str:
    """A named system as its lines; and initial values that no line gives, at the `first` x."""
    text, along = opened(
        f"{text}(x)" if text in systems and text not in spared else text, lambda _: first(), spared
    )
    if along not in (None, "x"):
        raise InputError("A system is along the column chosen for x. Call it with `x`.")
    parsed = parse_curve(text)
    missing = () if lines_of_kind(parsed, "initial") else states_in(parsed)
    return text + "".join(f"\n{name}({number_text(first())}) = {name}_0" for name in missing)


def definition_text(text: str, name: str) -> str:
    """What follows `name =`, or nothing."""
    lines = (line for line in parse_lines(text) if line.node.op == "define")
    return next((text[one.right : one.end] for one in lines if one.node.value == name), "")


def _without_lines(text: str, names: Collection[str]) -> str:
    for line in reversed(parse_lines(text)):
        if line.node.op == "define" and line.node.value in names:
            rest = re.sub(r"^[ \t]*(#.*)?[;\n]?[ \t]*", "", text[line.end :])
            text = text[: line.start] + rest
    return text.rstrip("; \t\n")


def with_definition(text: str, name: str, expression: str, kept: Collection[str]) -> str:
    """With `name = expression`, or without the line if that is empty.

    Definitions that only the old line used go with it. `kept` are the models' own names.
    """
    expression = expression.strip().removeprefix("=").strip()
    if expression:
        parse_expression(expression)
    parsed = parse_curve(text)
    if parsed.op == "name" and kept:
        text = f"{parsed.value}(x)"
    for line in parse_lines(text):
        if expression and (line.node.op, line.node.value) == ("define", name):
            text = text[: line.right] + expression + text[line.end :]
            break
    else:
        text = f"{text}\n{name} = {expression}" if expression else _without_lines(text, [name])
    parsed = parse_curve(text)
    curve, lines = parted(parsed)
    roots = [curve, *(line for line in lines if line.op not in ("define", "limit"))]
    used = names_reached([*kept, *leaf_names(roots, "name")], definitions_in(parsed))
    return _without_lines(text, definitions_in(parsed).keys() - used)


def place_of(error: InputError, text: str) -> tuple[int, int] | None:
    """The stretch of the typed text that an error is about."""
    if isinstance(error, FormulaError):
        return error.position, error.position + 1
    with suppress(InputError):
        for line in parse_lines(text) if isinstance(error, LineError) else ():
            if _left_of(line, (*NAMED, "limit")) == getattr(error, "name", None):
                return line.start, line.end
    return None
