"""A MkDocs hook that turns LaTeX between lines of `$$` into MathML, which browsers draw unaided."""

import re
from typing import Any

from latex2mathml.converter import convert

EQUATION = re.compile(r"^\$\$\n(.*?)\n\$\$$", re.MULTILINE | re.DOTALL)


def _typeset(found: re.Match[str]) -> str:
    # The converter leaves no space between a logarithm and its argument.
    mathml = convert(found[1].replace(r"\log ", r"\log \, "), display="block")
    if "\\" in mathml:
        raise ValueError(f"This equation has a command that cannot be typeset: {found[1]}")
    return f'<div class="equation">{mathml}</div>'


def on_page_markdown(markdown: str, **_: Any) -> str:
    return EQUATION.sub(_typeset, markdown)
