"""A MkDocs hook that writes the API reference from signatures and docstrings.

`<!-- api: fit compare -->` stands for those public names, and `<!-- api: others -->` for any that
the page does not name. A class that users receive but never import is given as `module:Class`.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import nlwidgets as nl

MARKER = re.compile(r"<!-- api: (.*?) -->")
OPTIONS = "Options, for each of which None means the default:"
#: A field or a trait, and the comment above it.
FIELD = re.compile(r"((?:^    #: .*\n)+)^    ([a-z]\w*)\b", re.MULTILINE)
#: Members that have a docstring but serve other parts of the package.
INTERNAL = {"Fit.estimated", "CurveFitter.panels", "Model.names", "Library.get", "Diagnosis.parts"}
INTERNAL |= {f"Sheet.{name}" for name in ("blank", "state", "fit", "heights", "key")}


def _call(name: str, function: Any) -> str:
    """With the defaults but not the types, whose aliases would mean nothing to a reader."""
    shown = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    call = f"{name}{inspect.Signature(shown)}".replace("=Ellipsis", "=...")
    call = re.sub(r"=<factory>", "={}", call)
    lines = textwrap.wrap(call, 88, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```py", *lines, "```"])


def _described(thing: Any, lists_options: bool = False) -> str:
    """The docstring as Markdown, in which each indented `name: meaning` is an item of a list."""
    text, has_options, options = (inspect.getdoc(thing) or "").partition(OPTIONS)
    if lists_options:
        text += OPTIONS + options
    elif has_options:
        text += "The other options are those of [`nl.fit`](#nlfit)."
    text = re.sub(r"\n {8}", " ", text.replace("\nArgs:\n", "\nArguments:\n"))
    text = re.sub(r"^ {4}(\w[\w, ]*?)( \(.*?\))?: ", r"- `\1`\2: ", text, flags=re.MULTILINE)
    text = re.sub(r"(^[^-\n].*:\n)(?=- )", r"\n\1\n", text, flags=re.MULTILINE)
    # Outside code, a star is a product and never emphasis.
    return re.sub(r"(`[^`]*`)|\*", lambda found: found[1] or r"\*", text)


def _members(kind: type) -> Iterator[str]:
    """A table of the attributes, and then each method. Those with no description are internal."""
    attributes = {
        name: comment.replace("#:", "") for comment, name in FIELD.findall(inspect.getsource(kind))
    }
    methods = []
    for name, member in vars(kind).items():
        if name[0] == "_" or f"{kind.__name__}.{name}" in INTERNAL or not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            attributes[name] = _described(member)
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            method = getattr(kind, name)
            methods += [f"#### {kind.__name__}.{name}", _call(name, method), _described(method)]
    if attributes:
        rows = [f"| `{name}` | {' '.join(text.split())} |" for name, text in attributes.items()]
        yield "\n".join(["| Attribute | Meaning |", "|---|---|", *rows])
    yield from methods


def entry(name: str) -> str:
    is_public = ":" not in name
    thing = resolve_name(f"nlwidgets:{name}" if is_public else f"nlwidgets.{name}")
    title = f"nl.{name}" if is_public else name.partition(":")[2]
    parts = [f"### {title}"]
    is_made_by_users = is_public and thing not in (nl.Fit, nl.Flag, nl.InputError, nl.FitWarning)
    if is_made_by_users:
        parts.append(_call(title, thing))
    parts.append(_described(thing, lists_options=thing is nl.fit))
    if inspect.isclass(thing):
        parts += _members(thing)
    return "\n\n".join(parts)


def on_page_markdown(markdown: str, **_: Any) -> str:
    named = " ".join(MARKER.findall(markdown)).split()
    if not named:
        return markdown
    others = [name for name in nl.__all__ if name not in named and callable(getattr(nl, name))]
    return MARKER.sub(
        lambda found: "\n\n".join(map(entry, others if found[1] == "others" else found[1].split())),
        markdown,
    )
