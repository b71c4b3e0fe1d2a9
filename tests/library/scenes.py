"""A curve in a view, to be dragged as it would be in the widget."""

import numpy as np

import nlwidgets as nl
from nlwidgets.formula.evaluate import evaluate, from_json
from nlwidgets.formula.parse import parse_expression
from nlwidgets.library.placing import describe
from nlwidgets.library.resolve import resolve
from tests.browser_maths import HEIGHT, WIDTH, ask

#: The library's models of one predictor.
CURVES = {name: model for name, model in nl.models.items() if len(model.predictors) == 1}


def grid(x_range, x_scale="linear", points=40):
    return (np.geomspace if x_scale == "log" else np.linspace)(*x_range, points)


def padded(low, high, scale, share):
    if scale == "log":
        return np.exp(padded(np.log(low), np.log(high), "linear", share)).tolist()
    return [low - share * (high - low), high + share * (high - low)]


class Scene:
    def __init__(
        self, formula, values, x_range, x_scale="linear", y_scale="linear", models=(), **options
    ):
        self.curve = resolve(parse_expression(formula), ["x"], own_models=models)
        self.values, self.x = values, grid(x_range, x_scale)
        heights = self.heights(values)
        self.span = np.ptp(heights)
        self.view = {
            "x_range": padded(*x_range, x_scale, 0.03),
            "y_range": padded(heights.min(), heights.max(), y_scale, 0.25),
            "x_scale": x_scale,
            "y_scale": y_scale,
        }
        self.options = {"held": tuple(self.curve.constants)} | options
        self.description = self.describe(values)
        self.handles = self.description["handles"]

    @classmethod
    def of(cls, name, typed=False, **options):
        model = nl.models[name]
        formula = model.formula if typed else f"{name}(x)"
        options = {"held": tuple(model.constants)} | options
        return cls(formula, model.example_values, model.x_range, model.x_scale, **options)

    def spots(self, x, y):
        """In pixels, with y running down."""

        def share(values, axis):
            straight = np.log if self.view[f"{axis}_scale"] == "log" else np.asarray
            low, high = straight(self.view[f"{axis}_range"])
            return (straight(values) - low) / (high - low)

        return np.array([WIDTH * share(x, "x"), HEIGHT * (1 - share(y, "y"))])

    def describe(self, values):
        return describe(self.curve, "x", values, **self.view, **self.options)

    def heights(self, values):
        return evaluate(self.curve.tree, {"x": self.x}, values)

    def index(self, name):
        return [handle["moves"][0] for handle in self.handles].index(name)

    def positions(self, values=None):
        """A row per handle: x and y of the knob, then of the anchor."""
        values, trees = values or self.values, from_json(self.description["positions"])
        declared = np.reshape([evaluate(tree, {}, values) for tree in trees], (-1, 4))

        def of_grip(x):
            return [x, float(evaluate(self.curve.tree, {"x": x}, values))] * 2

        rows = [
            of_grip(h["grip"]["x"]) if "grip" in h else declared[h["slot"]] for h in self.handles
        ]
        return np.reshape(rows, (-1, 4))

    def gesture(self, held, offsets, values=None, resume=False):
        """After each offset: the values, the handle's travel in pixels (y runs down), any limit."""
        return ask(
            "drag",
            description=self.description,
            values=values or self.values,
            held=self.index(held) if isinstance(held, str) else held,
            offsets=offsets,
            view=self.view,
            resume=resume,
        )

    def drag(self, held, *offsets, values=None, resume=False):
        """The values on release, and how far the handle went."""
        result = self.gesture(held, offsets, values, resume)[-1]
        return result["values"], np.array(result["travel"], float)

    def in_domain(self, values):
        margins = [(evaluate(one.margin, {}, values), one.strict) for one in self.curve.conditions]
        return all(margin > 0 if strict else margin >= 0 for margin, strict in margins)
