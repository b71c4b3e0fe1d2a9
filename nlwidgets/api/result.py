"""`Fit`: what `nl.fit` returns. It names and documents results, and the layers below find them."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd
from numpy.typing import ArrayLike

from nlwidgets.api.arguments import checks_methods
from nlwidgets.api.options import Column, Data, FitOptions, ModelLike, Seed, Value, lists_options
from nlwidgets.api.outcomes import Bootstrap, CrossValidation
from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.errors import FitWarning, InputError
from nlwidgets.inference.analysis import Analysis
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.calibration import samples
from nlwidgets.inference.comparison.treatments import Comparison
from nlwidgets.inference.diagnostics.goodness import by_range, measures
from nlwidgets.inference.evaluation import by_response, in_users_order, one_column
from nlwidgets.inference.flag import Flag
from nlwidgets.inference.intervals.traces import contours, trace
from nlwidgets.inference.potency import PERCENTS, potency, relative_potency
from nlwidgets.inference.prediction.features import features
from nlwidgets.inference.prediction.peaks import components, peaks
from nlwidgets.inference.prediction.slices import Slice
from nlwidgets.inference.resampling.bootstrap import REPLICATES
from nlwidgets.inference.resampling.cross_validation import held_out
from nlwidgets.inference.trust import Trust
from nlwidgets.library.curve import Curve
from nlwidgets.report import tables
from nlwidgets.report.diagnostics import Diagnostics, diagnostics
from nlwidgets.report.document import Document
from nlwidgets.report.summary import brief, summary
from nlwidgets.spec import FitSpec

if TYPE_CHECKING:  # Matplotlib is slow to import, so the plots are imported on first use.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.typing import ColorType


@checks_methods("update")
@dataclass(frozen=True, eq=False, repr=False, init=False)
class Fit:
    """A fitted model. It never changes, and later changes to the data do not reach it.

    A limit is infinite where the data set none, and NaN where a flag makes it meaningless.
    Tables with a row per observation have the rows used, in the data's order and index. With
    several responses they have those of one after another, and a column `response`.
    """

    analysis: Analysis

    def __init__(self, solution: Solution | Analysis) -> None:
        analysis = solution if isinstance(solution, Analysis) else Analysis(solution)
        object.__setattr__(self, "analysis", analysis)

    def __repr__(self) -> str:
        return repr(brief(self.analysis))

    def _repr_html_(self) -> str:
        return brief(self.analysis)._repr_html_()

    @property
    def solution(self) -> Solution:
        return self.analysis.solution

    @property
    def spec(self) -> FitSpec:
        """The formula and the options that were asked for."""
        return self.analysis.spec

    @property
    def curve(self) -> Curve:
        return self.analysis.curve

    @property
    def formula(self) -> str:
        """As text, with a named system of rate equations written out."""
        return self.spec.formula

    @property
    def name(self) -> str:
        """The name given, else the model's, else the right-hand side."""
        return self.analysis.name

    @property
    def origins(self) -> dict[str, pd.Timestamp]:
        """Day 0 of each column of dates."""
        return dict(self.solution.problem.rows.origins)

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The reasons to doubt this fit, each a `Flag`. A sound fit has none."""
        return self.analysis.flags

    @property
    def trust(self) -> Trust:
        return self.analysis.trust

    @property
    def converged(self) -> bool:
        """Whether the solver reached an optimum. See `flags` for whether it is a sound one."""
        return self.solution.converged

    @property
    def estimator(self) -> str:
        """The method of estimation, in words."""
        return self.solution.errors.estimator

    @property
    def better(self) -> Fit | None:
        """The better optimum that the flag `better_fit_exists` speaks of."""
        return None if self.solution.better is None else Fit(self.solution.better)

    @property
    def estimated(self) -> Array:
        """The positions, among the engine's coefficients, of those in `params`."""
        return self.analysis.estimated

    @property
    def params(self) -> pd.Series:
        """The estimates, by coefficient."""
        return self.analysis.params

    @property
    def se(self) -> pd.Series:
        """Their standard errors, which are NaN where a flag makes them meaningless."""
        return self.analysis.se

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        return self.analysis.cov

    @property
    def fixed(self) -> pd.Series:
        """The values that were held, and not estimated."""
        return pd.Series(self.solution.problem.fixed, dtype=float, name="fixed")

    @property
    def error_params(self) -> pd.Series:
        """The parameters of the variance function, correlation, family, loss or random effects."""
        return self.analysis.error_params

    @property
    def random_effects(self) -> pd.DataFrame | None:
        """A row per unit: what is added to each random parameter."""
        return self.analysis.random_effects

    @property
    def n(self) -> int:
        """The number of values that were fitted."""
        return self.solution.n

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.solution.df

    @property
    def rss(self) -> float:
        """The residual sum of squares, with any weights."""
        return self.solution.rss

    @property
    def deviance(self) -> float:
        """A family's deviance; otherwise the residual sum of squares."""
        return self.analysis.deviance

    @property
    def sigma(self) -> float:
        """The residual SD. With an SD for each of several responses, it is the first one's."""
        return self.solution.sigma

    @property
    def sigmas(self) -> pd.Series:
        """The residual SD of each response, at a weight of 1. A typical one, if it varies."""
        return self.analysis.sigmas

    @property
    def loglik(self) -> float:
        """The log-likelihood. It and the three criteria are NaN for a robust or quasi fit."""
        return self.solution.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Smaller is better."""
        return self.analysis.criteria["aic"]

    @property
    def aicc(self) -> float:
        """AIC corrected for small samples, by which `nl.compare` ranks."""
        return self.analysis.criteria["aicc"]

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return self.analysis.criteria["bic"]

    @property
    def pseudo_r2(self) -> float:
        """1 - RSS/TSS, with the user's weights. It is no share of variance, nor for ranking."""
        return self.analysis.pseudo_r2

    @property
    def fitted(self) -> pd.Series:
        """The curve at each row that was used, on the data's index."""
        columns = {"fitted": self.solution.fitted}
        return one_column(in_users_order(self.solution.problem, columns), "fitted")

    @property
    def residuals(self) -> pd.Series:
        """Observed minus fitted."""
        columns = {"residual": self.solution.residuals}
        return one_column(in_users_order(self.solution.problem, columns), "residual")

    @property
    def interval_method(self) -> str:
        """The default: "profile" where there is a likelihood and it is not huge, else "wald"."""
        return self.analysis.interval_method

    @lists_options(FitOptions, default=...)
    def update(
        self,
        formula: ModelLike | None = None,
        data: Data | None = None,
        **changes: Unpack[FitOptions],
    ) -> Fit:
        """Fit again with another `formula`, `data` or options.

        An option that is left out, which the signature shows as Ellipsis, keeps this fit's value.
        """
        from nlwidgets.api.fitting import refit, warn_about

        return warn_about(refit(self, formula, data, changes))

    def rename(self, name: str) -> Fit:
        """This fit under another `name`. Nothing is fitted or computed again."""
        return Fit(self.analysis.renamed(name))

    def summary(
        self, level: float = 0.95, method: str | None = None, *, every_row: bool = False
    ) -> Document:
        """Flags, estimates with their intervals, statistics and settings, as text and as HTML.

        `level` and `method` are those of `conf_int`. It lists the first 60 coefficients, or all
        of them with `every_row`.
        """
        return summary(self.analysis, level, method, every_row)

    def tidy(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """A row per parameter: `estimate`, `se`, Wald's `statistic` and `p`, `lower`, `upper`.

        `level` and `method` are those of `conf_int`.
        """
        return tables.tidy(self.analysis, level, method)

    def glance(self) -> pd.DataFrame:
        """One row, with the fit's statistics."""
        return tables.glance(self.analysis)

    def augment(self) -> pd.DataFrame:
        """The data with fitted values, residuals and influence. A taken name gets a leading dot."""
        return tables.augment(self.analysis.residuals)

    def residual_table(self) -> pd.DataFrame:
        """As `augment`, with each row's `position` and `observed` value in place of the data."""
        return tables.residual_table(self.analysis.residuals)

    def conf_int(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Columns `lower` and `upper` at the confidence `level`, a row per parameter.

        `method` is "profile", "wald" or "bootstrap"; None is the fit's `interval_method`.
        `attrs["method"]` says which was used. Asked for by name, Wald's limits are the plain
        estimate ± t·SE, with no allowance for few units unless there are random effects.
        """
        return self.analysis.conf_int(level, method)

    def bootstrap(
        self, replicates: int = REPLICATES, kind: str | None = None, *, seed: Seed = 0
    ) -> Bootstrap:
        """Fit again to so many `replicates` of the data, drawn with this `seed`.

        `kind` is "residual", "case", "wild" or "parametric". By default whole units are drawn
        where there are units, a family is drawn from, and otherwise the residuals are.
        """
        return Bootstrap.of(self.analysis, self.analysis.bootstrap(replicates, kind, seed))

    def profile(self, parameter: str, level: float = 0.99, points: int = 41) -> pd.DataFrame:
        """A profile trace: `tau`, and every estimate, at so many `points` as one `parameter` is
        moved out to its limits at this `level`."""
        return trace(self.solution, parameter, checked_level(level), points)

    def contours(self, x: str, y: str, level: float = 0.99, points: int = 41) -> pd.DataFrame:
        """The least RSS or deviance on a grid of two parameters, `x` across and `y` down.

        The grid has so many `points` a side, and spans the joint region at this `level`.
        `attrs["levels"]` maps confidence levels to the contours that bound those joint regions.
        """
        return contours(self.solution, (x, y), checked_level(level), points)

    def predict(
        self,
        new: Data | ArrayLike | None = None,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        per_unit: bool | None = None,
        original_scale: bool = False,
        method: str | None = None,
    ) -> pd.DataFrame:
        """The curve at `new` (a table, or values of the only predictor), or at the rows fitted.

        The columns are `fit`, `se` (of the curve), `lower` and `upper` at this `level`, and
        `extrapolated`. `interval` may also be "prediction", for a new observation, or None, for
        the curve alone. A mixed fit gives each unit's own curve if `new` names the units, unless
        `per_unit` is False. `original_scale` undoes a transform of the response, such as `log(y)`.
        With several responses, a column `response` in `new` chooses; without it, all are given.
        `method` is "wald", which is the default here, or "bootstrap".
        """
        return self.analysis.predict(new, interval, level, per_unit, original_scale, method)

    def derive(
        self, expression: str, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Any `expression` of the parameters: `estimate`, `se`, `lower`, `upper`, a row per group.

        It may also name particular groups, as in "K[treated]/K[untreated]". `level` and `method`
        are those of `conf_int`.
        """
        return self.analysis.derive(expression, level, method)

    def inverse(
        self,
        y: ArrayLike,
        level: float = 0.95,
        method: str | None = None,
        *,
        interval: str = "confidence",
        x: Column | None = None,
        at: Mapping[str, Value] | None = None,
        between: Sequence[Value] | None = None,
        response: str | None = None,
    ) -> pd.DataFrame:
        """The x at which the curve reaches `y`: a row per group, per `y`, and per crossing.

        With `interval="prediction"`, `y` is one new observation, as in calibration. `level` and
        `method` are those of `conf_int`, or "inversion": where the band crosses `y`. `x` names the
        predictor, `at` holds any others, and `between=(low, high)` limits the search. `response`
        chooses one among several.
        """
        if not isinstance(method, str | None):
            raise InputError(f"`method` must be text, not a {type(method).__name__}.")
        return self.analysis.inverse(y, level, method, interval, x, at, between, response)

    def potency(
        self,
        percent: float | Sequence[float] = PERCENTS,
        unit: str | None = None,
        level: float = 0.95,
        method: str | None = None,
    ) -> pd.DataFrame:
        """The effective doses of a dose-response curve, such as `EC50` and `EC90`, for each group.

        Each goes that `percent` of the way from the level at no dose to the other plateau, so for a
        falling curve they are the IC50 and IC90. `extrapolated` marks those beyond the doses tried.
        A molar `unit` of the doses, such as "nM", adds the `pEC50`. By default it is read from the
        column's name, or is "M" if that has none and no dose is above 0.01. `level` and `method`
        are those of `conf_int`, on the logarithm of the dose.
        """
        return potency(self.analysis, percent, unit, level, method)

    def relative_potency(
        self,
        reference: Hashable | None = None,
        percent: float = 50,
        *,
        adjust: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The EC50 of the `reference` group divided by each other's: above 1 is more potent.

        The default reference is the first group. `percent` compares another effective dose. The
        limits are Wald's for the logarithm of the ratio, and `p` tests a ratio of 1. `adjust` and
        `level` are those of `contrasts`.
        """
        return relative_potency(self.analysis, reference, percent, adjust, level)

    def calibrate(
        self,
        unknowns: Data | ArrayLike | None = None,
        sample: Column | None = samples.SAMPLE,
        dilution: Column | float | None = None,
        level: float = 0.95,
        *,
        details: bool = False,
        x: Column | None = None,
        between: Sequence[Value] | None = None,
        response: str | None = None,
    ) -> pd.DataFrame:
        """Read `unknowns` from this standard curve; by default, the data's rows that have no x.

        A row per sample has its `estimate`, `se`, `lower` and `upper` at this `level`, the number
        `n` of wells used, and a `status`: "ok", "extrapolated" (beyond the standards), or with no
        estimate "out_of_range" (beyond the curve), "ambiguous" or "missing". Rows with the same
        `sample` are replicates. `dilution` is a column or a number, 10 for tenfold, and the results
        are for the undiluted sample. `details` adds the mean `reading`, the wells' `cv` in percent
        and a `note`. `x`, `between` and `response` are those of `inverse`.
        """
        asked = unknowns, sample, dilution, checked_level(level), x, between, response
        table = samples.calibrate(self.trust, *asked)
        for doubt in samples.doubts(table):
            warnings.warn(doubt, FitWarning, stacklevel=3)
        return table if details else table[samples.COLUMNS]

    def back_calculate(
        self,
        *,
        x: Column | None = None,
        between: Sequence[Value] | None = None,
        response: str | None = None,
    ) -> pd.DataFrame:
        """Each standard read from the curve as if it were unknown, to check the curve.

        It has the mean `reading`, the `estimate`, its `recovery` and the wells' `cv` in percent,
        `n`, and a `status`, which is "poor" outside 80 to 120%. `x`, `between` and `response` are
        those of `inverse`.
        """
        return samples.back_calculate(self.trust, x, between, response)

    def features(
        self,
        level: float = 0.95,
        *,
        x: Column | None = None,
        at: Mapping[str, Value] | None = None,
        between: Sequence[Value] | None = None,
        response: str | None = None,
    ) -> pd.DataFrame:
        """The maximum, minimum and steepest slope, their places, and the area, with Wald limits.

        They are over the data's range of x, or `between=(low, high)`. `at_edge` marks those found
        at an end of it, where the curve may well go further. `level`, `x`, `at` and `response`
        are those of `inverse`.
        """
        curves, level = Slice.each(self.solution.problem, x, at, response), checked_level(level)
        return by_response({n: features(self.trust, c, between, level) for n, c in curves.items()})

    def peaks(self, *, at: Mapping[str, Value] | None = None) -> pd.DataFrame:
        """A row per peak of a sum, by position, and per group: `center`, `height`, `fwhm` (the
        full width at half height), `area`, and their standard errors, such as `area_se`.

        Each is of the peak alone, above the baseline. `at` holds any other predictors.
        """
        return peaks(self.trust, at)

    def components(self, new: Data | ArrayLike | None = None) -> pd.DataFrame:
        """A column per term of the sum, at `new` as in `predict`: `peak_1` and so on, numbered as
        in `peaks`, and then the others."""
        return components(self.solution, new)

    def anova(self, kind: str | None = None) -> pd.DataFrame:
        """With groups, `kind` is "terms": a Wald test of each factor, adjusted for all else.
        Otherwise it is "regression": the regression, residual and total sums of squares."""
        return self.analysis.anova(kind)

    def contrasts(
        self,
        parameter: str,
        factor: str | None = None,
        *,
        within: str | None = None,
        ratio: bool = False,
        reference: Hashable | None = None,
        adjust: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Differences of a `parameter`, or of an expression, between pairs of groups.

        `ratio` gives ratios instead. `factor` compares its levels, averaged over any other factor,
        or `within` each level of one. `reference` compares each level with that one only. `adjust`
        is "tukey" (the default for all pairs), "holm" (for a reference), "bonferroni" or "none".
        `level` is that of the limits.
        """
        groups = Comparison.of(self.trust, parameter, factor, within, checked_level(level))
        return groups.contrasts(ratio, reference, adjust)

    def means(
        self,
        parameter: str,
        factor: str | None = None,
        *,
        within: str | None = None,
        adjust: str = "tukey",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The values that `contrasts` compares, given the same `parameter`, `factor`, `within`,
        `adjust` and `level`. Those that share a letter do not differ."""
        groups = Comparison.of(self.trust, parameter, factor, within, checked_level(level))
        return groups.means(adjust)

    def diagnostics(self, alpha: float = 0.05) -> Diagnostics:
        """Tests of the assumptions. `alpha` is the chance that a correct model fails any."""
        return diagnostics(self.analysis, alpha)

    def goodness(self) -> pd.Series:
        """Bias, MSE, RMSE, MAE, pseudo-R² and adjusted, modelling efficiency and concordance.

        With several responses each has its own, and the index names it first.
        """
        table = self.analysis.of_each_response(lambda one: pd.Series(measures(one)).to_frame())
        return table[0].rename("goodness")

    def errors_by_range(self, ranges: int | ArrayLike = 3, of: str = "observed") -> pd.DataFrame:
        """Bias, MSE and RMSE in so many `ranges` of the response, or between these values.

        `of` is "observed" or "fitted": the values that are cut into ranges.
        """
        return self.analysis.of_each_response(lambda one: by_range(one, ranges, of))

    def cross_validate(
        self, folds: int | str | None = None, *, by: str | None = None, seed: Seed = 0
    ) -> CrossValidation:
        """Predict each fold from a fit to the rest. Rows are dealt to the folds with this `seed`.

        `folds` is a number, or "loo" to leave out one at a time, which is the default for up to
        1,000. `by` holds out whole groups, as is always done for units.
        """
        return CrossValidation(self.solution, held_out(self.solution, folds, by, seed))

    def solver_path(self, start: Mapping[str, Value] | None = None) -> pd.DataFrame:
        """Each accepted step downhill from a `start`, by default the fit's own, with its RSS."""
        from nlwidgets.api.starts import solver_path

        return solver_path(self.solution, start)

    def plot(
        self,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        x: Column | None = None,
        panels: bool | str | None = None,
        log_x: bool | None = None,
        log_y: bool = False,
        ax: Axes | Sequence[Axes] | None = None,
        response: str | None = None,
        xlabel: str | None = None,
        ylabel: str | Sequence[str | None] | None = None,
        title: str | None = None,
        xlim: Sequence[Value | None] | None = None,
        ylim: Sequence[float | None] | None = None,
        size: str | Sequence[float] | None = None,
        color: ColorType | Sequence[ColorType] | None = None,
        label: str | None = None,
        legend: bool | str = True,
        bars: str | None = None,
        residuals: bool = False,
        components: bool = False,
        estimates: bool | Sequence[str] = False,
        unknowns: bool | Data = False,
        rivals: Iterable[Fit] = (),
        smoother: bool | float = False,
        states: bool = False,
        at: Mapping[str, Value] | None = None,
        adjust: bool = True,
    ) -> Figure:
        """The data, the curves and their bands, in the style that matplotlib is set to.

        `interval` and `level` are those of `predict`, and `x` names the predictor.

        Args:
            panels: True for a panel per group, or the name of a factor. Several responses get a
                panel each if there are groups or their scales differ; "response" or False decides.
            log_x: By default, doses that span orders of magnitude get a log axis that keeps zero.
            log_y: A log axis for the response.
            ax: An Axes to draw in, or a list with one for each panel.
            response: The only one to draw, of several.
            xlabel: As in matplotlib, with any mathematics. So is `title`.
            ylabel: Likewise, or a list with one for each response that has a panel.
            xlim: The lowest and highest x, of which either may be None. `ylim` is the same for y.
            size: "column" (85 mm) or "page" (175 mm), or a width and a height in inches.
            color: One, or one for each group.
            label: What the legend calls this fit.
            legend: False for none, or its place: "inside" or "below".
            bars: "sd" or "se", for the means of replicates in place of the points.
            residuals: A strip of them, under the curve.
            components: The terms of a sum, such as peaks and their baseline.
            estimates: True or some parameters, to list with their intervals.
            unknowns: True for the rows that have no x, or a table as for `calibrate`.
            rivals: Other fits, whose curves are drawn too.
            smoother: True, or the span of a loess through the points.
            states: A panel for each state of rate equations that is not measured.
            at: Values for other predictors, or the SD, weight or trials of a prediction band.
            adjust: Whether the points are moved to where the other predictors are held.
        """
        given = {name: value for name, value in locals().items() if name != "self"}
        from nlwidgets.api.reporting import draw

        return draw(self, given)

    def plot_diagnostics(
        self,
        response: str | None = None,
        *,
        ax: Axes | Sequence[Axes] | None = None,
        size: str | Sequence[float] | None = None,
    ) -> Figure:
        """Six views of the residuals; of one `response` among several, or a row for each.

        `ax` is an Axes or a list of them, which get as many of the views as they can hold. `size`
        is that of `plot`.
        """
        from nlwidgets.report.check_plots import plot_diagnostics

        return plot_diagnostics(self.diagnostics(), response, ax, size)

    def plot_profile(
        self,
        *parameters: str,
        level: float = 0.95,
        ax: Axes | Sequence[Axes] | None = None,
        size: str | Sequence[float] | None = None,
    ) -> Figure:
        """Profile traces of these `parameters`, by default the first twelve, with a line at this
        confidence `level`. A straight V is Wald's. `ax` and `size` are those of `plot`."""
        from nlwidgets.report.check_plots import plot_profiles

        return plot_profiles(self.solution, parameters or self.params.index[:12], level, ax, size)

    def plot_contours(
        self, x: str, y: str, *, ax: Axes | None = None, size: str | Sequence[float] | None = None
    ) -> Figure:
        """The joint confidence regions of the parameters `x` and `y`.

        `ax` and `size` are those of `plot`.
        """
        from nlwidgets.report.check_plots import plot_contours

        return plot_contours(self.contours(x, y), (self.params[x], self.params[y]), ax, size)

    def to_code(
        self,
        target: str = "nlwidgets",
        embed_data: bool = False,
        *,
        rivals: Iterable[Fit] = (),
        data_name: str | None = None,
        level: float = 0.95,
        plot: Mapping[str, Any] | None = None,
        calibrate: Mapping[str, Any] | None = None,
        potency: Mapping[str, Any] | None = None,
    ) -> str:
        """A cell that repeats this fit. `target` is "nlwidgets", "scipy" or "r".

        It refers to the data by `data_name`, or else by the notebook variable that was fitted, if
        that still holds them. Otherwise, or with `embed_data`, it embeds the columns used. The
        nlwidgets cell also compares the `rivals`, and shows intervals and a band at this `level`.
        `plot` holds keywords for its figure, where `"rivals": True` draws the rivals too. With
        `calibrate`, the keywords of that method, it also reads the unknowns. With `potency`,
        those of that method, it lists effective doses, and ratios to a `"reference"` among them.
        """
        from nlwidgets.api.reporting import write_cell

        return write_cell(
            self, target, embed_data, rivals, data_name, level, plot, calibrate, potency
        )

    def methods(self, rivals: Iterable[Fit] = (), *, level: float = 0.95) -> str:
        """A paragraph for a paper, on how this fit was made, compared with its `rivals` and
        checked. `level` is that of the intervals."""
        from nlwidgets.api.reporting import write_methods

        return write_methods(self, rivals, level)

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        rivals: Iterable[Fit] = (),
        title: str | None = None,
        embed_data: bool = False,
        level: float = 0.95,
        notice: str | None = None,
        plot: Mapping[str, Any] | None = None,
        calibrate: Mapping[str, Any] | None = None,
        potency: Mapping[str, Any] | None = None,
    ) -> str:
        """One self-contained HTML page on this fit and its `rivals`, saved if there is a `path`.

        Its figures draw the points, but it lists their values only with `embed_data`. `level` is
        that of its intervals and band. `title` heads it, and `notice` is a sentence below that.
        `plot`, `calibrate` and `potency` are as for `to_code`.
        """
        from nlwidgets.api.reporting import write_report

        return write_report(
            self, path, rivals, title, embed_data, level, notice, plot, calibrate, potency
        )
