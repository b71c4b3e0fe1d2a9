"""A Python function as written for `curve_fit`, and the ways in which it may want its x."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, counted
from nlwidgets.library.supervision import Supervised
from nlwidgets.progress import checkpoint

#: Arrays, one row at a time, several predictors as (rows, predictors), or pandas objects.
Form = Literal["arrays", "rows", "transposed", "pandas"]
#: How long a call may take before any has returned. Each call that overruns doubles it.
_FIRST_PATIENCE = 1.0
#: What NumPy and Python say when code for one number meets an array.
_WANTS_ONE_NUMBER = ("truth value of", "arrays can be converted", "with a sequence", "scalar")


class NoCurve(ValueError):
    """The function returned, but not a real number for each x."""


def _real(result: Any, shape: tuple[int, ...]) -> Array:
    if type(result) is np.ndarray and result.dtype == float and result.shape == shape:
        return result
    if result is None:
        raise NoCurve("it returns nothing")
    values = np.asarray(result.filled(np.nan) if np.ma.isMaskedArray(result) else result)
    if values.dtype.kind == "c":
        is_real = np.abs(values.imag) <= 1e-12 * np.abs(values.real)
        if not is_real.any():
            raise NoCurve("it returns complex numbers. Return their `.real` part or their `abs`")
        values = np.where(is_real, values.real, np.nan)
    if values.shape != shape and values.squeeze().shape != tuple(n for n in shape if n != 1):
        given = counted(int(np.prod(shape)), "value")
        raise NoCurve(f"for {given} of x it returns an array of shape {values.shape}")
    return values.astype(float).reshape(shape)


@dataclass(frozen=True)
class Attempt:
    """A call that gave a curve, though perhaps with gaps."""

    form: Form
    values: Sequence[Any]
    curve: Array
    seconds: float


@dataclass(frozen=True, eq=False)
class PythonFunction:
    function: Callable[..., Any]
    name: str
    variables: tuple[str, ...]
    parameters: tuple[str, ...]
    #: The names that are passed by position, in order. The rest are passed by keyword.
    positional: tuple[str, ...]
    #: If it takes all its predictors as its first argument: the table's names for them.
    packed: tuple[str, ...] = ()
    #: Whether only a start says how many parameters there are, as for `*params`.
    needs_count: bool = False
    guesses: Mapping[str, float] = field(default_factory=dict)
    #: Arguments among the parameters that are not estimated, with the values that they keep.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return "The function" if self.name == "custom" else f"The function `{self.name}`"

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return (*self.variables[: 1 if self.packed else None], *self.parameters)

    @cached_property
    def _callee(self) -> Callable[..., Any]:
        """`np.vectorize` would take the type of its whole result from the first row."""
        inner = self.function
        is_plain = isinstance(inner, np.vectorize) and not (inner.excluded or inner.signature)
        return inner.pyfunc if is_plain else inner  # type: ignore[attr-defined]

    def apply(self, arguments: Sequence[Any], callee: Callable[..., Any] | None = None) -> Any:
        """Call it on its predictors and then its parameters."""
        callee = callee or self._callee
        if self._names == self.positional and not self.settings:
            return callee(*arguments)
        named = {**self.settings, **dict(zip(self._names, arguments, strict=True))}
        return callee(*[named.pop(name) for name in self.positional], **named)

    def _by_rows(self, xs: Sequence[Array], values: Sequence[Any]) -> Array:
        curve, failures = np.full(len(xs[0]), np.nan), []
        for at, row in enumerate(zip(np.transpose(xs)) if self.packed else zip(*xs, strict=True)):
            try:
                result = self.apply((*row, *values))
                curve[at] = result if isinstance(result, float) else _real(result, ())
            except Exception as error:
                failures.append(error)
        if len(failures) == len(curve):
            raise failures[0]
        return curve

    def curve(self, form: Form, xs: Sequence[Array], values: Sequence[Any]) -> Array:
        """It gets copies, which it may overwrite. Whatever it raises is passed on."""
        if form == "rows":
            return self._by_rows(xs, values)
        given: list[Any]
        if not self.packed:
            given = [pd.Series(x, copy=True) if form == "pandas" else x.copy() for x in xs]
        elif form == "pandas":
            given = [pd.DataFrame(dict(zip(self.packed, xs, strict=True)))]
        else:
            given = [np.stack(xs, axis=-(form == "transposed"))]
        shape = xs[0].shape
        if type(values[0]) is np.ndarray:
            shape = np.broadcast(xs[0], *values[:31]).shape
        return _real(self.apply((*given, *values)), shape)

    def first_curve(
        self, xs: Sequence[Array], trials: Iterable[Sequence[Any]], is_trusted: bool = False
    ) -> Attempt:
        """From the first of these parameter values that gives one, in whichever form it takes.

        If the first are the user's own, they are given all the time that they need.
        """
        forms: list[Form] = ["arrays", "rows", "pandas"]
        forms[1:1] = ["transposed"] * bool(self.packed)
        errors: list[Exception] = []
        patience = _FIRST_PATIENCE
        for number, values in enumerate(trials):
            for form in forms:
                checkpoint()
                with Supervised(np.inf if is_trusted and not number else patience) as block:
                    try:
                        began = time.perf_counter()
                        curve = block.run(self.curve, form, xs, values)
                    except Exception as error:
                        errors.append(error)
                        if block.was_interrupted:
                            patience *= 2
                            break
                        continue
                if np.isfinite(curve).any():
                    return Attempt(form, values, curve, time.perf_counter() - began)
                forms = [form]
                break
        raise self._refusal(errors if len(forms) > 1 else [])

    def _refusal(self, errors: Sequence[Exception]) -> InputError:
        advice = "If it works only for some values of its parameters, give a start."
        telling = (e for e in errors if not any(words in str(e) for words in _WANTS_ONE_NUMBER))
        cause = next(telling, errors[0] if errors else None)
        if cause is None:
            reason = f"it returns no finite value for any parameters that were tried. {advice}"
        elif isinstance(cause, NoCurve):
            reason = f"{cause}."
        else:
            reason = f"it raises {type(cause).__name__}: {str(cause).rstrip('.')[:300]}."
            reason += f" {advice}" * isinstance(cause, ValueError | ArithmeticError)
            if len(self.parameters) == 1 and isinstance(cause, IndexError | TypeError):
                name = self.parameters[0]
                reason += f" If `{name}` is a list of parameters, write `*{name}` and give a start."
        refusal = InputError(f"{self.label} gives no curve: {reason}")
        refusal.__cause__ = cause
        return refusal

    def evaluate(self, variables: Mapping[str, Any], parameters: Mapping[str, Any]) -> Array:
        """With no data to go by: at this x as it stands, for one value of each parameter."""
        xs = np.broadcast_arrays(*(variables[name] for name in self.variables))
        values = [np.float64(parameters[name].item()) for name in self.parameters]
        found = self.first_curve([x.ravel() for x in xs], [values], is_trusted=True)
        return found.curve.reshape(xs[0].shape)

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        return ()
