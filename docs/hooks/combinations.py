"""A MkDocs hook that lists the options that exclude each other, from the engine's own table."""

from typing import Any

from nlwidgets.engine.problem.combinations import exclusions

MARKER = "<!-- combinations -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    rows = [
        f"| `{one}` with {other if ' ' in other else f'`{other}`'} | "
        f"{why[0].upper()}{why[1:].replace('**', '^')}. |"
        for one, other, why in exclusions()
    ]
    return markdown.replace(MARKER, "\n".join(["| Refused | Why |", "|---|---|", *rows]))
