"""The types of the public arguments, and the options that the fitting functions share."""

from __future__ import annotations

import datetime
import inspect
import textwrap
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, Protocol, TypedDict, TypeVar

import numpy as np
import pandas as pd

from nlwidgets.library.model import Model
from nlwidgets.spec import Binomial, Correlation, FitSpec, Random
from nlwidgets.variance import Variance

Function = TypeVar("Function", bound=Callable[..., Any])


class Frame(Protocol):
    """A table of pandas, Polars, PyArrow or the like."""

    @property
    def columns(self) -> Any: ...


Data = Frame | Mapping[Any, Any] | pd.Series | np.ndarray | Sequence[Any]
Column = Hashable
#: One column, several, or the columns of each series.
Responses = Column | Sequence[Column] | Mapping[Any, Column | Sequence[Column]]
ModelLike = str | Model | Callable[..., Any]
Date = str | datetime.date | np.datetime64
#: Where x holds dates, so may a value of it.
Value = float | Date
Seed = int | np.random.Generator | None


class SharedOptions(TypedDict, total=False):
    """Those that mean the same for every model, and so suit `nl.suggest`."""

    fixed: Mapping[str, Value | None] | None
    exclude: Hashable | Iterable[Hashable] | None
    exclude_rows: int | Iterable[int] | None
    weights: Column | None
    sd: Column | float | None
    known_sd: bool
    sd_x: Column | float | None
    detection_limit: Column | float | None
    by: Column | Sequence[Column] | Mapping[str, str] | None
    variance: Variance | None
    correlation: Correlation | None
    search: bool
    seed: int
    effort: int
    origin: Date | None
    order: Column | None


class SpecOptions(SharedOptions, total=False):
    """The options of a `FitSpec`, as a user may give them."""

    start: Mapping[str, Value] | Sequence[float] | None
    bounds: Mapping[str, tuple[Value | None, Value | None]] | tuple[Any, Any] | None
    family: str | Binomial
    quasi: bool
    loss: str
    random: Random | None
    keep_start: bool
    models: ModelLike | Iterable[ModelLike] | None
    name: str | None


class FitOptions(SpecOptions, total=False):
    x: Column | Sequence[Column] | None
    y: Responses | None


_DESCRIPTIONS = {
    "x": "the predictor's column, or a function's list of them, for a model given apart from them.",
    "y": "the response's column; or several to stack, as a list or as a dict of each series' own.",
    "start": 'starting values, by parameter ("K") or by one group\'s coefficient ("Vm[treated]").',
    "fixed": 'values to hold, by name. {"tref": None} frees a model\'s constant.',
    "bounds": "(lower, upper) by name. A bound of None is no bound.",
    "exclude": 'index labels of the rows to leave out, or cells such as (3, "rep2") of several y.',
    "exclude_rows": "positions of the rows to leave out.",
    "weights": 'inverse variances, as a column or an expression of columns such as "1/conc".',
    "sd": "a column of standard deviations, or one for all rows, in place of `weights`.",
    "known_sd": "True if `sd` is not to be rescaled by the residuals.",
    "sd_x": "the SDs of x, given as `sd` is, if x has errors too.",
    "detection_limit": "what ND or BLQ in the response lies below: a number or a column.",
    "by": 'groups: "state", "a*b" or "a + b" for every parameter, or a dict with one for each.',
    "variance": "nl.Power, nl.Exponential, nl.ConstPower or nl.PerGroup.",
    "correlation": "nl.AR1, nl.CAR1 or nl.CompoundSymmetry.",
    "family": '"normal", "poisson", "negative_binomial", "gamma" or nl.Binomial.',
    "quasi": "True allows for overdispersion in the Poisson and binomial families.",
    "loss": '"squares", or for a robust fit "huber", "bisquare" or "absolute".',
    "random": "random effects, as nl.Random.",
    "search": "False goes downhill from the start and nowhere else.",
    "keep_start": "True searches, but keeps the start's optimum if it is sound.",
    "seed": "of the search's random draws, a whole number from 0 up.",
    "effort": "from 1 to 64: how many times longer than usual the search may go on.",
    "origin": "the date that is day 0.",
    "order": "the column that orders the rows, if not x.",
    "models": "your own models that the formula calls.",
    "name": "what tables call the fit.",
}
_DEFAULTS = {one.name: one.default for one in fields(FitSpec) if one.default not in (MISSING, ())}


def lists_options(options: type, default: object = MISSING) -> Callable[[Function], Function]:
    """Spell out the keys of a `TypedDict` for `help` and Shift+Tab, which do not expand `Unpack`.

    They replace the `**` parameter in the signature, and are described at the end of the
    docstring. `default` is shown in place of each option's own. Calls are not affected.
    """
    types = {name: hint.__forward_arg__ for name, hint in options.__annotations__.items()}
    names = sorted(types, key=list(_DESCRIPTIONS).index)

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        shown = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        for name in names:
            value = _DEFAULTS.get(name) if default is MISSING else default
            kind, hint = inspect.Parameter.KEYWORD_ONLY, types[name]
            shown.setdefault(name, inspect.Parameter(name, kind, default=value, annotation=hint))
        function.__signature__ = signature.replace(parameters=list(shown.values()))
        lines = textwrap.indent("\n".join(f"{n}: {_DESCRIPTIONS[n]}" for n in names), "    ")
        heading = "Options, for each of which None means the default:"
        function.__doc__ = f"{inspect.getdoc(function) or ''}\n\n{heading}\n{lines}"
        return function

    return decorate
