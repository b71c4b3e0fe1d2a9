"""`nl.systems`, and opening a call such as `sir(day)` as the lines that it stands for."""

from collections.abc import Callable, Collection
from types import MappingProxyType

from nlwidgets.errors import InputError
from nlwidgets.formula.lines import NAMED
from nlwidgets.formula.parse import parse_lines
from nlwidgets.formula.text import number_text
from nlwidgets.formula.tokens import Token, heading_of, lines_of
from nlwidgets.formula.tree import leaf_names
from nlwidgets.library.catalogue.rate_equations import SYSTEMS
from nlwidgets.library.registry import has_all, words_in

systems = MappingProxyType({system.name: system for system in SYSTEMS})


def systems_about(words: str) -> list[str]:
    """The names of those that match every word, as in `nl.models.search`."""
    general = "rate differential equations ODE system kinetics"
    return [
        name
        for name, one in systems.items()
        if has_all(words_in(words), words_in(f"{name} {one.title} {one.note} {general}"))
    ]


def _call_in(text: str, spared: Collection[str]) -> list[Token] | None:
    """The four tokens of a call to a named system."""
    calls = [
        line[at : at + 4]
        for line in lines_of(text)
        for at, token in enumerate(line[:-1])
        if token.kind == "name" and token.text in systems and line[at + 1].is_one_of("(")
        if token.text not in spared and not (at == 0 and any(t.is_one_of("=") for t in line))
    ]
    if not calls:
        return None
    name, _, *rest = calls[0]
    if (
        len(calls) > 1
        or [one.kind in ("name", "quoted") for one in rest] != [True, False]
        or not rest[1].is_one_of(")")
    ):
        raise InputError(
            f"A formula may call one system, once, with its column of time, as in "
            f"`{name.text}(day)`. Further responses name its states."
        )
    return calls[0]


def opened(
    text: str, first_of: Callable[[str], float], spared: Collection[str] = ()
) -> tuple[str, str | None]:
    """The text with the system's lines in it, and the column that it is along, if it calls one.

    A line of the text's own takes the place of the system's line for that name. `first_of` gives a
    column's smallest value, and `spared` are the names of the user's models.
    """
    if not any(name in text for name in systems) or not (call := _call_in(text, spared)):
        return text, None
    x, own = call[2].text.replace("``", "`"), [line.node for line in parse_lines(text)]
    given = {(line.op, line.value) for line in own if line.op in NAMED}
    origins = (text[one.start : one.right] for one in parse_lines(text) if one.node.op == "initial")
    first = next((left[left.index("(") + 1 : left.rindex(")")] for left in origins), None)
    whole = systems[call[0].text].text(first or number_text(first_of(x)))
    (measured, *rows), (_, *lines) = whole.split("\n"), parse_lines(whole)
    kept = {
        row: line.node
        for row, line in zip(rows, lines, strict=True)
        if (line.node.op, line.node.value) not in given
    }
    used = set(leaf_names([*own, *(line for line in kept.values() if line.op != "limit")], "name"))
    rows = [row for row, line in kept.items() if used.issuperset(leaf_names(line, "name"))]
    text = text[: call[0].position] + measured + text[call[3].end :]
    heading = [f"# {systems[call[0].text].title}"] * (not given and not heading_of(text))
    return "\n".join([*heading, text.strip(), *rows]), x
