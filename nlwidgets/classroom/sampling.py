"""Where a student's data come from: a model and noise, or real measurements."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_args

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.classroom.answer import Flaw
from nlwidgets.classroom.tasks.task import Unsolvable
from nlwidgets.errors import InputError, checked_choice, listing, match_or_all
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.parse import parse_expression
from nlwidgets.formula.tree import Node, leaf_names, num, substitute, var
from nlwidgets.library.curve import Curve

#: Added noise, as a share of the real scatter: enough to change answers, too little to hide flaws.
_JITTER = 0.3
_OUTLIER_SDS = 8
_RHO = 0.85


def _measured(y: Array, sd: float) -> Array:
    """Rounded as a measurement would be, well within its error."""
    return np.round(y, 1 - int(np.floor(np.log10(sd or 1e-4 * np.ptp(y) or 1)))) + 0.0


def numbers_of(values: Any, what: str) -> Array:
    try:
        found = np.array(values, dtype=float)
    except (TypeError, ValueError):
        found = np.array(np.nan)
    if not found.size or not np.isfinite(found).all():
        raise InputError(f"{what}, not {values!r:.60}.")
    return found


def _ranges(truth: Any, curve: Curve, fixed: Mapping[str, float]) -> dict[str, Array]:
    if not isinstance(truth, Mapping):
        raise InputError('`truth` gives each parameter a range, as in {"k": (0.1, 0.5)}.')
    free = [name for name in curve.parameters if name not in {**curve.constants, **fixed}]
    for name in truth:
        if name not in free:
            advice = match_or_all(name, free)
            held = " Give a constant's value with `fixed`." * (name in curve.parameters)
            raise InputError(f"The model has no free parameter `{name}`.{held or advice}")
    if missing := [name for name in free if name not in truth]:
        raise InputError(f"`truth` has no range for {listing(missing)}.")
    ranges = {}
    for name in free:
        rule = f"The truth of `{name}` must be a number or a pair (low, high)"
        ends = numbers_of(truth[name], rule)
        if ends.shape not in ((), (2,)) or np.any(np.diff(ends.ravel()) < 0):
            raise InputError(f"{rule}, not {truth[name]!r:.60}.")
        ranges[name] = np.broadcast_to(ends, 2)
    return ranges


def _noise_tree(noise: Any) -> Node:
    rule = '`noise` is an SD: a number, or a formula in x and the true y such as "0.1*y"'
    if not isinstance(noise, str):
        if not isinstance(noise, Real) or not 0 <= float(noise) < np.inf:
            raise InputError(f"{rule}; not {noise!r:.60}.")
        return num(float(noise))
    tree = substitute(parse_expression(noise), {Node("name", value=n): var(n) for n in "xy"})
    if others := {*leaf_names(tree, "name"), *leaf_names(tree, "call"), *tree.variables} - {*"xy"}:
        raise InputError(f"{rule}. It cannot use {listing(sorted(others))}.")
    return tree


def flaws_in(given: Any) -> tuple[Flaw, ...]:
    flaws = tuple(given) if isinstance(given, list | tuple) else (given,)
    for flaw in flaws:
        checked_choice("flaw", flaw, get_args(Flaw))
    return flaws


@dataclass(frozen=True, eq=False)
class Simulation:
    curve: Curve
    fixed: Mapping[str, float]
    ranges: Mapping[str, Array]
    x: Array
    noise: Node
    note = "These data are simulated."

    @classmethod
    def of(
        cls, curve: Curve, fixed: Mapping[str, float], truth: Any, x: Any, noise: Any
    ) -> "Simulation":
        design = np.sort(numbers_of(x, "`x` must list the values at which y is measured").ravel())
        held = {**curve.constants, **fixed}
        if missing := [name for name, value in held.items() if value is None]:
            raise InputError(f"Give the value of {listing(missing)} with `fixed`.")
        given = {name: value for name, value in held.items() if value is not None}
        return cls(curve, given, _ranges(truth, curve, fixed), design, _noise_tree(noise))

    def _mean(self, rng: np.random.Generator) -> Array:
        values = {**self.fixed, **{name: rng.uniform(*ends) for name, ends in self.ranges.items()}}
        if any(evaluate(one.margin, {}, values) < 0 for one in self.curve.conditions):
            raise Unsolvable("The true values lie outside the model's own ranges.")
        mean = self.curve.evaluate(dict.fromkeys(self.curve.variables, self.x), values)
        if not np.isfinite(mean).all():
            raise Unsolvable("The true curve is undefined at some of the values of `x`.")
        return np.broadcast_to(mean, self.x.shape)

    def draw(self, rng: np.random.Generator, flaw: Flaw | None) -> Array:
        mean = self._mean(rng)
        sd = np.broadcast_to(evaluate(self.noise, {"x": self.x, "y": mean}, {}), mean.shape)
        if not np.isfinite(sd).all():
            raise Unsolvable("`noise` is undefined at some of the values of `x`.")
        errors = rng.standard_normal(len(mean))
        if flaw == "variance" and not self.noise.variables:
            # From a fifth of the SD to twice it, as a power of the mean where that is positive.
            size = np.log(mean) if mean.min() > 0 else mean
            sd = sd * 0.2 * 10 ** ((size - size.min()) / (np.ptp(size) or 1))
        elif flaw == "outlier":
            errors[rng.integers(1, len(mean) - 1)] = rng.choice([-1, 1]) * _OUTLIER_SDS
        elif flaw == "correlation":
            for row in range(1, len(mean)):
                errors[row] = _RHO * errors[row - 1] + np.sqrt(1 - _RHO**2) * errors[row]
        return _measured(mean + sd * errors, float(np.quantile(np.abs(sd), 0.1)))


@dataclass(frozen=True, eq=False)
class Measurements:
    x: Array
    y: Array
    #: Of the real data about their fit; 0 if every student gets them unchanged.
    scatter: float = 0.0

    @property
    def note(self) -> str:
        return "These are real data, with a little simulated noise added." * (self.scatter > 0)

    def draw(self, rng: np.random.Generator, _: Flaw | None) -> Array:
        sd = _JITTER * self.scatter
        return _measured(self.y + rng.normal(0, sd, len(self.y)), sd) if sd else self.y
