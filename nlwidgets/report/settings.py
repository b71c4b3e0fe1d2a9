"""A fit's choices, in a few words each."""

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.engine.estimators.solution import Solution
from nlwidgets.engine.responses import RESPONSE
from nlwidgets.errors import counted
from nlwidgets.formula.text import to_text
from nlwidgets.report.document import number
from nlwidgets.spec import Binomial
from nlwidgets.variance import Constant, PerGroup, VarianceFunction

_CORRELATIONS = {
    "AR1": "AR(1)",
    "CAR1": "continuous AR(1)",
    "CompoundSymmetry": "equally correlated",
}


def _groups(solution: Solution) -> str:
    problem, sharing = solution.problem, dict[str, list[str]]()
    for name in filter(problem.designs.__contains__, problem.mean.names):
        sharing.setdefault(" + ".join(map("*".join, problem.designs[name])), []).append(name)
    return "; ".join(f"{', '.join(names)} by {design}" for design, names in sharing.items())


def _variance(solution: Solution) -> str:
    given, several = solution.problem.spec.variance, solution.problem.responses.are_several
    if given is None or given == Constant() or (several and given == PerGroup(RESPONSE)):
        return ""
    if not isinstance(given, VarianceFunction):
        return f"SD by {given.by}"
    if given.held:
        return f"SD power {given.held['power']:g} of {given.of}"
    return f"SD {given.title} of {given.of}" + (f" by {given.by}" if given.by else "")


def censored_text(sides: Array) -> str:
    counts = {"below": np.count_nonzero(sides < 0), "above": np.count_nonzero(sides > 0)}
    told = (f"{counted(int(n), 'value')} {side} a limit" for side, n in counts.items() if n)
    return " and ".join(told)


def error_settings(solution: Solution) -> dict[str, str]:
    """What differs from independent normal errors of one variance."""
    problem, spec, found = solution.problem, solution.problem.spec, {}
    if problem.family is not None:
        found["family"] = "quasi-" * spec.quasi + problem.family.name.replace("_", " ")
    if isinstance(spec.family, Binomial):
        found["family"] += f" out of {spec.family.trials}"
    if spec.weights or spec.sd:
        found["weights"] = f"weights {spec.weights}" if spec.weights else f"SDs {spec.sd}"
        found["weights"] = "known " * spec.known_sd + found["weights"]
    if spec.sd_x:
        found["weights"] += f", and {spec.sd_x} in x"
    if problem.errors.sides is not None:
        found["censored"] = censored_text(problem.errors.sides)
    variance = [_variance(solution)]
    if problem.responses.units is not None:
        variance.insert(0, "an SD for each response")
    elif problem.responses.are_several and spec.variance:
        variance = [f"one {'dispersion' if problem.family else 'SD'} for all responses"]
    if any(variance):
        found["variance"] = ", ".join(filter(None, variance))
    if spec.correlation:
        within = f" within {spec.correlation.within}" if spec.correlation.within else ""
        found["correlation"] = _CORRELATIONS[type(spec.correlation).__name__] + within
    if spec.random:
        effects = f"random {', '.join(spec.random.params)} by {spec.random.by}"
        found["random"] = "correlated " * spec.random.correlated + effects
    if spec.loss != "squares":
        found["loss"] = f"{spec.loss} loss"
    return found


def fixed_text(solution: Solution) -> str:
    return ", ".join(f"{n} = {number(value, 8)}" for n, value in solution.problem.fixed.items())


def settings(solution: Solution) -> dict[str, str]:
    problem = solution.problem
    found = {
        "response": ", ".join(
            to_text(tree) for tree in problem.responses.trees if tree.op != "var"
        ),
        "groups": _groups(solution),
        "fixed": fixed_text(solution),
        "bounds": f"bounded {', '.join(problem.spec.bounds)}" * bool(problem.spec.bounds),
    }
    return {key: text for key, text in found.items() if text} | error_settings(solution)
