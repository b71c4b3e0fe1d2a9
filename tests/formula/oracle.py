"""Formulas exactly as written, in 60-digit arithmetic: no rewriting, and no rules of calculus."""

import operator

import mpmath

from nlwidgets.formula.operations import COMPARISONS
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import fold

mp = mpmath.mp.clone()
mp.dps = 60


def _voigt_profile(u, s, g):
    if s < 0 or g < 0:
        raise Undefined
    if not s:
        return g / (mp.pi * (u * u + g * g))
    z = mp.mpc(u, g) / (s * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (s * mp.sqrt(2 * mp.pi))


_OPERATIONS = {op: getattr(operator, op) for op in ["add", "sub", "mul", "pow", "neg"]}
_OPERATIONS |= {op: getattr(operator, op) for op in COMPARISONS.values()}
_OPERATIONS |= {
    "div": operator.truediv,
    "abs": abs,
    "min": min,
    "max": max,
    "where": lambda condition, a, b: a if condition else b,
    "log2": lambda u: mp.log(u, 2),
    "arctan": mp.atan,
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "normcdf": mp.ncdf,
    "erfcx": lambda u: mp.exp(u * u) * mp.erfc(u),
    "gammaln": lambda u: -mp.log(abs(mp.rgamma(u))),
    "besselj0": mp.j0,
    "besselj1": mp.j1,
    "voigt_profile": _voigt_profile,
    "expit": mp.sigmoid,
    "softplus": lambda u: mp.log(1 + mp.exp(u)),
    "exprel": lambda u: mp.expm1(u) / u,
    "logerfc": lambda u: mp.log(mp.erfc(u)),
}


class Undefined(Exception):
    """Some step has no real value, or one outside the range asked for."""


def exact(tree, leaves, largest=mp.inf):
    def combine(node, args):
        if not node.args:
            return +mp.pi if node.op == "pi" else mp.mpf(leaves.get(node.value, node.value))
        try:
            result = (_OPERATIONS.get(node.op) or getattr(mp, node.op))(*args)
        except ZeroDivisionError:
            raise Undefined from None
        if isinstance(result, mp.mpc) or not abs(result) < largest:
            raise Undefined
        if result and abs(result) < 1 / largest:
            raise Undefined
        return result

    return fold(as_shown(tree), combine)


def exact_slope(tree, leaves, name):
    """The derivative by differences far finer than a double. A kink is `Undefined`."""
    at = mp.mpf(leaves[name])
    step = mp.mpf(10) ** -22 * (abs(at) or 1)
    below, here, above = (exact(tree, leaves | {name: at + k * step}) for k in (-1, 0, 1))
    if abs(above - 2 * here + below) > 1e-10 * abs(above - below) + 1e-55 * abs(here):
        raise Undefined
    return float((above - below) / (2 * step))
