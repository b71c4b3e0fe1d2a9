"""Results that print as text and as HTML. Every text is escaped here, and nowhere else.

The HTML has no style sheet and sets no colour for text, so it follows the notebook's theme.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from numbers import Real
from typing import Any

import pandas as pd

from nlwidgets.digits import readable
from nlwidgets.formula.mathml import NOT_TEX

MOST_ROWS = 60
_WIDTH = 96
_RULE = "1px solid rgba(128,128,128,.4)"
_TONES = {"warning": "214,130,0", "good": "0,158,115", "notice": "128,128,128"}

number = partial(readable, plain=True)


def p_text(p: float) -> str:
    return "<0.0001" if p < 1e-4 else number(p, 2)


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return number(value) if is_number else " ".join(str(value).splitlines())


def _marked(text: str) -> str:
    """Backticks become code."""
    code = '<code style="background:none;padding:0;color:inherit;font-size:95%">\\1</code>'
    return re.sub(r"`([^`]+)`", code, escape(text))


@dataclass(frozen=True)
class Paragraph:
    text: str
    #: "warning", "good" or "notice" set it apart; "quiet" is small print.
    tone: str = ""

    def as_text(self) -> str:
        first = "! " if self.tone == "warning" else ""
        return textwrap.fill(
            self.text, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first)
        )

    def as_html(self) -> str:
        style = "opacity:.75;font-size:92%" if self.tone == "quiet" else ""
        if rgb := _TONES.get(self.tone):
            style = f"border-left:4px solid rgb({rgb});background:rgba({rgb},.12);padding:.4em .7em"
        return f'<div style="margin:.5em 0;{style}">{_marked(self.text)}</div>'


@dataclass(frozen=True)
class Facts:
    """Labelled lines."""

    lines: dict[str, str]

    def as_text(self) -> str:
        width = max(map(len, self.lines)) + 2
        return "\n".join(
            textwrap.fill(
                text, _WIDTH, initial_indent=label.ljust(width), subsequent_indent=" " * width
            )
            for label, text in self.lines.items()
        )

    def as_html(self) -> str:
        cells = "".join(
            f'<div style="opacity:.75">{escape(label)}</div><div>{_marked(text)}</div>'
            for label, text in self.lines.items()
        )
        style = "display:grid;grid-template-columns:max-content 1fr;gap:.15em 1.2em;margin:.6em 0"
        return f'<div style="{style}">{cells}</div>'


@dataclass(frozen=True, eq=False)
class Grid:
    """A table. `words` names the columns of prose, and `whole` where a long table is in full."""

    frame: pd.DataFrame
    words: Sequence[str] = ()
    whole: str = ""
    #: A sentence under each row, and the tone that marks the row.
    remarks: Sequence[Paragraph] = ()
    every_row: bool = False

    @property
    def _length(self) -> int:
        return len(self.frame) if self.every_row else min(len(self.frame), MOST_ROWS)

    @property
    def _rows(self) -> list[list[str]]:
        frame = self.frame.iloc[: self._length]
        corner = ", ".join(str(name) for name in frame.index.names if name is not None)
        body = [list(map(_cell, row)) for row in frame.itertuples(name=None)]
        return [[corner, *map(str, frame.columns)], *body]

    @property
    def _left(self) -> list[bool]:
        return [True, *(name in self.words for name in self.frame.columns)]

    @property
    def _remarks(self) -> list[Paragraph]:
        """With a blank one for the header."""
        return [Paragraph(""), *(self.remarks or [Paragraph("")] * self._length)]

    @property
    def _rest(self) -> list[Paragraph]:
        more = len(self.frame) - self._length
        where = f": see `{self.whole}`" if self.whole else ""
        return [Paragraph(f"And {more:,} more{where}.", "quiet")] if more > 0 else []

    def as_text(self) -> str:
        rows, lefts, lines = self._rows, self._left, []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row, remark in zip(rows, self._remarks, strict=False):
            cells = zip(row, widths, lefts, strict=True)
            lines.append(
                "  ".join(c.ljust(w) if left else c.rjust(w) for c, w, left in cells).rstrip()
            )
            lines += textwrap.wrap(
                remark.text, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 4
            )
        return "\n".join([*lines, *(rest.as_text() for rest in self._rest)])

    def as_html(self) -> str:
        lefts = self._left

        def line(row: list[str], remark: Paragraph, tag: str) -> str:
            plain, rule = "padding:.25em .7em;border:0;max-width:none", f"border-bottom:{_RULE}"
            cells = "".join(
                f'<{tag} style="text-align:{"left" if left else "right"};vertical-align:top;'
                f"white-space:{'normal' if left and len(cell) > 36 else 'nowrap'};"
                f'{plain};{"" if remark.text else rule}">'
                f"{_marked(cell) if left and at else escape(cell)}</{tag}>"
                for at, (cell, left) in enumerate(zip(row, lefts, strict=True))
            )
            under = (
                f'<td colspan="{len(row)}" style="text-align:left;white-space:normal;opacity:.8;'
                f'{plain};padding:0 .7em .3em 2em;{rule}">{_marked(remark.text)}</td>'
            )
            tint = f"rgba({_TONES[remark.tone]},.14)" if remark.tone in _TONES else "none"
            parts = [cells, under] if remark.text else [cells]
            return "".join(f'<tr style="background:{tint}">{part}</tr>' for part in parts)

        each = enumerate(zip(self._rows, self._remarks, strict=False))
        head, *body = (line(row, remark, "td" if at else "th") for at, (row, remark) in each)
        style = "border-collapse:collapse;margin:.5em 0;color:inherit;font-size:inherit"
        return (
            f'<div style="overflow-x:auto"><table style="{style};table-layout:auto;'
            f'font-variant-numeric:tabular-nums"><thead style="border:0">{head}</thead>'
            f"<tbody>{''.join(body)}</tbody></table></div>"
            + "".join(rest.as_html() for rest in self._rest)
        )


Block = Paragraph | Facts | Grid


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    title: str
    blocks: Sequence[Block]

    def __repr__(self) -> str:
        parts, before = [self.title], None
        for block in self.blocks:
            run_on = isinstance(block, Paragraph) and getattr(before, "tone", None) == block.tone
            parts.append(("\n" if run_on else "\n\n") + block.as_text())
            before = block
        return "".join(parts).strip("\n")

    def __contains__(self, text: str) -> bool:
        return " ".join(text.split()) in " ".join(repr(self).split())

    def _repr_html_(self) -> str:
        title = f'<div style="font-weight:600;font-size:110%">{escape(self.title)}</div>'
        return (
            f'<div class="nl-document {NOT_TEX}" style="max-width:64em;'
            f'line-height:1.45">{title * bool(self.title)}'
            f"{''.join(block.as_html() for block in self.blocks)}</div>"
        )


class Printable:
    """Shows as the `Document` that it makes."""

    def document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.document())

    def _repr_html_(self) -> str:
        return self.document()._repr_html_()
