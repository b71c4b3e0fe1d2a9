"""Confidence and prediction bands from bootstrap replicates.

A confidence band is the percentiles of the replicates' curves. For a prediction band each curve
gets one new error, drawn under the fit's model of the scatter (Davison and Hinkley 1997, 6.3.3).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.rows import Rows
from nlwidgets.errors import InputError
from nlwidgets.inference.evaluation import outside_data, parameters_at, rows_like
from nlwidgets.inference.intervals.percentile import percentiles, spread_of
from nlwidgets.inference.prediction.bands import band, family_quantiles, new_variance
from nlwidgets.inference.prediction.quantities import Quantities, estimates, profile_quantities
from nlwidgets.inference.prediction.transforms import untransformed
from nlwidgets.inference.resampling.bootstrap import Replicates
from nlwidgets.inference.trust import Trust
from nlwidgets.progress import track

_VALUES_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class _Draws:
    """A value per replicate. All rows share them, so that a band is smooth and the limits at one x
    do not depend on which others are asked for."""

    solution: Solution
    replicates: Replicates

    def _shares(self, stream: int) -> Array:
        """Evenly spaced probabilities in a random order, which cover the tails better than luck."""
        count = len(self.replicates.theta)
        return np.asarray((np.random.default_rng(stream).permutation(count) + 0.5) / count)

    def _doubt(self, df: int, stream: int) -> Array:
        """True SDs over one that was estimated. They make a normal error Student's."""
        from scipy.special import chdtri

        return np.sqrt(df / chdtri(df, self._shares(stream)))

    @cached_property
    def errors(self) -> Array:
        """In units of the observation's SD."""
        from scipy.special import ndtri

        solution, shares = self.solution, self._shares(0)
        if self.replicates.kind == "parametric":
            errors = ndtri(shares)
        else:
            # Not whitened: a new observation has no neighbour whose error is known.
            pool = np.sort(solution.errors.error_pool(solution, solution.scaled_residuals))
            errors = pool[(shares * len(pool)).astype(int)] / (
                solution.errors.new_sigma(solution) or 1.0
            )
        return errors if solution.errors.scale_is_known else errors * self._doubt(solution.df, 1)

    @cached_property
    def effects(self) -> Array | None:
        """(replicates, 1, q), of a new unit. They are normal, as a few units show no tails."""
        from scipy.special import ndtri

        if not (own := self.solution.effects).names:
            return None
        units, streams = len(own.values), range(3, 3 + len(own.names))
        normal = ndtri(np.column_stack([self._shares(stream) for stream in streams]))
        # Maximum likelihood divides by the number of units, and not by one fewer.
        size = own.sigma * np.sqrt(units / (units - 1)) * self._doubt(units - 1, 2)
        return np.asarray(size[:, None] * normal @ own.factor.T)[:, None]

    def curves(self, rows: Rows, effects: Array | None = None) -> Array:
        """(replicates, rows)."""
        problem, theta = self.solution.problem, self.replicates.theta
        values = parameters_at(self.solution, rows, theta, effects)
        variables = {**problem.inputs_at(rows), "": np.zeros((len(theta), len(rows)))}
        found = problem.mean.function.values(variables, values)
        return np.clip(found, *problem.family.support) if problem.family else found

    def observations(self, rows: Rows) -> Array:
        curves = self.curves(rows, self.effects)
        variance = new_variance(self.solution, rows, curves[None], False)
        return np.asarray(curves + self.errors[:, None] * np.sqrt(variance)).reshape(curves.shape)


def _curve_at(solution: Solution, rows: Rows) -> Quantities:
    mean, inputs = solution.problem.mean, solution.problem.inputs_at(rows)

    def function(values: dict[str, Array], which: Array) -> tuple[Array, Array]:
        variables = {name: column[which] for name, column in inputs.items()}
        variables[""] = np.zeros(len(which))
        return mean.function.with_slopes(variables, values)

    return Quantities.of(solution.problem, function, mean.names, rows.codes, len(rows))


def _confidence(trust: Trust, rows: Rows, curves: Array, level: float) -> tuple[Array, ...]:
    """The curve, its SE and its limits, under the rules for any other function of the estimates."""
    solution, problem = trust.solution, trust.solution.problem
    first_order = band(trust, rows, "confidence", level)
    fit = first_order["fit"]
    # The data hold the curve near them even if a coefficient has no limit, which spares a profile.
    held = (first_order["se"] < problem.of_each_response(np.ptp, rows)) & ~outside_data(
        problem, rows
    )

    def profiler(part: Solution, quantities: Quantities, chosen: Array, level: float) -> Array:
        limits, free = np.zeros((len(chosen), 2)), ~held[chosen]
        if free.any():
            limits[free] = profile_quantities(part, quantities, chosen[free], level)
        return limits

    quantities = _curve_at(solution, rows)
    found = estimates(trust, quantities, level, "bootstrap", drawn=curves, profiler=profiler)
    se, limits = found["se"], np.column_stack([found["lower"], found["upper"]])
    # Where no coefficient moves the curve, as at the origin, replicates are right not to vary.
    certain = (first_order["se"] == 0) & np.isfinite(se) & np.isnan(limits).all(axis=1)
    limits[certain] = fit[certain, None]
    impossible = fit != (np.clip(fit, *problem.family.support) if problem.family else fit)
    se[impossible], limits[impossible] = np.nan, np.nan
    return fit, se, limits


def _lot(
    trust: Trust, draws: _Draws, rows: Rows, for_new: bool, level: float, original_scale: bool
) -> Array:
    solution, family = trust.solution, trust.solution.problem.family
    curves = draws.curves(rows)
    fit, se, limits = _confidence(trust, rows, curves, level)
    if for_new and family is not None:
        wider = family_quantiles(trust, rows, fit, se, level)
        limits = np.where(np.isfinite(limits), wider, limits)
    elif for_new:
        limits = np.where(np.isfinite(limits), percentiles(draws.observations(rows), level), limits)
    limits = limits if family is None else np.clip(limits, *family.support)
    undone = untransformed(solution.problem, curves, rows) if original_scale else None
    undone_se = se if undone is None else np.where(np.isnan(se), np.nan, spread_of(undone, level))
    return np.vstack([fit, se, limits.T, undone_se])


def resampled_band(
    trust: Trust,
    replicates: Replicates,
    rows: Rows,
    interval: str,
    level: float,
    original_scale: bool,
) -> tuple[dict[str, Array], Array]:
    """As `band`, with the replicates' SD for `se`; and that SD on the scale that was asked for."""
    for_new = interval == "prediction"
    if for_new and replicates.kind == "wild":
        raise InputError(
            "A wild bootstrap has no model of the scatter, so it cannot say how far a new "
            'observation may fall from the curve. Use kind="residual" or kind="parametric".'
        )
    draws, every = _Draws(trust.solution, replicates), np.arange(len(rows))
    size = max(1, _VALUES_AT_ONCE // max(len(replicates.theta), len(trust.solution.theta)))
    with np.errstate(all="ignore"):
        lots = [
            _lot(trust, draws, part, for_new, level, original_scale)
            for at in track(range(0, len(rows), size), "Summarising replicates")
            for part in [rows_like(rows, every[at : at + size], {})]
        ]
    *columns, undone_se = np.hstack([np.empty((5, 0)), *lots])
    return dict(zip(("fit", "se", "lower", "upper"), columns, strict=True)), undone_se
