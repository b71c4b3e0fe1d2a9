"""A user's own models as a state holds them: as JSON text, which only names a function."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from nlwidgets.errors import InputError, listing
from nlwidgets.library.function_model import FunctionModel, has_changed
from nlwidgets.library.model import Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.signature import UNNAMED, name_of, reread
from nlwidgets.library.tracing import as_model


class Live(str):
    """The text of a function, with the function itself, which no file or page ever gets."""

    model: FunctionModel

    @classmethod
    def of(cls, model: FunctionModel) -> "Live":
        text = cls(json.dumps(model.to_json()))
        text.model = model
        return text

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) is True and getattr(other, "model", self.model) == self.model

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __repr__(self) -> str:
        """Results are filed under it, and two functions may have one text."""
        return f"{super().__repr__()}@{id(self.model.given)}"


@lru_cache(maxsize=64)
def _read(text: str) -> Any:
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"This is not a saved model: {error}") from None


def _function_in(text: str) -> str | None:
    value = _read(str(text))
    return str(value["function"]) if isinstance(value, dict) and "function" in value else None


@lru_cache(maxsize=64)
def _formula_model(text: str) -> Model:
    if name := _function_in(text):
        raise MissingFunction(name)
    return Model.from_json(_read(text))


class MissingFunction(InputError):
    def __init__(self, name: str) -> None:
        what = "a function with no name" if name == UNNAMED else f"the function `{name}`"
        super().__init__(
            f"This was saved with {what}, whose code is not saved. Define it again, and pass it "
            f"too, as in `models=[{'f' if name == UNNAMED else name}]`."
        )


def model_from(text: str) -> Model:
    return text.model if isinstance(text, Live) else _formula_model(text)


def stored(given: object) -> tuple[str, tuple[str, ...]]:
    """A `Model` or a function as a candidate holds it: its name, and its JSON if it is new."""
    model = as_model(given)
    if isinstance(model, FunctionModel):
        return model.name, (Live.of(model),)
    known = model.name in library and library[model.name] == model
    return model.name, () if known else (json.dumps(model.to_json()),)


def _revived(text: str, name: str, functions: list[Any]) -> Live:
    named = [one for one in functions if name_of(one) == name]
    if not named:
        raise MissingFunction(name)
    saved = _read(str(text))
    try:
        parameters, predictors = (
            list(map(str, saved[key])) for key in ("parameters", "predictors")
        )
        packed = list(map(str, saved.get("packed", ())))
    except (KeyError, TypeError) as error:
        raise InputError(f"This is not a saved function: it lacks {error}.") from None
    found = [
        Live.of(FunctionModel.of(reread(one, predictors, packed, parameters))) for one in named
    ]
    live = next((one for one in found if str(one) == text), found[-1])
    if list(live.model.names) != parameters:
        raise InputError(
            f"The function `{name}` has changed since this was saved. It had the parameters "
            f"{listing(parameters)}, and now has {listing(live.model.names)}."
        )
    return live


def with_functions(texts: Iterable[str], given: Iterable[Any]) -> tuple[tuple[str, ...], list[str]]:
    """Saved models, each function joined to the one that is given; and what has changed since."""
    functions = [getattr(one, "given", one) for one in given]
    functions = [one for one in functions if callable(one) and not isinstance(one, Model)]
    found, changes = list(texts), []
    for at, text in enumerate(found):
        if name := _function_in(text):
            found[at] = live = _revived(text, name, functions)
            if has_changed(str(_read(str(text)).get("digest")), live.model.digest):
                changes.append(
                    f"The function `{name}`, or a value that it uses, has changed since this was "
                    "saved, so the fits may differ."
                )
            continue
        model = model_from(text)
        for one in (one for one in functions if name_of(one) == model.name != UNNAMED):
            with suppress(InputError):
                if len(model.predictors) == 1 and as_model(one).formula != model.formula:
                    changes.append(
                        f"The function `{model.name}` has changed since this was saved. The "
                        f"fits use what it was then, `{model.formula}`."
                    )
    return tuple(found), changes
