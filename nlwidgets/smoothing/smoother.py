"""A loess fit to arrays: values, variances, robustness and degrees of freedom.

The fitted values are Ly for a matrix L. With R = (I - L)(I - L)', the residual variance is
RSS / tr(R), and t has tr(R)^2 / tr(R^2) degrees of freedom (Cleveland and Devlin 1988).
"""

from functools import cached_property
from math import ceil, isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.errors import InputError, counted
from nlwidgets.smoothing.anchors import Blend, blend_for, each_its_own
from nlwidgets.smoothing.local import LocalFits, term_count
from nlwidgets.smoothing.neighbours import Neighbourhoods, neighbour_count

#: With more rows than this, values are interpolated and the degrees of freedom approximate.
EXACT_ROWS = 2000
MAX_PREDICTORS = 4

_REWEIGHTINGS = 3
_PLACES_AT_ONCE = 16_384

#: Distinct places, which of them each place asked for is, and the anchors that serve them.
_Cover = tuple[Array, Array, Blend]


class Surface(NamedTuple):
    """The fit at some places. Variances are in units of sigma^2."""

    values: Array
    leverages: Array
    variances: Array


def fewest_neighbours(predictors: int, degree: int) -> int:
    """The farthest neighbour has no weight, and one more than the terms leaves a residual."""
    return term_count(predictors, degree) + 2


def _check(predictors: int, rows: int, span: Any, degree: Any) -> None:
    if not isinstance(degree, Real) or degree not in (1, 2):
        raise InputError(f"`degree` must be 1 or 2, not {degree!r}.")
    if not isinstance(span, Real) or isinstance(span, bool) or not isfinite(span) or span <= 0:
        raise InputError(f'`span` must be a positive number, "cv", "gcv" or "aicc", not {span!r}.')
    if predictors > MAX_PREDICTORS:
        raise InputError(f"Loess takes up to {MAX_PREDICTORS} predictors, not {predictors}.")
    needed = fewest_neighbours(predictors, 1 if degree == 1 else 2)
    if rows < needed:
        raise InputError(f"Loess of degree {degree} needs {needed} rows, and there are {rows}.")
    if (count := neighbour_count(rows, float(span))) < needed:
        raise InputError(
            f"A span of {span:g} puts {counted(count, 'row')} in each neighbourhood, and degree "
            f"{degree} needs {needed}. Use a span of {ceil(1000 * needed / rows) / 1000:g} or more."
        )


def _trimmed_spreads(x: Array) -> Array:
    """Each predictor's SD without its outer tenths, or with them if the rest is constant."""
    trim = ceil(0.1 * x.shape[1])
    middle = np.sort(x)[:, trim:-trim]
    return np.where(np.ptp(middle, axis=1) > 0, middle.std(axis=1, ddof=1), x.std(axis=1, ddof=1))


def _distinct(places: Array) -> tuple[Array, Array]:
    """The distinct places in order, and which of them each place is."""
    order = np.argsort(places[0]) if len(places) == 1 else np.lexsort(places[::-1])
    ordered = places.take(order, axis=1)
    is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    which = np.empty_like(order)
    which[order] = np.cumsum(is_new) - 1
    return ordered.compress(is_new, axis=1), which


class Smoother:
    """`x` is (predictors, rows) and all is finite. Results are computed when first asked for."""

    def __init__(
        self,
        x: Array,
        y: Array,
        span: float = 0.75,
        degree: int = 2,
        robust: bool = False,
        normalize: bool = True,
    ) -> None:
        _check(len(x), len(y), span, degree)
        self.x, self.y, self.n = x, y, len(y)
        self.span, self.degree, self.robust = float(span), int(degree), bool(robust)
        self.normalize, self.is_exact = normalize, self.n <= EXACT_ROWS
        self.divisors = _trimmed_spreads(x) if normalize and len(x) > 1 else np.ones(len(x))
        # A power of two brings the distances near 1 without rounding any of them.
        extent = np.ptp(x / self.divisors[:, None], axis=1).max()
        self._units = np.ldexp(self.divisors, np.frexp(extent)[1])[:, None]
        self._order = np.argsort(x[0])
        self._near = Neighbourhoods(x.take(self._order, axis=1) / self._units, self.span)

    def _cover(self, places: Array) -> _Cover:
        distinct, which = _distinct(places / self._units)
        blend = each_its_own(distinct) if self.is_exact else blend_for(self._near, distinct)
        return distinct, which, blend

    @cached_property
    def _cover_of_rows(self) -> _Cover:
        return self._cover(self.x)

    def _surface(
        self, cover: _Cover, y: Array, weights: Array | None, with_variance: bool
    ) -> Surface:
        places, positions, blend = cover
        level = y.mean()
        weights = None if weights is None else weights[self._order]
        fits = LocalFits(
            self._near, blend.anchors, y[self._order] - level, self.degree, weights, with_variance
        )
        results = np.zeros((3, places.shape[1]))
        for start in range(0, places.shape[1], _PLACES_AT_ONCE):
            part = slice(start, start + _PLACES_AT_ONCE)
            for which, share in zip(blend.which[:, part], blend.shares[:, part], strict=True):
                terms = np.ascontiguousarray(fits.basis_at(places[:, part], which))
                coefficients = fits.coefficients.take(which, axis=0)
                results[0, part] += share * np.einsum("pi,pi->p", terms, coefficients)
                for row, forms in enumerate([fits.inverses, fits.spreads] * with_variance, 1):
                    halfway = np.einsum("pij,pj->pi", forms.take(which, axis=0), terms)
                    results[row, part] += share * np.einsum("pi,pi->p", halfway, terms)
        values, leverages, variances = results.take(positions, axis=1)
        return Surface(values + level, leverages, variances)

    @cached_property
    def plain(self) -> Surface:
        """The fit at the rows, without robustness."""
        return self._surface(self._cover_of_rows, self.y, None, True)

    @cached_property
    def robustness_weights(self) -> Array | None:
        """Bisquare weights, which reach zero at six times the median absolute residual."""
        weights = None
        for _ in range(_REWEIGHTINGS * self.robust):
            fitted = self._surface(self._cover_of_rows, self.y, weights, False).values
            u = self._over_cutoff(self.y - fitted)
            weights = np.where(u > 0.999, 0, np.where(u > 0.001, (1 - u**2) ** 2, 1))
        return weights

    def _over_cutoff(self, residuals: Array) -> Array:
        # Where most rows are fitted exactly, rounding errors must not count as outliers.
        sizes = np.abs(residuals)
        return sizes / max(6 * np.median(sizes), 1e-10 * np.ptp(self.y), 1e-300)

    @cached_property
    def fitted(self) -> Array:
        if not self.robust:
            return self.plain.values
        return self._surface(self._cover_of_rows, self.y, self.robustness_weights, False).values

    def at(self, places: Array, with_variance: bool = False) -> tuple[Array, Array]:
        """The values and, if asked for, their variances over sigma^2. A NaN place gives NaN."""
        values, variances = np.full((2, places.shape[1]), np.nan)
        known = np.flatnonzero(np.isfinite(places).all(axis=0))
        step = _PLACES_AT_ONCE if self.is_exact else max(1, len(known))
        with np.errstate(all="ignore"):
            for start in range(0, len(known), step):
                part = known[start : start + step]
                cover = self._cover(places[:, part])
                surface = self._surface(cover, self.y, self.robustness_weights, with_variance)
                values[part] = surface.values
                if with_variance:
                    variances[part] = surface.variances
        return values, variances

    @property
    def trace_hat(self) -> float:
        return float(self.plain.leverages.sum())

    @property
    def enp(self) -> float:
        """The equivalent number of parameters, tr(LL')."""
        return float(self.plain.variances.sum())

    @property
    def delta1(self) -> float:
        """tr(R), or NaN if the fit passes through every row."""
        delta = self.n - 2 * self.trace_hat + self.enp
        return delta if delta > 1e-8 else np.nan

    @cached_property
    def df(self) -> float:
        """With thousands of rows t is all but normal, and tr(R^2) is taken to equal tr(R)."""
        if not self.is_exact:
            return self.delta1
        near = self._near
        residual_maker = LocalFits(near, near.x, np.zeros(self.n), self.degree).operator()
        residual_maker[np.diag_indices(self.n)] -= 1
        product = (residual_maker @ residual_maker.T).ravel()
        return self.delta1**2 / max(float(product @ product), 1e-300)

    @cached_property
    def sigma(self) -> float:
        residuals = self.y - self.fitted
        if (weights := self.robustness_weights) is not None:
            # Pseudo-values have an ordinary fit that behaves like the robust fit to y.
            slopes = np.sqrt(weights) * (1 - 5 * self._over_cutoff(residuals) ** 2)
            pseudo = self.fitted + weights * residuals / slopes.mean()
            residuals = pseudo - self._surface(self._cover_of_rows, pseudo, None, False).values
        return float(np.sqrt(residuals @ residuals / self.delta1))


def smooth(
    x: Array, y: Array, at: Array, span: float = 0.75, degree: int = 2, robust: bool = False
) -> Array:
    """The curve through finite `x` and `y`, at the places `at`, with nothing else computed."""
    x, y, at = (np.asarray(values, dtype=float) for values in (x, y, at))
    return Smoother(x[None], y, span, degree, robust).at(at[None])[0]
