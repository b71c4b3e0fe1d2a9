"""How a loess fit prints."""

from dataclasses import dataclass
from html import escape
from textwrap import fill


@dataclass(frozen=True, repr=False)
class SmoothSummary:
    title: str
    facts: dict[str, str]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = [f"  {label:<{width}}  {value}" for label, value in self.facts.items()]
        return "\n".join([self.title, *facts, *(fill(note, 88) for note in self.notes)])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th style="text-align:left">{escape(label)}</th>'
            f'<td style="text-align:left">{escape(value)}</td></tr>'
            for label, value in self.facts.items()
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f'<table style="margin-left:0">{rows}</table>{notes}</div>'
        )
