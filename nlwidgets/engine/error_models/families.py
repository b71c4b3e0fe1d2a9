"""Response distributions other than the normal (McCullagh and Nelder 1989, chapter 2).

Each gives the variance and the unit deviance at a mean mu; the solver minimises the deviance by
Fisher scoring. A binomial response is held as a proportion, with the trials as its weights.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from nlwidgets.arrays import Array

_EDGE = 1e-10


def _y_log_ratio(y: Array, mu: Array) -> Array:
    """y*log(y/mu), which is 0 at y = 0, and undefined for a negative mean."""
    return np.where(y > 0, y * np.log(y / mu), np.where(mu >= 0, 0.0, np.nan))


def _log_gamma(z: Array | float) -> Array:
    from scipy.special import gammaln

    return gammaln(z)


@dataclass(frozen=True)
class Family:
    """`size` is the negative binomial's own parameter; the other families ignore it."""

    name: str
    #: The range of the mean.
    support: tuple[float, float] = (0.0, np.inf)
    discrete: bool = True

    def __reduce__(self) -> tuple[Callable[[str], "Family"], tuple[str]]:
        """Families are told apart by identity, which must survive a copy or a pickle."""
        return _named, (self.name,)

    def variance(self, mu: Array, size: Array) -> Array:
        raise NotImplementedError

    def deviance(self, y: Array, mu: Array, size: Array) -> Array:
        raise NotImplementedError

    def at_edge(self, y: Array, mu: Array) -> Array:
        """Where a count of none or of all has a mean that has come to meet it, or gone past it."""
        low, high = self.support
        return ((y == low) & (mu < low + _EDGE)) | ((y == high) & (mu > high - _EDGE))

    def working_variance(self, y: Array, mu: Array, size: Array) -> Array:
        return np.where(self.at_edge(y, mu), _EDGE, self.variance(mu, size))

    def working_deviance(self, y: Array, mu: Array, size: Array) -> Array:
        """Continued past the edge as a steep parabola, so that an optimum can rest there."""
        return np.where(
            self.at_edge(y, mu), (y - mu) ** 2 / _EDGE + _EDGE, self.deviance(y, mu, size)
        )

    def saturated(self, y: Array, weights: Array, size: Array) -> Array:
        """The log-probability of each observation under a mean equal to it."""
        raise NotImplementedError

    def draw(
        self, rng: Generator, mu: Array, weights: Array | None, size: Array, dispersion: float
    ) -> Array:
        raise NotImplementedError

    def log_likelihood(self, y: Array, mu: Array, weights: Array, size: Array) -> float:
        deviance = weights * self.deviance(y, np.clip(mu, *self.support), size)
        return float(np.sum(self.saturated(y, weights, size) - deviance / 2))

    def rough_mean(self, y: Array, weights: Array) -> Array:
        """The response moved off the edge of its range, for weights before there is a fit."""
        return y + 0.5


class Poisson(Family):
    def variance(self, mu: Array, size: Array) -> Array:
        return mu

    def deviance(self, y: Array, mu: Array, size: Array) -> Array:
        return 2 * (_y_log_ratio(y, mu) - (y - mu))

    def saturated(self, y: Array, weights: Array, size: Array) -> Array:
        return _y_log_ratio(y, np.ones(1)) - y - _log_gamma(y + 1)

    def draw(
        self, rng: Generator, mu: Array, weights: Array | None, size: Array, dispersion: float
    ) -> Array:
        return rng.poisson(mu).astype(float)


class NegativeBinomial(Family):
    def variance(self, mu: Array, size: Array) -> Array:
        return mu + mu * mu / size

    def deviance(self, y: Array, mu: Array, size: Array) -> Array:
        return 2 * (_y_log_ratio(y, mu) - (y + size) * np.log1p((y - mu) / (mu + size)))

    def saturated(self, y: Array, weights: Array, size: Array) -> Array:
        from scipy.special import betaln

        ways = -np.log(y + size) - betaln(size, y + 1)
        return ways - size * np.log1p(y / size) + _y_log_ratio(y, y + size)

    def draw(
        self, rng: Generator, mu: Array, weights: Array | None, size: Array, dispersion: float
    ) -> Array:
        return rng.poisson(rng.gamma(size, mu / size)).astype(float)


class BinomialProportion(Family):
    def variance(self, mu: Array, size: Array) -> Array:
        return mu * (1 - mu)

    def deviance(self, y: Array, mu: Array, size: Array) -> Array:
        return 2 * (_y_log_ratio(y, mu) + _y_log_ratio(1 - y, 1 - mu))

    def saturated(self, y: Array, weights: Array, size: Array) -> Array:
        hits, misses, one = weights * y, weights * (1 - y), np.ones(1)
        ways = _log_gamma(weights + 1) - _log_gamma(hits + 1) - _log_gamma(misses + 1)
        return ways + weights * (_y_log_ratio(y, one) + _y_log_ratio(1 - y, one))

    def rough_mean(self, y: Array, weights: Array) -> Array:
        return (weights * y + 0.5) / (weights + 1)

    def draw(
        self, rng: Generator, mu: Array, weights: Array | None, size: Array, dispersion: float
    ) -> Array:
        assert weights is not None
        return np.asarray(rng.binomial(weights.astype(int), mu) / weights)


class Gamma(Family):
    def variance(self, mu: Array, size: Array) -> Array:
        return mu * mu

    def deviance(self, y: Array, mu: Array, size: Array) -> Array:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def log_likelihood(self, y: Array, mu: Array, weights: Array, size: Array) -> float:
        """With a dispersion of deviance/n, as R's glm has it."""
        shape = 1 / np.mean(self.deviance(y, mu, size))
        scaled = shape * y / mu
        return float(np.sum(shape * np.log(scaled) - scaled - np.log(y) - _log_gamma(shape)))

    def rough_mean(self, y: Array, weights: Array) -> Array:
        return y

    def draw(
        self, rng: Generator, mu: Array, weights: Array | None, size: Array, dispersion: float
    ) -> Array:
        return np.maximum(rng.gamma(1 / dispersion, mu * dispersion), 1e-300)


POISSON = Poisson("poisson")
NEGATIVE_BINOMIAL = NegativeBinomial("negative_binomial")
BINOMIAL = BinomialProportion("binomial", support=(0.0, 1.0))
GAMMA = Gamma("gamma", discrete=False)
BY_NAME = {family.name: family for family in (POISSON, NEGATIVE_BINOMIAL, BINOMIAL, GAMMA)}


def _named(name: str) -> Family:
    return BY_NAME[name]
