"""The user's starts, fixed values and bounds, checked and matched to the coefficients."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nlwidgets.arrays import Array
from nlwidgets.engine.lsq.bounds import Limits, Range
from nlwidgets.engine.problem.coefficients import Layout
from nlwidgets.engine.problem.domain import as_conditions
from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError, match_or_all
from nlwidgets.library.curve import Curve
from nlwidgets.spec import FitSpec


class Settings:
    """Reads the three mappings of a spec. With dates as x, a value may be a date too."""

    def __init__(self, spec: FitSpec, curve: Curve, origin: pd.Timestamp | None) -> None:
        self._origin = origin
        self.start = {
            name: self._number(f"The start of `{name}`", value)
            for name, value in spec.start.items()
        }
        for name, default in curve.constants.items():
            if default is None and name not in spec.fixed:
                meaning = f" ({curve.meanings[name]})" if name in curve.meanings else ""
                raise InputError(
                    f"`{name}`{meaning} is a constant of your experiment. Give its value with "
                    f'fixed={{"{name}": ...}}, or estimate it with fixed={{"{name}": None}}.'
                )
        self.fixed = {
            name: self._number(f"The fixed value of `{name}`", value)
            for name, value in {**curve.constants, **spec.fixed}.items()
            if value is not None
        }
        if not spec.search:
            guesses = {n: v for n, v in curve.guesses.items() if n not in self.fixed}
            self.start = guesses | self.start
        self.bounds = {name: self._range(name, pair) for name, pair in spec.bounds.items()}
        for name, value in self.fixed.items():
            lower, upper = self.bounds.get(name, (value, value))
            if not lower <= value <= upper:
                raise InputError(f"`{name}` is fixed at {value:g}, which is outside its bounds.")

    def _number(self, what: str, value: Any, endless: bool = False) -> float:
        if self._origin is not None and isinstance(value, str | datetime.date | np.datetime64):
            date = pd.to_datetime(value, format="ISO8601", errors="coerce")
            date = date if date.tzinfo else date.tz_localize(self._origin.tzinfo)
            if date is not pd.NaT:
                return float((date - self._origin) / pd.Timedelta(days=1))
        if not isinstance(value, Real) or math.isnan(value) or (math.isinf(value) and not endless):
            raise InputError(f"{what} must be a finite number, not {value!r}.")
        return float(value)

    def _range(self, name: str, pair: Any) -> Range:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(
                f"The bounds of `{name}` must be a pair, such as (0, None), not {pair!r}."
            )
        lower, upper = (
            end if value is None else self._number(f"A bound of `{name}`", value, endless=True)
            for value, end in zip(pair, (-math.inf, math.inf), strict=True)
        )
        if lower >= upper:
            advice = " To hold it at one value, use `fixed`." if lower == upper else ""
            raise InputError(f"The lower bound of `{name}` must be below its upper one.{advice}")
        return lower, upper

    def _by_coefficient(self, given: Mapping[str, Any], layout: Layout) -> dict[int, Any]:
        """The entries that name one group's coefficient."""
        grouped = [n for n in given if bare(n) != n and bare(n) in layout.parameters]
        position = {name: at for at, name in enumerate(layout.names)} if grouped else {}
        for name in grouped:
            if name not in position:
                own = [c.label for c in layout.coefficients if c.parameter == bare(name)]
                advice = match_or_all(name, own)
                raise InputError(f"The model has no coefficient `{name}`.{advice}")
        return {position[name]: given[name] for name in grouped}

    def coefficient_limits(self, layout: Layout, shared: Limits) -> Limits:
        if not layout.grouped:
            self._by_coefficient(self.bounds | self.fixed, layout)
            return shared
        limits, conditions = shared.select(layout.owners), list(shared.conditions)
        for name in sorted(layout.additive):
            at = layout.parameters.index(name)
            conditions += as_conditions(shared, at, name)
            own = layout.owners == at
            limits.lower[own], limits.upper[own] = -np.inf, np.inf
            limits.strict_lower[own] = limits.strict_upper[own] = False
        ranges = self._by_coefficient(self.bounds, layout)
        ranges |= {at: (v, v) for at, v in self._by_coefficient(self.fixed, layout).items()}
        for at, (lower, upper) in ranges.items():
            if lower > limits.upper[at] or upper < limits.lower[at]:
                raise InputError(
                    f"`{layout.names[at]}` must lie between {limits.lower[at]:g} and "
                    f"{limits.upper[at]:g}, which its own bounds or fixed value rule out."
                )
            limits.strict_lower[at] &= lower <= limits.lower[at] and lower < upper
            limits.strict_upper[at] &= upper >= limits.upper[at] and lower < upper
            limits.lower[at] = max(lower, limits.lower[at])
            limits.upper[at] = min(upper, limits.upper[at])
        return replace(limits, conditions=tuple(conditions))

    def coefficient_start(self, layout: Layout) -> Array:
        """NaN where the user gave none."""
        start = np.array([[self.start.get(name, np.nan) for name in layout.parameters]])
        if layout.grouped:
            start = np.where(np.isnan(start[:, layout.owners]), np.nan, layout.spread(start))
        for at, value in self._by_coefficient(self.start, layout).items():
            start[0, at] = value
        return start[0]
