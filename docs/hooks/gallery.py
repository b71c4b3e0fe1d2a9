"""A MkDocs hook that fills the gallery page from the library, so that it cannot go stale."""

from typing import Any

from nlwidgets.library.display import model_html
from nlwidgets.library.registry import FAMILIES, models

MARKER = "<!-- gallery -->"


def gallery() -> str:
    blocks = []
    for family, names in models.families.items():
        blocks.append(f"## {FAMILIES[family]}\n\nFamily `{family}`.")
        blocks += [f"### {name}\n\n{model_html(models[name])}<br>" for name in names]
    return "\n\n".join(blocks)


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace(MARKER, gallery()) if MARKER in markdown else markdown
