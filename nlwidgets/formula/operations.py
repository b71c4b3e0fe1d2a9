"""Every operation that a tree may hold, and its NumPy implementation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula import voigt

COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
ALIASES = {"minimum": "min", "maximum": "max"}
_UNARY = "exp log log10 log2 log1p expm1 sqrt abs sin cos tan arctan sinh cosh tanh erf normcdf"
_RARER = "sinc erfc erfcx gammaln lambertw besselj0 besselj1 expit arcsin arccos"

#: A model of the user's may have one of these names, and is then what a formula calls.
YIELDING_FUNCTIONS = frozenset([*_RARER.split(), "voigt_profile"])
#: What users may call, with the number of arguments.
FUNCTIONS = dict.fromkeys(f"{_UNARY} {_RARER}".split(), 1) | {"min": 2, "max": 2, "where": 3}
FUNCTIONS["voigt_profile"] = 3
#: What the safe forms of library models may call besides.
SAFE_FORM_FUNCTIONS = {"softplus": 1, "exprel": 1, "logerfc": 1}


def _special(name: str) -> Callable[[Array], Array]:
    def function(z: Array) -> Array:
        from scipy import special

        return getattr(special, name)(np.asarray(z, dtype=float))

    return function


_log_normcdf, _exprel = _special("log_ndtr"), _special("exprel")


def _exprel_slope(z: Array) -> Array:
    return np.where(np.abs(z) < 1e-4, 0.5 + z / 3 + z * z / 8, (np.exp(z) - _exprel(z)) / z)


def _sinc(z: Array) -> Array:
    return np.where(z == 0, 1.0, np.sin(z) / z)


def _sinc_slope(z: Array) -> Array:
    series = z * (z * z * (1 / 30 - z * z / 840) - 1 / 3)
    return np.where(np.abs(z) < 0.01, series, (np.cos(z) - _sinc(z)) / z)


def _lambertw(z: Array) -> Array:
    """The principal branch, where it is real."""
    return np.where(z >= -1 / math.e, _special("lambertw")(z).real, np.nan)


def _softplus(z: Array) -> Array:
    """log(1 + exp(z)). `np.logaddexp` is not vectorised, and takes five times as long."""
    return np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z)))


def _add_slopes(a: Array, b: Array) -> Array:
    """Sum two terms of a derivative. A term of 0 * inf is a vanishing one, whose limit is 0."""
    total = a + b
    if math.isnan(np.vdot(total, total)):
        return np.where(np.isnan(a), 0.0, a) + np.where(np.isnan(b), 0.0, b)
    return total


IMPLEMENTATIONS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "min": np.minimum,
    "max": np.maximum,
    "where": np.where,
    **{name: _special(name) for name in ("erf", "erfc", "erfcx", "gammaln", "expit")},
    "besselj0": _special("j0"),
    "besselj1": _special("j1"),
    "lambertw": _lambertw,
    "sinc": _sinc,
    "arcsin": np.arcsin,
    "arccos": np.arccos,
    "normcdf": _special("ndtr"),
    "softplus": _softplus,
    "exprel": _exprel,
    "logerfc": lambda z: math.log(2) + _log_normcdf(-math.sqrt(2) * z),
    **voigt.OPERATIONS,
    # The rest appear only in derivatives.
    "sign": np.sign,
    "exprel_slope": _exprel_slope,
    "sinc_slope": _sinc_slope,
    "digamma": _special("psi"),
    "add_slopes": _add_slopes,
} | {name: getattr(np, name) for name in _UNARY.split() if name not in ("erf", "normcdf")}
