"""Rate equations for the SciPy cell, as functions around `odeint`."""

import numpy as np

from nlwidgets.dynamics.equations import Equations
from nlwidgets.export.literals import INDENT, Call, Code, call, statement
from nlwidgets.export.python_language import lines_for
from nlwidgets.export.translation import Translation
from nlwidgets.formula.evaluate import evaluate
from nlwidgets.formula.stable import as_shown
from nlwidgets.formula.tree import Node, leaf_names

STATE_NAMES = ("rates", "initial", "states", "odeint", "values")
_STATES = """\
def states(x, *values):
    # Rows that have the same values are one series, integrated from its origin.
    series = np.column_stack(np.broadcast_arrays(x, 0, *values)[1:])
    found = np.empty((len(x), {count}))
    for own in np.unique(series, axis=0):
        origin, *first = initial(*own[1:])
        for way in (1, -1):
            at = (series == own).all(axis=1) & (way * (x - origin) >= 0)
            gaps, order = np.unique(np.abs(x[at] - origin), return_inverse=True)
            times = origin + way * np.append(0, gaps)
{solving}
            found[at] = path[1 + order]
    return found.T"""


def _names(plan: Translation, leaves: tuple[Node, ...]) -> list[Code]:
    return [Code(plan.identifier(leaf.op, leaf.value)) for leaf in leaves]


def _unpacking(names: list[str]) -> str:
    return statement("", [Code(name) for name in names], " = values", depth=1)


def _returning(plan: Translation, trees: list[Node]) -> list[str]:
    lines, results = [], []
    for tree in trees:
        *parts, last = lines_for(plan, "", as_shown(tree))
        lines += parts
        results.append(Code(last.strip()))
    return [*lines, statement("return ", results, depth=1)]


def _tolerances(plan: Translation, equations: Equations) -> dict[str, float]:
    system, problem = plan.problem.curve.system, plan.problem
    assert system is not None
    values, x = plan.parameters_at(plan.solution.theta), problem.variables[equations.x]
    paths = [evaluate(system.state(name), problem.variables, values) for name in equations.states]
    least = min(size for path in paths if (size := np.abs(path).max()) > 0)
    options = {"rtol": 1e-11, "atol": float(f"{1e-13 * least:.0e}"), "mxstep": 100_000}
    if equations.is_forced:  # So that no pulse is stepped over.
        span = np.abs(x - evaluate(equations.origin, problem.variables, values)).max()
        options |= {"atol": float(f"{1e-11 * least:.0e}"), "hmax": float(f"{span / 1000:.0e}")}
    return options


def system_functions(plan: Translation, equations: Equations) -> list[list[str]]:
    constants, x = _names(plan, equations.constants), Code(plan.identifier("var", equations.x))
    used = leaf_names(equations.rates, "param")
    states = [plan.identifier("param", n) if n in used else "_" for n in equations.states]
    solving = call(
        "odeint",
        Code("rates"),
        Code("first"),
        Code("times"),
        Code("tuple(own[1:])"),
        **_tolerances(plan, equations),
    )
    return [
        [
            statement("def ", Call("rates", [Code("values"), x, *constants]), ":"),
            _unpacking(states),
            *_returning(plan, list(equations.rates)),
        ],
        [
            statement("def ", Call("initial", constants), ":"),
            f"{INDENT}# Where the initial values hold, and then those.",
            *_returning(plan, [equations.origin, *equations.at_origin]),
        ],
        [_STATES.format(count=len(states), solving=statement("path = ", solving, depth=3))],
    ]


def with_states_named(plan: Translation, equations: Equations) -> list[str]:
    """The body of `curve`."""
    seen = plan.shown.params
    states = [plan.identifier("param", n) if n in seen else "_" for n in equations.states]
    given = [Code(plan.identifier("var", equations.x)), *_names(plan, equations.constants)]
    return [
        statement("values = ", Call("states", given), depth=1),
        _unpacking(states),
        *lines_for(plan, "return ", plan.shown),
    ]
