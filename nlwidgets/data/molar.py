"""Molar concentrations: their units in a header or after a number, such as `3 nM`."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from nlwidgets.arrays import Array
from nlwidgets.data.numerals import readings

#: Each unit's power of ten.
UNITS = {"M": 0, "mM": -3, "µM": -6, "nM": -9, "pM": -12, "fM": -15}

# `mm` is a length, and `m` too. The smaller units are often written in lower case.
_UNIT = r"(?:[fpnuµμm]?(?:M|mol/[lL])|[pnuµμ]m)"
_IN_HEADER = re.compile(rf"(?<=[\W_])({_UNIT})(?![^\W_]|/)")
_AFTER_NUMBER = re.compile(rf"(.*[\d.,]) ?({_UNIT})")
_OTHER_UNIT = re.compile(r"[/%]|[(\[].*[)\]]$|(?<![a-z])([mnkuµμ]?g|pp[mb]|gy|iu)(?![a-z])", re.I)
#: Doses with no stated unit are taken to be molar if none is above this.
_HIGHEST_MOLAR = 0.01


def standard(unit: str) -> str | None:
    """The spelling in `UNITS` of one such as `uM` or `nmol/L`."""
    if not re.fullmatch(_UNIT, unit):
        return None
    prefix = unit.removesuffix("mol/l").removesuffix("mol/L") if "/" in unit else unit[:-1]
    return re.sub("[uμ]", "µ", prefix) + "M"


def named_in(header: str) -> str | None:
    return next(map(standard, _IN_HEADER.findall(header)[::-1]), None)


def unit_of(header: str, doses: Array) -> str | None:
    """The unit that the header names; or if it names none, M for doses small enough to be so."""
    if named := named_in(header):
        return named
    is_bare = not _OTHER_UNIT.search(header) or re.fullmatch(r"(log\w* ?)?\[\w{4,}\]", header)
    return "M" if is_bare and len(doses) and 0 < doses.max() <= _HIGHEST_MOLAR else None


def split(text: str) -> tuple[str, str | None]:
    """The number and the unit of a text such as `3 nM`."""
    found = _AFTER_NUMBER.fullmatch(text)
    return (found[1], standard(found[2])) if found else (text, None)


def are_concentrations(cells: Collection[Any]) -> bool:
    """Whether each is zero or a number with a molar unit. `12M` and `450 nm` are other things."""
    units = set()
    for cell in cells:
        number, unit = split(cell) if isinstance(cell, str) else (cell, None)
        is_dose = unit and readings(number).is_number and not cell.endswith("m")
        if not is_dose and readings(cell).point != 0:
            return False
        units.add(unit)
    return bool(units - {None, "M"})


def converted(value: float, unit: str, to: str) -> float:
    """In decimal, so that 3 nM is exactly the 3e-9 that would have been typed."""
    return float(Decimal(repr(value)).scaleb(UNITS[unit] - UNITS[to]))


def handiest(value: float, unit: str) -> str:
    """The unit in which a concentration is between 1 and 1000, as far as there is one."""
    return next((to for to in UNITS if abs(converted(value, unit, to)) >= 0.99995), "fM")
