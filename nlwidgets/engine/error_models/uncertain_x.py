"""Normal errors in x as well as in y: weighted orthogonal distance regression (Boggs et al. 1987).

A row's misfit is the least, over the true X, of (y - f(X))**2 + ((x - X)/ratio)**2, where the ratio
is the SD of x over that of y. Each X is found afresh wherever the coefficients are tried, so the
solver sees only those. With s = ratio*f'(X), the slopes at X over sqrt(1 + s**2) give the same
normal equations as the whole problem has once its X are eliminated. For a straight line this is
York's (1966) fit, and with one ratio for all rows, Deming's.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array
from nlwidgets.engine.error_models.interface import ErrorModel, Fitted, Sample
from nlwidgets.engine.error_models.row_misfit import RowMisfit, Working
from nlwidgets.engine.mean.interface import ROUNDING, MeanFunction
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.program import Values

_MOST_STEPS = 60
_STEEPEST = 1e100


class _Foot(NamedTuple):
    """A point of the curve for each row, at X = x + ratio*t, in a plane where errors are round."""

    place: Array
    t: Array
    gap: Array
    slope: Array

    @property
    def misfit(self) -> Array:
        return np.asarray(self.gap**2 + self.t**2)

    def where(self, chosen: Array, other: "_Foot") -> "_Foot":
        return _Foot(*(np.where(chosen, *pair) for pair in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class _Plane:
    """One batch's curves and points."""

    function: MeanFunction
    name: str
    variables: Values
    parameters: Values
    y: Array
    ratio: Array

    def at(self, place: Array) -> Values:
        return {**self.variables, self.name: place}

    def slope(self, place: Array) -> Array:
        slope = self.function.steepness(self.at(place), self.parameters, self.name) * self.ratio
        return np.clip(np.where(np.isnan(slope), 0.0, slope), -_STEEPEST, _STEEPEST)

    def gap(self, t: Array) -> Array:
        place = self.variables[self.name] + self.ratio * t
        return self.y - self.function.evaluate(self.at(place), self.parameters)

    def foot(self, t: Array) -> _Foot:
        x = self.variables[self.name]
        place = x + self.ratio * t
        # Far from zero, X is rounded, and t must be that of the X that was tried.
        t = (place - x) / np.where(self.ratio > 0, self.ratio, 1.0)
        return _Foot(place, t, self.gap(t), self.slope(place))

    def descended(self, foot: _Foot) -> tuple[_Foot, int]:
        """The nearest point that lies downhill, by Newton's method; and how many steps it took."""
        noise = self.function.precision * np.abs(self.y)
        length, bend = np.ones(foot.gap.shape), np.zeros(1)
        for count in range(_MOST_STEPS):
            misfit, pull, firm = foot.misfit, foot.gap * foot.slope - foot.t, 1 + foot.slope**2
            step = length * pull / np.maximum(firm - foot.gap * bend, firm / 10)
            going = step * pull > 1e-15 * misfit + noise**2
            going &= np.abs(step) * self.ratio > ROUNDING * np.abs(foot.place)
            if not going.any():
                return foot, count
            trial = self.foot(foot.t + np.where(going, step, 0.0))
            slack = noise * np.abs(foot.gap) + ROUNDING * misfit
            better = going & (trial.misfit <= misfit + slack)
            bend = np.where(better, (trial.slope - foot.slope) / step, 0.0)
            length = np.where(
                better, np.minimum(2 * length, 1), np.where(going, length / 4, length)
            )
            foot = trial.where(better, foot)
        return foot, _MOST_STEPS

    def elsewhere(self, foot: _Foot, vertical: Array) -> Array | None:
        """A t that promises better, as on a peak's other flank: the nearest on some chords."""
        least, found = foot.misfit, foot.t
        reach = np.sqrt(least)
        ends = [(k * reach, self.gap(k * reach) if k else vertical) for k in (-1, -0.5, 0, 0.5, 1)]
        for (t, gap), (next_t, next_gap) in pairwise(ends):
            across, up = next_t - t, next_gap - gap
            share = -(t * across + gap * up) / (across**2 + up**2)
            there = t + share * across
            misfit = there**2 + (gap + share * up) ** 2
            is_new = (np.abs(share - 0.5) < 0.5) & (np.abs(there - foot.t) > reach / 8)
            better = is_new & (misfit < least)
            least, found = np.where(better, misfit, least), np.where(better, there, found)
        return found if (least < foot.misfit).any() else None


@dataclass(frozen=True, eq=False)
class OrthogonalDistance(RowMisfit):
    """A mark is the SD of x over that of y."""

    name: str
    moves_x = True

    def working(
        self, function: MeanFunction, variables: Values, parameters: Values, y: Array, fitted: Array
    ) -> Working:
        plane = _Plane(function, self.name, variables, parameters, y, self.marks)
        x, vertical = np.broadcast_arrays(variables[self.name], y - fitted)
        foot, steps = plane.descended(_Foot(x, np.zeros(x.shape), vertical, plane.slope(x)))
        is_straight = steps == 1 and not function.shape.corners
        if not is_straight and (t := plane.elsewhere(foot, vertical)) is not None:
            rival = plane.descended(plane.foot(t))[0]
            foot = rival.where(rival.misfit < foot.misfit, foot)
        misfit, factor = foot.misfit, 1 / np.hypot(1, foot.slope)
        residuals = (foot.gap + foot.slope * foot.t) * factor
        # At a corner or an end of the curve, the way to the point is not square to its slope.
        noise = function.precision * (np.abs(y) + np.abs(foot.slope * x / (self.marks + 1e-300)))
        if (askew := misfit - residuals**2 > 1e-8 * misfit + 100 * noise**2).any():
            residuals = np.where(askew, np.copysign(np.sqrt(misfit), foot.gap), residuals)
            factor = np.where(askew, foot.gap / residuals, factor)
        return Working(residuals**2, residuals, factor, plane.at(foot.place))

    def slopes(
        self, function: MeanFunction, variables: Values, parameters: Values, working: Working
    ) -> list[Array]:
        """A corner that is nearest to a point takes X with it, so both sides have a share."""
        assert working.variables is not None
        slopes = function.derivatives(working.variables, parameters)[:-1]
        if not function.shape.corners:
            return slopes
        plane = _Plane(function, self.name, variables, parameters, np.zeros(1), self.marks)
        place = working.variables[self.name]
        aside = 1e-5 * self.marks * np.abs(working.residuals)
        left, right = plane.slope(place - aside), plane.slope(place + aside)
        t = (place - variables[self.name]) / self.marks
        share = (t / (working.residuals * working.factor) - left) / (right - left)
        at_corner = (np.abs(share - 0.5) < 0.5) & (np.abs(right - left) > 1e-3 * np.hypot(1, left))
        if not at_corner.any():
            return slopes
        sides = (function.derivatives(plane.at(place + s), parameters) for s in (-aside, aside))
        return [
            np.where(at_corner, before + share * (after - before), slope)
            for slope, before, after in zip(slopes, *sides, strict=False)
        ]


class UncertainX(ErrorModel):
    """The two SDs are known, or known up to one factor, which is sigma."""

    estimator = "orthogonal distance regression"
    usual_bootstrap = "parametric"
    refused_bootstraps = MappingProxyType(
        {
            kind: f"A {kind} bootstrap cannot part a residual into its errors in x and in y. Use "
            'kind="parametric" or kind="case".'
            for kind in ("residual", "wild")
        }
    )
    row_misfit: OrthogonalDistance

    def __init__(
        self, x: str, sd_x: Array, weights: Array, known_sd: bool, has_waves: bool
    ) -> None:
        self.sd_x, self.scale_is_known, self.ranks_by_value = sd_x, known_sd, not has_waves
        self.row_misfit = OrthogonalDistance((sd_x * np.sqrt(weights))[None], x)

    def on_rows(self, own: Array, rows: Rows) -> ErrorModel:
        part = copy(self)
        part.sd_x, part.row_misfit = self.sd_x[own], self.row_misfit.mapped(lambda m: m[:, own])
        return part

    def relative_sd(self, fit: Fitted, fitted: Array, rows: Rows | None) -> Array:
        """A row of the fit has what its x passes on. A new observation is at an exact x."""
        if rows is not None:
            return np.ones(np.shape(fitted))
        return 1 / np.maximum(fit.working.factor[0], 1 / _STEEPEST)

    def se_of_x(self, fit: Fitted) -> dict[str, Array]:
        return {self.row_misfit.name: fit.sigma * self.sd_x * fit.working.factor[0]}

    def scaled_residuals(self, fit: Fitted) -> Array:
        assert fit.weights is not None
        return np.asarray(fit.working.residuals[0] * np.sqrt(fit.weights))

    def cost(self, fit: Fitted, floor: float) -> float:
        """A wave that is fast enough passes near every point, so it must pay for its steepness.

        That is the likelihood of y about the curve, with the SD that x passes on to it.
        """
        if self.ranks_by_value:
            return super().cost(fit, floor)
        misfit = fit.value / 2 if self.scale_is_known else super().cost(fit, floor)
        return misfit + float(np.log(self.relative_sd(fit, fit.fitted, None)).sum())

    def sample(
        self,
        fit: Fitted,
        shape: tuple[int, int],
        curves: Callable[[], Array],
        rng: Generator,
        errors: Array | None,
    ) -> Sample:
        """About the point of the curve that is nearest to each row."""
        _, residuals, factor, variables = fit.working
        assert fit.weights is not None
        assert variables is not None
        name, (across, up) = self.row_misfit.name, fit.sigma * rng.standard_normal((2, *shape))
        y = fit.y - residuals * factor + up / np.sqrt(fit.weights)
        return Sample(y, self.row_misfit, {name: variables[name] + across * self.sd_x})
