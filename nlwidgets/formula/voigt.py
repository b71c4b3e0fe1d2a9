"""The Voigt profile, a normal density of SD s convolved with a Cauchy one of half width g.

With z = u + ig it is the real part of F = w(z / (s sqrt 2)) / (s sqrt(2 pi)), for Faddeeva's w
(NIST's Digital Library of Mathematical Functions, 7.19). Its slopes by u, s and g are Re F',
s Re F'' and -Im F', where F' = (i/pi - zF) / s**2. Far out that cancels, so there F is summed as
i/pi sum((2n - 1)!! s**2n / z**(2n + 1)) (7.12.1).
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from nlwidgets.arrays import Array

#: In SDs. Beyond it the normal density is 0 in doubles, and the series exact to them.
_FAR = 39.0
_MOST_REMEMBERED = 12_500
#: The series of F, F' and F'', highest term first.
_SERIES = [
    [math.prod(range(1, 2 * n, 2)) * math.perm(2 * n + order, order) for n in range(6, -1, -1)]
    for order in range(3)
]


class _Profile:
    """F at one set of arguments, which the value and the three slopes share."""

    def __init__(self, u: Array, s: Array, g: Array) -> None:
        from scipy.special import wofz

        g = np.where((s >= 0) & (g >= 0) & (s + g < np.inf), g, np.nan)
        self._near = near = u * u + g * g < (_FAR * s) ** 2
        self._s = np.broadcast_to(s, near.shape)
        z = np.broadcast_to(u + 1j * g, near.shape)
        self._inverse = 1 / z
        self._ratio = np.square(s * self._inverse)
        self._z, self._sd = z[near], self._s[near]
        self._f = wofz(self._z / (math.sqrt(2) * self._sd)) / (math.sqrt(2 * math.pi) * self._sd)
        self._found: dict[int, Array] = {}

    def _derivative(self, order: int) -> Array:
        if order not in self._found:
            first, *rest = _SERIES[order]
            total = np.full(self._near.shape, first, dtype=complex)
            for term in rest:
                total *= self._ratio
                total += term
            total *= (-1) ** order * 1j / math.pi
            for _ in range(order + 1):
                total *= self._inverse
            close = self._f
            if order:
                close = (1j / math.pi - self._z * self._f) / self._sd**2
            if order == 2:
                close = -(self._f + self._z * close) / self._sd**2
            total[self._near] = close
            self._found[order] = total
        return self._found[order]

    def value(self) -> Array:
        return self._derivative(0).real.copy()

    def by_u(self) -> Array:
        return self._derivative(1).real.copy()

    def by_s(self) -> Array:
        return self._s * self._derivative(2).real

    def by_g(self) -> Array:
        return -self._derivative(1).imag


@lru_cache(maxsize=64)
def _remembered(*given: tuple[tuple[int, ...], bytes]) -> _Profile:
    """A sum's values are asked for before its slopes, so all its peaks are kept."""
    return _Profile(*(np.frombuffer(data).reshape(shape) for shape, data in given))


def _shared(part: Callable[[_Profile], Array]) -> Callable[[Array, Array, Array], Array]:
    def function(*given: Array) -> Array:
        arrays = [np.asarray(one, dtype=float) for one in given]
        if np.broadcast(*arrays).size > _MOST_REMEMBERED:
            return part(_Profile(*arrays))
        return part(_remembered(*((one.shape, one.tobytes()) for one in arrays)))

    return function


OPERATIONS = {
    "voigt_profile": _shared(_Profile.value),
    "voigt_u_slope": _shared(_Profile.by_u),
    "voigt_s_slope": _shared(_Profile.by_s),
    "voigt_g_slope": _shared(_Profile.by_g),
}
