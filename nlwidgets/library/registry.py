"""`nl.models`: the library, by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from nlwidgets.errors import InputError, did_you_mean, listing
from nlwidgets.library.entry import Entry
from nlwidgets.library.model import Model

#: Each family, which is also its file in `catalogue`, and its heading.
FAMILIES = {
    "exponential": "Exponential",
    "sigmoid": "Sigmoid",
    "photosynthesis": "Photosynthesis",
    "temperature": "Temperature",
    "bell": "Bell-shaped",
    "other": "Power laws and hyperbolas",
    "figure3": "A hyperbola, step by step",
    "segmented": "Segmented and plateau",
    "dose_response": "Dose-response",
    "enzyme": "Enzyme kinetics and binding",
    "pharmacokinetic": "Pharmacokinetics and decay",
    "peak": "Peaks",
    "periodic": "Periodic",
    "yield_density": "Yield and density",
    "soil_water": "Soil water",
    "polynomial": "Polynomials",
}


class UnknownModel(InputError, KeyError):
    """The library has no model of this name."""

    __str__ = InputError.__str__


@cache
def _entries() -> dict[str, Entry]:
    return {
        name: (name, formula, fields | {"family": family})
        for family in FAMILIES
        for name, formula, fields in import_module(f"nlwidgets.library.catalogue.{family}").ENTRIES
    }


@cache
def _built(name: str) -> Model:
    _, formula, fields = _entries()[name]
    return Model(name, formula, **fields)


def words_in(text: str) -> list[str]:
    return re.findall(r"\d+\.\d+|[^\W_]+", text.casefold())


@cache
def _search_words(name: str) -> tuple[list[str], list[str]]:
    """The words that name a model, and those that describe it."""
    fields = _entries()[name][2]
    keys = ("family", "shapes", "note", "elsewhere", "reference", "equation")
    described = [FAMILIES[fields["family"]], *(fields.get(key, "") for key in keys)]
    described += [*fields.get("meanings", {}).values(), "eq equation" * ("equation" in fields)]
    return words_in(f"{name} {fields['title']}"), words_in(" ".join(described))


def has_all(wanted: Iterable[str], words: list[str]) -> bool:
    """Words match by their beginnings, and numbers in full: 2.1 is not 2.11."""
    return all(
        part in words if "." in part else any(word.startswith(part) for word in words)
        for part in wanted
    )


class Library(Mapping[str, Model]):
    """Models by name. It prints as a table, and `search` narrows it."""

    def __init__(self, names: Iterable[str] | None = None) -> None:
        self._chosen = None if names is None else dict.fromkeys(names)

    @property
    def _names(self) -> Mapping[str, object]:
        return _entries() if self._chosen is None else self._chosen

    def __getitem__(self, name: str) -> Model:
        if name not in self:
            advice = did_you_mean(name, self) or " `nl.models.search(...)` finds models by keyword."
            raise UnknownModel(f"There is no model named `{name}`.{advice}")
        return _built(name)

    def get(self, name: str, default: Any = None) -> Any:
        """With no search for the name that was meant."""
        return _built(name) if name in self else default

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @property
    def families(self) -> dict[str, list[str]]:
        """The names of the models in each family."""
        grouped: dict[str, list[str]] = {}
        for name in self:
            grouped.setdefault(_entries()[name][2]["family"], []).append(name)
        return grouped

    def family(self, name: str) -> Library:
        """The models of one family."""
        families = self.families
        if not isinstance(name, str) or name not in families:
            advice = did_you_mean(name, families) or f" Choose from {listing(families, 20)}."
            raise InputError(f"There is no family of models named `{name}`.{advice}")
        return Library(families[name])

    def search(self, text: str) -> Library:
        """The models that match every word, by name, shape, family, meaning, source or number.

        Those that match by name come first.
        """
        wanted = words_in(str(text))
        words = {name: _search_words(name) for name in self}
        found = [name for name, (own, more) in words.items() if has_all(wanted, own + more)]
        exact = "_".join(wanted)
        return Library(sorted(found, key=lambda n: (n != exact, not has_all(wanted, words[n][0]))))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        from nlwidgets.library.display import table_text

        return table_text(self.values())

    def _repr_html_(self) -> str:
        from nlwidgets.library.display import table_html

        return table_html(self.values())


models = Library()
