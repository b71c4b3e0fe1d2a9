"""Simulated problems with many local optima, drawn afresh from a generator of random numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.parse import parse_expression
from nlwidgets.formula.tree import Node
from nlwidgets.library.resolve import resolve

Rng = np.random.Generator
#: A parameter's true value, and generous bounds for a peer that needs them.
Truth = dict[str, tuple[float, float, float]]

#: Each has a height h, a centre c, and a half width near w. Some have a shape m, in this range.
PEAKS = {
    "h#*exp(-0.5*((x - c#)/w#)**2)": None,
    "h#/(1 + ((x - c#)/w#)**2)": None,
    "h#/cosh((x - c#)/w#)**2": None,
    "h#*(m#/(1 + ((x - c#)/w#)**2) + (1 - m#)*exp(-log(2)*((x - c#)/w#)**2))": (0.2, 0.8),
    "h#*exp(1 - (x - c#)/w# - exp(-(x - c#)/w#))": None,
}


@dataclass(frozen=True)
class Hard:
    formula: str
    truth: Truth
    data: dict[str, Array]

    @property
    def start(self) -> dict[str, float]:
        return {name: value for name, (value, *_) in self.truth.items()}

    @property
    def tree(self) -> Node:
        return _tree(self.formula)


def _tree(formula: str) -> Node:
    return resolve(parse_expression(formula), ["x"]).tree


def _simulated(rng: Rng, terms: list[str], truth: Truth, x: Array, sd: float) -> Hard:
    formula = " + ".join(terms)
    y = evaluate(_tree(formula), {"x": x}, {name: value for name, (value, *_) in truth.items()})
    return Hard(formula, truth, {"x": x, "y": y + rng.normal(0, sd, len(x))})


def _pick(rng: Rng, choices: Any) -> Any:
    return list(choices)[rng.integers(len(choices))]


def _x(rng: Rng, span: float, rows: int) -> Array:
    """Evenly spaced, or one time in four at random."""
    return (
        np.sort(rng.uniform(0, span, rows)) if rng.random() < 0.25 else np.linspace(0, span, rows)
    )


def _log_uniform(rng: Rng, least: float, most: float, size: int | None = None) -> Any:
    return np.exp(rng.uniform(np.log(least), np.log(most), size))


def _numbered(term: str, count: int) -> list[str]:
    return [term.replace("#", str(k)) for k in range(count)]


def peaks(rng: Rng) -> Hard:
    """From 2 to 12, from well apart to shoulders, on a baseline. Some point downwards."""
    count, shape, span = rng.integers(2, 13), _pick(rng, PEAKS), _log_uniform(rng, 1, 1000)
    origin, top = span * _pick(rng, [0, 0, 0.5, 3]), _log_uniform(rng, 0.1, 1000)
    gap, crowding = span / (count + 1), rng.uniform(0.08, 0.3)
    signs = _pick(rng, [[1]] * 4 + [[-1], [1, -1]])
    level, slope = (-9 * top, 9 * top), (-9 * top / span, 9 * top / span)
    baselines: dict[str, Truth] = {
        "": {},
        "y0": {"y0": (top * rng.uniform(-1, 2), *level)},
        f"y0 + b*(x - {origin})": {
            "y0": (top * rng.uniform(-1, 2), *level),
            "b": (top / span * rng.uniform(-1, 1), *slope),
        },
        f"y0*exp(-k*(x - {origin}))": {
            "y0": (top * rng.uniform(0.5, 2), *level),
            "k": (rng.uniform(1, 5) / span, 0, 30 / span),
        },
    }
    baseline = _pick(rng, baselines)
    truth = baselines[baseline]
    for k in range(count):
        centre = origin + gap * (k + 1 + rng.uniform(-0.25, 0.25))
        truth[f"h{k}"] = (top * rng.uniform(0.25, 1) * _pick(rng, signs), -3 * top, 3 * top)
        truth[f"c{k}"] = (centre, origin, origin + span)
        truth[f"w{k}"] = (gap * crowding * rng.uniform(0.7, 1.4), span / 1000, span / 2)
        if shapes := PEAKS[shape]:
            truth[f"m{k}"] = (rng.uniform(*shapes), 0, 1)
    x = origin + _x(rng, span, count * rng.integers(30, 60))
    terms = [*filter(None, [baseline]), *_numbered(shape, count)]
    return _simulated(rng, terms, truth, x, top * _log_uniform(rng, 0.003, 0.03))


def exponentials(rng: Rng) -> Hard:
    """From 2 to 4, with rates 3 to 8 times apart, and now and then a constant or a rise."""
    count, span = rng.integers(2, 5), _log_uniform(rng, 1, 1000)
    rates = rng.uniform(0.5, 1) / span * np.cumprod(rng.uniform(3, 8, count))
    truth: Truth = {"y0": (rng.uniform(0, 1), -9, 9)} if rng.random() < 0.5 else {}
    terms = [*truth, *_numbered("a#*exp(-k#*x)", count)]
    for k, rate in enumerate(rates):
        truth[f"a{k}"] = (rng.uniform(0.3, 1) * _pick(rng, [1, 1, 1, -1]), -9, 9)
        truth[f"k{k}"] = (rate, 0, 10 * rates[-1])
    x = np.geomspace(0.1 / rates[-1], span, rng.integers(40, 200))
    return _simulated(rng, terms, truth, x, _log_uniform(rng, 0.001, 0.01))


def waves(rng: Rng) -> Hard:
    """From 2 to 4, plain or damped, at least a cycle apart over the range of x."""
    count, span, rows = rng.integers(2, 5), _log_uniform(rng, 1, 1000), rng.integers(150, 600)
    forms = ["a#*sin(w#*x + p#)", "a#*sin(w#*x) + b#*cos(w#*x)", "a#*exp(-k#*x)*cos(w#*x + p#)"]
    form, truth = _pick(rng, forms), {"y0": (rng.uniform(-2, 2), -9.0, 9.0)}
    cycles = 2 * rng.choice(np.arange(1, rows // 12), count, replace=False) + rng.random(count)
    for k in range(count):
        own = {
            "a": (rng.uniform(0.2, 1), -3, 3),
            "b": (rng.uniform(-1, 1), -3, 3),
            "w": (2 * np.pi * cycles[k] / span, 0, np.pi * rows / span),
            "p": (rng.uniform(-np.pi, np.pi), -np.pi, np.pi),
            "k": (rng.uniform(0.5, 4) / span, 0, 20 / span),
        }
        truth |= {f"{name}{k}": one for name, one in own.items() if f"{name}#" in form}
    terms = ["y0", *_numbered(form, count)]
    return _simulated(rng, terms, truth, _x(rng, span, rows), _log_uniform(rng, 0.02, 0.2))


def chirps(rng: Rng) -> Hard:
    """A frequency that rises or falls 1.5 to 5 times, in a line, by a ratio or by a power."""
    span, rows = _log_uniform(rng, 1, 100), rng.integers(250, 800)
    fastest = 2 * np.pi * rows / rng.uniform(6, 20) / span
    first, last = rng.permutation([fastest, fastest / rng.uniform(1.5, 5)])
    power, most = rng.uniform(1.3, 2.2), np.pi * rows / span
    phases: dict[str, Truth] = {
        "w*x + c*x**2": {
            "w": (first, 0, most),
            "c": ((last - first) / 2 / span, -most / span, most / span),
        },
        "w*(exp(c*x) - 1)/c": {
            "w": (first, 0, most),
            "c": (np.log(last / first) / span, -4 / span, 4 / span),
        },
        f"w*(x/{span})**c": {"w": (fastest * span / power, 0, most * span), "c": (power, 0.3, 4)},
    }
    phase, envelope = _pick(rng, phases), _pick(rng, ["", "", "*exp(-k*x)"])
    truth = phases[phase] | {
        "y0": (rng.uniform(-2, 2), -9, 9),
        "a": (1, 0, 5),
        "p": (rng.uniform(-np.pi, np.pi), -np.pi, np.pi),
    }
    if envelope:
        truth["k"] = (rng.uniform(0.3, 2) / span, 0, 20 / span)
    terms = ["y0", f"a{envelope}*sin({phase} + p)"]
    return _simulated(rng, terms, truth, _x(rng, span, rows), _log_uniform(rng, 0.03, 0.3))


def breaks(rng: Rng) -> Hard:
    """A line with two or three, written as changes of slope or as the slopes themselves."""
    count, span = rng.integers(2, 4), _log_uniform(rng, 1, 1000)
    places = span * (np.arange(1, count + 1) + rng.uniform(-0.35, 0.35, count)) / (count + 1)
    changes = rng.uniform(1, 4, count + 1) * rng.choice([-1, 1], count + 1) / span
    terms = ["y0 + b*x", *_numbered("b#*max(x - t#, 0)", count)]
    if rng.random() < 0.5:
        inner = [f"b{k}*(min(max(x, t{k}), t{k + 1}) - t{k})" for k in range(count - 1)]
        terms = ["y0 + b*min(x, t0)", *inner, f"b{count - 1}*max(x - t{count - 1}, 0)"]
        changes = np.cumsum(changes)
    steep = (-30 / span, 30 / span)
    truth = {"y0": (rng.uniform(-2, 2), -9.0, 9.0), "b": (changes[0], *steep)}
    for k in range(count):
        truth |= {f"b{k}": (changes[k + 1], *steep), f"t{k}": (places[k], 0, span)}
    x = _x(rng, span, rng.integers(40, 400))
    return _simulated(rng, terms, truth, x, _log_uniform(rng, 0.01, 0.1))


KINDS: dict[str, Callable[[Rng], Hard]] = {
    kind.__name__: kind for kind in (peaks, exponentials, waves, chirps, breaks)
}
