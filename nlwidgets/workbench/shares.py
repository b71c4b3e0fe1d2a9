"""Which response's curve has the handle of each parameter, where there are several."""

from collections.abc import Sequence

import numpy as np

from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import Node, param, rewrite
from nlwidgets.library.curve import Curve
from nlwidgets.workbench.curves import Values
from nlwidgets.workbench.source import Source
from nlwidgets.workbench.state import State

#: What each further handle on one curve costs, against the log of a parameter's effect there.
_CROWDING = 0.5
#: And what it costs to reach a curve only by way of another state.
_INDIRECT = 3.0
_NO_EFFECT = 1e-30


def _own_parameters(curve: Curve, tree: Node) -> set[str]:
    """Those in a response's own line, and in the lines of the states that it names."""
    shown = rewrite(as_shown(tree), lambda node: param(node.value) if node.op == "state" else node)
    found = set(shown.params)
    if system := curve.system:
        lines = system.equations.states, system.equations.rates, system.equations.initials
        for state, rate, initial in zip(*lines, strict=True):
            found |= (rate.params | initial.params) if state in shown.params else set()
    return found


def handles_by_response(
    state: State, source: Source, start: Values, names: Sequence[str]
) -> list[list[str]]:
    """Each goes to the curve that it moves most, unless another has far fewer handles."""
    curves, points = source.curves(state), source.points(state)
    count = len(points.responses)
    if count == 1 or not names:
        return [list(names) for _ in range(count)]
    from scipy.optimize import linear_sum_assignment

    slopes, which = (
        curves.slopes_at_points(start, points, points.counted)[1],
        points.which[points.counted],
    )
    sizes = np.nan_to_num(np.abs([slopes[name] for name in names]), posinf=0)
    effects = np.array([sizes[:, which == at].max(axis=1, initial=0) for at in range(count)]).T
    effects /= np.where(points.spans > 0, points.spans, 1.0)
    effects /= np.maximum(effects.max(axis=1, keepdims=True), 1e-300)
    is_in = np.array([[name in tree.params for tree in curves.curve.responses] for name in names])
    costs = -np.log(np.where(is_in, effects + _NO_EFFECT, _NO_EFFECT**2))
    own = [_own_parameters(curves.curve, tree) for tree in curves.curve.responses]
    costs += _INDIRECT * np.array([[name not in each for each in own] for name in names])
    slots = costs[:, :, None] + _CROWDING * np.arange(len(names))
    owners = linear_sum_assignment(slots.reshape(len(names), -1))[1] // len(names)
    return [[n for n, at in zip(names, owners, strict=True) if at == k] for k in range(count)]
