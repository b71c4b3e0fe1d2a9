"""Naming the simpler library model that a curve becomes when a parameter reaches a limit."""

from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import Node, leaf_names, param, substitute, var
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Model
from nlwidgets.library.nesting import simpler_model
from nlwidgets.library.registry import models


def _anonymous(tree: Node) -> tuple[Node, tuple[str, ...]]:
    """The tree with its names replaced by their order of appearance, and the parameters' names."""
    tree = as_shown(tree)
    names = leaf_names(tree, "param")
    leaves = {param(name): param(str(at)) for at, name in enumerate(names)}
    return substitute(tree, leaves | {var(name): var("x") for name in tree.variables}), names


def _as_model(curve: Curve) -> tuple[Model, dict[str, str]] | None:
    """The library model that the curve is, called or typed out, and its name for each parameter."""
    if curve.model is not None:
        return curve.model, {used: own for own, used in curve.parts[0].names.items()}
    shape, names = _anonymous(curve.tree)
    for model in models.values():
        if len(model.names) == len(names) and (found := _anonymous(model.tree))[0] is shape:
            return model, dict(zip(names, found[1], strict=True))
    return None


def simpler_at(curve: Curve, parameter: str, limit: float | str) -> str | None:
    """`limit` is a value, or the name of another parameter that this one has become equal to."""
    if (found := _as_model(curve)) is None:
        return None
    model, names = found
    if parameter not in names or (isinstance(limit, str) and limit not in names):
        return None
    return simpler_model(model, names[parameter], names[limit] if isinstance(limit, str) else limit)
