"""Seeded random formulas over everything that the language has."""

import random

from nlwidgets.formula.operations import COMPARISONS, FUNCTIONS
from nlwidgets.formula.tree import ONE, PI, apply, num, param, var

PARAMETERS = ("a", "b", "c")
_LEAVES = [*map(param, PARAMETERS), *[var("x")] * 2, PI, ONE, num(2), num(-0.5), num(2.5e-3)]
_ARITHMETIC = {"add": 2, "sub": 2, "mul": 2, "div": 2, "pow": 2, "neg": 1}


def _grow(rng, depth, functions):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(_LEAVES)

    def branch():
        return _grow(rng, depth - 1, functions)

    if rng.random() < 0.2:  # The shapes that are rewritten before they are computed.
        u, v, n = branch(), branch(), param("b")
        grown, raised = apply("exp", u), apply("pow", u, n)
        return rng.choice(
            [
                apply("sub", ONE, grown),
                apply("sub", grown, ONE),
                apply("sub", ONE, apply("erf", u)),
                apply("log", apply("add", ONE, grown)),
                apply("pow", apply("add", ONE, u), n),
                apply("div", apply("mul", v, grown), apply("add", ONE, grown)),
                apply("div", raised, apply("add", apply("pow", v, n), raised)),
            ]
        )
    op, count = rng.choice(list((_ARITHMETIC if rng.random() < 0.55 else functions).items()))
    args = [branch() for _ in range(count)]
    if op == "where":
        args[0] = apply(rng.choice(list(COMPARISONS.values())), args[0], branch())
    return num(-args[0].value) if op == "neg" and args[0].op == "num" else apply(op, *args)


def random_cases(seed, count, depth=3, functions=FUNCTIONS):
    """Trees, each with values of its parameters and a few x."""
    rng = random.Random(seed)
    for _ in range(count):
        values = {name: rng.uniform(0.2, 2) * rng.choice([1, 1, 1, -1]) for name in PARAMETERS}
        yield _grow(rng, depth, functions), values, [rng.uniform(-1, 3) for _ in range(4)]
