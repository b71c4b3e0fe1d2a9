"""The part of `Fit` that gives intervals: of parameters, of functions of them, and of the curve."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from nlwidgets.api.estimates import Estimates
from nlwidgets.arrays import Array
from nlwidgets.errors import FitWarning, InputError, checked_choice
from nlwidgets.inference.arguments import checked_level
from nlwidgets.inference.trust import Trust

if TYPE_CHECKING:
    from nlwidgets.api.outcomes import Bootstrap

_ENDS = pd.Index(["lower", "upper"])


class Uncertainty(Estimates):
    """`method` is "profile", "wald" or "bootstrap"; None is the fit's `interval_method`.

    A limit is infinite where the data set none, and NaN where a flag makes it meaningless.
    """

    @cached_property
    def trust(self) -> Trust:
        return Trust(self.solution, self.flags)

    @cached_property
    def _limits(self) -> dict[tuple[float, str], Array]:
        return {}

    @cached_property
    def _default_bootstrap(self) -> "Bootstrap":
        return self.bootstrap()

    @property
    def interval_method(self) -> str:
        """The default: "profile" where there is a likelihood and it is not huge, else "wald"."""
        return self._method(None)

    def _method(self, method: str | None, *more: str) -> str:
        from nlwidgets.inference.intervals.limits import chosen_method

        return chosen_method(self.solution, method, more)

    def conf_int(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Columns `lower` and `upper`, a row per parameter. `attrs["method"]` says which kind."""
        from nlwidgets.inference.intervals.limits import coefficient_limits

        level, method = checked_level(level), self._method(method)
        if method == "bootstrap":
            return self._default_bootstrap.conf_int(level)
        if (level, method) not in self._limits:
            self._limits[level, method] = coefficient_limits(
                self.trust, self.estimated, level, method
            )
        table = pd.DataFrame(self._limits[level, method], self._index, _ENDS.view(), copy=True)
        table.attrs = {"method": method, "level": level}
        return table

    def predict(
        self,
        new: Any = None,
        interval: str | None = "confidence",
        level: float = 0.95,
        *,
        per_unit: bool | None = None,
        original_scale: bool = False,
        method: str | None = None,
    ) -> pd.DataFrame:
        """The curve at `new` (a table, or values of the only predictor), or at the rows fitted.

        The columns are `fit`, `se` (of the curve), `lower`, `upper` and `extrapolated`. `interval`
        may also be "prediction", for a new observation, or None, for the curve alone. A mixed fit
        gives each unit's own curve if `new` names the units, unless `per_unit` is False.
        `original_scale` undoes a transform of the response, such as `log(y)`. `method` is "wald",
        which is the default here, or "bootstrap".
        """
        from nlwidgets.inference.prediction.tables import METHODS, predict

        is_wald = method is None or checked_choice("method", method, METHODS) == "wald"
        band = None if is_wald else lambda *asked: self._default_bootstrap._band(*asked)
        return predict(self.trust, new, interval, level, per_unit, original_scale, band)

    def derive(
        self, expression: str, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Any expression of the parameters: `estimate`, `se`, `lower` and `upper`, a row per group.

        It may also name particular groups, as in "K[treated]/K[untreated]".
        """
        from nlwidgets.inference.prediction.derived import derive

        if (method := self._method(method)) == "bootstrap":
            return self._default_bootstrap.derive(expression, level)
        return derive(self.trust, expression, checked_level(level), method)

    def inverse(
        self,
        y: Any,
        level: float = 0.95,
        method: str | None = None,
        *,
        interval: str = "confidence",
        x: Any = None,
        at: Any = None,
        between: Any = None,
    ) -> pd.DataFrame:
        """The x at which the curve reaches `y`: a row per group, per `y`, and per crossing.

        With `interval="prediction"`, `y` is one new observation, as in calibration. `method` may
        also be "inversion": where the band crosses `y`. `at` holds any other predictors, and
        `between=(low, high)` limits the search.
        """
        from nlwidgets.inference.prediction.bands import INTERVALS
        from nlwidgets.inference.prediction.inverse import inverse
        from nlwidgets.inference.prediction.slices import Slice

        for_new = checked_choice("interval", interval, INTERVALS) == "prediction"
        if for_new and method in ("profile", "bootstrap"):
            raise InputError('For a new observation, use method="inversion" or method="wald".')
        method = self._method(method or ("inversion" if for_new else None), "inversion")
        if method == "bootstrap":
            return self._default_bootstrap.inverse(y, level, x=x, at=at, between=between)
        curve = Slice.of(self.solution.problem, x, at)
        return inverse(self.trust, curve, y, between, for_new, checked_level(level), method)

    def features(
        self, level: float = 0.95, *, x: Any = None, at: Any = None, between: Any = None
    ) -> pd.DataFrame:
        """The maximum, minimum and steepest slope, their places, and the area, with Wald limits.

        They are over the data's range of x, or `between=(low, high)`. `at_edge` marks those found
        at an end of it, where the curve may well go further.
        """
        from nlwidgets.inference.prediction.features import features
        from nlwidgets.inference.prediction.slices import Slice

        curve = Slice.of(self.solution.problem, x, at)
        return features(self.trust, curve, between, checked_level(level))

    def bootstrap(
        self, replicates: int = 2000, kind: str | None = None, *, seed: Any = 0
    ) -> "Bootstrap":
        """Fit again to resampled data. `kind` is "residual", "case", "wild" or "parametric".

        By default whole units are drawn where there are units, a family is drawn from, and
        otherwise the residuals are.
        """
        from nlwidgets.api.outcomes import Bootstrap
        from nlwidgets.inference.resampling.bootstrap import bootstrap

        found = bootstrap(self.solution, replicates, kind, seed)
        if found.n_failed > replicates / 100:
            message = (
                f"{found.n_failed:,} of {replicates:,} bootstrap replicates could not be fitted. "
                "The limits leave them out, and may be too narrow."
            )
            warnings.warn(message, FitWarning, stacklevel=2)
        return Bootstrap(self, self.trust, found)

    def profile(self, parameter: str, level: float = 0.99, points: int = 41) -> pd.DataFrame:
        """A profile trace: `tau`, and every estimate, as one is moved out to its limits."""
        from nlwidgets.inference.intervals.traces import trace

        return trace(self.solution, parameter, checked_level(level), points)

    def contours(self, x: str, y: str, level: float = 0.99, points: int = 41) -> pd.DataFrame:
        """The least RSS or deviance on a grid of two parameters, `x` across and `y` down.

        `attrs["levels"]` maps confidence levels to the contours that bound those joint regions.
        """
        from nlwidgets.inference.intervals.traces import contours

        return contours(self.solution, (x, y), checked_level(level), points)
