"""The traits by which code reads and changes a `CurveFitter`."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NoReturn

from traitlets import Any as AnyTrait

from nlwidgets.errors import InputError


class _Mirror(AnyTrait):
    def get(self, fitter: Any, cls: Any = None) -> Any:
        fitter._catch_up()
        return super().get(fitter, cls)


class Setting(_Mirror):
    """Mirrors the state. Assigning to it is an edit, which the next drawing shows."""

    def __set__(self, fitter: Any, value: Any) -> None:
        with fitter.bench.reporting():
            getattr(fitter, f"_assign_{self.name}")(value)
        fitter._picture.update()


class CopiedSetting(Setting):
    """What is read is a copy, so that changing it cannot make the trait untrue."""

    def get(self, fitter: Any, cls: Any = None) -> Any:
        return deepcopy(super().get(fitter, cls))


class _Starts(dict[str, float]):
    """Setting an item moves the handles."""

    def __init__(self, values: Mapping[str, float], move: Callable[[Any], Mapping]) -> None:
        super().__init__(values)
        self._move = move

    def update(self, *mappings: Any, **values: Any) -> None:
        if given := dict(*mappings, **values):
            super().update(self._move(given))

    def __setitem__(self, name: str, value: float) -> None:
        self.update({name: value})

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError("Every free parameter has a start. Assign `{}` to guess them again.")

    __delitem__ = pop = popitem = clear = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, float]]]:
        """A copy is a plain dict, with no tie to the widget."""
        return dict, (dict(self),)


class StartSetting(Setting):
    def get(self, fitter: Any, cls: Any = None) -> Any:
        def move(values: Any) -> Any:
            fitter.start = values
            return fitter.start

        return _Starts(super().get(fitter, cls) or {}, move)


class Result(_Mirror):
    """Reading it waits for any fits that a change from code has set going."""

    read_only = True

    def get(self, fitter: Any, cls: Any = None) -> Any:
        fitter._finish_fits()
        return super().get(fitter, cls)
