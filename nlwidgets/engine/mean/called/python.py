"""A Python function as a mean function. Its slopes are differences, and its hints are probed."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.mean.balance_points import DrawingOrder
from nlwidgets.engine.mean.called.calls import Request
from nlwidgets.engine.mean.called.differences import Differences
from nlwidgets.engine.mean.called.probing import Probe
from nlwidgets.engine.mean.called.scales import Survey
from nlwidgets.engine.mean.interface import Evaluator, MeanFunction
from nlwidgets.engine.mean.terms import Term
from nlwidgets.engine.rows import Rows
from nlwidgets.formula.external import ROW
from nlwidgets.formula.features import Features
from nlwidgets.formula.program import Values
from nlwidgets.formula.tree import Node
from nlwidgets.library.function_model import calls_ode_solver

#: A member whose curve has moved by less than this share of its range is near an optimum.
_SETTLING = 2e-3
#: On a smooth curve forward differences are good to six digits, and a fit cannot converge on worse.
#: So for this many steps they serve, unless the curve is known to be noisy or the fit is stuck.
_TRUSTED_STEPS, _STUCK = 10, 1e-8


class _CallingEvaluator(Evaluator):
    """Far from an optimum, slopes need only point the way. Linear terms are computed once."""

    function: "PythonMean"

    def __init__(self, function: "PythonMean", variables: Values, linear: tuple[str, ...]) -> None:
        super().__init__(function, variables, linear)
        self._probe, self._shape = function.probe, list[tuple[int, ...]]()
        self._differences: Differences | None = None
        self._last: Array | None = None
        self._steps = 0

    def _flat(self, values: Array) -> Array:
        """As (1 or members, 1 or points)."""
        if values.ndim > 2 or (len(self._full) > 2 and values.size > 1):
            return np.broadcast_to(values, self._full).reshape(-1, self._full[-1])
        return values if values.ndim == 2 else values.reshape(1, -1)

    def _theta(self, parameters: Values) -> Array:
        """(members, 1 or points, p), with the fixed parameters too."""
        function, given = self.function, {**parameters, **self.function.held}
        values = [np.asarray(given[name], dtype=float) for name in self._probe.names]
        if (shapes := [value.shape for value in values]) != self._shape:
            xs = [np.asarray(self.variables[name], dtype=float) for name in function.variables]
            reads_rows = ROW in self.variables and self._probe.caller.reads_rows
            xs += [np.asarray(self.variables[ROW], dtype=int)] if reads_rows else []
            self._shape, self._full = shapes, np.broadcast_shapes(*shapes, *(x.shape for x in xs))
            xs, points = list(map(self._flat, xs)), self._full[-1] if self._full else 1
            if len(xs) > 1 or xs[0].shape[1] != points:
                *xs, _ = np.broadcast_arrays(*xs, np.empty(points))
            rows = xs.pop() if reads_rows else None
            self._curves = Request(self._probe.caller, xs, rows, function.reach)
            self._members = np.arange(math.prod(self._full[:-1]))
            self._differences = self._last = None
        values = list(map(self._flat, values))
        theta = np.empty((len(self._members), max(v.shape[1] for v in values), len(values)))
        for at, value in enumerate(values):
            theta[..., at] = value
        return theta

    def value(self, parameters: Values) -> Array:
        theta = self._theta(parameters)
        if not theta.size or 0 in self._full:
            return np.empty(self._full)
        return self._curves(theta, self._members).reshape(self._full)

    def _slopes(self, theta: Array, value: Array, names: Sequence[str], rough: bool) -> list[Array]:
        probe, last, self._last = self._probe, self._last, value
        is_rough = self.function.is_rough
        if self._differences is None or len(self._differences.which) != len(names):
            which = np.array([probe.names.index(name) for name in names], dtype=int)
            self._differences = Differences(self._curves, which, probe.known_noise, is_rough)
        if is_rough or last is None:
            is_start = rough or is_rough or (theta == probe.prior.known).all()
            is_fine = np.full(len(theta), not is_start)
        else:
            self._steps += 1
            is_trusted = self._steps < _TRUSTED_STEPS and probe.known_noise < 1e-14
            moved, span = np.abs(value - last).max(axis=1), value.max(axis=1) - value.min(axis=1)
            is_fine = ~(moved > (_STUCK if is_trusted else _SETTLING) * span)
        slopes = self._differences.slopes(theta, value, probe.sizes(theta), is_fine)
        return list(slopes.reshape(len(names), *self._full))

    def _in_order(self, slopes: Mapping[str, Array], value: Array) -> list[Array]:
        zero = np.zeros(1)
        return [*(slopes.get(name, zero) for name in self.function.parameters), value]

    def derivatives(self, parameters: Values) -> list[Array]:
        theta, names = self._theta(parameters), self.function.movable
        if not theta.size or 0 in self._full:
            return self._in_order({}, np.empty(self._full))
        value = self._curves(theta, self._members)
        slopes = dict(zip(names, self._slopes(theta, value, names, False), strict=True))
        return self._in_order(slopes, value.reshape(self._full))

    def linear_terms(self, parameters: Values) -> list[Array]:
        if not self.linear:
            self._terms = [self.value(parameters)]
            return self._terms
        theta = self._theta(parameters)
        which = [self._probe.names.index(name) for name in self.linear]
        units, has_rest = self._probe.units[which], self.function.has_rest(self.linear)
        tried = np.repeat(theta[None], len(which) + has_rest, axis=0)
        tried[..., which] = (np.eye(len(tried), len(which)) * units)[:, None, None]
        curves = self._curves(np.concatenate(tried), np.tile(self._members, len(tried)))
        curves = curves.reshape(len(tried), *self._full)
        rest = curves[-1] if has_rest else np.zeros(self._full)
        self._terms = [
            *((one - rest) / unit for one, unit in zip(curves, units, strict=False)),
            rest,
        ]
        return self._terms

    def completed(self, parameters: Values, with_slopes: bool) -> list[Array]:
        *columns, value = self._terms
        slopes = dict(zip(self.linear, columns, strict=True))
        value = sum((parameters[name] * column for name, column in slopes.items()), value)
        if not with_slopes:
            return [value]
        names = [name for name in self.function.movable if name not in slopes]
        theta = self._theta(parameters)
        found = self._slopes(theta, value.reshape(len(theta), -1), names, len(theta) > 1)
        return self._in_order(slopes | dict(zip(names, found, strict=True)), value)


class PythonMean(MeanFunction):
    is_costly = hides_poles = True

    def __init__(self, probe: Probe, variables: tuple[str, ...], is_surveyed: bool) -> None:
        """Only where there is to be a search is it worth finding where the parameters matter."""
        self.probe, self.variables, self.name = probe, variables, probe.caller.function.name
        self.parameters, self.held = probe.names, dict[str, float]()
        self.is_rough = False
        self._survey, self._rests = Survey(probe, variables), dict[tuple[str, ...], bool]()
        self._is_surveyed = is_surveyed
        if is_surveyed:
            self._survey.run()

    @property
    def movable(self) -> list[str]:
        whole = [self.probe.names[at] for at in self.probe.caller.whole]
        return [name for name in self.parameters if name not in whole]

    @cached_property
    def bears_any_trial(self) -> bool:  # type: ignore[override]
        """An ODE may turn stiff at wild values."""
        return not calls_ode_solver(self.probe.caller.function.function)

    @property
    def reach(self) -> Array | None:
        """A search stays within it. Far beyond, a solver or a kernel can take for ever."""
        return self._survey.reach if self.is_rough else None

    def rough(self) -> "PythonMean":
        other = copy(self)
        other.is_rough = True
        return other

    def evaluator(self, variables: Values, linear: tuple[str, ...]) -> Evaluator:
        return _CallingEvaluator(self, variables, linear)

    def evaluate(self, variables: Values, parameters: Values) -> Array:
        return self.evaluator(variables, ()).value(parameters)

    def derivatives(self, variables: Values, parameters: Values) -> list[Array]:
        return self.evaluator(variables, ()).derivatives(parameters)

    def steepness(self, variables: Values, parameters: Values, x: str) -> Array:
        """A step in proportion to x would be too long far from zero, and lost near it."""
        at, grid = np.asarray(variables[x]), self.probe.xs[self.variables.index(x)]
        least = np.abs(grid[grid != 0]).min(initial=1.0) / 10
        step = max(self.probe.noise ** (1 / 3), 1e-5) * np.clip(
            np.abs(at), least, np.ptp(grid) or None
        )
        below, above = (self.values({**variables, x: at + s}, parameters) for s in (-step, step))
        slope = (above - below) / (2 * step)
        if np.isnan(slope).any():
            here = self.values(variables, parameters)
            one_sided = np.where(np.isnan(above), here - below, above - here) / step
            return np.where(np.isnan(slope), one_sided, slope)
        return slope

    def holding(self, values: Mapping[str, float]) -> MeanFunction:
        if not values:
            return self
        other = copy(self)
        other.held, other._rests = {**self.held, **values}, {}
        other.parameters = tuple(name for name in self.parameters if name not in values)
        vars(other).pop("shape", None)
        return other

    def linear_among(self, names: Sequence[str]) -> tuple[str, ...]:
        """From a whole start, finding out would cost more calls than it would save."""
        return self.probe.linear_among(names) if self._is_surveyed else ()

    def has_rest(self, linear: tuple[str, ...]) -> bool:
        if linear not in self._rests:
            self._rests[linear] = self.probe.has_rest(linear, self.held)
        return self._rests[linear]

    def rows_for(self, rows: Rows) -> Array | None:
        caller = self.probe.caller
        return caller.grouping.rows_for(rows) if caller.reads_rows else None

    @cached_property
    def shape(self) -> Features:  # type: ignore[override]
        return self._survey.landmarks.features(self.held)

    def places(self, x: str) -> frozenset[str]:
        places = self._survey.landmarks.places_on(x) if self._is_surveyed else frozenset()
        return places.difference(self.held)

    def phase_shifts(self) -> list[tuple[str, Node, str]]:
        return self._survey.landmarks.phase_shifts(self.held)

    def likely_values(self) -> Mapping[str, float]:
        return self._survey.best

    def terms(self) -> tuple[Term, ...] | None:
        """Finding them takes hundreds of calls, so it is left out where there can hardly be two."""
        linear = self.linear_among(self.parameters)
        is_simple = len(linear) < 2 and len(self.parameters) - len(linear) < 5
        return () if is_simple and not self._survey.saw_waves else None

    def drawing_order(self, variables: tuple[str, ...], linear: tuple[str, ...]) -> DrawingOrder:
        return tuple((n, self._survey.sites(n)) for n in self.parameters if n not in linear)

    def why_undefined(self, variables: Values, parameters: Values) -> str:
        caller, given = self.probe.caller, {**parameters, **self.held}
        xs = [np.atleast_1d(variables[name]) for name in self.variables]
        theta = np.array([given[name] for name in self.probe.names])
        if error := caller.failure(theta, xs if caller.is_pointwise else self.probe.xs):
            return f"`{self.name}` raises {type(error).__name__}: {str(error).rstrip('.')[:200]}"
        return super().why_undefined(variables, parameters)
