"""Models as text and HTML. Colours are inherited from the page, so both themes work."""

from collections.abc import Collection
from html import escape

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import counted
from nlwidgets.formula.mathml import NOT_TEX
from nlwidgets.formula.text import number_text
from nlwidgets.library.entry import PAPER
from nlwidgets.library.model import Model

_NO_MATCH = "No model matches. Try fewer words, or a shape such as “sigmoid” or “peak”."
_HOW_TO_SEARCH = 'Narrow the list with nl.models.search("..."), or open one with nl.models["..."].'
_CELL = 'style="text-align:left;vertical-align:middle;padding:0.2em 0.6em"'
_ACCENT = "color:var(--jp-brand-color1,#1f6fc5)"


def thumbnail(model: Model, width: int = 96, height: int = 48) -> str:
    """The example curve as an `<svg>` in the current colour; empty if there is no example.

    Any further predictor is at 1.
    """
    values = model.example_values
    if not set(values).issuperset(model.names):
        return ""
    spacing = np.geomspace if model.x_scale == "log" else np.linspace
    x = spacing(model.x_range[0], model.x_range[1], width // 2 + 1)
    others = [np.ones_like(x)] * (len(model.predictors) - 1)
    y = model(np.array([x, *others]) if others else x, **values)
    return sparkline(y, model.name, width, height)


def sparkline(y: Array, name: str, width: int = 96, height: int = 48) -> str:
    shown = np.isfinite(y)
    if not shown.any():
        return ""
    across = np.linspace(4, width - 2, len(y))[shown]
    down = np.interp(y[shown], [y[shown].min(), y[shown].max()], [height - 5, 3])
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="Shape of {escape(name)}" '
        f'fill="none" stroke="currentColor"><path d="M1,0V{height - 1}H{width}" opacity="0.3"/>'
        f'<polyline points="{points}" stroke-width="2" stroke-linejoin="round"/></svg>'
    )


def parameter_meanings(model: Model) -> dict[str, str]:
    """What each name means, and how it is held if it is a constant."""
    meanings = {name: model.meanings.get(name, "") for name in model.names}
    for name, value in model.constants.items():
        held = "you must give it" if value is None else f"held at {number_text(value)}"
        meanings[name] = f"{meanings[name]} ({held})".strip()
    return meanings


def facts(model: Model) -> dict[str, str]:
    """Labelled lines about the model, for those that it has."""
    number = f"Eq. {model.equation} of {PAPER}" if model.equation else ""
    if number and model.reconstructed:
        number += ", reconstructed from their description; their parameters may differ"
    conversion = ", ".join(f"{name} = {text}" for name, text in model.conversion.items())
    lines = {
        "Limits": ", ".join(model.domain),
        "Note": model.note,
        "Variant of": f"{model.variant_of}, with {conversion}" if model.variant_of else "",
        "Number": number,
        "Source": "" if number and model.reference == PAPER else model.reference,
        "Elsewhere": model.elsewhere,
    }
    return {label: text for label, text in lines.items() if text}


def model_text(model: Model) -> str:
    meanings = parameter_meanings(model)
    width = max(map(len, meanings), default=0)
    return "\n".join(
        [
            f"{model.name}: {model.title}" if model.title else model.name,
            f"  y = {model.formula}",
            *(f"  {name:<{width}}  {text}".rstrip() for name, text in meanings.items()),
            *(f"  {label}: {text}" for label, text in facts(model).items()),
        ]
    )


def _row(*cells: str, tag: str = "td") -> str:
    return f"<tr>{''.join(f'<{tag} {_CELL}>{cell}</{tag}>' for cell in cells)}</tr>"


def model_html(model: Model) -> str:
    rows = "".join(
        _row(f"<code>{escape(name)}</code>", escape(text))
        for name, text in parameter_meanings(model).items()
    )
    lines = "".join(
        f"<div><b>{label}:</b> {escape(text)}</div>" for label, text in facts(model).items()
    )
    return (
        f'<div class="{NOT_TEX}" style="display:grid;gap:0.7em;max-width:52em">'
        f"<div><b>{escape(model.title)}</b> <code>{escape(model.name)}</code></div>"
        f'<div style="font-size:1.2em;overflow-x:auto;padding:0.2em 0">'
        f"{model.typeset()}</div>"
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:center">'
        f'<span style="{_ACCENT}">{thumbnail(model, 200, 110)}</span>'
        f'<table style="margin:0;width:auto;color:inherit">{rows}</table></div>'
        f"<div>{lines}</div></div>"
    )


def _number(model: Model) -> str:
    return (model.equation or "") + "*" * model.reconstructed


def _footer(models: Collection[Model]) -> list[str]:
    lines = [f"{counted(len(models), 'model')}. {_HOW_TO_SEARCH}"]
    if any(model.equation for model in models):
        lines.append(f"Eq. is the number in {PAPER}; * marks a formula inferred from their words.")
    return lines


def table_text(models: Collection[Model]) -> str:
    if not models:
        return _NO_MATCH
    rows = [("name", "family", "Eq.", "formula")]
    rows += [(model.name, model.family, _number(model), model.formula) for model in models]
    name, family, number = (max(len(row[column]) for row in rows) for column in range(3))
    lines = [f"{a:<{name}}  {b:<{family}}  {c:<{number}}  {d}" for a, b, c, d in rows]
    return "\n".join([*lines, "", *_footer(models)])


def table_html(models: Collection[Model]) -> str:
    if not models:
        return f"<p>{_NO_MATCH}</p>"
    rows = "".join(
        _row(
            f'<span style="{_ACCENT}">{thumbnail(model, 64, 32)}</span>',
            f"<b>{escape(model.name)}</b><br>{escape(model.title)}",
            escape(model.family),
            _number(model),
            f"<code>{escape(model.formula)}</code>",
        )
        for model in models
    )
    head = _row("shape", "name", "family", "Eq.", "formula", tag="th")
    return (
        '<div style="max-height:32em;overflow:auto"><table style="color:inherit">'
        f"<thead>{head}</thead><tbody>{rows}</tbody></table></div>"
        f"<p>{'<br>'.join(map(escape, _footer(models)))}</p>"
    )
