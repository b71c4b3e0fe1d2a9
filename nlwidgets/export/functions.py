"""A Python function in a cell: by the name that the notebook has for it, and never by its code."""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from nlwidgets.errors import FitWarning, InputError
from nlwidgets.export.literals import Code, call, comment, statement
from nlwidgets.export.notebook import is_usable, variables
from nlwidgets.export.showing import running_shell
from nlwidgets.library.function_model import FunctionModel, digest_of, has_changed
from nlwidgets.library.model import Model


def check_function(function: Any, expected: str) -> bool:
    """Whether a `function` still has the digest that an exported cell `expected`. Warns if not."""
    if has_changed(str(expected), digest_of(function)):
        name = getattr(function, "__name__", "<lambda>")
        warnings.warn(
            f"The function{f' `{name}`' * name.isidentifier()}, or a value that it uses, has "
            "changed since this cell was exported. The results are those of the new one.",
            FitWarning,
            stacklevel=2,
        )
        return False
    return True


@dataclass(frozen=True)
class Reference:
    """An expression that gives the function, and a line that must come before it, if any."""

    code: Code
    line: str = ""


def _variable(value: Any) -> str | None:
    names = [n for n, one in variables().items() if one is value and is_usable(n) and n[0] != "_"]
    own = getattr(value, "__name__", None)
    return own if own in names else next(iter(names), None)


def _reference(model: FunctionModel) -> Reference:
    given, has_notebook = model.given, running_shell() is not None
    name, home = getattr(given, "__name__", ""), getattr(given, "__module__", None) or "__main__"
    module = sys.modules.get(home)
    is_installed = "-packages" in (getattr(module, "__file__", None) or "")
    if variable := _variable(given):
        return Reference(Code(variable))
    if isinstance(given, MethodType) and (variable := _variable(given.__self__)):
        return Reference(Code(f"{variable}.{name}"))
    is_importable = home != "__main__" and getattr(module, name, None) is given
    if is_importable and (has_notebook or is_installed):
        return Reference(Code(f"{home}.{name}"), f"import {home}")
    if is_usable(name) and name in variables():
        if digest_of(variables()[name]) == model.digest:  # Its cell was only run again.
            return Reference(Code(name))
        raise InputError(
            f"The function `{name}` has changed since this fit was made, so a cell that calls it "
            "would give other results. Fit the new function, or put the old one back."
        )
    if not has_notebook and is_usable(name) and not isinstance(given, MethodType):
        return Reference(Code(name))
    what = f"`{model.name}`"
    if isinstance(given, FunctionType) and not name.isidentifier():
        what = "this `lambda`"
    raise InputError(
        f"A cell calls a function by its name in the notebook, and {what} has none there. Define "
        "it with `def` in a cell, or assign it to a variable, and fit that."
    )


class References:
    """To the functions among some models. Unless they are `needed`, a placeholder will do."""

    def __init__(self, models: Iterable[Model], needed: bool = True) -> None:
        self._found: dict[Model, Reference] = {}
        self.checks: list[str] = []
        for model in dict.fromkeys(one for one in models if isinstance(one, FunctionModel)):
            try:
                self._found[model] = found = _reference(model)
                self.checks.append(
                    statement("", call("nl.check_function", found.code, model.digest))
                )
            except InputError:
                if needed:
                    raise
                note = comment("`your_function` stands for the Python function that was fitted.")
                self._found[model] = Reference(Code("your_function"), note)

    def __getitem__(self, model: Model) -> Code:
        return self._found[model].code

    @property
    def codes(self) -> list[Code]:
        return [one.code for one in self._found.values()]

    @property
    def names(self) -> list[str]:
        """The notebook's names that a cell must leave alone."""
        return [str(code).partition(".")[0] for code in self.codes]

    @property
    def lines(self) -> list[str]:
        """What must be imported, or defined by the user, before the cell can run."""
        return [
            one.line or comment(f"This needs `{one.code}`, so run the cell that defines it first.")
            for one in self._found.values()
        ]
