"""A title for the live chart, which cannot set mathematics: Greek letters, powers and indices."""

import re
import unicodedata

_SIGNS = {"circ": "°", "degree": "°", "times": "×", "cdot": "·", "pm": "±", "AA": "Å", "%": "%"}
_RAISED = str.maketrans("0123456789+-()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿ")
_LOWERED = str.maketrans("0123456789+-()", "₀₁₂₃₄₅₆₇₈₉₊₋₍₎")
_DOLLAR = re.compile(r"(?<!\\)\$")


def _symbol(found: re.Match[str]) -> str:
    name = found[1]
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    try:
        return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBD', 'MD')}")
    except KeyError:
        return _SIGNS.get(name, name if name.isalpha() else " ")


def _script(found: re.Match[str]) -> str:
    return (found[2] or found[3]).translate(_RAISED if found[1] == "^" else _LOWERED)


def _plain(mathematics: str) -> str:
    text = re.sub(r"\\(math[a-z]+|text|rm|it|bf)\b ?", "", mathematics)
    text = re.sub(r"\\([A-Za-z]+|.) ?", _symbol, text)
    return re.sub("[{}]", "", re.sub(r"([_^])(?:\{([^{}]+)\}|(.))", _script, text))


def on_screen(title: str) -> str:
    """As in matplotlib, dollar signs that do not pair off are only dollar signs."""
    pieces = _DOLLAR.split(title)
    if len(pieces) % 2:
        title = "".join(_plain(piece) if at % 2 else piece for at, piece in enumerate(pieces))
    return title.replace(r"\$", "$")
